"""The panels that several reports have in common."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.reporting.palette import BLACK, BLUE, GRAY, ORANGE, SKY_BLUE, VERMILION
from btpinball.reporting.specification import (
    Band,
    Candles,
    Curve,
    HoverValues,
    Layer,
    Panel,
    Shading,
)
from btpinball.scoring.rank import HIGH_RANK, LOW_RANK, RANK_GUIDES

PRICE_PANEL_HEIGHT = 2.2


def build_price_panel(title: str, bars: pd.DataFrame, actual: str = "close") -> Panel:
    """Return candles if `actual` is the close and `bars` has every price, or else a line."""
    layer: Layer = Curve(actual, bars[actual].to_numpy(float), BLACK)
    prices = bars.reindex(columns=list(PRICE_COLUMNS))
    if actual == "close" and prices.notna().any().all():
        layer = Candles("price", *prices.to_numpy(float).T)
    return Panel(title, [layer], height=PRICE_PANEL_HEIGHT)


def build_loss_panel(is_relative: bool, unit: str = "price") -> Panel:
    title = f"loss (% of {unit})" if is_relative else f"loss ({unit} units)"
    return Panel(title, is_percent=is_relative, height=1.2)


def build_rank_panel() -> Panel:
    return Panel("rank", guides=RANK_GUIDES, is_percent=True, height=0.8, limits=(-0.04, 1.04))


def build_rank_band(band: Sequence[FloatArray]) -> Band:
    lower, median, upper = band
    label = f"usual range: rank {LOW_RANK:.0%} to {HIGH_RANK:.0%}"
    return Band(label, lower, median, upper, GRAY)


def add_high_rank_shading(price_panel: Panel, rank_panel: Panel, ranks: FloatArray) -> None:
    """Shade both panels where the rank is above its upper guide line."""
    is_high = (ranks > HIGH_RANK).astype(float)
    price_panel.layers.append(Shading(f"high loss: rank above {HIGH_RANK:.0%}", is_high, ORANGE))
    rank_panel.layers.append(Shading("", is_high, ORANGE))


def build_contribution_values(
    bar_losses: FloatArray, shares: FloatArray, is_relative: bool
) -> list[Layer]:
    return [
        HoverValues("this bar's own loss", bar_losses, is_relative),
        HoverValues("its share of the window's loss", shares, is_percent=True),
    ]


def build_account_panels(
    times: pd.Index, equity_curves: pd.DataFrame, drawdown: pd.Series[float] | None
) -> list[Panel]:
    """Return the drawdown and the equity. The last of several curves is the benchmark."""
    curves: list[Layer] = []
    for index, (label, equity) in enumerate(equity_curves.items()):
        curve = Curve(str(label), align_values(equity, times), BLUE)
        if 0 < index < len(equity_curves.columns) - 1:
            curve.color, curve.style = (SKY_BLUE, ORANGE)[index % 2], "dashed"
        elif index:
            curve.color = GRAY
        curves.append(curve)
    equity_panel = Panel("equity", curves, height=1.3)
    if drawdown is None:
        return [equity_panel]
    drawdown_curve = Curve("drawdown", -align_values(drawdown, times), VERMILION, "area")
    return [Panel("drawdown", [drawdown_curve], is_percent=True, height=0.6), equity_panel]


def align_values(values: pd.Series[float], times: pd.Index) -> FloatArray:
    """Return the latest of `values` at each of `times`."""
    values = values[~values.index.duplicated(keep="last")]
    return np.asarray(values.reindex(times, method="ffill"), dtype=float)
