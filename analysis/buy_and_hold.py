"""The account that holds every symbol, beside which a strategy is judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
import pandas as pd

from btpinball.analysis.metrics import Account
from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError, Parameter
from btpinball.core.times import MICROSECONDS_PER_DAY, convert_to_wall_clock, localize_times
from btpinball.data.adjustment import SymbolBars
from btpinball.engine.feed.aliases import Broker, Feed, Strategy
from btpinball.engine.feed.sources import list_symbol_feeds
from btpinball.engine.ledger import compute_cost_rate, get_bar_prices

# A benchmark may start or end this long after or before the run, as on a holiday.
MAX_BENCHMARK_LAG = pd.Timedelta(days=5)
# The order of one bar's events: purchases are at its open, and the others at its close.
PURCHASE, LISTING, ENDING = range(3)


@dataclass(frozen=True)
class Asset:
    """One symbol's prices. `indexes` are those of its bars in the account, 0 for earlier ones."""

    indexes: np.ndarray
    opens: FloatArray
    closes: FloatArray
    has_ended: bool
    feed: Feed  # Its commission scheme sets the costs.


def list_assets(strategy: Strategy, days: FloatArray) -> list[Asset]:
    """Return the symbols of a strategy's feeds, for an account on the day numbers `days`."""
    assets = []
    for feed in list_symbol_feeds(strategy):
        bar_days, opens, closes = get_bar_prices(feed)
        count, has_ended = (
            bar_days.searchsorted(days[-1], "right"),
            getattr(feed, "end_day", inf) < days[-1],
        )
        indexes = days.searchsorted(bar_days[:count])
        assets.append(Asset(indexes, opens[:count], closes[:count], has_ended, feed))
    return assets


def align_benchmark(
    benchmark: Sequence[SymbolBars], times: pd.DatetimeIndex, feed: Feed
) -> list[Asset]:
    """Return the symbols of `benchmark`, for an account on `times` with the costs of `feed`."""
    assets, spans = [], []
    run_ends, run_step = _find_bar_ends(times, times)
    for loaded in benchmark:
        bars = loaded.bars[loaded.bars["close"] > 0]
        ends, step = _find_bar_ends(pd.DatetimeIndex(bars.index), times)
        max_lag = max(step, run_step) + MAX_BENCHMARK_LAG.to_timedelta64()
        spans.append((ends[0] - max_lag, ends[-1] + max_lag))
        bars = bars.iloc[: ends.searchsorted(run_ends[-1], "right")]
        opens = bars["open"].to_numpy() if "open" in bars else np.full(len(bars), np.nan)
        indexes = run_ends.searchsorted(ends[: len(bars)])
        has_ended = spans[-1][1] < run_ends[-1]
        assets.append(Asset(indexes, opens, bars["close"].to_numpy(), has_ended, feed))
    if min(x for x, _ in spans) > run_ends[0] or max(x for _, x in spans) < run_ends[-1]:
        raise DataError(
            t"{Parameter('benchmark')} must cover the bars that are scored, {times[0]:%Y-%m-%d} to "
            t"{times[-1]:%Y-%m-%d}: narrow them with {Parameter('start')} or {Parameter('end')}"
        )
    return assets


def _find_bar_ends(
    labels: pd.DatetimeIndex, run_times: pd.DatetimeIndex
) -> tuple[np.ndarray, np.timedelta64]:
    """Return the times by which bars are paired, and their median spacing. Days pair by date."""
    ends = convert_to_wall_clock(labels)
    day = np.timedelta64(MICROSECONDS_PER_DAY, "us")
    step = np.median(np.diff(ends)) if len(ends) > 1 else day
    if step > 0.9 * day:
        return ends.astype("datetime64[D]") + day, step
    return convert_to_wall_clock(localize_times(labels, run_times.tz)), step


def compute_buy_and_hold(
    assets: list[Asset], broker: Broker, bar_count: int, initial_cash: float
) -> Account:
    """Split `initial_cash` equally among the listed `assets`, and hold them at `broker`'s costs.

    A symbol that lists later takes an equal share from the others, in proportion to their values.
    A symbol that ends is sold at its last close, and the others get equal parts of the proceeds.
    """
    closes = np.column_stack([_sample_closes(asset, bar_count) for asset in assets])
    sizes, budgets = np.zeros(len(assets)), np.zeros(len(assets))  # A budget awaits its open.
    is_listed, idle_cash = np.zeros(len(assets), bool), initial_cash
    notional_values, cash, costs = np.zeros((3, bar_count))
    fill_indexes, entry_indexes = [], []

    def trade_value(column: int, value: float, price: float, index: int) -> float:
        """Buy with the cash `value`, or sell units worth `-value`. Return the cash received."""
        rate = compute_cost_rate(broker, assets[column].feed, abs(value), price)
        traded_value = value / (1 + rate) if value > 0 else value
        sizes[column] += traded_value / price
        costs[index] += abs(traded_value) * rate
        fill_indexes.append(index)
        return -traded_value - abs(traded_value) * rate

    events = _list_events(assets)
    stop_indexes = [event[0] for event in events[1:]] + [bar_count]
    cash[:] = initial_cash
    for (index, kind, column, price), stop_index in zip(events, stop_indexes, strict=False):
        held = np.flatnonzero(sizes).tolist()
        if kind == PURCHASE:
            trade_value(column, budgets[column], price, index)
            budgets[column] = 0
            entry_indexes.append(index)
        elif kind == LISTING:
            share = 1 / (is_listed.sum() + 1)
            budget, idle_cash = idle_cash + share * budgets.sum(), 0.0
            budgets *= 1 - share
            for other, close in zip(held, closes[index, held], strict=True):
                budget += trade_value(other, -share * sizes[other] * close, close, index)
            budgets[column], is_listed[column] = budget, True
        else:
            idle_cash += trade_value(column, -sizes[column] * price, price, index)
            sizes[column], is_listed[column] = 0, False
            for other in np.flatnonzero(is_listed).tolist():
                if sizes[other]:
                    trade_value(other, idle_cash / is_listed.sum(), closes[index, other], index)
                else:
                    budgets[other] += idle_cash / is_listed.sum()
            idle_cash *= not is_listed.any()
        notional_values[index:stop_index] = (closes[index:stop_index] * sizes).sum(axis=1)
        cash[index:stop_index] = idle_cash + budgets.sum()
    return Account(
        equity=cash + notional_values,
        deposits=np.zeros(bar_count),
        notional_values=notional_values,
        costs=costs,
        fill_indexes=np.array(fill_indexes, np.intp),
        entry_indexes=np.array(entry_indexes, np.intp),
        exit_indexes=np.full(len(entry_indexes), bar_count),
        trade_profits=np.zeros(len(entry_indexes)),
    )


def _sample_closes(asset: Asset, bar_count: int) -> FloatArray:
    """Return the latest close on each bar of the account, and 0 before the first."""
    return np.append(0.0, asset.closes).repeat(np.diff(np.r_[0, asset.indexes, bar_count]))


def _list_events(assets: list[Asset]) -> list[tuple[int, int, int, float]]:
    """Return each event's bar index, kind, position in `assets` and price, in order of time."""
    events = []
    for column, asset in enumerate(assets):
        indexes, closes = asset.indexes, asset.closes
        if not len(indexes) or indexes[0] == indexes[-1]:  # No bar is left to buy on.
            continue
        row = int(indexes.searchsorted(indexes[0], "right"))
        price = asset.opens[row] if asset.opens[row] > 0 else closes[row - 1]
        events += [(indexes[0], LISTING, column, 0.0), (indexes[row], PURCHASE, column, price)]
        if asset.has_ended:
            events.append((indexes[-1], ENDING, column, closes[-1]))
    return sorted(events)
