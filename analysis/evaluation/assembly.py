"""Column names as forecasts: the user's columns, their recalibration and the baseline."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.built_in import compute_built_in
from btpinball.analysis.evaluation.columns import BUILT_IN, ColumnsByQuantile
from btpinball.analysis.evaluation.loading import get_numbers, resolve_column
from btpinball.analysis.evaluation.outcomes import Outcomes
from btpinball.core.adjustment import scale_forecast
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.core.errors import Message, Parameter, ParameterError
from btpinball.core.validation import check_count
from btpinball.scoring.codes import RowSelection
from btpinball.scoring.evaluation.baseline import compute_historical_quantiles
from btpinball.scoring.evaluation.panel import Panel
from btpinball.scoring.evaluation.table import Forecast, ForecastsByQuantile, ForecastTable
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

    def load_forecasts(
        self, columns: ColumnsByQuantile, lag: int, is_shortfall: bool = False
    ) -> ForecastsByQuantile:
        quantiles = [quantile for quantile, name in columns.items() if name == BUILT_IN]
        built_in = compute_built_in(self.outcomes, quantiles, is_shortfall) if quantiles else {}
        return {q: built_in.get(q) or self._load_column(name, lag) for q, name in columns.items()}

    def _load_column(self, name: Hashable, lag: int) -> Forecast:
        panel, factors = self.outcomes.panel, self.outcomes.factors
        label = str(name if isinstance(name, str) else resolve_column(self.frame, name))
        order = None if isinstance(self.order, slice) else np.asarray(self.order, np.intp)
        forecast = Forecast(label, get_numbers(self.frame, name), order, is_external=True)
        role = str(resolve_column(self.frame, name)).lower()
        if role in PRICE_COLUMNS and role in self.outcomes.prices:
            forecast = replace(forecast, source=self.outcomes.prices[role], order=None)
        elif factors is not None:
            # A forecast that is to be lagged is in the units of the row on which it was made.
            origins = panel.find_known_rows(np.maximum(panel.distances - lag, 0))
            values = scale_forecast(
                label, forecast.values, factors, np.arange(len(panel)) - origins
            )
            forecast = replace(forecast, source=values, order=None)
        if lag:  # named as backtrader names a delayed line
            values = panel.shift_sequences(forecast.values, lag)
            forecast = replace(forecast, label=f"{label}(-{lag})", source=values, order=None)
        if self.negate:
            forecast = replace(forecast, label=f"-{forecast.label}", source=-forecast.source)
        return forecast


def check_lag(name: str, lag: int, subject: str, arguments: Iterable[ColumnsByQuantile]) -> int:
    """Validate the parameter `name`, which moves the columns of the parameter `subject`."""
    if lag == 0:
        return 0
    if all(column == BUILT_IN for columns in arguments for column in columns.values()):
        raise ParameterError(
            t"{Parameter(name)} moves a column of the table: name one with {Parameter(subject)}"
        )
    return check_count(name, lag)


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


def choose_history(panel: Panel) -> int:
    """Return the number of bars in a trailing window: at most a quarter of a typical sequence."""
    return max(1, min(DEFAULT_HISTORY, int(np.median(np.diff(panel.sequence_starts))) // 4))


def add_baselines(
    table: ForecastTable, outcomes: Outcomes, name: str | None, is_single_model: bool
) -> Message | None:
    """Add the baseline `name`, or the default one. Return the reason if that is left out."""
    if name in table.forecasts:
        table.baselines = {q: Forecast(x.label, x.values) for q, x in table.forecasts[name].items()}
    elif name not in (None, HISTORICAL):
        raise ParameterError(
            t"{Parameter('baseline')} names no model, got {name!r}: choose from "
            t"{', '.join([*table.forecasts, HISTORICAL])}, or give a column for each quantile"
        )
    panel, history = table.panel, choose_history(table.panel)
    quantiles = sorted({q for _, q, _ in table.iterate_forecasts()} - set(table.baselines))
    # Several models are compared with one another.
    if (
        not (quantiles and (is_single_model or name == HISTORICAL))
        or history < MIN_BASELINE_HISTORY
    ):
        return None
    if name != HISTORICAL and outcomes.ambiguity:
        return Message(t"To compare it with a historical baseline, {outcomes.ambiguity}.")
    scale = outcomes.create_move_scale("the historical baseline")
    lines = compute_historical_quantiles(panel, outcomes.values, scale, quantiles, history)
    for quantile, values in zip(quantiles, lines, strict=True):
        table.baselines[quantile] = Forecast(f"{history}-bar historical quantile", values)
    return None
