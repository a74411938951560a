"""`btpinball backtest`: a strategy beside its control and buy-and-hold."""

from typing import Annotated

from typer import Option

from btpinball.cli.options import ReaderOptions, parse_assignments
from btpinball.cli.outputs import Outputs
from btpinball.cli.strategy import Files, RunOptions, parse_parameter_value
lazy from btpinball.analysis.backtest import run_backtest
lazy from btpinball.cli.paths import find_unused_chart_path, resolve_input_paths


def run_backtest_command(
    files: Files = None,
    *,
    run: RunOptions,
    params: Annotated[
        list[str] | None,
        Option("--param", metavar="NAME=VALUE", help="A parameter. Repeat it for several."),
    ] = None,
    length: Annotated[int | None, Option(help="Short for --param length=.")] = None,
    quantile: Annotated[float | None, Option(help="Short for --param quantile=.")] = None,
    outputs: Outputs,
    reader: ReaderOptions,
) -> None:
    """Run a strategy with costs, beside its control and buy-and-hold."""
    short_forms = {"length": length, "quantile": quantile}
    assignments = [f"{name}={value}" for name, value in short_forms.items() if value is not None]
    texts = parse_assignments("--param", "NAME=VALUE", [*(params or []), *assignments])
    paths = resolve_input_paths(files)
    if outputs.out is None and not outputs.json:
        outputs.out = find_unused_chart_path(paths[0].resolve(), run.label)
    outputs.check_paths([*paths, *run.benchmark_paths])
    with run.prepare_run("Backtesting", json=outputs.json) as keywords:
        strategy = run.load_strategy()
        values = {name: parse_parameter_value(strategy, name, x) for name, x in texts.items()}
        result = run_backtest(strategy, paths, values, **keywords, **reader.build_keywords())
    outputs.write_result(result, paths)
