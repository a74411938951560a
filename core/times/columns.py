"""Which columns of a table hold the dates and the times of day."""

import re
from collections.abc import Sequence

import pyarrow.compute as pc

from btpinball.core.columns import get_role, match_roles, normalize_name
from btpinball.core.numbers import is_numeric
from btpinball.core.synonyms import DATE_PART_NAMES
from btpinball.core.table import Column, Table
from btpinball.core.times.dates import is_time

TIME_OF_DAY_CELL = re.compile(r"\d\d?:\d\d|0\d{3}$|0\d{5}$")
# The name of a date that is not the row's own.
OTHER_DATE_NAME = re.compile("cutoff|origin|forecast|issue|expir|maturity", re.IGNORECASE)
PART_KEYS = [set(map(normalize_name, names.split())) for names in DATE_PART_NAMES]
PART_SEPARATORS = "-- ::"


def find_date_column(columns: Sequence[Column]) -> Column | None:
    """Return the column of dates or of timestamps. An index level has priority over a column."""
    if levels := [x for x in columns if x.is_index and has_times(x)]:
        own_levels = [x for x in levels if not OTHER_DATE_NAME.search(x.header)]
        if own_levels or not any(get_role(column.header) == "date" for column in columns):
            return (own_levels or levels)[-1]
    named = [x for x in columns if get_role(x.header) == "date" and not _has_times_of_day(x)]
    if named and named == columns[:1]:
        return named[0]
    if columns and has_times(columns[0]) and not is_numeric(columns[0]):
        named = [*filter(has_times, named)]  # T and TIME are also tickers
    if len(named) == 1:
        return named[0]
    if named:
        best = named[match_roles([column.header for column in named])["date"][0]]
        return max([best, *filter(has_times, named)], key=_measure_resolution)
    dated = [column for column in columns if has_times(column)]
    # Far from the left edge, a long number is more likely a count than a time.
    leftmost = [*columns[:2], next(filter(is_numeric, columns), None)]
    likely = [x for x in dated if not is_numeric(x)] or [x for x in dated if x in leftmost]
    return min(likely, key=lambda column: bool(OTHER_DATE_NAME.search(column.header)), default=None)


def find_time_column(columns: Sequence[Column], date: Column) -> Column | None:
    """Return the column of times of day. Unless it is named so, it must follow `date`."""
    # Beside the index of a frame, a column of numbers is data, whatever its name.
    others = [
        x for x in columns if x is not date and not (date.is_index and x.dtype_kind in "fiub")
    ]
    for index in match_roles(["date", *(column.header for column in others)]).get("time", []):
        if not has_times(others[index - 1]):
            return others[index - 1]
    for column in columns[columns.index(date) + 1 :][:1]:
        is_text = column.dtype_kind not in "fiub" and get_role(column.header) in (None, "date")
        if is_text and any(map(TIME_OF_DAY_CELL.match, column.sample[:1])):
            return column
    return None


def has_times(column: Column) -> bool:
    """Return whether `column` starts with timestamps, dates or Unix times."""
    return column.dtype_kind == "M" or any(map(is_time, column.sample[:3]))


def holds_dates(column: Column) -> bool:
    """Return whether `column` has times, and is not a long number under some other name."""
    return (get_role(column.header) == "date" or not is_numeric(column)) and has_times(column)


def _has_times_of_day(column: Column) -> bool:
    """Return whether `column` starts with a time of day that has no date."""
    text = "" if column.dtype_kind == "M" else "".join(column.sample[:1])
    return ":" in text[:3] and not re.search(r"\d[-/.]\d+[-/.]\d", text)


def _measure_resolution(column: Column) -> tuple[bool, int, bool]:
    """Rank a column of timestamps above one of days, which repeats or has no time of day."""
    times = set(column.sample)
    return has_times(column), len(times), any(re.search(r":(?!00:00$|00$)", x) for x in times)


def join_date_parts(table: Table) -> Table:
    """Replace columns such as Year, Month and Day with one of dates, unless `table` has one."""
    by_key = {normalize_name(column.header): column for column in reversed(table.columns)}
    parts = []
    for keys in PART_KEYS:
        if not (matches := keys & by_key.keys()):
            break
        parts.append(by_key[min(matches)])
    if len(parts) < 2 or any(map(holds_dates, table.columns)):
        return table
    texts = parts[0].get_texts()
    for part, separator in zip(parts[1:], PART_SEPARATORS, strict=False):
        padded = pc.utf8_lpad(part.get_texts(), 2, "0")
        texts = pc.binary_join_element_wise(texts, padded, separator)
    if len(parts) == 4:
        texts = pc.binary_join_element_wise(texts, "00", ":")
    kept = [index for index, column in enumerate(table.columns) if column not in parts]
    return Table(
        [Column("date", texts, parts[0].lines), *(table.columns[index] for index in kept)],
        [["", *(row[index] for index in kept)] for row in table.label_rows],
        table.decimal_mark,
        table.prefers_point,
    )
