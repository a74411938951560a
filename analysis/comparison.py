"""One run beside its controls, a benchmark and buy-and-hold: the fields of a `TradingResult`."""

from collections.abc import Mapping
from math import nan
from typing import TypedDict

import pandas as pd

from btpinball.analysis.buy_and_hold import align_benchmark, compute_buy_and_hold, list_assets
from btpinball.analysis.metrics import Account, compute_growth
from btpinball.analysis.significance import (
    BENCHMARK_LABEL,
    BUY_AND_HOLD_LABEL,
    ROW_NAMES,
    compare_sharpe_ratios,
    summarize_comparison,
)
from btpinball.analysis.timeline import Timeline
from btpinball.core.errors import Message, OrderWarning, Parameter
from btpinball.data.adjustment import SymbolBars
from btpinball.engine.feed.aliases import Broker, Strategy
from btpinball.engine.feed.sources import get_symbol
from btpinball.engine.ledger import ZERO_SIZE_REASON, get_start_day, list_symbol_feeds


class ComparisonFields(TypedDict):
    symbols: tuple[str, ...]
    times: pd.DatetimeIndex
    cash: float
    summary: str
    comparison: pd.DataFrame
    equity_curves: pd.DataFrame
    growth: pd.Series[float]


def compute_baselines(
    strategy: Strategy,
    broker: Broker,
    timeline: Timeline,
    cash: float,
    benchmark: list[SymbolBars],
) -> dict[str, Account]:
    """Return the accounts that hold `benchmark` and the strategy's symbols, at `broker`'s costs."""
    assets = {BUY_AND_HOLD_LABEL: list_assets(strategy, timeline.scored_days)}
    if benchmark:
        aligned = align_benchmark(benchmark, timeline.scored_times, strategy.data)
        assets = {BENCHMARK_LABEL: aligned} | assets
    bar_count = len(timeline.scored_days)
    return {label: compute_buy_and_hold(x, broker, bar_count, cash) for label, x in assets.items()}


def compare_accounts(
    subject: str, strategy: Strategy, accounts: Mapping[str, Account], timeline: Timeline
) -> ComparisonFields:
    """Compare the first of `accounts`, which `summary` calls `subject`, with the others."""
    bars_per_year, times = timeline.compute_bars_per_year(), timeline.scored_times
    rows = {label: account.compute_metrics(bars_per_year) for label, account in accounts.items()}
    account, differences = next(iter(accounts.values())), compare_sharpe_ratios(accounts)
    table = [
        metrics | {"sharpe_p": differences[x].compute_p_value() if x in differences else nan}
        for x, metrics in rows.items()
    ]
    return ComparisonFields(
        symbols=tuple(map(get_symbol, list_symbol_feeds(strategy))),
        times=timeline.times[timeline.locate_day(get_start_day(strategy)) :],
        cash=float(account.equity[0]),
        summary=summarize_comparison(subject, account, rows, differences, bars_per_year),
        comparison=pd.DataFrame(table, pd.Index(list(accounts), name="run")),
        equity_curves=pd.DataFrame({label: x.equity for label, x in accounts.items()}, times),
        growth=pd.Series(compute_growth(account.equity, account.deposits), times, name="growth"),
    )


def list_account_problems(
    name: str, accounts: Mapping[str, Account], timeline: Timeline, *, offers_fractions: bool
) -> list[list[OrderWarning]]:
    """Return each account's warnings of unfilled orders and insolvency. The first is `name`'s."""
    problems: list[list[OrderWarning]] = []
    for label, account in accounts.items():
        subject = f"{name} ({ROW_NAMES.get(label, label)})" if problems else name
        problems.append([])
        if count := len(account.unfilled_indexes):
            time = timeline.format_time(timeline.first_index + account.unfilled_indexes[0] - 1)
            reason = account.unfilled_reasons[0]
            hint = get_unit_hint(offers_fractions) if reason == ZERO_SIZE_REASON else ""
            text = f"{subject}: {count:,} of its orders went unfilled, the first on {time}"
            problems[-1].append(OrderWarning(f"{text} ({reason})", hint))
        if account.is_insolvent:
            time = timeline.format_time(timeline.first_index + int((account.equity <= 0).argmax()))
            problems[-1].append(OrderWarning(f"{subject} is insolvent from {time}"))
    return problems


def get_unit_hint(offers_fractions: bool) -> Message:
    """Return the remedy for an account that is too small for whole units."""
    fractions = t"pass {Parameter('params', {'fractional': True})}"
    alternative = fractions if offers_fractions else "give the order a fractional size"
    return Message(t": raise {Parameter('cash')}, or {alternative}")
