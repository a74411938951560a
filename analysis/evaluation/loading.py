"""A user's file or frame of forecasts as a pandas frame, and the panel of its rows."""

import os
from collections.abc import Hashable, Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.columns import (
    ColumnsByQuantile,
    find_optional_column,
    find_quantile_columns,
    get_labels,
    get_numbers,
    resolve_column,
)
from btpinball.analysis.evaluation.segments import Segments, format_segment
from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.core.frames import (
    MultipleSeriesError,
    convert_to_bars,
    convert_to_pandas,
    find_row_labels,
)
from btpinball.core.timestamps import parse_timestamps
from btpinball.core.validation import check_count, check_names
from btpinball.scoring.panel import Integers, Panel, RowSelection, build_panel
from btpinball.scoring.timing_checks import MAX_EXAMINED_ROWS, detect_window_length
lazy from btpinball.data.reader import MultipleSymbolsError, ReadOptions, read_rows, read_table

CUTOFF_HEADING = "cutoff"
HORIZON_HEADING = "horizon"


def load_frame(
    table: object,
    actual: str | None,
    has_series: bool,
    has_forecasts: bool,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Read a path, or convert a frame of any library."""
    if options:
        check_names("evaluate_forecasts", options, ReadOptions.__annotations__)
    if isinstance(table, str | os.PathLike):
        frame = (
            read_rows(table, **options)
            if has_series
            else _read_file(table, actual, has_forecasts, **options)
        )
    elif not isinstance(converted := convert_to_pandas(table), pd.DataFrame):
        raise TypeError(f"table must be a path or a DataFrame, got {type(table).__name__}")
    elif options:
        raise ParameterError(t"{Parameter(next(iter(options)))} applies to a file, not to a frame")
    else:
        frame = convert_to_bars(converted) if converted.columns.nlevels > 1 else converted
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"the table has two columns called {name!r}: drop or rename one")
    if frame.empty:
        raise DataError("the table has no rows")
    return frame


def _read_file(
    path: str | os.PathLike[str],
    actual: str | None,
    has_forecasts: bool,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Read one series as validated bars, and a long table of forecasts as the rows that it has."""
    try:
        bars = read_table(path, actual=actual, **options)
    except DataError as error:
        try:
            rows = read_rows(path, **options)
        except DataError:
            raise error from None
        if _is_long_table(rows) and (has_forecasts or find_quantile_columns(rows)):
            return rows
        if isinstance(error, MultipleSymbolsError) and rows.isin(error.symbols[:1]).any(axis=None):
            remedy = t". To score them all, name their column with {Parameter('series', ...)}"
            raise DataError(error.message, remedy) from None
        raise
    return read_rows(path, **options) if find_optional_column(bars, CUTOFF_HEADING) else bars


def _is_long_table(rows: pd.DataFrame) -> bool:
    labels = find_row_labels(rows)
    return (
        any(find_optional_column(rows, name) for name in (CUTOFF_HEADING, HORIZON_HEADING))
        or (labels.symbols is not None and labels.symbols.nunique() > 1)
        or (labels.times is None or labels.times.dtype.kind in "iu")
    )


def build_frame_panel(
    frame: pd.DataFrame,
    series: Sequence[str],
    horizon: int | str | None,
    default_horizon: int | Integers,
) -> tuple[Panel, RowSelection, bool]:
    """Return the panel of `frame`, its row order, and whether anything stated the horizon."""
    cutoff_column = find_optional_column(frame, CUTOFF_HEADING)
    if cutoff_column in frame.index.names and cutoff_column:
        frame = frame.reset_index(cutoff_column, drop=cutoff_column in frame)
    labels = find_row_labels(frame.drop(columns=[cutoff_column], errors="ignore"))
    times = labels.times
    if times is not None:
        times = _require_ordered_times(times, labels.interpretations)
    symbols = _combine_series_keys(frame, series) if series else labels.symbols

    if horizon is None and cutoff_column and times is not None:
        cutoffs = get_labels(frame, cutoff_column)
        cutoffs = _require_ordered_times(cutoffs, parse_timestamps(cutoffs))
        return *build_panel(len(frame), times, symbols, cutoffs=cutoffs), True
    if horizon is None:
        horizon = find_optional_column(frame, HORIZON_HEADING)
    horizons = default_horizon
    if horizon is not None:
        is_column = isinstance(horizon, str)
        horizons = _get_horizons(frame, horizon) if is_column else check_count("horizon", horizon)
    is_stated = horizon is not None or bool(np.max(default_horizon) > 1)
    try:
        return *build_panel(len(frame), times, symbols, horizons), is_stated
    except MultipleSeriesError:
        if cutoff_column and times is not None:
            message = t"the cutoffs give each row its own horizon: omit {Parameter('horizon')}"
            raise ParameterError(message) from None
        raise


def infer_window_horizons(
    frame: pd.DataFrame,
    panel: Panel,
    order: RowSelection,
    actual: Hashable,
    columns: ColumnsByQuantile,
) -> Integers | None:
    """Return each row's step after its cutoff, for multi-step forecasts with no cutoff column."""
    if len(columns) < 2:
        return None
    rows = slice(MAX_EXAMINED_ROWS) if isinstance(order, slice) else order[:MAX_EXAMINED_ROWS]
    outcomes, lower, upper = (
        get_numbers(frame, name)[rows]
        for name in (actual, columns[min(columns)], columns[max(columns)])
    )
    length = detect_window_length(
        outcomes - (lower + upper) / 2,
        upper - lower,
        panel.series_codes[:MAX_EXAMINED_ROWS],
        int(np.gcd.reduce(np.diff(panel.sequence_starts))),
    )
    if length is None:
        return None
    horizons = np.empty(len(frame), np.int64)
    horizons[order] = np.arange(len(frame)) % length + 1
    return horizons


def _require_ordered_times(times: pd.Index, interpretations: list[pd.DatetimeIndex]) -> pd.Index:
    if len(interpretations) == 1:
        return interpretations[0]
    if times.dtype.kind not in "iuf":
        raise DataError(
            f"times such as {times[0]!r} are ambiguous or invalid: convert them to timestamps, or "
            "pass the file's path instead"
        )
    return times


def _combine_series_keys(frame: pd.DataFrame, keys: Sequence[str]) -> pd.Index:
    labels = [get_labels(frame, key) for key in keys]
    if len(labels) == 1:
        return labels[0]
    combined = Segments.from_labels(labels)
    return pd.Index(map(format_segment, combined.index))[combined.codes]


def _get_horizons(frame: pd.DataFrame, name: Hashable) -> Integers:
    values = get_numbers(frame, name)
    if (is_invalid := ~((values >= 1) & (values <= 2**31) & (values == np.floor(values)))).any():
        raise DataError(
            f"column {resolve_column(frame, name)!r} must hold horizons of one or more whole bars, "
            f"got {values[is_invalid][0]:g}"
        )
    return values.astype(np.int64)
