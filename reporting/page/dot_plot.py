"""A dot plot as a Bokeh plot."""

import numpy as np
from bokeh import models
from bokeh.plotting import figure

from btpinball.reporting.formatting import truncate_text
from btpinball.reporting.geometry import (
    MAX_CATEGORY_LENGTH,
    compute_dot_limits,
    compute_dot_plot_height,
    compute_dot_positions,
    compute_series_height,
    get_series_shape,
    list_labelled_categories,
)
from btpinball.reporting.model import DotPlot
from btpinball.reporting.page.plots import (
    add_tooltip,
    call_script,
    create_guide,
    create_number_formatter,
    create_plot,
    create_range,
)
from btpinball.reporting.palette import RANGE_COLOR


def create_dot_plot(dot_plot: DotPlot) -> figure:
    row_count = len(dot_plot.categories)
    x_range = create_range(*compute_dot_limits(dot_plot))
    plot = create_plot(compute_dot_plot_height(dot_plot), x_range)
    plot.y_range = create_range(row_count - 0.5, -0.5)
    rows: list[dict[str, object]] = []
    plot.add_layout(create_guide(dot_plot.guide, "height"))
    for index, series in enumerate(dot_plot.series):
        x, y, overflow = compute_dot_positions(dot_plot, index)
        plot.scatter(
            x,
            y,
            marker=np.where(overflow, "triangle", get_series_shape(index)).tolist(),
            angle=-overflow * np.pi / 2,
            size=8 if index < 2 else 11,  # A diamond and a plus look smaller.
            fill_color=np.where(overflow, "white", series.color).tolist(),
            line_color=series.color,
        )
        rows.append({"label": series.label, "color": series.color, "arrays": [series.values]})
        if series.ranges is not None:
            low, high = series.ranges
            height = compute_series_height(dot_plot)
            plot.hbar(y, height, high, low, fill_color=RANGE_COLOR, line_color=None, level="image")
            rows.append({"label": dot_plot.range_label, "color": None, "arrays": [low, high]})
    labels = [truncate_text(name, MAX_CATEGORY_LENGTH) for name in dot_plot.categories]
    plot.yaxis.ticker = models.FixedTicker(ticks=list(list_labelled_categories(dot_plot)))
    plot.yaxis.formatter = models.CustomJSTickFormatter(
        args={"labels": labels}, code="return labels[tick]"
    )
    plot.ygrid.ticker = plot.yaxis.ticker
    plot.ygrid.visible = not dot_plot.range_label
    plot.xaxis.formatter = create_number_formatter(dot_plot.is_percent)
    plot.xaxis.ticker = plot.xgrid.ticker = models.BasicTicker(desired_num_ticks=5)
    plot.min_border_right = 18
    description = {
        "categories": dot_plot.categories,
        "rows": rows,
        "isPercent": dot_plot.is_percent,
    }
    add_tooltip(plot, call_script("showCategoryTooltip", **description))
    return plot
