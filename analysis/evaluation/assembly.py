"""Column names as forecasts: the user's columns, their recalibration and the baseline."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.built_in import (
    compute_built_in_quantiles,
    compute_built_in_shortfalls,
)
from btpinball.analysis.evaluation.columns import BUILT_IN, ColumnsByModel, ColumnsByQuantile
from btpinball.analysis.evaluation.loading import get_numbers, resolve_column
from btpinball.analysis.evaluation.outcomes import Outcomes
from btpinball.core.adjustment import scale_forecast
from btpinball.core.columns import PRICE_COLUMNS, get_role
from btpinball.core.errors import Parameter, ParameterError
from btpinball.scoring.evaluation.baseline import compute_historical_quantiles
from btpinball.scoring.evaluation.panel import Panel, RowSelection
from btpinball.scoring.evaluation.table import Forecast, ForecastsByQuantile
from btpinball.scoring.rank import DEFAULT_HISTORY
lazy from btpinball.scoring.recalibration import recalibrate_forecasts

HISTORICAL = "historical"
MIN_BASELINE_HISTORY = 10


@dataclass(frozen=True, eq=False)
class ColumnReader:
    """Reads forecast columns of `frame`, in the units and the row order of `outcomes`."""

    frame: pd.DataFrame
    order: RowSelection
    outcomes: Outcomes
    negate: bool

    def load_quantiles(self, columns: ColumnsByQuantile, lag: int) -> ForecastsByQuantile:
        return self._load_columns(columns, lag, compute_built_in_quantiles)

    def load_shortfalls(
        self, shortfalls: ColumnsByModel, forecasts: ColumnsByModel, lag: int
    ) -> dict[str, ForecastsByQuantile]:
        for model, columns in shortfalls.items():
            if unmatched := columns.keys() - forecasts.get(model, {}).keys():
                raise ParameterError(
                    t"the shortfall of {model} at {min(unmatched):g} needs the forecast of that "
                    t"quantile too: add it to {Parameter('forecasts')}"
                )
        return {
            model: self._load_columns(columns, lag, compute_built_in_shortfalls)
            for model, columns in shortfalls.items()
        }

    def _load_columns(
        self,
        columns: ColumnsByQuantile,
        lag: int,
        compute_built_in: Callable[[Outcomes, list[float]], ForecastsByQuantile],
    ) -> ForecastsByQuantile:
        built_in = compute_built_in(self.outcomes, [q for q in columns if columns[q] == BUILT_IN])
        return {q: built_in.get(q) or self._load_column(name, lag) for q, name in columns.items()}

    def _load_column(self, name: Hashable, lag: int) -> Forecast:
        panel, factors = self.outcomes.panel, self.outcomes.factors
        label = str(name if isinstance(name, str) else resolve_column(self.frame, name))
        order = None if isinstance(self.order, slice) else np.asarray(self.order, np.intp)
        forecast = Forecast(label, get_numbers(self.frame, name), order, is_external=True)
        if factors is not None:
            # A traded price is in the units of its own row, as is a forecast made on that row.
            is_traded = get_role(str(resolve_column(self.frame, name))) in PRICE_COLUMNS
            ages = np.maximum(panel.horizons - lag, 0) * (not is_traded)
            values = forecast.values
            parts = (
                scale_forecast(label, values[x], factors[x], ages[x])
                for x in panel.iterate_sequences()
            )
            forecast = replace(forecast, source=np.concatenate(list(parts)), order=None)
        if lag:  # named as backtrader names a delayed line
            values = panel.shift_sequences(forecast.values, lag)
            forecast = replace(forecast, label=f"{label}(-{lag})", source=values, order=None)
        if self.negate:
            forecast = replace(forecast, label=f"-{forecast.label}", source=-forecast.source)
        return forecast


def check_lag(name: str, lag: int) -> None:
    if not isinstance(lag, int | np.integer):
        raise TypeError(f"{name} must be a whole number, got {lag!r}")
    if lag < 0:
        raise ParameterError(t"{Parameter(name)} must be 0 or more, got {lag}")


def check_lagged_columns(
    name: str, lag: int, subject: str, arguments: Iterable[ColumnsByQuantile]
) -> None:
    """Require a column in the parameter `subject`, if the parameter `name` is to move it."""
    if lag and all(column == BUILT_IN for columns in arguments for column in columns.values()):
        raise ParameterError(
            t"{Parameter(name)} moves a column of the table: name one with {Parameter(subject)}"
        )


def recalibrate_model(outcomes: Outcomes, forecasts: ForecastsByQuantile) -> ForecastsByQuantile:
    panel = outcomes.panel
    corrected = np.empty((len(forecasts), len(panel)))
    for rows in panel.iterate_sequences():
        # The delay is the most rows by which a known outcome trails the row being forecast.
        links = np.maximum(panel.links[rows], rows.start - 1)
        delay = int((np.arange(rows.start, rows.stop) - links).max())
        given = {quantile: x.get_rows(rows) for quantile, x in forecasts.items()}
        lines = recalibrate_forecasts(outcomes.values[rows], given, horizon=delay)
        corrected[:, rows] = lines.T.to_numpy()
    return {
        quantile: Forecast(f"{forecast.label} recalibrated", values)
        for (quantile, forecast), values in zip(forecasts.items(), corrected, strict=True)
    }


def select_model_baselines(
    name: str, models: dict[str, ForecastsByQuantile]
) -> ForecastsByQuantile:
    if name not in (*models, HISTORICAL):
        raise ParameterError(
            t"{Parameter('baseline')} names no model, got {name!r}: choose from "
            t"{', '.join([*models, HISTORICAL])}, or give a column for each quantile"
        )
    return {q: Forecast(x.label, x.values) for q, x in models.get(name, {}).items()}


def choose_history(panel: Panel) -> int:
    """Return the number of bars in a trailing window: at most a quarter of a typical sequence."""
    return max(1, min(DEFAULT_HISTORY, int(np.median(np.diff(panel.sequence_starts))) // 4))


def compute_historical_baselines(outcomes: Outcomes, quantiles: list[float]) -> ForecastsByQuantile:
    panel, history = outcomes.panel, choose_history(outcomes.panel)
    scale = outcomes.create_move_scale("the historical baseline")
    lines = compute_historical_quantiles(panel, outcomes.values, scale, quantiles, history)
    label = f"{history}-bar historical quantile"
    return {q: Forecast(label, values) for q, values in zip(quantiles, lines, strict=True)}
