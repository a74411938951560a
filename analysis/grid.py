"""What a sweep and a walk-forward test share: the runs of a grid's points, and their ranking."""

from bisect import bisect_left
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.metrics import METRIC_NAMES, Account, Metrics
from btpinball.analysis.parameters import Grid
from btpinball.analysis.significance import estimate_sharpe_ratio, explain_missing_test
from btpinball.analysis.simulation import Progress, Simulator
from btpinball.analysis.timeline import Timeline, locate_first_bar, measure_warmup
from btpinball.analysis.warning_collection import WarningCollector
from btpinball.analysis.workers import Failure, WorkerPool, call_isolated
from btpinball.core.errors import (
    BtpinballError,
    BtpinballWarning,
    FailedPointWarning,
    OrderWarning,
    Parameter,
    ParameterError,
    issue_warning,
)
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.indicator_cache import IndicatorCache
from btpinball.engine.inspection import SimulationCerebro
from btpinball.scoring.sharpe import SharpeEstimate

type Objective = str | Callable[[pd.Series[float]], float]

OBJECTIVES = (
    "sharpe_ratio",
    "sortino_ratio",
    "calmar_ratio",
    "total_return",
    "annual_return",
    "final_value",
    "max_drawdown",
    "win_rate",
    "profit_factor",
)
FUNCTION_COLUMN = "objective"  # It holds the values of an objective that is a function.


class Window(NamedTuple):
    """A range of the scored bars. Its account starts at the close of `first_index`."""

    first_index: int
    stop_index: int
    bars_per_year: float


@dataclass(frozen=True)
class Score:
    """What is kept of a point's run. Its size does not depend on the number of bars."""

    metrics: list[Metrics]  # Those of each window, up to the first one that `failure` cut short.
    estimate: SharpeEstimate | None = None  # Over all the scored bars, if they allow a test.
    missing_test_reason: str | None = None
    warnings: Sequence[BtpinballWarning] = ()
    failure: Failure | None = None


@dataclass(frozen=True)
class PointEvaluator:
    """Runs single points of a grid. A worker keeps one, and so prepares its feeds once."""

    strategy: type[bt.Strategy]
    grid: Grid
    simulator: Simulator
    timeline: Timeline
    needs_all_bars: bool  # If so, a point that stops its run has failed.

    def run_warmup(self, index: int) -> Strategy:
        with WarningCollector(reissue=False):
            params = self.grid.get_params(index)
            return self.simulator.run_strategy(
                self.strategy, params, run=SimulationCerebro.run_warmup
            )

    def measure_point(self, index: int) -> tuple[float, float]:
        return measure_warmup(self.run_warmup(index), self.timeline.days[-1])

    def run_point(self, index: int, first_index: int, stop_index: int | None = None) -> Strategy:
        """Run a point from the timeline's `first_index`, on `stop_index` bars or on all."""
        simulator, timeline = self.simulator, self.timeline.score_from(first_index)
        if stop_index is not None:
            simulator = simulator.truncate(timeline.scored_days[stop_index - 1])
        finished = simulator.run_strategy(
            self.strategy, self.grid.get_params(index), timeline.start
        )
        if self.needs_all_bars and finished.datetime[0] < timeline.scored_days[:stop_index][-1]:
            raise ParameterError(
                t"{self.strategy.__name__} calls runstop, and a walk-forward test needs every bar: "
                t"limit the bars with {Parameter('end')}"
            )
        return finished

    def score_point(
        self, index: int, first_index: int, windows: list[Window], stop_index: int | None = None
    ) -> Score:
        with WarningCollector(reissue=False) as issued:
            finished = self.run_point(index, first_index, stop_index)
        timeline = self.timeline.score_from(first_index).end_with(finished)
        account = Account.from_strategy(finished, timeline.scored_days)
        reason = explain_missing_test(account)
        if stop_index is None and len(timeline.days) < len(self.timeline.days):
            reason = "the strategy stopped its run early"
            windows = [Window(0, len(account.equity), timeline.compute_bars_per_year())]
        return Score(
            [account.select_bars(first, stop).compute_metrics(x) for first, stop, x in windows],
            None if reason else estimate_sharpe_ratio(account),
            reason,
            [warning for warning in issued if not isinstance(warning, OrderWarning)],
        )

    def score_until_failure(self, index: int, first_index: int, windows: list[Window]) -> Score:
        """Score the windows that end before any failure, so that later bars cannot affect them."""

        def score_windows(count: int) -> Score | Failure:
            stop_index = None if count == len(windows) else windows[count - 1].stop_index
            return call_isolated(self.score_point, index, first_index, windows[:count], stop_index)

        if isinstance(outcome := score_windows(len(windows)), Score):
            return outcome
        counts = range(1, len(windows))
        count = bisect_left(counts, True, key=lambda x: isinstance(score_windows(x), Failure))
        score = score_windows(count) if count else None
        return replace(score if isinstance(score, Score) else Score([]), failure=outcome)


class GridRunner:
    """Finds the bars on which a grid's points are compared, and runs them on `n_jobs` workers.

    Attributes
    ----------
    timeline : it is scored from the end of the grid's common warm-up.
    blank_run : a finished strategy that did nothing, whose feeds have all the bars.
    broker : that of a point which has started, with the costs that the strategy sets.
    failures : by the index of each point that has failed so far.
    """

    def __init__(
        self,
        strategy: type[bt.Strategy],
        grid: Grid,
        simulator: Simulator,
        n_jobs: int,
        *,
        needs_all_bars: bool = False,
    ) -> None:
        self.grid, self.blank_run = grid, simulator.run_internal_strategy(bt.Strategy)
        timeline = Timeline.from_strategy(self.blank_run)
        simulator = replace(simulator, indicator_cache=IndicatorCache())
        self.evaluator = PointEvaluator(strategy, grid, simulator, timeline, needs_all_bars)
        self._pool = WorkerPool(self.evaluator, n_jobs)
        self.failures: dict[int, Failure] = {}
        first_days, indexes = set(), range(grid.point_count)
        for index, outcome in enumerate(
            self._pool.map_method(PointEvaluator.measure_point, indexes)
        ):
            if isinstance(outcome, Failure):
                self.failures[index] = outcome
            else:
                first_days.add(outcome)
        if not first_days:
            self._raise_failure(0, lambda: self.evaluator.measure_point(0))
        self._valid_indexes = [index for index in indexes if index not in self.failures]
        started = self.evaluator.run_warmup(self._valid_indexes[0])
        self.timeline, self.broker = locate_first_bar(timeline, started, first_days), started.broker

    def create_window(self, first_index: int, stop_index: int) -> Window:
        bars_per_year = self.timeline.compute_bars_per_year(first_index, stop_index)
        return Window(first_index, stop_index, bars_per_year)

    def score_points(self, windows: list[Window], progress: Progress | None) -> Generator[Score]:
        """Yield each point's score, in grid order. The last of `windows` ends on the last bar."""
        first_index, has_score = self.timeline.first_index, False
        method = PointEvaluator.score_until_failure
        outcomes = self._pool.map_method(method, self._valid_indexes, first_index, windows)
        with closing(outcomes):
            for index in range(self.grid.point_count):
                outcome = self.failures.get(index) or next(outcomes)
                score = Score([], failure=outcome) if isinstance(outcome, Failure) else outcome
                if score.failure is not None:
                    self.failures[index] = score.failure
                elif not has_score:  # Every point has the same bars, and so the same warnings.
                    has_score = True
                    for warning in score.warnings:
                        issue_warning(warning)
                if progress is not None:
                    progress(index + 1, self.grid.point_count)
                yield score
            next(outcomes, None)  # joblib stops its workers unless its generator is exhausted.
        if not has_score:
            index = self._valid_indexes[0]
            self._raise_failure(index, lambda: self.evaluator.run_point(index, first_index))

    def _raise_failure(self, index: int, repeat_call: Callable[[], object]) -> None:
        """Raise a point's own exception, with its traceback, by repeating it in this process."""
        if not self.failures[index].has_exited:
            repeat_call()
        raise BtpinballError(self.describe_failures().message)

    def describe_failures(self) -> FailedPointWarning:
        index = min(self.failures)
        return FailedPointWarning(
            f"{len(self.failures):,} of {self.grid.point_count:,} points failed. The first is "
            f"{self.grid.describe_point(index)}: {self.failures[index].message}"
        )

    def get_first_traceback(self) -> str | None:
        return self.failures[min(self.failures)].traceback if self.failures else None


def check_objective(objective: Objective) -> str:
    """Validate `objective`, and return the name of its column."""
    if callable(objective):
        return FUNCTION_COLUMN
    if objective not in OBJECTIVES:
        raise ParameterError(
            t"{Parameter('objective')} must be one of {', '.join(OBJECTIVES)}, got {objective!r}"
        )
    return objective


def add_objective(metrics: Metrics, objective: Objective) -> Metrics:
    """Return `metrics`, with the value of `objective` if that is a function."""
    if not callable(objective):
        return metrics
    value = objective(pd.Series([metrics[x] for x in METRIC_NAMES], METRIC_NAMES, float))
    if not isinstance(value, Real):
        raise TypeError(f"objective must return a number, got {value!r}")
    return metrics | {FUNCTION_COLUMN: float(value)}


def rank_points(table: pd.DataFrame, objective: str) -> pd.DataFrame:
    """Return the rows of a sweep that did not fail, best first by the column `objective`.

    Points that became insolvent or never held a position come last. The total return breaks ties,
    as where `objective` is undefined.
    """
    table = table[table["error"].isna()]
    scores = table[objective] * (1 if objective == "max_drawdown" else -1)
    if objective == "profit_factor":  # It is undefined for a point whose closed trades all won.
        scores = scores.mask(table["win_rate"] == 1, -np.inf)
    keys = -table["total_return"], scores, ~_is_eligible(table)
    return table.iloc[np.lexsort([key.to_numpy(float) for key in keys])]


def find_best_point(table: pd.DataFrame, objective: str) -> Hashable | None:
    """Return the label of the best row, or None if each failed, was insolvent or never traded."""
    best = rank_points(table, objective).head(1)
    return best.index[0] if _is_eligible(best).any() else None


def _is_eligible(table: pd.DataFrame) -> pd.Series[bool]:
    return (table["trade_count"] > 0) & ~table["insolvent"].astype(bool)
