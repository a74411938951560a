"""Coordinates that both renderers derive from the specification."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.reporting.specification import (
    Band,
    Candles,
    Curve,
    DotPlot,
    HeatMap,
    Markers,
    Panel,
    Timeline,
)

MAX_CANDLE_COUNT = 260  # with more bars in view, prices are a line
MAX_CATEGORY_LENGTH = 24
SERIES_SHAPES = ("circle", "square", "diamond", "plus")
AXIS_MARGIN = 0.06  # of the range of values, at each end
CONSTANT_MARGIN = 0.01  # of a constant value, or around zero


class MarkerStyle(NamedTuple):
    """How markers are drawn when `min_count` or more are in view."""

    min_count: int
    size: int  # in pixels
    is_prominent: bool  # outlined and over the lines, which many markers would erase


MARKER_STYLES = (
    MarkerStyle(1_000, 5, is_prominent=False),
    MarkerStyle(300, 7, is_prominent=False),
    MarkerStyle(80, 9, is_prominent=True),
    MarkerStyle(0, 11, is_prominent=True),
)


def compute_envelope(panel: Panel, point_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the lowest and the highest value that is drawn on each point."""
    lowest, highest = np.full((2, point_count), np.nan)
    arrays: list[FloatArray | float] = list(panel.guides)
    for layer in panel.layers:
        match layer:
            case Curve():
                arrays += [layer.values, 0.0] if layer.style in ("area", "bars") else [layer.values]
            case Band():
                arrays += [layer.lower, layer.upper]
            case Candles():
                arrays += [layer.low, layer.high, layer.close]
            case Markers():
                np.fmin.at(lowest, layer.indexes, layer.values)
                np.fmax.at(highest, layer.indexes, layer.values)
    for values in arrays:
        lowest, highest = np.fmin(lowest, values), np.fmax(highest, values)
    return lowest, highest


def pad_limits(values: FloatArray) -> tuple[float, float]:
    """Return axis limits that hold every finite value, with a margin."""
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    margin = (high - low) * AXIS_MARGIN or (abs(high) or 1) * CONSTANT_MARGIN
    return low - margin, high + margin


def find_runs(values: FloatArray) -> tuple[NDArray[np.intp], NDArray[np.intp], FloatArray]:
    """Return the start, the stop and the value of each run of one positive value."""
    edges = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan))
    starts, stops = edges[:-1], edges[1:]
    is_positive = values[starts] > 0
    return starts[is_positive], stops[is_positive], values[starts][is_positive]


def has_date_labels(timeline: Timeline, index: int) -> bool:
    """Return whether panel `index` is the last, or comes before another feed's panels."""
    groups = [panel.group for panel in timeline.panels[index : index + 2]]
    return len(groups) == 1 or groups[1] not in (None, groups[0])


def get_marker_style(marker_count: int) -> MarkerStyle:
    return next(style for style in MARKER_STYLES if marker_count >= style.min_count)


def compute_dot_limits(plot: DotPlot) -> tuple[float, float]:
    arrays = [x for series in plot.series for x in (series.values, *(series.ranges or ()))]
    return plot.limits or pad_limits(np.concatenate([[plot.guide], *arrays]))


def compute_series_height(plot: DotPlot) -> float:
    """Return the fraction of a category's row that each series takes."""
    return 0.76 / len(plot.series)


def compute_dot_positions(plot: DotPlot, index: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return x and y of series `index`, and -1 or 1 where x was moved in to an axis limit."""
    low, high = compute_dot_limits(plot)
    values, inset = plot.series[index].values, (high - low) * 0.015
    overflow = (values > high).astype(float) - (values < low)
    offset = (index - (len(plot.series) - 1) / 2) * compute_series_height(plot)
    offset *= bool(plot.range_label)  # each dot needs a line of its own only for its range
    x = np.where(overflow != 0, np.clip(values, low + inset, high - inset), values)
    return x, np.arange(len(values), dtype=np.float64) + offset, overflow


def compute_row_height(plot: DotPlot) -> int:
    """Return the height of a category in pixels."""
    return 14 + 8 * len(plot.series)


def has_room_for_values(heat_map: HeatMap) -> bool:
    return len(heat_map.row_labels) <= 40 and len(heat_map.column_labels) <= 16


def get_series_shape(index: int) -> str:
    return SERIES_SHAPES[index % len(SERIES_SHAPES)]
