import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from btpinball import rolling_quantile_loss, rolling_rank
from btpinball.scoring.coverage import RollingCoverage
from btpinball.scoring.means import RollingMean
from support import assert_close

values = st.one_of(st.integers(-3, 3).map(float), st.just(np.nan))


@given(st.lists(st.lists(values, min_size=1, max_size=3), max_size=60), st.integers(1, 40))
def test_mean_matches_pandas_in_both_modes(bars, length):
    series = pd.Series([ticks[-1] for ticks in bars], dtype=float)
    expected = series.rolling(length, min_periods=1).mean().where(series.index >= length - 1)
    mean = RollingMean(length)
    assert_close(mean.whole(series.to_numpy())[0], expected)
    stepped = [[mean.step(not i, x)[0] for i, x in enumerate(ticks)][-1] for ticks in bars]
    assert_close(stepped, expected)


@pytest.mark.parametrize("length", [3, 14, 49, 250])
def test_equal_windows_have_equal_means(length):
    period = 97
    series = np.tile(np.random.default_rng(0).lognormal(size=period), 60)
    series[-1] = np.nan  # The last tile then has to count its values.
    means = RollingMean(length).whole(series)[0][length - 1 : -1]
    np.testing.assert_array_equal(means[period:], means[:-period])


def test_a_constant_loss_ranks_half():
    ranks = rolling_rank(rolling_quantile_loss(np.full(3_000, 100.1), 100.0))
    assert_close(ranks, [np.nan] * 262 + [0.5] * 2_738)


@pytest.mark.parametrize("outlier", [1e300, np.inf])
def test_an_outlier_leaves_no_error_after_its_window(outlier):
    series = np.random.default_rng(0).random(1_000)
    (expected,) = RollingMean(14).whole(series)
    series[100] = outlier
    np.testing.assert_array_equal(RollingMean(14).whole(series)[0][114:], expected[114:])


@given(st.lists(st.lists(st.tuples(values, values), min_size=1, max_size=3)), st.integers(1, 6))
def test_coverage_matches_pandas_in_both_modes(bars, length):
    frame = pd.DataFrame([ticks[-1] for ticks in bars], columns=["a", "p"], dtype=float)
    flags = (frame.a < frame.p).astype(float).where(frame.notna().all(axis=1))
    bars_since_warmup = frame.ffill().notna().all(axis=1).cumsum()
    expected = flags.rolling(length, min_periods=1).mean().where(bars_since_warmup >= length)
    coverage = RollingCoverage(length, 0.5)
    assert_close(coverage.whole(frame.a.to_numpy(), frame.p.to_numpy())[0], expected)
    stepped = [[coverage.step(not i, *x)[0] for i, x in enumerate(ticks)][-1] for ticks in bars]
    assert_close(stepped, expected)
