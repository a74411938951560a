"""Okabe and Ito's colors, which stay distinct for color-blind readers, and a diverging scale."""

from typing import cast

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib import colors

from btpinball.core.arrays import FloatArray
from btpinball.reporting.formatting import format_value
from btpinball.reporting.model import HeatMap, Status

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY_BLUE = SERIES_COLORS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
BLACK, DARK_GRAY, GRAY, GRID_COLOR = "#1F2933", "#52606D", "#8A949E", "#ECEFF2"
WICK_COLOR = "#B4BBC2"  # Each bar's range, behind a line of closes.
RANGE_COLOR = "#E2E5E9"
BAND_OPACITY, SHADING_OPACITY, AREA_OPACITY = 0.22, 0.2, 0.2
# These are dark enough for text on white.
STATUS_COLORS: dict[Status, str] = {
    "good": "#00735A",
    "caution": "#946300",
    "bad": "#C01C28",
    "neutral": BLACK,
}

# Orange through white to blue, all light enough for black text.
_DIVERGING_RGB = np.array([[232, 131, 58], [248, 248, 246], [74, 155, 212]])
_MISSING_RGB = (221, 224, 228)


def convert_to_hex_color(color: object) -> str | None:
    """Return a matplotlib color as #rrggbb, or None for anything else."""
    if color is None or not colors.is_color_like(color):
        return None
    return colors.to_hex(cast(str, color))


def compute_heat_map_colors(heat_map: HeatMap, values: FloatArray) -> NDArray[np.uint8]:
    """Return each value's RGB: blue is better than the center, orange is worse, and gray is NaN."""
    offsets = np.nan_to_num((values - heat_map.center) / (heat_map.extent or 1))
    offsets *= -1 if heat_map.is_lower_better else 1
    channels = [np.interp(offsets, [-1, 0, 1], channel) for channel in _DIVERGING_RGB.T]
    rgb: NDArray[np.uint8] = np.stack(channels, axis=-1).round().astype(np.uint8)
    rgb[np.isnan(values)] = _MISSING_RGB
    return rgb


def compute_color_scale(heat_map: HeatMap) -> tuple[list[str], NDArray[np.uint8]]:
    """Return the labels of the lowest and the highest cell, and the RGB of steps between them."""
    values = heat_map.values[np.isfinite(heat_map.values)]
    low, high = (values.min(), values.max()) if len(values) else (np.nan, np.nan)
    labels = [format_value(value, heat_map.format_spec) for value in (low, high)]
    return labels, compute_heat_map_colors(heat_map, np.linspace(low, high, 16))
