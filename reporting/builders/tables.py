"""Tables of a report, from DataFrames."""

from collections.abc import Callable, Mapping, Sequence
from math import nan

import numpy as np
import pandas as pd

from btpinball.reporting.formatting import format_cell_value, format_number, format_numbers
from btpinball.reporting.specification import Cell, Status, Table
from btpinball.reporting.ticks import get_precision

MAX_ROW_COUNT = 1_500
TIME_TEXT_LENGTHS = {"day": 10, "minute": 16, "second": 19, "millisecond": 23}
PRECISION_SAMPLE_SIZE = 500

# A format_spec, or a function that formats a whole column. None is for text and times.
type NumberFormat = str | Callable[[Sequence[float]], list[str]] | None
type ColumnFormat = tuple[str, NumberFormat]  # with the heading


def build_table(
    frame: pd.DataFrame, formats: Mapping[str, ColumnFormat], remark: str = ""
) -> Table:
    """Return the columns of `frame` that `formats` names. Rows past the limit are left out."""
    caption = remark
    if len(frame) > MAX_ROW_COUNT:
        caption = f"The first {MAX_ROW_COUNT:,} of {len(frame):,} rows. {remark}"
        frame = frame.head(MAX_ROW_COUNT)
    names = [name for name in formats if name in frame]
    columns = [_build_cells(frame[name], formats[name][1]) for name in names]
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Table([formats[name][0] for name in names], rows, caption)


def describe_period(times: pd.Index) -> str:
    first, last = (format_label(time, times) for time in (times[0], times[-1]))
    zone = getattr(times, "tz", None)
    return f"{format_count(len(times), 'bar')}, {first} to {last}" + (f" ({zone})" if zone else "")


def format_times(times: pd.DatetimeIndex) -> list[str]:
    """Format `times` on their own clock, as precisely as they need. NaT gives an empty string."""
    length = TIME_TEXT_LENGTHS[get_precision(times)]
    return [text[:length] for text in times.strftime("%Y-%m-%d %H:%M:%S.%f").fillna("")]


def format_label(value: object, values: pd.Index) -> str:
    """Format a time, a parameter's value or any other label that is one of `values`."""
    if isinstance(value, pd.Timestamp):
        times = [x for x in values[-PRECISION_SAMPLE_SIZE:] if isinstance(x, pd.Timestamp)]
        return format_times(pd.DatetimeIndex([value, *times]))[0]
    if value is pd.NaT or (isinstance(value, float) and np.isnan(value)):
        return ""
    return (
        format_number(value) if isinstance(value, float) else getattr(value, "__name__", str(value))
    )


def format_amounts(values: Sequence[float]) -> list[str]:
    return format_numbers(values, 6)


def format_losses(losses: Sequence[float], is_relative: bool) -> list[str]:
    if not is_relative:
        return format_numbers(losses, 4)
    texts = format_numbers([100 * loss for loss in losses], 3)
    return [text if text == "-" else f"{text}%" for text in texts]


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def get_label_format(name: str, column: pd.Series) -> ColumnFormat:
    """Return the format of a column of parameter values, which sorts as its type does."""
    return name, format_numbers if column.dtype.kind in "iuf" else None


def mark_signs(table: Table, heading: str) -> None:
    """Color the gains and the losses of one column."""
    index = table.headings.index(heading)
    for cell in (row[index] for row in table.rows):
        number = cell.number or 0
        cell.status = "good" if number > 0 else "bad" if number < 0 else None


def mark_statuses(table: Table, heading: str, statuses: Mapping[str, Status]) -> None:
    """Color one column by the status that its text has in `statuses`."""
    index = table.headings.index(heading)
    for cell in (row[index] for row in table.rows):
        cell.status = statuses.get(cell.text)


def _build_cells(column: pd.Series, number_format: NumberFormat) -> list[Cell]:
    if column.dtype.kind == "M":
        return [Cell(text) for text in format_times(pd.DatetimeIndex(column))]
    if number_format is None:
        values = pd.Index(column.dropna())
        return [Cell(format_label(value, values)) for value in column]
    numbers = column.to_numpy(float, na_value=nan).tolist()
    if isinstance(number_format, str):
        return [Cell(format_cell_value(number, number_format), number) for number in numbers]
    return list(map(Cell, number_format(numbers), numbers, strict=True))
