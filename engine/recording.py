"""A finished strategy's equity, exposure, orders and trades, as pandas objects.

Times are in the first feed's time zone, if it has one.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import nan

import backtrader as bt
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.feed.sources import get_symbol
from btpinball.engine.feed_times import convert_to_feed_times
from btpinball.engine.ledger import (
    compute_notional_values,
    get_accrued_interest,
    get_recorded_equity,
    iterate_executions,
    list_fills,
    list_orders,
)

type FloatSeries = pd.Series[float]  # An alias is not evaluated, as pandas needs.

ORDER_COLUMNS = {
    "symbol": "str",
    "created_time": "time",
    "type": "str",
    "size": "float",
    "status": "str",
    "fill_time": "time",
    "fill_size": "float",
    "fill_price": "float",
    "commission": "float",
}
TRADE_COLUMNS = {
    "symbol": "str",
    "entry_time": "time",
    "exit_time": "time",
    "size": "float",
    "entry_price": "float",
    "exit_price": "float",
    "bar_count": "int",
    "commission": "float",
    "profit": "float",
    "unrealized_profit": "float",
    "return": "float",
}


def check_finished(strategy: object) -> None:
    if not isinstance(strategy, bt.Strategy):
        raise TypeError(
            "strategy must be one finished strategy, such as cerebro.run()[0] (under optstrategy, "
            f"that needs optreturn=False), got {type(strategy).__name__}"
        )


def get_equity(strategy: bt.Strategy) -> FloatSeries | None:
    """Return the broker's value at the close of each bar, warm-up included.

    Parameters
    ----------
    strategy : bt.Strategy
        A strategy that has run. Under `bt.Cerebro`, the values are those of its `Broker` or
        `Value` observer.

    Returns
    -------
    Series or None
        Values by time, or None if nothing recorded them.

    Raises
    ------
    TypeError
        If `strategy` is not one strategy's instance.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample, run_backtest
    >>> strategy = run_backtest(CalmTrend, load_sample("goog")).strategy
    >>> get_equity(strategy).iloc[0].item()
    100000.0
    """
    check_finished(strategy)
    recorded = get_recorded_equity(strategy)
    return None if recorded is None else _build_series(strategy, *recorded, "equity")


def get_exposure(strategy: bt.Strategy) -> FloatSeries | None:
    """Return the notional value of the positions over the equity, at the close of each bar.

    Parameters
    ----------
    strategy : bt.Strategy
        A strategy that has run.

    Returns
    -------
    Series or None
        Ratios by time. Short positions count as positive, and futures at their price times their
        multiplier. It is NaN for a position held with no equity. The result is None if nothing
        recorded the equity, or `exactbars` discarded the prices.

    Raises
    ------
    TypeError
        If `strategy` is not one strategy's instance.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample, run_backtest
    >>> strategy = run_backtest(CalmTrend, load_sample("goog")).strategy
    >>> round(float(get_exposure(strategy).max()), 1)
    1.0
    """
    check_finished(strategy)
    if (recorded := get_recorded_equity(strategy)) is None or strategy.cerebro.p.exactbars > 0:
        return None
    days, equity = recorded
    values = compute_notional_values(strategy, list_fills(strategy), days)
    ratios = np.where(values == 0, 0.0, values / np.where(equity > 0, equity, nan))
    return _build_series(strategy, days, ratios, "exposure")


def get_orders(strategy: bt.Strategy) -> pd.DataFrame:
    """Return a row for each order in its last state, those of the last bar included.

    Parameters
    ----------
    strategy : bt.Strategy
        A strategy that has run, under any cerebro.

    Returns
    -------
    DataFrame
        `symbol`, `created_time`, `type` (such as "Market"), `size` (negative for a sale),
        `status` (such as "Completed" or "Margin"), and the last `fill_time`, total `fill_size`,
        mean `fill_price` and `commission`. The time and price are missing where nothing filled.

    Raises
    ------
    TypeError
        If `strategy` is not one strategy's instance.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample, run_backtest
    >>> strategy = run_backtest(CalmTrend, load_sample("goog")).strategy
    >>> get_orders(strategy)["type"].unique().tolist()
    ['Market']
    """
    check_finished(strategy)
    symbols = {id(feed): get_symbol(feed) for feed in strategy.datas}
    type_names, status_names = bt.Order.ExecTypes, bt.Order.Status
    rows = []
    for order in list_orders(strategy):
        created, executed = order.created, order.executed
        rows.append(
            (
                symbols[id(order.p.data)],
                created.dt,
                order.info.get("order_type") or type_names[order.exectype],  # A replay states it.
                created.size,
                status_names[order.status],
                executed.exbits[-1].dt if executed.size else nan,
                executed.size,
                executed.price if executed.size else nan,
                executed.comm,
            )
        )
    return _build_table(strategy, rows, ORDER_COLUMNS)


def get_trades(strategy: bt.Strategy) -> pd.DataFrame:
    """Return a row for each trade, from opening a position to closing or reversing it.

    Parameters
    ----------
    strategy : bt.Strategy
        A strategy that has run, under any cerebro.

    Returns
    -------
    DataFrame
        `symbol`, `entry_time`, `exit_time`, `size` (all units entered, negative for a short),
        mean `entry_price` and `exit_price`, `bar_count`, `commission` (with interest), the realized
        `profit` after commission, the `unrealized_profit` at the last close, and `return`: both
        profits over the notional value entered. An open trade has no exit time or price.

    Raises
    ------
    TypeError
        If `strategy` is not one strategy's instance.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample, run_backtest
    >>> strategy = run_backtest(CalmTrend, load_sample("goog")).strategy
    >>> len(get_trades(strategy))
    55
    """
    check_finished(strategy)
    parts_by_key, interest_by_feed = _group_executions(strategy), get_accrued_interest(strategy)
    rows = []
    for feed, trades_by_id in strategy._trades.items():
        symbol, scheme = get_symbol(feed), strategy.broker.getcommissioninfo(feed)
        trades = [x for listed in trades_by_id.values() for x in listed if x.status != x.Created]
        # Interest that no closing fill has been charged with goes to the symbol's latest trade.
        latest = max(trades, key=lambda x: (x.isopen, x.dtopen), default=None)
        for trade in trades:
            parts = parts_by_key[id(feed), trade.tradeid]
            size, entry_value, exit_value = _sum_trade_parts(parts)
            interest = interest_by_feed.get(id(feed), 0.0) if trade is latest else 0.0
            is_closed, profit, unrealized = trade.isclosed, trade.pnlcomm - interest, 0.0
            if not is_closed:
                unrealized = scheme.profitandloss(trade.size, trade.price, feed.close[0])
                # The broker applies a stock's multiplier only when the position closes.
                unrealized /= scheme.p.mult if scheme.stocklike else 1
            rows.append(
                (
                    symbol,
                    trade.dtopen,
                    trade.dtclose if is_closed else nan,
                    size,
                    entry_value / size,
                    exit_value / size if is_closed else nan,
                    (trade.barclose if is_closed else len(feed)) - trade.baropen,
                    trade.commission + interest,
                    profit,
                    unrealized,
                    (profit + unrealized) / (abs(entry_value * scheme.p.mult) or nan),
                )
            )
    rows.sort(key=lambda row: row[1])
    return _build_table(strategy, rows, TRADE_COLUMNS)


def _group_executions(strategy: Strategy) -> dict[tuple[int, int], Iterator[tuple[float, float]]]:
    """Return sizes and prices by feed and `tradeid`, split as backtrader gives them to trades."""
    parts = defaultdict(list)
    for order, feed, execution in iterate_executions(strategy):
        for size in filter(None, (execution.closed, execution.opened)):
            parts[id(feed), order.p.tradeid].append((size, execution.price))
    return defaultdict(lambda: iter(()), {key: iter(listed) for key, listed in parts.items()})


def _sum_trade_parts(parts: Iterator[tuple[float, float]]) -> tuple[float, float, float]:
    """Consume one trade's `parts`. Return the size entered, and the values entered and exited."""
    held_size = entry_size = entry_value = exit_value = 0.0
    for size, price in parts:
        if size * held_size >= 0:
            entry_size += size
            entry_value += size * price
        else:
            exit_value -= size * price
        if not (held_size := held_size + size):
            break
    return entry_size or nan, entry_value, exit_value


def _build_series(strategy: Strategy, days: ArrayLike, values: ArrayLike, name: str) -> FloatSeries:
    times = convert_to_feed_times(days, strategy.data).rename("time")
    return pd.Series(np.array(values, dtype=float), times, name=name)


def _build_table[Row: tuple[object, ...]](
    strategy: Strategy, rows: list[Row], dtypes: dict[str, str]
) -> pd.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(dtypes)
    table: dict[str, object] = {}
    for (name, dtype), column in zip(dtypes.items(), columns, strict=True):
        if dtype == "time":
            table[name] = convert_to_feed_times(column, strategy.data)
        else:
            table[name] = pd.array(column, "str") if dtype == "str" else np.array(column, dtype)
    return pd.DataFrame(table, copy=False)
