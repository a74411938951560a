"""Evaluation of any number of models, quantiles, series and horizons in one call."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from btpinball.analysis.evaluation.assembly import BUILT_IN, ForecastAssembler
from btpinball.analysis.evaluation.columns import (
    ColumnsByModel,
    ColumnsByQuantile,
    check_columns_by_model,
    check_columns_by_quantile,
    find_actual_column,
    find_quantile_columns,
    find_shortfall_columns,
    get_actual_name,
    resolve_column,
)
from btpinball.analysis.evaluation.diagnostics import estimate_overlaps
from btpinball.analysis.evaluation.forecast_table import ForecastTable
from btpinball.analysis.evaluation.loading import (
    build_frame_panel,
    infer_window_horizons,
    load_frame,
)
from btpinball.analysis.evaluation.result import EvaluationResult
from btpinball.analysis.evaluation.score_tables import TableScorer
from btpinball.analysis.evaluation.segments import Segments, compute_segment_labels
from btpinball.core.arrays import Columnar
from btpinball.core.date_range import DateLike, locate_date_range
from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.validation import check_flag
from btpinball.scoring.scorecard import create_nothing_to_score_error
lazy from btpinball.data.reader import ReadOptions

DEFAULT_QUANTILES = (0.05, 0.95)


def evaluate_forecasts(
    table: str | os.PathLike[str] | Columnar,
    *,
    actual: str | None = None,
    forecasts: ColumnsByModel | ColumnsByQuantile | None = None,
    shortfalls: ColumnsByModel | ColumnsByQuantile | None = None,
    series: str | Sequence[str] | None = None,
    horizon: int | str | None = None,
    by: str | Sequence[str] | None = None,
    baseline: ColumnsByQuantile | str | None = None,
    relative: bool = False,
    lag: int = 0,
    baseline_lag: int = 0,
    negate: bool = False,
    recalibrate: bool = False,
    adjust: bool = True,
    start: DateLike | None = None,
    end: DateLike | None = None,
    **read_options: Unpack[ReadOptions],
) -> EvaluationResult:
    """Score, test and rank quantile forecasts.

    Parameters
    ----------
    table : path or DataFrame
        A row for each series, time and horizon, in any order: a file, or a pandas, Polars or
        Arrow frame. Without times, the rows of each series are consecutive bars.
    actual : str, optional
        The column of outcomes. By default it is the close, or else y, actual or target.
    forecasts : mapping, optional
        ``{model: {quantile: column}}``, or ``{quantile: column}`` for one model. The column
        "built-in" is the built-in forecast. By default, columns such as ``ETS-lo-90``, ``0.1``
        and ``q05`` are scored or, if there are none, the built-in forecast at 0.05 and 0.95.
    shortfalls : mapping, optional
        Expected shortfall columns in the same form. Each needs its quantile in `forecasts`.
    series : str or list of str, optional
        The columns that identify a series. By default, one such as unique_id, item_id or symbol.
    horizon : int or str, optional
        How many bars before its outcome each forecast was made, or a column of such counts. By
        default it comes from a cutoff or horizon column, or from `lag`, or from intervals that
        widen through each window of a multi-step forecast. Otherwise it is 1.
    by : str or list of str, optional
        Segment keys: columns, or year, weekday, hour, volatility, horizon or series.
    baseline : mapping or str, optional
        The forecasts to beat: ``{quantile: column}``, a model's name, or "historical", a trailing
        historical quantile at the same horizon. That is the default for a single model. Several
        models are ranked against each other.
    relative : bool, default False
        Divide each loss by the size of the same series' previous actual.
    lag, baseline_lag : int, default 0
        Move the forecast columns, or the baseline's, this many bars later.
    negate : bool, default False
        Change the sign of those columns, for a value-at-risk written as a positive loss.
    recalibrate : bool, default False
        Also score each model as `recalibrate_forecasts` corrects it.
    adjust : bool, default True
        Use adjusted prices where the table has an adjusted close and every forecast is built-in.
    start, end : str or date, optional
        Score only the bars in this range. Earlier bars still serve as history.
    **read_options
        The options of `read_prices`, for a file.

    Returns
    -------
    EvaluationResult

    Raises
    ------
    ParameterError
        If an argument names no column or model, or has an invalid value.
    DataError
        If rows repeat a series, time and horizon, or a forecast has no bar to score.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> bars = load_sample("ibm")
    >>> bars["fixed"] = 0.975 * bars["close"].shift()
    >>> models = {"fixed": {0.05: "fixed"}, "adaptive": {0.05: "built-in"}}
    >>> evaluate_forecasts(bars, forecasts=models).ranking["tied_with_best"].to_dict()
    {'adaptive': True, 'fixed': False}
    """
    flags = {"relative": relative, "negate": negate, "recalibrate": recalibrate, "adjust": adjust}
    for name, value in flags.items():
        check_flag(name, value)
    series_keys, segment_keys = _check_keys("series", series), _check_keys("by", by)
    if baseline is not None and not isinstance(baseline, str):
        baseline = check_columns_by_quantile("baseline", baseline)
    frame = load_frame(table, actual, bool(series_keys), forecasts is not None, **read_options)
    actual_column = find_actual_column(frame) if actual is None else resolve_column(frame, actual)
    models, tails = _select_models(frame, actual_column, forecasts, shortfalls, baseline)

    panel, order, is_horizon_stated = build_frame_panel(frame, series_keys, horizon, max(lag, 1))
    named = [*models.values(), *tails.values(), *([baseline] if isinstance(baseline, dict) else [])]
    if not (is_horizon_stated or lag or any(BUILT_IN in x.values() for x in named)):
        steps = infer_window_horizons(frame, panel, order, actual_column, max(named, key=len))
        if steps is not None:
            panel, order, is_horizon_stated = build_frame_panel(frame, series_keys, None, steps)
    assembler = ForecastAssembler(frame, panel, order, actual_column, negate)
    aligned = assembler.assemble_table(
        models,
        tails,
        baseline or {},
        lag=lag,
        baseline_lag=baseline_lag,
        adjust=adjust,
        relative=relative,
        recalibrate=recalibrate,
    )
    aligned.segment_labels = [
        compute_segment_labels(key, frame, order, aligned, assembler.history)
        for key in segment_keys
    ]
    overlaps = {} if is_horizon_stated else estimate_overlaps(aligned)
    if start is not None or end is not None:
        aligned = _select_date_range(aligned, start, end)

    return _score_table(
        aligned,
        overlaps,
        name=Path(table).name if isinstance(table, str | os.PathLike) else "",
        actual=get_actual_name(frame, actual_column),
        has_last_bar=aligned.panel.time_codes[-1] == panel.time_codes[-1],
    )


def _score_table(
    table: ForecastTable, overlaps: dict[str, int], *, name: str, actual: str, has_last_bar: bool
) -> EvaluationResult:
    forecasts = {(model, quantile): x for model, quantile, x in table.iterate_forecasts()}
    overall_scorer = scorer = TableScorer(table, None, overlaps)
    overall, ranking = overall_scorer.score_and_rank_models()
    for (key, forecast), bar_count in zip(forecasts.items(), overall["bars"], strict=True):
        if not bar_count:
            raise create_nothing_to_score_error(forecast.label, key[1])
    if table.segment_labels:
        scorer = TableScorer(table, Segments.from_labels(table.segment_labels), overlaps)
    next_bar = {key: x.next_value for key, x in forecasts.items() if x.next_value is not None}
    return EvaluationResult(
        scores=scorer.score_forecasts() if table.segment_labels else overall,
        overall=overall,
        ranking=ranking,
        name=name,
        actual=actual,
        by=tuple(str(labels.name) for labels in table.segment_labels),
        relative=table.divisors is not None,
        labels={key: forecast.label for key, forecast in forecasts.items()},
        baseline_labels={quantile: x.label for quantile, x in table.baselines.items()},
        next_bar=next_bar if has_last_bar else {},
        _table=table,
        _overlaps=overlaps,
        _scorer=scorer,
        _overall_scorer=overall_scorer,
    )


def _check_keys(name: str, keys: object) -> tuple[str, ...]:
    keys = () if keys is None else (keys,) if isinstance(keys, str) else keys
    if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
        raise TypeError(f"{name} must be a name or a list of names, got {type(keys).__name__}")
    return tuple(dict.fromkeys(keys))


def _select_models(
    frame: pd.DataFrame,
    actual: Hashable,
    forecasts: object,
    shortfalls: object,
    baseline: ColumnsByQuantile | str | None,
) -> tuple[ColumnsByModel, ColumnsByModel]:
    """Return the forecast and the shortfall columns: those given, or else those recognized."""
    tails = {} if shortfalls is None else check_columns_by_model("shortfalls", shortfalls)
    baseline_columns = {} if baseline is None or isinstance(baseline, str) else baseline
    models: ColumnsByModel
    if forecasts is not None:
        models = check_columns_by_model("forecasts", forecasts)
    else:
        headings = [x for x in frame.columns if x != actual and x not in baseline_columns.values()]
        if recognized := find_quantile_columns(headings):
            models = check_columns_by_model("forecasts", recognized)
            tails = tails or find_shortfall_columns(headings, models)
        else:
            quantiles = {*DEFAULT_QUANTILES, *baseline_columns}.union(*tails.values())
            models = {BUILT_IN: dict.fromkeys(sorted(quantiles), BUILT_IN)}
    if len(models) == len(tails) == 1:  # one model's shortfall needs no name
        tails = dict(zip(models, tails.values(), strict=True))
    return models, tails


def _select_date_range(
    table: ForecastTable, start: DateLike | None, end: DateLike | None
) -> ForecastTable:
    panel = table.panel
    if not isinstance(panel.times, pd.DatetimeIndex):
        raise ParameterError(
            t"{Parameter('start')} and {Parameter('end')} need timestamps, and the table has none"
        )
    codes = locate_date_range(panel.times, start, end)
    return table.select_rows((panel.time_codes >= codes.start) & (panel.time_codes < codes.stop))
