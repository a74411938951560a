"""backtrader's broker, without the work that changes nothing. It computes no price or value."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable
from math import inf, isfinite
from typing import Any

import backtrader as bt

from btpinball.engine.feed.aliases import Feed, Order, Strategy
from btpinball.engine.feed.coordination import Coordinator
from btpinball.engine.feed.timing import is_price_feed
from btpinball.engine.orders import (
    MarketBuyOrder,
    MarketSellOrder,
    clone_order,
    create_market_order,
)

# What a valuation of one feed reads besides the close: the cash, the position's size and price, the
# scheme's `leverage` and `mult`, and `shortcash`. A strategy can assign to any of them.
type AccountState = tuple[float, float, float, float, float, bool]

_StockBroker = bt.brokers.BackBroker
_EMPTY_POSITION = bt.Position()
# A user's own commission scheme may move cash on any bar.
_STOCK_SCHEMES = (bt.CommInfoBase, bt.CommissionInfo)
_ROUTINE_STATUSES = (bt.Order.Submitted, bt.Order.Accepted, bt.Order.Completed)


class Position(bt.Position):
    """Reads `datetime` and `adjbase` from its feed, so a bar with no order needs no update."""

    feed: Feed = None  # It supplies `datetime` and `adjbase` while they are not stored.
    datetime: dt.datetime | None
    adjbase: float | None

    def follow_feed(self, feed: Feed) -> None:
        self.feed = feed
        del self.datetime, self.adjbase

    def store_feed_values(self) -> None:
        if self.feed is not None:
            self.datetime, self.adjbase = self.datetime, self.adjbase
            self.feed = None

    def pseudoupdate(self, size: float, price: float) -> tuple[float, float, float, float]:
        copy = object.__new__(bt.Position)  # `update` reads only these two attributes.
        copy.size, copy.price = self.size, self.price
        return copy.update(size, price)  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        if name not in ("datetime", "adjbase") or self.feed is None:
            raise AttributeError(name)
        return self.feed.datetime.datetime() if name == "datetime" else self.feed.close[0]


def calls_user_code(broker: BackBroker) -> bool:
    """Return whether the broker has a filler or a custom scheme, which may read an indicator."""
    schemes = broker.comminfo.values()
    return broker.p.filler is not None or any(type(x) not in _STOCK_SCHEMES for x in schemes)


def _moves_cash(scheme: bt.CommInfoBase) -> bool:
    """Return whether a position under `scheme` changes the cash on a bar with no order."""
    return type(scheme) not in _STOCK_SCHEMES or not scheme._stocklike or scheme._creditrate


def _wrap_order_method(
    stock_method: Callable[..., Order], market_class: type[Order]
) -> Callable[..., Order]:
    """Give `buy` or `sell` a shorter path for a market order with at most a size and a price."""

    def place_order(
        self: BackBroker,
        owner: Strategy,
        data: Feed,
        size: float,
        price: float | None = None,
        plimit: float | None = None,
        exectype: int | None = None,
        valid: dt.date | dt.timedelta | float | None = None,
        tradeid: int = 0,
        oco: Order = None,
        trailamount: float | None = None,
        trailpercent: float | None = None,
        parent: Order = None,
        transmit: bool = True,
        *args: object,
        **kwargs: object,
    ) -> Order:
        if (
            plimit is exectype is valid is oco is parent is None
            and trailamount is trailpercent is None
            and tradeid == 0
            and transmit is True
            and not (args or kwargs)
        ):
            order = create_market_order(market_class, owner, data, size, price)
            self._ocoize(order, None)
            return self.submit(order)
        arguments = price, plimit, exectype, valid, tradeid, oco, trailamount, trailpercent, parent
        return stock_method(self, owner, data, size, *arguments, transmit, *args, **kwargs)

    return place_order


def _wrap_setter(stock_method: Callable[..., None]) -> Callable[..., None]:
    """Make a method that changes the account first complete the current bar."""

    def change_account(self: BackBroker, *args: Any, **kwargs: Any) -> None:
        self.leave_idle_state()
        stock_method(self, *args, **kwargs)

    return change_account


class BackBroker(bt.brokers.BackBroker):
    """Inherits all matching, margin and valuation from `bt.brokers.BackBroker`.

    Attributes
    ----------
    start_day : orders are rejected until a feed reaches this day number.
    can_idle : whether the fast loop is running. Under the stock loop, no bar's work is skipped.
    has_finite_closes : whether the fast loop has found every close to be finite.
    is_idle : whether the next bar can only change the value of the positions.
    is_observed : if False, a market order is notified only in its last state on each bar.
    deferred_state : the account's state, while bars that keep it need no call to `next`.
    deposits : the day number and the amount of the cash that the strategy added before each bar.
    coordinator : that of the price feeds under the fast loop, which does not call the feeds.
    """

    buy = _wrap_order_method(_StockBroker.buy, MarketBuyOrder)
    sell = _wrap_order_method(_StockBroker.sell, MarketSellOrder)
    set_cash = setcash = _wrap_setter(_StockBroker.set_cash)
    set_shortcash = _wrap_setter(_StockBroker.set_shortcash)
    setcommission = _wrap_setter(_StockBroker.setcommission)
    addcommissioninfo = _wrap_setter(_StockBroker.addcommissioninfo)
    add_order_history = _wrap_setter(_StockBroker.add_order_history)
    add_cash = _wrap_setter(_StockBroker.add_cash)
    stop = _wrap_setter(_StockBroker.stop)
    start_day = -inf
    has_finite_closes = False
    cash: float

    def init(self) -> None:
        super().init()
        self.positions: dict[Feed, Position] = defaultdict(Position)
        self.can_idle, self.is_idle, self.is_observed = False, False, True
        self._new_orders: list[Order] = []  # Accepted on this bar, and not notified yet.
        self.deposits: list[tuple[float, float]] = []
        self._processed_cash: float | None = None  # The cash after the last processed bar.
        self.coordinator: Coordinator | None = None
        self.deferred_state: AccountState | None = None

    def _get_latest_day(self) -> float:
        return max((feed.datetime[0] for feed in self.cerebro.datas if len(feed)), default=-inf)

    @property
    def accepts_orders(self) -> bool:
        if self.start_day > -inf and self._get_latest_day() >= self.start_day:
            self.start_day = -inf
        return self.start_day == -inf

    def next(self) -> None:
        if self.is_idle and self.coordinator is not None and self.coordinator.listings.is_needed:
            self.coordinator.listings.update()  # An ending places an order.
        if self.is_idle and self.deferred_state is None and self.cash == self._processed_cash:
            self._value_held_positions()
            return
        self.is_idle, self.deferred_state = False, None
        deposit: float = sum(self._cash_addition)
        if self._processed_cash is not None:
            deposit += self.cash - self._processed_cash
        if deposit and isfinite(deposit):
            self.deposits.append((self._get_latest_day(), deposit))
        if self.coordinator is not None:
            self.coordinator.begin_step()
        super().next()
        self._processed_cash = self.cash
        while self._new_orders:
            if (order := self._new_orders.pop()).status == bt.Order.Accepted:
                self.notifs.append(clone_order(order))
        has_orders = self.pending or self.submitted or self._toactivate
        if has_orders or self._userhist or self._fundhist or not self.can_idle:
            return
        held = [(feed, position) for feed, position in self.positions.items() if position.size]
        for feed, position in held:
            if _moves_cash(self.getcommissioninfo(feed)) or not isfinite(position.price):
                return
        for feed, position in held:
            position.follow_feed(feed)
        self.is_idle = True

    def _value_held_positions(self) -> None:
        """Value the account without the empty positions, which add zero at a finite close."""
        positions = self.positions
        if self.has_finite_closes:
            self.positions = {feed: held for feed, held in positions.items() if held.size}
        self._get_value()
        self.positions = positions

    def defer_valuation(self, feed: Feed) -> AccountState:
        """Until the next processed bar, value the account on demand, once per bar of `feed`."""
        self._deferred_feed, self._scheme_params = feed, self.getcommissioninfo(feed).p
        self._valued_length = feed.close.lencount
        self.deferred_state = self.get_state()
        return self.deferred_state

    def get_state(self) -> AccountState:
        """Return the current state for the feed of `defer_valuation`."""
        held, params = self.positions.get(self._deferred_feed, _EMPTY_POSITION), self._scheme_params
        return self.cash, held.size, held.price, params.leverage, params.mult, self.p.shortcash

    def _set_state(self, state: AccountState) -> None:
        held, params = self.positions.get(self._deferred_feed, _EMPTY_POSITION), self._scheme_params
        self.cash, held.size, held.price, params.leverage, params.mult, self.p.shortcash = state

    def _update_value(self) -> None:
        state = self.deferred_state
        if state is None or self._deferred_feed.close.lencount == self._valued_length:
            return
        self._valued_length = self._deferred_feed.close.lencount
        if (current_state := self.get_state()) == state:
            self._get_value()
        else:  # The stock broker valued the account before the strategy changed it.
            self._set_state(state)
            self._get_value()
            self._set_state(current_state)

    def get_value(
        self, datas: list[Feed] | None = None, mkt: bool = False, lever: bool = False
    ) -> float:
        self._update_value()
        if datas and len(datas) == 1 and not len(datas[0]) and is_price_feed(datas[0]):
            return 0.0  # Before its first bar, the feed's close is NaN.
        value: float = _StockBroker.get_value(self, datas, mkt, lever)
        return value

    def get_fundvalue(self) -> float:
        self._update_value()
        value: float = self._fundval
        return value

    def get_leverage(self) -> float:
        self._update_value()
        leverage: float = self._leverage
        return leverage

    getvalue, fundvalue = get_value, property(get_fundvalue)

    def leave_idle_state(self) -> None:
        """Store what was left to compute on demand, as the stock broker has it on this bar."""
        self._update_value()
        self.is_idle = False
        self.deferred_state = None
        for position in self.positions.values():
            position.store_feed_values()

    def notify(self, order: Order) -> None:
        if self.is_idle:
            self.is_idle = False
            for feed, position in self.positions.items():
                if position.size:  # A position that the order closes keeps this price.
                    position.adjbase = feed.close[0]
        status = order.status
        if self.is_observed or order.exectype != bt.Order.Market or status not in _ROUTINE_STATUSES:
            self.notifs.append(clone_order(order))
        elif status == bt.Order.Completed:  # A completed order is final, and needs no copy.
            order.executed.markpending()
            self.notifs.append(order)
        elif status == bt.Order.Accepted:
            self._new_orders.append(order)

    def submit(self, order: Order, check: bool = True) -> Order:
        if self.accepts_orders:
            return _StockBroker.submit(self, order, check)
        order.reject()
        self.notify(order)
        return order
