"""Target orders that count the market orders which have not filled yet."""

from collections.abc import Iterable
from functools import partial
from math import copysign, inf, isclose
from typing import Any

import backtrader as bt

from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.feed.aliases import Broker, Feed, Order, ParameterValue, Strategy
from btpinball.engine.feed.order_guard import get_strategy_day
from btpinball.engine.feed.subclassing import derive_class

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
    if _reduces_orders(broker) and broker.accepts_orders:
        broker.zero_size_orders.append((feed.datetime[0], feed))


class TargetOrders(bt.Strategy):
    """The methods that `install_target_orders` gives a strategy in place of backtrader's.

    backtrader compares a target with the position alone. While a symbol has no new bar, a
    strategy that repeats its target would order the whole difference on every step.
    """

    aliased = True  # This keeps the class out of backtrader's registry of strategies.

    def order_target_size(
        self, data: Feed = None, target: float = 0, **options: ParameterValue
    ) -> Order:
        feed, size, pending_size = _get_sizes(self, data)
        if isclose(
            target, size + pending_size, abs_tol=SIZE_TOLERANCE * abs(pending_size), rel_tol=0
        ):
            return None
        order = bt.Strategy.order_target_size(self, feed, target - pending_size, **options)
        return _mark_order(self.broker, order, size + pending_size)

    def order_target_value(
        self,
        data: Feed = None,
        target: float = 0.0,
        price: float | None = None,
        **options: ParameterValue,
    ) -> Order:
        if not target:
            return TargetOrders.order_target_size(self, data, 0, price=price, **options)
        feed, size, pending_size = _get_sizes(self, data)
        latest_price, size = get_latest_price(self, feed), size + pending_size
        if not (is_tradable(feed) and is_valid_price(latest_price)):
            return None
        scheme = self.broker.getcommissioninfo(feed)
        price = latest_price if price is None else price
        # backtrader values a short future as positive, and so moves it away from the target.
        change = target - size * scheme.getvaluesize(1, latest_price)
        if not abs(change) > 0:  # The target is met, or is NaN.
            return None
        units = scheme.getsize(price, abs(change))
        if _reduces_orders(self.broker) and type(scheme).getsize is bt.CommInfoBase.getsize:
            # `getsize` multiplies by the leverage, and the position's value does not divide by it.
            units = int(abs(change) // scheme.getvaluesize(1, price))
        if not (units or size):
            record_zero_size(self, feed)
        place_order = self.buy if change > 0 else self.sell
        order = place_order(data=feed, size=units, price=price, **options)
        return _mark_order(self.broker, order, size)

    def close(
        self, data: Feed = None, size: float | None = None, **options: ParameterValue
    ) -> Order:
        """With no size, leave out what market orders from earlier steps are already closing."""
        if size is not None:
            return bt.Strategy.close(self, data, size, **options)
        if self.broker.pending:
            data, held_size, _ = _get_sizes(self, data)
            if (pending_size := sum_market_sizes(self.broker.pending, data)) * held_size < 0:
                size = max(abs(held_size) - abs(pending_size), 0)
        order = bt.Strategy.close(self, data, size, **options)
        if order is not None and _reduces_orders(self.broker):
            # It is never rejected for cash. With no bound on the position, it keeps stock's size.
            order.info["target_position"] = copysign(inf, order.size)
        return order


def install_target_orders(strategy: Strategy) -> None:
    """Set the methods of `TargetOrders` on one instance, below any override in its class."""
    for name in ("order_target_size", "order_target_value", "close"):
        function = getattr(getattr(strategy, name), "__func__", None)
        if function is getattr(bt.Strategy, name):
            setattr(strategy, name, partial(getattr(TargetOrders, name), strategy))
        elif function is getattr(type(strategy), name):
            setattr(strategy, name, partial(_call_override, strategy, name))


def _call_override(
    strategy: Strategy, name: str, /, *args: ParameterValue, **kwargs: ParameterValue
) -> Order:
    """Call the strategy's own method, in which `super()` then finds that of `TargetOrders`."""
    own_class: Any = type(strategy)
    if not issubclass(own_class, TargetOrders):  # It is one where an override calls another.
        strategy.__class__ = derive_class(own_class, own_class, TargetOrders)
    try:
        return getattr(own_class, name)(strategy, *args, **kwargs)
    finally:
        strategy.__class__ = own_class


def _get_sizes(strategy: Strategy, data: Feed | str) -> tuple[Feed, float, float]:
    """Return the feed that `data` stands for, its position, and its pending size."""
    feed = strategy.data if data is None else data
    feed = strategy.getdatabyname(feed) if isinstance(feed, str) else feed
    return feed, strategy.broker.getposition(feed).size, get_pending_size(strategy.broker, feed)


def _reduces_orders(broker: Broker) -> bool:
    return hasattr(broker, "reduced_orders")


def _mark_order(broker: Broker, order: Order, expected_size: float) -> Order:
    """Let a broker that reduces orders to the cash reduce this one."""
    if order is not None and _reduces_orders(broker):
        order.info["target_position"] = expected_size + order.size
    return order
