"""The times and the symbols that label the rows of a user's frame, and the order of those rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw

from btpinball.core.columns import get_role
from btpinball.core.errors import DataError, MultipleSeriesError, TimeOrderError
from btpinball.core.interchange import convert_column, convert_frame, wrap_in_narwhals
from btpinball.core.read_options import DEFAULT_OPTIONS
from btpinball.core.roles import find_label_roles
from btpinball.core.table import Column, convert_frame_to_table
from btpinball.core.times.columns import has_times
from btpinball.core.times.parsing import parse_times
from btpinball.core.wording import format_list

PANDAS_TYPES = (pd.Series, pd.DataFrame)


def convert_to_pandas[T](values: T) -> T | pd.DataFrame | pd.Series[Any]:
    """Convert a Polars, Arrow or other frame or column to pandas. Return anything else as it is."""
    wrapped = wrap_in_narwhals(values)
    if wrapped is None:
        return values
    return convert_column(wrapped) if isinstance(wrapped, nw.Series) else convert_frame(wrapped)


@dataclass
class RowLabels:
    """What the index levels and the columns of a pandas object say about its rows.

    Attributes
    ----------
    times : a DatetimeIndex, or the labels as given if they are step numbers, ambiguous or invalid.
    time_columns : the indexes of the columns that hold `times`.
    orderings : each interpretation of `times`. The rows must be in the order of one of them.
    """

    times: pd.Index | None = None
    symbols: pd.Index | None = None
    time_columns: list[int] = field(default_factory=list)
    orderings: list[pd.Index] = field(default_factory=list)


def find_row_labels(values: pd.Series[Any] | pd.DataFrame) -> RowLabels:
    """Find the times and the symbols of the rows, by the rules that apply to a file."""
    index = values.index
    if isinstance(index, pd.DatetimeIndex) and (values.ndim == 1 or _has_only_numbers(values)):
        return RowLabels(index, orderings=[index])
    if values.ndim == 1 and index.name is None and isinstance(index, pd.RangeIndex):
        return RowLabels()
    columns = convert_frame_to_table(values).columns
    roles = find_label_roles(list(filter(_can_label_rows, columns)), DEFAULT_OPTIONS)
    labels = _parse_labels(roles["date"], roles.get("time")) if "date" in roles else RowLabels()
    if "date" not in roles and columns and columns[0].is_index and _has_six_digits(columns[0]):
        labels.orderings = _parse_labels(columns[0], None).orderings  # 240131, or a stock code
    time_fields = [roles[role] for role in ("date", "time") if role in roles]
    data_columns = [column for column in columns if not column.is_index]
    labels.time_columns = [data_columns.index(x) for x in time_fields if not x.is_index]
    # The levels of a MultiIndex identify the row, so one of text names the series.
    levels = [x for x in columns if x.is_index and x not in time_fields and index.nlevels > 1]
    if symbols := roles.get("symbol") or next((x for x in levels if x.dtype_kind in "OU"), None):
        labels.symbols = _get_labels(symbols)
    return labels


def _has_only_numbers(frame: pd.DataFrame | pd.Series[Any]) -> bool:
    pairs = zip(frame.keys().tolist(), frame.dtypes.tolist(), strict=True)  # type: ignore[union-attr]
    return all(dtype.kind in "fiub" and get_role(str(name)) != "symbol" for name, dtype in pairs)


def _can_label_rows(column: Column) -> bool:
    """Exclude the numbers that are data. Under any name, a long one may be a price or a count."""
    role = get_role(column.header)
    if column.dtype_kind == "f":
        return role == "date" and has_times(column)  # TIME is also a ticker
    return column.dtype_kind not in "iub" or column.is_index or role in ("date", "time", "symbol")


def _has_six_digits(column: Column) -> bool:
    return column.dtype_kind == "O" and all(len(x) == 6 and x.isdigit() for x in column.sample)


def _get_labels(column: Column) -> pd.Index:
    return pd.Index(column.source, name=column.header or None, copy=False)


def _parse_labels(date: Column, time: Column | None) -> RowLabels:
    given = _get_labels(date)
    if isinstance(given, pd.DatetimeIndex) and time is None:
        return RowLabels(given, orderings=[given])
    if date.dtype_kind in "iufm" and not has_times(date):  # step numbers or durations
        is_pair = time is not None and date.dtype_kind in "iu" and time.dtype_kind in "iu"
        steps = given * 10**9 + _get_labels(time) if time and is_pair else given
        return RowLabels(steps, orderings=[steps])
    parsed = parse_times(date, time, DEFAULT_OPTIONS)
    invalid_rows = np.flatnonzero(np.isnat(parsed.local))
    is_invalid = len(invalid_rows) and any(date.get_texts(invalid_rows).to_pylist())
    if not (parsed.ambiguity or is_invalid):
        times = parsed.build_index().rename(given.name)
        return RowLabels(times, orderings=[times])
    if 2 * len(invalid_rows) > len(given):
        return RowLabels(given, orderings=[given] if date.dtype_kind in "iuf" else [])
    return RowLabels(given, orderings=[*map(pd.Index, [parsed.local, *parsed.alternatives])])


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
    """`check_single_series`, for a caller that has already found the labels of its input."""
    if labels.symbols is not None:
        check_single_symbol(labels.symbols.dropna().unique())
    orderings = labels.orderings
    if not orderings and _is_calendar_index(index):
        orderings = [index.to_flat_index()]
    elif not orderings:
        last_level = index.get_level_values(-1)
        _check_unique_labels(last_level)
        orderings = [last_level] if last_level.dtype.kind == "m" else []
    errors = [_find_order_error(times) for times in orderings]
    if errors and errors[0] and all(errors):
        raise errors[0]


def check_single_symbol(symbols: pd.Index | set[str]) -> None:
    """Refuse more than one of the distinct `symbols`."""
    if len(symbols) > 1:
        raise MultipleSeriesError(
            f"the input holds several symbols ({format_list(sorted(map(str, symbols)))}): select "
            "one, or process each separately with groupby"
        )


def _is_calendar_index(index: pd.Index) -> bool:
    """Recognise integer levels such as (year, month), whose last level repeats in one series."""
    if not isinstance(index, pd.MultiIndex) or any(x.dtype.kind not in "iu" for x in index.levels):
        return False
    return bool(index.get_level_values(0).isin(range(1800, 2200)).all())


def _check_unique_labels(labels: pd.Index) -> None:
    if labels.has_duplicates:
        raise MultipleSeriesError(
            f"the input has several rows labelled {labels[labels.duplicated()].tolist()[0]!r}: "
            "process each series separately with groupby or, if the rows are one series, call "
            ".reset_index(drop=True)"
        )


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
