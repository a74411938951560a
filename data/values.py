"""One table's columns as times, numbers and text, and which of its rows are bars."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from btpinball.core.columns import BAR_COLUMNS, PRICE_COLUMNS, get_role
from btpinball.core.errors import DataError, Parameter
from btpinball.core.numbers import (
    MULTIPLIER,
    Numbers,
    detect_decimal_mark,
    is_mostly_text,
    is_number,
    parse_numbers,
)
from btpinball.core.read_options import NO_SYMBOLS, Options
from btpinball.core.roles import Roles, assign_roles, get_unassigned
from btpinball.core.table import Column, Integers, Mask, Table, make_names_unique
from btpinball.core.times.parsing import ParsedTimes
from btpinball.data.parsing.layout import EVENT_PATTERN, SUMMARY_PATTERN

type TimeParser = Callable[[Column, Column | None], ParsedTimes]

DECIMAL_HINT = t"pass {Parameter('decimal', '.')} or {Parameter('decimal', ',')}"
THIRTY_SECONDS = re.compile(r"\d+['’-](?:[0-2]\d|3[01])[\d+]?")


@dataclass
class ParsedTable:
    """The parsed columns of one symbol, or of a long table.

    Attributes
    ----------
    columns : the prices, the volume and the further columns, by their names in the bars.
    numbers : the values of those `columns` that are not text.
    is_bar : which rows are bars, valid or not. Notes, totals and dividends are not.
    """

    roles: Roles
    times: ParsedTimes
    columns: dict[str, Column]
    numbers: dict[str, Numbers]
    is_bar: Mask
    decimal_mark: str

    @property
    def is_file(self) -> bool:
        return self.roles["date"].lines is not None

    def get_text_columns(self) -> dict[str, Column]:
        return {name: x for name, x in self.columns.items() if name not in self.numbers}


def parse_table(
    table: Table, columns: Sequence[Column], options: Options, parse_times: TimeParser
) -> ParsedTable:
    """Assign the roles of `columns`, which are all or some of those of `table`, and parse them."""
    roles = assign_roles(columns, options)
    fields = {role: roles[role] for role in BAR_COLUMNS if role in roles}
    others = get_unassigned(columns, roles)
    if roles["date"].lines is None and roles["close"].header.lower() == "close":
        # In a frame, a synonym such as vol may be the user's own column, so it stays too.
        others += [x for role, x in fields.items() if x.header.lower() != role and x.header]
    if options.symbol_layout == NO_SYMBOLS:  # left in the bars, they would be split again
        others = [column for column in others if get_role(column.header) != "symbol"]
    # A first column of numbers with no name is the row number.
    others = [x for x in others if x.header or x is not columns[0] or is_mostly_text(x)]
    names = make_names_unique([column.name for column in others], ["date", *BAR_COLUMNS])
    further = dict(zip(names, others, strict=True))
    numeric = {name: column for name, column in further.items() if not is_mostly_text(column)}
    mark = choose_decimal_mark(table, [*fields.values()], [*numeric.values()], options)
    numbers = {role: _parse_field(role, roles, mark, options) for role in fields}
    numbers |= {name: parse_numbers(column, mark) for name, column in numeric.items()}
    times = parse_times(roles["date"], roles.get("time"))
    is_bar = _find_bar_rows(columns, fields, numbers, times)
    if "symbol" in roles and roles["date"].lines is not None:
        times = _fill_merged_times(times, is_bar)
    return ParsedTable(roles, times, fields | further, numbers, is_bar, mark)


def _fill_merged_times(times: ParsedTimes, is_bar: Mask) -> ParsedTimes:
    """Repeat a date for the other symbols' rows, as pandas merges their cells in a workbook."""
    if times.index is None or not times.index.hasnans:
        return times
    is_merged = times.index.isna() & is_bar
    sources = np.maximum.accumulate(np.where(is_merged, 0, np.arange(len(is_bar))))
    return replace(times, local=times.local[sources], index=times.index[sources])


def choose_decimal_mark(
    table: Table, fields: Sequence[Column], others: Sequence[Column], options: Options
) -> str:
    """Return the table's decimal mark. Refuse a table whose numbers all read both ways."""
    mark = (
        options.decimal
        or table.decimal_mark
        or detect_decimal_mark(fields, reads_all_rows=not table.prefers_point)
        or detect_decimal_mark(others, reads_all_rows=not table.prefers_point)
    )
    for column in () if mark else (x for x in (*fields, *others) if x.is_text):
        pattern = r"\d[.,]\d"
        if table.prefers_point and not _suggests_thousands(column):
            if column.lines is not None:
                continue  # a file prefers a point only if its numbers can hold no comma
            pattern = r"\d,\d"
        for row in np.flatnonzero(column.match_pattern(pattern))[:100]:
            if is_number(column.get_text(row)):
                raise DataError(
                    t"{column.describe_cell(row)}, which may show decimals or thousands: "
                    t"{DECIMAL_HINT}"
                )
    return mark or "."


def _suggests_thousands(column: Column) -> bool:
    """Recognize a volume such as 71.234, and a price that steps from 998 to 1.002."""
    sample = " ".join(["", *column.sample, ""])
    if get_role(column.header) == "volume":
        return "." in sample
    return bool(re.search(r" \d{3} ", sample) and re.search(r" \d\.\d{3} ", sample))


def _parse_field(role: str, roles: Roles, mark: str, options: Options) -> Numbers:
    """Parse a price or the volume. A unit that it cannot have is invalid, as is "inf" in a file."""
    column = roles[role]
    numbers = parse_numbers(column, mark)
    masks = [np.isinf(numbers.values)] if column.lines else []
    if numbers.is_invalid is not None:
        masks.append(numbers.is_invalid)
        if numbers.has_affixes and column is not roles.get("actual"):
            units = "%" if role == "volume" else f"(?:%|{MULTIPLIER})"
            masks.append(column.match_pattern(rf"\d\s?(?-i:{units})(?:[^a-z]|$)"))
        if role != "volume" and not options.decimal:
            _check_thirty_seconds(column)
    has_invalid = any(map(np.count_nonzero, masks))
    return Numbers(numbers.values, reduce(np.logical_or, masks) if has_invalid else None)


def _check_thirty_seconds(column: Column) -> None:
    quotes = [text for text in column.sample if re.search(r"\d['’-]\d", text)]
    if quotes and all(map(THIRTY_SECONDS.fullmatch, quotes)):
        raise DataError(
            t"{column.name!r} has prices such as {quotes[0]!r}, which look like 32nds: export "
            t"decimal prices, or pass {Parameter('decimal', '.')} if the mark groups thousands"
        )


def _find_bar_rows(
    columns: Sequence[Column], fields: Roles, numbers: dict[str, Numbers], times: ParsedTimes
) -> Mask:
    prices = [numbers[role].values for role in PRICE_COLUMNS if role in fields]
    is_bar: Mask = ~reduce(np.logical_and, map(np.isnan, prices))
    has_time = ~np.isnat(times.local)
    if masks := [mask for role in fields if (mask := numbers[role].is_invalid) is not None]:
        rows = np.flatnonzero(reduce(np.logical_or, masks))
        is_event = match_rows([*fields.values()], EVENT_PATTERN, rows)
        is_bar[rows] = (is_bar[rows] | has_time[rows]) & ~is_event
    if len(rows := np.flatnonzero(~has_time & is_bar)):
        is_bar[rows] &= ~match_rows(columns, SUMMARY_PATTERN, rows)
    return is_bar


def match_rows(columns: Sequence[Column], pattern: str, rows: Integers) -> Mask:
    """Return which of `rows` have a cell that contains `pattern`."""
    return np.asarray(np.any([column.match_pattern(pattern, rows) for column in columns], axis=0))
