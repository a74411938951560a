"""A timeline's panels. Each redraws the bars in view whenever the x limits change."""

from functools import partial
from textwrap import fill

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.patches import Patch

from btpinball.core.arrays import FloatArray
from btpinball.reporting import geometry, palette
from btpinball.reporting.downsampling import find_extreme_bars, select_bars, split_into_buckets
from btpinball.reporting.formatting import truncate_text
from btpinball.reporting.model import (
    Band,
    Candles,
    Curve,
    Layer,
    Markers,
    Shading,
    Subplot,
    TimeChart,
)
from btpinball.reporting.static.bar_axis import configure_bar_axis, find_visible_range
from btpinball.reporting.static.labels import GUIDE_STYLE, add_legend, format_number_axis

MAX_POINT_COUNT = 6_000
LEGEND_LINE_LENGTH = 150
MARKER_SYMBOLS = {"up": "^", "down": "v"}


def draw_timeline(all_axes: list[Axes], timeline: TimeChart) -> None:
    """Draw each panel on its axes, which share their x axis."""
    bar_count = len(timeline.times)
    configure_bar_axis(all_axes, timeline.times)
    all_axes[-1].set_xlim(geometry.compute_x_limits(bar_count))
    for index, (axes, panel) in enumerate(zip(all_axes, timeline.panels, strict=True)):
        draw_bars = partial(_draw_visible_bars, panel, bar_count, [])
        handles = draw_bars(axes)
        entries = [(handles[x], panel.layers[x].label) for x in geometry.list_legend_layers(panel)]
        add_legend(axes, entries, LEGEND_LINE_LENGTH)
        axes.callbacks.connect("xlim_changed", draw_bars)
        for level in panel.guides:
            axes.axhline(
                level, color=palette.GRAY, linewidth=0.7, linestyle=GUIDE_STYLE, zorder=1.6
            )
        line_length = round(20 * max(panel.height, 0.8))
        axes.set_ylabel(fill(truncate_text(panel.title, 2 * line_length - 4), line_length))
        axes.tick_params(labelbottom=geometry.has_date_labels(timeline, index))
        format_number_axis(axes.yaxis, panel.is_percent, round(2 + 2.5 * panel.height))


def _draw_visible_bars(
    panel: Subplot, bar_count: int, artists: list[Artist], axes: Axes
) -> dict[int, Artist]:
    """Replace `artists` with those of the bars in view, and return each layer's legend handle."""
    while artists:
        artists.pop().remove()
    other_artists = set(axes.get_children())
    start, stop = find_visible_range(axes.get_xlim(), bar_count)
    handles, scaled_arrays = {}, [np.array(geometry.list_fixed_levels(panel))]
    for index, layer in enumerate(panel.layers):
        if isinstance(layer, Shading):
            handles[index] = _draw_shading(axes, layer, start, stop)
        elif names := geometry.get_scaled_fields(layer):
            arrays = [getattr(layer, name)[start:stop] for name in names]
            bars = start + find_extreme_bars(arrays, MAX_POINT_COUNT)
            layer = select_bars(layer, bars)
            scaled_arrays += [getattr(layer, name) for name in names]
            handles[index] = _draw_layer(axes, layer, bars.astype(float))
    axes.set_ylim(panel.limits or geometry.pad_limits(np.concatenate(scaled_arrays)))
    artists += [artist for artist in axes.get_children() if artist not in other_artists]
    return handles


def _draw_layer(axes: Axes, layer: Layer, x: FloatArray) -> Artist:
    """Draw `layer`, and return its legend handle."""
    match layer:
        case Curve():
            return _draw_curve(axes, layer, x)
        case Candles():
            return _draw_candles(axes, layer, x)
        case Markers():
            return _draw_markers(axes, layer, x)
    assert isinstance(layer, Band)
    axes.plot(x, layer.median, color=layer.color, linewidth=0.8, zorder=1.7)
    color = to_rgba(layer.color, palette.BAND_OPACITY)
    return axes.fill_between(x, layer.lower, layer.upper, facecolor=color, zorder=1.6)


def _draw_curve(axes: Axes, curve: Curve, x: FloatArray) -> Artist:
    if curve.style == "bars":
        width = min(3, 400 / len(x) + 0.3)
        _draw_vertical_lines(axes, x, np.zeros(len(x)), curve.values, curve.color, width)
        return Patch(color=curve.color)
    if curve.style == "area":
        axes.fill_between(x, curve.values, facecolor=to_rgba(curve.color, palette.AREA_OPACITY))
    # A line of one point is invisible.
    line_format = "." if len(x) == 1 else {"dashed": "--", "dots": "."}.get(curve.style, "-")
    width = 1.1 if x[-1] - x[0] < MAX_POINT_COUNT else 0.5
    (line,) = axes.plot(x, curve.values, line_format, color=curve.color, linewidth=width, ms=3)
    line.set_zorder(2.5 - 0.001 * len(axes.lines))  # The first curve is the most important.
    return line


def _draw_markers(axes: Axes, markers: Markers, x: FloatArray) -> Artist:
    has_marker = ~np.isnan(markers.values)
    is_prominent = bool(has_marker.sum() <= geometry.MAX_PROMINENT_MARKER_COUNT)
    return axes.scatter(
        x[has_marker],
        markers.values[has_marker],
        40 if is_prominent else 14,
        markers.color,
        marker=MARKER_SYMBOLS[markers.style],
        edgecolors="white",
        linewidths=0.3 * is_prominent,
        zorder=3 if is_prominent else 2.55,
    )


def _draw_candles(axes: Axes, candles: Candles, x: FloatArray) -> Artist:
    has_bar = ~np.isnan(candles.close)
    is_zoomed_in = has_bar.sum() <= geometry.MAX_CANDLE_COUNT
    color = palette.BLACK if is_zoomed_in else palette.WICK_COLOR
    _draw_vertical_lines(axes, x, candles.low, candles.high, color, 0.7)
    if not is_zoomed_in:
        points = has_bar | (not candles.is_connected)
        (line,) = axes.plot(x[points], candles.close[points], palette.BLACK, lw=0.9, zorder=2.6)
        return line
    x, close, open_ = x[has_bar], candles.close[has_bar], candles.open[has_bar]
    half_width = 0.32 * np.median(np.diff(x)) if len(x) > 1 else 0.32
    # Hollow and filled bodies need no color, so they print well.
    fills = np.where(close >= open_, "white", palette.BLACK).tolist()
    left, right = x - half_width, x + half_width
    corners = np.array([[left, left, right, right], [open_, close, close, open_]]).T
    bodies = PolyCollection([*corners], facecolors=fills, edgecolors=color, lw=0.7, zorder=2.6)
    axes.add_collection(bodies, autolim=False)
    return Patch(facecolor="white", edgecolor=palette.BLACK, linewidth=0.7)


def _draw_vertical_lines(
    axes: Axes, x: FloatArray, bottom: FloatArray, top: FloatArray, color: str, width: float
) -> None:
    """Draw one path with gaps. `vlines` creates a path for each line, which is far slower."""
    vertices = np.c_[x, bottom, x, top, np.full((len(x), 2), np.nan)].reshape(-1, 2)
    axes.add_collection(LineCollection([vertices], colors=color, linewidths=width), autolim=False)


def _draw_shading(axes: Axes, shading: Shading, start: int, stop: int) -> Artist:
    """Draw an image of one row. Of many bars, each pixel has a bucket's shaded fraction."""
    buckets = split_into_buckets(shading.values[start:stop], MAX_POINT_COUNT)
    color = to_rgba(shading.color, palette.SHADING_OPACITY)
    axes.imshow(
        buckets.mean(axis=1)[None],
        LinearSegmentedColormap.from_list("shading", [to_rgba(color, 0), color]),
        Normalize(0, 1),
        aspect="auto",
        interpolation_stage="data",
        extent=(start - 0.5, stop - 0.5, 0, 1),
        transform=axes.get_xaxis_transform(),
    )
    return Patch(facecolor=color)
