"""The aligned actuals, forecasts and baselines that the evaluator scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import batched
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError, Message, Parameter, ParameterError
from btpinball.core.validation import check_fraction
from btpinball.scoring.codes import Mask, RowSelection
from btpinball.scoring.evaluation.baseline import MoveScale
from btpinball.scoring.evaluation.panel import Panel
from btpinball.scoring.evaluation.timing_checks import (
    MAX_EXAMINED_ROWS,
    RecentRows,
    describe_missing_horizons,
)
from btpinball.scoring.loss import compute_bar_losses
lazy from btpinball.scoring.kernels.compilation import prepare_input
lazy from btpinball.scoring.kernels.evaluation import accumulate_scales

type ForecastsByQuantile = dict[float, Forecast]

MIN_SCALE_CHANGE_COUNT = 10  # the mean of fewer changes is too often near zero to divide by
_ROW_ARRAY_NAMES = ("actual", "divisors", "ranking_scales", "opens", "factors")


def normalize_quantile(quantile: object) -> float:
    """Validate a quantile and round it, so that 1 - 0.95 equals 0.05."""
    return round(check_fraction("quantile", quantile, inclusive=False), 14)


def sort_by_quantile[T](
    name: str, quantiles: Sequence[object], items: Sequence[T]
) -> dict[float, T]:
    """Validate the `quantiles` of the argument called `name`, and map each to its item."""
    by_quantile = dict(zip(map(normalize_quantile, quantiles), items, strict=True))
    if not quantiles or len(by_quantile) < len(quantiles):
        raise ParameterError(
            t"{Parameter(name)} must have one or more quantiles, each once, got {list(quantiles)}"
        )
    return {quantile: by_quantile[quantile] for quantile in sorted(by_quantile)}


def check_bar_counts(table: ForecastTable, bar_counts: Iterable[int]) -> None:
    """Require a scored bar for each forecast of `table`."""
    for (_, quantile, forecast), count in zip(table.iterate_forecasts(), bar_counts, strict=True):
        if not count:
            raise DataError(
                f"nothing is left to score for {forecast.label} at quantile {quantile:g}: "
                "no bar has both an actual and a forecast"
            )


@dataclass(frozen=True, eq=False)
class Forecast:
    """A value for each row of a panel."""

    label: str
    source: FloatArray
    order: NDArray[np.intp] | None = None  # each row's index in `source`, unless they are aligned
    is_external: bool = False  # whether the user supplied it, so that it is checked for mistakes
    next_value: float | None = None  # the forecast made on the last bar of a single series

    @property
    def values(self) -> FloatArray:
        return self.source if self.order is None else self.source.take(self.order)

    def get_rows(self, rows: RowSelection) -> FloatArray:
        return self.source[rows if self.order is None else self.order[rows]]

    def select_rows(self, rows: Mask) -> Self:
        next_value = self.next_value if rows[-1] else None  # it was made on the last bar
        return replace(self, source=self.get_rows(rows), order=None, next_value=next_value)


def get_sources(forecasts: list[Forecast]) -> tuple[list[FloatArray], NDArray[np.intp] | None]:
    """Return arrays with a common order, and that order. They are sorted only if theirs differ."""
    if any(forecast.order is not forecasts[0].order for forecast in forecasts):
        return [forecast.values for forecast in forecasts], None
    return [forecast.source for forecast in forecasts], forecasts[0].order


@np.errstate(invalid="ignore")
def compute_center(forecasts: ForecastsByQuantile, rows: RowSelection) -> FloatArray:
    """Return the median, or else the midpoint of the nearest quantiles on each side of it."""
    lower = max((q for q in forecasts if q <= 0.5), default=min(forecasts))
    upper = min((q for q in forecasts if q >= 0.5), default=max(forecasts))
    return (forecasts[lower].get_rows(rows) + forecasts[upper].get_rows(rows)) / 2


@np.errstate(invalid="ignore")
def compute_width(forecasts: ForecastsByQuantile, rows: RowSelection) -> FloatArray:
    """Return the distance between the outer quantiles."""
    return forecasts[max(forecasts)].get_rows(rows) - forecasts[min(forecasts)].get_rows(rows)


@dataclass(eq=False)
class ForecastTable:
    """Arrays in the order of `panel`."""

    panel: Panel
    actual: FloatArray
    forecasts: dict[str, ForecastsByQuantile]
    baselines: ForecastsByQuantile = field(default_factory=dict)
    _: KW_ONLY
    shortfalls: dict[str, ForecastsByQuantile] = field(default_factory=dict)
    move_scale: MoveScale = field(default_factory=MoveScale)
    divisors: FloatArray | None = None  # of every loss, if losses are relative
    ranking_scales: FloatArray | None = None  # of the losses by which models are ranked
    # The models whose forecasts appear to span several bars, each with its finding and remedy.
    missing_horizons: dict[str, Message] = field(default_factory=dict)
    segment_labels: list[pd.Index] = field(default_factory=list)
    # The diagnostics read whether the actual is a price, and each row's open and adjustment factor.
    is_price: bool = False
    opens: FloatArray | None = None
    factors: FloatArray | None = None
    # The arrays may be views of this frame. While it lives, pandas copies before a user's write.
    source: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        if unmatched := set(self.baselines).difference(*self.forecasts.values()):
            raise ParameterError(
                t"{Parameter('baseline')} has quantile {min(unmatched):g}, which the forecasts "
                t"lack: drop it"
            )

    def apply_options(self, *, has_horizon: bool, relative: bool, scale: bool = False) -> None:
        """Set `divisors`, `ranking_scales` and `missing_horizons`, from all rows."""
        if not len(self.panel):
            return
        if relative:
            self.divisors = self._compute_scales(is_relative=True)
        elif scale and len(self.panel.series_names) > 1 and len(self.forecasts) > 1:
            self.ranking_scales = self._compute_scales(is_relative=False)
        examined = {}
        for model, forecasts in self.forecasts.items():
            if not has_horizon and any(x.is_external for x in forecasts.values()):
                rows = self.select_recent_rows(forecasts)
                shape = compute_center(forecasts, rows), compute_width(forecasts, rows)
                examined[model] = RecentRows(
                    self.actual[rows], *shape, self.panel.series_codes[rows]
                )
        self.missing_horizons = describe_missing_horizons(examined)

    def _compute_scales(self, is_relative: bool) -> FloatArray:
        """Return a positive scale for each row, from what was known when it was forecast.

        A scale that depends on a later outcome would favour a biased forecast.
        """
        panel = self.panel
        scales = accumulate_scales(
            prepare_input(self.actual),
            panel.series_codes,
            panel.observation_codes,
            panel.distances,
            0 if is_relative else MIN_SCALE_CHANGE_COUNT,
        )
        if not is_relative:
            # A series that has hardly moved would decide the ranking, so the forecasts set a floor.
            np.fmax(scales, self._compute_forecast_spreads(), out=scales)
        # Where the series has no usable history, the forecasts are all that was known.
        rows = np.flatnonzero(~(scales > 0))
        values = [forecast.get_rows(rows) for *_, forecast in self.iterate_forecasts()]
        sizes = np.nan_to_num(np.abs(values), posinf=0).mean(axis=0)
        scales[rows] = np.where(sizes > 0, sizes, 1)
        return scales

    @np.errstate(invalid="ignore")
    def _compute_forecast_spreads(self) -> FloatArray:
        """Return the models' mean width or, with one common quantile, its forecasts' range."""
        quantiles, models = self.find_common_quantiles(), self.forecasts.values()
        if not quantiles:
            return np.zeros(len(self.panel))
        bounds, order = get_sources([x[quantiles[index]] for x in models for index in (0, -1)])
        if len(quantiles) == 1:
            spreads: FloatArray = np.ptp(bounds, axis=0)
        else:
            spreads = np.zeros(len(bounds[0]))
            for lower, upper in batched(bounds, 2, strict=True):
                spreads += upper
                spreads -= lower
            spreads /= len(models)
        spreads[np.isinf(spreads)] = 0
        return spreads if order is None else spreads.take(order)

    def select_recent_rows(self, forecasts: ForecastsByQuantile) -> NDArray[np.intp]:
        """Return the last rows at the shortest horizon that have an actual and a forecast."""
        # The end of the table often has enough rows.
        for start in (max(len(self.actual) - 2 * MAX_EXAMINED_ROWS, 0), 0):
            block = slice(start, None)
            is_scored = np.isfinite(self.actual[block] + compute_center(forecasts, block))
            is_scored &= self.panel.horizons[block] == self.panel.horizons.min()
            if len(rows := start + np.flatnonzero(is_scored)) >= MAX_EXAMINED_ROWS or not start:
                break
        return rows[-MAX_EXAMINED_ROWS:]

    def iterate_forecasts(self) -> Iterator[tuple[str, float, Forecast]]:
        for model, forecasts in self.forecasts.items():
            for quantile, forecast in forecasts.items():
                yield model, quantile, forecast

    def find_common_quantiles(self) -> list[float]:
        return sorted(set.intersection(*map(set, self.forecasts.values())))

    def compute_losses(self, forecast: Forecast, quantile: float) -> FloatArray:
        """Return each row's pinball loss, or NaN where it cannot be scored."""
        losses = compute_bar_losses(self.actual, forecast.values, quantile, False)
        return losses if self.divisors is None else losses / self.divisors

    def find_scored_rows(self, forecast: Forecast) -> Mask:
        return ~np.isnan(self.actual) & ~np.isnan(forecast.values)

    def find_breaches(self, forecast: Forecast, quantile: float) -> Mask:
        return self.actual > forecast.values if quantile > 0.5 else self.actual < forecast.values

    def select_rows(self, rows: Mask) -> Self:
        def select(forecasts: ForecastsByQuantile) -> ForecastsByQuantile:
            return {
                quantile: forecast.select_rows(rows) for quantile, forecast in forecasts.items()
            }

        arrays = {name: getattr(self, name) for name in _ROW_ARRAY_NAMES}
        return replace(
            self,
            panel=self.panel.select_rows(np.flatnonzero(rows)),
            forecasts={model: select(x) for model, x in self.forecasts.items()},
            baselines=select(self.baselines),
            shortfalls={model: select(x) for model, x in self.shortfalls.items()},
            move_scale=MoveScale(*(x if x is None else x[rows] for x in self.move_scale)),
            segment_labels=[labels[rows] for labels in self.segment_labels],
            source=None,
            **{name: values[rows] for name, values in arrays.items() if values is not None},
        )
