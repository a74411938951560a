"""The typed table that files and frames both become, before any column has a role."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from btpinball.core.columns import PRICE_COLUMNS, get_role, match_roles

type Row = Sequence[str]
type Mask = NDArray[np.bool_]
type Integers = NDArray[np.int64]
# Text, numbers or timestamps. An empty cell is null, NaN or NaT.
type CellArray = pa.ChunkedArray | NDArray[Any] | pd.DatetimeIndex

SAMPLE_SIZE = 24
SERIAL_EPOCH = np.datetime64("1899-12-30", "us")
PLACEHOLDER_NAME = re.compile(r"Unnamed: \d+(_level_\d+)?")
QUANTILE_LEVEL = re.compile(r"0?[.,]\d*[1-9]\d*")


@dataclass(eq=False)
class Column:
    """A column of a file or a frame, or an index level of a frame.

    Attributes
    ----------
    header : the text above the column, which may be empty or repeated.
    source : the cells as they were loaded. A frame's cells are converted only when they are read.
    lines : the line number of each row, if the source has lines.
    name : the header made unique, or "column N" if it is empty.
    epoch : day zero of a spreadsheet's serial dates.
    """

    header: str
    source: CellArray | pd.Index
    lines: Sequence[int] | None = None
    name: str = ""
    is_index: bool = False
    epoch: np.datetime64 = SERIAL_EPOCH

    @cached_property
    def values(self) -> CellArray:
        return convert_cells(self.source) if isinstance(self.source, pd.Index) else self.source

    @property
    def is_text(self) -> bool:
        return isinstance(self.values, pa.ChunkedArray)

    @property
    def dtype_kind(self) -> str:
        """The NumPy kind of `source`, which is "O" for text."""
        return "O" if isinstance(self.source, pa.ChunkedArray) else self.source.dtype.kind

    @cached_property
    def sample(self) -> list[str]:
        """Up to `SAMPLE_SIZE` non-empty cells as text, from the top, the middle and the end."""
        sample = _sample_cells(self.source)
        if len(sample) < min(SAMPLE_SIZE, len(self.source)):
            return _sample_cells(convert_to_arrow(self.values).drop_null())
        return sample

    def get_texts(self, rows: Integers | None = None) -> pa.ChunkedArray:
        """Return `rows`, or all cells, as trimmed strings with "" for an empty cell."""
        cells = convert_to_arrow(self.values if rows is None else self.values.take(rows))
        return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")

    def get_text(self, row: int) -> str:
        return str(self.get_texts(np.array([row]))[0])

    def match_pattern(self, pattern: str, rows: Integers | None = None) -> Mask:
        """Return which of `rows`, or of all cells, contain the text `pattern`, in any case."""
        if not self.is_text:
            return np.zeros(len(self.source if rows is None else rows), bool)
        cells = self.values if rows is None else self.values.take(rows)
        return match_pattern(cells, f"(?i){pattern}")

    def describe_row(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def describe_cell(self, row: int) -> str:
        text = self.get_text(row)[:60]
        remark = ", a formula with no cached value" if is_formula_text(text) else ""
        return f"{self.describe_row(row)} has {text!r} under {self.name!r}{remark}"


@dataclass
class Table:
    """The columns of a text file, a sheet, a Parquet file or a frame.

    Attributes
    ----------
    label_rows : the other header rows, which may hold symbols.
    decimal_mark : the decimal mark, if the loader has already applied it to some columns.
    prefers_point : whether the format makes 108.712 a decimal, where no number contradicts it.
    """

    columns: list[Column]
    label_rows: Sequence[Row] = field(default_factory=list)
    decimal_mark: str | None = None
    prefers_point: bool = False

    def __post_init__(self) -> None:
        self.label_rows = [pad_row(row, len(self.columns)) for row in self.label_rows]
        names = (x.header or f"column {number}" for number, x in enumerate(self.columns, 1))
        for column, name in zip(self.columns, make_names_unique(names), strict=True):
            column.name = name

    @property
    def header(self) -> list[str]:
        return [column.header for column in self.columns]

    def get_used_columns(self) -> list[Column]:
        """Return the columns that have a header or a value."""
        return [x for x in self.columns if x.header or x.is_index or x.sample]


def convert_frame_to_table(frame: pd.DataFrame | pd.Series[Any]) -> Table:
    """Return the index levels and then the columns of `frame`. A Series has only the levels."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    columns = [
        Column(format_cell(level.name).strip(), level, is_index=True)
        for level in levels
        if level.name is not None or not isinstance(level, pd.RangeIndex)
    ]
    if isinstance(frame, pd.Series):
        return Table(columns)
    header_rows = [
        [clean_name(str(name)) for name in frame.columns.get_level_values(level).tolist()]
        for level in range(frame.columns.nlevels)
    ]
    if is_forecast_header(header_rows):
        header_rows = [join_header_rows(header_rows)]
    # yfinance puts the tickers, of which some are also names of prices, in either level.
    header, *label_rows = sorted(header_rows, key=_score_header_row, reverse=True)
    padding = [""] * len(columns)
    sources: list[NDArray[Any] | pd.Index]
    pairs = zip(header, frame.dtypes.tolist(), strict=True)
    if all(
        dtype == np.float64 or (dtype == np.int64 and get_role(x) == "volume") for x, dtype in pairs
    ):
        sources = [*frame.to_numpy(float).T]  # several times as fast as selecting each column
    else:
        sources = [_get_cells(series) for _, series in frame.items()]
    columns += map(Column, header, sources, strict=True)
    return Table(columns, [padding + row for row in label_rows], prefers_point=True)


def _get_cells(series: pd.Series[Any]) -> NDArray[Any] | pd.Index:
    return series.to_numpy() if series.dtype == float else pd.Index(series.array, copy=False)


def _score_header_row(row: Row) -> tuple[bool, int]:
    return "close" in map(str.lower, row), len(match_roles(row))


def clean_name(text: str) -> str:
    """Collapse whitespace, and blank the placeholder that pandas writes for an empty name."""
    return "" if PLACEHOLDER_NAME.fullmatch(text) else " ".join(text.split())


def is_forecast_header(rows: Sequence[Row]) -> bool:
    """Return whether the header `rows` are levels of column names, of which none holds symbols."""
    if len(rows) < 2:
        return False
    has_quantiles = any(QUANTILE_LEVEL.fullmatch(cell) for row in rows[1:] for cell in row)
    roles = {get_role(cell) for row in rows for cell in row}
    has_repeats = len(set(rows[0])) < len(rows[0])
    return has_quantiles or (has_repeats and roles.isdisjoint([*PRICE_COLUMNS, "adjusted_close"]))


def join_header_rows(rows: Sequence[Row]) -> list[str]:
    """Join the levels of each column's name. A spreadsheet merges the repeats in an upper level.

    >>> join_header_rows([["", "sales", "", "y"], ["", "0.1", "0.9", ""]])
    ['', 'sales_0.1', 'sales_0.9', 'y']
    """
    width = max(map(len, rows))
    names, previous = [], [""] * len(rows)
    for cells in zip(*(pad_row(row, width) for row in rows), strict=True):
        first = next((index for index, cell in enumerate(cells) if cell), 0)
        previous = [*previous[:first], *cells[first:]]
        names.append("_".join(filter(None, previous)))
    return names


def convert_cells(cells: pd.Index) -> CellArray:
    """Convert a pandas column of any dtype to text, numbers or timestamps."""
    if isinstance(cells, pd.CategoricalIndex):
        categories = convert_cells(cells.categories)
        if isinstance(categories, pa.ChunkedArray):
            return categories.take(pa.array(cells.codes, mask=cells.codes < 0))
        return convert_cells(pd.Index(np.asarray(cells)))
    if isinstance(cells, pd.PeriodIndex):
        return cells.to_timestamp()
    if cells.dtype.kind == "M":
        return cells if isinstance(cells, pd.DatetimeIndex) else pd.DatetimeIndex(cells)
    if cells.dtype.kind in "iu" and not cells.hasnans:
        return cells.to_numpy()
    if cells.dtype.kind in "fiub":
        return cells.to_numpy(np.float64, na_value=np.nan)
    match pd.api.types.infer_dtype(cells):
        case "string":
            texts = pa.chunked_array(pa.table([pa.array(cells)], ["cells"])["cells"])
            return texts.cast(pa.string())
        case "integer" | "floating" | "mixed-integer-float" | "decimal" | "boolean":
            return np.where(cells.isna(), np.nan, cells.astype(object)).astype(np.float64)
        case "date" | "datetime" | "datetime64":
            with suppress(ValueError):  # mixed UTC offsets are parsed as text
                return pd.DatetimeIndex(cells)
    values = np.where(cells.isna(), None, cells.astype(object))  # type: ignore[call-overload]
    texts = (_format_exponent(x) if isinstance(x, float) else format_cell(x) for x in values)
    return pa.chunked_array([[text or None for text in texts]], pa.string())


def convert_to_arrow(cells: CellArray) -> pa.ChunkedArray:
    if isinstance(cells, pa.ChunkedArray):
        return cells
    if isinstance(cells, pd.DatetimeIndex):
        return pa.chunked_array([pa.array(cells.astype("str"))])
    return pa.chunked_array([pa.array(cells, from_pandas=True)])


def _sample_cells(cells: CellArray | pd.Index) -> list[str]:
    size, count = SAMPLE_SIZE // 3, len(cells)
    starts = (0, count // 2, count - size) if count > SAMPLE_SIZE else (0, size, 2 * size)
    parts: Iterator[Any] = (cells[start : start + size] for start in starts)
    if isinstance(cells, pa.ChunkedArray):
        values = [value for part in parts for value in part.to_pylist()]
    else:
        values = [value for part in parts for value in part[~pd.isna(part)].tolist()]
    return [text for value in values if (text := format_cell(value).strip())]


def format_cell(value: object) -> str:
    if isinstance(value, dt.timedelta):  # a time of day in the format [h]:mm, or 24:00
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value)


def _format_exponent(value: float) -> str:
    """Write `value` with no decimal mark, so that it reads the same beside text such as "1,5".

    >>> _format_exponent(119.38)
    '11938e-2'
    """
    whole, _, fraction = np.format_float_positional(value, trim="-").partition(".")
    return f"{whole}{fraction}e-{len(fraction)}" if fraction else whole


def is_formula_text(text: str) -> bool:
    return text.startswith("=") and len(text) > 1


def pad_row(row: Row, width: int) -> list[str]:
    return [*row, *[""] * (width - len(row))][:width]


def make_names_unique(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Number the repeats in `names` as pandas does.

    >>> make_names_unique(["Plot", "Plot", "close"], reserved=["close"])
    ['Plot', 'Plot.1', 'close.1']
    """
    used, unique_names = set(reserved), []
    repeat_counts: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in used:
            repeat_counts[name] += 1
            candidate = f"{name}.{repeat_counts[name]}"
        used.add(candidate)
        unique_names.append(candidate)
    return unique_names


def encode_texts(texts: pa.ChunkedArray) -> tuple[Integers, list[str]]:
    """Return each text's index among the distinct texts, and those in order of appearance."""
    encoded = texts.dictionary_encode().combine_chunks()
    return np.asarray(encoded.indices, np.int64), encoded.dictionary.to_pylist()


def match_pattern(texts: pa.ChunkedArray, pattern: str) -> Mask:
    """Return which of `texts` contain the RE2 `pattern`. Null does not."""
    matches = pc.match_substring_regex(texts, pattern)
    return np.asarray(matches.fill_null(False) if matches.null_count else matches, bool)


def try_cast(texts: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray | None:
    """Return `texts` parsed by Arrow, or None if any of them is not in Arrow's plain form."""
    try:
        # Arrow formats an error for every invalid cell, so a short prefix is tried first.
        texts.slice(0, 8).cast(data_type)
        return texts.cast(data_type)
    except pa.ArrowInvalid:
        return None
