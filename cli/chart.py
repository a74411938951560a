"""`btpinball chart`: the loss against its own history, with no backtest."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from btpinball.cli.options import Actual, End, ReaderOptions, Relative, Start
from btpinball.cli.outputs import Outputs
from btpinball.core.errors import OutputError
lazy from btpinball.analysis.loss import analyze_loss
lazy from btpinball.cli.paths import find_unused_chart_path, resolve_input_path
lazy from btpinball.reporting.charts import check_display, show_chart
lazy from btpinball.reporting.csv_output import format_csv, write_tables
lazy from btpinball.reporting.export import build_export_tables
lazy from btpinball.reporting.files import check_output_path
lazy from btpinball.reporting.terminal import print_message, show_progress


def run_chart_command(
    file: Annotated[
        Path | None,
        Argument(help="A price file, or a sample: goog or ibm.", show_default="goog"),
    ] = None,
    *,
    length: Annotated[int, Option(help="Bars in the mean.")] = 14,
    quantile: Annotated[
        list[float] | None,
        Option(
            metavar="<float>",
            help="The quantile of the loss. Repeat it for several.",
            show_default="0.5",
        ),
    ] = None,
    actual: Actual = None,
    predicted: Annotated[str, Option(metavar="COLUMN", help="The column of forecasts.")] = "open",
    relative: Relative = False,
    missing: Annotated[
        Literal["skip", "zero"], Option(help="Skip a bar with an absent value, or read it as zero.")
    ] = "skip",
    history: Annotated[
        int | None,
        Option(help="Values in the band and the rank.", show_default="250, fewer in a short file"),
    ] = None,
    relative_rank: Annotated[
        bool | None,
        Option(
            "--relative-rank/--absolute-rank",
            help="Which loss to rank.",
            show_default="the relative loss of a price",
        ),
    ] = None,
    start: Start = None,
    end: End = None,
    show: Annotated[bool, Option("--show", help="Open the chart in a window.")] = False,
    csv: Annotated[Path | None, Option(help="Write the lines to a file, or - to print.")] = None,
    outputs: Outputs,
    reader: ReaderOptions,
) -> None:
    """Draw the loss, and rank the latest bar in its own history."""
    path = resolve_input_path(file)
    prints_csv = str(csv) == "-"
    if prints_csv and outputs.json:
        raise OutputError("--csv - and --json both print to stdout: keep one")
    if not (outputs.out or outputs.json or show or csv):
        outputs.out = find_unused_chart_path(path, "chart")
    outputs.check_paths([path])
    csv = check_output_path(csv, [path]) if csv and not prints_csv else None
    if outputs.out and csv and outputs.out.resolve() == csv.resolve():
        raise OutputError(f"--out and --csv both name {csv}: give each its own file")
    if show:
        check_display()
    with show_progress("Charting"):
        analysis = analyze_loss(
            path,
            actual=actual or "close",
            predicted=predicted,
            length=length,
            quantiles=quantile or 0.5,
            relative=relative,
            missing=missing,
            history=history,
            relative_rank=relative_rank,
            start=start,
            end=end,
            **reader.build_keywords(),
        )
    if prints_csv:
        sys.stdout.write(format_csv(build_export_tables(analysis)["loss"]))
    elif csv:
        write_tables({csv: build_export_tables(analysis)["loss"]}, [path], force=outputs.force)
    report = outputs.write_result(analysis, [path], stderr=prints_csv)
    if csv:
        print_message(f"Wrote {csv}", stderr=outputs.json)
    if show:
        show_chart(report)
