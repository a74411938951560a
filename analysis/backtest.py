"""One strategy's backtest, beside its controls and buy-and-hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import backtrader as bt
import numpy as np

from btpinball.analysis.comparison import (
    compare_accounts,
    compute_baselines,
    get_unit_hint,
    list_account_problems,
)
from btpinball.analysis.metrics import Account
from btpinball.analysis.parameters import Params, check_params, get_strategy_defaults
from btpinball.analysis.results import BacktestResult
from btpinball.analysis.significance import CONTROL_LABEL
from btpinball.analysis.simulation import Progress, Settings, Setup, Simulator, load_benchmark
from btpinball.analysis.timeline import Timeline, locate_first_bar, measure_warmup
from btpinball.analysis.warning_collection import WarningCollector
from btpinball.core.errors import DataError, Message, Parameter, issue_warning
from btpinball.core.times import DateLike
from btpinball.data.adjustment import SymbolBars
from btpinball.data.prices import Prices, ReadOptions, check_read_options, load_prices
from btpinball.engine.adapter.introspection import get_parameter_values
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.ledger import get_bar_prices, get_recorded_equity, list_symbol_feeds
from btpinball.engine.recording import get_deposits, get_orders, get_trades

MAX_UNIT_COST_SHARE = 0.05  # A unit that costs more of the cash leaves much of the cash idle.


def run_backtest(
    strategy: type[bt.Strategy],
    prices: Prices,
    params: Params | None = None,
    *,
    cash: float = 100_000,
    commission: float = 0.001,
    slippage: float = 0.0,
    setup: Setup | None = None,
    benchmark: Prices | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> BacktestResult:
    """Backtest a strategy, and compare it with buy-and-hold on the same bars.

    A strategy with a `use_loss` parameter is also run with `use_loss=False`, as a control.

    Parameters
    ----------
    strategy : type
        Any subclass of `bt.Strategy`.
    prices : path, frame or mapping
        One symbol's file or frame (pandas, Polars or Arrow). For a portfolio, a directory, a list
        of files, a mapping of symbol to a file or frame, or a table of several symbols: each symbol
        becomes a feed with that name.
    params : mapping, optional
        The strategy's parameters.
    cash : float
        The initial cash.
    commission, slippage : float
        Fractions of each order's value.
    setup : callable, optional
        Called with the cerebro of every run, after the feeds, cash and costs are set. It may add
        sizers, commission schemes, analyzers, observers or resampled feeds.
    benchmark : path, frame or mapping, optional
        Other prices, which are bought and held for the row "benchmark".
    start, end : str, date or datetime, optional
        The first and the last bar, inclusive: "2009" is the whole year. Bars before `start` warm
        the indicators up, and no order is placed on them.
    adjust : bool
        Apply the adjustment for splits and dividends that the prices state.
    price_columns : list of str, optional
        The further columns that are in price units, and are adjusted too.
    progress : callable, optional
        Called with the bars done and their total, over all the runs.
    **options
        Those of `read_prices`, for every file.

    Returns
    -------
    BacktestResult

    Raises
    ------
    ParameterError
        If an argument is invalid, or `params` has a name that the strategy lacks.
    DataError
        If the prices cannot be read, have no open, or end before the warm-up does.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample
    >>> result = run_backtest(CalmTrend, load_sample("goog"))
    >>> result.comparison["total_return"].round(2).to_dict()
    {'CalmTrend': 2.36, 'without the loss': 1.08, 'buy and hold': 1.79}
    """
    params, settings = check_params(strategy, params), Settings(cash, commission, slippage, setup)
    check_read_options(run_backtest, options)
    all_params = get_strategy_defaults(strategy) | params
    run_count = 1 + ("use_loss" in all_params) + hasattr(strategy, "get_extra_controls")
    with WarningCollector(reissue=True) as issued:
        loaded = load_prices(prices, adjust=adjust, price_columns=price_columns, **options)
        benchmark_bars = load_benchmark(benchmark, adjust)
        simulator = Simulator.select_range(strategy, loaded, settings, start, end)

        def track_run(run_index: int) -> Callable[[int], object] | None:
            if progress is None:
                return None
            total = simulator.count_bars()
            return lambda done: progress(run_index * total + min(done, total), run_count * total)

        finished = simulator.run_strategy(strategy, params, progress=track_run(0))
        timeline = _find_scored_bars(finished)
        accounts = {strategy.__name__: Account.from_strategy(finished, timeline.scored_days)}
        if timeline.first_index:
            simulator = simulator.delay_start(timeline.scored_times[0])
        for label, control in _list_controls(finished, all_params, params, accounts).items():
            with WarningCollector(reissue=False):  # They repeat those of the strategy's own run.
                run = simulator.run_strategy(*control, progress=track_run(len(accounts)))
            accounts[label] = Account.from_strategy(run, timeline.scored_days)
        result = _build_result(finished, all_params, accounts, timeline, benchmark_bars)
    messages = (*(warning.message for warning in issued), *result.warnings)
    return replace(result, commission=float(commission), warnings=messages)


def analyze_backtest(strategy: bt.Strategy, *, benchmark: Prices | None = None) -> BacktestResult:
    """Return the result of `run_backtest` for a strategy that your own cerebro has run.

    Nothing is run again, so there is no control.

    Parameters
    ----------
    strategy : bt.Strategy
        A finished strategy, such as `cerebro.run()[0]`.
    benchmark : path, frame or mapping, optional
        As in `run_backtest`.

    Returns
    -------
    BacktestResult

    Raises
    ------
    DataError
        If the run did not record its prices, its equity or its added cash, or ended in its warm-up.
        `btpinball.Cerebro` records them, and so does `bt.Cerebro` with its default observers,
        except for added cash.

    Examples
    --------
    >>> from btpinball import CalmTrend, Cerebro, load_sample, price_feed
    >>> cerebro = Cerebro()
    >>> _ = cerebro.adddata(price_feed(load_sample("goog")))
    >>> _ = cerebro.addstrategy(CalmTrend)
    >>> analyze_backtest(cerebro.run()[0]).comparison.index.tolist()
    ['CalmTrend', 'buy and hold']
    """
    _check_recording(strategy)
    with WarningCollector(reissue=True) as issued:
        timeline, benchmark_bars = _find_scored_bars(strategy), load_benchmark(benchmark, True)
        accounts = {type(strategy).__name__: Account.from_strategy(strategy, timeline.scored_days)}
        params = get_parameter_values(strategy)
        result = _build_result(strategy, params, accounts, timeline, benchmark_bars)
    return replace(result, warnings=(*(warning.message for warning in issued), *result.warnings))


def _check_recording(strategy: Strategy) -> None:
    if not isinstance(strategy, bt.Strategy):
        raise TypeError(
            "strategy must be one finished strategy, such as cerebro.run()[0] (under optstrategy, "
            f"that needs optreturn=False), got {type(strategy).__name__}"
        )
    if strategy.cerebro.p.exactbars > 0:
        raise DataError(t"{Parameter('exactbars', 1)} keeps no prices: run with exactbars=0 or -1")
    if get_recorded_equity(strategy) is None:
        raise DataError(
            "nothing recorded the equity: run with btpinball.Cerebro, or add bt.observers.Broker"
        )
    if get_deposits(strategy) is None:
        raise DataError(
            "the equity changed by more than the trades explain, as when cash is added: run with "
            "btpinball.Cerebro, which records when"
        )


def _find_scored_bars(finished: Strategy) -> Timeline:
    timeline = Timeline.from_strategy(finished)
    first_days = measure_warmup(finished, timeline.days.max(initial=0))
    return locate_first_bar(timeline, finished, [first_days])


def _list_controls(
    finished: Strategy, all_params: Params, params: Params, accounts: Mapping[str, Account]
) -> dict[str, tuple[type[bt.Strategy], Params]]:
    """Return the class and the parameters of each control, by label."""
    controls: dict[str, tuple[type[bt.Strategy], Params]] = {}
    if "use_loss" in all_params:
        controls[CONTROL_LABEL] = type(finished), {**params, "use_loss": False}
    if hasattr(finished, "get_extra_controls"):
        [account] = accounts.values()
        controls |= finished.get_extra_controls(account.compute_exposure())
    return controls


def _build_result(
    finished: Strategy,
    params: dict[str, object],
    accounts: dict[str, Account],
    timeline: Timeline,
    benchmark: list[SymbolBars],
) -> BacktestResult:
    """Issue the warnings of the first account. The result's `warnings` are all the others."""
    name = type(finished).__name__
    cash, has_whole_units = float(accounts[name].equity[0]), params.get("fractional") is False
    if not cash > 0:
        raise DataError(f"{name} starts with an equity of {cash:g}: give the broker some cash")
    accounts = accounts | compute_baselines(finished, finished.broker, timeline, cash, benchmark)
    own, *others = list_account_problems(name, accounts, timeline, offers_fractions=has_whole_units)
    for warning in own:
        issue_warning(warning)
    messages = [warning.message for problems in others for warning in problems]
    if has_whole_units:
        messages += _describe_unit_cost(finished, timeline, cash)
    fields = compare_accounts(name, finished, accounts, timeline)
    if (budget := getattr(finished, "loss_budget", None)) is not None:
        shares = [np.mean(x.compute_returns() < -budget) for x in accounts.values()]
        fields["comparison"]["breach_share"] = shares
    return BacktestResult(
        strategy_name=name,
        commission=None,
        **fields,
        trades=get_trades(finished),
        orders=get_orders(finished),
        warnings=tuple(messages),
        strategy=finished,
        params=params,
    )


def _describe_unit_cost(finished: Strategy, timeline: Timeline, cash: float) -> list[Message]:
    """Return a message if whole units are coarse beside `cash`."""
    prices = [get_bar_prices(feed) for feed in list_symbol_feeds(finished)]
    first_day = timeline.scored_days[0]
    share = max(closes[days >= first_day].max(initial=0) for days, _, closes in prices) / cash
    text = (
        f"one unit costs up to {share:,.0%} of the cash. The strategy trades whole units, and "
        "buy-and-hold does not"
    )
    return [Message(text, get_unit_hint(True))] if share > MAX_UNIT_COST_SHARE else []
