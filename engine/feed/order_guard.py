"""Keeps backtrader's broker from filling an order at a price that was not available to it."""

from collections.abc import Sequence
from itertools import chain
from math import inf, isfinite, isnan
from typing import TYPE_CHECKING

from btpinball.core.errors import DataError
from btpinball.engine.feed.aliases import Broker, Feed, Order
from btpinball.engine.feed.timeframe_check import TimeframeCheck
from btpinball.engine.feed.timing import get_source_feed

if TYPE_CHECKING:
    from btpinball.engine.feed.frame_feed import PriceFeed


class OrderGuard:
    """Deactivates each order on the steps that cannot fill it.

    The broker skips an inactive order and keeps it pending, as it does for a bracket's children.
    `is_mixed` says that some bars of the cerebro arrive after their open has been seen in others.
    """

    def __init__(
        self,
        price_feeds: Sequence[PriceFeed],
        feeds: Sequence[Feed],
        broker: Broker,
        timeframe_checks: Sequence[TimeframeCheck],
        *,
        is_mixed: bool,
    ) -> None:
        self._price_feeds, self._feeds, self._broker = price_feeds, feeds, broker
        self._timeframe_checks, self._is_mixed = timeframe_checks, is_mixed
        self._latest_days = [-inf] * len(feeds)
        self._placement_days: dict[int, float] = {}  # by order reference
        self._held_references: set[int] = set()

    def enqueue(self) -> None:
        """Have the broker call `activate` once the feeds have advanced, before it fills orders."""
        self._broker._toactivate.append(self)

    def activate(self) -> None:
        for check in self._timeframe_checks:
            check.check_latest_bar()
        previous_days = self._latest_days
        if self._is_mixed:
            # cerebro can move a replayed feed back to its previous bar.
            self._latest_days = [
                max(day, feed.datetime[0]) if len(feed) else day
                for feed, day in zip(self._feeds, previous_days, strict=True)
            ]
        if not (self._broker.submitted or self._broker.pending):
            return
        orders = list(chain(self._broker.submitted, self._broker.pending))
        self._placement_days = {order.ref: self._get_placement_day(order) for order in orders}
        orders = [order for order in orders if order.active() or order.ref in self._held_references]
        previous_days_by_feed = dict(zip(map(id, self._feeds), previous_days, strict=True))
        for order in orders:
            order._active = self._can_fill(order, previous_days_by_feed.get(id(order.data), -inf))
        self._held_references = {order.ref for order in orders if not order.active()}

    def _get_placement_day(self, order: Order) -> float:
        if order.ref in self._placement_days:
            return self._placement_days[order.ref]
        # The strategy's clock advances after the broker has run.
        has_clock = order.owner is not None and len(order.owner)
        return float(order.owner.datetime[0]) if has_clock else -inf

    def _can_fill(self, order: Order, previous_day: float) -> bool:
        """`previous_day` is the time of the order's feed one step earlier."""
        feed, is_market = order.data, order.exectype == order.Market
        if order.exectype == order.Historical:
            return True  # the order has its own price
        cheats_on_close = is_market and self._broker.p.coc and order.info.get("coc", True)
        if cheats_on_close and _is_valid_price(order.created.pclose):
            return True
        if not len(feed) or feed.datetime[0] <= previous_day:
            return False
        source = get_source_feed(feed)
        if not any(source is price_feed for price_feed in self._price_feeds):
            return True
        if cheats_on_close:
            order.created.pclose = feed.close[0]
        if cheats_on_close or order.exectype == order.Close:
            return _is_valid_price(feed.close[0])
        if self._is_mixed and self._placement_days[order.ref] >= source.get_deadline(previous_day):
            return False
        if is_market and not source.has_opens:
            raise DataError(
                "cannot fill a market order: the feed has no open prices. Add an open column, or "
                "fill at the close with exectype=bt.Order.Close"
            )
        # A replayed bar keeps its first open, and the broker reads the latest tick.
        open_price = feed.open[0] if feed.tick_open is None else feed.tick_open
        if open_price == 0 or (source.has_opens and not isfinite(open_price)):
            return False
        if caps_slippage(self._broker) and isnan(feed.high[0] + feed.low[0]):
            raise DataError(
                f"cannot cap slippage: the high or low is absent at {feed.datetime.datetime()}. "
                "Add them, or set the slippage with slip_out=True"
            )
        if is_market and not caps_slippage(self._broker):
            return True
        return 0 not in (feed.high[0], feed.low[0])


def caps_slippage(broker: Broker) -> bool:
    """Return whether `broker` limits a slipped price to the bar's high and low."""
    return bool((broker.p.slip_perc or broker.p.slip_fixed) and not broker.p.slip_out)


def _is_valid_price(price: float) -> bool:
    return price != 0 and isfinite(price)
