"""`btpinball sweep`: a grid of parameters, in sample or walking forward."""

import re
import sys
from functools import partial
from typing import Annotated

from typer import Option

from btpinball.cli.options import (
    End,
    Export,
    Force,
    Json,
    Out,
    ReaderOptions,
    Start,
    add_reader_options,
    parse_assignments,
)
from btpinball.cli.strategy import (
    Cash,
    Commission,
    Files,
    StrategyName,
    StrategySource,
    parse_parameter_value,
)
from btpinball.core.errors import ParameterError
lazy from btpinball.analysis.results import WalkForwardResult
lazy from btpinball.analysis.sweep import run_sweep
lazy from btpinball.analysis.walk_forward import run_walk_forward
lazy from btpinball.cli.outputs import Outputs, track_progress
lazy from btpinball.cli.paths import resolve_input_path
lazy from btpinball.reporting.text.sweep import (
    WALK_FORWARD_TABLE_NAMES,
    build_sweep_json,
    build_walk_forward_json,
    build_walk_forward_tables,
    print_sweep,
    print_walk_forward,
)

VALUE_SEPARATOR = re.compile(r",(?![^(\[]*[)\]])")  # a comma that is not inside a tuple or a list


@add_reader_options
def run_sweep_command(
    files: Files = None,
    *,
    strategy: StrategyName = "calm-trend",
    grid: Annotated[
        list[str],
        Option(
            "--param",
            metavar="NAME=VALUE,...",
            help="A parameter's values, such as length=7,14,28. Repeat it for a grid.",
        ),
    ],
    objective: Annotated[
        str,
        Option(
            metavar="METRIC",
            help="What ranks the points: sharpe_ratio, total_return, annual_return, final_value, "
            "max_drawdown or win_rate.",
        ),
    ] = "sharpe_ratio",
    train_bars: Annotated[
        int | None, Option(help="Walk forward: the bars that choose the parameters.")
    ] = None,
    test_bars: Annotated[
        int | None, Option(help="Walk forward: the bars that are then traded.")
    ] = None,
    n_jobs: Annotated[int, Option("--jobs", help="Worker processes. -1 uses all cores.")] = -1,
    cash: Cash = 100_000,
    commission: Commission = 0.001,
    start: Start = None,
    end: End = None,
    out: Out = None,
    json: Json = False,
    export: Export = None,
    force: Force = False,
    reader: ReaderOptions,
) -> None:
    """Backtest a grid of parameters, or walk forward through it."""
    if (train_bars is None) != (test_bars is None):
        raise ParameterError("walking forward needs both --train-bars and --test-bars")
    texts = parse_assignments("--param", "NAME=VALUE,VALUE", grid)
    source = StrategySource.parse_argument(strategy)
    paths = [*map(resolve_input_path, files)] if files else [resolve_input_path(None)]
    outputs = Outputs(json, export, out, force)
    outputs.check_paths(["sweep"] if train_bars is None else WALK_FORWARD_TABLE_NAMES, paths)
    run_grid = (
        run_sweep
        if train_bars is None or test_bars is None
        else partial(run_walk_forward, train_bars=train_bars, test_bars=test_bars)
    )
    with source.supervise_run(json=json):
        strategy_class = source.load_class()
        values = {
            name: [
                parse_parameter_value(strategy_class, name, x) for x in VALUE_SEPARATOR.split(text)
            ]
            for name, text in texts.items()
        }
        with track_progress("Sweeping") as progress:
            result = run_grid(
                strategy_class,
                paths,
                values,
                objective=objective,
                n_jobs=n_jobs,
                cash=cash,
                commission=commission,
                start=start,
                end=end,
                adjust=reader.adjust,
                progress=progress,
                symbol=reader.symbol,
                **reader.keywords,
            )
    names = ", ".join(path.name for path in paths)
    if isinstance(result, WalkForwardResult):
        failure_traceback = result.traceback
        print_text = partial(print_walk_forward, source=names)
        outputs.write_result(result, print_text, build_walk_forward_json, build_walk_forward_tables)
    else:
        failure_traceback = result.attrs["traceback"]
        print_text = partial(print_sweep, source=names)
        outputs.write_result(result, print_text, build_sweep_json, lambda table: {"sweep": table})
    if source.path is not None and failure_traceback is not None:
        print(failure_traceback, end="", file=sys.stderr)
