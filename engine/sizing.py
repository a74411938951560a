"""The runners' default sizer, and their broker, which reduces an order to what the cash covers."""

from collections import deque
from math import copysign, floor, inf, isclose

import backtrader as bt

from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.broker import BackBroker
from btpinball.engine.feed.aliases import Declaration, Feed, Order, ParameterValue, Strategy
from btpinball.engine.feed.order_guard import get_strategy_day
from btpinball.engine.feed.sources import list_symbol_feeds
from btpinball.engine.feed.targets import (
    SIZE_TOLERANCE,
    get_latest_price,
    get_pending_size,
    is_tradable,
    record_zero_size,
    sum_market_sizes,
)

# Each reduction leaves the share of the excess that fixed fees take of the cash, so few are needed.
MAX_REDUCTION_COUNT = 100
# An order that loses more than this share of its size to the cash is reported.
MAX_UNREPORTED_REDUCTION = 0.05


class EqualShareSizer(bt.sizers.FixedSize):
    """Closes an opposite position, or else brings the position to an equal share of the equity.

    It counts pending market orders. Setting `stake` makes it backtrader's default sizer again.
    """

    params: Declaration = (("stake", None),)

    def _getsizing(self, comminfo: bt.CommInfoBase, cash: float, data: Feed, isbuy: bool) -> float:
        if self.p.stake is not None:
            return super()._getsizing(comminfo, cash, data, isbuy)  # type: ignore[no-any-return]
        broker = self.broker
        # While the feed has no new bar, the strategy repeats the signal that placed such an order.
        if sum_market_sizes(broker.pending, data) * (1 if isbuy else -1) > 0:
            return 0
        expected_size = broker.getposition(data).size + get_pending_size(broker, data)
        size = -expected_size if isbuy else expected_size
        if size <= 0:
            size = max(self._compute_share_size(comminfo, data) + floor(size), 0)
            if not (size or expected_size) and is_tradable(data):
                record_zero_size(self.strategy, data)
        broker.default_sizing = data, size
        return size  # type: ignore[no-any-return]

    def _compute_share_size(self, scheme: bt.CommInfoBase, feed: Feed) -> int:
        """Return the units whose notional value and commission the feed's share covers."""
        price = abs(get_latest_price(self.strategy, feed))
        feeds, day = list_symbol_feeds(self.strategy), get_strategy_day(self.strategy)
        open_count = sum(getattr(x, "end_day", inf) >= day for x in feeds)  # They have not ended.
        share = self.broker.getvalue() / max(open_count, 1)
        if not (is_tradable(feed) and is_valid_price(price) and share > 0):
            return 0
        unit_value = price * scheme.p.mult
        return floor((share - scheme.getcommission(share / unit_value, price)) / unit_value)  # type: ignore[no-any-return]


def place_bracket(
    strategy: Strategy,
    is_buy: bool,
    data: Feed = None,
    size: float | None = None,
    *args: ParameterValue,
    **kwargs: ParameterValue,
) -> list[Order]:
    """Call `buy_bracket` or `sell_bracket`, unless the sizer gives no units, on which they fail."""
    if size is None and "size" not in kwargs.get("oargs", ()):
        feed = strategy.getdatabyname(data) if isinstance(data, str) else data
        if not (size := strategy.getsizing(feed, is_buy)):
            return [None, None, None]
    method = bt.Strategy.buy_bracket if is_buy else bt.Strategy.sell_bracket
    return method(strategy, data, size, *args, **kwargs)  # type: ignore[no-any-return]


def _set_size(order: Order, size: float) -> None:
    order.size = order.created.size = size
    order.executed.remsize = size - order.executed.size


class RunnerBroker(BackBroker):
    """Reduces each order that has `info.target_position`, and leaves no rounding residue.

    Such an order fills up to that position, and as far as the cash covers. Target orders and those
    of the default sizer have one.

    Attributes
    ----------
    zero_size_orders : the day number and the feed of each order that was too small to place.
    reduced_orders : the same of each order that was reduced by over `MAX_UNREPORTED_REDUCTION`.
    default_sizing : the feed and the size that the default sizer last returned. They identify the
        order that follows.
    """

    def init(self) -> None:
        super().init()
        self.zero_size_orders: list[tuple[float, Feed]] = []
        self.reduced_orders: list[tuple[float, Feed]] = []
        self.default_sizing: tuple[Feed, float] = (None, 0)
        # The original and the filled size of each feed's latest fill, if that was reduced.
        self._reductions: dict[Feed, tuple[float, float]] = {}

    def submit(self, order: Order, check: bool = True) -> Order:
        (feed, size), self.default_sizing = self.default_sizing, (None, 0)
        is_unsized = feed is order.p.data and size == abs(order.size)
        if is_unsized or (order.parent is not None and "target_position" in order.parent.info):
            # A bracket's exit returns to the position before its entry, which is not submitted yet.
            feed = order.p.data
            expected_size = self.getposition(feed).size + get_pending_size(self, feed)
            order.info["target_position"] = expected_size + order.size * (order.parent is None)
        elif (sizes := self._reductions.get(order.p.data)) and order.size == -sizes[0]:
            _set_size(order, -sizes[1])
        return super().submit(order, check)

    def check_submitted(self) -> None:
        """Put first the market orders that free cash for a reducible order of the same step."""
        self.default_sizing = (None, 0)
        if len(self.submitted) > 1 and any("target_position" in x.info for x in self.submitted):
            ranks: dict[int, int] = {}
            feed_ranks: dict[Feed, int] = {}
            for order in self.submitted:  # The orders of one feed keep their sequence.
                feed = order.p.data
                rank = max(self._rank_order(order), feed_ranks.get(feed, 0))
                ranks[order.ref] = feed_ranks[feed] = rank
            self.submitted: deque[Order] = deque(sorted(self.submitted, key=lambda x: ranks[x.ref]))
        elif self.submitted and "target_position" in (x := self.submitted[0]).info and not x.parent:
            # It is the only order, and the check of the cash would not reject it.
            self.submit_accept(self.submitted.pop())
            return
        super().check_submitted()

    def _rank_order(self, order: Order) -> int:
        """Return 0 for a market order that shrinks a position, 1 for another sale, or else 2."""
        if order.exectype != bt.Order.Market:
            return 2
        size = self.getposition(order.p.data).size
        return 0 if abs(size + order.size) < abs(size) else 1 if order.size < 0 else 2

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
        self._reductions.pop(order.p.data, None)
        if target is not None:
            distance = (target - held_size) * copysign(1, size)
            if distance < abs(size) * (1 - SIZE_TOLERANCE):
                size = copysign(distance, size)
            covered_size = size if distance > 0 else 0
            if covered_size and not (size * held_size < 0 and abs(size) <= abs(held_size)):
                covered_size = self._reduce_to_cash(order, size, price)
            if not covered_size:
                (order.margin if distance > 0 else order.cancel)()
                self.notify(order)
                self._ococheck(order)
                self._bracketize(order, cancel=True)
                return None
            if covered_size / size < 1 - MAX_UNREPORTED_REDUCTION:
                self.reduced_orders.append((order.created.dt, order.p.data))
            if (size := covered_size) != order.executed.remsize:
                self._resize_order(order, order.executed.size + size)
        is_flat = isclose(size, -held_size, rel_tol=SIZE_TOLERANCE)
        order.executed.remsize = -held_size if is_flat else size
        super()._execute(order, ago, price, cash, position, dtcoc)
        return None

    def _resize_order(self, order: Order, size: float) -> None:
        """Give `order` a smaller `size`, and likewise the later orders that would undo it."""
        for other in self.pending:
            if other is None:  # The broker marks the end of the queue with it.
                continue
            is_exit = other.p.data is order.p.data and other.executed.remsize == -order.size
            if is_exit and other.ref > order.ref:
                _set_size(other, -size)
        self._reductions[order.p.data] = order.size, size
        _set_size(order, size)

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
        return closed
