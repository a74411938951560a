import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_pinball_loss

from btpinball import pinball_loss, rolling_quantile_loss
from btpinball.core.errors import DataError, DataWarning
from btpinball.scoring.loss import RollingLoss
from support import assert_close, compute_reference_loss, generate_bars

BARS = generate_bars()
ignore_zero_warning = pytest.mark.filterwarnings("ignore:missing values")
prices = st.one_of(
    st.integers(-(10**6), 10**6).map(lambda cents: cents / 100),
    st.sampled_from([np.nan, 0.0, 1e15, np.inf, -np.inf]),
)
parameters = st.fixed_dictionaries(
    {
        "length": st.integers(1, 12),
        "quantile": st.sampled_from([0, 0.05, 0.5, 0.9, 1]),
        "relative": st.booleans(),
        "missing": st.sampled_from(["zero", "skip"]),
    }
)


def test_published_values():
    assert_close(pinball_loss([108, 95], 100, 0.9), [7.2, 0.5])
    assert_close(pinball_loss([1, 2, 3], [0, 2, 3], 0.1).mean(), 1 / 30)
    assert_close(rolling_quantile_loss([1, 2, 3], [1, 2, 4], 3, 0.1)[-1], 0.3)


@pytest.mark.parametrize("quantile", [0.05, 0.3, 0.9])
@pytest.mark.slow
def test_every_bar_matches_scikit_learn(quantile):
    def compute_expected(length):
        windows = [BARS[end - length : end] for end in range(length, len(BARS) + 1)]
        return [mean_pinball_loss(bars.close, bars.open, alpha=quantile) for bars in windows]

    assert_close(pinball_loss(BARS.close, BARS.open, quantile), compute_expected(1))
    line = rolling_quantile_loss(BARS.close, BARS.open, quantile=quantile)
    assert_close(line, [np.nan] * 13 + compute_expected(14))


def test_defaults_are_half_the_absolute_error_over_14_bars():
    errors = (BARS.close - BARS.open).abs() / 2
    assert_close(pinball_loss(BARS.close, BARS.open), errors)
    assert_close(rolling_quantile_loss(BARS.close, BARS.open), errors.rolling(14).mean())


def test_gap_between_mirrored_quantiles_is_the_mean_error():
    high, low = (rolling_quantile_loss(BARS.close, BARS.open, 14, q) for q in (0.9, 0.1))
    expected = 0.8 * (BARS.close - BARS.open).rolling(14).mean()
    np.testing.assert_allclose(high - low, expected, atol=1e-12)


@ignore_zero_warning
@given(st.lists(st.tuples(prices, prices), max_size=40), parameters)
def test_any_series_matches_the_definition(pairs, params):
    actual, predicted = [a for a, _ in pairs], [p for _, p in pairs]
    line = rolling_quantile_loss(actual, predicted, **params)
    assert_close(line, compute_reference_loss(actual, predicted, **params))
    assert not (line < 0).any()


@ignore_zero_warning
@given(
    st.lists(st.lists(st.tuples(prices, prices), min_size=1, max_size=3), max_size=40), parameters
)
def test_bar_by_bar_with_revisions_equals_whole_to_the_bit(bars, params):
    rolling, stepped = RollingLoss(**params), []
    for ticks in bars:
        stepped += [rolling.step(tick == 0, *pair) for tick, pair in enumerate(ticks)][-1]
    finals = np.reshape([ticks[-1] for ticks in bars], (-1, 2)).T
    np.testing.assert_array_equal(stepped, rolling_quantile_loss(*finals, **params))


@ignore_zero_warning
@pytest.mark.parametrize("length", [1, 14, 255, 256, 300])
@pytest.mark.parametrize("missing", ["zero", "skip"])
@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.slow
def test_series_of_several_tiles_match_the_definition_in_both_modes(length, missing, relative):
    bars = generate_bars(3_500)
    bars.iloc[[0, 1, 5, 1_650], 0] = np.nan
    params = {"length": length, "quantile": 0.3, "relative": relative, "missing": missing}
    line = rolling_quantile_loss(bars.close, bars.open, **params)
    assert_close(line, compute_reference_loss(list(bars.close), list(bars.open), **params))
    step = RollingLoss(**params).step
    stepped = [step(True, *pair)[0] for pair in zip(bars.close, bars.open, strict=True)]
    np.testing.assert_array_equal(stepped, line)


def test_a_long_series_needs_no_full_size_temporary():
    actual, predicted = np.random.default_rng(0).normal(size=(2, 1_000_000))
    rolling_quantile_loss(actual[:20], predicted[:20])  # Loading the kernel allocates memory.
    tracemalloc.start()
    line = rolling_quantile_loss(actual, predicted, relative=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * line.nbytes


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("missing", ["zero", "skip"])
def test_leading_nan_is_warmup_in_each_column_and_does_not_warn(relative, missing):
    params = {"relative": relative, "missing": missing}
    closes, opens = (np.tile(BARS[name], (3, 1)).T.copy() for name in ("close", "open"))
    closes[:5, 0] = opens[:20, 0] = closes[:3, 1] = opens[:, 2] = np.nan
    lines = rolling_quantile_loss(closes, opens, **params)
    for line, start in zip(lines.T, [20, 3, len(BARS)], strict=True):
        expected = compute_reference_loss(BARS.close[start:], BARS.open[start:], **params)
        assert_close(line, [np.nan] * start + list(expected))


def test_stepping_through_the_warmup_does_not_warn():
    step = RollingLoss(1, 0.5, False, "zero").step
    pairs = [(np.nan, np.nan), (1.0, np.nan), (np.nan, np.nan), (4.0, 2.0)]
    assert_close([step(True, *pair)[0] for pair in pairs], [np.nan] * 3 + [1])
    with pytest.warns(DataWarning, match="read as zero"):
        assert step(True, 4.0, np.nan) == (2,)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_values(missing):
    actual, predicted = [4, missing, 6], [2, 2, missing]
    with pytest.warns(DataWarning, match="read as zero.*missing='skip'") as warned:
        assert_close(rolling_quantile_loss(actual, predicted, 1), [1, 1, 3])
    assert [warning.filename for warning in warned] == [__file__]
    assert_close(rolling_quantile_loss(actual, predicted, 2, missing="skip"), [np.nan, 1, np.nan])
    assert_close(pinball_loss(pd.Series(actual, dtype="Float64"), predicted), [1, np.nan, np.nan])


def test_masked_values_are_missing():
    assert_close(pinball_loss(np.ma.array([4, 9], mask=[0, 1]), 2), [1, np.nan])


def test_infinity_minus_infinity_is_left_out_but_is_not_missing():
    assert_close(rolling_quantile_loss([np.inf, 4], [np.inf, 2], 2), [np.nan, 1])
    step = RollingLoss(2, 0.5, False, "zero").step
    assert_close([step(True, np.inf, np.inf)[0], step(True, 4.0, 2.0)[0]], [np.nan, 1])


def test_inputs_are_not_changed_and_zero_has_no_sign():
    actual, predicted = np.array([1.0, 2.0]), np.array([3.0, 2.0])
    assert not np.signbit(pinball_loss(actual, predicted, 1)).any()
    assert not np.signbit(pinball_loss(predicted, actual, 0)).any()
    assert_close(rolling_quantile_loss(actual, predicted, 1), [1, 0])
    assert (actual.tolist(), predicted.tolist()) == ([1, 2], [3, 2])
    assert pinball_loss(3, 1) == 1


@pytest.mark.parametrize("relative", [False, True])
def test_labels_are_kept_and_symbols_do_not_mix(relative):
    other = generate_bars(seed=1)
    closes, opens = (pd.DataFrame({"A": BARS[c], "B": other[c]}) for c in ("close", "open"))
    lines = rolling_quantile_loss(closes, opens, relative=relative)
    for symbol in "AB":
        single = rolling_quantile_loss(closes[symbol], list(opens[symbol]), relative=relative)
        assert single.name == "loss"
        pd.testing.assert_series_equal(lines[symbol], single, check_names=False, check_exact=True)
    rows = np.ascontiguousarray(closes), np.ascontiguousarray(opens)
    assert_close(rolling_quantile_loss(*rows, relative=relative), lines)
    pd.testing.assert_frame_equal(pinball_loss(closes, opens), (closes - opens).abs() / 2)
    assert pinball_loss(100, BARS.open).index.equals(BARS.index)


@pytest.mark.parametrize("function", [pinball_loss, rolling_quantile_loss])
@pytest.mark.parametrize(
    ("actual", "predicted", "error", "message"),
    [
        (BARS.close, BARS.open.shift(freq="D"), DataError, "different indexes"),
        (BARS[["open", "low"]], BARS[["low", "open"]], DataError, "different columns"),
        ([1, 2, 3], [1, 2], DataError, "actual has 3, predicted has 2"),
        ([1, 2, 3], [1], DataError, "same length"),
        (["a"], [1], TypeError, "actual must hold numbers"),
        ([1, 2], [None, "x"], TypeError, "predicted must hold numbers"),
        (BARS.index, BARS.open, TypeError, "datetime"),
        (np.ones((2, 2, 2)), 1, DataError, "one or two dimensions"),
    ],
)
def test_invalid_inputs_are_rejected(function, actual, predicted, error, message):
    with pytest.raises(error, match=message):
        function(actual, predicted)


def test_a_scalar_is_rejected_as_a_series():
    with pytest.raises(TypeError, match="series of bars"):
        rolling_quantile_loss(1, 2)


def test_a_length_beyond_the_data_allocates_no_window():
    assert np.isnan(rolling_quantile_loss([1, 2], [1, 2], 10**12)).all()
    assert np.isnan(RollingLoss(10**12, 0.5, False, "zero").step(True, 1.0, 2.0))


@pytest.mark.parametrize(("quantile", "actual"), [(0, np.inf), (1, -np.inf)])
def test_an_infinite_error_with_zero_weight_is_left_out(quantile, actual):
    line = rolling_quantile_loss([actual, 2, 0], [1, 1, 1], 3, quantile)
    assert_close(line, [np.nan, np.nan, 0.5])


def test_whole_rejects_arrays_of_different_lengths():
    with pytest.raises(DataError, match="actual has 3, predicted has 2"):
        RollingLoss(1, 0.5, False, "zero").whole(np.ones(3), np.ones(2))
