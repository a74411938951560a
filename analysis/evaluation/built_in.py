"""The built-in forecast of each series of a table."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.columns import BUILT_IN
from btpinball.analysis.evaluation.outcomes import Outcomes
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError
from btpinball.scoring.evaluation.table import Forecast, ForecastsByQuantile
lazy from btpinball.scoring.forecast import forecast_quantiles, forecast_shortfall
lazy from btpinball.scoring.forecaster import WARMUP_BARS


def compute_built_in(
    outcomes: Outcomes, quantiles: list[float], is_shortfall: bool
) -> ForecastsByQuantile:
    """Forecast each series, and move each value to the bar that it predicts."""
    _check_outcomes(outcomes)
    panel, columns = outcomes.panel, {"close": outcomes.values}
    if outcomes.role == "close" and outcomes.is_level:
        columns |= {x: outcomes.prices[x] for x in ("high", "low") if x in outcomes.prices}
    # With `returns` omitted, the forecaster refuses a close that looks like a return.
    returns = outcomes.returns if outcomes.is_level else True
    ahead = np.empty((len(quantiles), len(panel)))
    for rows in panel.iterate_sequences():
        times = panel.times[panel.time_codes[rows]]
        bars = pd.DataFrame({name: x[rows] for name, x in columns.items()}, times, copy=False)
        horizon = int(panel.distances[rows].max())
        options: dict[str, Any] = {"horizon": horizon, "returns": returns, "ahead": True}
        # Loading the table has already warned of any gap that looks like a split.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            if is_shortfall:
                ahead[:, rows] = [forecast_shortfall(bars, q, **options) for q in quantiles]
            else:
                ahead[:, rows] = forecast_quantiles(bars, quantiles, **options).to_numpy().T

    aligned = [panel.get_earlier_values(values, panel.distances) for values in ahead]
    if np.isnan(aligned[0]).all():
        raise DataError(
            t"the built-in forecast needs at least {WARMUP_BARS + panel.distances[0] + 1} bars on "
            t"which the price moves, and there are {np.diff(panel.sequence_starts).max():,} in "
            t"all: give more, or name a column with {Parameter('forecasts', ...)}"
        )
    # The next bar's forecast is in the units of the last traded price.
    next_values = ahead[:, -1] / (1 if outcomes.factors is None else outcomes.factors[-1])
    is_single_series = len(panel.series_names) == 1
    return {
        q: Forecast(BUILT_IN, values, next_value=float(next_value) if is_single_series else None)
        for q, values, next_value in zip(quantiles, aligned, next_values, strict=True)
    }


def _check_outcomes(outcomes: Outcomes) -> None:
    panel = outcomes.panel
    # Where most cutoffs have no row, the rows are not consecutive bars.
    has_gaps = 2 * np.count_nonzero(np.diff(panel.observation_codes) > 1) > len(panel)
    if has_gaps or len(panel.sequence_starts) - 1 > len(panel.series_names):
        raise DataError(
            t"the built-in forecast needs one row for each bar: name the forecast columns with "
            t"{Parameter('forecasts', ...)}"
        )
    if outcomes.is_level:
        return
    if outcomes.ambiguity or (outcomes.returns is None and not (outcomes.values < 0).any()):
        hint = outcomes.describe_returns_option()
        raise DataError("the built-in forecast depends on the kind of actual: ", hint)
    if panel.distances.max() > 1:
        raise ParameterError(
            t"the built-in forecast of returns has {Parameter('horizon', 1)} only: "
            t"score prices, or name the columns with {Parameter('forecasts', ...)}"
        )
