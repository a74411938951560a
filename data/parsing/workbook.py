"""The tables in the sheets of an XLSX workbook."""

import io
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.worksheet.formula import ArrayFormula

from btpinball.core.columns import match_roles
from btpinball.core.errors import FileFormatError
from btpinball.core.read_options import Options
from btpinball.core.table import Column, Table, convert_cells, format_cell, pad_row
from btpinball.data.parsing.files import check_cell_count, check_expansion
from btpinball.data.parsing.layout import HEAD_ROW_COUNT, Layout, find_layout, has_time, trim_row

MAX_SHEET_ROWS = 2**20
MAX_SHEET_CELLS = 20_000_000

type NumberedRow = tuple[int, Sequence[object]]


@contextmanager
def open_workbook(content: bytes, *, data_only: bool) -> Iterator[openpyxl.Workbook]:
    """Open a workbook for streaming. `data_only` gives cached values in place of formulas."""
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_expansion(sum(part.file_size for part in parts), len(content))
        # openpyxl warns of styles and extensions, which do not affect values.
        with warnings.catch_warnings(action="ignore"):
            yield openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False
            )
    except FileFormatError, MemoryError:
        raise
    except Exception as error:  # openpyxl has no exception class for malformed parts
        raise FileFormatError(f"invalid XLSX file ({error}): save it again") from None


def find_sheets(content: bytes, options: Options) -> dict[str, Callable[[], Table]]:
    """Map the name of each sheet that holds a table to a function that loads it."""
    sheets, errors = [], []
    with open_workbook(content, data_only=True) as workbook:
        for sheet in workbook.worksheets:
            head = list(islice(iterate_rows(workbook, sheet.title), HEAD_ROW_COUNT))
            rows = [trim_row([format_cell(value) for value in row]) for _, row in head]
            try:
                layout = find_layout(rows, options)
            except FileFormatError as error:
                errors.append(error)
                continue
            # A stray cell, in a row with no time, does not widen the table.
            data_rows = [rows[layout.start], *filter(has_time, rows[layout.start :])]
            width = max(map(len, [layout.names, *data_rows]))
            first_line = head[layout.start][0]
            load = cache(partial(load_sheet, content, sheet.title, layout, first_line, width))
            has_close = "close" in match_roles(layout.names)
            rank = (layout.has_times, sheet.sheet_state == "visible", has_close)
            sheets.append((rank, sheet.title, load))
    if not sheets:
        raise errors[0] if errors else FileFormatError("the workbook has no sheets")
    best_rank = max(rank for rank, _, _ in sheets)
    return {title: load for rank, title, load in sheets if rank == best_rank}


def iterate_rows(
    workbook: openpyxl.Workbook, title: str, width: int | None = None
) -> Iterator[NumberedRow]:
    """Yield the first `width` cells of each row that has a value, with its line number."""
    sheet = workbook[title]
    sheet.reset_dimensions()  # the stored dimensions may be wrong, or span the whole grid
    rows = sheet.iter_rows(max_col=width, values_only=True)
    for line, row in enumerate(islice(rows, MAX_SHEET_ROWS), 1):
        if row.count(None) < len(row):
            yield line, row


def load_sheet(content: bytes, title: str, layout: Layout, first_line: int, width: int) -> Table:
    with open_workbook(content, data_only=False) as workbook:
        rows, epoch = {}, np.datetime64(workbook.epoch, "us")
        for line, row in iterate_rows(workbook, title, width):
            if line >= first_line:
                rows[line] = list(row)
                check_cell_count(len(rows) * width, MAX_SHEET_CELLS)
    if any(is_formula(value) for row in rows.values() for value in row):
        insert_cached_values(content, title, rows)
    lines = list(rows)
    cells = (convert_cells(pd.Index(x, dtype="object")) for x in zip(*rows.values(), strict=True))
    pairs = zip(pad_row(layout.names, width), cells, strict=True)
    return Table([Column(*pair, lines, epoch=epoch) for pair in pairs], layout.label_rows)


def is_formula(value: object) -> bool:
    return isinstance(value, ArrayFormula) or (isinstance(value, str) and value.startswith("="))


def insert_cached_values(content: bytes, title: str, rows: dict[int, list[object]]) -> None:
    """Replace each formula in `rows` with its cached value. One that has none stays as text."""
    with open_workbook(content, data_only=True) as workbook:
        first_line, last_line = min(rows), max(rows)
        cached_rows = workbook[title].iter_rows(first_line, last_line, 1, len(rows[first_line]))
        for line, cached_row in enumerate(cached_rows, first_line):
            for index, value in enumerate(rows.get(line, ())):
                if is_formula(value):
                    cell = cached_row[index]
                    # A cached empty string has no value either, but has a string type.
                    is_cached = cell.value is not None or cell.data_type != "n"
                    rows[line][index] = cell.value if is_cached else getattr(value, "text", value)
