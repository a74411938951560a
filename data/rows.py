"""A table as typed rows in its own order, for tables of forecasts, which need not be bars."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from btpinball.core.columns import get_role
from btpinball.core.numbers import is_mostly_text, is_numeric, parse_numbers
from btpinball.core.read_options import Options
from btpinball.core.roles import Roles, find_label_roles
from btpinball.core.table import Column, Integers, Table, try_cast
from btpinball.core.times.columns import OTHER_DATE_NAME, has_times
from btpinball.core.times.parsing import ParsedTimes, parse_times
from btpinball.data.bars import convert_to_labels, describe_invalid_cells
from btpinball.data.parsing.layout import SUMMARY_PATTERN
from btpinball.data.values import choose_decimal_mark, match_rows


def build_rows(table: Table, options: Options, notes: list[str]) -> pd.DataFrame:
    """Return every column of a file under its own name, or under the role that `options` gives."""
    columns = table.get_used_columns()
    roles = find_label_roles(columns, options)
    times = _parse_time_columns(columns, roles, options)
    symbols = roles.get("symbol")  # a symbol such as 000001 stays text
    numeric = {
        x: None
        for x in columns
        if x not in times and not is_mostly_text(x) and not (x is symbols and x.is_text)
    }
    mark = choose_decimal_mark(table, [*numeric], [], options)
    rows = _find_data_rows(columns, next(iter(times.values()), None))
    names = _get_names(columns, roles, options)
    arrays: dict[str, object] = {}
    for column, name in names.items():
        if column in times:
            times[column].check_rows(rows)
            arrays[name] = times[column].build_index(rows)
        elif column in numeric:
            array = _convert_to_numbers(column, rows, mark, notes)
            arrays[name] = array if len(rows) == len(array) else array[rows]
        else:
            arrays[name] = convert_to_labels(column, rows)
    return pd.DataFrame(arrays, copy=False)


def convert_frame_times(frame: pd.DataFrame, table: Table, options: Options) -> pd.DataFrame:
    """Return `frame`, whose columns are in `table`, with its times parsed as those of a file."""
    roles = find_label_roles(table.columns, options)
    names = _get_names(table.columns, roles, options)
    columns = [column for column in table.columns if not column.is_index]
    positions = {column: position for position, column in enumerate(columns)}
    frame = frame.copy(deep=False)
    if frame.columns.nlevels > 1 or options.column_names:
        frame.columns = pd.Index([names[column] for column in columns])
    for column, times in _parse_time_columns(table.columns, roles, options).items():
        if column.dtype_kind == "M":
            continue
        times.check_rows(np.flatnonzero(np.asarray(column.get_texts()) != ""))
        if not column.is_index:
            frame.isetitem(positions[column], times.build_index().array)
        else:
            levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
            level = table.columns.index(column)
            levels[level] = times.build_index().rename(levels[level].name)
            frame = frame.set_index(levels)
    return frame


def _get_names(columns: Sequence[Column], roles: Roles, options: Options) -> dict[Column, str]:
    """Name each column that the option `columns` names by its role, and displace any namesake."""
    renamed = {roles[role]: role for role in options.column_names}
    displaced = {role: f"{role}.1" for role in options.column_names}
    return {x: renamed.get(x) or displaced.get(x.name, x.name) for x in columns}


def _parse_time_columns(
    columns: Sequence[Column], roles: Roles, options: Options
) -> dict[Column, ParsedTimes]:
    """Parse the rows' own times, and then other times such as cutoffs. Step numbers are none."""
    times = {}
    for column in sorted(columns, key=lambda column: column is not roles.get("date")):
        is_stated = column is roles.get("date") and (
            "date" in options.column_names or (options.date_format and get_role(column.header))
        )
        is_named = column is roles.get("date") or OTHER_DATE_NAME.search(column.header)
        if is_stated or (is_named and has_times(column) and _can_hold_times(column)):
            times[column] = parse_times(column, None, options)
    return times


def _can_hold_times(column: Column) -> bool:
    """Exclude large numbers under a name such as "forecast", and unnamed ones."""
    is_time_name = get_role(column.header) == "date" or column.header.lower() == "cutoff"
    return is_time_name or not is_numeric(column)


def _find_data_rows(columns: Sequence[Column], times: ParsedTimes | None) -> Integers:
    """Return the rows that are neither empty nor, if they lack a time, totals or notes."""
    is_data = np.asarray(columns[0].get_texts()) != "" if times is None else ~np.isnat(times.local)
    if len(rows := np.flatnonzero(~is_data)):
        counts = np.sum([np.asarray(x.get_texts(rows)) != "" for x in columns], axis=0)
        is_data[rows] = (counts > (times is not None)) & ~match_rows(columns, SUMMARY_PATTERN, rows)
    return np.flatnonzero(is_data)


def _convert_to_numbers(column: Column, rows: Integers, mark: str, notes: list[str]) -> np.ndarray:
    """Return all of `column` as integers where it has no other value, and otherwise as floats."""
    if not column.is_text:
        return np.asarray(column.values)
    if (integers := try_cast(column.values, pa.int64())) is not None:
        return np.asarray(integers)
    numbers = parse_numbers(column, mark)
    if numbers.is_invalid is not None and len(invalid_rows := rows[numbers.is_invalid[rows]]):
        notes.append(describe_invalid_cells(column, invalid_rows, mark))
    return numbers.values
