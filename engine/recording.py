"""A finished strategy's equity, exposure, orders and trades, as pandas objects.

Times are on the first feed's clock: in its zone, if it has one.
"""

from collections import defaultdict
from math import inf, nan
from operator import attrgetter

import backtrader as bt
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btpinball.core.arrays import FloatArray
from btpinball.engine.equity_recorder import Recorder
from btpinball.engine.feed.aliases import Feed, Order, Strategy
from btpinball.engine.feed_times import convert_to_feed_times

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
}


def get_recorder(strategy: Strategy) -> Recorder | None:
    return next((x for x in strategy._slave_analyzers if isinstance(x, Recorder)), None)


def get_symbol(feed: Feed) -> str:
    """Return the feed's name or, where it has none, `data0`, `data1` and so on."""
    return str(feed._name or f"data{feed._id - 1}")


def get_equity(strategy: Strategy) -> pd.Series[float] | None:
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
    """
    if (recorder := get_recorder(strategy)) is not None:
        return _build_series(strategy, recorder.days, recorder.values, "equity")
    bar_count, days = len(strategy), strategy.lines.datetime.array
    for observer in strategy.getobservers():
        is_value_observer = isinstance(observer, bt.observers.Broker | bt.observers.Value)
        # In fund mode it holds the value of one share, and with exactbars only the last bars.
        if is_value_observer and not observer._fundmode and len(days) >= bar_count:
            values = np.array(observer.lines.value.array)[:bar_count]
            return _build_series(strategy, np.array(days)[:bar_count], values, "equity")
    return None


def get_exposure(strategy: Strategy) -> pd.Series[float] | None:
    """Return the gross value of the positions over the equity, at the close of each bar.

    Parameters
    ----------
    strategy : bt.Strategy
        A strategy that has run.

    Returns
    -------
    Series or None
        Ratios by time, or None unless `btpinball.Cerebro` ran the strategy. Short positions
        count as positive, and futures at their margin. It is NaN for a position held with no
        equity.
    """
    if (recorder := get_recorder(strategy)) is None:
        return None
    gross_values, values = np.array(recorder.gross_values), np.array(recorder.values)
    ratios = np.where(gross_values == 0, 0.0, gross_values / np.where(values > 0, values, nan))
    return _build_series(strategy, recorder.days, ratios, "exposure")


def get_deposits(strategy: Strategy) -> pd.Series[float]:
    """Return the `broker.add_cash` amounts, by the first bar whose equity includes them."""
    recorder = get_recorder(strategy)
    if recorder is None or not recorder.deposits:
        return _build_series(strategy, [], [], "deposit")
    deposit_days, amounts = zip(*recorder.deposits, strict=True)
    days = np.array(recorder.days)
    bar_days = days[np.minimum(days.searchsorted(deposit_days), len(days) - 1)]
    return _build_series(strategy, bar_days, amounts, "deposit").groupby("time").sum()


def get_trade_profits(strategy: Strategy) -> tuple[FloatArray, int]:
    """Return the closed trades' profits after commission, and the number of trades, open or not."""
    trades = [
        trade
        for trades_by_id in strategy._trades.values()
        for trades in trades_by_id.values()
        for trade in trades
        if trade.status != trade.Created
    ]
    return np.array([trade.pnlcomm for trade in trades if trade.isclosed], float), len(trades)


def count_unfilled_orders(strategy: Strategy) -> int:
    """Count the orders that the broker rejected, for lack of cash or otherwise."""
    statuses = (bt.Order.Margin, bt.Order.Rejected)
    return sum(order.status in statuses for order in _list_orders(strategy))


def _list_orders(strategy: Strategy) -> list[Order]:
    """List each order's last notification, but for those rejected before Cerebro's `start`."""
    # The broker forgets its orders when optstrategy starts the next run.
    orders = {order.ref: order for order in strategy._orders}.values()
    recorder = get_recorder(strategy)
    start_day = -inf if recorder is None else recorder.p.start_day
    rejected = bt.Order.Rejected
    listed = [x for x in orders if x.status != rejected or x.executed.dt >= start_day]
    return sorted(listed, key=attrgetter("ref"))


def get_orders(strategy: Strategy) -> pd.DataFrame:
    """Return a row for each order that the strategy was notified of, in its last state.

    Parameters
    ----------
    strategy : bt.Strategy
        A strategy that has run, under any cerebro.

    Returns
    -------
    DataFrame
        `symbol`, `created_time`, `type` (such as "Market"), `size` (negative for a sale),
        `status` (such as "Completed" or "Margin"), and the last `fill_time`, total `fill_size`,
        mean `fill_price` and `commission`. The time and price are absent where nothing filled.
    """
    symbols = {id(feed): get_symbol(feed) for feed in strategy.datas}
    type_names, status_names = bt.Order.ExecTypes, bt.Order.Status
    rows = []
    for order in _list_orders(strategy):
        created, executed = order.created, order.executed
        rows.append(
            (
                symbols[id(order.p.data)],
                created.dt,
                type_names[order.exectype],
                created.size,
                status_names[order.status],
                executed.exbits[-1].dt if executed.size else nan,
                executed.size,
                executed.price if executed.size else nan,
                executed.comm,
            )
        )
    return _build_table(strategy, rows, ORDER_COLUMNS)


def get_trades(strategy: Strategy) -> pd.DataFrame:
    """Return a row for each trade, from opening a position to closing or reversing it.

    Parameters
    ----------
    strategy : bt.Strategy
        A strategy that has run, under any cerebro.

    Returns
    -------
    DataFrame
        `symbol`, `entry_time`, `exit_time`, `size` (all units entered, negative for a short),
        mean `entry_price` and `exit_price`, `bar_count`, `commission`, and the realised `profit`
        after commission. A trade that is still open has no exit time or price.
    """
    fills_by_key = _group_fills(strategy)
    rows = []
    for feed, trades_by_id in strategy._trades.items():
        symbol = get_symbol(feed)
        for trade_id, trades in trades_by_id.items():
            fills = iter(fills_by_key[id(feed), trade_id])
            for trade in trades:
                held_size = entry_size = entry_value = exit_value = 0.0
                for size, price in fills:
                    if size * held_size >= 0:
                        entry_size += size
                        entry_value += size * price
                    else:
                        exit_value -= size * price
                    if not (held_size := held_size + size):
                        break
                if not entry_size:
                    continue
                is_closed = trade.isclosed
                rows.append(
                    (
                        symbol,
                        trade.dtopen,
                        trade.dtclose if is_closed else nan,
                        entry_size,
                        entry_value / entry_size,
                        exit_value / entry_size if is_closed else nan,
                        (trade.barclose if is_closed else len(feed)) - trade.baropen,
                        trade.commission,
                        trade.pnlcomm,
                    )
                )
    rows.sort(key=lambda row: row[1])
    return _build_table(strategy, rows, TRADE_COLUMNS)


def _group_fills(strategy: Strategy) -> dict[tuple[int, int], list[tuple[float, float]]]:
    """List sizes and prices by feed and `tradeid`, split as backtrader gives them to trades."""
    fills = defaultdict(list)
    for order in strategy._orders:
        if order.executed.size:
            feed = order.p.data
            key = id(feed if feed._compensate is None else feed._compensate), order.p.tradeid
            for fill in order.executed.iterpending():
                if fill.closed:
                    fills[key].append((fill.closed, fill.price))
                if fill.opened:
                    fills[key].append((fill.opened, fill.price))
    return fills


def _build_series(
    strategy: Strategy, days: ArrayLike, values: ArrayLike, name: str
) -> pd.Series[float]:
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
