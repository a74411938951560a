"""The runners' default sizer, and their broker, which reduces an order to what the cash covers."""

from math import copysign, floor, isclose, isfinite

import backtrader as bt

from btpinball.engine.broker import BackBroker
from btpinball.engine.feed.aliases import Declaration, Feed, Order
from btpinball.engine.feed.order_guard import get_strategy_day
from btpinball.engine.feed.targets import SIZE_TOLERANCE, get_pending_size, is_tradable

# Each reduction leaves the share of the excess that fixed fees take of the cash, so few are needed.
MAX_REDUCTION_COUNT = 100


class EqualShareSizer(bt.sizers.FixedSize):
    """Closes an opposite position, or else brings the position to an equal share of the equity.

    It counts pending market orders. Setting `stake` makes it backtrader's default sizer again.
    """

    params: Declaration = (("stake", None),)

    def _getsizing(self, comminfo: bt.CommInfoBase, cash: float, data: Feed, isbuy: bool) -> float:
        if self.p.stake is not None:
            return super()._getsizing(comminfo, cash, data, isbuy)  # type: ignore[no-any-return]
        broker, strategy = self.broker, self.strategy
        expected_size = broker.getposition(data).size + get_pending_size(broker, data)
        size = -expected_size if isbuy else expected_size
        if size <= 0 and is_tradable(data):
            # In `next_open`, the feed is ahead of the strategy and its close is still to come.
            is_at_open = data.datetime[0] > get_strategy_day(strategy)
            unit_value = abs((data.open if is_at_open else data.close)[0] * comminfo.p.mult)
            share = broker.getvalue() / sum(not feed._clone for feed in strategy.datas)
            size = share / unit_value + size
            size = floor(size) if isfinite(size) else 0
        # A size of zero would place no order, on which `buy_bracket` fails.
        broker.default_sizing = (data, size if size > 0 else 1, size > 0)
        return size if size > 0 else 1


class RunnerBroker(BackBroker):
    """Reduces each order that has `info.target_position`, and leaves no rounding residue.

    Such an order fills up to that position, and as far as the cash covers. Target orders and those
    of the default sizer have one.

    Attributes
    ----------
    zero_size_orders : the day number and the feed of each order that was too small to place.
    default_sizing : the feed and the size that the default sizer last returned, and whether that
        size is real. It identifies the order that follows.
    """

    def init(self) -> None:
        super().init()
        self.zero_size_orders: list[tuple[float, Feed]] = []
        self.default_sizing: tuple[Feed, float, bool] | None = None

    def submit(self, order: Order, check: bool = True) -> Order:
        sizing, self.default_sizing = self.default_sizing, None
        feed = order.p.data
        is_unsized = sizing is not None and sizing[0] is feed and sizing[1] == abs(order.size)
        is_empty = sizing is not None and is_unsized and not sizing[2]
        if is_empty and is_tradable(feed) and self.accepts_orders:
            order.margin()
            self.notify(order)
            return order
        if is_unsized or (order.parent is not None and "target_position" in order.parent.info):
            # A bracket's exit returns to the position before its entry, which is not submitted yet.
            expected_size = self.getposition(feed).size + get_pending_size(self, feed)
            order.info["target_position"] = expected_size + order.size * (order.parent is None)
        return super().submit(order, check)

    def check_submitted(self) -> None:
        """Put first the market orders that free cash for a reducible order of the same step."""
        self.default_sizing = None
        if len(self.submitted) > 1 and any("target_position" in x.info for x in self.submitted):
            first_orders = {order.p.data: order for order in reversed(self.submitted)}
            closing_references = {
                order.ref
                for feed, order in first_orders.items()
                if order.exectype == bt.Order.Market
                and order.size * self.getposition(feed).size < 0
            }
            orders = sorted(self.submitted, key=lambda order: order.ref not in closing_references)
            self.submitted.clear()
            self.submitted.extend(orders)
        super().check_submitted()

    def _execute(
        self,
        order: Order,
        ago: int | None = None,
        price: float | None = None,
        cash: float | None = None,
        position: bt.Position = None,
        dtcoc: float | None = None,
    ) -> float | None:
        target = order.info.get("target_position")
        if ago is None:  # This is the check at submission, which returns the remaining cash.
            cash = super()._execute(order, ago, price, cash, position, dtcoc)
            return cash if target is None else max(0.0, cash)
        if price is None:
            return None
        held_size, size = self.positions[order.p.data].size, order.executed.remsize
        if target is not None:
            distance = (target - held_size) * copysign(1, size)
            if distance < abs(size) * (1 - SIZE_TOLERANCE):
                size = copysign(distance, size)
            size = self._reduce_to_cash(order, size, price) if distance > 0 else 0
            if not size:
                (order.margin if distance > 0 else order.cancel)()
                self.notify(order)
                self._ococheck(order)
                self._bracketize(order, cancel=True)
                return None
        is_flat = isclose(size, -held_size, rel_tol=SIZE_TOLERANCE)
        order.executed.remsize = -held_size if is_flat else size
        super()._execute(order, ago, price, cash, position, dtcoc)
        return None

    def _reduce_to_cash(self, order: Order, size: float, price: float) -> float:
        """Return the largest part of `size` that passes the stock broker's check at `price`."""
        position, scheme = self.positions[order.p.data], self.getcommissioninfo(order.p.data)

        def compute_value(size: float, price: float) -> float:
            get_value = scheme.getvaluesize if self.p.shortcash else scheme.getoperationcost
            value: float = get_value(size, price)
            return value / scheme.get_leverage() if value > 0 else value

        _, _, opened, closed = position.pseudoupdate(size, price)
        cash = self.cash
        if closed and opened:
            profit = scheme.profitandloss(-closed, position.price, price)
            cash += compute_value(-closed, position.price) + profit * scheme.stocklike
            cash -= scheme.getcommission(closed, price)
            cash += scheme.cashadjust(-closed, position.adjbase, price)
        is_whole = order.size == floor(order.size)
        for count in range(MAX_REDUCTION_COUNT if opened else 0):
            value, commission = compute_value(opened, price), scheme.getcommission(opened, price)
            if cash - value - commission >= 0:
                return closed + opened if count else size
            if cash <= 0:
                break
            units = abs(opened) * cash / (value + commission)
            units = min(floor(units), abs(opened) - 1) if is_whole else units * (1 - SIZE_TOLERANCE)
            if units <= 0:
                break
            opened = units if size > 0 else -units
        return closed  # type: ignore[no-any-return]
