"""A timeline's panels. Each redraws the bars in view whenever the x limits change."""

from textwrap import fill

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from btpinball.core.arrays import FloatArray
from btpinball.reporting.downsampling import (
    compute_point_starts,
    compute_step,
    downsample_panel,
    slice_panel,
)
from btpinball.reporting.formatting import truncate_text
from btpinball.reporting.geometry import (
    MAX_CANDLE_COUNT,
    compute_envelope,
    find_runs,
    get_marker_style,
    has_date_labels,
    pad_limits,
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
    Layer,
    Markers,
    Panel,
    Shading,
    Timeline,
)
from btpinball.reporting.static.axes import GUIDE_STYLE, add_legend, format_number_axis
from btpinball.reporting.static.bar_axis import configure_bar_axis, find_visible_range

MAX_POINT_COUNT = 6_000
LEGEND_LINE_LENGTH = 160
MARKER_SYMBOLS = {"up": "^", "down": "v"}


def draw_timeline(all_axes: list[Axes], timeline: Timeline) -> None:
    """Draw each panel on its axes, which share their x axis."""
    bar_count = len(timeline.times)
    margin = max(0.7, bar_count * 0.004)
    configure_bar_axis(all_axes, timeline.times)
    all_axes[-1].set_xlim(-margin, bar_count - 1 + margin)
    for index, (axes, panel) in enumerate(zip(all_axes, timeline.panels, strict=True)):
        view = PanelView(axes, panel, bar_count)
        add_legend(axes, view.draw_visible_bars(), LEGEND_LINE_LENGTH)
        axes.callbacks.connect("xlim_changed", view)
        for level in panel.guides:
            axes.axhline(level, color=GRAY, linewidth=0.7, linestyle=GUIDE_STYLE, zorder=1.6)
        axes.set_ylabel(fill(truncate_text(panel.title, 44), round(22 * max(panel.height, 0.8))))
        axes.tick_params(labelbottom=has_date_labels(timeline, index))
        format_number_axis(axes.yaxis, panel.is_percent)


class PanelView:
    """The artists that show a panel's bars within the x limits of its axes."""

    def __init__(self, axes: Axes, panel: Panel, bar_count: int) -> None:
        self.axes, self.panel, self.bar_count = axes, panel, bar_count
        self.artists: list[Artist] = []

    def __call__(self, axes: Axes) -> None:
        self.draw_visible_bars()

    def draw_visible_bars(self) -> list[tuple[Artist, str]]:
        """Replace the artists, rescale the y axis, and return the legend's entries."""
        axes = self.axes
        for artist in self.artists:
            artist.remove()
        other_artists = set(axes.get_children())
        start, stop = find_visible_range(axes.get_xlim(), self.bar_count)
        step = compute_step(stop - start, MAX_POINT_COUNT)
        panel = downsample_panel(slice_panel(self.panel, start, stop), step)
        x = start + compute_point_starts(stop - start, step).astype(float)
        axes.set_ylim(panel.limits or pad_limits(np.concatenate(compute_envelope(panel, len(x)))))
        handles = [(_draw_layer(axes, layer, x, step), layer.label) for layer in panel.layers]
        self.artists = [artist for artist in axes.get_children() if artist not in other_artists]
        return [(handle, label) for handle, label in handles if handle is not None and label]


def _draw_layer(axes: Axes, layer: Layer, x: FloatArray, step: int) -> Artist | None:
    """Draw `layer`, and return its legend handle if it has one."""
    match layer:
        case Curve():
            return _draw_curve(axes, layer, x, 1.1 if step == 1 else 0.5)
        case Candles():
            return _draw_candles(axes, layer, x)
        case Band():
            axes.plot(x, layer.median, color=layer.color, linewidth=0.8, zorder=1.7)
            color = to_rgba(layer.color, BAND_OPACITY)
            return axes.fill_between(x, layer.lower, layer.upper, facecolor=color, zorder=1.6)
        case Markers() if len(layer.indexes):
            style = get_marker_style(len(layer.indexes))
            return axes.scatter(
                x[layer.indexes],
                layer.values,
                (0.63 * style.size) ** 2,
                layer.color,
                marker=MARKER_SYMBOLS[layer.shape],
                edgecolors="white",
                linewidths=0.3 * style.is_prominent,
                zorder=3 if style.is_prominent else 2.55,
            )
        case Shading() if layer.values.any():
            return _draw_shading(axes, layer, np.append(x, x[-1] + step) - 0.5)
    return None


def _draw_curve(axes: Axes, curve: Curve, x: FloatArray, width: float) -> Artist:
    if curve.style == "bars":
        width = min(3, 400 / len(x) + 0.3)
        _draw_vertical_lines(axes, x, np.zeros(len(x)), curve.values, curve.color, width)
        return Patch(color=curve.color)
    if curve.style == "area":
        axes.fill_between(x, curve.values, facecolor=to_rgba(curve.color, AREA_OPACITY))
    # A line of one point is invisible.
    line_format = "." if len(x) == 1 else {"dashed": "--", "dots": "."}.get(curve.style, "-")
    (line,) = axes.plot(x, curve.values, line_format, color=curve.color, linewidth=width, ms=3)
    line.set_zorder(2.5 - 0.001 * len(axes.lines))  # the first curve is the subject
    return line


def _draw_candles(axes: Axes, candles: Candles, x: FloatArray) -> Artist:
    has_bar = ~np.isnan(candles.close)
    is_zoomed_in = has_bar.sum() <= MAX_CANDLE_COUNT
    color = BLACK if is_zoomed_in else WICK_COLOR
    _draw_vertical_lines(axes, x, candles.low, candles.high, color, 0.7)
    if not is_zoomed_in:
        points = has_bar | (not candles.is_connected)
        return axes.plot(x[points], candles.close[points], color=BLACK, lw=0.9, zorder=2.6)[0]
    x, close, open_ = x[has_bar], candles.close[has_bar], candles.open[has_bar]
    half_width = 0.32 * np.median(np.diff(x)) if len(x) > 1 else 0.32
    # Hollow and filled bodies need no color, so they print well.
    fills = np.where(close >= open_, "white", BLACK).tolist()
    bodies = _create_rectangles(x - half_width, x + half_width, open_, close)
    axes.add_collection(
        PolyCollection(bodies, facecolors=fills, edgecolors=BLACK, linewidths=0.7, zorder=2.6)
    )
    return Patch(facecolor="white", edgecolor=BLACK, linewidth=0.7)


def _draw_vertical_lines(
    axes: Axes, x: FloatArray, bottom: FloatArray, top: FloatArray, color: str, width: float
) -> None:
    """Draw one path with gaps, since `vlines` takes far longer over a path for each line."""
    vertices = np.c_[x, bottom, x, top, np.full((len(x), 2), np.nan)].reshape(-1, 2)
    axes.add_collection(LineCollection([vertices], colors=color, linewidths=width), autolim=False)


def _draw_shading(axes: Axes, shading: Shading, edges: FloatArray) -> Artist:
    starts, stops, opacities = find_runs(shading.values)
    bottoms = np.zeros(len(starts))
    strips = PolyCollection(
        _create_rectangles(edges[starts], edges[stops], bottoms, bottoms + 1),
        facecolors=[to_rgba(shading.color, SHADING_OPACITY * opacity) for opacity in opacities],
        linewidths=0,
        transform=axes.get_xaxis_transform(),
        zorder=0.4,
        snap=False,
    )
    axes.add_collection(strips, autolim=False)
    return Patch(facecolor=to_rgba(shading.color, SHADING_OPACITY))


def _create_rectangles(
    left: FloatArray, right: FloatArray, bottom: FloatArray, top: FloatArray
) -> list[FloatArray]:
    corners = [[left, bottom], [left, top], [right, top], [right, bottom]]
    return list(np.transpose(corners, (2, 0, 1)))
