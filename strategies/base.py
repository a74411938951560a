"""The base of the sample strategies: position sizes, orders, rejections and insolvency."""

import datetime as dt
from math import inf, isnan, nan

import backtrader as bt

from btpinball.core.errors import OrderWarning, ParameterError, issue_warning
from btpinball.core.validation import check_flag, check_fraction, check_names
from btpinball.engine.adapter.columns import require_column
from btpinball.engine.adapter.introspection import get_parameter_names
from btpinball.engine.execution import (
    MonitoredStrategy,
    defer_to_valid_open,
    has_valid_close,
    liquidate_position,
)
from btpinball.engine.feed.aliases import Declaration, Feed, Order
from btpinball.engine.inspection import disable_runonce_if_short
from btpinball.strategies.sizing import FRACTIONAL_HINT, compute_max_position, round_size

ZERO_SIZE_REASON = "the size is less than one unit"
REJECTION_REASONS = {bt.Order.Margin: "not enough cash", bt.Order.Rejected: "the broker refused"}


class SampleStrategy(MonitoredStrategy):
    """A strategy that trades with market orders, which fill at the next valid open.

    It places no order on a bar whose close is zero or absent. At zero or negative equity it
    closes its positions and stops trading.

    Parameters
    ----------
    use_loss : bool, default True
        False runs the same rule without the loss, as a control.
    fractional : bool, default False
        Whether to trade fractions of a unit.

    Attributes
    ----------
    rejected : list of (datetime, str)
        The time and the reason of each order that was not filled.
    insolvency_time : datetime or None
        The first bar with zero or negative equity.

    Examples
    --------
    >>> from btpinball import Cerebro, load_sample, price_feed
    >>> class HoldAll(SampleStrategy):
    ...     def next(self):
    ...         for data in self.datas:
    ...             self.hold(1, data)
    >>> cerebro = Cerebro()
    >>> for name in ("goog", "ibm"):
    ...     _ = cerebro.adddata(price_feed(load_sample(name)))
    >>> _ = cerebro.addstrategy(HoldAll)
    >>> [strategy] = cerebro.run()
    >>> [strategy.getposition(data).size for data in strategy.datas]
    [47, 55]
    """

    params: Declaration = (("use_loss", True), ("fractional", False))

    def __init__(self, **unknown: object) -> None:
        check_names(type(self).__name__, unknown, get_parameter_names(self))
        check_flag("use_loss", self.p.use_loss)
        check_flag("fractional", self.p.fractional)
        require_column(self.data, "open")
        self.rejected: list[tuple[dt.datetime, str]] = []
        self.insolvency_time: dt.datetime | None = None
        self._open_orders: dict[Feed, Order] = {}
        self._zero_size_cash: float | None = None
        self._unaffordable_account, self._unaffordable_close = (nan, nan), inf

    def start(self) -> None:
        disable_runonce_if_short(self)

    def hold(self, side: int, data: Feed = None, *, weight: float | None = None) -> None:
        """Be long, short or flat. A position that is already on that side keeps its size.

        Parameters
        ----------
        side : {1, -1, 0}
            Long, short or flat.
        data : feed, optional
            The default is the first feed.
        weight : float, optional
            The largest share of the equity for a new position. The default is 1 without `data`,
            and an equal share for each of the strategy's feeds with it.

        Raises
        ------
        ParameterError
            If `side` or `weight` is out of range.
        """
        feed = self.data if data is None else data
        if data is not None and not len(feed):
            return
        size = self.broker.getposition(feed).size
        if side == (1 if size > 0 else -1 if size else 0):
            return
        if side not in (1, 0, -1):
            raise ParameterError(f"hold takes 1, 0 or -1, got {side}: for a size, use trade_to")
        if not side:
            self.trade_to(0, feed)
        elif weight is None:
            self._open_position(side, feed, 1 if data is None else 1 / len(self.datas))
        else:
            self._open_position(side, feed, check_fraction("weight", weight))

    def _open_position(self, side: int, feed: Feed, weight: float) -> None:
        broker, close = self.broker, feed.close[0]
        # An account that cannot afford one unit may stay so for most of a long run.
        account = broker.getcash(), weight
        if close >= self._unaffordable_close and account == self._unaffordable_account:
            return
        if not self._can_order(feed) or isnan(broker.getvalue()):
            return
        max_size = compute_max_position(broker, feed, weight)
        size = round_size(max_size, self.p.fractional)
        if weight and not size:
            self.record_zero_size(
                ZERO_SIZE_REASON if max_size else REJECTION_REASONS[bt.Order.Margin]
            )
            if close > 0 and len(self.datas) == 1 and not self.position:
                self._unaffordable_account, self._unaffordable_close = account, close
        self._order_difference(side * size, feed)

    def trade_to(self, size: float, data: Feed = None) -> None:
        """Order the difference between the position and `size`, unless an order is still open.

        Parameters
        ----------
        size : float
            The target number of units, negative for a short.
        data : feed, optional
            The default is the first feed.
        """
        feed = self.data if data is None else data
        if self._can_order(feed):
            self._order_difference(size, feed)

    def _order_difference(self, size: float, feed: Feed) -> None:
        if change := size - self.broker.getposition(feed).size:
            self._track_order((self.buy if change > 0 else self.sell)(feed, abs(change)))

    def _can_order(self, feed: Feed) -> bool:
        order = self._open_orders.get(feed)
        return (
            (order is None or not order.alive())
            and self.insolvency_time is None
            and getattr(self.broker, "accepts_orders", True)  # False before Cerebro's `start`
            and has_valid_close(feed)
        )

    def _track_order(self, order: Order) -> None:
        self._open_orders[order.data] = order
        defer_to_valid_open(order)

    def notify_insolvency(self) -> None:
        if self.insolvency_time is not None:
            return
        held_feeds = [feed for feed in self.datas if len(feed) and self.getposition(feed)]
        if all(map(has_valid_close, held_feeds)):  # a close of zero is no valuation
            self.insolvency_time = self.datetime.datetime()
            for order in self.broker.get_orders_open():
                if order.owner is self:
                    self.cancel(order)
            for feed in held_feeds:
                self._track_order(liquidate_position(self, feed))

    def notify_order(self, order: Order) -> None:
        if order.status in REJECTION_REASONS:
            self.rejected.append((self.datetime.datetime(), REJECTION_REASONS[order.status]))

    def record_zero_size(self, reason: str = ZERO_SIZE_REASON) -> None:
        """Add an order that is too small to place to `rejected`, once until the cash changes."""
        if (cash := self.broker.getcash()) != self._zero_size_cash:
            self._zero_size_cash = cash
            self.rejected.append((self.datetime.datetime(), reason))

    def stop(self) -> None:
        name = type(self).__name__
        if self.rejected:
            time, reason = self.rejected[0]
            issue_warning(
                OrderWarning(
                    f"{name}: {len(self.rejected):,} of its orders went unfilled, ",
                    f"the first at {time} ({reason})",
                    FRACTIONAL_HINT if reason == ZERO_SIZE_REASON else "",
                )
            )
        if self.insolvency_time is not None:
            issue_warning(
                OrderWarning(
                    f"{name} is insolvent from {self.insolvency_time}, and stopped trading"
                )
            )
