"""Where a strategy's warm-up ends, and runs that stop as soon as that is known."""

from dataclasses import replace
from math import inf

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.engine.execution import get_feed_warmups
from btpinball.engine.feed.aliases import Feed, Order, Strategy
from btpinball.engine.feed.sources import find_source_feeds, list_symbol_feeds
from btpinball.engine.feed.timing import describe_feed, is_price_feed
from btpinball.engine.indicator_cache import IndicatorCache
from btpinball.engine.ledger import (
    list_orders,
)
from btpinball.engine.runner_cerebro import RunnerCerebro
from btpinball.engine.stepping import get_step_days

# The methods in which a strategy can place an order before its first `next`.
EARLY_HOOKS = ("prenext", "prenext_open", "notify_timer")


def list_warmups(strategy: Strategy) -> list[tuple[Feed, int]]:
    """Return each feed, with the number of its bars that the first `next` needs."""
    return list(zip(strategy.datas, get_feed_warmups(strategy), strict=True))


def find_bar_day(feed: Feed, bar_count: int) -> float:
    """Return the step day on which `feed` reaches `bar_count` bars, or infinity."""
    days = get_step_days(feed)
    return float(days[bar_count - 1]) if bar_count <= len(days) else inf


def find_earliest_warm_day(strategy: Strategy) -> float:
    """Return the day on which the first symbol has enough bars for any of the indicators."""
    bar_count = max(count for _, count in list_warmups(strategy))
    return min(find_bar_day(feed, bar_count) for feed in list_symbol_feeds(strategy))


def find_first_days(strategy: Strategy) -> tuple[float, float]:
    """Return the day of the first `next`, and the first day of trading if it is before that.

    A strategy that trades earlier does so from the first symbol's warm-up, or from its first order
    if that is earlier still. A day that never comes is infinite.
    """
    next_day = max(find_bar_day(*warmup) for warmup in list_warmups(strategy))
    orders = list_orders(strategy) if can_trade_early(type(strategy)) else []
    order_day = min((order.created.dt for order in orders), default=inf)
    if order_day < next_day or not getattr(strategy, "waits_for_all_feeds", True):
        return next_day, min(order_day, next_day, find_earliest_warm_day(strategy))
    return next_day, inf


def find_late_feed(strategy: Strategy) -> Feed | None:
    """Return the symbol that starts last, if that is after another symbol."""
    feeds = sorted(list_symbol_feeds(strategy), key=lambda feed: find_bar_day(feed, 1))
    first_feed, feed, days = feeds[0], feeds[-1], get_step_days(feeds[-1])
    # A coarse feed's first bar arrives up to one of its periods after a finer feed's.
    period = np.median(np.diff(days[:100])) if len(days) > 1 else 0
    return feed if find_bar_day(feed, 1) - period > find_bar_day(first_feed, 1) else None


def is_paired(strategy: Strategy, feed: Feed) -> bool:
    """Return whether an indicator reads both `feed` and another, and so waits for both."""
    groups = map(find_source_feeds, strategy.getindicators())
    return any(len(feeds) > 1 and id(feed) in map(id, feeds) for feeds in groups)


def can_trade_early(strategy: type[bt.Strategy]) -> bool:
    """Return whether the class can place an order before its first `next`."""
    return any(getattr(strategy, x) is not getattr(bt.Strategy, x) for x in EARLY_HOOKS)


class _WarmupKnown(Exception):
    """Ends a run, so that the strategy's `stop` is not called."""


class _WarmupProbe(bt.Analyzer):
    """Ends the run at the first order or the first `next`."""

    def notify_order(self, order: Order) -> None:
        if order.status != order.Rejected:
            raise _WarmupKnown

    def prenext(self) -> None:
        """Do nothing. An analyzer's default calls `next`."""

    def next(self) -> None:
        raise _WarmupKnown


class SimulationCerebro(RunnerCerebro):
    """A `RunnerCerebro` that can reuse indicators from other runs, and run only the warm-up."""

    indicator_cache: IndicatorCache | None = None
    symbol_count: int | None = None  # Any further feeds, which `setup` adds, are only inputs.
    _is_probing = False

    def truncate_inputs(self) -> None:
        """Drop the bars of further feeds that end after the last symbol's."""
        timings = [x.timing for x in self.datas[: self.symbol_count] if len(x.timing.times)]
        last = max(timings, key=lambda timing: timing.day_numbers[-1])
        for feed in (x for x in self.datas[self.symbol_count :] if not x._clone):
            excess = max(describe_feed(feed).size.duration - last.size.duration, pd.Timedelta(0))
            margin = last.size.duration - excess - pd.Timedelta(milliseconds=1)
            last_day = last.day_numbers[-1] + max(margin, -excess) / pd.Timedelta(days=1)
            if is_price_feed(feed):
                timing, count = feed.timing, feed.timing.day_numbers.searchsorted(last_day, "right")
                feed.p.dataname = feed.p.dataname.iloc[:count]
                feed.timing = replace(
                    timing, times=timing.times[:count], closes=timing.closes[:count]
                )
            elif feed.p.todate is None:
                feed.p.todate = bt.num2date(last_day)

    def run_warmup(self) -> list[Strategy]:
        """Run only as many bars as `find_first_days` needs, which for most strategies is none."""
        self.analyzers.clear()
        self.writers.clear()
        self.addanalyzer(_WarmupProbe)
        self._is_probing = True
        try:
            return list(self.run())
        except _WarmupKnown:
            return list(self.runningstrats)

    def run_bare(self) -> list[Strategy]:
        """Run with only the feeds and the broker: the rest may depend on the user's strategy."""
        for added in (self.analyzers, self.observers, self.indicators, self.signals, self.writers):
            added.clear()
        self.sizers.clear()
        return list(self.run())

    def _runonce(self, runstrats: list[Strategy]) -> None:
        [strategy] = runstrats
        waits = getattr(strategy, "waits_for_all_feeds", True)
        if self._is_probing and not (waits and can_trade_early(type(strategy))):
            raise _WarmupKnown
        if self.indicator_cache is not None:
            self.indicator_cache.attach_indicators(strategy)
        super()._runonce(runstrats)
