"""One run beside its controls, a benchmark and buy-and-hold: the fields of a `TradingResult`."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, nan
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from btpinball.analysis.buy_and_hold import align_benchmark, compute_buy_and_hold, list_assets
from btpinball.analysis.metrics import Account
from btpinball.analysis.parameters import Params
from btpinball.analysis.significance import (
    BENCHMARK_LABEL,
    BUY_AND_HOLD_LABEL,
    ROW_NAMES,
    compare_sharpe_ratios,
    summarize_comparison,
)
from btpinball.analysis.timeline import Timeline
from btpinball.core.errors import (
    BtpinballWarning,
    DataError,
    DataWarning,
    Message,
    OrderWarning,
    Parameter,
    issue_warning,
)
from btpinball.data.adjustment import SymbolBars
from btpinball.engine.feed.aliases import Broker, Order, Strategy
from btpinball.engine.feed.sources import get_source_feed, get_symbol, list_symbol_feeds
from btpinball.engine.ledger import ZERO_SIZE_REASON, list_orders
from btpinball.engine.recording import get_orders, get_trades

MAX_UNIT_COST_SHARE = 0.05  # A unit that costs more of the equity leaves much of it idle.


def compute_baselines(
    strategy: Strategy,
    broker: Broker,
    timeline: Timeline,
    cash: float,
    benchmark: Sequence[SymbolBars],
) -> dict[str, Account]:
    """Return the accounts that hold `benchmark` and the strategy's symbols, at `broker`'s costs."""
    assets = {BUY_AND_HOLD_LABEL: list_assets(strategy, timeline.scored_days)}
    if benchmark:
        aligned = align_benchmark(benchmark, timeline.scored_times, strategy.data)
        assets = {BENCHMARK_LABEL: aligned} | assets
    bar_count = len(timeline.scored_days)
    return {label: compute_buy_and_hold(x, broker, bar_count, cash) for label, x in assets.items()}


def compare_accounts(
    name: str,
    finished: Strategy,
    accounts: Mapping[str, Account],
    timeline: Timeline,
    benchmark: Sequence[SymbolBars],
    params: Params,
    issued: list[BtpinballWarning],
) -> dict[str, Any]:
    """Compare the first of `accounts`, that of `finished`, with the others and the baselines.

    Return the fields of a `TradingResult`. The first account's problems are issued as warnings,
    which the caller is collecting in `issued`.
    """
    account, times = next(iter(accounts.values())), timeline.scored_times
    if not (cash := float(account.equity[0])) > 0:
        raise DataError(f"{name} starts with an equity of {cash:g}: give the broker some cash")
    accounts = {
        **accounts,
        **compute_baselines(finished, finished.broker, timeline, cash, benchmark),
    }
    bars_per_year, differences = timeline.compute_bars_per_year(), compare_sharpe_ratios(accounts)
    rows = {label: x.compute_metrics(bars_per_year) for label, x in accounts.items()}
    for label, row in rows.items():
        row["sharpe_p"] = differences[label].compute_p_value() if label in differences else nan
        if (budget := getattr(finished, "loss_budget", None)) is not None:
            row["breach_share"] = float(np.mean(accounts[label].compute_returns() < -budget))

    offers_fractions = params.get("fractional") is False
    hint = t"choose the sizes with a sizer in {Parameter('setup')}"
    if offers_fractions:
        hint = t"pass {Parameter('params', {'fractional': True})}"
    unit_hint = Message(t": raise {Parameter('cash')}, or {hint}")
    for problem in _list_problems(name, account, timeline, unit_hint):
        issue_warning(OrderWarning(problem))
    orders = list_orders(finished)
    share = _measure_unit_share(finished, orders, account, timeline, offers_fractions)
    if share > MAX_UNIT_COST_SHARE:
        text = f"one unit costs up to {share:,.0%} of the cash for its symbol"
        cause = f"{name} trades whole units where buy-and-hold has fractions"
        issue_warning(OrderWarning(f"{text}, and {cause}", unit_hint))
    _warn_of_untraded_symbols(name, finished, orders, timeline.scored_days[0])
    messages = [warning.message for warning in issued]
    for label, other in list(accounts.items())[1:]:
        messages += _list_problems(
            f"{name} ({ROW_NAMES.get(label, label)})", other, timeline, unit_hint
        )
    return {
        "strategy_name": name,
        "symbols": tuple(map(get_symbol, list_symbol_feeds(finished))),
        "times": timeline.times[timeline.start_index :],
        "cash": cash,
        "params": dict(params),
        "summary": summarize_comparison(name, account, rows, differences, bars_per_year),
        "comparison": pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="run")),
        "equity_curves": pd.DataFrame({label: x.equity for label, x in accounts.items()}, times),
        "growth": pd.Series(account.compute_growth(), times, name="growth"),
        "trades": get_trades(finished),
        "orders": get_orders(finished),
        "warnings": tuple(messages),
    }


def _list_problems(
    subject: str, account: Account, timeline: Timeline, unit_hint: Message
) -> Iterator[Message]:
    """Yield a message for the account's unfilled orders, and one for its insolvency."""
    if count := len(account.unfilled_indexes):
        time = timeline.format_time(timeline.first_index + account.unfilled_indexes[0] - 1)
        reason = account.unfilled_reasons[0]
        yield Message(
            f"{subject}: {count:,} of its orders went unfilled, the first on {time} ({reason})",
            unit_hint if reason.endswith(ZERO_SIZE_REASON) else "",
        )
    if account.is_insolvent:
        time = timeline.format_time(timeline.first_index + int((account.equity <= 0).argmax()))
        yield Message(f"{subject} is insolvent from {time}")


def _warn_of_untraded_symbols(
    name: str, finished: Strategy, orders: list[Order], first_day: float
) -> None:
    """An index or a signal that is passed among the prices counts as a symbol to hold."""
    ordered_feeds = {order.data for order in orders}
    ordered_feeds.update(feed for _, feed in getattr(finished.broker, "zero_size_orders", ()))
    traded = set(map(id, map(get_source_feed, ordered_feeds)))
    held = (x for x in list_symbol_feeds(finished) if len(x) and x.datetime[0] > first_day)
    feeds = [feed for feed in held if id(feed) not in traded]
    if traded and feeds:
        symbols = shorten(", ".join(map(get_symbol, feeds)), 80, placeholder=" ...")
        issue_warning(
            DataWarning(
                t"{name} never traded {symbols}, and each symbol has an equal share of "
                t"buy-and-hold and of the default order size: for prices that are only an input, "
                t"call cerebro.adddata(price_feed(...)) in {Parameter('setup')}"
            )
        )


def _measure_unit_share(
    finished: Strategy,
    orders: list[Order],
    account: Account,
    timeline: Timeline,
    rounds_sizes: bool,
) -> float:
    """Return the largest value of one unit over its symbol's share of the equity, at an order.

    Unless the strategy `rounds_sizes`, an order counts only if the runner may have rounded it:
    its target position is the most whole units that fit in that share.
    """
    broker, symbol_count = finished.broker, len(list_symbol_feeds(finished))
    multipliers = {feed: broker.getcommissioninfo(feed).p.mult for feed in finished.datas}
    rows = [
        (x.created.dt, x.created.pclose * multipliers[x.data], target)
        for x in orders
        if (0 < (target := abs(x.info.get("target_position", 0))) < inf or rounds_sizes)
        and not x.size % 1
    ]
    days, unit_values, targets = np.array(rows).reshape(-1, 3).T
    indexes = timeline.scored_days.searchsorted(days)
    budgets = account.equity.take(indexes, mode="clip") / symbol_count
    is_valid = (budgets > 0) & (unit_values > 0)
    budgets, unit_values, targets = budgets[is_valid], unit_values[is_valid], targets[is_valid]
    is_rounded = rounds_sizes | (targets == budgets // unit_values)
    return float((unit_values / budgets).max(where=is_rounded, initial=0))
