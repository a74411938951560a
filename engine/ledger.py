"""A finished strategy's bars, equity, orders, fills and costs, as arrays and lists.

A "day" is backtrader's day number. A bar's step day is the strategy's clock when the bar arrives.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from math import inf
from operator import attrgetter
from typing import NamedTuple

import backtrader as bt
import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.adapter.inputs import copy_values
from btpinball.engine.equity_recorder import Recorder
from btpinball.engine.feed.aliases import Broker, Feed, Order, Strategy
from btpinball.engine.feed.sources import get_symbol, list_symbol_feeds
from btpinball.engine.stepping import get_step_days

ZERO_SIZE_REASON = "the size is less than one unit"
REDUCED_REASON = "the cash covered only part of it"
REJECTION_REASONS = {bt.Order.Margin: "not enough cash", bt.Order.Rejected: "the broker refused"}


class Fill(NamedTuple):
    order: Order
    feed: Feed
    day: float  # The step day of the first bar whose equity includes the fill.
    price: float
    position: float  # The size of the position afterwards.
    slippage: float  # In price units.
    cost: float  # Commission, interest and slippage, in cash.


def get_recorder(strategy: Strategy) -> Recorder | None:
    return next((x for x in strategy._slave_analyzers if isinstance(x, Recorder)), None)


def get_start_day(strategy: Strategy) -> float:
    """Return the day of `Cerebro`'s `start`, or minus infinity."""
    return -inf if (recorder := get_recorder(strategy)) is None else float(recorder.p.start_day)


def get_bar_prices(feed: Feed) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the step day, the open and the close of each loaded bar that has a valid close."""
    opens, closes = copy_values(feed.open), copy_values(feed.close)
    days, is_valid = get_step_days(feed)[: len(closes)], is_valid_price(closes)
    return days[is_valid], opens[is_valid], closes[is_valid]


def get_run_days(strategy: Strategy) -> FloatArray:
    """Return each step day of the run, and those that remained if the strategy stopped it."""
    days = copy_values(strategy.lines.datetime)[: len(strategy)]
    last_day = days[-1] if len(days) else -inf
    remaining = [x[x > last_day] for x in map(get_step_days, list_symbol_feeds(strategy))]
    days = np.concatenate([days, *remaining])
    return days if (days[1:] > days[:-1]).all() else np.unique(days)


def get_recorded_equity(strategy: Strategy) -> tuple[FloatArray, FloatArray] | None:
    """Return the day and the broker's value of each bar, or None if nothing recorded them."""
    if (recorder := get_recorder(strategy)) is not None:
        return np.array(recorder.days), np.array(recorder.values)
    bar_count, days = len(strategy), strategy.lines.datetime.array
    for observer in strategy.getobservers():
        is_value_observer = isinstance(observer, bt.observers.Broker | bt.observers.Value)
        # In fund mode it holds the value of one share, and with exactbars only the last bars.
        if is_value_observer and not observer._fundmode and len(days) >= bar_count:
            return np.array(days)[:bar_count], np.array(observer.lines.value.array)[:bar_count]
    return None


def sample_equity(strategy: Strategy, days: FloatArray) -> FloatArray:
    """Return the latest recorded equity on each of `days`."""
    recorded = get_recorded_equity(strategy)
    assert recorded is not None
    return _sample_values(*recorded, days, recorded[1][0])


def _sample_values(
    value_days: FloatArray, values: FloatArray, days: FloatArray, initial_value: float = 0.0
) -> FloatArray:
    """Return the latest of `values` on each of `days`, or `initial_value` before the first."""
    if np.array_equal(value_days[-len(days) :], days):
        return values[-len(days) :]
    return np.append(initial_value, values)[value_days.searchsorted(days, "right")]


def list_deposits(strategy: Strategy) -> list[tuple[float, float]] | None:
    """Return the day and the amount of each addition of cash, or None if nothing records them."""
    recorder = get_recorder(strategy)
    return recorder.deposits if recorder and hasattr(strategy.broker, "deposits") else None


def list_orders(strategy: Strategy) -> list[Order]:
    """List each order in its last state, but for those rejected before `Cerebro`'s `start`."""
    # The strategy has not been notified of the last bar's orders. The broker has only those of
    # the latest run under optstrategy.
    queues = (getattr(strategy.broker, name, ()) for name in ("notifs", "submitted", "pending"))
    latest = (order for order in chain(*queues) if order is not None and order.owner is strategy)
    orders = {x.ref: x for x in chain(strategy._orders, strategy._orderspending, latest)}.values()
    start_day, rejected = get_start_day(strategy), bt.Order.Rejected
    listed = [x for x in orders if x.status != rejected or x.executed.dt >= start_day]
    return sorted(listed, key=attrgetter("ref"))


def list_unfilled_orders(strategy: Strategy) -> list[tuple[float, str]]:
    """Return the day and the reason of each order that was refused, much reduced or too small.

    In a portfolio, the reason names the symbol.
    """
    broker, has_several = strategy.broker, len(list_symbol_feeds(strategy)) > 1
    refused = [order for order in list_orders(strategy) if order.status in REJECTION_REASONS]
    events = [(x.created.dt, x.data, REJECTION_REASONS[x.status]) for x in refused]
    events += [(day, x, ZERO_SIZE_REASON) for day, x in getattr(broker, "zero_size_orders", ())]
    events += [(day, x, REDUCED_REASON) for day, x in getattr(broker, "reduced_orders", ())]
    return sorted(
        (day, f"{get_symbol(feed)}: {reason}" if has_several else reason)
        for day, feed, reason in events
    )


def list_trade_results(strategy: Strategy) -> list[tuple[float, float, float]]:
    """Return each trade's entry day, exit day (infinite if it is open) and realized profit."""
    return [
        (trade.dtopen, trade.dtclose if trade.isclosed else inf, trade.pnlcomm)
        for trades_by_id in strategy._trades.values()
        for trades in trades_by_id.values()
        for trade in trades
        if trade.status != trade.Created
    ]


def get_accrued_interest(strategy: Strategy) -> dict[int, float]:
    """Return the interest that was paid and is in no fill's commission, by the `id` of its feed."""
    return {id(feed): x for feed, x in getattr(strategy.broker, "d_credit", {}).items()}


def iterate_executions(strategy: Strategy) -> Iterator[tuple[Order, Feed, bt.OrderExecutionBit]]:
    """Yield each execution in order of time, with its order and the feed of its position."""
    for order in strategy._orders:
        if order.executed.size:
            feed = order.p.data
            feed = feed if feed._compensate is None else feed._compensate
            for execution in order.executed.iterpending():
                yield order, feed, execution


def list_fills(strategy: Strategy) -> list[Fill]:
    """Return the strategy's fills in order of time. The feeds must have kept their bars."""
    broker, fills = strategy.broker, []
    has_slippage = any(getattr(broker.p, name, 0) for name in ("slip_perc", "slip_fixed"))
    cheats_on_close = getattr(broker.p, "coc", False)
    step_days = {id(feed): get_step_days(feed) for feed in strategy.datas}
    has_late_bars = any(getattr(feed, "late_steps", None) for feed in strategy.datas)
    for order, feed, execution in iterate_executions(strategy):
        day, price, cost, slippage = execution.dt, execution.price, execution.comm, 0.0
        if has_slippage or cheats_on_close or has_late_bars:
            days = step_days[id(feed)]
            row = min(bisect_left(feed.lines.datetime.array, day), len(days) - 1)
            is_at_close = cheats_on_close and order.exectype == bt.Order.Market
            if has_slippage:
                first_price = order.created.pclose if is_at_close else feed.open.array[row]
                slippage = _measure_slippage(order, price, first_price)
                cost += slippage * abs(execution.size) * broker.getcommissioninfo(feed).p.mult
            if is_at_close:  # It has the date of the bar before the one that executed it.
                day = days[min(row + 1, len(days) - 1)]
            elif days[row] != feed.lines.datetime.array[row]:
                day = days[row]
        fills.append(Fill(order, feed, day, price, execution.psize, slippage, cost))
    return fills


def _measure_slippage(order: Order, fill_price: float, first_price: float) -> float:
    """Return how much worse `fill_price` is than the order's price with no slippage."""
    kind, created, price = order.exectype, order.created, first_price
    if kind in (bt.Order.Close, bt.Order.Historical):
        return float(order.info.get("slippage", 0.0))  # A replayed fill states its own.
    worse, better = (max, min) if order.isbuy() else (min, max)
    if kind == bt.Order.Limit:
        price = better(price, created.price)
    elif kind != bt.Order.Market:  # A stop order fills at its trigger, or at the open past it.
        price = worse(price, created.price)
    return abs(worse(fill_price, price) - price)


def compute_cost_rate(broker: Broker, feed: Feed, value: float, price: float) -> float:
    """Return the commission and slippage of an order for `value` at `price`, over `value`."""
    scheme = broker.getcommissioninfo(feed)
    slippage = getattr(broker.p, "slip_perc", 0) + getattr(broker.p, "slip_fixed", 0) / price
    commission = scheme.getcommission(value / price / scheme.p.mult, price) / value if value else 0
    return float(commission + slippage + commission * slippage)


def compute_notional_values(strategy: Strategy, fills: list[Fill], days: FloatArray) -> FloatArray:
    """Return the sum of each position's absolute size, close and multiplier, on each of `days`."""
    fills_by_feed, values = defaultdict(list), np.zeros(len(days))
    for fill in fills:
        fills_by_feed[id(fill.feed)].append((fill.day, fill.position))
    for feed in strategy.datas:
        if id(feed) in fills_by_feed:
            fill_days, positions = np.array(fills_by_feed[id(feed)]).T
            bar_days, _, closes = get_bar_prices(feed)
            counts = np.diff(days.searchsorted(np.sort(fill_days)), prepend=0, append=len(days))
            sizes = np.append(0, positions).repeat(counts)
            multiplier = strategy.broker.getcommissioninfo(feed).p.mult
            values += np.abs(sizes * _sample_values(bar_days, closes, days) * multiplier)
    return values
