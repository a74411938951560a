"""Cheaper ways to create and copy backtrader's orders and trades, which dominate a run."""

import datetime as dt
from functools import cached_property
from math import isnan
from typing import Self

import backtrader as bt
from backtrader.utils import AutoOrderedDict

from btpinball.engine.feed.aliases import Feed, Order, Strategy


class _Creation(bt.OrderData):
    """The `created` of a market order."""

    exbits = ()
    p1 = p2 = remsize = psize = pprice = 0
    value = comm = pnl = 0.0
    margin = trailamount = trailpercent = _plimit = None

    def __init__(self, day: float, size: float, price: float | None, close: float) -> None:
        self.dt, self.size, self.pclose = day, size, close
        self.price = self.pricelimit = price or close


class _Execution(bt.OrderData):
    """The `executed` of a market order."""

    pclose = pricelimit = trailamount = trailpercent = _plimit = 0.0

    def __init__(self, size: float) -> None:
        self.exbits: list[bt.OrderExecutionBit] = []
        self.remsize = size
        self.dt = self.margin = None
        self.p1 = self.p2 = self.size = self.psize = self.pprice = 0
        self.price = self.value = self.comm = self.pnl = 0.0


class _MarketOrder:
    """The attributes that `bt.Order.__init__` gives every plain market order."""

    exectype = bt.Order.Market
    parent = _plimit = None
    transmit = _active = True
    triggered = False
    position = tradeid = 0
    _limitoffset = 0.0
    data: Feed
    _creation_day: float

    @cached_property
    def dteos(self) -> float:
        """The end of the order's session, which is slow to compute and seldom read."""
        day, session_end = self._creation_day, self.data.p.sessionend
        time = dt.datetime.min if isnan(day) else self.data.num2date(day)
        end = dt.datetime.combine(time, session_end)
        return float(self.data.date2num(end + dt.timedelta(days=end < time)))


class MarketBuyOrder(_MarketOrder, bt.BuyOrder):
    pass


class MarketSellOrder(_MarketOrder, bt.SellOrder):
    pass


def create_market_order(
    order_class: type[Order], owner: Strategy, feed: Feed, size: float, price: float | None
) -> Order:
    """Return the equal of `order_class(owner=owner, data=feed, size=size, price=price)`."""
    order, params = object.__new__(order_class), object.__new__(order_class.params)
    order.params = order.p = params
    order.owner = params.owner = owner
    order.data = params.data = feed
    params.size, params.price = size, price
    order.size = size = size if order_class is MarketBuyOrder else -size
    order.ref = next(bt.Order.refbasis)
    order.status = bt.Order.Created
    order.broker = order.comminfo = None
    order.info = AutoOrderedDict()
    order._creation_day = day = feed.datetime[0]
    order.created = _Creation(day, size, price, feed.close[0])
    order.executed = _Execution(size)
    return order


def _copy_instance[T](instance: T) -> T:
    duplicate = object.__new__(type(instance))
    duplicate.__dict__ = instance.__dict__.copy()
    return duplicate


def clone_order(order: Order) -> Order:
    """Return the equal of `order.clone()`."""
    order.executed.markpending()
    clone = _copy_instance(order)
    clone.executed = _copy_instance(order.executed)
    return clone


class Trade(bt.Trade):
    """backtrader copies a trade for each notification, by default through the pickle protocol."""

    def __copy__(self) -> Self:
        return _copy_instance(self)


def add_notification(strategy: Strategy, order: Order) -> None:
    """Call `strategy._addnotification`, with a `Trade` of this module if `order` opens one."""
    if not (order.executed.size or order.p.simulated):
        strategy._orderspending.append(order)
        return
    feed, fills = order.data, order.executed.exbits
    if order.status == bt.Order.Completed and len(fills) == 1 and feed._compensate is None:
        trades = strategy._trades[feed][order.tradeid]
        if not fills[0].closed and (not trades or trades[-1].isclosed):
            trades.append(Trade(feed, order.tradeid, strategy._tradehistoryon))
    strategy._addnotification(order)
