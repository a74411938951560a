"""Control over a strategy's own orders and warm-up that backtrader's public API does not give."""

from functools import cached_property
from math import nan

import backtrader as bt

from btpinball.engine.feed.aliases import Feed, Line, Order, Strategy
from btpinball.engine.feed.targets import get_pending_size as get_pending_size
from btpinball.engine.feed.targets import is_tradable as is_tradable
from btpinball.engine.feed.targets import record_zero_size as record_zero_size


class MonitoredStrategy(bt.Strategy):
    """Detects insolvency and rejections, with hooks that the fast loop can otherwise skip.

    Attributes
    ----------
    waits_for_all_feeds : if False, `next` is called as soon as any feed has warmed up.
    """

    waits_for_all_feeds = True

    def notify_insolvency(self) -> None:
        """Receive each bar on which the equity is zero or negative."""

    def notify_cashvalue(self, cash: float, value: float) -> None:
        if value <= 0:
            self.notify_insolvency()

    def notify_rejection(self, order: Order) -> None:
        """Receive each order that the broker refuses, or that the cash does not cover."""

    def notify_order(self, order: Order) -> None:
        if order.status in (bt.Order.Margin, bt.Order.Rejected):
            self.notify_rejection(order)

    @cached_property
    def _feed_warmups(self) -> list[tuple[Feed, int]]:
        return list(zip(self.datas, get_feed_warmups(self), strict=True))

    def prenext(self) -> None:
        if self.waits_for_all_feeds or not getattr(self.broker, "accepts_orders", True):
            return
        if any(len(feed) >= warmup for feed, warmup in self._feed_warmups):
            self.next()


def get_feed_warmups(strategy: Strategy) -> list[int]:
    """Return the number of each feed's bars that the indicators of a started strategy need."""
    # Cerebro's recorder changes `_minperiods` to wait for `start`, and keeps the original.
    recorders = [x for x in strategy._slave_analyzers if hasattr(x, "min_periods")]
    return list(recorders[0].min_periods if recorders else strategy._minperiods)


def read_current_values(lines: list[Line]) -> list[float]:
    """Return `line[0]` of each single line, or NaN before its first bar, with no call for each."""
    return [line.array[index] if (index := line._idx) >= 0 else nan for line in lines]


def disable_runonce_if_short(strategy: Strategy) -> None:
    """Run bar by bar if a feed is shorter than its warm-up, where stock `once` methods crash."""
    requirements = zip(strategy.datas, strategy._minperiods, strict=True)
    if any(feed.buflen() < bar_count for feed, bar_count in requirements):
        strategy.cerebro._disable_runonce()


def liquidate_position(strategy: Strategy, feed: Feed) -> Order:
    """Close a position without the cash check, which would keep an insolvent short open."""
    if isinstance(strategy.broker, bt.brokers.BackBroker):
        return strategy.close(feed, _checksubmit=False)
    return strategy.close(feed)
