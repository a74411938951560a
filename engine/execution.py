"""Control over a strategy's own orders that backtrader's public API does not give."""

from math import inf

import backtrader as bt

from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Feed, Order, Strategy


class MonitoredStrategy(bt.Strategy):
    """Detects insolvency, with a `notify_cashvalue` that the fast loop can skip while solvent."""

    def notify_insolvency(self) -> None:
        """Receive each bar on which the equity is zero or negative."""

    def notify_cashvalue(self, cash: float, value: float) -> None:
        if value <= 0:
            self.notify_insolvency()


def has_valid_close(feed: Feed) -> bool:
    """Return whether the feed has started, and its close is finite and not zero."""
    close = feed.close
    return bool(close.lencount and 0 < abs(close[0]) < inf)


class _OpenValidity:
    """True while the feed's open is finite and not zero."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def __bool__(self) -> bool:
        tick_open = getattr(self.feed, "tick_open", None)  # the broker prefers it to the bar's
        return bool(0 < abs(self.feed.open[0] if tick_open is None else tick_open) < inf)


def defer_to_valid_open(order: Order) -> None:
    """Keep a market order pending on bars with a zero or absent open, as a `PriceFeed` does."""
    if not isinstance(order.data, PriceFeed):
        order._active = _OpenValidity(order.data)


def liquidate_position(strategy: Strategy, feed: Feed) -> Order:
    """Close a position without the cash check, which would keep an insolvent short open."""
    if isinstance(strategy.broker, bt.brokers.BackBroker):
        return strategy.close(feed, _checksubmit=False)
    return strategy.close(feed)
