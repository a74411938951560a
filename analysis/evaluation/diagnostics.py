"""Probable mistakes in a forecast, as far as its values show them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.analysis.evaluation.forecast_table import (
    Forecast,
    ForecastsByQuantile,
    ForecastTable,
)
from btpinball.core.arrays import FloatArray
from btpinball.core.errors import Message, Parameter
from btpinball.scoring.baseline import is_price_level
from btpinball.scoring.panel import Integers
from btpinball.scoring.series_effect import compute_central_forecast
from btpinball.scoring.timing_checks import (
    MAX_EXAMINED_ROWS,
    detect_copy,
    detect_look_ahead,
    detect_overlap,
)

type Kind = Literal["units", "adjustment", "sign", "side", "look_ahead", "overlap", "shortfall"]
type Finding = tuple[Kind, Message]

MIN_SIZE_RATIO = 5  # no forecast of a price is this many times smaller than the price
MAX_ERROR_IN_MOVES = 25  # no forecast is usually this many one-bar moves from its outcome
TAIL_SHARE = 0.25
SEARCH_BLOCK_ROWS = 50_000


@dataclass(frozen=True)
class Diagnostic:
    """A probable mistake in one forecast. `str()` gives it as a sentence.

    Attributes
    ----------
    kind : str
        "units", "adjustment", "sign", "side", "look_ahead", "overlap" or "shortfall".
    model : str or None
        The forecast's model, or None for the baseline.
    quantile : float
    label : str
        The forecast's column.
    message : Message
        The finding and its remedy, as a predicate whose subject is the forecast.
    """

    kind: Kind
    model: str | None
    quantile: float
    label: str
    message: Message

    @property
    def subject(self) -> str:
        """The subject of `message` in a report on the forecast at `quantile`."""
        if self.model is None:
            return "The baseline"
        return "Its shortfall" if self.kind == "shortfall" else "It"

    def __str__(self) -> str:
        return f"{self.label} at {self.quantile:g} {self.message}"


def estimate_overlaps(table: ForecastTable) -> dict[str, int]:
    """Return the apparent horizon of each model whose outcomes plainly overlap."""
    horizons = {}
    for model, forecasts in table.forecasts.items():
        # The most central quantile has the least variance of its own.
        forecast = forecasts[min(forecasts, key=lambda quantile: abs(quantile - 0.5))]
        if forecast.is_external:
            rows = _select_recent_rows(table, forecast)
            errors = table.actual[rows] - forecast.get_rows(rows)
            if horizon := detect_overlap(errors, table.panel.series_codes[rows]):
                horizons[model] = horizon
    return horizons


def diagnose_forecasts(table: ForecastTable, overlaps: dict[str, int]) -> list[Diagnostic]:
    """Examine each forecast, shortfall and baseline that the user supplied."""
    diagnostics = []
    baselines = ((None, quantile, forecast) for quantile, forecast in table.baselines.items())
    for model, quantile, forecast in [*table.iterate_forecasts(), *baselines]:
        findings = []
        if forecast.is_external and (finding := _examine_forecast(table, model, quantile)):
            findings.append(finding)
        if model in overlaps:
            findings.append(("overlap", _describe_overlap(overlaps[model])))
        diagnostics += [Diagnostic(k, model, quantile, forecast.label, x) for k, x in findings]
    for model, shortfalls in table.shortfalls.items():
        for quantile, shortfall in shortfalls.items():
            distances = (table.forecasts[model][quantile].values - shortfall.values) * (
                0.5 - quantile
            )
            if count := np.count_nonzero(distances <= 0):
                message = Message(
                    f"is not beyond its quantile's forecast on {count:,} bars, which are left out: "
                    "check its sign and its column."
                )
                diagnostics.append(
                    Diagnostic("shortfall", model, quantile, shortfall.label, message)
                )
    return diagnostics


def _describe_overlap(horizon: int) -> Message:
    return Message(
        t"has outcomes that overlap, as those of a {horizon}-bar forecast do: pass "
        t"{Parameter('horizon', horizon)}, or {Parameter('horizon', 1)} if it is for one bar."
    )


def _select_recent_rows(table: ForecastTable, forecast: Forecast) -> NDArray[np.intp]:
    """Return the last rows that have both values, without reading all of a long table."""
    for stop in range(len(table.actual), 0, -SEARCH_BLOCK_ROWS):
        block = slice(max(stop - SEARCH_BLOCK_ROWS - MAX_EXAMINED_ROWS, 0), stop)
        rows = np.flatnonzero(np.isfinite(table.actual[block] + forecast.get_rows(block)))
        if len(rows) and block.start + rows[-1] >= stop - SEARCH_BLOCK_ROWS:
            return block.start + rows[-MAX_EXAMINED_ROWS:]
    return np.empty(0, np.intp)


def _examine_forecast(table: ForecastTable, model: str | None, quantile: float) -> Finding | None:
    """Return the most fundamental finding, if any. A `model` of None is the baseline."""
    forecasts = table.baselines if model is None else table.forecasts[model]
    forecast = forecasts[quantile]
    is_scored = np.isfinite(table.actual) & np.isfinite(forecast.values)
    if not is_scored.any():
        return None
    actual, predicted = table.actual[is_scored], forecast.values[is_scored]
    if (adjusted := table.prices.get("adjusted_close")) is not None:
        adjusted_error = pd.Series(adjusted[is_scored] - predicted).abs().mean()
        if 2 * adjusted_error < np.abs(actual - predicted).mean():
            return "adjustment", Message(
                t"follows the adjusted close, and is scored against unadjusted prices: "
                t"name the adjusted close with {Parameter('actual', ...)}."
            )
    below_share = np.mean(actual < predicted)
    is_far_off = abs(below_share - quantile) > TAIL_SHARE or not 0 < below_share < 1
    is_level = table.origins is not None
    if is_far_off and (message := _describe_unit_mismatch(actual, predicted, is_level)):
        return "units", message
    if finding := _examine_side(actual, predicted, quantile):
        return finding
    if _has_look_ahead(table, forecasts, quantile):
        return "look_ahead", _describe_look_ahead(table.panel.horizons, model is None)
    return None


def _examine_side(actual: FloatArray, predicted: FloatArray, quantile: float) -> Finding | None:
    breach_share = np.mean(actual < predicted if quantile < 0.5 else actual > predicted)
    if max(min(quantile, 1 - quantile), 1 - breach_share) >= TAIL_SHARE:
        return None
    if quantile < 0.5 and np.mean(actual < 0) > TAIL_SHARE and np.mean(predicted > 0) > 0.99:
        return "sign", Message(
            t"is positive, as a value-at-risk written as a loss is: change its sign, "
            t"which {Parameter('negate', True)} does."
        )
    return "side", Message(f"lies on the wrong side of the actual: score it at {1 - quantile:g}.")


def _describe_look_ahead(horizons: Integers, is_baseline: bool) -> Message:
    lag = Parameter("baseline_lag" if is_baseline else "lag", int(horizons[0]))
    remedy = t"If it was made at that bar's close, {lag} fixes it."
    if horizons.min() < horizons.max():
        remedy = t"Check that its inputs end at the cutoff."
    return Message(
        t"moves with the very bar that it predicts, so it has probably seen that bar, "
        t"which flatters it. " + remedy
    )


def _describe_unit_mismatch(
    actual: FloatArray, predicted: FloatArray, is_level: bool
) -> Message | None:
    size, forecast_size = np.median(np.abs(actual)), np.median(np.abs(predicted))
    if is_level and (forecast_size < size / MIN_SIZE_RATIO or predicted.max() < 0 < actual.min()):
        return Message(
            t"looks like a forecast of returns (near {forecast_size:.3g}) scored against prices "
            t"(near {size:.4g}): name a column of returns with {Parameter('actual', ...)}, "
            t"or turn it into prices."
        )
    if (
        not is_level
        and np.median(predicted) > size * MAX_ERROR_IN_MOVES > 0
        and is_price_level(predicted)
    ):
        return Message(
            t"looks like a forecast of prices scored against returns: check {Parameter('actual')}."
        )
    mean_move = np.abs(np.diff(actual)).mean() if len(actual) > 1 else np.inf
    is_too_far = np.median(np.abs(actual - predicted)) > MAX_ERROR_IN_MOVES * mean_move
    if is_too_far or 0 < forecast_size < size / (2 * MIN_SIZE_RATIO):
        return Message(
            f"may be in other units (near {forecast_size:.3g}) than the actual (near {size:.3g}), "
            "such as percent against fractions, or returns against prices."
        )
    return None


def _has_look_ahead(table: ForecastTable, forecasts: ForecastsByQuantile, quantile: float) -> bool:
    panel, forecast = table.panel, forecasts[quantile]
    # A change between two horizons says nothing of timing, so only the shortest is examined.
    is_examined = np.isfinite(table.actual + forecast.values) & (
        panel.horizons == panel.horizons.min()
    )
    rows = np.flatnonzero(is_examined)[-MAX_EXAMINED_ROWS:]
    if not len(rows):
        return False
    center = compute_central_forecast({q: x.get_rows(rows) for q, x in forecasts.items()})
    if detect_copy(table.actual[rows], center, forecast.get_rows(rows)):
        return True
    opens = table.prices.get("open")
    return detect_look_ahead(
        table.actual[rows],
        forecast.get_rows(rows),
        quantile,
        panel.series_codes[rows],
        is_level=table.origins is not None,
        opens=None if opens is None else opens[rows],
    )
