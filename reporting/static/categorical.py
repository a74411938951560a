"""Dot plots and heat maps, whose axes hold categories."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch, Rectangle

from btpinball.reporting import geometry
from btpinball.reporting.downsampling import compute_step
from btpinball.reporting.formatting import format_value, truncate_text
from btpinball.reporting.model import DotPlot, HeatMap
from btpinball.reporting.palette import (
    GRAY,
    RANGE_COLOR,
    compute_color_scale,
    compute_heat_map_colors,
)
from btpinball.reporting.static.labels import GUIDE_STYLE, LegendEntry, add_legend

LEGEND_LINE_LENGTH = 60
MAX_COLUMN_LABELS, MAX_ROW_LABELS = 12, 25
SHAPE_SYMBOLS = {"circle": "o", "square": "s", "diamond": "D", "plus": "P"}


def draw_dot_plot(axes: Axes, plot: DotPlot) -> None:
    entries: list[LegendEntry] = []
    low, high = geometry.compute_dot_limits(plot)
    for index, series in enumerate(plot.series):
        y = np.arange(len(series.values)) + geometry.compute_series_offset(plot, index)
        x, symbol = series.values.clip(low, high), SHAPE_SYMBOLS[geometry.get_series_shape(index)]
        for marker, rows in {
            "<": x > series.values,
            ">": x < series.values,
            symbol: x == series.values,
        }.items():
            (dots,) = axes.plot(x[rows], y[rows], marker, color=series.color, ms=5, clip_on=False)
        entries.append((dots, series.label))
        if series.ranges is not None:
            (starts, ends), height = series.ranges, geometry.compute_series_height(plot)
            axes.barh(y, ends - starts, height, starts, color=RANGE_COLOR, zorder=0.4)
    if plot.range_label:
        entries.append((Patch(color=RANGE_COLOR), plot.range_label))
    axes.axvline(plot.guide, color=GRAY, linewidth=0.8, linestyle=GUIDE_STYLE, zorder=1)
    ticks = geometry.compute_dot_ticks(plot)
    axes.set_xticks(list(ticks), ticks.values())
    labels = {row: label for row, label in enumerate(geometry.list_category_labels(plot)) if label}
    axes.set_yticks(list(labels), labels.values())
    axes.set(xlim=(low, high), ylim=(len(plot.categories) - 0.5, -0.5), xlabel=plot.axis_label)
    axes.grid(visible=not plot.range_label, axis="y")
    add_legend(axes, entries, LEGEND_LINE_LENGTH, plot.title)


def draw_heat_map(axes: Axes, heat_map: HeatMap) -> None:
    axes.imshow(compute_heat_map_colors(heat_map, heat_map.values), aspect="auto")
    if geometry.has_cell_labels(heat_map):
        for (row, column), value in np.ndenumerate(heat_map.values):
            text = format_value(value, heat_map.format_spec)
            axes.text(column, row, text, ha="center", va="center", size=8)
    if heat_map.highlighted_cell is not None:
        row, column = heat_map.highlighted_cell
        outline = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, lw=1.6, clip_on=False)
        axes.add_patch(outline)
    axes.set_title(heat_map.title, loc="left", size=10)
    axes.set(xlabel=heat_map.column_title, ylabel=heat_map.row_title)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    _label_categories(axes.xaxis, heat_map.column_labels, MAX_COLUMN_LABELS)
    _label_categories(axes.yaxis, heat_map.row_labels, MAX_ROW_LABELS)
    labels, colors = compute_color_scale(heat_map)
    colormap = LinearSegmentedColormap.from_list("scale", colors / 255)
    scale = Colorbar(axes.inset_axes((1.03, 0, 0.025, 1)), ScalarMappable(cmap=colormap))
    scale.set_ticks([0, 1], labels=labels)


def _label_categories(axis: Axis, labels: list[str], max_count: int) -> None:
    step = compute_step(len(labels), max_count)
    texts = [truncate_text(label, geometry.MAX_CATEGORY_LENGTH) for label in labels[::step]]
    axis.set_ticks(range(0, len(labels), step), texts)
    axis.set_tick_params(length=0)
