"""Coordinates and sizes that the figure and the page both derive from the model."""

from typing import NamedTuple

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.reporting.downsampling import compute_step
from btpinball.reporting.model import (
    Band,
    Candles,
    Curve,
    DotPlot,
    HeatMap,
    Layer,
    Markers,
    Panel,
    Shading,
    Timeline,
)

MAX_CANDLE_COUNT = 260  # With more bars in view, prices are a line.
MAX_CATEGORY_LENGTH = 24
MAX_DOT_PLOT_PIXELS = 900
CATEGORY_LABEL_PIXELS = 16
SERIES_SHAPES = ("circle", "square", "diamond", "plus")
AXIS_MARGIN = 0.06  # A fraction of the range of values, at each end.
CONSTANT_MARGIN = 0.01  # A fraction of the value, where all values are equal.


class MarkerStyle(NamedTuple):
    """How markers are drawn when `min_count` or more are in view."""

    min_count: int
    size: int  # In pixels.
    is_prominent: bool  # Outlined and above the lines. Many such markers would hide the lines.


MARKER_STYLES = (
    MarkerStyle(1_000, 5, is_prominent=False),
    MarkerStyle(300, 7, is_prominent=False),
    MarkerStyle(80, 9, is_prominent=True),
    MarkerStyle(0, 11, is_prominent=True),
)


def get_scaled_fields(layer: Layer) -> tuple[str, ...]:
    """Return the names of the layer's arrays that must fit within the y axis."""
    match layer:
        case Curve() | Markers():
            return ("values",)
        case Band():
            return ("lower", "upper")
        case Candles():
            return ("low", "high", "close")
    return ()


def list_fixed_levels(panel: Panel) -> list[float]:
    """Return the values that the y axis must include, whichever bars are in view."""
    styles = {layer.style for layer in panel.layers if isinstance(layer, Curve)}
    return [*panel.guides, 0.0] if styles & {"area", "bars"} else [*panel.guides]


def compute_x_limits(bar_count: int) -> tuple[float, float]:
    margin = max(0.7, bar_count * 0.004)
    return -margin, bar_count - 1 + margin


def pad_limits(values: FloatArray) -> tuple[float, float]:
    """Return axis limits that include every finite value, with a margin."""
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    margin = (high - low) * AXIS_MARGIN or (abs(high) or 1) * CONSTANT_MARGIN
    return low - margin, high + margin


def list_legend_layers(panel: Panel) -> list[int]:
    """Return the indexes of the layers that the legend names: those visible, once per label."""
    indexes: dict[str, int] = {}
    for index, layer in enumerate(panel.layers):
        if isinstance(layer, Markers):
            is_visible = not np.isnan(layer.values).all()
        elif isinstance(layer, Shading):
            is_visible = bool(layer.values.any())
        else:
            is_visible = bool(get_scaled_fields(layer))
        if is_visible and layer.label:
            indexes.setdefault(layer.label, index)
    return list(indexes.values())


def has_date_labels(timeline: Timeline, index: int) -> bool:
    """Return whether panel `index` is the last, or comes before another symbol's panels."""
    groups = [panel.group for panel in timeline.panels[index : index + 2]]
    return len(groups) == 1 or groups[1] not in ("", groups[0])


def get_marker_style(marker_count: int) -> MarkerStyle:
    return next(style for style in MARKER_STYLES if marker_count >= style.min_count)


def get_series_shape(index: int) -> str:
    return SERIES_SHAPES[index % len(SERIES_SHAPES)]


def compute_dot_limits(plot: DotPlot) -> tuple[float, float]:
    arrays = [x for series in plot.series for x in (series.values, *(series.ranges or ()))]
    return plot.limits or pad_limits(np.concatenate([[plot.guide], *arrays]))


def compute_series_height(plot: DotPlot) -> float:
    """Return the fraction of a category's row that each series takes."""
    return 0.76 / len(plot.series)


def compute_dot_positions(plot: DotPlot, index: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return x and y of series `index`, and -1 or 1 where x was clipped to an axis limit."""
    low, high = compute_dot_limits(plot)
    values, inset = plot.series[index].values, (high - low) * 0.015
    overflow = (values > high).astype(float) - (values < low)
    offset = (index - (len(plot.series) - 1) / 2) * compute_series_height(plot)
    offset *= bool(plot.range_label)  # Dots without ranges share their category's line.
    x = np.where(overflow != 0, np.clip(values, low + inset, high - inset), values)
    return x, np.arange(len(values), dtype=np.float64) + offset, overflow


def compute_dot_plot_height(plot: DotPlot) -> int:
    """Return the height in pixels. Many categories make the rows thinner, and none is dropped."""
    return min(len(plot.categories) * (12 + 8 * len(plot.series)), MAX_DOT_PLOT_PIXELS) + 10


def list_labelled_categories(plot: DotPlot) -> range:
    """Return the indexes of the categories whose labels fit."""
    count = len(plot.categories)
    return range(0, count, compute_step(count, MAX_DOT_PLOT_PIXELS // CATEGORY_LABEL_PIXELS))


def has_cell_labels(heat_map: HeatMap) -> bool:
    return len(heat_map.row_labels) <= 40 and len(heat_map.column_labels) <= 16
