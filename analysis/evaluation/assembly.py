"""Column names as forecasts: the user's columns, the built-in forecast and the baseline."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.columns import (
    GENERIC_TARGET_HEADINGS,
    ColumnsByModel,
    ColumnsByQuantile,
    get_actual_name,
    get_numbers,
    resolve_column,
)
from btpinball.analysis.evaluation.forecast_table import (
    Forecast,
    ForecastsByQuantile,
    ForecastTable,
)
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS, match_roles
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError, issue_warning
from btpinball.scoring.baseline import (
    compute_historical_quantiles,
    create_move_scale,
    has_price_levels,
)
from btpinball.scoring.panel import Panel, RowSelection
from btpinball.scoring.quantile_scores import compute_divisors
from btpinball.scoring.rank import DEFAULT_HISTORY
from btpinball.scoring.scorecard import check_baseline_quantiles
lazy from btpinball.data.adjustment import adjust_prices, warn_of_split_gaps
lazy from btpinball.scoring.forecast import forecast_quantiles, forecast_shortfall
lazy from btpinball.scoring.forecaster import WARMUP_BARS
lazy from btpinball.scoring.recalibration import recalibrate_forecasts

BUILT_IN = "built-in"
HISTORICAL = "historical"
MIN_BASELINE_HISTORY = 10
MIN_SPLIT_RATIO = 1.2


class ForecastAssembler:
    """Turns column names into `Forecast`s: a column of `frame`, or the built-in forecast."""

    def __init__(
        self, frame: pd.DataFrame, panel: Panel, order: RowSelection, actual: Hashable, negate: bool
    ) -> None:
        self._frame, self._order, self._negate = frame, order, negate
        self.panel = panel
        roles = {role: frame.columns[x[0]] for role, x in match_roles(list(frame.columns)).items()}
        self._actual_name = get_actual_name(frame, actual)
        self._last_factor = 1.0  # of the adjustment, which the next bar's forecast omits
        self._actual_role = next((x for x in PRICE_COLUMNS if roles.get(x) == actual), None)
        self._prices = {
            role: frame[roles[role]].to_numpy(float, na_value=np.nan)[order]
            for role in (*PRICE_COLUMNS, "adjusted_close")
            if self._actual_role and role in roles and frame[roles[role]].dtype.kind in "fiu"
        }
        self.actual = get_numbers(frame, actual)[order]
        self.is_level = has_price_levels(panel, self.actual)
        median_length = int(np.median(np.diff(panel.sequence_starts)))
        self.history = max(1, min(DEFAULT_HISTORY, median_length // 4))

    def assemble_table(
        self,
        forecasts: ColumnsByModel,
        shortfalls: ColumnsByModel,
        baseline: ColumnsByQuantile | str,
        *,
        lag: int,
        baseline_lag: int,
        adjust: bool,
        relative: bool,
        recalibrate: bool,
    ) -> ForecastTable:
        named = [*forecasts.values(), *shortfalls.values()]
        _check_lag("lag", lag, "forecasts", named)
        named_baseline = [] if isinstance(baseline, str) else [baseline]
        _check_lag("baseline_lag", baseline_lag, "baseline", named_baseline)
        # The units of a user's column are those of the actual as given, so it is never adjusted.
        if adjust:
            self._prepare_prices(can_adjust=not _has_external_column(named + named_baseline))

        models = {m: self._load_forecasts(columns, lag) for m, columns in forecasts.items()}
        tails = {m: self._load_shortfalls(m, x, forecasts, lag) for m, x in shortfalls.items()}
        if recalibrate:
            models |= {f"{m} recalibrated": self._recalibrate(x) for m, x in models.items()}
        origins = None
        if self.is_level:
            origins = self.panel.get_earlier_values(self.actual, self.panel.horizons)
        quantiles = {quantile for columns in forecasts.values() for quantile in columns}
        baselines = self._load_baselines(baseline, baseline_lag, models, quantiles)
        if len(forecasts) == 1 or baseline == HISTORICAL:  # otherwise the models are each other's
            unmatched = sorted(quantiles - set(baselines))
            baselines |= self._compute_historical_baselines(unmatched, origins)
        divisors = compute_divisors(self.panel, self.actual) if relative else None
        known_roles = ["adjusted_close"] + ["open"] * (self._actual_role != "open")
        prices = {role: self._prices[role] for role in known_roles if role in self._prices}
        return ForecastTable(
            self.panel,
            self._exclude_splits(max(lag, baseline_lag)) if adjust else self.actual,
            origins,
            divisors,
            prices,
            models,
            tails,
            baselines,
            self._frame.copy(deep=False),
        )

    def _iterate_bars(self) -> Iterator[tuple[slice, pd.DataFrame]]:
        for rows in self.panel.iterate_sequences():
            prices = {role: values[rows] for role, values in self._prices.items()}
            yield rows, pd.DataFrame(prices, self._get_times(rows), copy=False)

    def _get_times(self, rows: RowSelection) -> pd.Index:
        return self.panel.times[self.panel.time_codes[rows]]

    def _prepare_prices(self, can_adjust: bool) -> None:
        """Adjust the prices for splits and dividends, or warn of gaps that look like splits."""
        if self._actual_role is None or "close" not in self._prices:
            return
        if "adjusted_close" not in self._prices:
            if self.is_level and self._actual_name.casefold() not in GENERIC_TARGET_HEADINGS:
                for rows, bars in self._iterate_bars():
                    name = self.panel.series_names[self.panel.series_codes[rows.start]]
                    warn_of_split_gaps(bars, str(name))
        elif can_adjust:
            adjusted = pd.concat([adjust_prices(bars) for _, bars in self._iterate_bars()])
            factors = (adjusted["close"] / self._prices["close"]).dropna()
            self._last_factor = factors.iloc[-1] if len(factors) else 1
            self._prices = {x: adjusted[x].to_numpy() for x in PRICE_COLUMNS if x in adjusted}
            self.actual = self._prices[self._actual_role]
            self.is_level = has_price_levels(self.panel, self.actual)

    @np.errstate(all="ignore")
    def _exclude_splits(self, lag: int) -> FloatArray:
        """Return the actual, with NaN where an unadjusted split follows the forecast's origin."""
        if not {"close", "adjusted_close"} <= self._prices.keys():
            return self.actual
        factors = np.log(self._prices["adjusted_close"] / self._prices["close"])
        earlier = self.panel.get_earlier_values(factors, np.maximum(self.panel.horizons, lag))
        spans_split = np.abs(factors - earlier) > np.log(MIN_SPLIT_RATIO)
        if not spans_split.any():
            return self.actual
        time = str(self._get_times(np.flatnonzero(spans_split))[0]).removesuffix(" 00:00:00")
        message = (
            t"forecasts that span a split, as on {time}, are left out, because forecast columns "
            t"are scored against unadjusted prices: if they are adjusted, name the adjusted close "
            t"with {Parameter('actual', ...)}"
        )
        issue_warning(DataWarning(message))
        return np.where(spans_split, np.nan, self.actual)

    def _load_forecasts(self, columns: ColumnsByQuantile, lag: int) -> ForecastsByQuantile:
        quantiles = [quantile for quantile, name in columns.items() if name == BUILT_IN]
        built_in = self._forecast_quantiles(quantiles) if quantiles else {}
        return {q: built_in.get(q) or self._load_column(name, lag) for q, name in columns.items()}

    def _load_shortfalls(
        self, model: str, columns: ColumnsByQuantile, forecasts: ColumnsByModel, lag: int
    ) -> ForecastsByQuantile:
        if unmatched := columns.keys() - forecasts.get(model, {}).keys():
            raise ParameterError(
                t"the shortfall of {model} at {min(unmatched):g} needs the forecast of that "
                t"quantile too: add it to {Parameter('forecasts')}"
            )
        return {
            q: self._forecast_shortfall(q) if name == BUILT_IN else self._load_column(name, lag)
            for q, name in columns.items()
        }

    def _load_baselines(
        self,
        baseline: ColumnsByQuantile | str,
        lag: int,
        models: dict[str, ForecastsByQuantile],
        quantiles: set[float],
    ) -> ForecastsByQuantile:
        if not isinstance(baseline, str):
            check_baseline_quantiles(set(baseline), quantiles)
            return self._load_forecasts(baseline, lag)
        if baseline not in (*models, HISTORICAL):
            raise ParameterError(
                t"{Parameter('baseline')} names no model, got {baseline!r}: choose from "
                t"{', '.join([*models, HISTORICAL])}, or give a column for each quantile"
            )
        return {q: Forecast(x.label, x.values) for q, x in models.get(baseline, {}).items()}

    def _load_column(self, name: Hashable, lag: int) -> Forecast:
        values = get_numbers(self._frame, name)
        label = str(name if isinstance(name, str) else resolve_column(self._frame, name))
        order = None if isinstance(self._order, slice) else np.asarray(self._order, np.intp)
        if lag:  # named as backtrader names a delayed line
            label, order = f"{label}(-{lag})", None
            values = self._shift_sequences(values[self._order], lag)
        if self._negate:
            label, values = f"-{label}", -values
        return Forecast(label, values, order, is_external=True)

    def _shift_sequences(self, values: FloatArray, row_counts: int | np.ndarray) -> FloatArray:
        sources = np.arange(len(values)) - np.minimum(row_counts, len(values))
        starts = self.panel.repeat_by_sequence(self.panel.sequence_starts[:-1])
        return np.where(sources >= starts, values.take(sources, mode="clip"), np.nan)

    def _iterate_forecaster_inputs(
        self,
    ) -> Iterator[tuple[slice, pd.DataFrame | pd.Series[float], int, bool]]:
        """Yield each series' rows, prices, horizon, and whether the prices are returns."""
        if len(self.panel.sequence_starts) - 1 > len(self.panel.series_names):
            raise DataError(
                t"the built-in forecast needs one row for each time, and no quantile column was "
                t"recognized: name the columns with {Parameter('forecasts', ...)}"
            )
        is_return = not self.is_level and bool((self.actual < 0).any())
        if is_return and self.panel.horizons[0] > 1:
            raise ParameterError(
                t"the built-in forecast of returns has {Parameter('horizon', 1)} only: "
                t"score prices, or name the columns with {Parameter('forecasts', ...)}"
            )
        if not self.is_level and not is_return and len(self.actual) > WARMUP_BARS + 1:
            issue_warning(
                DataWarning(
                    f"the built-in forecast is for prices, and {self._actual_name} is not one"
                )
            )
        for rows, bars in self._iterate_bars():
            prices: pd.DataFrame | pd.Series[float] = pd.Series(
                self.actual[rows], self._get_times(rows)
            )
            if self._actual_role == "close" and not is_return:
                prices = bars[bars.columns.intersection(["high", "low", "close"])]
            yield rows, prices, int(self.panel.horizons[rows.start]), is_return

    def _forecast_quantiles(self, quantiles: list[float]) -> ForecastsByQuantile:
        ahead = np.empty((len(quantiles), len(self.panel)))
        for rows, prices, horizon, is_return in self._iterate_forecaster_inputs():
            ahead[:, rows] = forecast_quantiles(
                prices, quantiles, horizon=horizon, ahead=True, returns=is_return
            ).T.to_numpy()
        return {q: self._align_built_in(x) for q, x in zip(quantiles, ahead, strict=True)}

    def _forecast_shortfall(self, quantile: float) -> Forecast:
        ahead = np.empty(len(self.panel))
        for rows, prices, horizon, is_return in self._iterate_forecaster_inputs():
            ahead[rows] = forecast_shortfall(
                prices, quantile, horizon=horizon, ahead=True, returns=is_return
            )
        return self._align_built_in(ahead)

    def _align_built_in(self, ahead: FloatArray) -> Forecast:
        """Move each forecast from the bar on which it was made to the bar that it predicts."""
        values = self._shift_sequences(ahead, self.panel.horizons)
        if np.isnan(values).all():
            bar_count = np.diff(self.panel.sequence_starts).max()
            raise DataError(
                t"the built-in forecast needs at least {WARMUP_BARS + self.panel.horizons[0] + 1} "
                t"bars on which the price moves, and there are {bar_count:,} in all: "
                t"give more, or name a column with {Parameter('forecasts', ...)}"
            )
        is_single_series = len(self.panel.series_names) == 1
        return Forecast(
            BUILT_IN,
            values,
            next_value=float(ahead[-1] / self._last_factor) if is_single_series else None,
        )

    def _recalibrate(self, forecasts: ForecastsByQuantile) -> ForecastsByQuantile:
        corrected = np.empty((len(forecasts), len(self.panel)))
        for rows in self.panel.iterate_sequences():
            # The most rows by which a known outcome trails the row being forecast.
            links = np.maximum(self.panel.links[rows], rows.start - 1)
            delay = int((np.arange(rows.start, rows.stop) - links).max())
            given = {quantile: x.values[rows] for quantile, x in forecasts.items()}
            corrected[:, rows] = recalibrate_forecasts(
                self.actual[rows], given, horizon=delay
            ).T.to_numpy()
        return {
            quantile: Forecast(f"{forecast.label} recalibrated", values)
            for (quantile, forecast), values in zip(forecasts.items(), corrected, strict=True)
        }

    def _compute_historical_baselines(
        self, quantiles: list[float], origins: FloatArray | None
    ) -> ForecastsByQuantile:
        if not quantiles or self.history < MIN_BASELINE_HISTORY:
            return {}
        scale = create_move_scale(self.actual, origins)
        lines = compute_historical_quantiles(
            self.panel, self.actual, scale, quantiles, self.history
        )
        label = f"{self.history}-bar historical quantile"
        return {q: Forecast(label, values) for q, values in zip(quantiles, lines, strict=True)}


def _has_external_column(arguments: list[ColumnsByQuantile]) -> bool:
    return any(name != BUILT_IN for columns in arguments for name in columns.values())


def _check_lag(name: str, lag: int, subject: str, arguments: list[ColumnsByQuantile]) -> None:
    if not isinstance(lag, int | np.integer):
        raise TypeError(f"{name} must be a whole number, got {lag!r}")
    if lag < 0:
        raise ParameterError(t"{Parameter(name)} must be 0 or more, got {lag}")
    if lag and not _has_external_column(arguments):
        raise ParameterError(
            t"{Parameter(name)} moves a column of the table: name one with {Parameter(subject)}"
        )
