"""An x axis that counts bars, shows their dates, and accepts dates as coordinates."""

from collections.abc import Collection, Sequence
from math import ceil, floor

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator
from matplotlib.units import ConversionInterface

from btpinball.core.times import convert_to_wall_clock, localize_times
from btpinball.reporting.downsampling import compute_step
from btpinball.reporting.ticks import (
    MIN_RELATIVE_TICK_GAP,
    Precision,
    get_precision,
    iterate_tick_levels,
)

MAX_TICK_COUNT = 11
TICK_FORMATS: dict[Precision, str] = {
    "year": "%Y",
    "month": "%b %Y",
    "day": "%d %b\n%Y",
    "minute": "%H:%M\n%d %b %Y",
    "second": "%H:%M:%S\n%d %b %Y",
    "millisecond": "%H:%M:%S.%f\n%d %b %Y",
}


def configure_bar_axis(all_axes: list[Axes], times: pd.Index) -> None:
    """Configure the x axis that `all_axes` share."""
    axes, locator = all_axes[-1], BarLocator(times)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(FuncFormatter(locator.format_tick))
    if isinstance(times, pd.DatetimeIndex):
        for other in all_axes:  # Shared axes have the same ticks, but not the same converter.
            other.xaxis.set_converter(DateConverter(times))
        if times.tz is not None:
            axes.set_xlabel(f"time ({times.tz})")


def find_visible_range(limits: Collection[float], bar_count: int) -> tuple[int, int]:
    """Return the start and the stop of the bars within `limits`, or of the nearest bar."""
    start = min(max(ceil(min(limits)), 0), bar_count - 1)
    return start, min(max(floor(max(limits)), start) + 1, bar_count)


class BarLocator(Locator):
    """Ticks the first bar of each year, month, day or hour in view."""

    def __init__(self, times: pd.Index) -> None:
        self.times = times
        self.visible_range = (0, 0)
        self.ticks: Sequence[float] = []
        self.precision: Precision = "day"

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        visible_range = find_visible_range(self.axis.get_view_interval(), len(self.times))
        if visible_range != self.visible_range:
            self.visible_range = visible_range
            self._select_ticks(*visible_range)
        return self.ticks

    def format_tick(self, position: float, _: int | None = None) -> str:
        time = self.times[min(max(round(position), 0), len(self.times) - 1)]
        is_timestamp = isinstance(time, pd.Timestamp)
        return f"{time:{TICK_FORMATS[self.precision]}}" if is_timestamp else str(time)

    def _select_ticks(self, start: int, stop: int) -> None:
        times = self.times[start:stop]
        ticks = np.arange(0, len(times), compute_step(len(times), MAX_TICK_COUNT))
        if isinstance(times, pd.DatetimeIndex):
            self.precision = get_precision(times)
        min_gap = MIN_RELATIVE_TICK_GAP * len(times) / (MAX_TICK_COUNT + 1)
        for indexes, precision in iterate_tick_levels(times) if len(ticks) < len(times) else []:
            if len(indexes) > MAX_TICK_COUNT:
                break
            if len(indexes) > 1 and np.diff(indexes).min() >= min_gap:
                ticks, self.precision = indexes, precision
        self.ticks = (ticks + start).tolist()


class DateConverter(ConversionInterface):
    """Converts dates to bar positions, for calls such as `set_xlim` and `axvline`."""

    def __init__(self, times: pd.DatetimeIndex) -> None:
        self.times = times

    def convert(self, value: object, unit: object, axis: Axis) -> object:  # type: ignore[override]
        dates = pd.DatetimeIndex(np.ravel(np.asarray(value)))
        targets = convert_to_wall_clock(localize_times(dates, self.times.tz))
        times = convert_to_wall_clock(self.times)
        positions = np.interp(targets.astype(float), times.astype(float), np.arange(len(times)))
        return positions.reshape(np.shape(np.asarray(value)))[()]
