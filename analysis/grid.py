"""A parameter grid, and its evaluation on joblib's workers."""

import gc
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from uuid import UUID, uuid4

import backtrader as bt
import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import joblib

from btpinball.analysis.metrics import METRIC_NAMES
from btpinball.analysis.simulation import Progress, Simulator, check_parameter_names
from btpinball.core.errors import OrderWarning, Parameter, ParameterError
from btpinball.core.validation import check_number
from btpinball.engine.strategy_serialization import dumps, loads

type GridValues = Mapping[str, object]
type Metrics = dict[str, float]
type Window = tuple[int, int]  # the index of its first bar, and the index after its last

MAX_POINT_COUNT = 1_000_000
FOLD_COLUMNS = ("train_start", "train_end", "test_start", "test_end")
RESERVED_COLUMNS = {*METRIC_NAMES, *FOLD_COLUMNS, "unfilled_count", "insolvent", "error"}


class Grid:
    """Every combination of the parameters' values. The last parameter varies fastest."""

    def __init__(self, strategy: type[bt.Strategy], grid: GridValues) -> None:
        if not isinstance(grid, Mapping):
            raise TypeError(f"grid must map parameter names to lists of values, got {grid!r}")
        check_parameter_names(strategy, grid)
        if not grid:
            raise ParameterError(t"{Parameter('grid')} is empty: give a parameter's values")
        self.values = {name: _list_values(name, values) for name, values in grid.items()}
        self.point_count = prod(map(len, self.values.values()))
        if self.point_count > MAX_POINT_COUNT:
            raise ParameterError(
                t"{Parameter('grid')} has {self.point_count:,} points, "
                t"and the limit is {MAX_POINT_COUNT:,}"
            )
        self.columns = [f"param_{name}" if name in RESERVED_COLUMNS else name for name in grid]

    def get_point(self, index: int) -> dict[str, object]:
        positions = np.unravel_index(index, [len(values) for values in self.values.values()])
        items = zip(self.values.items(), positions, strict=True)
        return {name: values[position] for (name, values), position in items}

    def tabulate_points(self, indexes: Iterable[int]) -> pd.DataFrame:
        columns = zip(*(self.get_point(index).values() for index in indexes), strict=True)
        # Beside numbers or text, pandas would turn None into NaN.
        series = [
            pd.Series(x, dtype=object if any(y is None for y in x) else None) for x in columns
        ]
        return pd.DataFrame(dict(zip(self.columns, series, strict=True)))


def _list_values(name: str, values: object) -> list[object]:
    if isinstance(values, str | type) or not isinstance(values, Iterable):
        return [values]
    items = sorted(values, key=str) if isinstance(values, Set) else values
    listed = [item.item() if isinstance(item, np.number | np.bool_) else item for item in items]
    if not listed:
        raise ParameterError(t"{Parameter('grid')} has no value for {name}")
    return listed


@dataclass(frozen=True)
class Failure:
    """An exception that a point raised, as text, since an exception may not pickle."""

    message: str
    traceback: str


class PointEvaluator:
    """Runs single points of a grid. A worker keeps one, and so loads its feeds once."""

    def __init__(self, strategy: type[bt.Strategy], grid: Grid, simulator: Simulator) -> None:
        self.strategy, self.grid, self.simulator = strategy, grid, simulator
        self._window: Window | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return PointEvaluator, (self.strategy, self.grid, self.simulator)

    def find_first_index(self, point_index: int) -> int:
        return self.simulator.find_first_index(self.strategy, self.grid.get_point(point_index))

    def compute_metrics(self, point_index: int, window: Window) -> Metrics:
        first_index, stop_index = window
        if window != self._window:
            self._window_simulator = self.simulator.truncate(stop_index)
            self._bars_per_year = self._window_simulator.compute_bars_per_year(first_index)
            self._window = window
        simulator, point = self._window_simulator, self.grid.get_point(point_index)
        with warnings.catch_warnings(action="ignore", category=OrderWarning):
            finished = simulator.run_strategy(self.strategy, point, first_index)
        return simulator.get_account(finished, first_index).compute_metrics(self._bars_per_year)


class GridRunner:
    """Evaluates a grid on windows of the bars, with `n_jobs` workers."""

    def __init__(self, evaluator: PointEvaluator, n_jobs: int, progress: Progress | None) -> None:
        if not (check_number("n_jobs", n_jobs).is_integer() and n_jobs):
            raise ParameterError(
                t"{Parameter('n_jobs')} must be a number of workers, or -1 for all cores, "
                t"got {n_jobs}"
            )
        self.evaluator, self.n_jobs, self.progress = evaluator, int(n_jobs), progress
        self.setup_failures: dict[int, Failure] = {}
        self._job: tuple[UUID, NDArray[np.uint8]] | None = None
        if joblib.effective_n_jobs(self.n_jobs) > 1:
            # joblib sends a large array once: as a memory map, or scattered by Dask.
            self._job = uuid4(), np.frombuffer(_serialize_evaluator(evaluator), np.uint8)

    def find_common_first_index(self) -> int:
        """Return the first bar on which every valid point has warmed up."""
        tasks = ((index,) for index in range(self.evaluator.grid.point_count))
        first_indexes = set()
        with self._map_tasks(PointEvaluator.find_first_index, tasks) as outcomes:
            for index, outcome in enumerate(outcomes):
                if isinstance(outcome, Failure):
                    self.setup_failures[index] = outcome
                else:
                    first_indexes.add(outcome)
        # If every point failed, the first one raises its exception again here.
        return max(first_indexes or [self.evaluator.find_first_index(0)])

    def evaluate_windows(self, windows: list[Window]) -> Generator[list[Metrics | Failure]]:
        """Yield each window's outcomes, in grid order. Closing the generator stops the workers."""
        point_count = self.evaluator.grid.point_count
        valid = [index for index in range(point_count) if index not in self.setup_failures]
        tasks = ((index, window) for window in windows for index in valid)
        with self._map_tasks(PointEvaluator.compute_metrics, tasks) as outcomes:
            for window_index, window in enumerate(windows):
                row: list[Metrics | Failure] = []
                for index in range(point_count):
                    row.append(self.setup_failures.get(index) or next(outcomes))
                    if self.progress is not None:
                        done_count = window_index * point_count + index + 1
                        self.progress(done_count, len(windows) * point_count)
                if all(isinstance(outcome, Failure) for outcome in row):
                    row[valid[0]] = self.evaluator.compute_metrics(valid[0], window)  # raises
                yield row
            next(outcomes, None)  # joblib stops its workers unless its generator is exhausted

    @contextmanager
    def _map_tasks[T](
        self, method: Callable[..., T], tasks: Iterable[tuple[object, ...]]
    ) -> Iterator[Iterator[T | Failure]]:
        if self._job is None:
            yield (_call_isolated(method, self.evaluator, *task) for task in tasks)
            return
        calls = (joblib.delayed(_call_in_worker)(*self._job, method, *task) for task in tasks)
        outcomes = joblib.Parallel(self.n_jobs, return_as="generator")(calls)
        try:
            yield outcomes
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib warns of cancelled tasks
                outcomes.close()


def _serialize_evaluator(evaluator: PointEvaluator) -> bytes:
    try:
        return dumps(evaluator)
    except Exception as error:
        raise ParameterError(
            t"cannot send {evaluator.strategy.__name__} to the workers ({error}): create such "
            t"objects inside its __init__, or pass {Parameter('n_jobs', 1)}"
        ) from error


_worker_state = threading.local()  # a Dask worker may have several threads


def _call_in_worker[T](
    job_id: UUID, payload: NDArray[np.uint8], method: Callable[..., T], *arguments: object
) -> T | Failure:
    if getattr(_worker_state, "job_id", None) != job_id:
        _worker_state.evaluator = loads(payload.tobytes())
        _worker_state.job_id = job_id
    return _call_isolated(method, _worker_state.evaluator, *arguments)


def _call_isolated[T](method: Callable[..., T], *arguments: object) -> T | Failure:
    """Return the result or the failure of one point, and free the point's memory."""
    with collect_new_garbage():
        try:
            return method(*arguments)
        except Exception as error:
            return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


@contextmanager
def collect_new_garbage() -> Iterator[None]:
    """On exit, free the block's finished runs, which are reference cycles with large arrays."""
    gc.freeze()  # the collection then skips all older objects, and takes microseconds
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()
