import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from btpinball import rolling_rank
from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.rank import RollingRank
from support import assert_close, compute_reference_rank, generate_bars

values = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e9, 1e9), st.just(np.nan))
any_values = st.one_of(values, st.sampled_from([np.inf, -np.inf]))


@given(st.lists(any_values, max_size=50), st.integers(1, 9))
def test_rank_matches_the_definition(series, history):
    assert_close(rolling_rank(series, history), compute_reference_rank(series, history))


@pytest.mark.parametrize("history", [250, 256, 2_001])
@pytest.mark.parametrize("digits", [1, 15])
def test_long_series_match_pandas(history, digits):
    series = pd.Series(np.random.default_rng(1).normal(size=20_000).round(digits))
    assert_close(rolling_rank(series, history), (series.rolling(history).rank() - 0.5) / history)
    bands = RollingQuantiles(history, [0.05, 0.5]).whole(series.to_numpy())
    expected = [series.rolling(history).quantile(quantile) for quantile in (0.05, 0.5)]
    np.testing.assert_allclose(bands, expected, atol=1e-12)


def test_counting_and_the_skip_list_agree_to_the_bit(monkeypatch):
    series = np.random.default_rng(2).choice([-np.inf, 0.1, 0.2, 3, np.inf, np.nan], 500)
    counted = rolling_rank(series, 49)
    monkeypatch.setattr("btpinball.scoring.rank.MAX_COUNTED_HISTORY", 0)
    np.testing.assert_array_equal(rolling_rank(series, 49), counted)


def test_values_that_float32_cannot_distinguish_keep_their_order():
    choices = [0.0, -0.0, 1e-300, -1e-300, 1, 1 + 1e-15, 1 - 1e-15, 1e300, 2e300, np.inf, 7, 8]
    series = np.random.default_rng(3).choice(choices, 2_000)
    assert_close(rolling_rank(series, 4), compute_reference_rank(series.tolist(), 4))


def test_a_flat_line_ranks_half_after_250_values():
    assert_close(rolling_rank([0.1] * 260), [np.nan] * 249 + [0.5] * 11)


def test_labels_are_kept():
    bars = generate_bars()
    ranks = rolling_rank(bars, 20)
    for name in bars:
        pd.testing.assert_series_equal(ranks[name].rename("rank"), rolling_rank(bars[name], 20))
    with pytest.raises(TypeError, match="series of bars"):
        rolling_rank(3)


@given(st.lists(values, max_size=50), st.integers(1, 9), st.sampled_from([0, 0.2, 0.5, 0.77, 1]))
def test_quantiles_match_pandas(series, history, quantile):
    series = pd.Series(series, dtype=float)
    (line,) = RollingQuantiles(history, [quantile]).whole(series.to_numpy())
    expected = series.dropna().rolling(history).quantile(quantile).reindex(series.index)
    np.testing.assert_allclose(line, expected, rtol=1e-12, atol=1e-6)


@pytest.mark.parametrize("create", [RollingRank, lambda n: RollingQuantiles(n, [0, 0.3, 0.5, 1])])
@given(st.lists(st.lists(any_values, min_size=1, max_size=3), min_size=1), st.integers(1, 6))
def test_bar_by_bar_with_revisions_equals_whole_to_the_bit(create, bars, history):
    rolling = create(history)
    stepped = [[rolling.step(not i, x) for i, x in enumerate(ticks)][-1] for ticks in bars]
    whole = rolling.whole(np.array([ticks[-1] for ticks in bars]))
    np.testing.assert_array_equal(np.transpose(stepped), whole)


@pytest.mark.parametrize("calculation", [RollingRank(10**12), RollingQuantiles(10**12, [0.5])])
def test_a_history_beyond_the_data_allocates_no_window(calculation):
    assert np.isnan(calculation.whole(np.ones(3))).all()
    assert np.isnan(calculation.step(True, 1.0)).all()


def test_exactly_one_window_is_enough():
    assert_close(rolling_rank([1, 2], 2), [np.nan, 0.75])


@pytest.mark.parametrize("quantile", [0.25, 0.5, 0.75])
def test_a_quantile_beside_an_infinite_value_is_infinite(quantile):
    (line,) = RollingQuantiles(3, [quantile]).whole(np.array([1, np.inf, np.inf]))
    assert line[-1] == np.inf
