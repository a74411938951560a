import math
import pickle
from statistics import fmean

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from btpinball import recalibrate_forecasts
from btpinball.core.errors import DataError, ParameterError
from btpinball.core.frames import MultipleSeriesError, TimeOrderError
from btpinball.scoring.recalibration import Recalibrator

NAN = math.nan


def compute_reference(actual, predicted, q, horizon):
    """Apply the formulas of docs/recalibration.md, with its symbols."""
    b = u = D = V = n = 0
    corrections, output = [(0, 0)] * horizon, []
    for t, (y, f) in enumerate(zip(actual.tolist(), predicted.tolist(), strict=True)):
        correction, weight = corrections[t]
        output.append(f + weight * correction)
        if math.isfinite(y - f):
            error = abs(y - f)
            if n >= 20:
                rate = max(0.0003, 0.3 / (n + 100)) / horizon**0.5
                b += rate * (q - (y < f + correction)) / max(q - q * q, 0.001)
                error = min(error, 6 * u) if u else error
            n += 1
            u += max(0.06, 1 / n) * (error - u)
            D = 0.999 * D + q
            D -= min(max(D, 0), 1) if y == f else y < f
            V = 0.999**2 * V + horizon * q * (1 - q)
        corrections.append((b * u, max(1 - 2 * V / D**2, 0) if D else 0))
    return output


def generate_outcomes(seed, count=2000, horizon=1):
    """Generate outcomes with a known scale, and return them with their true quantile function."""
    rng = np.random.default_rng(seed)
    scales = np.exp(0.5 * np.sin(np.arange(count) / 50))
    if horizon == 1:
        return scales * rng.standard_t(5, count), lambda q: scales * stats.t.ppf(q, 5)
    sums = np.convolve(rng.normal(size=count + horizon - 1), np.ones(horizon), "valid")
    return scales * sums, lambda q: scales * stats.norm.ppf(q) * horizon**0.5


def compute_loss(actual, predicted, quantile):
    errors = actual - predicted
    return np.mean(errors * (quantile - (errors < 0)))


def compute_mean_loss_ratio(distort, quantile, horizon=1):
    ratios = []
    for seed in range(20):
        actual, compute_quantile = generate_outcomes(seed, horizon=horizon)
        before = distort(compute_quantile(quantile))
        after = recalibrate_forecasts(actual, {quantile: before}, horizon=horizon)[quantile]
        ratios.append(
            compute_loss(actual, after, quantile) / compute_loss(actual, before, quantile)
        )
    return fmean(ratios)


ACTUAL, compute_true_quantile = generate_outcomes(seed=0)
NARROW = 0.6 * compute_true_quantile(0.05)
ROWS = np.arange(len(ACTUAL))
CASES = {
    "narrow": (ACTUAL, NARROW),
    "missing": (
        np.where(ROWS % 7, ACTUAL, NAN),
        np.where((ROWS % 11 > 0) & (ROWS > 50), NARROW, NAN),
    ),
    "infinite": (np.where(ROWS % 97, ACTUAL, math.inf), NARROW),
    "bad ticks": (np.where(ROWS % 500 == 400, -1e9, ACTUAL), NARROW),
    "ties": (ACTUAL.round(), NARROW.round()),
    "exact at first": (np.where(ROWS < 100, NARROW, ACTUAL), NARROW),
}
every_case = pytest.mark.parametrize(("actual", "predicted"), CASES.values(), ids=CASES)
every_horizon = pytest.mark.parametrize("horizon", [1, 5])
every_tail = pytest.mark.parametrize("quantile", [0.01, 0.05, 0.95, 0.99])


@every_case
@every_horizon
@pytest.mark.parametrize("quantile", [0.0005, 0.05, 0.9])
def test_every_bar_matches_the_reference(actual, predicted, quantile, horizon):
    corrected = recalibrate_forecasts(actual, {quantile: predicted}, horizon=horizon)[quantile]
    assert_allclose(corrected, compute_reference(actual, predicted, quantile, horizon), 1e-9, 1e-9)


@every_case
@every_horizon
def test_step_equals_whole_despite_revisions_and_pickling(actual, predicted, horizon):
    recalibrator, values = Recalibrator(0.05, horizon), []
    for index, pair in enumerate(zip(actual.tolist(), predicted.tolist(), strict=True)):
        for revision, draft in enumerate([*[(-9.0, 9.0), (NAN, NAN)][: index % 3], pair]):
            (value,) = recalibrator.step(revision == 0, *draft)
        values.append(value)
        if index % 500 == 0:
            recalibrator = pickle.loads(pickle.dumps(recalibrator))
    assert_array_equal([values], recalibrator.whole(actual, predicted))


@every_tail
@every_horizon
def test_a_forecast_that_is_40_percent_too_narrow_loses_12_percent_less(quantile, horizon):
    assert compute_mean_loss_ratio(lambda x: 0.6 * x, quantile, horizon) <= 0.88


@pytest.mark.parametrize("quantile", [0.01, 0.05, 0.5, 0.95, 0.99])
@every_horizon
def test_a_calibrated_forecast_loses_at_most_1_percent_more(quantile, horizon):
    assert compute_mean_loss_ratio(np.copy, quantile, horizon) <= 1.01


@pytest.mark.parametrize("distort", [lambda x: x + 1, lambda x: 1.6 * x], ids=["biased", "wide"])
def test_other_miscalibrations_are_reduced(distort):
    assert compute_mean_loss_ratio(distort, 0.05) < 0.92


def test_a_correct_quantile_of_a_discrete_outcome_is_kept():
    counts = np.random.default_rng(0).poisson(0.5, 3000)  # 91% are at most 1, and 61% below it
    assert (recalibrate_forecasts(counts, {0.8: 1})[0.8] == 1).mean() > 0.99


@given(st.integers(0, 299), st.floats(), st.sampled_from([1, 5]))
def test_an_outcome_changes_no_forecast_made_before_it(index, value, horizon):
    corrected, expected = (
        recalibrate_forecasts(actual[:300], {0.05: NARROW[:300]}, horizon=horizon)
        for actual in (np.where(index == ROWS, value, ACTUAL), ACTUAL)
    )
    assert_array_equal(corrected[: index + horizon], expected[: index + horizon])


def test_crossing_is_removed_around_missing_forecasts():
    forecasts = {0.9: [1, 1, NAN], 0.1: [3, 2, 5], 0.5: [2, NAN, 4]}
    corrected = recalibrate_forecasts([0, 0, 0], forecasts)
    assert list(corrected) == [0.9, 0.1, 0.5]
    assert_array_equal(corrected, [[3, 1, 2], [2, 1, NAN], [NAN, 4, 5]])


def test_rows_with_no_outcome_yet_are_corrected():
    corrected = recalibrate_forecasts(np.where(ROWS < 1990, ACTUAL, NAN), {0.05: NARROW})[0.05]
    assert (corrected < NARROW)[1990:].all()


DATES = pd.date_range("2020-01-01", periods=len(ACTUAL), name="date")
TABLE = pd.DataFrame({"actual": ACTUAL, "0.05": NARROW, "0.95": -NARROW}, DATES)
FORECASTS = TABLE.drop(columns="actual")
EXPECTED = recalibrate_forecasts(ACTUAL, {0.05: NARROW, 0.95: -NARROW})


@pytest.mark.parametrize(
    "forecasts", [FORECASTS, FORECASTS.rename(columns=float), {0.05: NARROW, 0.95: TABLE["0.95"]}]
)
@pytest.mark.parametrize("actual", [TABLE.actual, ACTUAL.tolist()], ids=["series", "list"])
def test_pandas_labels_are_kept_and_inputs_unchanged(actual, forecasts):
    assert recalibrate_forecasts(actual, forecasts).equals(EXPECTED.set_axis(DATES))
    assert_array_equal(forecasts[next(iter(forecasts))], 0.6 * compute_true_quantile(0.05))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_polars_and_arrow_give_their_own_type(convert):
    table = convert(TABLE.reset_index())
    for forecasts in (table.select(["date", "0.05", "0.95"]), {0.05: table["0.05"], 0.95: -NARROW}):
        corrected = recalibrate_forecasts(table["actual"], forecasts)
        assert type(corrected) is type(table)
        assert_array_equal(corrected["0.95"].to_numpy(), EXPECTED[0.95])


def test_no_rows_give_no_rows():
    assert recalibrate_forecasts([], {0.05: []}).shape == (0, 1)


@pytest.mark.parametrize(
    ("actual", "forecasts", "error", "message"),
    [
        (TABLE.actual[::-1], {0.05: -1}, TimeOrderError, "oldest first"),
        (ACTUAL, pl.from_pandas(FORECASTS[::-1].reset_index()), TimeOrderError, "oldest first"),
        (pd.concat([TABLE.actual] * 2), {0.05: -1}, MultipleSeriesError, "several rows"),
        (TABLE.actual, FORECASTS.shift(freq="D"), DataError, "different indexes"),
        (ACTUAL, {0.05: NARROW[1:]}, DataError, "same length"),
        (np.ones((5, 2)), {0.05: -1}, DataError, "one series"),
        (ACTUAL, TABLE, DataError, "'actual' of forecasts is not a quantile"),
        (ACTUAL, {5: NARROW}, ParameterError, "did you mean 0.05"),
        (ACTUAL, {}, ParameterError, "give at least one"),
        (ACTUAL, NARROW, TypeError, "map each quantile"),
        (1.0, {0.05: -1}, TypeError, "single value"),
    ],
)
def test_invalid_input_is_refused(actual, forecasts, error, message):
    with pytest.raises(error, match=message):
        recalibrate_forecasts(actual, forecasts)
