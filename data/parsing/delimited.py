"""The table in a text file. Arrow splits regular rows, and the csv module irregular ones."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, chain, compress, filterfalse, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
lazy import chardet

from btpinball.core.columns import get_role
from btpinball.core.dates import is_time
from btpinball.core.errors import FileFormatError, Parameter
from btpinball.data.parsing.files import check_width
from btpinball.data.parsing.layout import (
    EVENT_PATTERN,
    HEAD_ROW_COUNT,
    SUMMARY_PATTERN,
    count_values,
    find_layout,
    has_time,
    trim_row,
)
from btpinball.data.parsing.numbers import find_required_mark, is_number
from btpinball.data.parsing.options import Options
from btpinball.data.parsing.table import SAMPLE_SIZE, Cells, Row, Table, pad_row

# With more encodings to choose from, the detector misreads short headings and currency signs.
CODE_PAGES = ["cp1250", "cp1251", "cp1252", "gb18030", "cp932"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", *CODE_PAGES]
SEPARATORS = "\t;|,"  # commas are last, because numbers hold them too
BLOCK_SIZE = 2**20
MAX_MISSING_CELLS = 250_000  # in short rows, such as notes, which are padded
END_OF_FILE = "\x1a"  # DOS programs write it too
ANNOTATION = re.compile(f"{EVENT_PATTERN}|{SUMMARY_PATTERN}", re.IGNORECASE)
PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
TEXT_ROLES = ("date", "time", "symbol")
VALUE_CHARACTER = re.compile(r'[^\s,;|"]')


def load_text(content: bytes, options: Options) -> Table:
    text = convert_to_utf8(content, options.encoding)
    try:
        return split_text(text, options)
    except csv.Error as error:
        raise FileFormatError(f"cannot split the rows ({error}): check the quotes") from None


def convert_to_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding or not content.isascii():
        # Rows of digits say nothing about the encoding, and would outweigh the header. UTF-16 and
        # UTF-32, which have null bytes, cannot be split into lines.
        lines = islice(filterfalse(bytes.isascii, io.BytesIO(content)), 1000)
        evidence = content if b"\0" in content[:64] else b"".join(lines)
        encoding = encoding or chardet.detect(evidence, include_encodings=ENCODINGS)["encoding"]
        try:
            content = content.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
        except UnicodeError:
            raise FileFormatError(
                t"the file is binary, or is not {encoding or 'UTF-8'} text: save it as CSV, XLSX "
                t"or Parquet, or pass {Parameter('encoding', ...)}"
            ) from None
    if b"\0" in content[:64]:
        raise FileFormatError(
            t"the file is binary: save it as CSV, XLSX or Parquet, or pass "
            t"{Parameter('encoding', ...)} if it is text"
        )
    return content


def split_text(text: bytes, options: Options) -> Table:
    if not (head := read_head(text)):
        raise FileFormatError("the file is empty")
    lines = list(head.values())
    separator = find_separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    check_width(max(map(len, rows)))
    layout = find_layout(rows, options)
    first_line = list(head)[ends[layout.start - 1] if layout.start else 0]
    data_rows = rows[layout.start :]
    header = layout.headings or max(data_rows, key=count_values)
    # The header may lack a heading for its last column, or rows may end with a separator.
    min_width, width = len(trim_row(header)), len(header)
    width = max(min_width, min(width, max(map(len, data_rows))))
    split_rows = partial(split_regular_rows, text, separator, first_line)
    types = infer_types(layout.headings, data_rows, options)
    cells = split_rows(types)
    if not cells and pa.float64() in types:
        cells = split_rows([pa.string()] * len(types))
    if not cells or len(cells) < min_width or any(extra.sample for extra in cells[width:]):
        cells = split_irregular_rows(text, separator, first_line, min_width, width)
    table = Table(layout.headings, cells[:width], layout.label_rows)
    has_floats = not all(column.is_text for column in cells)
    if has_floats or is_machine_written(text, separator, layout.headings, data_rows):
        table.decimal_mark = "."
    return table


def read_head(text: bytes) -> dict[int, str]:
    """Return the first lines that have a value, by line number, until well inside the data."""
    head, data_line_count = {}, 0
    for number, line in enumerate(iterate_lines(text), 1):
        if VALUE_CHARACTER.search(line):
            head[number] = line
            data_line_count = data_line_count + 1 if line[0].isdigit() else 0
            if len(head) == HEAD_ROW_COUNT or data_line_count == SAMPLE_SIZE:
                break
    return head


def iterate_lines(text: bytes) -> Iterator[str]:
    """Iterate over the lines of `text`, in pieces where one exceeds `BLOCK_SIZE`."""
    stream = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=None)
    return iter(partial(stream.readline, BLOCK_SIZE), "")


def find_separator(lines: Sequence[str]) -> str:
    """Return the separator that isolates a time, or else a number, in the most `lines`."""

    def score_separator(separator: str) -> tuple[int, int]:
        rows = list(csv.reader(lines[-10:], delimiter=separator, skipinitialspace=True))
        return sum(map(has_time, rows)), sum(any(map(is_number, row)) for row in rows)

    joined = "".join(lines)
    candidates = [separator for separator in SEPARATORS if separator in joined] or [" "]
    return max(candidates, key=score_separator) if len(candidates) > 1 else candidates[0]


def is_machine_written(text: bytes, separator: str, headings: Row, rows: Sequence[Row]) -> bool:
    """Return whether 108.712 has decimals, because a cell such as 52341 has no thousands mark.

    A spreadsheet formats each column apart, so this holds only for unquoted, comma-separated text
    and for MetaTrader's exports.
    """
    is_metatrader = "<CLOSE>" in headings and separator == "\t"
    return (is_metatrader or (separator == "," and b'"' not in text)) and any(
        len(cell) > 3 and cell.isdigit() for row in rows for cell in row[2:]
    )


def infer_types(headings: Row, rows: Sequence[Row], options: Options) -> list[pa.DataType]:
    """Return float64 for each column of plain decimals, which Arrow parses as it splits rows."""
    pairs = zip(pad_row(headings, len(rows[0])), rows[0], strict=True)
    is_decimal = [
        index > 0 and bool(PLAIN_DECIMAL.fullmatch(cell)) and get_role(heading) not in TEXT_ROLES
        for index, (heading, cell) in enumerate(pairs)
    ]
    cells = (cell for row in rows for cell in compress(row, is_decimal))
    has_point = options.decimal != "," and "." in map(find_required_mark, cells)
    return [pa.float64() if has_point and x else pa.string() for x in is_decimal]


def split_regular_rows(
    text: bytes, separator: str, first_line: int, types: Sequence[pa.DataType]
) -> list[Cells] | None:
    """Split the rows from `first_line` on. Return None unless each is one line of `types`."""
    # Arrow accepts an unclosed quote, and takes a quote after a space for text.
    if b'"' in text and (count_byte(text, '"') % 2 or f'{separator} "'.encode() in text):
        return None
    names = [str(index) for index in range(len(types))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(
                use_threads=len(text) > BLOCK_SIZE, skip_rows=first_line - 1, column_names=names
            ),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=["", "null"],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    tail = text[-1000:]
    line_count = count_byte(text, "\n") - tail.count(b"\n", len(tail.rstrip(b"\r\n"))) + 1
    lines = range(first_line, line_count + 1)
    return [Cells(x, lines) for x in table.columns] if table.num_rows == len(lines) else None


def count_byte(text: bytes, character: str) -> int:
    """Return `text.count(character)`, several times as fast."""
    codes = np.frombuffer(text, np.uint8)
    blocks = (codes[start : start + BLOCK_SIZE] for start in range(0, len(codes), BLOCK_SIZE))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def split_irregular_rows(
    text: bytes, separator: str, first_line: int, min_width: int, width: int
) -> list[Cells]:
    """Split rows among which are blank lines, notes, or cells that span lines."""
    lines = array("q")
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = iterate_rows(text, separator, first_line, min_width, width)
    for batch in batched(rows, max(100, BLOCK_SIZE // width // 16), strict=False):
        batch_lines, batch_rows = zip(*batch, strict=True)
        lines.extend(batch_lines)
        for column, values in zip(chunks, zip(*batch_rows, strict=True), strict=True):
            column.append(pa.array([value or None for value in values], pa.string()))
    return [Cells(pa.chunked_array(column, pa.string()), lines) for column in chunks]


def iterate_rows(
    text: bytes, separator: str, first_line: int, min_width: int, width: int
) -> Iterator[tuple[int, Row]]:
    """Yield each row, padded to `width`, with its line number. Refuse a damaged row."""
    # The sentinel is a row of its own, unless an unclosed quote consumes it.
    source = chain(islice(iterate_lines(text), first_line - 1, None), ["\n", END_OF_FILE])
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    missing_count = 0
    for row in filter(None, reader):
        if row == [END_OF_FILE]:
            return
        joined = separator.join(row)
        line = first_line + reader.line_num - 1 - joined.count("\n")
        if joined.endswith(END_OF_FILE):
            line -= not text.endswith((b"\n", b"\r"))
            raise FileFormatError(
                f"line {line} is cut off inside quotes: correct {row[-1][:-1][:40].strip()!r}"
            )
        if "\n" in joined and any("\n" in x and x.count(separator) >= min_width - 1 for x in row):
            raise FileFormatError(f"line {line} has a quote that spans later rows: close it")
        if len(row) != width:
            is_cut_off = len(row) < min_width and is_partial_bar(row)
            if is_cut_off or count_values(row[width:]):
                raise FileFormatError(
                    f"line {line} has {len(row)} cells where the table has {width}, so it is "
                    f"{'cut off' if is_cut_off else 'misaligned'}: correct or remove "
                    f"{joined[:80]!r}"
                )
            missing_count += max(0, min_width - len(row))
            if missing_count > MAX_MISSING_CELLS:
                raise FileFormatError(
                    f"the rows up to line {line} are over the limit of {MAX_MISSING_CELLS:,} "
                    "missing cells: remove those that are not bars"
                )
            row = pad_row(row, width)
        yield line, row


def is_partial_bar(row: Row) -> bool:
    """Return whether a short `row` is the start of a bar, and not a note or a bare date."""
    if any(map(ANNOTATION.search, row)) or (count_values(row) == 1 and is_time(row[0])):
        return False
    return any(cell[:1].isdigit() or is_number(cell) for cell in row)
