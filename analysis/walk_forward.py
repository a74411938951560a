"""Parameters chosen on each training window, and traded on the window after it."""

from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from math import nan
from typing import NamedTuple, Unpack, cast

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.comparison import compare_accounts
from btpinball.analysis.grid import (
    GridRunner,
    Objective,
    Window,
    add_objective,
    check_objective,
    find_best_point,
    rank_points,
)
from btpinball.analysis.metrics import Account
from btpinball.analysis.parameters import FOLD_COLUMNS, Grid, GridValues, Params
from btpinball.analysis.results import WalkForwardResult
from btpinball.analysis.significance import IN_SAMPLE_LABEL, OUT_OF_SAMPLE_LABEL
from btpinball.analysis.simulation import Progress, Setup, Simulator
from btpinball.analysis.timeline import Timeline
from btpinball.analysis.warning_collection import WarningCollector
from btpinball.core.errors import (
    BtpinballError,
    BtpinballWarning,
    DataError,
    Parameter,
    ParameterError,
    issue_warning,
)
from btpinball.core.times import DateLike
from btpinball.core.validation import check_count
from btpinball.data.prices import Prices, ReadOptions, check_read_options
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.garbage import collect_new_garbage
from btpinball.engine.replay import Replay, Segment, record_segments

MIN_TRAIN_BARS = 3  # A standard deviation needs two returns.
RANKING_COLUMNS = ("total_return", "trade_count", "insolvent", "win_rate")


class Choice(NamedTuple):
    point_index: int
    score: float


class Holding(NamedTuple):
    """A range of the scored bars, in which an account follows one point."""

    point_index: int
    first_index: int
    stop_index: int


def run_walk_forward(
    strategy: type[bt.Strategy],
    prices: Prices,
    grid: GridValues,
    *,
    train_bars: int,
    test_bars: int,
    params: Params | None = None,
    objective: Objective = "sharpe_ratio",
    n_jobs: int = -1,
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
) -> WalkForwardResult:
    """Choose parameters on each training window, and trade the next window with them.

    Each point runs once over all the bars, and a training window is a slice of that run. The first
    starts after the longest warm-up in the grid, and the windows advance by `test_bars`. In each
    test window one account holds the chosen point's positions, scaled to its own equity. Where the
    choice changes, it trades to the new positions at the next open, and pays the broker's costs.

    Parameters
    ----------
    strategy, prices, grid, params, n_jobs, cash, commission, slippage, setup, benchmark, start,\
 end, adjust, price_columns, progress, **options
        As in `run_sweep`.
    train_bars, test_bars : int
        The bars in each training window and each test window. The last test window may be shorter.
    objective : str or callable
        What chooses the parameters, as in `run_sweep`.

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
    objective_column = check_objective(objective)
    points = Grid(strategy, grid, params, reserved_columns=["fold", f"train_{objective_column}"])
    simulator = Simulator(cash, commission, slippage, setup)
    train_bars = check_count("train_bars", train_bars)
    test_bars = check_count("test_bars", test_bars)
    if train_bars < MIN_TRAIN_BARS:
        raise ParameterError(
            t"{Parameter('train_bars')} must be at least {MIN_TRAIN_BARS}, got {train_bars}"
        )
    check_read_options(run_walk_forward, options)
    with WarningCollector(reissue=True) as issued:
        simulator = simulator.load_symbols(
            strategy, prices, benchmark, start, end, adjust, price_columns, options
        )
        runner = GridRunner(strategy, points, simulator, n_jobs, needs_all_bars=True)
        train_windows, test_windows = _plan_windows(runner, train_bars, test_bars)
        joined = runner.create_window(train_bars - 1, test_windows[-1].stop_index)
        timeline = runner.timeline.score_from(runner.timeline.first_index + joined.first_index)
        *choices, hindsight = _choose_points(runner, [*train_windows, joined], objective, progress)
        holdings = _merge_holdings(choices, test_windows)
        in_sample = Holding(hindsight.point_index, joined.first_index, joined.stop_index)
        segments = _record_holdings(runner, [*holdings, in_sample])
        replay, account = _replay_segments(simulator, timeline, [segments[x] for x in holdings])
        _, in_sample_account = _replay_segments(simulator, timeline, [segments[in_sample]])
        accounts = {OUT_OF_SAMPLE_LABEL: account, IN_SAMPLE_LABEL: in_sample_account}
        name, params = strategy.__name__, points.fixed_params
        fields = compare_accounts(
            name, replay, accounts, timeline, simulator.benchmark, params, issued
        )
    fields["orders"] = fields["orders"].query("status != 'Margin'").reset_index(drop=True)
    return WalkForwardResult(
        **fields,
        commission=float(commission),
        folds=_tabulate_folds(runner, train_windows, test_windows, choices, account, objective),
        parameters=tuple(points.columns),
        objective=objective_column,
        train_bars=train_bars,
        test_bars=test_bars,
        in_sample_params=points.get_point(hindsight.point_index),
        traceback=runner.get_first_traceback(),
    )


def _plan_windows(
    runner: GridRunner, train_bars: int, test_bars: int
) -> tuple[list[Window], list[Window]]:
    """Return the training windows and the test windows, which start at their last closes."""
    bar_count = len(runner.timeline.scored_days)
    if not (indexes := range(train_bars, bar_count, test_bars)):
        raise DataError(
            t"{Parameter('train_bars')} is {train_bars:,}, and only {bar_count:,} bars follow the "
            t"warm-up, which leaves none to test on"
        )
    return (
        [runner.create_window(index - train_bars, index) for index in indexes],
        [runner.create_window(index - 1, min(index + test_bars, bar_count)) for index in indexes],
    )


def _choose_points(
    runner: GridRunner, windows: list[Window], objective: Objective, progress: Progress | None
) -> list[Choice]:
    """Return each window's best point. Where none may be best, the previous choice stays."""
    column = check_objective(objective)
    columns = list(dict.fromkeys([column, *RANKING_COLUMNS]))
    values = np.full((len(windows), runner.grid.point_count, len(columns)), nan)
    with closing(runner.score_points(windows, progress)) as scores:
        for point_index, score in enumerate(scores):
            for window_index, metrics in enumerate(score.metrics):
                metrics = add_objective(metrics, objective)
                values[window_index, point_index] = [metrics[name] for name in columns]
    choices: list[Choice] = []
    undecided_count = 0
    for window_index, rows in enumerate(values):
        table = pd.DataFrame(rows, columns=columns).assign(error=None).dropna(subset="trade_count")
        if (index := find_best_point(table, column)) is None:
            undecided_count += window_index < len(windows) - 1
            can_stay = choices and choices[-1].point_index in table.index
            index = choices[-1].point_index if can_stay else rank_points(table, column).index[0]
        choices.append(Choice(cast(int, index), rows[cast(int, index), 0]))
    if runner.failures:
        issue_warning(runner.describe_failures())
    if undecided_count:
        issue_warning(
            BtpinballWarning(
                t"no point held a position and stayed solvent in {undecided_count:,} of "
                t"{len(windows) - 1:,} training windows, so those folds keep the previous "
                t"parameters, or start with the grid's first: raise {Parameter('train_bars')}"
            )
        )
    return choices


def _merge_holdings(choices: list[Choice], test_windows: list[Window]) -> list[Holding]:
    """Return a holding for each run of consecutive folds that choose the same point."""
    holdings = []
    folds = zip(choices, test_windows, strict=True)
    for point_index, group in groupby(folds, key=lambda fold: fold[0].point_index):
        windows = [window for _, window in group]
        holdings.append(Holding(point_index, windows[0].first_index, windows[-1].stop_index))
    return holdings


def _record_holdings(runner: GridRunner, holdings: list[Holding]) -> dict[Holding, Segment]:
    """Run each chosen point once more, in this process, and keep what it did in its holdings."""
    segments: dict[Holding, Segment] = {}
    for _, group in groupby(sorted(holdings), key=lambda holding: holding.point_index):
        with collect_new_garbage(), WarningCollector(reissue=False):
            segments |= _record_point(runner, list(group))
    return segments


def _record_point(runner: GridRunner, holdings: list[Holding]) -> dict[Holding, Segment]:
    point_index, days = holdings[0].point_index, runner.timeline.scored_days
    # A point that fails after its last holding is run only that far.
    stop_index = max(x.stop_index for x in holdings) if point_index in runner.failures else None
    try:
        finished = runner.evaluator.run_point(point_index, runner.timeline.first_index, stop_index)
    except SystemExit as error:
        point = runner.grid.describe_point(point_index)
        raise BtpinballError(f"the chosen point {point} calls sys.exit in a test window") from error
    day_ranges = [days[holding.first_index : holding.stop_index] for holding in holdings]
    return dict(zip(holdings, record_segments(finished, day_ranges), strict=True))


def _replay_segments(
    simulator: Simulator, timeline: Timeline, segments: list[Segment]
) -> tuple[Strategy, Account]:
    """Run one account through `segments`. Its unfilled orders are those of the points.

    Where the account itself lacks the cash for a scaled position, that is an effect of scaling.
    """
    replay = simulator.run_internal_strategy(Replay, segments=segments)
    unfilled_orders = [order for segment in segments for order in segment.unfilled_orders]
    return replay, Account.from_strategy(replay, timeline.scored_days, unfilled_orders)


def _tabulate_folds(
    runner: GridRunner,
    train_windows: list[Window],
    test_windows: list[Window],
    choices: list[Choice],
    account: Account,
    objective: Objective,
) -> pd.DataFrame:
    """Return a row for each fold, up to the one in which `account` becomes insolvent."""
    times, offset = runner.timeline.scored_times, test_windows[0].first_index
    bounds, rows = [], []
    for train, test, choice in zip(train_windows, test_windows, choices, strict=True):
        bounds.append([train.first_index, test.first_index, train.stop_index, test.stop_index - 1])
        fold = account.select_bars(test.first_index - offset, test.stop_index - offset)
        metrics = add_objective(fold.compute_metrics(test.bars_per_year), objective)
        rows.append({f"train_{check_objective(objective)}": choice.score} | metrics)
        if fold.is_insolvent:
            break
    dates = {name: times[x] for name, x in zip(FOLD_COLUMNS, np.transpose(bounds), strict=True)}
    points = runner.grid.tabulate_points(choice.point_index for choice in choices[: len(rows)])
    folds = pd.concat([pd.DataFrame(dates), points, pd.DataFrame(rows)], axis="columns")
    return folds.set_axis(pd.RangeIndex(1, len(rows) + 1, name="fold"))
