"""One strategy's backtest, beside its controls and buy-and-hold."""

from collections.abc import Sequence
from math import isclose
from typing import Unpack

import backtrader as bt

from btpinball.analysis.comparison import compare_accounts
from btpinball.analysis.metrics import Account
from btpinball.analysis.parameters import Params, check_params, get_strategy_defaults
from btpinball.analysis.results import BacktestResult
from btpinball.analysis.significance import CONTROL_LABEL
from btpinball.analysis.simulation import Progress, Setup, Simulator, load_benchmark
from btpinball.analysis.timeline import Timeline, locate_first_bar, measure_warmup
from btpinball.analysis.warning_collection import WarningCollector
from btpinball.core.errors import BtpinballWarning, DataError, Parameter, issue_warning
from btpinball.core.times import DateLike
from btpinball.data.prices import Prices, ReadOptions, check_read_options
from btpinball.engine.adapter.introspection import get_parameter_values
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.garbage import collect_garbage_rarely
from btpinball.engine.ledger import get_recorded_equity, list_deposits
from btpinball.engine.recording import check_finished, get_trades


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
    params, simulator = check_params(strategy, params), Simulator(cash, commission, slippage, setup)
    check_read_options(run_backtest, options)
    name, all_params = strategy.__name__, get_strategy_defaults(strategy) | params
    controls = {}
    if "use_loss" in all_params:
        controls[CONTROL_LABEL] = strategy, params | {"use_loss": False}
    run_count = 1 + len(controls) + hasattr(strategy, "get_extra_controls")
    accounts: dict[str, Account] = {}

    def report_progress(done_count: int) -> None:
        total = max(len(loaded.bars) for loaded in simulator.symbols)
        if progress is not None:
            progress(len(accounts) * total + min(done_count, total), run_count * total)

    with WarningCollector(reissue=True) as issued, collect_garbage_rarely():
        simulator = simulator.load_symbols(
            strategy, prices, benchmark, start, end, adjust, price_columns, options
        )
        finished = simulator.run_strategy(strategy, params, progress=report_progress)
        timeline = _find_scored_bars(finished)
        accounts[name] = Account.from_strategy(finished, timeline.scored_days)
        if hasattr(finished, "get_extra_controls"):
            controls |= finished.get_extra_controls(accounts[name].compute_exposure())
        if controls and any(len(feed) < feed.buflen() for feed in finished.datas):
            simulator = simulator.truncate(timeline.days[-1])  # The strategy stopped its run.
        for label, control in controls.items():
            with WarningCollector(reissue=False):  # They repeat those of the strategy's own run.
                run = simulator.run_strategy(*control, timeline.start, progress=report_progress)
            accounts[label] = Account.from_strategy(run, timeline.scored_days)
        fields = compare_accounts(
            name, finished, accounts, timeline, simulator.benchmark, all_params, issued
        )
    return BacktestResult(**fields, commission=float(commission), strategy=finished)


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
        If the run did not record its prices, its equity or its added cash, or ended in its warm-up,
        or had several strategies.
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
    name, params = type(strategy).__name__, get_parameter_values(strategy)
    with WarningCollector(reissue=True) as issued:
        timeline, benchmark_bars = _find_scored_bars(strategy), load_benchmark(benchmark, True)
        accounts = {name: Account.from_strategy(strategy, timeline.scored_days)}
        fields = compare_accounts(
            name, strategy, accounts, timeline, benchmark_bars, params, issued
        )
    return BacktestResult(**fields, commission=None, strategy=strategy)


def _check_recording(strategy: Strategy) -> None:
    check_finished(strategy)
    if len(strategy.cerebro.runningstrats) > 1:
        raise DataError(
            "several strategies shared the broker's equity: run each in its own cerebro"
        )
    if strategy.cerebro.p.exactbars > 0:
        raise DataError(t"{Parameter('exactbars', 1)} keeps no prices: run with exactbars=0 or -1")
    if (recorded := get_recorded_equity(strategy)) is None:
        raise DataError(
            "nothing recorded the equity: run with btpinball.Cerebro, or add bt.observers.Broker"
        )
    if list_deposits(strategy) is None and len(equity := recorded[1]):
        profit = get_trades(strategy)[["profit", "unrealized_profit"]].to_numpy().sum()
        if not isclose(equity[0] + profit, equity[-1], rel_tol=1e-7):
            raise DataError(
                "the equity changed by more than the trades explain, as when cash is added: run "
                "with btpinball.Cerebro, which records when"
            )


def _find_scored_bars(finished: Strategy) -> Timeline:
    timeline = Timeline.from_strategy(finished)
    if len(finished) and len((seen := timeline.end_with(finished)).days) < len(timeline.days):
        text = f"stopped the run on {seen.format_time(-1)}, so later bars are not scored"
        issue_warning(BtpinballWarning(f"{type(finished).__name__} {text}"))
        timeline = seen
    first_days = measure_warmup(finished, timeline.days.max(initial=0))
    return locate_first_bar(timeline, finished, [first_days])
