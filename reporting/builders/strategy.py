"""The chart of a finished strategy: each feed with its fills and indicators, on one time axis."""

import warnings
from collections.abc import Iterator
from itertools import cycle

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.alignment import join_as_of
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError
from btpinball.data.prices import DEFAULT_SYMBOL
from btpinball.engine.adapter.inputs import copy_values, get_feed
from btpinball.engine.adapter.introspection import get_feed_name, get_line_style, get_owner
from btpinball.engine.adapter.study import Study
from btpinball.engine.feed.aliases import Feed, Indicator, Line, Strategy
from btpinball.engine.feed.sources import get_symbol
from btpinball.engine.feed_times import convert_to_feed_times
from btpinball.engine.recording import get_orders
from btpinball.indicators.coverage import Coverage
from btpinball.indicators.forecast_study import ForecastStudy
from btpinball.indicators.history_study import HistoryStudy
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.reporting import palette
from btpinball.reporting.builders import panels, plot_settings
from btpinball.reporting.model import Band, Candles, Curve, Markers, Shading, Subplot, TimeChart
from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.loss import RollingLoss
from btpinball.scoring.rank import RANK_GUIDES

MAX_FULL_HEIGHT_FEEDS = 3
MAX_FILLS_PER_BAR = 4  # Of buys, and of sells.
BAND_LINE_NAMES = ("lower", "median", "upper")
# Buys and sells have the other two colors.
PRICE_OVERLAY_COLORS = (palette.PURPLE, palette.GREEN, palette.SKY_BLUE, palette.ORANGE)


class StrategyChart:
    """The panels of a strategy's feeds and plotted indicators. `times` has every feed's bars."""

    def __init__(self, strategy: Strategy) -> None:
        if strategy.cerebro.p.exactbars > 0:
            raise ParameterError(
                t"{Parameter('exactbars', 1)} keeps no bars to draw: run with exactbars=0 or -1"
            )
        if not any(map(len, strategy.datas)):
            raise DataError("there is nothing to draw: the strategy's feeds gave no bars")
        self.feeds: list[Feed] = strategy.datas
        self.feed_days = {id(feed): copy_values(feed.datetime)[: len(feed)] for feed in self.feeds}
        self.days = np.unique(np.concatenate(list(self.feed_days.values())))
        self.times = convert_to_feed_times(self.days, strategy.data)
        self.colors: dict[int, Iterator[str]] = {}  # The unused colors, by the id of a panel.
        # The panel that shows each feed and each indicator, by `_get_key`.
        self.hosts: dict[object, Subplot] = {id(x): self._build_price_panel(x) for x in self.feeds}
        self.panels_by_feed = {id(feed): [self.hosts[id(feed)]] for feed in self.feeds}
        indicators = list(filter(plot_settings.is_plotted, strategy.getindicators()))
        for indicator in indicators:
            self._add_indicator(indicator)
        orders = get_orders(strategy).dropna(subset="fill_time")
        for feed in self.feeds:
            self._add_fills(self.hosts[id(feed)], orders[orders["symbol"] == get_symbol(feed)])
        for rank in (indicator for indicator in indicators if isinstance(indicator, LossRank)):
            self._add_rank_context(rank)

    def build_timeline(self, account_panels: list[Subplot]) -> TimeChart:
        """Return each feed's panels and `account_panels`, which come first among many feeds."""
        plotted_feeds = [feed for feed in self.feeds if feed.plotinfo.plot]
        feed_panels = [panel for x in plotted_feeds for panel in self.panels_by_feed[id(x)]]
        if not feed_panels and not account_panels:
            raise DataError("there is nothing to draw: every feed has plot=False")
        if len(plotted_feeds) <= MAX_FULL_HEIGHT_FEEDS:
            return TimeChart(self.times, feed_panels + account_panels)
        for panel in feed_panels:
            panel.height = min(panel.height, 1.2)
        return TimeChart(self.times, account_panels[::-1] + feed_panels)

    def _build_price_panel(self, feed: Feed) -> Subplot:
        days, has_other_feeds = self.feed_days[id(feed)], len(self.feeds) > 1
        name = get_symbol(feed) if has_other_feeds else get_feed_name(feed)
        name = "" if name == DEFAULT_SYMBOL else name
        prices = np.full((len(PRICE_COLUMNS), len(self.days)), np.nan)
        prices[:, self.days.searchsorted(days)] = [
            copy_values(getattr(feed, column))[: len(days)] for column in PRICE_COLUMNS
        ]
        bars = pd.DataFrame(prices.T, columns=list(PRICE_COLUMNS), copy=False)
        panel = panels.build_price_panel(name or "price", bars)
        panel.group, self.colors[id(panel)] = name, cycle(PRICE_OVERLAY_COLORS)
        match panel.layers[0]:  # The line of closes must cross the other feeds' bars.
            case Candles() as candles:
                candles.is_connected = has_other_feeds
            case Curve() as line if has_other_feeds:
                line.values = bars["close"].ffill(limit_area="inside").to_numpy()
        return panel

    def _add_fills(self, panel: Subplot, orders: pd.DataFrame) -> None:
        """Add a layer for each bar's first buy, one for its second, and so on; then the sells."""
        for side, color, style, fills in (
            ("buy", palette.BLUE, "up", orders[orders["fill_size"] > 0]),
            ("sell", palette.VERMILION, "down", orders[orders["fill_size"] < 0]),
        ):
            indexes = self.times.searchsorted(fills["fill_time"]).clip(max=len(self.times) - 1)
            ordinals = fills.groupby(indexes).cumcount().to_numpy()
            for is_selected in (ordinals == x for x in np.unique(ordinals)[:MAX_FILLS_PER_BAR]):
                prices = fills["fill_price"][is_selected]
                values = panels.scatter_values(prices, indexes[is_selected], len(self.times))
                panel.layers.append(Markers(side, values, color, style))

    def _add_indicator(self, indicator: Indicator) -> Subplot:
        """Add `indicator` if it is new, and return the panel that shows it."""
        if (key := _get_key(indicator)) in self.hosts:
            return self.hosts[key]
        label, master = (
            plot_settings.get_label(indicator),
            plot_settings.find_plot_master(indicator),
        )
        loss = plot_settings.find_input_loss(indicator) if isinstance(indicator, LossRank) else None
        if loss is not None:
            label += f" of {loss.plotlabel()}"
            if plot_settings.is_plotted(loss):
                self._add_indicator(loss)
        is_indicator = isinstance(master, bt.Indicator)
        host = self._add_indicator(master) if is_indicator else self.hosts.get(id(master))
        panel = self.hosts[key] = host or self._add_panel(indicator, label)
        self._add_lines(panel, indicator, label)
        if host is None and isinstance(indicator, QuantileLoss):
            self._add_contributions(panel, indicator)
        is_study = isinstance(indicator, HistoryStudy | ForecastStudy)
        if host is None and is_study and not isinstance(indicator, LossRank):
            # Such a study means little without its input.
            values = self._align_line(indicator.source_lines[-1])
            panel.layers.append(Curve("input", values, next(self.colors[id(panel)])))
        return panel

    def _add_panel(self, indicator: Indicator, label: str) -> Subplot:
        if isinstance(indicator, QuantileLoss):
            panel = panels.build_loss_panel(indicator.p.relative)
        elif isinstance(indicator, LossRank):
            panel = panels.build_rank_panel()
        elif isinstance(indicator, Coverage):
            panel = Subplot("coverage", is_percent=True)
        else:
            panel = Subplot(label.partition(" (")[0])
        panel.guides = panel.guides or plot_settings.get_guides(indicator)
        siblings = self.panels_by_feed[id(get_feed(indicator))]
        panel.group, self.colors[id(panel)] = siblings[0].group, cycle(palette.SERIES_COLORS)
        if len(self.feeds) > 1:
            panel.title = f"{panel.group}: {panel.title}"
        siblings.insert(0 if indicator.plotinfo.plotabove else len(siblings), panel)
        return panel

    def _add_lines(self, panel: Subplot, indicator: Indicator, label: str) -> None:
        """Add the indicator's lines. The first is labelled `label`, and the others by name."""
        names, first_index, color = indicator.lines.getlinealiases(), 0, None
        arrays = [self._align(copy_values(x), get_feed(indicator)) for x in indicator.lines]
        if isinstance(indicator, Study) and names[:3] == BAND_LINE_NAMES:
            panel.layers.append(Band(label, arrays[0], arrays[1], arrays[2], palette.GRAY))
            label, first_index = "", 3
        for index in range(first_index, len(names)):
            if (style := get_line_style(indicator, index)).get("_plotskip"):
                continue
            if color is None or not style.get("_samecolor"):
                color = palette.convert_to_hex_color(style.get("color"))
                color = color or next(self.colors[id(panel)])
            name, label = label or str(style.get("_name") or names[index]), ""
            curve_style = plot_settings.get_curve_style(style)
            panel.layers.append(Curve(name, arrays[index], color, curve_style))

    def _add_rank_context(self, rank: LossRank) -> None:
        """Shade the price where the rank is high, and draw the usual range around its loss."""
        if (loss := plot_settings.find_input_loss(rank)) is None:
            return
        price_panel, loss_panel = self.hosts[id(get_feed(rank))], self.hosts.get(_get_key(loss))
        if not any(isinstance(layer, Shading) for layer in price_panel.layers):
            ranks = self._align_line(rank.lines[0])
            panels.add_high_rank_shading(price_panel, self.hosts[id(rank)], ranks)
        if loss_panel is not None and not any(isinstance(x, Band) for x in loss_panel.layers):
            band = RollingQuantiles(rank.p.history, RANK_GUIDES).whole(copy_values(loss.line))
            aligned_band = [self._align(values, get_feed(loss)) for values in band]
            loss_panel.layers.append(panels.build_rank_band(aligned_band))

    def _add_contributions(self, panel: Subplot, loss: QuantileLoss) -> None:
        """Add each bar's own loss, and its share of the window, to the tooltip."""
        feed = get_feed(loss)
        indexes = self.days.searchsorted(self.feed_days[id(feed)])
        inputs = [self._align_line(line)[indexes] for line in loss.source_lines[:2]]
        calculation = RollingLoss(1, loss.p.quantile, loss.p.relative, loss.p.missing)
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # The run issued it.
            (losses,) = calculation.whole(*inputs)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = losses / pd.Series(losses).rolling(loss.p.length, 1).sum().to_numpy()
        shares[np.isnan(self._align_line(loss.line)[indexes])] = np.nan
        panels.add_contributions(panel, self._align(losses, feed), self._align(shares, feed))

    def _align_line(self, line: Line | float) -> FloatArray:
        if isinstance(line, float):
            return np.full(len(self.days), line)
        return self._align(copy_values(line), get_feed(line))

    def _align(self, values: FloatArray, feed: Feed) -> FloatArray:
        """Return the latest of `values`, which follow the bars of `feed`, at each time."""
        days = self.feed_days[id(feed)]
        # With exactbars=-1, an inner indicator keeps only its last values.
        padding = np.full(max(len(days) - len(values), 0), np.nan)
        return join_as_of(np.concatenate([padding, values]), days, self.days)


def _get_key(indicator: Indicator) -> object:
    """Return a key that equal losses share: `LossBands()` and `LossRank()` each create one."""
    if type(indicator) is QuantileLoss and isinstance(get_owner(indicator), HistoryStudy):
        return indicator.plotlabel(), id(get_feed(indicator))
    return id(indicator)
