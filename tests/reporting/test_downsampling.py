import numpy as np
import pandas as pd

from btpinball.reporting.downsampling import find_extreme_bars
from btpinball.reporting.page import bar_data


def test_extremes_and_both_ends_are_kept():
    arrays = np.random.default_rng(0).normal(size=(2, 1_003))
    arrays[0, :150] = arrays[1, 500:503] = np.nan
    bars = find_extreme_bars(list(arrays), 40)
    expected = {0, 1_002}
    for values in map(pd.Series, arrays):
        buckets = values.dropna().groupby(lambda index: index // 101)
        expected |= {*buckets.idxmin(), *buckets.idxmax()}
    assert bars.tolist() == sorted(expected)


def test_a_page_stores_fewer_bars_until_it_fits(monkeypatch):
    monkeypatch.setattr(bar_data, "MAX_TEXT_LENGTH", 50_000)
    arrays = list(np.random.default_rng(0).normal(size=(5, 10_000)))
    data = bar_data.encode_bars(pd.RangeIndex(10_000), arrays, arrays, [17])
    assert 25_000 < len(data.text) <= 50_000
    assert data.bar_count < 10_000
