"""A timeline as Bokeh plots. They start empty, and timeline.js gives them the bars in view."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from bokeh import events, models
from bokeh.document import Document
from bokeh.models.annotations.geometry import BoxAnnotation, Span
from bokeh.plotting import figure

from btpinball.core.arrays import FloatArray
from btpinball.reporting.downsampling import find_shaded_runs, get_arrays
from btpinball.reporting.geometry import (
    AXIS_MARGIN,
    CONSTANT_MARGIN,
    MARKER_STYLES,
    MAX_CANDLE_COUNT,
    compute_x_limits,
    get_scaled_fields,
    has_date_labels,
    list_fixed_levels,
)
from btpinball.reporting.model import (
    Band,
    Candles,
    Curve,
    HoverValues,
    Layer,
    Markers,
    Panel,
    Shading,
    Timeline,
)
from btpinball.reporting.page.bar_data import encode_bars
from btpinball.reporting.page.plots import (
    add_tooltip,
    call_script,
    create_guide,
    create_number_formatter,
    create_plot,
    create_range,
)
from btpinball.reporting.palette import (
    AREA_OPACITY,
    BAND_OPACITY,
    BLACK,
    BLUE,
    GRAY,
    SHADING_OPACITY,
    WICK_COLOR,
)
from btpinball.reporting.ticks import MIN_RELATIVE_TICK_GAP

MAX_SHADED_RUN_COUNT = 10_000
MAX_WIDE_LINE_BARS = 3_000  # A browser draws a line of one pixel much faster.
PANEL_PIXELS = 125
MARKER_SYMBOLS = {"up": "triangle", "down": "inverted_triangle"}

type Description = dict[str, object]  # An argument of `connectTimeline` in timeline.js.


class TimelineBuilder:
    """Creates a plot for each panel, on one x range. The page stores all of `linked_bars`."""

    def __init__(self, timeline: Timeline, linked_bars: Sequence[int]) -> None:
        self.times = timeline.times
        self.line_width = 1.3 if len(self.times) <= MAX_WIDE_LINE_BARS else 1
        self.x_range = create_range(*(limits := compute_x_limits(len(self.times))))
        self.x_range.bounds, self.x_range.min_interval = limits, min(4, len(self.times))
        self.crosshair = Span(dimension="height", line_color=GRAY, line_width=1)
        self.highlight = BoxAnnotation(
            visible=False, fill_color=BLUE, fill_alpha=0.1, line_color=BLUE, level="underlay"
        )
        self.arrays: list[FloatArray] = []
        self.plots: list[figure] = []
        # A screen seldom shows both the first panel and the last, so both have date labels.
        self.panels = [
            self._add_panel(panel, has_labels=not index or has_date_labels(timeline, index))
            for index, panel in enumerate(timeline.panels)
        ]
        # The extremes of each panel's first layer matter most.
        layers = [x for panel in timeline.panels for x in enumerate(panel.layers)]
        ranked_arrays = [
            getattr(layer, name)
            for _, layer in sorted(layers, key=lambda item: item[0])
            for name in (["values"] if isinstance(layer, HoverValues) else get_scaled_fields(layer))
        ]
        self.data = encode_bars(self.times, self.arrays, ranked_arrays, linked_bars)
        self.stored_bar_count = self.data.bar_count

    def connect_document(self, document: Document) -> None:
        """Make `document` start timeline.js once its plots exist."""
        options = {
            "minRelativeTickGap": MIN_RELATIVE_TICK_GAP,
            "maxCandleCount": MAX_CANDLE_COUNT,
            "markerStyles": [style._asdict() for style in MARKER_STYLES],
            "wickColor": WICK_COLOR,
            "axisMargin": AXIS_MARGIN,
            "constantMargin": CONSTANT_MARGIN,
        }
        callback = call_script(
            "connectTimeline",
            data=asdict(self.data),
            range=self.x_range,
            highlight=self.highlight,
            panels=self.panels,
            options=options,
        )
        document.js_on_event(events.DocumentReady, callback)

    def _add_panel(self, panel: Panel, *, has_labels: bool) -> Description:
        plot = create_plot(round(PANEL_PIXELS * panel.height), self.x_range)
        plot.y_range = create_range(*(panel.limits or (0, 1)))
        plot.min_border_left = 63  # timeline.js widens it for labels longer than 100,000.
        zoom = models.WheelZoomTool(dimensions="width", maintain_focus=False, zoom_on_axis=False)
        pan = models.PanTool(dimensions="width")
        plot.add_tools(zoom, pan, models.CrosshairTool(overlay=self.crosshair))
        plot.toolbar.update(active_scroll=zoom, active_drag=pan)
        plot.js_on_event(events.DoubleTap, call_script("resetZoom"))
        add_tooltip(plot, call_script("showBarTooltip", panelIndex=len(self.plots)))
        plot.yaxis.formatter = create_number_formatter(panel.is_percent)
        y_ticker = models.BasicTicker(desired_num_ticks=round(2 + 1.5 * panel.height))
        plot.yaxis.ticker = plot.ygrid.ticker = y_ticker
        x_ticker = models.CustomJSTicker(major_code="return selectDateTicks(cb_data)")
        plot.xaxis.ticker = plot.xgrid.ticker = x_ticker
        plot.xaxis.formatter = models.CustomJSTickFormatter(code="return formatDateTick(tick)")
        if not has_labels:
            plot.xaxis.major_label_text_font_size = "0px"
            plot.xaxis.major_tick_line_color = None
        for annotation in [self.highlight, *(create_guide(x, "width") for x in panel.guides)]:
            plot.add_layout(annotation)
        self.plots.append(plot)
        for shading in (layer for layer in panel.layers if isinstance(layer, Shading)):
            _draw_shading(plot, shading)
        # Earlier curves are drawn over later ones, and markers over all.
        layers = [layer for layer in panel.layers if not isinstance(layer, Shading)]
        order = sorted(layers, key=lambda layer: not isinstance(layer, Markers))[::-1]
        descriptions = {id(layer): self._add_layer(plot, layer, panel) for layer in order}
        return {
            "plot": plot,
            "title": panel.title,
            "group": panel.group,
            "isPercent": panel.is_percent,
            "fixedLevels": None if panel.limits else list_fixed_levels(panel),
            "layers": [descriptions[id(layer)] for layer in layers],
        }

    def _add_layer(self, plot: figure, layer: Layer, panel: Panel) -> Description:
        arrays, first_index = get_arrays(layer), len(self.arrays)
        self.arrays += arrays.values()
        description: Description = {
            "kind": type(layer).__name__,
            "label": layer.label,
            "color": getattr(layer, "color", None),
            "isPercent": getattr(layer, "is_percent", panel.is_percent),
            "arrayIndexes": {name: first_index + offset for offset, name in enumerate(arrays)},
            "scaledFields": list(get_scaled_fields(layer)),
        }
        if isinstance(layer, HoverValues):
            return description
        description["source"] = source = _create_source("x", *arrays)
        match layer:
            case Curve():
                self._draw_curve(plot, layer, source)
            case Band():
                color = layer.color
                plot.varea("x", "lower", "upper", source=source, color=color, alpha=BAND_OPACITY)
                plot.line("x", "median", source=source, color=color)
            case Candles():
                description |= self._draw_candles(plot, layer, source)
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
                plot.varea("x", 0, "values", alpha=AREA_OPACITY, source=source, color=color)
            dash = [5, 3] if curve.style == "dashed" else []
            plot.line("x", "values", line_width=width, line_dash=dash, source=source, color=color)

    def _draw_candles(
        self, plot: figure, candles: Candles, source: models.ColumnDataSource
    ) -> Description:
        indexes = np.flatnonzero(~np.isnan(candles.close))
        spacing = float(np.median(np.diff(indexes))) if len(indexes) > 1 else 1
        wicks = plot.segment("x", "low", "x", "high", source=source, color=WICK_COLOR)
        line = plot.line("x", "close", source=source, color=BLACK, line_width=self.line_width)
        # `vbar` would draw the bars that are out of view on the edge of the frame.
        bodies = plot.rect(
            "x",
            "middle",
            0.64 * spacing,
            "height",
            source=_create_source("x", "middle", "height", "fill"),
            fill_color="fill",
            line_color=BLACK,
        )
        renderers = {"wicks": wicks, "line": line, "bodies": bodies}
        return {**renderers, "spacing": spacing, "isConnected": candles.is_connected}


def _create_source(*column_names: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({name: [] for name in column_names})


def _draw_shading(plot: figure, shading: Shading) -> None:
    starts, stops, opacities = find_shaded_runs(shading.values, MAX_SHADED_RUN_COUNT)
    plot.vstrip(
        x0=starts - 0.5,
        x1=stops - 0.5,
        fill_color=shading.color,
        fill_alpha=SHADING_OPACITY * opacities,
        line_color=None,
        level="image",
    )
