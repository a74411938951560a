"""Evaluation of any number of models, quantiles, series and horizons in one call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from btpinball.analysis.evaluation.assembly import (
    ColumnReader,
    add_baselines,
    check_lag,
    recalibrate_model,
)
from btpinball.analysis.evaluation.columns import (
    ColumnsByModel,
    ColumnsByQuantile,
    check_columns_by_model,
    check_columns_by_quantile,
    select_columns,
)
from btpinball.analysis.evaluation.loading import build_frame_panel, find_actual_column, load_frame
from btpinball.analysis.evaluation.outcomes import load_outcomes
from btpinball.analysis.evaluation.result import EvaluationResult
from btpinball.analysis.evaluation.segments import compute_segment_labels
from btpinball.analysis.warning_collection import attach_warnings
from btpinball.core.arrays import SeriesLike
from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.times import DateLike, locate_date_range
from btpinball.core.validation import check_flag
from btpinball.data.prices import ReadOptions, check_read_options, is_path
from btpinball.scoring.evaluation.table import ForecastTable


@attach_warnings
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
        If no actual or no forecast is recognized, rows repeat a series, time and horizon, a
        table with cutoffs omits steps and has no `horizon`, or a forecast has no bar to score.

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
    series_keys, segment_keys = _check_keys("series", series), _check_keys("by", by)
    given: ColumnsByModel | None = (
        None if forecasts is None else check_columns_by_model("forecasts", forecasts)
    )
    shortfalls = {} if shortfalls is None else check_columns_by_model("shortfalls", shortfalls)
    baseline_name, baseline_columns = baseline if isinstance(baseline, str) else None, {}
    if baseline is not None and baseline_name is None:
        baseline_columns = check_columns_by_quantile("baseline", baseline)
    baseline_lag = check_lag("baseline_lag", baseline_lag, "baseline", [baseline_columns])
    declared = _check_keys("price_columns", price_columns)

    frame = load_frame(table, actual, bool(series_keys), given is not None, read_options)
    column = find_actual_column(frame, actual, given is not None)
    given, shortfalls = select_columns(
        list(frame.columns), column, given, shortfalls, baseline_columns
    )
    lag = check_lag("lag", lag, "forecasts", [*given.values(), *shortfalls.values()])
    panel, order, has_horizon = build_frame_panel(frame, series_keys, horizon, lag)
    outcomes = load_outcomes(
        frame, panel, order, column, returns=returns, adjust=adjust, price_columns=declared
    )

    load = ColumnReader(frame, order, outcomes, negate).load_forecasts
    models = {model: load(columns, lag) for model, columns in given.items()}
    if recalibrate:
        models |= {f"{m} recalibrated": recalibrate_model(outcomes, x) for m, x in models.items()}
    aligned = ForecastTable(
        panel,
        outcomes.values,
        models,
        load(baseline_columns, baseline_lag),
        shortfalls={model: load(x, lag, is_shortfall=True) for model, x in shortfalls.items()},
        segment_labels=[compute_segment_labels(x, frame, order, outcomes) for x in segment_keys],
        is_price=outcomes.is_price and outcomes.is_level,
        opens=None if outcomes.role == "open" else outcomes.prices.get("open"),
        factors=outcomes.factors,
        source=frame.copy(deep=False),
    )
    if shortfalls:
        aligned.move_scale = outcomes.create_move_scale("the score of a shortfall")
    note = add_baselines(aligned, outcomes, baseline_name, len(given) == 1)
    aligned.apply_options(has_horizon=has_horizon, relative=relative, scale=scale)
    if start is not None or end is not None:
        aligned = _select_date_range(aligned, start, end)
    return EvaluationResult(aligned, Path(table).name if is_path(table) else "", str(column), note)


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
