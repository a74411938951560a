"""Symbols before their first bar, and after their last in a run that continues."""

from collections.abc import Sequence
from math import inf, isnan, nan

import backtrader as bt

from btpinball.core.errors import DataWarning, issue_warning
from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.order_guard import get_strategy_day
from btpinball.engine.feed.sources import (
    get_source_feed,
    get_symbol,
)
from btpinball.engine.feed.timing import is_price_feed


class Listings:
    """Keeps unlisted symbols out of the equity, and closes the positions in ended ones.

    Attributes
    ----------
    is_needed : False once every symbol has listed, if none ends.
    """

    def __init__(self, cerebro: bt.Cerebro, price_feeds: Sequence[Feed]) -> None:
        self._cerebro, self.is_needed = cerebro, True
        self._unlisted_feeds = [x for x in cerebro.datas if is_price_feed(get_source_feed(x))]
        self._empty_positions: dict[Feed, bt.Position] = {}
        ending_feeds = [feed for feed in price_feeds if feed.end_day < inf]
        self._ending_feeds = sorted(ending_feeds, key=lambda feed: -feed.end_day)
        self._ended_feeds: set[Feed] = set()

    def update(self) -> None:
        """Run on each step, after the feeds have advanced and before the broker does."""
        positions = self._cerebro.broker.positions
        for feed in self._unlisted_feeds:
            if len(feed):
                if feed in self._empty_positions:  # The strategy may hold a reference to it.
                    positions[feed] = self._empty_positions.pop(feed)
            elif feed in positions:  # At a close of NaN, it would make the equity NaN.
                self._empty_positions.setdefault(feed, positions.pop(feed))
        self._unlisted_feeds = [feed for feed in self._unlisted_feeds if not len(feed)]
        self._end_feeds()
        self.is_needed = bool(self._unlisted_feeds or self._ending_feeds or self._ended_feeds)

    def _end_feeds(self) -> None:
        day, new_endings = get_strategy_day(self._cerebro.runningstrats[0]), []
        while self._ending_feeds and self._ending_feeds[-1].end_day <= day:
            new_endings.append(self._ending_feeds.pop())
        self._ended_feeds.update(new_endings)
        self._cancel_orders(day)
        for feed in new_endings:
            issue_warning(
                DataWarning(
                    f"{get_symbol(feed)} ends on {feed.datetime.date()}, before the run does: any "
                    "position is closed at its last close, and its orders are cancelled"
                )
            )
            self._close_trades(feed)

    def _cancel_orders(self, day: float) -> None:
        """Cancel the orders on ended symbols, and those placed before a symbol's first bar."""
        broker = self._cerebro.broker
        orders = [
            order
            for order in (*broker.submitted, *broker.pending)
            if isnan(order.created.dt)
            or (order.p.data in self._ended_feeds and order.exectype != order.Historical)
        ]
        for order in orders:
            if isnan(order.created.dt):
                order.created.dt = day
            if order.status == order.Submitted:  # The broker cancels only pending orders.
                broker.submitted.remove(order)
                broker.pending.append(order)
        for order in orders:
            broker.cancel(order)

    def _close_trades(self, feed: Feed) -> None:
        price = next(filter(is_valid_price, reversed(feed.close.array)), nan)
        options = {"exectype": bt.Order.Historical, "histnotify": True, "_checksubmit": False}
        for strategy in self._cerebro.runningstrats:
            for trade_id, trades in strategy._trades.get(feed, {}).items():
                if trades and (size := trades[-1].size):
                    place_order = strategy.broker.sell if size > 0 else strategy.broker.buy
                    place_order(strategy, feed, abs(size), price, tradeid=trade_id, **options)
