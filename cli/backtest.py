"""`btpinball backtest`: a strategy beside its control and buy-and-hold."""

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
lazy from btpinball.analysis.backtest import run_backtest
lazy from btpinball.cli.outputs import Outputs, track_progress
lazy from btpinball.cli.paths import find_unused_chart_path, resolve_input_path
lazy from btpinball.reporting.text.backtest import (
    BACKTEST_TABLE_NAMES,
    build_backtest_json,
    build_backtest_tables,
    print_backtest,
)


@add_reader_options
def run_backtest_command(
    files: Files = None,
    *,
    strategy: StrategyName = "calm-trend",
    length: Annotated[int | None, Option(help="Short for --param length=.")] = None,
    quantile: Annotated[float | None, Option(help="Short for --param quantile=.")] = None,
    param: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A parameter of the strategy. Repeat it for several."),
    ] = None,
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
    """Run a strategy with costs, beside its control and buy-and-hold."""
    short_forms = {"length": length, "quantile": quantile}
    assignments = [f"{name}={value}" for name, value in short_forms.items() if value is not None]
    texts = parse_assignments("--param", "NAME=VALUE", [*(param or []), *assignments])
    source = StrategySource.parse_argument(strategy)
    paths = [*map(resolve_input_path, files)] if files else [resolve_input_path(None)]
    if out is None and not json:
        out = find_unused_chart_path(paths[0].resolve(), source.label)
    outputs = Outputs(json, export, out, force)
    outputs.check_paths(BACKTEST_TABLE_NAMES, paths)
    with source.supervise_run(json=json):
        strategy_class = source.load_class()
        params = {name: parse_parameter_value(strategy_class, name, x) for name, x in texts.items()}
        with track_progress("Backtesting") as progress:
            result = run_backtest(
                strategy_class,
                paths,
                params,
                cash=cash,
                commission=commission,
                start=start,
                end=end,
                adjust=reader.adjust,
                progress=progress,
                symbol=reader.symbol,
                **reader.keywords,
            )
    print_text = partial(print_backtest, source=", ".join(path.name for path in paths))
    outputs.write_result(result, print_text, build_backtest_json, build_backtest_tables)
