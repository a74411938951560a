"""Probable results in a forecast, as far as its values show them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from btpinball.core.errors import Message, Parameter
from btpinball.scoring.codes import Integers
from btpinball.scoring.evaluation.table import (
    ForecastsByQuantile,
    ForecastTable,
    compute_center,
    compute_width,
)
from btpinball.scoring.evaluation.timing_checks import (
    MIN_SERIES_LENGTH,
    detect_copy,
    detect_look_ahead,
)

type Kind = Literal["units", "adjustment", "sign", "side", "look_ahead", "overlap", "shortfall"]

# A poor forecast in the right units is not this many times larger or smaller than every actual.
MIN_UNIT_RATIO = 10
TAIL_SHARE = 0.25
MAX_SAMPLED_ROWS = 10_000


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


def diagnose_forecasts(table: ForecastTable) -> list[Diagnostic]:
    """Examine each forecast, shortfall and baseline that the user supplied."""
    diagnostics = []
    baselines = ((None, quantile, forecast) for quantile, forecast in table.baselines.items())
    for model, quantile, forecast in [*table.iterate_forecasts(), *baselines]:
        results = []
        forecasts = table.baselines if model is None else table.forecasts[model]
        if forecast.is_external and (result := _examine_values(table, forecasts, quantile)):
            results.append(result)
        elif forecast.is_external and _has_look_ahead(table, forecasts, quantile):
            results.append(("look_ahead", _describe_look_ahead(table.panel.horizons, not model)))
        # Errors in other units accumulate too, so that mistake is reported alone.
        if model in table.missing_horizons and not any(kind == "units" for kind, _ in results):
            results.append(("overlap", table.missing_horizons[model]))
        diagnostics += [Diagnostic(k, model, quantile, forecast.label, x) for k, x in results]
    for model, shortfalls in table.shortfalls.items():
        for quantile, shortfall in shortfalls.items():
            distances = table.forecasts[model][quantile].values - shortfall.values
            if count := np.count_nonzero(distances * (0.5 - quantile) <= 0):
                message = Message(
                    f"is not beyond its quantile's forecast on {count:,} bars, which are left out: "
                    "check its sign and its column."
                )
                diagnostics.append(
                    Diagnostic("shortfall", model, quantile, shortfall.label, message)
                )
    return diagnostics


def _examine_values(
    table: ForecastTable, forecasts: ForecastsByQuantile, quantile: float
) -> tuple[Kind, Message] | None:
    """Return the most fundamental mistake in the units or the sign of `forecast`, if any."""
    forecast = forecasts[quantile]
    rows = np.arange(0, len(table.actual), len(table.actual) // MAX_SAMPLED_ROWS + 1)
    rows = rows[np.isfinite(table.actual[rows] + forecast.get_rows(rows))]
    actual, predicted = table.actual[rows], forecast.get_rows(rows)
    if len(actual) < MIN_SERIES_LENGTH:
        return None
    if min(forecasts) < 0.5 < max(forecasts) and np.mean(compute_width(forecasts, rows) < 0) > 0.5:
        return "side", Message(
            t"belongs to a model whose lowest quantile lies above its highest on most bars: "
            t"swap their columns."
        )
    if table.factors is not None:
        unscaled_error = np.abs(actual - predicted / table.factors[rows]).mean()
        if 2 * unscaled_error < np.abs(actual - predicted).mean():
            return "adjustment", Message(
                t"follows the adjusted close, and is read as a forecast of the traded price: put "
                t"'adj' in its name, or name the adjusted close with {Parameter('actual', ...)}."
            )
    below_share = np.mean(actual < predicted)
    if below_share in (0, 1):
        sizes, forecast_sizes = np.abs(actual), np.abs(predicted)
        size, forecast_size = sizes.mean(), forecast_sizes.mean()
        is_too_small = 0 < MIN_UNIT_RATIO * forecast_sizes.max() < sizes.min()
        if is_too_small or 0 < MIN_UNIT_RATIO * sizes.max() < forecast_size:
            return "units", Message(
                t"may be in other units (near {forecast_size:.3g}) than the actual (near "
                t"{size:.3g}), such as percent against fractions, or returns against prices: "
                t"convert it, or name another column with {Parameter('actual', ...)}."
            )
    is_reversed = quantile < TAIL_SHARE and below_share > 1 - TAIL_SHARE
    if is_reversed and np.mean(actual < 0) > TAIL_SHARE and np.mean(predicted > 0) > 0.99:
        return "sign", Message(
            t"is positive, as a value-at-risk written as a loss is: change its sign, "
            t"which {Parameter('negate', True)} does."
        )
    return None


def _describe_look_ahead(horizons: Integers, is_baseline: bool) -> Message:
    lag = Parameter("baseline_lag" if is_baseline else "lag", int(horizons[0]))
    hint = t"If it was made at that bar's close, {lag} fixes it."
    if horizons.min() < horizons.max():
        hint = t"Check that its inputs end at the cutoff."
    return Message(
        t"moves with the very bar that it predicts, so it has probably seen that bar, "
        t"which flatters it. {hint}"
    )


def _has_look_ahead(table: ForecastTable, forecasts: ForecastsByQuantile, quantile: float) -> bool:
    panel, forecast = table.panel, forecasts[quantile]
    # A change between two horizons says nothing of timing, so only the shortest is examined.
    rows = table.select_recent_rows({quantile: forecast})
    if len(rows) < MIN_SERIES_LENGTH:
        return False
    actual = table.actual[rows]
    if detect_copy(actual, compute_center(forecasts, rows), compute_width(forecasts, rows)):
        return True
    # Where bars lie between two rows, an honest forecast knows most of the move between them.
    if np.median(np.diff(panel.observation_codes[rows])) > 1:
        return False
    opens = None if table.opens is None else table.opens[rows]
    series_codes = panel.series_codes[rows]
    return detect_look_ahead(
        actual,
        forecast.get_rows(rows),
        quantile,
        series_codes,
        is_price=table.is_price,
        opens=opens,
    )
