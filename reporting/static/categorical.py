"""Dot plots and heat maps, whose axes hold categories."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch, Rectangle

from btpinball.reporting.downsampling import compute_step
from btpinball.reporting.formatting import format_cell_value, truncate_text
from btpinball.reporting.geometry import (
    MAX_CATEGORY_LENGTH,
    compute_dot_limits,
    compute_dot_positions,
    compute_series_height,
    get_series_shape,
    has_room_for_values,
)
from btpinball.reporting.palette import BLACK, GRAY, RANGE_COLOR, compute_diverging_colors
from btpinball.reporting.specification import DotPlot, HeatMap
from btpinball.reporting.static.axes import (
    GUIDE_STYLE,
    LegendEntry,
    add_legend,
    format_number_axis,
)

LEGEND_LINE_LENGTH = 65
SHAPE_SYMBOLS = {"circle": "o", "square": "s", "diamond": "D", "plus": "P"}


def draw_dot_plot(axes: Axes, plot: DotPlot) -> None:
    entries: list[LegendEntry] = []
    for index, series in enumerate(plot.series):
        x, y, overflow = compute_dot_positions(plot, index)
        symbol = SHAPE_SYMBOLS[get_series_shape(index)]
        for direction, marker in [(-1, "<"), (1, ">"), (0, symbol)]:
            selected = overflow == direction
            (dots,) = axes.plot(x[selected], y[selected], marker, color=series.color, ms=5)
            dots.set_markerfacecolor("white" if direction else series.color)
        entries.append((dots, series.label))
        if series.ranges is not None:
            low, high = series.ranges
            axes.barh(
                y, high - low, compute_series_height(plot), low, color=RANGE_COLOR, zorder=0.4
            )
    if plot.range_label:
        entries.append((Patch(color=RANGE_COLOR), plot.range_label))
    axes.axvline(plot.guide, color=GRAY, linewidth=0.8, linestyle=GUIDE_STYLE, zorder=1)
    axes.set(xlim=compute_dot_limits(plot), ylim=(len(plot.categories) - 0.5, -0.5))
    axes.set_xlabel(plot.axis_label)
    axes.grid(visible=not plot.range_label, axis="y")
    _label_categories(axes.yaxis, plot.categories, len(plot.categories))
    format_number_axis(axes.xaxis, plot.is_percent)
    axes.locator_params(axis="x", nbins=6)
    add_legend(axes, entries, LEGEND_LINE_LENGTH, plot.title)


def draw_heat_map(axes: Axes, heat_map: HeatMap) -> None:
    axes.imshow(compute_diverging_colors(heat_map), aspect="auto")
    format_cell = partial(format_cell_value, format_spec=heat_map.format_spec)
    legend = f"blue is better than the median cell, {format_cell(heat_map.center)}"
    if has_room_for_values(heat_map):
        for (row, column), value in np.ndenumerate(heat_map.values):
            text = format_cell(value)
            axes.text(column, row, text, ha="center", va="center", color=BLACK, size=8)
    else:
        extremes = (x.reduce(heat_map.values, axis=None) for x in (np.fmin, np.fmax))
        legend += "; cells are from " + " to ".join(map(format_cell, extremes))
    if heat_map.highlighted_cell is not None:
        row, column = heat_map.highlighted_cell
        outline = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, lw=1.6, clip_on=False)
        axes.add_patch(outline)
    axes.set_title(f"{heat_map.title}\n{legend}", loc="left", size=9)
    axes.set(xlabel=heat_map.column_title, ylabel=heat_map.row_title)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    _label_categories(axes.xaxis, heat_map.column_labels, 12)
    _label_categories(axes.yaxis, heat_map.row_labels, 25)


def _label_categories(axis: Axis, labels: list[str], max_count: int) -> None:
    indexes = range(0, len(labels), compute_step(len(labels), max_count))
    axis.set_ticks(indexes, [truncate_text(labels[i], MAX_CATEGORY_LENGTH) for i in indexes])
    axis.set_tick_params(length=0)
