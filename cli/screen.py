"""`btpinball screen`: many symbols, ranked by how unusual their latest loss is."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from btpinball.cli.options import Export, Force, Json, Out, ReaderOptions, add_reader_options
from btpinball.core.errors import DataError
lazy from btpinball.analysis.screen import screen_symbols
lazy from btpinball.cli.flags import render_with_flags
lazy from btpinball.cli.outputs import Outputs
lazy from btpinball.cli.paths import resolve_input_path
lazy from btpinball.reporting.terminal import show_progress
lazy from btpinball.reporting.text.screen import (
    build_screen_json,
    build_screen_tables,
    print_screen,
)


@add_reader_options
def run_screen_command(
    context: Context,
    files: Annotated[
        list[Path] | None,
        Argument(
            help="Directories or price files, with one or many symbols each.",
            show_default="goog ibm",
        ),
    ] = None,
    *,
    length: Annotated[int, Option(help="Bars in the loss's window.")] = 14,
    quantile: Annotated[float, Option(help="The quantile of the loss.")] = 0.5,
    history: Annotated[int, Option(help="Values that the latest one is ranked among.")] = 250,
    out: Out = None,
    json: Json = False,
    export: Export = None,
    force: Force = False,
    reader: ReaderOptions,
) -> None:
    """Rank symbols by how unusual their latest relative loss is."""
    paths = [resolve_input_path(file) for file in files or [Path("goog"), Path("ibm")]]
    outputs = Outputs(json, export, out, force)
    outputs.check_paths(["screen"], paths)
    with show_progress("Screening") as progress:
        table = screen_symbols(
            paths,
            length=length,
            quantile=quantile,
            history=history,
            adjust=reader.adjust,
            progress=progress,
            format_message=lambda message: render_with_flags(message, context.command),
            symbol=reader.symbol,
            **reader.keywords,
        )
    if (table["status"] == "unreadable").all():
        raise DataError(table["message"].iloc[0])
    outputs.write_result(table, print_screen, build_screen_json, build_screen_tables)
