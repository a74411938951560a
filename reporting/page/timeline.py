"""A timeline as Bokeh plots. They start empty, and timeline.js gives them the bars in view.

Bokeh reads TeX in titles and HTML in tooltips, so it is given no text to draw: legends are in the
page's template, and tooltips.js writes the tooltips.
"""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from bokeh import events, models
from bokeh.document import Document
from bokeh.embed import components
from bokeh.models.annotations.geometry import BoxAnnotation, Span
from bokeh.plotting import figure
from bokeh.resources import Resources
from markupsafe import Markup

from btpinball.core.arrays import FloatArray
from btpinball.reporting import geometry, palette
from btpinball.reporting.downsampling import get_arrays
from btpinball.reporting.model import (
    Band,
    Candles,
    Curve,
    HoverValues,
    Layer,
    Markers,
    Shading,
    Subplot,
    TimeChart,
)
from btpinball.reporting.page.bar_data import encode_bars
from btpinball.reporting.ticks import MIN_RELATIVE_TICK_GAP

MAX_WIDE_LINE_BARS = 3_000  # A browser draws a line of one pixel much faster.
PANEL_PIXELS = 125
MARKER_SYMBOLS = {"up": "triangle", "down": "inverted_triangle"}
OPTIONS = {
    "minRelativeTickGap": MIN_RELATIVE_TICK_GAP,
    "maxCandleCount": geometry.MAX_CANDLE_COUNT,
    "maxProminentMarkerCount": geometry.MAX_PROMINENT_MARKER_COUNT,
    "axisMargin": geometry.AXIS_MARGIN,
    "constantMargin": geometry.CONSTANT_MARGIN,
    "shadingOpacity": palette.SHADING_OPACITY,
    "wickColor": palette.WICK_COLOR,
}

type Description = dict[str, object]  # An argument of `connectTimeline` in timeline.js.


class EmbeddedTimeline:
    """The `scripts` of a timeline, and in `containers` the HTML element of each panel.

    The page stores all of `linked_bars`, even if it must leave out other bars.
    """

    def __init__(self, timeline: TimeChart, linked_bars: Sequence[int]) -> None:
        bar_count = len(timeline.times)
        self.line_width = 1.3 if bar_count <= MAX_WIDE_LINE_BARS else 1
        start, end = geometry.compute_x_limits(bar_count)
        self.x_range = models.Range1d(start=start, end=end, bounds=(start, end))
        self.x_range.min_interval = min(4, bar_count)
        self.crosshair = Span(dimension="height", line_color=palette.GRAY, line_width=1)
        self.highlight = BoxAnnotation(visible=False, fill_color=palette.BLUE, fill_alpha=0.1)
        self.arrays: list[FloatArray] = []
        self.plots: list[figure] = []
        # A screen seldom shows both the first panel and the last, so both have date labels.
        panels = [
            self._add_panel(panel, not index or geometry.has_date_labels(timeline, index))
            for index, panel in enumerate(timeline.panels)
        ]
        data = encode_bars(timeline.times, self.arrays, _rank_arrays(timeline), linked_bars)
        connect = _call_script(
            "connectTimeline",
            data=asdict(data),
            range=self.x_range,
            highlight=self.highlight,
            panels=panels,
            options=OPTIONS,
        )
        document = Document()
        document.js_on_event(events.DocumentReady, connect)
        with document.models.freeze():  # Otherwise each root makes Bokeh visit all earlier ones.
            for plot in self.plots:
                document.add_root(plot)
        script, containers = components(self.plots)
        library = Resources(mode="inline", components=["bokeh"], log_level="warn").render_js()
        self.scripts, self.containers = Markup(library + script), list(map(Markup, containers))
        self.stored_bar_count = data.bar_count

    def _add_panel(self, panel: Subplot, has_date_labels: bool) -> Description:
        zoom = models.WheelZoomTool(dimensions="width", maintain_focus=False, zoom_on_axis=False)
        pan, (low, high) = models.PanTool(dimensions="width"), panel.limits or (0, 1)
        plot = figure(
            frame_height=round(PANEL_PIXELS * panel.height),
            min_border_left=63,  # timeline.js widens it for labels longer than 100,000.
            sizing_mode="stretch_width",
            tools=[zoom, pan, models.CrosshairTool(overlay=self.crosshair)],
            toolbar_location=None,
            context_menu=None,
            outline_line_color=None,
            background_fill_color=None,
            x_range=self.x_range,
            y_range=models.Range1d(start=low, end=high),
        )
        plot.toolbar.update(active_scroll=zoom, active_drag=pan)
        plot.js_on_event(events.DoubleTap, _call_script("resetZoom"))
        for event in (events.MouseMove, events.Tap):
            plot.js_on_event(event, _call_script("showBarTooltip", panelIndex=len(self.plots)))
        _configure_axes(plot, panel, has_date_labels)
        plot.add_layout(self.highlight)
        for level in panel.guides:
            plot.add_layout(Span(location=level, line_color=palette.GRAY, line_dash=[4, 3]))
        self.plots.append(plot)
        # Earlier curves are drawn over later ones, and markers over all.
        order = sorted(panel.layers, key=lambda layer: not isinstance(layer, Markers))[::-1]
        descriptions = {id(layer): self._add_layer(plot, layer, panel) for layer in order}
        return {
            "plot": plot,
            "title": panel.title,
            "group": panel.group,
            "isPercent": panel.is_percent,
            "fixedLevels": None if panel.limits else geometry.list_fixed_levels(panel),
            "layers": [descriptions[id(layer)] for layer in panel.layers],
        }

    def _add_layer(self, plot: figure, layer: Layer, panel: Subplot) -> Description:
        arrays, first_index = get_arrays(layer), len(self.arrays)
        self.arrays += arrays.values()
        description: Description = {
            "kind": type(layer).__name__,
            "label": layer.label,
            "color": getattr(layer, "color", None),
            "isPercent": getattr(layer, "is_percent", panel.is_percent),
            "arrayIndexes": {name: first_index + offset for offset, name in enumerate(arrays)},
            "scaledFields": list(geometry.get_scaled_fields(layer)),
        }
        if isinstance(layer, HoverValues):
            return description
        description["source"] = source = _create_source("x", *arrays)
        match layer:
            case Curve():
                self._draw_curve(plot, layer, source)
            case Band():
                color = layer.color
                plot.varea(
                    "x", "lower", "upper", source=source, color=color, alpha=palette.BAND_OPACITY
                )
                plot.line("x", "median", source=source, color=color)
            case Candles():
                description |= self._draw_candles(plot, layer, source)
            case Shading():
                source.data = {"x0": [], "x1": [], "opacity": []}
                fill = layer.color
                plot.vstrip(
                    "x0",
                    "x1",
                    source=source,
                    color=fill,
                    fill_alpha="opacity",
                    line_color=None,
                    level="image",
                )
            case Markers():
                marker, fill = MARKER_SYMBOLS[layer.style], layer.color
                description["markers"] = plot.scatter(
                    "x", "values", source=source, marker=marker, fill_color=fill, line_color="white"
                )
        return description

    def _draw_curve(self, plot: figure, curve: Curve, source: models.ColumnDataSource) -> None:
        color, width = curve.color, self.line_width
        if curve.style == "bars":
            plot.segment("x", 0, "x", "values", line_width=2, source=source, color=color)
        elif curve.style == "dots" or len(curve.values) == 1:
            plot.scatter("x", "values", size=3, source=source, color=color)
        else:
            if curve.style == "area":
                plot.varea("x", 0, "values", alpha=palette.AREA_OPACITY, source=source, color=color)
            dash = [5, 3] if curve.style == "dashed" else []
            plot.line("x", "values", line_width=width, line_dash=dash, source=source, color=color)

    def _draw_candles(
        self, plot: figure, candles: Candles, source: models.ColumnDataSource
    ) -> Description:
        indexes = np.flatnonzero(~np.isnan(candles.close))
        spacing = float(np.median(np.diff(indexes))) if len(indexes) > 1 else 1
        wicks = plot.segment("x", "low", "x", "high", source=source, color=palette.WICK_COLOR)
        line = plot.line(
            "x", "close", source=source, color=palette.BLACK, line_width=self.line_width
        )
        # `vbar` would draw the bars that are out of view on the edge of the frame.
        bodies = plot.rect(
            "x",
            "middle",
            0.64 * spacing,
            "height",
            source=_create_source("x", "middle", "height", "fill"),
            fill_color="fill",
            line_color=palette.BLACK,
        )
        renderers = {"wicks": wicks, "line": line, "bodies": bodies}
        return {**renderers, "spacing": spacing, "isConnected": candles.is_connected}


def _configure_axes(plot: figure, panel: Subplot, has_date_labels: bool) -> None:
    plot.grid.grid_line_color = palette.GRID_COLOR
    for axis in plot.axis:
        axis.update(axis_line_color=None, minor_tick_line_color=None, major_tick_line_color=None)
        axis.update(major_label_text_color=palette.DARK_GRAY, major_label_text_font="system-ui")
    y_ticker = models.BasicTicker(desired_num_ticks=round(2 + 1.5 * panel.height))
    plot.yaxis.ticker = plot.ygrid.ticker = y_ticker
    plot.yaxis.formatter = models.CustomJSTickFormatter(
        args={"isPercent": panel.is_percent}, code="return formatAxisNumber(tick, ticks, isPercent)"
    )
    x_ticker = models.CustomJSTicker(major_code="return selectDateTicks(cb_data)")
    plot.xaxis.ticker = plot.xgrid.ticker = x_ticker
    plot.xaxis.formatter = models.CustomJSTickFormatter(code="return formatDateTick(tick)")
    plot.xaxis.axis_line_color = palette.GRAY
    if not has_date_labels:
        plot.xaxis.major_label_text_font_size = "0px"


def _call_script(function_name: str, **arguments: object) -> models.CustomJS:
    """Return a callback that passes `arguments` and the event to a function of timeline.js."""
    code = f"{function_name}({{{', '.join(arguments)}}}, cb_obj)"
    return models.CustomJS(args=arguments, code=code, module=False)


def _rank_arrays(timeline: TimeChart) -> list[FloatArray]:
    """Return the arrays whose extremes a page keeps, those of each panel's first layer first."""
    layers = [item for panel in timeline.panels for item in enumerate(panel.layers)]
    return [
        getattr(layer, name)
        for _, layer in sorted(layers, key=lambda item: item[0])
        for name in (
            ["values"] if isinstance(layer, HoverValues) else geometry.get_scaled_fields(layer)
        )
    ]


def _create_source(*column_names: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({name: [] for name in column_names})
