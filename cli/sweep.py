"""`btpinball sweep`: a grid of parameters, in sample or walking forward."""

import re
from typing import Annotated

from typer import Option

from btpinball.cli.options import ReaderOptions, parse_assignments
from btpinball.cli.outputs import Outputs
from btpinball.cli.strategy import Files, RunOptions, parse_parameter_value
from btpinball.core.errors import ParameterError
lazy from btpinball.analysis.results import WalkForwardResult
lazy from btpinball.analysis.sweep import run_sweep
lazy from btpinball.analysis.walk_forward import run_walk_forward
lazy from btpinball.cli.paths import resolve_input_paths
lazy from btpinball.reporting.terminal import print_message

# A comma that is not inside a tuple or a list.
VALUE_SEPARATOR = re.compile(r",(?![^(\[]*[)\]])")


def run_sweep_command(
    files: Files = None,
    *,
    run: RunOptions,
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
        Option(metavar="METRIC", help="The metric that ranks the points, such as total_return."),
    ] = "sharpe_ratio",
    train_bars: Annotated[
        int | None, Option(help="Walk forward: the bars that choose the parameters.")
    ] = None,
    test_bars: Annotated[
        int | None, Option(help="Walk forward: the bars that are then traded.")
    ] = None,
    n_jobs: Annotated[int, Option("--jobs", help="Worker processes. -1 uses all cores.")] = -1,
    outputs: Outputs,
    reader: ReaderOptions,
) -> None:
    """Backtest a grid of parameters, or walk forward through it."""
    if (train_bars is None) != (test_bars is None):
        raise ParameterError("walking forward needs both --train-bars and --test-bars")
    texts = parse_assignments("--param", "NAME=VALUE,VALUE", grid)
    paths = resolve_input_paths(files)
    outputs.check_paths([*paths, *run.benchmark_paths])
    with run.prepare_run("Sweeping", json=outputs.json) as keywords:
        strategy = run.load_strategy()
        values = {
            name: [parse_parameter_value(strategy, name, x) for x in VALUE_SEPARATOR.split(text)]
            for name, text in texts.items()
        }
        keywords |= reader.build_keywords() | {"objective": objective, "n_jobs": n_jobs}
        if train_bars is not None:
            keywords |= {"train_bars": train_bars, "test_bars": test_bars}
        run_grid = run_sweep if train_bars is None else run_walk_forward
        result = run_grid(strategy, paths, values, **keywords)
    outputs.write_result(result, paths)
    if isinstance(result, WalkForwardResult):
        traceback = result.traceback
    else:
        traceback = result.attrs["traceback"]
    if run.user_paths and traceback is not None:
        for line in traceback.splitlines():
            print_message(line, stderr=True)
