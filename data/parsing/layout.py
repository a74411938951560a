"""Where a table's header and data rows are, judged from the first rows of a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from btpinball.core.columns import get_role, normalize_name
from btpinball.core.errors import FileFormatError
from btpinball.core.numbers import is_missing, is_number
from btpinball.core.read_options import Options
from btpinball.core.table import (
    QUANTILE_LEVEL,
    Row,
    clean_name,
    is_forecast_header,
    join_header_rows,
)
from btpinball.core.times.dates import is_time

HEAD_ROW_COUNT = 100
# The first cell of the header row that holds symbols, in yfinance and pandas-datareader.
SYMBOL_LEVEL_NAMES = {"ticker", "tickers", "symbol", "symbols"}
# Text that marks a row as a corporate action, as Yahoo's "0.24 Dividend" does.
EVENT_PATTERN = r"divid|dywid|split|capital gain|дивид|股息|分红|配当|分割"
# Text that marks a row with no time as a summary of the rows above it.
SUMMARY_PATTERN = (
    r"^\s*(?:(?:grand |sub)?total|sum|average|avg|mean|median|min|max|highest|lowest|count"
    r"|gesamt|durchschnitt|mittelwert|moyenne|somm[ae]|promedio|m[eé]dia|razem|średnia"
    r"|итог|всего|средн|合计|总计|合計|総計|平均)"
)


@dataclass
class Layout:
    """`names` is empty where there is no header, and `start` indexes the first data row."""

    names: Row
    label_rows: Sequence[Row]
    start: int
    has_times: bool


def find_layout(rows: Sequence[Row], options: Options) -> Layout:
    """Locate the table in the first non-empty `rows` of a file or a sheet."""
    header = find_known_header(rows, options)
    if header is None:
        header, start = find_header_by_position(rows)
    if header is not None:
        while header and is_level_pair(rows, header - 1):
            header -= 1
        start = header + 1
        while start < len(rows) and (
            is_label_row(rows[start]) or is_level_row(rows, header, start)
        ):
            start += 1
    if start == len(rows):
        raise FileFormatError("the file has a header but no rows of prices")
    has_times = any(map(has_time, rows[start:]))
    if header is None:
        return Layout([], [], start, has_times)
    levels = [clean_row(row) for row in rows[header:start]]
    names, *label_rows = *levels, *map(clean_row, rows[:header][-1:])
    # A row with only a first cell names the index.
    if is_forecast_header(levels := [row for row in levels if any(row[1:])]):
        names, label_rows = join_header_rows(levels), []
    for row in rows[header + 1 : start]:  # pandas names the index in a row of its own
        if count_values(row) == 1 and get_role(name := "".join(row).strip()) == "date":
            index = len(trim_row(row)) - 1
            names[index : index + 1] = [name]
    has_times |= "date" in map(get_role, names)
    return Layout(names, label_rows, start, has_times)


def find_known_header(rows: Sequence[Row], options: Options) -> int | None:
    """Return the index of the row with the most known names, if it has two or more."""
    named = {normalize_name(name) for name in options.get_expected_names()}
    header, best_score, data_width = None, (0, 1), 0
    for index, row in enumerate(rows):
        if has_time(row):
            if header is not None and any(map(is_number, row)):
                break
            data_width = max(data_width, count_values(row))
            continue
        keys = {normalize_name(x) for x in row if get_role(x) or normalize_name(x) in named}
        # C and V are symbols too, so single letters count for less.
        score = (sum(len(key) > 1 for key in keys), len(keys))
        # A title may hold a date, but is narrower than the header below it.
        if len(keys) > 1 and score > best_score and count_values(row) > data_width:
            header, best_score = index, score
    return header


def find_header_by_position(rows: Sequence[Row]) -> tuple[int | None, int]:
    """Return the indexes of the header above the first data row, or None, and of that row."""
    numeric = [
        index
        for index, row in enumerate(rows)
        if count_values(row) > 1 and any(map(is_number, row))
    ]
    if not numeric:
        raise FileFormatError(
            "found no table of dates and prices: each row needs a date, such as 2024-01-31, and "
            "cells that are separated by commas, semicolons or tabs"
        )
    # Where the dates are in an unknown format, the last row stands for the data.
    first = next((index for index in numeric if has_time(rows[index])), numeric[-1])
    wide = [i for i in range(first) if 2 * count_values(rows[i]) >= count_values(rows[first])]
    if headers := [index for index in wide if is_header(rows[index], rows[first])]:
        # A row of units repeats its values, and a header does not.
        return max(headers, key=lambda index: (len({*rows[index]} - {""}), index)), first
    return None, next((index for index in wide if not is_label_row(rows[index])), first)


def is_header(row: Row, data_row: Row) -> bool:
    """Return whether `row` has a name for the dates, or text where `data_row` has a number."""
    if has_time(row):
        return False
    above_numbers = [x for x, below in zip(row[1:], data_row[1:], strict=False) if is_number(below)]
    has_text = any(not (is_missing(x) or is_number(x)) for x in above_numbers)
    # pandas writes the header ",0,1" for a frame with an unnamed index and numbered columns.
    has_unnamed_index = not row[0].strip() and is_time(data_row[0])
    return "date" in map(get_role, row) or has_unnamed_index or (has_text and not is_number(row[0]))


def is_label_row(row: Row) -> bool:
    """Return whether `row` holds only names, symbols or units. Some symbols are numbers."""
    if row and normalize_name(row[0]) in SYMBOL_LEVEL_NAMES and not has_time(row):
        return True
    return not any(is_number(cell) or is_time(cell) for cell in row)


def is_level_row(rows: Sequence[Row], header: int, index: int) -> bool:
    """Return whether `rows[index]` holds quantile levels under the header, as in sktime."""
    row, names = rows[index], [cell for cell in rows[header] if cell]
    numbers = list(filter(is_number, row))
    has_levels = bool(numbers) and all(map(QUANTILE_LEVEL.fullmatch, numbers))
    is_header_level = not rows[header][0] or len(set(names)) < len(names)
    return has_levels and is_header_level and not row[0] and bool(rows[-1][0]) and not has_time(row)


def is_level_pair(rows: Sequence[Row], upper: int) -> bool:
    """Return whether `rows[upper]` and the next row are two levels of a header of quantiles."""
    has_empty_corner = not (rows[upper][0] or rows[upper + 1][0])
    return has_empty_corner and any(is_level_row(rows, upper, upper + i) for i in (0, 1))


def has_time(row: Row) -> bool:
    return count_values(row) > 1 and any(map(is_time, row))


def count_values(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def trim_row(row: Row) -> Row:
    """Remove the empty cells at the end of `row`."""
    return row[: max((index for index, cell in enumerate(row, 1) if cell.strip()), default=0)]


def clean_row(row: Row) -> list[str]:
    return list(map(clean_name, row))
