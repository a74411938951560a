"""The chart of a finished strategy: each feed with its fills and indicators."""

from collections.abc import Iterator
from itertools import cycle

from btpinball.core.errors import DataError
from btpinball.data.prices import DEFAULT_SYMBOL
from btpinball.reporting.builders.panels import (
    add_high_rank_shading,
    build_contribution_values,
    build_loss_panel,
    build_price_panel,
    build_rank_band,
    build_rank_panel,
    scatter_values,
)
from btpinball.reporting.model import (
    Band,
    Candles,
    Curve,
    Markers,
    Panel,
    Shading,
    Timeline,
)
from btpinball.reporting.palette import (
    BLUE,
    GRAY,
    GREEN,
    ORANGE,
    PURPLE,
    SERIES_COLORS,
    SKY_BLUE,
    VERMILION,
    convert_to_hex_color,
)
from btpinball.reporting.snapshot import FeedSnapshot, IndicatorSnapshot, StrategySnapshot

MAX_FULL_HEIGHT_FEEDS = 3
MAX_FILLS_PER_BAR = 4  # Of buys, and of sells.
# Buys and sells have the other two colors.
PRICE_OVERLAY_COLORS = (PURPLE, GREEN, SKY_BLUE, ORANGE)


def build_strategy_timeline(snapshot: StrategySnapshot, account_panels: list[Panel]) -> Timeline:
    """Return each feed's panels and `account_panels`, which come first among many feeds."""
    has_many_feeds = len(snapshot.feeds) > MAX_FULL_HEIGHT_FEEDS
    panels = []
    for feed in snapshot.feeds:
        for panel in _build_panels_of_feed(feed, has_other_feeds=len(snapshot.feeds) > 1):
            panel.group = "" if feed.name == DEFAULT_SYMBOL else feed.name
            if has_many_feeds:
                panel.height = min(panel.height, 1.2)
            panels.append(panel)
    if not panels and not account_panels:
        raise DataError("there is nothing to draw: every feed has plot=False")
    panels = account_panels[::-1] + panels if has_many_feeds else panels + account_panels
    return Timeline(snapshot.times, panels)


def _build_panels_of_feed(feed: FeedSnapshot, *, has_other_feeds: bool) -> list[Panel]:
    price = build_price_panel(
        "price" if feed.name in ("", DEFAULT_SYMBOL) else feed.name, feed.bars
    )
    match price.layers[0]:  # The line of closes must cross the other feeds' bars.
        case Candles() as candles:
            candles.is_connected = has_other_feeds
        case Curve() as line if has_other_feeds:
            line.values = feed.bars["close"].ffill(limit_area="inside").to_numpy()
    colors = cycle(PRICE_OVERLAY_COLORS)
    for overlay in feed.overlays:
        _add_indicator(price, overlay, colors)
    price.layers += _build_fill_markers(feed)
    panels = [price]
    for indicator in feed.indicators:
        panel = _build_indicator_panel(indicator)
        if has_other_feeds:
            panel.title = f"{feed.name}: {panel.title}"
        is_shaded = any(isinstance(layer, Shading) for layer in price.layers)
        if indicator.ranked_loss is not None and indicator.lines and not is_shaded:
            add_high_rank_shading(price, panel, indicator.lines[0].values)
        panels.insert(0 if indicator.is_above_price else len(panels), panel)
    return panels


def _build_fill_markers(feed: FeedSnapshot) -> Iterator[Markers]:
    """Yield a layer for each bar's first buy, one for its second, and so on; likewise for sells."""
    for is_buy, fills in reversed(list(feed.fills.groupby(feed.fills["size"] > 0))):
        for ordinal, rows in fills.groupby(fills.groupby("index").cumcount()):
            if ordinal in range(MAX_FILLS_PER_BAR):
                prices = scatter_values(rows["price"], rows["index"], len(feed.bars))
                yield (
                    Markers("buy", prices, BLUE, "up")
                    if is_buy
                    else Markers("sell", prices, VERMILION, "down")
                )


def _build_indicator_panel(indicator: IndicatorSnapshot) -> Panel:
    match indicator.scale:
        case "rank":
            panel = build_rank_panel()
        case "loss" | "relative loss":
            panel = build_loss_panel(indicator.scale == "relative loss")
            panel.guides = indicator.guides
        case "coverage":
            panel = Panel("coverage", guides=indicator.guides, is_percent=True)
        case "other":
            panel = Panel(indicator.label.partition(" (")[0], guides=indicator.guides)
    colors = cycle(SERIES_COLORS)
    for item in [indicator, *indicator.overlays]:
        _add_indicator(panel, item, colors)
    if indicator.rank_band and not any(isinstance(layer, Band) for layer in panel.layers):
        panel.layers.append(build_rank_band(indicator.rank_band))
    if indicator.bar_losses is not None and indicator.window_shares is not None:
        panel.layers += build_contribution_values(
            indicator.bar_losses, indicator.window_shares, panel.is_percent
        )
    return panel


def _add_indicator(panel: Panel, indicator: IndicatorSnapshot, colors: Iterator[str]) -> None:
    label, color = indicator.label, GRAY
    if indicator.ranked_loss is not None:
        label += f" of {indicator.ranked_loss}"
    if indicator.band is not None:
        lower, median, upper = indicator.band
        panel.layers.append(Band(label, lower, median, upper, GRAY))
    for index, line in enumerate(indicator.lines):
        if not (index and line.has_previous_color):
            color = convert_to_hex_color(line.color) or next(colors)
        is_first = not index and indicator.band is None
        panel.layers.append(Curve(label if is_first else line.name, line.values, color, line.style))
