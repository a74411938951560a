"""The panels that several reports have in common."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.reporting.model import (
    Band,
    Candles,
    Curve,
    HoverValues,
    Layer,
    Shading,
    Subplot,
)
from btpinball.reporting.palette import BLACK, BLUE, GRAY, GREEN, ORANGE, SKY_BLUE, VERMILION
from btpinball.scoring.rank import HIGH_RANK, LOW_RANK, RANK_GUIDES

PRICE_PANEL_HEIGHT = 2.2


def build_price_panel(title: str, bars: pd.DataFrame, actual: str = "close") -> Subplot:
    """Return candles if `actual` is the close and `bars` has every price, or else a line."""
    layer: Layer = Curve(actual, bars[actual].to_numpy(float), BLACK)
    prices = bars.reindex(columns=list(PRICE_COLUMNS))
    if actual == "close" and prices.notna().any().all():
        layer = Candles("price", *prices.to_numpy(float).T)
    return Subplot(title, [layer], height=PRICE_PANEL_HEIGHT)


def build_loss_panel(is_relative: bool, unit: str = "price") -> Subplot:
    title = f"loss (% of {unit})" if is_relative else f"loss ({unit} units)"
    return Subplot(title, is_percent=is_relative, height=1.2)


def build_rank_panel() -> Subplot:
    return Subplot("rank", guides=RANK_GUIDES, is_percent=True, height=0.8, limits=(-0.04, 1.04))


def build_rank_band(band: Sequence[FloatArray]) -> Band:
    lower, median, upper = band
    label = f"usual range: rank {LOW_RANK:.0%} to {HIGH_RANK:.0%}"
    return Band(label, lower, median, upper, GRAY)


def add_high_rank_shading(price_panel: Subplot, rank_panel: Subplot, ranks: FloatArray) -> None:
    """Shade both panels where the rank is above its upper guide line."""
    is_high = (ranks > HIGH_RANK).astype(float)
    price_panel.layers.append(Shading(f"high loss: rank above {HIGH_RANK:.0%}", is_high, ORANGE))
    rank_panel.layers.append(Shading("", is_high, ORANGE))


def add_contributions(loss_panel: Subplot, bar_losses: FloatArray, shares: FloatArray) -> None:
    loss_panel.layers += [
        HoverValues("this bar's own loss", bar_losses, loss_panel.is_percent),
        HoverValues("its share of the window's loss", shares, is_percent=True),
    ]


def build_equity_panel(times: pd.Index, equity_curves: pd.DataFrame) -> Subplot:
    """Return the panel of `equity_curves`. The first is the subject, and the last buy-and-hold."""
    panel, colors = Subplot("equity", height=1.3), cycle((ORANGE, SKY_BLUE, GREEN))
    for index, (label, equity) in enumerate(equity_curves.items()):
        curve = Curve(str(label), align_values(equity, times), GRAY if index else BLUE)
        if 0 < index < len(equity_curves.columns) - 1:
            curve.color, curve.style = next(colors), "dashed"
        panel.layers.append(curve)
    return panel


def build_drawdown_panel(times: pd.Index, drawdown: pd.Series[float]) -> Subplot:
    curve = Curve("drawdown", -align_values(drawdown, times), VERMILION, "area")
    return Subplot("drawdown", [curve], is_percent=True, height=0.6)


def scatter_values(values: ArrayLike, indexes: ArrayLike, bar_count: int) -> FloatArray:
    """Return an array with `values` at `indexes`, and NaN on the other bars."""
    array = np.full(bar_count, np.nan)
    array[np.asarray(indexes, np.intp)] = values
    return array


def align_values(values: pd.Series[float], times: pd.Index) -> FloatArray:
    """Return the latest of `values` at each of `times`."""
    values = values[~values.index.duplicated(keep="last")]
    return np.asarray(values.reindex(times, method="ffill"), dtype=float)
