"""`btpinball chart`: the loss against its own history, with no backtest."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from btpinball.cli.options import (
    Actual,
    End,
    File,
    Force,
    Out,
    ReaderOptions,
    Start,
    add_reader_options,
)
from btpinball.core.errors import OutputError
lazy from btpinball.analysis.loss import analyze_loss
lazy from btpinball.cli.paths import find_unused_chart_path, resolve_input_path
lazy from btpinball.reporting.chart_output import (
    check_chart_path,
    check_display,
    show_chart,
    write_chart,
)
lazy from btpinball.reporting.data_export import check_csv_path, format_csv, write_csv
lazy from btpinball.reporting.terminal import print_message, show_progress
lazy from btpinball.reporting.text.loss import build_loss_table, print_loss_analysis


@add_reader_options
def run_chart_command(
    file: File = None,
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
    relative: Annotated[
        bool, Option("--relative", help="Divide each loss by the previous actual.")
    ] = False,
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
    out: Out = None,
    show: Annotated[bool, Option("--show", help="Open the chart in a window.")] = False,
    csv: Annotated[Path | None, Option(help="Write the lines to a file, or - to print.")] = None,
    force: Force = False,
    reader: ReaderOptions,
) -> None:
    """Draw the loss, and rank the latest bar in its own history."""
    path = resolve_input_path(file)
    prints_csv = str(csv) == "-"
    if out or not (show or csv):
        out = check_chart_path(out or find_unused_chart_path(path, "chart"), [path])
    csv = check_csv_path(csv, inputs=[path], force=force) if csv and not prints_csv else None
    if out and csv and out.resolve() == csv.resolve():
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
            adjust=reader.adjust,
            symbol=reader.symbol,
            **reader.keywords,
        )
        if out:
            write_chart(analysis, out)
        if csv:
            write_csv(build_loss_table(analysis), csv, force=force)
    if prints_csv:
        sys.stdout.write(format_csv(build_loss_table(analysis)))
    print_loss_analysis(analysis, stderr=prints_csv)
    for written_path in filter(None, [out, csv]):
        print_message(f"Wrote {written_path}", stderr=prints_csv)
    if show:
        show_chart(analysis)
