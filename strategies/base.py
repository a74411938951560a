"""The base of the sample strategies, which places their orders."""

import datetime as dt
from math import inf, isnan

import backtrader as bt

from btpinball.core.errors import OrderWarning, ParameterError, issue_warning
from btpinball.core.validation import check_flag, check_fraction, check_names
from btpinball.engine.adapter.columns import require_column
from btpinball.engine.adapter.introspection import get_parameter_names
from btpinball.engine.execution import (
    MonitoredStrategy,
    disable_runonce_if_short,
    is_tradable,
    liquidate_position,
    record_zero_size,
)
from btpinball.engine.feed.aliases import Declaration, Feed, Order
from btpinball.engine.feed.sources import list_symbol_feeds
from btpinball.engine.feed.targets import get_open_orders
from btpinball.engine.ledger import REJECTION_REASONS, ZERO_SIZE_REASON
from btpinball.strategies.sizing import (
    FRACTIONAL_HINT,
    compute_max_position,
    round_size,
)


class SampleStrategy(MonitoredStrategy):
    """A strategy that trades with market orders, which fill at the next open.

    It places no order on a bar whose close is zero or missing. At zero or negative equity it
    closes its positions and stops trading.

    Parameters
    ----------
    use_loss : bool, default True
        False runs the same rule without the loss, as a control.
    fractional : bool, default False
        Whether to trade fractions of a unit.

    Attributes
    ----------
    symbol_feeds : list of feed
        The feeds that share the equity: all but the copies that resampling adds.
    rejected : list of (datetime, str)
        The time and the reason of each order that was not filled.
    insolvency_time : datetime or None
        The first bar with zero or negative equity.

    Examples
    --------
    >>> from btpinball import Cerebro, load_sample, price_feed
    >>> class HoldAll(SampleStrategy):
    ...     def next(self):
    ...         for data in self.symbol_feeds:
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
        self.symbol_feeds = list_symbol_feeds(self) or [self.data]
        self.rejected: list[tuple[dt.datetime, str]] = []
        self.insolvency_time: dt.datetime | None = None
        self._last_orders: dict[Feed, Order] = {}
        self._zero_size_cash: float | None = None
        # By feed and weight, the lowest close at which an account of only that cash bought no unit.
        self._zero_size_closes: dict[tuple[Feed, float], float] = {}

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
            and an equal share for each of `symbol_feeds` with it.

        Raises
        ------
        ParameterError
            If `side` or `weight` is out of range.
        """
        feed = self.data if data is None else data
        size = self.broker.getposition(feed).size
        if side == (1 if size > 0 else -1 if size else 0):
            return
        if side not in (1, 0, -1):
            raise ParameterError(f"hold takes 1, 0 or -1, got {side}: for a size, use trade_to")
        if not side:
            self.trade_to(0, feed)
        elif weight is None:
            self._open_position(side, feed, 1 if data is None else 1 / len(self.symbol_feeds))
        else:
            self._open_position(side, feed, check_fraction("weight", weight))

    def _open_position(self, side: int, feed: Feed, weight: float) -> None:
        cash, close, key = self.broker.getcash(), feed.close[0], (feed, weight)
        if cash == self._zero_size_cash and close >= self._zero_size_closes.get(key, inf):
            return  # The size is still zero, and computing it would value the account on every bar.
        if not self._can_order(feed) or isnan(self.broker.getvalue()):
            return
        max_size = compute_max_position(self.broker, feed, weight)
        size = round_size(max_size, self.p.fractional)
        if weight and not size:
            self.record_zero_size(
                feed, ZERO_SIZE_REASON if max_size else REJECTION_REASONS[bt.Order.Margin]
            )
            if close > 0 and self.broker.getvalue() == cash and not get_open_orders(self.broker):
                self._zero_size_closes[key] = close
        if size or self.broker.getposition(feed).size:
            self._last_orders[feed] = self.order_target_size(feed, side * size)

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
            self._last_orders[feed] = self.order_target_size(feed, size)

    def _can_order(self, feed: Feed) -> bool:
        order = self._last_orders.get(feed)
        return (
            (order is None or not order.alive())
            and self.insolvency_time is None
            and getattr(self.broker, "accepts_orders", True)  # It is False before `start`.
            and is_tradable(feed)
        )

    def notify_insolvency(self) -> None:
        if self.insolvency_time is not None:
            return
        held_feeds = [feed for feed in self.datas if len(feed) and self.getposition(feed)]
        if all(map(is_tradable, held_feeds)):  # A zero or missing close is no valuation.
            self.insolvency_time = self.datetime.datetime()
            for order in self.broker.get_orders_open():
                if order.owner is self:
                    self.cancel(order)
            for feed in held_feeds:
                liquidate_position(self, feed)

    def notify_rejection(self, order: Order) -> None:
        self.rejected.append((self.datetime.datetime(), REJECTION_REASONS[order.status]))

    def record_zero_size(self, feed: Feed, reason: str = ZERO_SIZE_REASON) -> None:
        """Add an order that is too small to place to `rejected`, once until the cash changes."""
        if (cash := self.broker.getcash()) != self._zero_size_cash:
            self._zero_size_cash, self._zero_size_closes = cash, {}
            self.rejected.append((self.datetime.datetime(), reason))
            record_zero_size(self, feed)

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
