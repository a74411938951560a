"""Target orders that count the market orders which have not filled yet."""

from collections.abc import Iterable
from math import copysign, inf, isclose

import backtrader as bt

from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.feed.aliases import Broker, Feed, Order, ParameterValue, Strategy
from btpinball.engine.feed.order_guard import get_strategy_day

# Sizes that differ by less than this share are equal but for rounding.
SIZE_TOLERANCE = 1e-9


def get_open_orders(broker: Broker) -> list[Order]:
    """Return the orders that neither the cash nor the positions reflect yet."""
    return [*getattr(broker, "submitted", ()), *getattr(broker, "pending", ())]


def get_pending_size(broker: Broker, feed: Feed) -> float:
    """Return the signed size that the open market orders on `feed` have yet to fill."""
    return sum_market_sizes(get_open_orders(broker), feed)


def sum_market_sizes(orders: Iterable[Order], feed: Feed) -> float:
    """Return the signed size that the market orders on `feed` among `orders` have yet to fill."""
    size: float = 0
    for order in orders:
        if order.p.data is feed and order.exectype == bt.Order.Market:
            size += order.executed.remsize
    return size


def is_tradable(feed: Feed) -> bool:
    """Return whether `feed` has listed and not ended, and its close is valid."""
    close = feed.lines.close
    if not (close.lencount and is_valid_price(close[0])):
        return False
    schedule = vars(feed).get("schedule")
    return not (schedule and schedule.has_ending and close.lencount == len(schedule.step_days))


def get_latest_price(strategy: Strategy, feed: Feed) -> float:
    """Return the feed's close or, in `next_open`, where that is still to come, its open."""
    is_at_open = strategy.broker.p.coo and feed.datetime[0] > get_strategy_day(strategy)
    return (feed.open if is_at_open else feed.close)[0]  # type: ignore[no-any-return]


def record_zero_size(strategy: Strategy, feed: Feed) -> None:
    """Tell a broker that counts them of an order that rounded to no units, and was not placed."""
    broker = strategy.broker
    if hasattr(broker, "zero_size_orders") and broker.accepts_orders:
        broker.zero_size_orders.append((feed.datetime[0], feed))


class TargetOrders:
    """The methods that replace those of one strategy instance, unless its class overrides them.

    backtrader compares a target with the position alone. While a symbol has no new bar, a
    strategy that repeats its target would order the whole difference on every step.
    """

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._is_runner = hasattr(strategy.broker, "zero_size_orders")

    def install(self) -> None:
        for name in ("order_target_size", "order_target_value", "close"):
            method = getattr(self._strategy, name)
            if getattr(method, "__func__", None) is getattr(bt.Strategy, name):
                setattr(self._strategy, name, getattr(self, name))

    def order_target_size(
        self, data: Feed = None, target: float = 0, **options: ParameterValue
    ) -> Order:
        feed, size, pending_size = self._get_sizes(data)
        if isclose(
            target, size + pending_size, abs_tol=SIZE_TOLERANCE * abs(pending_size), rel_tol=0
        ):
            return None
        order = bt.Strategy.order_target_size(
            self._strategy, feed, target - pending_size, **options
        )
        return self._mark_order(order, size + pending_size)

    def order_target_value(
        self,
        data: Feed = None,
        target: float = 0.0,
        price: float | None = None,
        **options: ParameterValue,
    ) -> Order:
        if not target:
            return self.order_target_size(data, 0, price=price, **options)
        strategy, (feed, size, pending_size) = self._strategy, self._get_sizes(data)
        latest_price, size = get_latest_price(strategy, feed), size + pending_size
        if not (is_tradable(feed) and is_valid_price(latest_price)):
            return None
        scheme = strategy.broker.getcommissioninfo(feed)
        price = latest_price if price is None else price
        # backtrader values a short future as positive, and so moves it away from the target.
        change = target - size * scheme.getvaluesize(1, latest_price)
        if not abs(change) > 0:  # The target is met, or is NaN.
            return None
        units = scheme.getsize(price, abs(change))
        if self._is_runner and type(scheme).getsize is bt.CommInfoBase.getsize:
            # `getsize` multiplies by the leverage, and the position's value does not divide by it.
            units = int(abs(change) // scheme.getvaluesize(1, price))
        if not (units or size):
            record_zero_size(strategy, feed)
        place_order = strategy.buy if change > 0 else strategy.sell
        return self._mark_order(place_order(data=feed, size=units, price=price, **options), size)

    def close(
        self, data: Feed = None, size: float | None = None, **options: ParameterValue
    ) -> Order:
        """With no size, leave out what market orders from earlier steps are already closing."""
        strategy = self._strategy
        if size is not None:
            return bt.Strategy.close(strategy, data, size, **options)
        if strategy.broker.pending:
            data, held_size, _ = self._get_sizes(data)
            if (pending_size := sum_market_sizes(strategy.broker.pending, data)) * held_size < 0:
                size = max(abs(held_size) - abs(pending_size), 0)
        order = bt.Strategy.close(strategy, data, size, **options)
        if order is not None and self._is_runner:
            # It is never rejected for cash. With no bound on the position, it keeps stock's size.
            order.info["target_position"] = copysign(inf, order.size)
        return order

    def _get_sizes(self, data: Feed | str) -> tuple[Feed, float, float]:
        """Return the feed that `data` stands for, its position, and its pending size."""
        strategy = self._strategy
        feed = strategy.data if data is None else data
        feed = strategy.getdatabyname(feed) if isinstance(feed, str) else feed
        return feed, strategy.broker.getposition(feed).size, get_pending_size(strategy.broker, feed)

    def _mark_order(self, order: Order, expected_size: float) -> Order:
        """Let a broker that reduces orders to the cash reduce this one."""
        if order is not None and self._is_runner:
            order.info["target_position"] = expected_size + order.size
        return order
