"""How an indicator asks to be drawn, through `plotinfo` and `plotlines`."""

from collections.abc import Mapping

import backtrader as bt
import pandas as pd

from btpinball.core.columns import PRICE_COLUMNS
from btpinball.engine.adapter.inputs import copy_values, get_feed
from btpinball.engine.adapter.introspection import (
    get_label_values,
    get_owner,
    get_stock_guide_lines,
)
from btpinball.engine.adapter.study import Study
from btpinball.engine.feed.aliases import Feed, Indicator
from btpinball.indicators.history_study import HistoryStudy
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.reporting.model import CurveStyle


def find_plot_master(indicator: Indicator) -> Feed | Indicator | None:
    """Return the feed or the indicator in whose panel `indicator` belongs, if there is one."""
    if (master := indicator.plotinfo.plotmaster) is not None:
        return None if master is indicator else master
    if isinstance(indicator, HistoryStudy):
        return None if isinstance(indicator, LossRank) else find_input_loss(indicator)
    return None if indicator.plotinfo.subplot else _find_scale_source(indicator)


def is_plotted(indicator: Indicator) -> bool:
    plotinfo = getattr(indicator, "plotinfo", None)  # Arithmetic on lines has none.
    return plotinfo is not None and plotinfo.plot and not plotinfo.plotskip


def get_label(indicator: Indicator) -> str:
    """Return `plotlabel()`, with only the numbers among a stock indicator's parameters."""
    if isinstance(indicator, Study):
        return str(indicator.plotlabel())
    if isinstance(indicator, bt.MultiCoupler):  # Its own name is generated.
        return get_label(indicator.data)
    numbers = [f"{x:g}" for x in get_label_values(indicator) if type(x) in (int, float)]
    name = str(indicator.plotinfo.plotname or type(indicator).__name__)
    return f"{name} ({', '.join(numbers)})" if numbers else name


def get_guides(indicator: Indicator) -> list[float]:
    if isinstance(indicator, Study):
        return indicator.get_guide_lines()
    return get_stock_guide_lines(indicator)


def get_curve_style(style: Mapping[str, object]) -> CurveStyle:
    line_style = style.get("ls", style.get("linestyle", "-"))
    if style.get("_method") == "bar":
        return "bars"
    if style.get("marker") and line_style in ("", "None", "none"):
        return "dots"
    return "solid" if line_style in ("-", "solid") else "dashed"


def find_input_loss(study: HistoryStudy) -> QuantileLoss | None:
    line = study.source_lines[0]
    loss = get_owner(line)
    return loss if isinstance(loss, QuantileLoss) and line is loss.lines[0] else None


def _find_scale_source(indicator: Indicator) -> Feed | Indicator | None:
    """Return the feed or the plotted indicator whose scale an overlay has, if there is one."""
    feed = get_feed(indicator)
    if isinstance(indicator, Study) or indicator.plotinfo.plotforce:
        return feed
    line = indicator.data.lines[0]
    if isinstance(owner := get_owner(line), bt.Indicator) and is_plotted(owner):
        return owner
    # An average of the volume, or of a difference of prices, would flatten the price.
    closes, median = pd.Series(copy_values(feed.close)), pd.Series(copy_values(line)).median()
    is_price = any(line is getattr(feed, name) for name in PRICE_COLUMNS)
    return feed if is_price or closes.min() <= median <= closes.max() else None
