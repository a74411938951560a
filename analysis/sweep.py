"""A strategy's metrics at every point of a parameter grid."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from math import isnan
from typing import Unpack, cast

import backtrader as bt
import pandas as pd

from btpinball.analysis.comparison import compute_baselines
from btpinball.analysis.grid import (
    GridRunner,
    Objective,
    add_objective,
    check_objective,
    find_best_point,
)
from btpinball.analysis.metrics import Account, Metrics
from btpinball.analysis.parameters import Grid, GridValues, Params
from btpinball.analysis.significance import (
    BUY_AND_HOLD_LABEL,
    describe_performance,
    describe_row,
    estimate_sharpe_ratio,
    format_p_value,
)
from btpinball.analysis.simulation import Progress, Setup, Simulator
from btpinball.analysis.warning_collection import WarningCollector
from btpinball.core.times import DateLike
from btpinball.data.prices import Prices, ReadOptions, check_read_options
from btpinball.scoring.sharpe import SelectionTest
from btpinball.scoring.significance import SIGNIFICANCE_LEVEL

# How a sentence names an objective, where that is not its column's name with spaces.
OBJECTIVE_NAMES = {
    "objective": "the objective",
    "max_drawdown": "smallest drawdown",
    **{f"{name}_ratio": f"{name.title()} ratio" for name in ("sharpe", "sortino", "calmar")},
}


def run_sweep(
    strategy: type[bt.Strategy],
    prices: Prices,
    grid: GridValues,
    *,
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
) -> pd.DataFrame:
    """Backtest every point of a parameter grid, in parallel.

    Every point is scored over the same bars: those after the longest warm-up in the grid. The
    best point is chosen in sample, so its metrics are optimistic: see `run_walk_forward`.

    Parameters
    ----------
    strategy, prices, cash, commission, slippage, setup, benchmark, start, end, adjust,\
 price_columns, **options
        As in `run_backtest`.
    grid : mapping or list of mappings
        Each parameter's values, for every combination of them, or a list of points.
    params : mapping, optional
        The parameters that are the same at every point.
    objective : str or callable
        What ranks the points: "sharpe_ratio", "sortino_ratio", "calmar_ratio", "total_return",
        "annual_return", "final_value", "win_rate", "profit_factor" or "max_drawdown" (lowest
        first). A function takes a point's metrics as a Series, and returns a number to maximize.
    n_jobs : int
        The number of joblib workers: -1 for all cores, 1 to stay in this process.
    progress : callable, optional
        Called with the points done and their total.

    Returns
    -------
    DataFrame
        A row for each point, in grid order: the parameters, the metrics of `run_backtest`,
        `unfilled_count`, `insolvent`, `objective` if that is a function, `selection_p` and `error`.
        `selection_p` is the p-value for a higher Sharpe ratio than buy-and-hold's, allowing for all
        the points tried. A point that fails has the reason in `error`, and no metrics.

        `attrs["summary"]` says whether the best point is more than luck. `attrs` also has the
        `start` and `end` of the scored bars, the metrics of buy-and-hold and the benchmark in
        `baselines`, the `warnings`, and the first failure's `traceback`.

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
    points, objective_column = Grid(strategy, grid, params), check_objective(objective)
    simulator = Simulator(cash, commission, slippage, setup)
    check_read_options(run_sweep, options)
    with WarningCollector(reissue=True) as issued:
        simulator = simulator.load_symbols(
            strategy, prices, benchmark, start, end, adjust, price_columns, options
        )
        runner = GridRunner(strategy, points, simulator, n_jobs)
        timeline, cash = runner.timeline, float(runner.broker.startingcash)
        accounts = compute_baselines(
            runner.blank_run, runner.broker, timeline, cash, simulator.benchmark
        )
        table, reasons = _tabulate_points(runner, objective, accounts[BUY_AND_HOLD_LABEL], progress)
    bars_per_year = timeline.compute_bars_per_year()
    baselines = {label: x.compute_metrics(bars_per_year) for label, x in accounts.items()}
    failure_warnings = [runner.describe_failures()] if runner.failures else []
    table.attrs = {
        "kind": "sweep",
        "strategy": strategy.__name__,
        "symbols": [x.symbol for x in simulator.symbols],
        "parameters": points.columns,
        # pandas copies `attrs` in every operation, and writes them to Parquet as JSON.
        "params": {
            name: value if isinstance(value, int | float | str | None) else repr(value)
            for name, value in points.fixed_params.items()
        },
        "objective": objective_column,
        "cash": cash,
        "commission": float(commission),
        "start": timeline.scored_times[0].isoformat(),
        "end": timeline.times[-1].isoformat(),
        "summary": _summarize_sweep(table, points, objective_column, baselines, reasons),
        "baselines": baselines,
        "warnings": list(map(str, [*issued, *failure_warnings])),
        "traceback": runner.get_first_traceback(),
    }
    return table


def _tabulate_points(
    runner: GridRunner, objective: Objective, buy_and_hold: Account, progress: Progress | None
) -> tuple[pd.DataFrame, list[str | None]]:
    """Return the sweep's table, and each point's reason for having no p-value."""
    baseline, test = estimate_sharpe_ratio(buy_and_hold), SelectionTest()
    window = runner.create_window(0, len(runner.timeline.scored_days))
    rows, errors, reasons = [], [], []
    with closing(runner.score_points([window], progress)) as scores:
        for score in scores:
            rows.append(add_objective(score.metrics[0], objective) if score.metrics else {})
            errors.append(None if score.failure is None else score.failure.message)
            reasons.append(score.missing_test_reason)
            test.add_difference(score.estimate - baseline if score.estimate and baseline else None)
    table = runner.grid.tabulate_points(range(len(rows))).join(pd.DataFrame(rows))
    table["insolvent"] = table["insolvent"].eq(True)
    return table.assign(selection_p=test.compute_p_values(), error=pd.array(errors, "str")), reasons


def _summarize_sweep(
    table: pd.DataFrame,
    grid: Grid,
    objective: str,
    baselines: Mapping[str, Metrics],
    reasons: list[str | None],
) -> str:
    if (index := cast(int | None, find_best_point(table, objective))) is None:
        return "No point ranks first: each one failed, became insolvent or never held a position."
    metrics = cast(Metrics, table.loc[index].to_dict())
    measure = OBJECTIVE_NAMES.get(objective, objective.replace("_", " "))
    point = grid.describe_point(index)
    subject = f"Of {len(table):,} points tried, {point} ranks first by {measure}. It"
    subject = subject if len(table) > 1 else f"The only point, {point},"
    lines = [describe_performance(subject, metrics, defines_ratio=True)]
    lines += [describe_row(label, baselines[label]) for label in reversed(list(baselines))]
    if isnan(p_value := metrics["selection_p"]):
        reason = reasons[index] or "it has no difference from buy-and-hold to measure"
        lines.append(f"No test can tell this result from luck, because {reason}.")
    elif metrics["sharpe_ratio"] <= baselines[BUY_AND_HOLD_LABEL]["sharpe_ratio"]:
        lines.append(
            "Even with hindsight, that point's Sharpe ratio is no higher than buy-and-hold's."
        )
    else:
        verdict = "is unlikely to be luck" if p_value < SIGNIFICANCE_LEVEL else "could be luck"
        lines.append(
            f"That point's lead over buy-and-hold in Sharpe ratio {verdict}, allowing for the "
            f"number of points tried ({format_p_value(p_value)})."
        )
    return "\n".join(lines)
