"""`btpinball score`: scores, a ranking and verdicts for a file's forecasts."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from btpinball.cli.forecast_arguments import (
    COLUMN_FORM,
    parse_baseline,
    parse_forecasts,
    parse_shortfalls,
)
from btpinball.cli.options import Actual, End, ReaderOptions, Relative, Start
from btpinball.cli.outputs import Outputs
lazy from btpinball.analysis.evaluation import evaluate_forecasts
lazy from btpinball.cli.paths import resolve_input_path
lazy from btpinball.reporting.terminal import show_progress


def run_score_command(
    file: Annotated[
        Path | None,
        Argument(
            help="A file of forecasts or prices, or a sample's name: goog or ibm.",
            show_default="goog",
        ),
    ] = None,
    *,
    forecasts: Annotated[
        list[str] | None,
        Option(
            "--forecast",
            metavar=COLUMN_FORM,
            help="A forecast to judge. Repeat it for several. Append :MODEL to name its model.",
            show_default="columns such as q05 or ETS-lo-90; built-in for a price file",
        ),
    ] = None,
    shortfalls: Annotated[
        list[str] | None,
        Option("--shortfall", metavar=COLUMN_FORM, help="The expected shortfall of a forecast."),
    ] = None,
    actual: Actual = None,
    baseline: Annotated[
        list[str] | None,
        Option(
            metavar=COLUMN_FORM,
            help="The forecast to beat, a model's name, or historical.",
            show_default="historical, for a single model",
        ),
    ] = None,
    series: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="What identifies a series.", show_default="such as symbol"),
    ] = None,
    horizon: Annotated[
        str | None,
        Option(
            metavar="BARS",
            help="How far ahead the forecasts are, or a column of such counts.",
            show_default="from a cutoff column, or 1",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="SEGMENT",
            help="Score each year, weekday, hour, volatility, horizon, series or value of a "
            "column. Repeat it to combine them.",
        ),
    ] = None,
    lag: Annotated[int, Option(help="Move the forecast columns this many bars later.")] = 0,
    baseline_lag: Annotated[int, Option(help="The same for the --baseline columns.")] = 0,
    negate: Annotated[
        bool, Option("--negate", help="Change the sign of forecasts written as positive losses.")
    ] = False,
    relative: Relative = False,
    returns: Annotated[
        bool | None,
        Option(
            help="Whether the actual is a return, and not a level such as a price.",
            show_default="by its name",
        ),
    ] = None,
    scale: Annotated[
        bool, Option(help="Rank models on each series' scaled loss, so that all weigh alike.")
    ] = True,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Also score each model after online recalibration.")
    ] = False,
    start: Start = None,
    end: End = None,
    outputs: Outputs,
    reader: ReaderOptions,
) -> None:
    """Test quantile forecasts, and rank their models."""
    models = parse_forecasts(forecasts or [])
    path = resolve_input_path(file)
    outputs.check_paths([path])
    with show_progress("Scoring"):
        result = evaluate_forecasts(
            path,
            actual=actual,
            forecasts=models or None,
            shortfalls=parse_shortfalls(shortfalls or [], models) or None,
            series=series,
            horizon=int(horizon) if horizon and horizon.removeprefix("-").isdecimal() else horizon,
            by=by,
            baseline=parse_baseline(baseline or []),
            relative=relative,
            returns=returns,
            scale=scale,
            lag=lag,
            baseline_lag=baseline_lag,
            negate=negate,
            recalibrate=recalibrate,
            start=start,
            end=end,
            **reader.build_keywords(),
        )
    outputs.write_result(result, [path])
