"""What every Bokeh plot of a page has in common.

Bokeh reads TeX in titles and labels, and HTML in tooltips, so it is given none: legends are in the
page's template, and tooltips.js writes the tooltips as text.
"""

from typing import Literal

from bokeh import events, models
from bokeh.models.annotations.geometry import Span
from bokeh.plotting import figure

from btpinball.reporting.palette import DARK_GRAY, GRAY, GRID_COLOR

FONT = "system-ui, sans-serif"


def create_plot(frame_height: int, x_range: models.Range1d) -> figure:
    plot = figure(
        frame_height=frame_height,
        sizing_mode="stretch_width",
        tools=[],
        toolbar_location=None,
        context_menu=None,
        outline_line_color=None,
        background_fill_color=None,
        x_range=x_range,
    )
    plot.grid.grid_line_color = GRID_COLOR
    for axis in plot.axis:
        axis.update(
            axis_line_color=None,
            minor_tick_line_color=None,
            major_tick_line_color=None,
            major_tick_out=2,
            major_label_text_color=DARK_GRAY,
            major_label_text_font=FONT,
            major_label_text_font_size="11px",
        )
    plot.xaxis.axis_line_color = plot.xaxis.major_tick_line_color = GRAY
    return plot


def create_range(start: float, end: float) -> models.Range1d:
    return models.Range1d(start=start, end=end)


def create_guide(location: float, dimension: Literal["width", "height"]) -> Span:
    return Span(location=location, dimension=dimension, line_color=GRAY, line_dash=[4, 3])


def create_number_formatter(is_percent: bool) -> models.CustomJSTickFormatter:
    return models.CustomJSTickFormatter(
        args={"isPercent": is_percent},
        code="return formatAxisNumber(tick, ticks, isPercent)",
    )


def add_tooltip(plot: figure, callback: models.CustomJS) -> None:
    plot.js_on_event(events.MouseMove, callback)
    plot.js_on_event(events.Tap, callback)


def call_script(function_name: str, **arguments: object) -> models.CustomJS:
    """Return a callback that passes `arguments` and the event to one of the page's functions."""
    code = f"{function_name}({{{', '.join(arguments)}}}, cb_obj)"
    return models.CustomJS(args=arguments, code=code, module=False)
