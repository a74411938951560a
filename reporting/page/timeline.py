"""A timeline as Bokeh plots, one for each panel."""

import numpy as np
import pandas as pd
from bokeh import events, models
from bokeh.core.property.vectorization import Field
from bokeh.document import Document
from bokeh.models.annotations.geometry import Span
from bokeh.plotting import figure

from btpinball.core.arrays import FloatArray
from btpinball.reporting.downsampling import compute_point_starts, compute_step, downsample_panel
from btpinball.reporting.geometry import (
    AXIS_MARGIN,
    CONSTANT_MARGIN,
    MARKER_STYLES,
    MAX_CANDLE_COUNT,
    compute_envelope,
    find_runs,
    get_marker_style,
    has_date_labels,
)
from btpinball.reporting.page.plots import (
    TooltipRow,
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
    GRAY,
    SHADING_OPACITY,
    WICK_COLOR,
)
from btpinball.reporting.specification import (
    Band,
    Candles,
    Curve,
    HoverValues,
    Markers,
    Panel,
    Shading,
    Timeline,
)
from btpinball.reporting.ticks import MIN_RELATIVE_TICK_GAP, get_precision, iterate_tick_levels

MAX_POINT_COUNT = 12_000  # the time that a page takes to open grows with this
MAX_VALUE_COUNT = 1_000_000  # at most 11 bytes each in the page
MAX_FLOAT32_VALUE = 10_000  # up to here, float32 has every digit that a tooltip shows
MAX_WIDE_LINE_POINTS = 3_000  # a browser draws a line of one pixel much faster
PANEL_PIXELS = 125
MARKER_SYMBOLS = {"up": "triangle", "down": "inverted_triangle"}


def compute_timeline_step(timeline: Timeline) -> int:
    """Return how many bars each point must stand for, to keep the page within its size."""
    envelope_count = 2 * len(timeline.panels)
    array_count = sum(_count_arrays(layer) for panel in timeline.panels for layer in panel.layers)
    max_point_count = min(MAX_POINT_COUNT, MAX_VALUE_COUNT // (array_count + envelope_count))
    return compute_step(len(timeline.times), max_point_count)


def create_timeline_plots(timeline: Timeline, document: Document) -> list[figure]:
    """Create a plot for each panel, on one x range."""
    step = compute_timeline_step(timeline)
    times = timeline.times[compute_point_starts(len(timeline.times), step)]
    axis, axis_description = _describe_axis(times)
    margin = max(0.7, len(times) * 0.004)
    bounds = (-margin, len(times) - 1 + margin)
    x_range = create_range(*bounds)
    x_range.bounds, x_range.min_interval = bounds, min(4, len(times))
    crosshair = Span(dimension="height", line_color=GRAY, line_width=1)
    descriptions, plots = [], []
    for index, panel in enumerate(timeline.panels):
        builder = PanelBuilder(downsample_panel(panel, step), len(times), x_range)
        plot = builder.plot
        plot.add_tools(models.CrosshairTool(overlay=crosshair))
        # A screen seldom shows both the first panel and the last.
        _add_date_ticks(plot, axis, has_labels=not index or has_date_labels(timeline, index))
        plot.js_on_event(events.DoubleTap, call_script("resetZoom", timeline=axis))
        add_tooltip(plot, call_script("showBar", timeline=axis, panelIndex=index))
        descriptions.append(builder.describe())
        plots.append(plot)
    options = {
        "step": step,
        "maxCandleCount": MAX_CANDLE_COUNT,
        "markerStyles": [style._asdict() for style in MARKER_STYLES],
        "plotId": plots[0].id,
        "wickColor": WICK_COLOR,
    }
    document.js_on_event(
        events.DocumentReady,
        call_script(
            "connectTimeline", timeline=axis, range=x_range, panels=descriptions, options=options
        ),
    )
    axis.tags = [axis_description]
    return plots


def _count_arrays(layer: object) -> int:
    return sum(isinstance(value, np.ndarray) for value in vars(layer).values())


def _describe_axis(times: pd.Index) -> tuple[models.ColumnDataSource, dict[str, object]]:
    """Return each point's time, with a bit set for each tick level that has a tick there."""
    levels = np.zeros(len(times), np.int32)
    precisions = []
    for bit, (indexes, precision) in enumerate(iterate_tick_levels(times)):
        levels[indexes] |= 1 << bit
        precisions.append(precision)
    if not isinstance(times, pd.DatetimeIndex):
        source = models.ColumnDataSource({"time": times.to_numpy(float), "levels": levels})
        return source, {"precisions": [], "precision": None}
    milliseconds = times.tz_localize(None).as_unit("ms").to_numpy().astype(float)
    source = models.ColumnDataSource({"time": milliseconds, "levels": levels})
    return source, {
        "precisions": precisions,
        "precision": get_precision(times),
        "minRelativeGap": MIN_RELATIVE_TICK_GAP,
    }


def _add_date_ticks(plot: figure, axis: models.ColumnDataSource, *, has_labels: bool) -> None:
    ticker = models.CustomJSTicker(
        args={"timeline": axis}, major_code="return btpinball.selectTicks(timeline, cb_data)"
    )
    plot.xaxis.ticker = plot.xgrid.ticker = ticker
    plot.xaxis.formatter = models.CustomJSTickFormatter(
        args={"timeline": axis}, code="return btpinball.formatTick(timeline, tick)"
    )
    if not has_labels:
        plot.xaxis.major_label_text_font_size = "0px"
        plot.xaxis.major_tick_line_color = None


class PanelBuilder:
    """Draws a panel's layers from one data source, and lists what its tooltip shows."""

    def __init__(self, panel: Panel, point_count: int, x_range: models.Range1d) -> None:
        self.panel = panel
        self.line_width = 1.3 if point_count <= MAX_WIDE_LINE_POINTS else 1
        self.source = models.ColumnDataSource({"x": np.arange(point_count, dtype=np.int32)})
        self.rows: list[TooltipRow] = []
        self.candles: list[dict[str, object]] = []
        zoom = models.WheelZoomTool(dimensions="width", maintain_focus=False, zoom_on_axis=False)
        self.plot = create_plot(round(PANEL_PIXELS * panel.height), x_range=x_range)
        self.plot.add_tools(zoom, pan := models.PanTool(dimensions="width"))
        self.plot.toolbar.update(active_scroll=zoom, active_drag=pan)
        self.plot.min_border_left = 62
        self.plot.yaxis.formatter = create_number_formatter(panel.is_percent)
        ticker = models.BasicTicker(desired_num_ticks=round(2 + 1.5 * panel.height))
        self.plot.yaxis.ticker = self.plot.ygrid.ticker = ticker
        for level in panel.guides:
            self.plot.add_layout(create_guide(level, "width"))
        self._scale_y_axis(point_count)
        self._add_layers()

    def describe(self) -> dict[str, object]:
        return {
            "title": self.panel.title,
            "group": self.panel.group,
            "source": self.source,
            "rows": self.rows,
            "candles": self.candles,
        }

    def _scale_y_axis(self, point_count: int) -> None:
        if self.panel.limits is not None:
            self.plot.y_range = create_range(*self.panel.limits)
            return
        # A glyph with no point in view reports all its points, so only the envelope sets the range.
        lowest, highest = map(self._add_column, compute_envelope(self.panel, point_count))
        envelope = self.plot.segment("x", lowest, "x", highest, source=self.source, line_color=None)
        self.plot.y_range = y_range = models.DataRange1d(
            renderers=[envelope], range_padding=2 * AXIS_MARGIN
        )
        if self.panel.is_percent:
            y_range.default_span = 2 * CONSTANT_MARGIN
        self.plot.window_axis = "x"

    def _add_layers(self) -> None:
        first_index = len(self.plot.renderers)
        for layer in self.panel.layers:
            renderer_count = len(self.plot.renderers)
            match layer:
                case Curve():
                    self._add_curve(layer)
                case Band():
                    self._add_band(layer)
                case Candles():
                    self._add_candles(layer)
                case Markers():
                    self._add_markers(layer)
                case Shading():
                    self._add_shading(layer)
                case HoverValues():
                    self._add_row(layer.label, None, layer.values, is_percent=layer.is_percent)
            if isinstance(layer, Curve | Band):  # below the earlier layers, which are the subject
                renderers = list(self.plot.renderers)
                renderers[first_index:] = (
                    renderers[renderer_count:] + renderers[first_index:renderer_count]
                )
                self.plot.renderers = renderers

    def _add_column(self, values: FloatArray) -> str:
        name = f"column{len(self.source.data)}"
        is_small = not (np.abs(values) > MAX_FLOAT32_VALUE).any()
        self.source.data[name] = values.astype(np.float32 if is_small else np.float64)
        return name

    def _add_row(
        self, label: str, color: str | None, *arrays: FloatArray, is_percent: bool | None = None
    ) -> list[str]:
        """Add `arrays` to the source and to one row of the tooltip, and return their columns."""
        columns = [self._add_column(values) for values in arrays]
        is_percent = self.panel.is_percent if is_percent is None else is_percent
        row = {"label": label, "color": color, "columns": columns, "isPercent": is_percent}
        self.rows.append(dict(row))
        return columns

    def _add_curve(self, curve: Curve) -> None:
        (y,) = self._add_row(curve.label, curve.color, curve.values)
        plot, source, color = self.plot, self.source, curve.color
        if curve.style == "bars":
            plot.segment("x", 0, "x", y, line_width=2, source=source, color=color)
        elif curve.style == "dots" or len(curve.values) == 1:
            plot.scatter("x", y, size=3, source=source, color=color)
        else:
            if curve.style == "area":
                area = self._add_column(np.nan_to_num(curve.values))
                plot.varea("x", 0, area, alpha=AREA_OPACITY, source=source, color=color)
            dash = [5, 3] if curve.style == "dashed" else []
            plot.line(
                "x", y, line_width=self.line_width, line_dash=dash, source=source, color=color
            )

    def _add_band(self, band: Band) -> None:
        lower, upper = self._add_row(band.label, band.color, band.lower, band.upper)
        self.plot.varea("x", lower, upper, source=self.source, color=band.color, alpha=BAND_OPACITY)
        self.plot.line("x", self._add_column(band.median), source=self.source, color=band.color)

    def _add_candles(self, candles: Candles) -> None:
        _, high, low, close = (
            self._add_row(name, None, getattr(candles, name))[0]
            for name in ("open", "high", "low", "close")
        )
        (indexes,) = np.nonzero(~np.isnan(candles.close))
        spacing = float(np.median(np.diff(indexes))) if len(indexes) > 1 else 1
        is_rising = self._add_column((candles.close >= candles.open).astype(float))
        # Hollow and filled bodies need no color, so they print well.
        mapper = models.LinearColorMapper(palette=[BLACK, "white"], low=0, high=1)
        fill = Field(is_rising, mapper)
        plot, source = self.plot, self.source
        wicks = plot.segment("x", low, "x", high, source=source, color=WICK_COLOR)
        # Not vbar, which draws the bars that are out of view on the edge of the frame.
        middle = self._add_column((candles.open + candles.close) / 2)
        height = self._add_column(np.abs(candles.close - candles.open))
        bodies = plot.rect(
            "x", middle, 0.64 * spacing, height, source=source, fill_color=fill, line_color=BLACK
        )
        if candles.is_connected and len(indexes) < len(candles.close):
            source = models.ColumnDataSource({"x": indexes, close: candles.close[indexes]})
        line = plot.line("x", close, source=source, color=BLACK, line_width=self.line_width)
        bodies.visible = False
        self.candles.append(
            {"wicks": wicks, "bodies": bodies, "line": line, "spacing": spacing, "close": close}
        )

    def _add_markers(self, markers: Markers) -> None:
        source = models.ColumnDataSource({"x": markers.indexes, "y": markers.values})
        style = get_marker_style(len(markers.indexes))  # `page.js` updates it on zoom
        renderer = self.plot.scatter(
            "x",
            "y",
            source=source,
            marker=MARKER_SYMBOLS[markers.shape],
            size=style.size,
            fill_color=markers.color,
            line_color="white",
            line_width=0.5 * style.is_prominent,
            level="glyph" if style.is_prominent else "underlay",
        )
        row = {"label": markers.label, "color": markers.color, "markers": renderer}
        self.rows.append(row | {"isPercent": self.panel.is_percent})

    def _add_shading(self, shading: Shading) -> None:
        starts, stops, opacities = find_runs(shading.values)
        self.plot.vstrip(
            x0=starts - 0.5,
            x1=stops - 0.5,
            fill_color=shading.color,
            fill_alpha=SHADING_OPACITY * opacities,
            line_color=None,
            level="image",
        )
