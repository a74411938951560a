"""Parameters chosen on each training window, and traded on the window after it."""

import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Unpack

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.grid import (
    FOLD_COLUMNS,
    Failure,
    Grid,
    GridRunner,
    GridValues,
    PointEvaluator,
    Window,
    collect_new_garbage,
)
from btpinball.analysis.metrics import Account
from btpinball.analysis.prices import Prices, check_read_options
from btpinball.analysis.results import (
    BUY_AND_HOLD_LABEL,
    IN_SAMPLE_LABEL,
    OUT_OF_SAMPLE_LABEL,
    WalkForwardResult,
    warn_of_account_problems,
)
from btpinball.analysis.simulation import Params, Progress, Simulator
from btpinball.analysis.sweep import check_objective, rank_points, tabulate_outcomes
from btpinball.core.arrays import FloatArray
from btpinball.core.date_range import DateLike
from btpinball.core.errors import (
    BtpinballWarning,
    DataError,
    OrderWarning,
    Parameter,
    ParameterError,
    issue_warning,
)
from btpinball.core.validation import check_count
from btpinball.data.reader import ReadOptions
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.recording import get_orders, get_symbol, get_trades

MIN_TRAIN_BARS = 3  # two returns, for a standard deviation


class FailedPointWarning(BtpinballWarning):
    """A grid point raised an exception on a training window, and could not be chosen."""


@dataclass(frozen=True)
class _Fold:
    train: Window
    test: Window  # its account starts at the close of the last training bar

    def get_bounds(self, times: pd.DatetimeIndex) -> dict[str, object]:
        indexes = [self.train[0], self.train[1] - 1, self.test[0] + 1, self.test[1] - 1]
        return dict(zip(FOLD_COLUMNS, times[indexes], strict=True))


@dataclass(frozen=True)
class _Run:
    """One window's trading."""

    account: Account
    trades: pd.DataFrame
    orders: pd.DataFrame
    bars_per_year: float


def run_walk_forward(
    strategy: type[bt.Strategy],
    prices: Prices,
    grid: GridValues,
    *,
    train_bars: int,
    test_bars: int,
    objective: str = "sharpe_ratio",
    n_jobs: int = -1,
    cash: float = 100_000,
    commission: float = 0.001,
    start: DateLike | None = None,
    end: DateLike | None = None,
    adjust: bool = True,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> WalkForwardResult:
    """Choose parameters on each training window, and trade the next window with them.

    The first training window starts after the longest warm-up in the grid, and the windows advance
    by `test_bars`. A test window may place its first order at its training window's last close.
    It closes its positions at its own last close and pays the commission, and the next window
    starts with the cash that is left.

    Parameters
    ----------
    strategy, prices, grid, n_jobs, cash, commission, start, end, adjust, progress, **options
        As in `run_sweep`.
    train_bars, test_bars : int
        The bars in each training window and each test window. The last test window may be shorter.
    objective : str
        The metric that chooses the parameters, as in `run_sweep`.

    Returns
    -------
    WalkForwardResult

    Raises
    ------
    ParameterError, DataError
        As in `run_sweep`, and if no bar is left for the first test window.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample
    >>> result = run_walk_forward(
    ...     CalmTrend, load_sample("goog"), {"calm": [0.3, 0.5]},
    ...     train_bars=1000, test_bars=500, n_jobs=1,
    ... )
    >>> result.folds[["test_start", "calm"]]
         test_start  calm
    fold
    1    2009-08-25   0.5
    2    2011-08-18   0.5
    """
    points = Grid(strategy, grid)
    check_objective(objective)
    train_bars = check_count("train_bars", train_bars)
    test_bars = check_count("test_bars", test_bars)
    check_read_options(run_walk_forward, options)
    simulator = Simulator.load_prices(
        strategy, prices, cash, commission, start, end, adjust, options
    )
    runner = GridRunner(PointEvaluator(strategy, points, simulator), n_jobs, progress)
    bar_count = len(simulator.times)
    folds = _plan_folds(runner.find_common_first_index(), bar_count, train_bars, test_bars)
    first_index = folds[0].test[0]
    joined_window = (first_index, bar_count)
    choices, failure = _choose_points(runner, [*(x.train for x in folds), joined_window], objective)
    hindsight_point = points.get_point(choices.pop()[0])

    runs, fold_rows, fold_cash = [], [], simulator.cash
    for fold, (point_index, train_score) in zip(folds, choices, strict=True):
        point = points.get_point(point_index)
        with collect_new_garbage():
            runs.append(run := _trade_window(simulator, strategy, point, fold.test, fold_cash))
        fold_rows.append(
            fold.get_bounds(simulator.times)
            | dict(zip(points.columns, point.values(), strict=True))
            | {f"train_{objective}": train_score}
            | run.account.compute_metrics(run.bars_per_year)
        )
        fold_cash = float(run.account.equity[-1])
        if run.account.equity.min() <= 0:
            break

    in_sample = _trade_window(simulator, strategy, hindsight_point, joined_window, simulator.cash)
    cash = float(runs[0].account.equity[0])
    accounts = {
        OUT_OF_SAMPLE_LABEL: _join_accounts([run.account for run in runs], bar_count - first_index),
        IN_SAMPLE_LABEL: in_sample.account,
        BUY_AND_HOLD_LABEL: simulator.compute_buy_and_hold(strategy, first_index, cash),
    }
    result = WalkForwardResult(
        strategy_name=strategy.__name__,
        **simulator.compare_accounts(accounts, first_index),
        trades=pd.concat([run.trades for run in runs], ignore_index=True),
        orders=pd.concat([run.orders for run in runs], ignore_index=True),
        folds=pd.DataFrame(fold_rows, pd.RangeIndex(1, len(runs) + 1, name="fold")),
        parameters=tuple(points.columns),
        objective=objective,
        in_sample_params=hindsight_point,
        traceback=None if failure is None else failure.traceback,
    )
    warn_of_account_problems(result)
    return result


def _plan_folds(first_index: int, bar_count: int, train_bars: int, test_bars: int) -> list[_Fold]:
    if train_bars < MIN_TRAIN_BARS:
        raise ParameterError(
            t"{Parameter('train_bars')} must be at least {MIN_TRAIN_BARS}, got {train_bars}"
        )
    if first_index + train_bars >= bar_count:
        raise DataError(
            t"{Parameter('train_bars')} is {train_bars:,}, and only {bar_count - first_index:,} "
            t"bars follow the warm-up, which leaves none to test on"
        )
    return [
        _Fold((index - train_bars, index), (index - 1, min(index + test_bars, bar_count)))
        for index in range(first_index + train_bars, bar_count, test_bars)
    ]


def _choose_points(
    runner: GridRunner, windows: list[Window], objective: str
) -> tuple[list[tuple[int, float]], Failure | None]:
    """Return the index and the objective of each window's best point, and the first failure."""
    choices = []
    failures: dict[int, Failure] = {}
    with closing(runner.evaluate_windows(windows)) as outcomes_by_window:
        for outcomes in outcomes_by_window:
            scores = rank_points(tabulate_outcomes(outcomes), objective)[objective]
            choices.append((int(scores.index[0]), float(scores.iloc[0])))
            failures |= {i: x for i, x in enumerate(outcomes) if isinstance(x, Failure)}
    if not failures:
        return choices, None
    grid, index = runner.evaluator.grid, min(failures)
    issue_warning(
        FailedPointWarning(
            f"{len(failures):,} of {grid.point_count:,} points failed on some window, and were "
            f"left out of it. The first is {grid.get_point(index)}: {failures[index].message}"
        )
    )
    return choices, failures[index]


def _trade_window(
    simulator: Simulator, strategy: type[bt.Strategy], params: Params, window: Window, cash: float
) -> _Run:
    """Trade on `window`, and close the positions unless it ends on the last bar."""
    first_index, stop_index = window
    truncated = simulator.truncate(stop_index)
    with warnings.catch_warnings(action="ignore", category=OrderWarning):
        finished = truncated.run_strategy(strategy, params, first_index, cash=cash)
    run = _Run(
        truncated.get_account(finished, first_index),
        get_trades(finished),
        get_orders(finished),
        truncated.compute_bars_per_year(first_index),
    )
    if stop_index == len(simulator.times):
        return run
    return _close_positions(run, finished, truncated.times[-1])


def _close_positions(run: _Run, finished: Strategy, time: pd.Timestamp) -> _Run:
    """Return `run` as it is after a market-on-close order for each position, on its last bar."""
    trades, equity, orders = run.trades.copy(), run.account.equity.copy(), [run.orders]
    for feed in finished.datas:
        position, symbol = finished.getposition(feed), get_symbol(feed)
        if not position.size:
            continue
        scheme, price = finished.broker.getcommissioninfo(feed), feed.close[0]
        commission = scheme.getcommission(position.size, price)
        equity[-1] -= commission
        is_open = (trades["symbol"] == symbol) & trades["exit_time"].isna()
        sizes = trades.loc[is_open, "size"]
        shares = sizes / sizes.sum()  # there are several if the strategy uses `tradeid`
        profit = scheme.profitandloss(position.size, position.price, price)
        trades.loc[is_open, "commission"] += shares * commission
        trades.loc[is_open, "profit"] += shares * (profit - commission)
        trades.loc[is_open, "exit_time"] = time
        # The mean exit price includes any earlier partial exit.
        gain = (trades["profit"] + trades["commission"]) / (sizes * scheme.p.mult)
        trades.loc[is_open, "exit_price"] = trades["entry_price"] + gain
        order = {"symbol": symbol, "created_time": time, "type": "Close", "size": -position.size}
        fill = {"fill_time": time, "fill_size": -position.size, "fill_price": price}
        row = order | {"status": "Completed"} | fill | {"commission": commission}
        orders.append(pd.DataFrame([row]).astype(run.orders.dtypes))
    profits = trades["profit"].to_numpy()[trades["exit_time"].notna()]
    account = replace(run.account, equity=equity, trade_profits=profits)
    return replace(run, account=account, trades=trades, orders=pd.concat(orders, ignore_index=True))


def _join_accounts(accounts: list[Account], bar_count: int) -> Account:
    """Chain accounts that share their boundary bars. After an insolvency, nothing changes."""

    def join_series(name: str) -> FloatArray:
        first, *others = (getattr(account, name) for account in accounts)
        joined = np.concatenate([first, *(values[1:] for values in others)])
        return np.pad(joined, (0, bar_count - len(joined)), "edge")

    # A strategy that sets or adds its own cash does so again in each window, which is no gain.
    deposits, index = join_series("deposits"), 1
    for previous, account in pairwise(accounts):
        index += len(previous.equity) - 1
        deposits[index] += account.equity[0] - previous.equity[-1]
    return Account(
        equity=join_series("equity"),
        deposits=deposits,
        exposure=join_series("exposure"),
        trade_profits=np.concatenate([account.trade_profits for account in accounts]),
        trade_count=sum(account.trade_count for account in accounts),
        unfilled_count=sum(account.unfilled_count for account in accounts),
    )
