"""The rule of fills: an order fills on a bar that starts after its placement, at a valid price."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan

import backtrader as bt

from btpinball.core.errors import DataError
from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.feed.aliases import Broker, Feed, Order, Strategy
from btpinball.engine.feed.sources import get_source_feed, get_symbol
from btpinball.engine.feed.timing import is_price_feed


def get_strategy_day(strategy: Strategy) -> float:
    """Return the strategy's clock. While the broker runs, it is that of the previous step."""
    clock = strategy.lines.datetime
    return clock.array[clock._idx] if clock.lencount else -inf


@dataclass(slots=True)
class _OrderState:
    placement_day: float  # The strategy's clock when it placed the order.
    previous_day: float  # The day number of the latest bar on which the order was considered.
    is_held: bool = False


class OrderGuard:
    """Deactivates each order on the steps that cannot fill it.

    The broker skips an inactive order and keeps it pending, as it does for a bracket's children.
    """

    def __init__(self, broker: Broker, feeds: Sequence[Feed]) -> None:
        self._broker, feed = broker, feeds[0]
        self._unchecked_types = {bt.Order.Historical}  # Such an order has its own time and price.
        # If every step is a new bar with valid prices, no market order can fail a check.
        if len(feeds) == 1 and feed.has_valid_prices and not feed._filters:
            self._unchecked_types.add(bt.Order.Market)
        self._states: dict[int, _OrderState] = {}  # The keys are the references of open orders.

    def hold_orders(self) -> None:
        """Run on each step, after the feeds have advanced and before the broker fills orders."""
        previous_states, self._states = self._states, {}
        for order in (*self._broker.submitted, *self._broker.pending):
            if order.exectype in self._unchecked_types:
                continue
            state = previous_states.get(order.ref) or _create_state(order)
            self._states[order.ref] = state
            feed = order.p.data
            day = feed.lines.datetime[0] if len(feed) else -inf
            if state.is_held or order._active is True:
                order._active = bool(self._can_fill(order, feed, day, state))
                state.is_held = not order._active
            # cerebro can move a replayed feed back to its previous bar.
            state.previous_day = max(state.previous_day, day)

    def _can_fill(self, order: Order, feed: Feed, day: float, state: _OrderState) -> bool:
        params, is_market = self._broker.p, order.exectype == bt.Order.Market
        is_capped = (params.slip_perc or params.slip_fixed) and not params.slip_out
        source, created = get_source_feed(feed), order.created
        cheats_on_close = is_market and params.coc and order.info.get("coc", True)
        # Cheat-on-close takes only a close of the step on which the order was placed.
        if cheats_on_close and created.dt >= state.placement_day and is_valid_price(created.pclose):
            return not is_capped or _has_valid_range(feed)
        if day <= state.previous_day:
            return False
        if not is_price_feed(source):
            return True
        # A resampled bar starts with the first source bar after its predecessor.
        schedule = source.schedule
        row = schedule.day_numbers.searchsorted(state.previous_day, "right")
        if row < len(schedule.deadlines) and state.placement_day >= schedule.deadlines[row]:
            return False
        if order.exectype == bt.Order.Close:
            return bool(is_valid_price(feed.close[0]))
        if cheats_on_close:
            if not is_valid_price(feed.close[0]):
                return False
            created.dt, created.pclose = day, feed.close[0]
        elif source.has_opens:
            # A replayed bar keeps its first open, and the broker reads the latest tick.
            if not is_valid_price(feed.open[0] if feed.tick_open is None else feed.tick_open):
                return False
        elif is_market:
            raise DataError(
                f"cannot fill a market order: {get_symbol(feed)} has no open prices. Add an open "
                "column, or fill at the close with exectype=bt.Order.Close"
            )
        elif feed.open[0] == 0:
            return False
        if is_capped:
            return _has_valid_range(feed)
        # A missing high or low triggers nothing, and a zero or infinite one would.
        return is_market or all(is_valid_price(x) or isnan(x) for x in (feed.high[0], feed.low[0]))


def _has_valid_range(feed: Feed) -> bool:
    """Return whether the broker can cap a slipped price at the bar's high and low."""
    high, low = feed.high[0], feed.low[0]
    if isnan(high + low) and is_valid_price(feed.close[0]):
        raise DataError(
            f"cannot cap slippage: {get_symbol(feed)} has no high or low at "
            f"{feed.datetime.datetime()}. Add them, or set the slippage with slip_out=True"
        )
    return bool(is_valid_price(high) and is_valid_price(low))


def _create_state(order: Order) -> _OrderState:
    params, created_day = order.p, order.created.dt
    placement_day = created_day if params.owner is None else get_strategy_day(params.owner)
    if isnan(created_day):  # cerebro has moved a replayed feed back to before its first bar.
        order.created.dt = created_day = placement_day
    if isinstance(params.valid, dt.date):
        _expire_at_session_end(order)
    # Under cheat-on-open, the feed has already advanced to the bar that fills the order.
    return _OrderState(placement_day, min(created_day, placement_day))


def _expire_at_session_end(order: Order) -> None:
    """Compare `valid` with the end of each daily bar's session, as a stock CSV feed does."""
    feed, valid = order.p.data, order.p.valid
    if not is_price_feed(feed) or feed.timing.is_intraday:
        return
    # A time that was computed from a bar's own datetime already compares with the labels.
    if not isinstance(valid, dt.datetime) or valid.time() != feed.num2date(order.created.dt).time():
        order.valid -= (order.dteos - order.created.dt) % 1
