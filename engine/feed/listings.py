"""Symbols before their first bar, and after their last in a run that continues."""

from collections.abc import Sequence
from math import inf, isnan, nan

import backtrader as bt

from btpinball.core.errors import DataWarning, issue_warning
from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.engine.feed.order_guard import get_strategy_day
from btpinball.engine.feed.sources import (
    get_clock_feed,
    get_source_feed,
    get_symbol,
    iterate_indicators,
)
from btpinball.engine.feed.timing import is_price_feed


class _MissingValues(list[float]):
    """Replaces the array of a line that has no bar yet."""

    def __getitem__(self, index: int | slice) -> float | list[float]:  # type: ignore[override]
        return [] if isinstance(index, slice) else nan


class Listings:
    """Hides the indicators of unlisted symbols, and closes the positions in ended ones.

    Attributes
    ----------
    is_needed : False once every symbol has listed, if none ends.
    """

    def __init__(self, cerebro: bt.Cerebro, price_feeds: Sequence[Feed]) -> None:
        self._cerebro, self.is_needed = cerebro, True
        # For each unlisted feed, its indicators' lines and their arrays. None before the first bar.
        self._hidden_arrays: dict[Feed, list[tuple[Line, object]]] | None = None
        self._empty_positions: dict[Feed, bt.Position] = {}
        ending_feeds = [feed for feed in price_feeds if feed.end_day < inf]
        self._ending_feeds = sorted(ending_feeds, key=lambda feed: -feed.end_day)
        self._ended_feeds: set[Feed] = set()

    def update(self) -> None:
        """Run on each step, after the feeds have advanced and before the broker does."""
        if self._hidden_arrays is None:
            self._hide_unlisted()
        elif not (self._hidden_arrays or self._ending_feeds or self._ended_feeds):
            self.is_needed = False
            return
        broker = self._cerebro.broker
        for feed in list(self._hidden_arrays or ()):
            if len(feed):
                self._restore_feed(feed)
            elif feed in broker.positions:  # At a close of NaN, it would make the equity NaN.
                self._empty_positions.setdefault(feed, broker.positions.pop(feed))
        self._end_feeds()

    def restore_indicators(self) -> None:
        """Undo the hiding, at the end of a run."""
        for feed in list(self._hidden_arrays or ()):
            self._restore_feed(feed)

    def _hide_unlisted(self) -> None:
        feeds = [x for x in self._cerebro.datas if not len(x) and is_price_feed(get_source_feed(x))]
        self._hidden_arrays = {feed: [] for feed in feeds}
        for strategy in self._cerebro.runningstrats if feeds else ():
            for indicator in iterate_indicators(strategy):
                if (hidden := self._hidden_arrays.get(get_clock_feed(indicator))) is not None:
                    for line in indicator.lines:
                        hidden.append((line, line.array))
                        line.array = _MissingValues()

    def _restore_feed(self, feed: Feed) -> None:
        assert self._hidden_arrays is not None
        for line, values in reversed(self._hidden_arrays.pop(feed)):
            line.array = values
        if feed in self._empty_positions:  # The strategy may hold a reference to it.
            self._cerebro.broker.positions[feed] = self._empty_positions.pop(feed)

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
