"""A strategy's metrics at every point of a parameter grid."""

from typing import Unpack

import backtrader as bt
import pandas as pd

from btpinball.analysis.grid import Failure, Grid, GridRunner, GridValues, Metrics, PointEvaluator
from btpinball.analysis.prices import Prices, check_read_options
from btpinball.analysis.simulation import Progress, Simulator
from btpinball.core.date_range import DateLike
from btpinball.core.errors import Parameter, ParameterError
from btpinball.data.reader import ReadOptions

OBJECTIVES = (
    "sharpe_ratio",
    "total_return",
    "annual_return",
    "final_value",
    "max_drawdown",
    "win_rate",
)


def run_sweep(
    strategy: type[bt.Strategy],
    prices: Prices,
    grid: GridValues,
    *,
    objective: str = "sharpe_ratio",
    n_jobs: int = -1,
    cash: float = 100_000,
    commission: float = 0.001,
    start: DateLike | None = None,
    end: DateLike | None = None,
    adjust: bool = True,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Backtest every combination of parameter values, in parallel.

    Every point is scored over the same bars: those after the longest warm-up in the grid. The
    best point is chosen in sample, so its metrics are optimistic: see `run_walk_forward`.

    Parameters
    ----------
    strategy, prices, cash, commission, start, end, adjust, **options
        As in `run_backtest`.
    grid : mapping
        Each parameter's values. A single value fixes the parameter.
    objective : str
        The metric by which reports rank the points: "sharpe_ratio", "total_return",
        "annual_return", "final_value", "win_rate", or "max_drawdown" (lowest first).
    n_jobs : int
        The number of joblib workers: -1 for all cores, 1 to stay in this process.
    progress : callable, optional
        Called with the points done and their total.

    Returns
    -------
    DataFrame
        A row for each point, in grid order: the parameters, the metrics of `run_backtest`,
        `unfilled_count`, `insolvent` and `error`. A point that raises an exception has it in
        `error`, and no metrics. `attrs` has the `start` and `end` of the scored bars, and the
        first failure's `traceback`.

    Raises
    ------
    ParameterError, DataError
        As in `run_backtest`. If every point fails, the first one's exception is raised.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample
    >>> table = run_sweep(CalmTrend, load_sample("ibm"), {"length": [7, 14]}, n_jobs=1)
    >>> table[["length", "sharpe_ratio"]].round(2)
       length  sharpe_ratio
    0       7          0.20
    1      14          0.11
    """
    points = Grid(strategy, grid)
    check_objective(objective)
    check_read_options(run_sweep, options)
    simulator = Simulator.load_prices(
        strategy, prices, cash, commission, start, end, adjust, options
    )
    runner = GridRunner(PointEvaluator(strategy, points, simulator), n_jobs, progress)
    first_index = runner.find_common_first_index()
    [outcomes] = runner.evaluate_windows([(first_index, len(simulator.times))])
    table = points.tabulate_points(range(points.point_count)).join(tabulate_outcomes(outcomes))
    table.attrs = {
        "kind": "sweep",
        "strategy": strategy.__name__,
        "symbols": list(simulator.bars_by_symbol),
        "parameters": points.columns,
        "objective": objective,
        "cash": simulator.cash,
        "commission": simulator.commission,
        "start": simulator.times[first_index].isoformat(),
        "end": simulator.times[-1].isoformat(),
        "traceback": next((x.traceback for x in outcomes if isinstance(x, Failure)), None),
    }
    return table


def check_objective(objective: str) -> None:
    if objective not in OBJECTIVES:
        raise ParameterError(
            t"{Parameter('objective')} must be one of {', '.join(OBJECTIVES)}, got {objective!r}"
        )


def tabulate_outcomes(outcomes: list[Metrics | Failure]) -> pd.DataFrame:
    """Return the metric columns and `error` of a sweep."""
    table = pd.DataFrame([{} if isinstance(x, Failure) else x for x in outcomes])
    return table.assign(
        insolvent=table["insolvent"].eq(True),
        error=pd.array([x.message if isinstance(x, Failure) else None for x in outcomes], "str"),
    )


def rank_points(table: pd.DataFrame, objective: str) -> pd.DataFrame:
    """Return the rows of a sweep that did not fail, best first.

    Insolvent points come last. The total return breaks ties, as where `objective` is undefined.
    """
    keys = list(dict.fromkeys(["insolvent", objective, "total_return"]))
    ascending = [key in ("insolvent", "max_drawdown") for key in keys]
    return table[table["error"].isna()].sort_values(keys, ascending=ascending, kind="stable")
