"""A finished strategy's feeds and plotted indicators, as arrays on one time axis."""

import warnings
from dataclasses import dataclass, field
from typing import Literal

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.alignment import join_as_of
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError
from btpinball.engine.adapter.inputs import copy_values, get_feed, is_feed
from btpinball.engine.adapter.introspection import (
    get_feed_name,
    get_label_values,
    get_line_style,
    get_owner,
    get_stock_guide_lines,
)
from btpinball.engine.adapter.study import Study
from btpinball.engine.feed.aliases import Feed, Indicator, Line, Strategy
from btpinball.engine.feed.sources import get_symbol
from btpinball.engine.feed_times import convert_to_feed_times
from btpinball.engine.recording import (
    get_orders,
)
from btpinball.indicators.coverage import Coverage
from btpinball.indicators.forecast_study import ForecastStudy
from btpinball.indicators.history_study import HistoryStudy
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.loss import RollingLoss
from btpinball.scoring.rank import RANK_GUIDES

BAND_LINE_NAMES = ("lower", "median", "upper")

type LineStyle = Literal["solid", "dashed", "bars", "dots"]
type Scale = Literal["loss", "relative loss", "rank", "coverage", "other"]


@dataclass
class LineSnapshot:
    name: str
    values: FloatArray
    style: LineStyle = "solid"
    color: object = None  # as `plotlines` gives it
    has_previous_color: bool = False


@dataclass
class IndicatorSnapshot:
    """An indicator, and the others that are plotted over it."""

    label: str
    lines: list[LineSnapshot]
    scale: Scale = "other"
    band: list[FloatArray] | None = None  # lower, median and upper, which are not in `lines`
    guides: list[float] = field(default_factory=list)
    is_above_price: bool = False
    overlays: list[IndicatorSnapshot] = field(default_factory=list)
    # Of a loss: each bar's own, its share of the window, and the band that a rank of it implies.
    bar_losses: FloatArray | None = None
    window_shares: FloatArray | None = None
    rank_band: list[FloatArray] | None = None
    ranked_loss: str | None = None  # of a rank: the label of the loss


@dataclass
class FeedSnapshot:
    name: str
    bars: pd.DataFrame  # NaN where only another feed has a bar
    fills: pd.DataFrame  # index (a position in `times`), size and price
    overlays: list[IndicatorSnapshot] = field(default_factory=list)
    indicators: list[IndicatorSnapshot] = field(default_factory=list)


@dataclass
class StrategySnapshot:
    times: pd.DatetimeIndex  # of every feed's bars
    feeds: list[FeedSnapshot]


def take_snapshot(strategy: Strategy) -> StrategySnapshot:
    """Copy what a chart of the finished `strategy` shows."""
    if strategy.cerebro.p.exactbars > 0:
        raise ParameterError(
            t"{Parameter('exactbars', 1)} keeps no bars to draw: run with exactbars=0 or -1"
        )
    if not any(map(len, strategy.datas)):
        raise DataError("there is nothing to draw: the strategy's feeds gave no bars")
    builder = _SnapshotBuilder(strategy)
    for indicator in strategy.getindicators():
        if _is_plotted(indicator):
            builder.add_indicator(indicator)
    return StrategySnapshot(
        builder.times,
        [builder.feeds[id(feed)] for feed in strategy.datas if feed.plotinfo.plot],
    )


class _SnapshotBuilder:
    def __init__(self, strategy: Strategy) -> None:
        self.feed_days = {id(x): copy_values(x.datetime)[: len(x)] for x in strategy.datas}
        self.days = np.unique(np.concatenate(list(self.feed_days.values())))
        self.times = convert_to_feed_times(self.days, strategy.data)
        self.fills = get_orders(strategy).dropna(subset="fill_time").sort_values("fill_time")
        self.has_several_feeds = len(strategy.datas) > 1
        self.feeds = {id(feed): self._copy_feed(feed) for feed in strategy.datas}
        # The owner of the panel that shows each indicator, and each indicator's own snapshot.
        self.hosts: dict[object, FeedSnapshot | IndicatorSnapshot] = {}
        self.snapshots: dict[object, IndicatorSnapshot] = {}

    def add_indicator(self, indicator: Indicator) -> FeedSnapshot | IndicatorSnapshot:
        """Add `indicator` if it is new, and return the owner of its panel."""
        if (key := _get_key(indicator)) in self.hosts:
            return self.hosts[key]
        host = self._find_host(indicator)
        snapshot = self.snapshots[key] = self._copy_indicator(indicator)
        if isinstance(indicator, LossRank):
            self._add_ranked_loss(indicator, snapshot)
        elif host is None and isinstance(indicator, HistoryStudy | ForecastStudy):
            # These mean little without their input.
            values = self._align_line(indicator.source_lines[-1])
            snapshot.overlays.append(IndicatorSnapshot("input", [LineSnapshot("input", values)]))
        if host is None:
            self.feeds[id(get_feed(indicator))].indicators.append(host := snapshot)
        else:
            host.overlays.append(snapshot)
        self.hosts[key] = host
        return host

    def _find_host(self, indicator: Indicator) -> FeedSnapshot | IndicatorSnapshot | None:
        """Return the owner of the panel that `plotinfo` names, or None for a panel of its own."""
        master = indicator.plotinfo.plotmaster
        if master is None and isinstance(indicator, HistoryStudy):
            master = None if isinstance(indicator, LossRank) else _find_loss(indicator)
        elif master is None and not indicator.plotinfo.subplot:
            master = _find_scale_source(indicator)
        if is_feed(master):
            return self.feeds.get(id(master))
        if isinstance(master, bt.Indicator) and master is not indicator:
            return self.add_indicator(master)
        return None

    def _add_ranked_loss(self, rank: LossRank, snapshot: IndicatorSnapshot) -> None:
        if (loss := _find_loss(rank)) is None:
            return
        snapshot.ranked_loss = loss.plotlabel()
        if _is_plotted(loss):
            self.add_indicator(loss)
            quantiles = RollingQuantiles(rank.p.history, RANK_GUIDES)
            band = [self._align(x, get_feed(loss)) for x in quantiles.whole(copy_values(loss.line))]
            self.snapshots[_get_key(loss)].rank_band = band

    def _copy_feed(self, feed: Feed) -> FeedSnapshot:
        days = self.feed_days[id(feed)]
        prices = np.full((len(PRICE_COLUMNS), len(self.days)), np.nan)
        prices[:, self.days.searchsorted(days)] = [
            copy_values(getattr(feed, name))[: len(days)] for name in PRICE_COLUMNS
        ]
        fills = self.fills[self.fills["symbol"] == get_symbol(feed)]
        indexes = np.minimum(self.times.searchsorted(fills["fill_time"]), len(self.times) - 1)
        return FeedSnapshot(
            get_symbol(feed) if self.has_several_feeds else get_feed_name(feed),
            pd.DataFrame(prices.T, columns=list(PRICE_COLUMNS), copy=False),
            pd.DataFrame(
                {"index": indexes, "size": fills["fill_size"], "price": fills["fill_price"]}
            ),
        )

    def _copy_indicator(self, indicator: Indicator) -> IndicatorSnapshot:
        plotinfo, feed = indicator.plotinfo, get_feed(indicator)
        snapshot = IndicatorSnapshot(
            _get_label(indicator),
            [],
            _get_scale(indicator),
            guides=_get_guides(indicator),
            is_above_price=bool(plotinfo.plotabove),
        )
        names = indicator.lines.getlinealiases()
        if isinstance(indicator, Study) and names[:3] == BAND_LINE_NAMES:
            snapshot.band = [self._align_line(line) for line in list(indicator.lines)[:3]]
        for index, name in list(enumerate(names))[len(snapshot.band or []) :]:
            if not (style := get_line_style(indicator, index)).get("_plotskip"):
                values = self._align(copy_values(indicator.lines[index]), feed)
                snapshot.lines.append(
                    LineSnapshot(
                        str(style.get("_name") or name),
                        values,
                        _get_line_style(style),
                        style.get("color"),
                        bool(style.get("_samecolor")),
                    )
                )
        if isinstance(indicator, QuantileLoss):
            snapshot.bar_losses, snapshot.window_shares = self._compute_contributions(indicator)
        return snapshot

    def _compute_contributions(self, loss: QuantileLoss) -> tuple[FloatArray, FloatArray]:
        feed = get_feed(loss)
        indexes = self.days.searchsorted(self.feed_days[id(feed)])
        inputs = [self._align_line(line)[indexes] for line in loss.source_lines[:2]]
        calculation = RollingLoss(1, loss.p.quantile, loss.p.relative, loss.p.missing)
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the run issued it
            (losses,) = calculation.whole(*inputs)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = losses / pd.Series(losses).rolling(loss.p.length, 1).sum().to_numpy()
        shares[np.isnan(self._align_line(loss.line)[indexes])] = np.nan
        return self._align(losses, feed), self._align(shares, feed)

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


def _is_plotted(indicator: Indicator) -> bool:
    plotinfo = getattr(indicator, "plotinfo", None)  # arithmetic on lines has none
    return plotinfo is not None and plotinfo.plot and not plotinfo.plotskip


def _get_key(indicator: Indicator) -> object:
    """Return a key that equal losses share: `LossBands()` and `LossRank()` each create one."""
    if type(indicator) is QuantileLoss and isinstance(get_owner(indicator), HistoryStudy):
        return indicator.plotlabel(), id(get_feed(indicator))
    return id(indicator)


def _get_label(indicator: Indicator) -> str:
    """Return `plotlabel()`, with only the numbers among a stock indicator's parameters."""
    if isinstance(indicator, Study):
        return str(indicator.plotlabel())
    if isinstance(indicator, bt.MultiCoupler):  # which has a generated name
        return _get_label(indicator.data)
    numbers = [f"{x:g}" for x in get_label_values(indicator) if type(x) in (int, float)]
    name = str(indicator.plotinfo.plotname or type(indicator).__name__)
    return f"{name} ({', '.join(numbers)})" if numbers else name


def _get_guides(indicator: Indicator) -> list[float]:
    if isinstance(indicator, Study):
        return indicator.get_guide_lines()
    return get_stock_guide_lines(indicator)


def _get_scale(indicator: Indicator) -> Scale:
    if isinstance(indicator, QuantileLoss):
        return "relative loss" if indicator.p.relative else "loss"
    if isinstance(indicator, LossRank):
        return "rank"
    return "coverage" if isinstance(indicator, Coverage) else "other"


def _get_line_style(style: dict[str, object]) -> LineStyle:
    line_style = style.get("ls", style.get("linestyle", "-"))
    if style.get("_method") == "bar":
        return "bars"
    if style.get("marker") and line_style in ("", "None", "none"):
        return "dots"
    return "solid" if line_style in ("-", "solid") else "dashed"


def _find_loss(study: HistoryStudy) -> QuantileLoss | None:
    line = study.source_lines[0]
    loss = get_owner(line)
    return loss if isinstance(loss, QuantileLoss) and line is loss.lines[0] else None


def _find_scale_source(indicator: Indicator) -> Feed | Indicator | None:
    """Return the feed or the plotted indicator whose scale an overlay has, if there is one."""
    feed = get_feed(indicator)
    if isinstance(indicator, Study) or indicator.plotinfo.plotforce:
        return feed
    line = indicator.data.lines[0]
    if isinstance(owner := get_owner(line), bt.Indicator) and _is_plotted(owner):
        return owner
    # An average of the volume, or of a difference of prices, would flatten the price.
    closes, median = pd.Series(copy_values(feed.close)), pd.Series(copy_values(line)).median()
    is_price = any(line is getattr(feed, name) for name in PRICE_COLUMNS)
    return feed if is_price or closes.min() <= median <= closes.max() else None
