"""`btpinball score`: scores, a ranking and verdicts for a file's forecasts."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Context, Option

from btpinball.cli.options import (
    Actual,
    End,
    Export,
    Force,
    Json,
    Out,
    ReaderOptions,
    Start,
    add_reader_options,
)
from btpinball.core.errors import ParameterError
lazy from btpinball.analysis.evaluation import evaluate_forecasts
lazy from btpinball.cli.flags import render_with_flags
lazy from btpinball.cli.paths import resolve_input_path
lazy from btpinball.reporting.chart_output import check_chart_path, write_chart
lazy from btpinball.reporting.data_export import check_export_directory, export_tables, print_json
lazy from btpinball.reporting.terminal import print_message, show_progress
lazy from btpinball.reporting.text.evaluation import print_evaluation
lazy from btpinball.reporting.text.evaluation_json import build_evaluation_json

COLUMN_FORM = "COLUMN=QUANTILE"
TABLE_NAMES = ("scores", "ranking", "intervals", "shortfalls", "traffic_lights", "breaches")

type Models = dict[str, dict[float, str]]


@add_reader_options
def run_score_command(
    context: Context,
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
            show_default="columns such as q05 or ETS-lo-90, or else built-in",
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
    relative: Annotated[
        bool, Option("--relative", help="Divide each loss by the previous actual.")
    ] = False,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Also score each model after online recalibration.")
    ] = False,
    start: Start = None,
    end: End = None,
    json: Json = False,
    out: Out = None,
    export: Export = None,
    force: Force = False,
    reader: ReaderOptions,
) -> None:
    """Test quantile forecasts, and rank their models."""
    models = _parse_forecasts(forecasts or [])
    path = resolve_input_path(file)
    out = out and check_chart_path(out, [path])
    export = export and check_export_directory(export, TABLE_NAMES, inputs=[path], force=force)
    written_paths = []
    with show_progress("Scoring"):
        result = evaluate_forecasts(
            path,
            actual=actual,
            forecasts=models or None,
            shortfalls=_parse_shortfalls(shortfalls or [], models) or None,
            series=series,
            horizon=int(horizon) if horizon and horizon.removeprefix("-").isdecimal() else horizon,
            by=by,
            baseline=_parse_baseline(baseline or []),
            relative=relative,
            lag=lag,
            baseline_lag=baseline_lag,
            negate=negate,
            recalibrate=recalibrate,
            start=start,
            end=end,
            adjust=reader.adjust,
            symbol=reader.symbol,
            **reader.keywords,
        )
        if out:
            write_chart(result, out, start=start, end=end)
            written_paths.append(out)
        if export:
            tables = {name: getattr(result, name) for name in TABLE_NAMES}
            written_paths += export_tables(tables, export, force=force)
    render_message = partial(render_with_flags, command=context.command)
    if json:
        print_json(build_evaluation_json(result, render_message))
        return
    print_evaluation(result, render_message)
    for written_path in written_paths:
        print_message(f"Wrote {written_path}")


class _ColumnArgument(NamedTuple):
    column: str
    quantile: float
    model: str  # empty if the argument names none


def _parse_column_argument(option: str, text: str) -> _ColumnArgument:
    column, _, suffix = text.rpartition("=")
    number, _, model = suffix.partition(":")
    try:
        return _ColumnArgument(column, float(number if column else ""), model)
    except ValueError:
        message = f"{option} takes {COLUMN_FORM}, as in q05=0.05, got {text!r}"
        raise ParameterError(message) from None


def _add_column(option: str, columns: dict[float, str], argument: _ColumnArgument) -> None:
    if argument.quantile in columns:
        raise ParameterError(f"{option} has quantile {argument.quantile:g} twice for one model")
    columns[argument.quantile] = argument.column


def _parse_forecasts(texts: list[str]) -> Models:
    """Group columns into models. Without a name, a repeated quantile goes to the next model."""
    named: Models = {}
    unnamed: list[dict[float, str]] = []
    for argument in map(partial(_parse_column_argument, "--forecast"), texts):
        if argument.model:
            columns = named.setdefault(argument.model, {})
        elif not (columns := next((x for x in unnamed if argument.quantile not in x), {})):
            unnamed.append(columns)
        _add_column("--forecast", columns, argument)
    for columns in unnamed:
        names = list(dict.fromkeys(columns.values()))
        # garch_q01 and garch_q05 give garch.
        prefixes = {re.sub(r"[-_ ][^-_ ]*$", "", name) for name in names} if names[1:] else {*names}
        name = prefixes.pop() if len(prefixes) == 1 else ""
        name = "/".join(names) if not name or name in named else name
        if named.setdefault(name, columns) is not columns:
            raise ParameterError(f"--forecast has {name} twice: keep one")
    return named


def _parse_shortfalls(texts: list[str], models: Models) -> Models:
    """Without a name, a column goes to the next model that has its quantile."""
    shortfalls: Models = {}
    for argument in map(partial(_parse_column_argument, "--shortfall"), texts):
        candidates = (
            model
            for model, columns in models.items()
            if argument.quantile in columns and argument.quantile not in shortfalls.get(model, {})
        )
        model = argument.model or next(candidates, argument.column)
        _add_column("--shortfall", shortfalls.setdefault(model, {}), argument)
    return shortfalls


def _parse_baseline(texts: list[str]) -> dict[float, str] | str | None:
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    columns: dict[float, str] = {}
    for text in texts:
        _add_column("--baseline", columns, _parse_column_argument("--baseline", text))
    return columns or None
