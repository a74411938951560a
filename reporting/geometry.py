"""Coordinates and sizes that the figure and the page both derive from the model."""

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.reporting.downsampling import compute_step
from btpinball.reporting.formatting import format_numbers, format_percents, truncate_text
from btpinball.reporting.model import (
    Band,
    Candles,
    Curve,
    DotPlot,
    HeatMap,
    Layer,
    Markers,
    Shading,
    Subplot,
    TimeChart,
)

MAX_CANDLE_COUNT = 260  # With more bars in view, prices are a line.
MAX_PROMINENT_MARKER_COUNT = 250  # More markers in view are small, and lie below the lines.
MAX_CATEGORY_LENGTH = 24
MAX_DOT_PLOT_PIXELS = 900
CATEGORY_LABEL_PIXELS = 16
SERIES_SHAPES = ("circle", "square", "diamond", "plus")
AXIS_MARGIN = 0.06  # A fraction of the range of values, at each end.
CONSTANT_MARGIN = 0.01  # A fraction of the value, where all values are equal.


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


def list_fixed_levels(panel: Subplot) -> list[float]:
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


def list_legend_layers(panel: Subplot) -> list[int]:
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


def has_date_labels(timeline: TimeChart, index: int) -> bool:
    """Return whether panel `index` is the last, or comes before another symbol's panels."""
    groups = [panel.group for panel in timeline.panels[index : index + 2]]
    return len(groups) == 1 or groups[1] not in ("", groups[0])


def get_series_shape(index: int) -> str:
    return SERIES_SHAPES[index % len(SERIES_SHAPES)]


def compute_dot_limits(plot: DotPlot) -> tuple[float, float]:
    arrays = [x for series in plot.series for x in (series.values, *(series.ranges or ()))]
    return plot.limits or pad_limits(np.concatenate([[plot.guide], *arrays]))


def compute_series_height(plot: DotPlot) -> float:
    """Return the fraction of a category's row that each series takes."""
    return 0.76 / len(plot.series)


def compute_series_offset(plot: DotPlot, index: int) -> float:
    """Return the distance of series `index` from the middle of a row. Only ranges need one."""
    offset = (index - (len(plot.series) - 1) / 2) * compute_series_height(plot)
    return offset if plot.range_label else 0


def compute_dot_plot_height(plot: DotPlot) -> int:
    """Return the height in pixels. Many categories make the rows thinner, and none is dropped."""
    return min(len(plot.categories) * (12 + 8 * len(plot.series)), MAX_DOT_PLOT_PIXELS)


def list_category_labels(plot: DotPlot) -> list[str]:
    """Return each category's label, or an empty string where the rows are too thin for all."""
    step = compute_step(len(plot.categories), MAX_DOT_PLOT_PIXELS // CATEGORY_LABEL_PIXELS)
    labels = [truncate_text(name, MAX_CATEGORY_LENGTH) for name in plot.categories]
    return ["" if index % step else label for index, label in enumerate(labels)]


def compute_dot_ticks(plot: DotPlot) -> dict[float, str]:
    """Return the labels of at most six round values on the x axis."""
    low, high = compute_dot_limits(plot)
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / 5.5))
    step = steps[steps.searchsorted((high - low) / 5.5)]
    ticks = (step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)).tolist()
    labels = format_percents(ticks, 6) if plot.is_percent else format_numbers(ticks)
    return dict(zip(ticks, labels, strict=True))


def has_cell_labels(heat_map: HeatMap) -> bool:
    return len(heat_map.row_labels) <= 40 and len(heat_map.column_labels) <= 16
