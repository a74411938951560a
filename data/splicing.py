"""Refusals of tables whose values contradict the symbols that their names state."""

import re
from collections.abc import Sequence

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import format_names, normalize_name
from btpinball.core.errors import DataError, Parameter
from btpinball.core.numbers import detect_decimal_mark, parse_numbers
from btpinball.core.read_options import HEADER_SYMBOLS, NO_SYMBOLS, suggest_column
from btpinball.core.roles import TICKER, format_columns
from btpinball.core.synonyms import IDENTIFIER_NAMES, LABEL_WORDS
from btpinball.core.table import Column, Integers, Row, Table, encode_texts
from btpinball.data.values import ParsedTable

MAX_CHECKED_ROWS = 1000
MAX_BAR_COLUMNS = 20
# A change of the close this many times the largest within a block suggests another symbol.
JUMP_RATIO = 2
IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[ _])(?:id|code|no|nr)\.?)$|[a-z]I[Dd]$")
NO_SYMBOLS_OPTION = Parameter("columns", {"symbol": NO_SYMBOLS})


def check_distinct_symbols(closes: Sequence[Column]) -> None:
    """Refuse columns that are named like tickers, if they move like one bar's prices."""
    if not 2 <= len(closes) <= MAX_BAR_COLUMNS:
        return
    mark = detect_decimal_mark(closes, reads_all_rows=False) or "."
    values = np.array([parse_numbers(x, mark).values[:MAX_CHECKED_ROWS] for x in closes])
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] < 10:
        return
    typical_changes = np.median(np.abs(np.diff(values)), axis=1)
    distances = np.median(np.abs(values[:, None] - values), axis=2)
    if (distances < 3 * typical_changes).sum(axis=1).max() >= min(3, len(closes)):
        raise DataError(
            t"{format_columns(closes)} look like the prices of one symbol: name them with "
            t"{suggest_column('close')}, or pass {Parameter('columns', {'symbol': HEADER_SYMBOLS})}"
            t" if each column holds the closes of one symbol"
        )


def check_identifiers(parsed: ParsedTable, rows: Integers) -> None:
    """Refuse the `rows` of one ticker, if a column such as permno shows several securities."""
    for column in parsed.columns.values():
        if normalize_name(column.header) in IDENTIFIER_NAMES:
            identifiers = [x for x in column.get_texts(rows).unique().to_pylist() if x]
            if len(identifiers) > 1:
                raise DataError(
                    t"one symbol has {format_names(identifiers)} under {column.name!r}: name the "
                    t"column that identifies a series with {suggest_column('symbol')}"
                )


def check_label_columns(parsed: ParsedTable) -> None:
    """Refuse a table with no symbol column, if another column may tell symbols apart."""
    columns = [
        column
        for name, column in parsed.columns.items()
        if name not in parsed.numbers or IDENTIFIER_NAME.search(column.header)
    ]
    if not columns:
        return
    rows = np.flatnonzero(parsed.is_bar)
    rows = rows[np.argsort(parsed.times.instants[rows], kind="stable")]
    steps = _measure_steps(parsed.numbers["close"].values[rows])
    for column in (x for x in columns if x.dtype_kind != "M"):
        codes, labels = encode_texts(column.get_texts(rows))
        # Empty labels mark events, such as earnings, at which the close does jump.
        if not 2 <= len(labels) <= len(rows) / 2 or "" in labels:
            continue
        by_label = np.argsort(codes, kind="stable")
        inner_steps = _measure_steps(parsed.numbers["close"].values[rows[by_label]])
        is_boundary = np.diff(codes) != 0
        if _is_jump(steps[is_boundary], inner_steps[np.diff(codes[by_label]) == 0]):
            cause = f"the close jumps wherever column {column.name!r} changes"
        elif is_boundary.sum() < len(labels) and _are_tickers(column.header, labels):
            cause = f"column {column.name!r} has a block of rows for each of {format_names(labels)}"
        else:
            continue
        raise DataError(
            t"{cause}: pass {Parameter('columns', {'symbol': column.name})} if it holds symbols, "
            t"or {NO_SYMBOLS_OPTION} if the rows are one series"
        )


def _are_tickers(header: str, labels: list[str]) -> bool:
    words = set(re.findall("[a-z]+", " ".join([header, *labels]).lower()))
    is_ticker = (label.isupper() and TICKER.fullmatch(label) for label in labels)
    return all(is_ticker) and words.isdisjoint(LABEL_WORDS.split())


def check_sections(table: Table, parsed: ParsedTable) -> None:
    """Refuse a later header that has other columns or symbols, or at which the close jumps."""
    closes = parsed.numbers["close"]
    if parsed.is_bar.all() or not parsed.is_bar.any() or closes.is_invalid is None:
        return
    bars = np.flatnonzero(parsed.is_bar)
    rows = np.flatnonzero(closes.is_invalid & np.isnat(parsed.times.local) & ~parsed.is_bar)
    if not len(rows := rows[(rows > bars[0]) & (rows < bars[-1])][:MAX_CHECKED_ROWS]):
        return
    known = [_normalize_row(row) for row in (table.header, *table.label_rows)]
    cells = zip(*(column.get_texts(rows).to_pylist() for column in table.columns), strict=True)
    header_rows = []
    for row, keys in zip(rows, map(_normalize_row, cells), strict=True):
        if keys in known:
            header_rows.append(row)
        elif sum(map(bool, keys)) >= sum(map(bool, known[0])) > 0:
            raise _create_section_error(table, row, "with other columns")
    if header_rows and "symbol" not in parsed.roles:
        steps, indexes = _measure_steps(closes.values[bars]), np.searchsorted(bars, header_rows) - 1
        if _is_jump(steps[indexes].max(keepdims=True), np.delete(steps, indexes)):
            row = header_rows[steps[indexes].argmax()]
            raise _create_section_error(table, row, "whose prices look like another symbol's")


def _normalize_row(row: Row) -> list[str]:
    """Normalize the cells after the first, which a header of several rows fills differently."""
    return [normalize_name(cell) for cell in row[1:]]


def _create_section_error(table: Table, row: int, description: str) -> DataError:
    return DataError(
        f"{table.columns[0].describe_row(row)} starts a second table, {description}: put each "
        "table in a file of its own, or keep one header and add a column of symbols"
    )


def _is_jump(boundary_steps: FloatArray, inner_steps: FloatArray) -> bool:
    return len(inner_steps) > 1 and bool(np.median(boundary_steps) > JUMP_RATIO * inner_steps.max())


def _measure_steps(closes: FloatArray) -> FloatArray:
    """Return each change in `closes` as a share of their size, or 0 where one is missing."""
    sizes = np.abs(closes)
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(np.diff(closes)) / (sizes[1:] + sizes[:-1])))
