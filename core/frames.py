"""Users' frames: conversion to pandas and to bars, their timestamps, and their row order."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw

from btpinball.core.columns import (
    BAR_COLUMNS,
    PRICE_COLUMNS,
    convert_to_identifier,
    get_role,
    match_roles,
)
from btpinball.core.errors import DataError, MultipleSeriesError, TimeOrderError
from btpinball.core.interchange import convert_column, convert_frame, wrap_in_narwhals
from btpinball.core.timestamps import estimate_orderings, is_numeric_time, parse_timestamps

PANDAS_TYPES = (pd.Series, pd.DataFrame)
MAX_LISTED_SYMBOLS = 8


def convert_to_pandas[T](values: T) -> T | pd.DataFrame | pd.Series[Any]:
    """Convert a Polars, Arrow or other frame or column to pandas. Return anything else as it is."""
    wrapped = wrap_in_narwhals(values)
    if wrapped is None:
        return values
    return convert_column(wrapped) if isinstance(wrapped, nw.Series) else convert_frame(wrapped)


@dataclass
class RowLabels:
    """What the index levels and the columns of a pandas object say about its rows."""

    times: pd.Index | None = None  # as given: timestamps, text or numbers
    interpretations: list[pd.DatetimeIndex] = field(default_factory=list)  # of `times`
    time_columns: list[int] = field(default_factory=list)  # indexes of the columns with `times`
    symbols: pd.Index | None = None


def find_row_labels(values: pd.Series[Any] | pd.DataFrame) -> RowLabels:
    """Find the times and the symbols of the rows. An index level has priority over a column."""
    index = values.index
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    columns: dict[int, pd.Index] = {}
    if isinstance(values, pd.DataFrame):
        for column, (heading, dtype) in enumerate(values.dtypes.items()):
            name = heading if values.columns.nlevels == 1 else _get_field_name(heading)
            if dtype.kind != "f" or get_role(str(name)) in ("date", "time"):
                cells = pd.Index(values.iloc[:, column], name=name, copy=False)
                if dtype.kind != "f" or is_numeric_time(cells):  # TIME is also a ticker
                    columns[column] = cells
    if not columns and index.nlevels == 1 and isinstance(index, pd.DatetimeIndex):
        return RowLabels(index, [index])

    fields = [*levels, *columns.values()]
    matches = match_roles([x.name for x in fields])
    roles = {role: indexes[0] for role, indexes in matches.items()}
    if len(dates := matches.get("date", [])) > 1:  # Polygon has tickers under T and times under t
        roles["date"] = next((i for i in dates if is_numeric_time(fields[i])), dates[0])
    labels, time_fields = _find_times(fields, len(levels), roles)
    if len(labels.interpretations) == 1:
        labels.times = labels.interpretations[0]
    column_of_field = dict(enumerate(columns, len(levels)))
    labels.time_columns = [column_of_field[i] for i in time_fields if i in column_of_field]
    if "symbol" in roles:
        labels.symbols = fields[roles["symbol"]]
    elif len(levels) > 1:
        others = (x for i, x in enumerate(levels) if i not in time_fields and x.dtype.kind in "OU")
        labels.symbols = next(others, None)
    return labels


def _get_field_name(heading: Any) -> str:
    """Join the levels of a heading, as `reset_index` leaves `("Date", "")`."""
    return "".join(map(str, heading))


def _find_times(
    fields: list[pd.Index], level_count: int, roles: dict[str, int]
) -> tuple[RowLabels, list[int]]:
    """Return the times among `fields`, and the indexes of the fields that hold them."""
    date, clock = roles.get("date"), roles.get("time")
    typed_columns = [i for i in range(level_count, len(fields)) if fields[i].dtype.kind == "M"]
    named = [] if date is None else [date]
    unnamed = range(level_count, len(fields)) if date is None else ()  # text under any heading
    candidates = [*reversed(range(level_count)), *named, *typed_columns[:1], *unnamed]
    for candidate in dict.fromkeys(candidates):
        times = fields[candidate]
        if not (interpretations := parse_timestamps(times)):
            continue
        # A date alone, with the time of day in another field.
        if clock not in (None, candidate) and interpretations[0].is_normalized:
            joined = times.astype(str) + " " + fields[clock].astype(str).str.removeprefix("0 days ")
            if joined_interpretations := parse_timestamps(joined):
                return RowLabels(joined, joined_interpretations), [candidate, clock]
            if fields[clock].dtype.kind == "M":
                return RowLabels(fields[clock], parse_timestamps(fields[clock])), [candidate, clock]
        return RowLabels(times, interpretations), [candidate]
    if date is None:
        return RowLabels(), []
    if clock is not None and fields[date].dtype.kind in "iu" and fields[clock].dtype.kind in "iu":
        return RowLabels(fields[date] * 10**9 + fields[clock]), [date, clock]
    return RowLabels(fields[date]), [date]


def check_single_series(*inputs: object) -> None:
    """Require each labelled input to be one series, oldest first, with one row for each time.

    Every function that reads earlier rows calls this. Unlabelled inputs pass.
    """
    checked_index = None
    for values in map(convert_to_pandas, inputs):
        if not isinstance(values, PANDAS_TYPES):
            continue
        if isinstance(values, pd.Series) and values.index is checked_index:
            continue
        checked_index = values.index
        check_row_labels(find_row_labels(values), values.index)


def check_row_labels(labels: RowLabels, index: pd.Index) -> None:
    """`check_single_series`, for a caller that has already parsed the labels of its input."""
    _check_single_symbol(labels.symbols)
    orderings: list[pd.Index] = [*labels.interpretations]
    if not orderings and labels.times is not None and labels.times.dtype.kind in "iuf":
        orderings = [labels.times]  # 20200102, a Unix time or a step number
    if not orderings:
        times = index.get_level_values(-1) if labels.times is None else labels.times
        if _is_calendar_index(index):
            orderings = [index.to_flat_index()]
        else:
            _check_unique_labels(index.get_level_values(-1))
            orderings = estimate_orderings(times)
    errors = [_find_order_error(times) for times in orderings]
    if errors and errors[0] and all(errors):
        raise errors[0]


def _is_calendar_index(index: pd.Index) -> bool:
    """Recognise integer levels such as (year, month), whose last level repeats in one series."""
    if not isinstance(index, pd.MultiIndex) or any(x.dtype.kind not in "iu" for x in index.levels):
        return False
    return bool(index.get_level_values(0).isin(range(1800, 2200)).all())


def _check_single_symbol(symbols: pd.Index | None) -> None:
    if symbols is not None and len(distinct := symbols.dropna().unique()) > 1:
        raise MultipleSeriesError(
            f"the input holds several symbols ({_format_symbols(distinct)}): select the rows of "
            "one, or process each separately with groupby"
        )


def _check_unique_labels(labels: pd.Index) -> None:
    if labels.has_duplicates:
        raise MultipleSeriesError(
            f"the input has several rows labelled {labels[labels.duplicated()].tolist()[0]!r}: "
            "process each series separately with groupby or, if the rows are one series, call "
            ".reset_index(drop=True)"
        )


def _format_symbols(symbols: pd.Index) -> str:
    names = sorted(map(str, symbols))
    return ", ".join(names[:MAX_LISTED_SYMBOLS] + ["..."] * (len(names) > MAX_LISTED_SYMBOLS))


def _find_order_error(times: pd.Index) -> DataError | None:
    if times.is_monotonic_increasing and times.is_unique:  # pandas caches both
        return None
    times = times.dropna()
    if times.has_duplicates:
        return MultipleSeriesError(
            f"the input has several rows for {times[times.duplicated()][0]}: pass one series, "
            "with one row for each time"
        )
    if (backward := np.flatnonzero(times[1:] < times[:-1])).size:
        return TimeOrderError(
            f"bars must run oldest first, but {times[backward[0] + 1]} comes after "
            f"{times[backward[0]]}: sort them by time, as .sort_index() does for a DatetimeIndex"
        )
    return None


def find_bar_columns(frame: pd.DataFrame) -> dict[str, int]:
    """Map each of `BAR_COLUMNS` that `frame` has to its column index. A close is required."""
    headings = _get_field_level(frame)
    roles = match_roles(list(headings))
    if "close" not in roles:
        found = ", ".join(map(str, headings)) or "none"
        raise DataError(f"the frame has no close column: rename one of its columns ({found})")
    for role in BAR_COLUMNS:
        if len(roles.get(role, ())) > 1:
            raise DataError(f"the frame has two columns that read as {role!r}: drop or rename one")
    return {role: roles[role][0] for role in BAR_COLUMNS if role in roles}


def _get_field_level(frame: pd.DataFrame) -> pd.Index:
    """Return the headings without the ticker level, which yfinance puts first or second."""
    if frame.columns.nlevels == 1:
        return frame.columns
    levels = [frame.columns.get_level_values(level) for level in range(frame.columns.nlevels)]

    def score_level(level: pd.Index) -> tuple[bool, int]:  # C and LOW are also tickers
        headings = list(level.unique())
        return "close" in map(convert_to_identifier, headings), len(match_roles(headings))

    fields = max(levels, key=score_level)
    if fields.has_duplicates:
        symbols = pd.Index({x for level in levels if level is not fields for x in level} - {""})
        raise MultipleSeriesError(
            f"the frame holds several symbols ({_format_symbols(symbols)}): "
            "select one with frame.xs(symbol, axis=1, level=...)"
        )
    return fields


def convert_to_bars(frame: object) -> pd.DataFrame:
    """Return the numeric columns of `frame` as floats, named as identifiers and sorted by time."""
    frame = convert_to_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"bars must be a DataFrame, got {type(frame).__name__}")
    frame = frame.set_axis(_get_field_level(frame), axis="columns")
    bar_columns = find_bar_columns(frame)
    labels = find_row_labels(frame)
    _check_single_symbol(labels.symbols)
    times = _require_timestamps(labels, len(frame))

    names = [convert_to_identifier(heading) for heading in frame.columns]
    if (is_repeated := pd.Index(names).duplicated()).any():
        name = names[is_repeated.argmax()]
        raise DataError(f"the frame has two columns that read as {name!r}: drop or rename one")
    # Beside a column called close, a synonym such as vol may be the user's own line: keep both.
    renamed = {} if "close" in names else {column: role for role, column in bar_columns.items()}
    sources = {renamed.get(column, name): column for column, name in enumerate(names)}
    columns = {
        name: values
        for name, column in (sources | bar_columns).items()
        if column not in labels.time_columns
        and (values := _convert_bar_column(name, frame.iloc[:, column])) is not None
    }
    bars = pd.DataFrame(columns, times, copy=True).sort_index()
    if error := _find_order_error(bars.index):
        raise error
    bars.attrs["headings"] = {
        str(frame.columns[column]): name for name, column in sources.items() if name in columns
    }
    return bars


def _require_timestamps(labels: RowLabels, row_count: int) -> pd.DatetimeIndex:
    remedy = "give it a DatetimeIndex, or pass the file's path instead"
    if len(labels.interpretations) == 1:
        (times,) = labels.interpretations
    elif not row_count:
        times = pd.DatetimeIndex([])
    elif labels.times is None:
        raise DataError(f"the frame's rows are not labelled by time: {remedy}")
    else:
        example = labels.times[:1].tolist()[0]
        raise DataError(f"times such as {example!r} are ambiguous or invalid: {remedy}")
    if times.hasnans:
        raise DataError(f"row {times.isna().argmax()} of the frame has no time: drop it")
    return times


def _convert_bar_column(name: str, column: pd.Series[Any]) -> np.ndarray | None:
    """Return `column` as floats, or None if it holds labels or times."""
    if column.dtype.kind in "Mm":
        return None
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        # One invalid cell must not drop a column of numbers.
        if name in PRICE_COLUMNS or pd.to_numeric(column, errors="coerce").notna().mean() > 0.5:
            raise DataError(f"column {name!r} must hold numbers: {error}") from None
        return None
