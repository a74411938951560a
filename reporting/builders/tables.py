"""Tables of a report, from DataFrames."""

from collections.abc import Callable, Mapping, Sequence
from math import nan
from typing import Any, NamedTuple

import pandas as pd

from btpinball.reporting.formatting import (
    format_label,
    format_numbers,
    format_times,
    format_value,
)
from btpinball.reporting.model import Cell, RowLinks, Status, TextColumn, TextTable

MAX_ROW_COUNT = 1_500


class ColumnFormat(NamedTuple):
    """How a frame's column becomes a table's."""

    name: str
    # A format_spec, or a function that formats the whole column. None is for text and times.
    number_format: str | Callable[[Sequence[float]], list[str]] | None = None
    get_status: Callable[[Any], Status | None] | None = None
    is_page_only: bool = False


type ColumnFormats = dict[str, ColumnFormat]


def build_table(
    frame: pd.DataFrame,
    formats: Mapping[str, ColumnFormat],
    caption: str = "",
    *,
    brief_row_count: int = 20,
    max_row_count: int = MAX_ROW_COUNT,
) -> TextTable:
    """Return those columns in `formats` that `frame` has, with at most `max_row_count` rows."""
    rows = frame.head(max_row_count)
    columns = [_build_column(rows[key], x) for key, x in formats.items() if key in frame]
    return TextTable(columns, len(frame), caption, brief_row_count)


def link_rows(
    table: TextTable, start_times: pd.Series, end_times: pd.Series, groups: pd.Series | None = None
) -> TextTable:
    """Link each row of `table` to a range of the timeline, in the panels of its group."""
    names = None if groups is None else [str(group) for group in groups.head(MAX_ROW_COUNT)]
    starts, ends = (pd.Index(times.head(MAX_ROW_COUNT)) for times in (start_times, end_times))
    table.links = RowLinks(starts, ends, names)
    return table


def get_parameter_format(name: str, values: pd.Series) -> ColumnFormat:
    """Return the format of a column of parameter values, which sorts as its type does."""
    if values.dtype.kind in "iuf":
        return ColumnFormat(name, lambda numbers: format_numbers(numbers, 15))
    return ColumnFormat(name)


def get_sign_status(number: float) -> Status:
    return "good" if number > 0 else "bad" if number < 0 else "neutral"


def _build_column(values: pd.Series, column_format: ColumnFormat) -> TextColumn:
    name, number_format, get_status, is_page_only = column_format
    if values.dtype.kind == "M":
        cells = [Cell(text) for text in format_times(pd.DatetimeIndex(values))]
    elif number_format is None:
        cells = [Cell(format_label(value)) for value in values]
    else:
        numbers = values.to_numpy(float, na_value=nan).tolist()
        if isinstance(number_format, str):
            cells = [Cell(format_value(number, number_format), number) for number in numbers]
        else:
            cells = list(map(Cell, number_format(numbers), numbers, strict=True))
    if get_status is not None:
        for cell, value in zip(cells, values, strict=True):
            cell.status = get_status(value) or "neutral"
    return TextColumn(name, cells, number_format is not None, is_page_only)
