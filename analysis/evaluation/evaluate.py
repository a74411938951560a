"""Evaluation of any number of models, quantiles, series and horizons in one call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from btpinball.analysis.evaluation.assembly import (
    HISTORICAL,
    MIN_BASELINE_HISTORY,
    ColumnReader,
    check_lag,
    check_lagged_columns,
    choose_history,
    compute_historical_baselines,
    recalibrate_model,
    select_model_baselines,
)
from btpinball.analysis.evaluation.columns import (
    ColumnsByModel,
    ColumnsByQuantile,
    check_columns_by_model,
    check_columns_by_quantile,
    select_columns,
)
from btpinball.analysis.evaluation.loading import build_frame_panel, find_actual_column, load_frame
from btpinball.analysis.evaluation.outcomes import Outcomes, load_outcomes
from btpinball.analysis.evaluation.result import EvaluationResult
from btpinball.analysis.evaluation.segments import compute_segment_labels
from btpinball.core.arrays import SeriesLike
from btpinball.core.errors import Message, Parameter, ParameterError
from btpinball.core.times import DateLike, locate_date_range
from btpinball.core.validation import check_flag
from btpinball.data.prices import ReadOptions, check_read_options, is_path
from btpinball.scoring.evaluation.evaluator import Evaluator
from btpinball.scoring.evaluation.grouping import Segments
from btpinball.scoring.evaluation.ranking import score_and_rank_models
from btpinball.scoring.evaluation.table import (
    ForecastTable,
    check_baseline_quantiles,
    create_nothing_to_score_error,
)


def evaluate_forecasts(
    table: str | os.PathLike[str] | SeriesLike,
    *,
    actual: str | None = None,
    forecasts: ColumnsByModel | ColumnsByQuantile | None = None,
    shortfalls: ColumnsByModel | ColumnsByQuantile | None = None,
    series: str | Sequence[str] | None = None,
    horizon: int | str | None = None,
    by: str | Sequence[str] | None = None,
    baseline: ColumnsByQuantile | str | None = None,
    returns: bool | None = None,
    relative: bool = False,
    scale: bool = True,
    lag: int = 0,
    baseline_lag: int = 0,
    negate: bool = False,
    recalibrate: bool = False,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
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
        The column of outcomes. By default it is the close, or y, actual or target.
    forecasts : mapping, optional
        ``{model: {quantile: column}}``, or ``{quantile: column}`` for one model. The column
        "built-in" is the built-in forecast. By default, columns such as ``ETS-lo-90``, ``0.1``
        and ``q05`` are scored. A close with none gets the built-in forecast at 0.05 and 0.95.
    shortfalls : mapping, optional
        Expected shortfall columns in the same form. Each needs its quantile in `forecasts`.
    series : str or list of str, optional
        The columns that identify a series. By default, one such as unique_id, item_id or symbol.
    horizon : int or str, optional
        How many bars before its outcome each forecast was made, or a column of such counts. By
        default it comes from a cutoff or horizon column, or from `lag`. Otherwise it is 1, and a
        forecast that appears to span several bars gets no verdict.
    by : str or list of str, optional
        Segment keys: columns, or year, weekday, hour, volatility, horizon or series.
    baseline : mapping or str, optional
        The forecasts to beat: ``{quantile: column}``, a model's name, or "historical", a trailing
        historical quantile at the same horizon. That is the default for a single model. Several
        models are ranked against each other.
    returns : bool, optional
        True if the actual is a return or another stationary value, and False if it is a level. The
        historical baseline, the built-in forecast, shortfalls and the volatility need to know. By
        default a price column is a level, and any other is stationary unless it looks like a level.
    relative : bool, default False
        Divide each loss by the size of the last nonzero actual known at the forecast's time.
    scale : bool, default True
        With several series, rank models on losses divided by each series' mean absolute change, as
        known at the forecast's time. False ranks them in the data's units.
    lag, baseline_lag : int, default 0
        Move the forecast columns, or the baseline's, this many bars later.
    negate : bool, default False
        Change the sign of those columns, for a value-at-risk written as a positive loss.
    recalibrate : bool, default False
        Also score each model as `recalibrate_forecasts` corrects it.
    adjust : bool, default True
        Score a traded price and its forecasts in adjusted units, where the table states them.
    price_columns : list of str, optional
        Further columns in the units of the traded price, one of which may be `actual`. A forecast
        column needs no declaration.
    start, end : str or date, optional
        Score only the bars in this range. Earlier bars still serve as history.
    **read_options
        The options of `read_prices`.

    Returns
    -------
    EvaluationResult

    Raises
    ------
    ParameterError
        If an argument names no column or model, or has an invalid value.
    DataError
        If no actual or no forecast is recognized, rows repeat a series, time and horizon, or a
        forecast has no bar to score.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> bars = load_sample("ibm")
    >>> bars["fixed"] = 0.975 * bars["close"].shift()
    >>> models = {"fixed": {0.05: "fixed"}, "adaptive": {0.05: "built-in"}}
    >>> evaluate_forecasts(bars, forecasts=models).ranking["tied_with_best"].to_dict()
    {'adaptive': True, 'fixed': False}
    """
    check_read_options(evaluate_forecasts, read_options)
    flags = {"relative": relative, "scale": scale, "negate": negate, "recalibrate": recalibrate}
    for name, value in (flags | {"adjust": adjust, "returns": returns or False}).items():
        check_flag(name, value)
    check_lag("lag", lag)
    check_lag("baseline_lag", baseline_lag)
    series_keys, segment_keys = _check_keys("series", series), _check_keys("by", by)
    given = None if forecasts is None else check_columns_by_model("forecasts", forecasts)
    shortfalls = {} if shortfalls is None else check_columns_by_model("shortfalls", shortfalls)
    baseline_columns = {}
    if baseline is not None and not isinstance(baseline, str):
        baseline_columns = check_columns_by_quantile("baseline", baseline)

    frame = load_frame(table, actual, bool(series_keys), given is not None, read_options)
    column = find_actual_column(frame, actual, given is not None)
    check_lagged_columns("baseline_lag", baseline_lag, "baseline", [baseline_columns])
    panel, order, has_horizon = build_frame_panel(frame, series_keys, horizon, lag)
    outcomes = load_outcomes(
        frame,
        panel,
        order,
        column,
        returns=returns,
        adjust=adjust,
        price_columns=None
        if price_columns is None
        else _check_keys("price_columns", price_columns),
    )
    names = [name for name in frame.columns if name != column]
    is_close = outcomes.role in ("close", "adjusted_close")
    columns = select_columns(names, given, shortfalls, baseline_columns, outcomes.name, is_close)
    check_lagged_columns(
        "lag", lag, "forecasts", [*columns.forecasts.values(), *columns.shortfalls.values()]
    )

    reader = ColumnReader(frame, order, outcomes, negate)
    models = {model: reader.load_quantiles(x, lag) for model, x in columns.forecasts.items()}
    if recalibrate:
        models |= {f"{m} recalibrated": recalibrate_model(outcomes, x) for m, x in models.items()}
    aligned = ForecastTable(
        panel,
        outcomes.values,
        models,
        reader.load_quantiles(baseline_columns, baseline_lag),
        shortfalls=reader.load_shortfalls(columns.shortfalls, columns.forecasts, lag),
        segment_labels=[compute_segment_labels(x, frame, order, outcomes) for x in segment_keys],
        opens=None if outcomes.role == "open" else outcomes.prices.get("open"),
        factors=outcomes.factors,
        source=frame.copy(deep=False),
    )
    if aligned.shortfalls:
        aligned.move_scale = outcomes.create_move_scale("the score of a shortfall")
    baseline_name = baseline if isinstance(baseline, str) else None
    note = _add_baselines(aligned, outcomes, baseline_name, len(columns.forecasts) == 1)
    aligned.apply_options(has_horizon=has_horizon, relative=relative, scale=scale)
    if start is not None or end is not None:
        aligned = _select_date_range(aligned, start, end)
    has_last_bar = aligned.panel.time_codes[-1] == panel.time_codes[-1]
    name = Path(table).name if is_path(table) else ""
    return _score_table(aligned, name, outcomes.name, has_last_bar, note)


def _add_baselines(
    table: ForecastTable, outcomes: Outcomes, name: str | None, is_single_model: bool
) -> Message | None:
    """Complete the baselines of `table`. Return the reason if the default one is left out."""
    quantiles = {quantile for _, quantile, _ in table.iterate_forecasts()}
    check_baseline_quantiles(set(table.baselines), quantiles)
    if name is not None:
        table.baselines = select_model_baselines(name, table.forecasts)
    unmatched = sorted(quantiles - set(table.baselines))
    # Several models are compared with one another.
    is_requested = bool(unmatched) and (is_single_model or name == HISTORICAL)
    if not is_requested or choose_history(table.panel) < MIN_BASELINE_HISTORY:
        return None
    if name != HISTORICAL and outcomes.ambiguity:
        return Message(t"To compare it with a historical baseline, {outcomes.ambiguity}.")
    table.baselines |= compute_historical_baselines(outcomes, unmatched)
    return None


def _score_table(
    table: ForecastTable, name: str, actual: str, has_last_bar: bool, note: Message | None
) -> EvaluationResult:
    forecasts = {(model, quantile): x for model, quantile, x in table.iterate_forecasts()}
    overall_evaluator = evaluator = Evaluator(table)
    overall, ranking = score_and_rank_models(overall_evaluator)
    for (key, forecast), bar_count in zip(forecasts.items(), overall["bars"], strict=True):
        if not bar_count:
            raise create_nothing_to_score_error(forecast.label, key[1])
    if table.segment_labels:
        evaluator = Evaluator(table, Segments.from_labels(table.segment_labels))
    next_bar = {key: x.next_value for key, x in forecasts.items() if x.next_value is not None}
    return EvaluationResult(
        scores=evaluator.judge_models() if table.segment_labels else overall,
        overall=overall,
        ranking=ranking,
        name=name,
        actual=actual,
        by=tuple(str(labels.name) for labels in table.segment_labels),
        relative=table.divisors is not None,
        is_scaled=table.ranking_scales is not None,
        labels={key: forecast.label for key, forecast in forecasts.items()},
        baseline_labels={quantile: x.label for quantile, x in table.baselines.items()},
        next_bar=next_bar if has_last_bar else {},
        _table=table,
        _note=note,
        _evaluator=evaluator,
        _overall_evaluator=overall_evaluator,
    )


def _check_keys(name: str, keys: object) -> tuple[str, ...]:
    keys = () if keys is None else (keys,) if isinstance(keys, str) else keys
    if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
        raise TypeError(f"{name} must be a name or a list of names, got {type(keys).__name__}")
    return tuple(dict.fromkeys(keys))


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
