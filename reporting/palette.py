"""Okabe and Ito's colors, which stay distinct for color-blind readers, and a diverging scale."""

from typing import cast

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib import colors

from btpinball.reporting.specification import HeatMap

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY_BLUE = SERIES_COLORS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
BLACK, DARK_GRAY, GRAY, GRID_COLOR = "#1F2933", "#52606D", "#8A949E", "#ECEFF2"
WICK_COLOR = "#B4BBC2"  # of the range of each bar, behind a line of closes
RANGE_COLOR = "#E2E5E9"
BAND_OPACITY, SHADING_OPACITY, AREA_OPACITY = 0.22, 0.2, 0.2

# Orange through white to blue, all light enough for black text.
_DIVERGING_RGB = np.array([[232, 131, 58], [248, 248, 246], [74, 155, 212]])
_ABSENT_RGB = (221, 224, 228)


def get_series_color(index: int) -> str:
    return SERIES_COLORS[index % len(SERIES_COLORS)]


def convert_to_hex_color(color: object) -> str | None:
    """Return a matplotlib color as #rrggbb, or None for anything else."""
    if color is None or not colors.is_color_like(color):
        return None
    return colors.to_hex(cast(str, color))


def compute_diverging_colors(heat_map: HeatMap) -> NDArray[np.uint8]:
    """Return each cell's RGB: blue is better than the center, orange is worse, and gray is NaN."""
    offsets = np.where(np.isfinite(heat_map.values), heat_map.values - heat_map.center, 0)
    offsets *= -1 if heat_map.is_lower_better else 1
    positions = offsets / (heat_map.extent or np.abs(offsets).max(initial=0) or 1)
    channels = [np.interp(positions, [-1, 0, 1], channel) for channel in _DIVERGING_RGB.T]
    rgb: NDArray[np.uint8] = np.stack(channels, axis=-1).round().astype(np.uint8)
    rgb[np.isnan(heat_map.values)] = _ABSENT_RGB
    return rgb
