"""`btpinball screen`: many symbols, ranked by how unusual their latest loss is."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from btpinball.cli.options import End, ReaderOptions
from btpinball.cli.outputs import Outputs
from btpinball.core.errors import DataError
lazy from btpinball.analysis.screen import screen_symbols
lazy from btpinball.cli.paths import resolve_input_paths
lazy from btpinball.reporting.terminal import show_progress


def run_screen_command(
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
    end: End = None,
    outputs: Outputs,
    reader: ReaderOptions,
) -> None:
    """Rank symbols by how unusual their latest relative loss is."""
    paths = resolve_input_paths(files or [Path("goog"), Path("ibm")])
    outputs.check_paths(paths)
    with show_progress("Screening") as set_progress:
        table = screen_symbols(
            paths,
            length=length,
            quantile=quantile,
            history=history,
            end=end,
            progress=lambda count: set_progress(count, None),
            format_message=outputs.log.format_message,
            **reader.build_keywords(),
        )
    if (table["status"] == "unreadable").all():
        raise DataError(table["message"].iloc[0])
    outputs.write_result(table, paths)
