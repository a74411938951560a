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
from btpinball.core.errors import FileFormatError, Parameter
from btpinball.core.numbers import find_required_mark, is_number
from btpinball.core.read_options import Options
from btpinball.core.table import SAMPLE_SIZE, Column, Row, Table, pad_row
from btpinball.core.times.dates import is_time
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

# With more encodings to choose from, the detector misreads short names and currency signs.
CODE_PAGES = ["cp1250", "cp1251", "cp1252", "gb18030", "cp932"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", *CODE_PAGES]
SEPARATORS = "\t;|,"  # commas are last, because numbers hold them too
BLOCK_SIZE = 2**20
# Short rows, such as notes, are padded with empty cells. This limits the total of those cells.
MAX_MISSING_CELLS = 250_000
# This sentinel is appended after the last line. DOS programs also end a file with it.
END_OF_FILE = "\x1a"
ANNOTATION = re.compile(f"{EVENT_PATTERN}|{SUMMARY_PATTERN}", re.IGNORECASE)
PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
TEXT_ROLES = ("date", "time", "symbol")
QUOTED_NUMBER = re.compile(r'"[^"a-z\n]*\d[.,]\d')
OTHER_FORMATS = {
    "JSON": re.compile(rb'\s*(?:\[\s*[\[{\]]|\{\s*")'),
    "HTML or XML": re.compile(rb"(?i)\s*<(?:!doctype|html|table|\?xml)"),
}
VALUE_CHARACTER = re.compile(r'[^\s,;|"]')


def load_text(content: bytes, options: Options) -> Table:
    text = convert_to_utf8(content, options.encoding)
    for name, pattern in OTHER_FORMATS.items():
        if pattern.match(text):
            raise FileFormatError(f"the file is {name}: save the table as CSV, XLSX or Parquet")
    try:
        return split_text(text, options)
    except csv.Error as error:
        raise FileFormatError(f"cannot split the rows ({error}): check the quotes") from None


def convert_to_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding or not content.isascii():
        # Rows of digits say nothing about the encoding, and would outweigh the header. UTF-16 and
        # UTF-32, which have null bytes, cannot be split into lines.
        lines = islice(filterfalse(bytes.isascii, io.BytesIO(content)), 1000)
        sample = content if b"\0" in content[:64] else b"".join(lines)
        encoding = encoding or chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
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
    header = layout.names or max(data_rows, key=count_values)
    # The header may lack a name for its last column, or rows may end with a separator.
    min_width, width = len(trim_row(header)), len(header)
    width = max(min_width, min(width, max(map(len, data_rows))))
    split_rows = partial(split_regular_rows, text, separator, first_line)
    types = infer_types(layout.names, data_rows, options)
    columns = split_rows(types)
    if not columns and pa.float64() in types:
        columns = split_rows([pa.string()] * len(types))
    if not columns or len(columns) < min_width or any(extra.sample for extra in columns[width:]):
        columns = split_irregular_rows(text, separator, first_line, min_width, width)
    for column, name in zip(columns, layout.names, strict=False):
        column.header = name
    # Where commas separate unquoted numbers, the decimal mark cannot be a comma.
    is_plain = separator == "," and not QUOTED_NUMBER.search("".join(lines))
    return Table(
        columns[:width],
        layout.label_rows,
        decimal_mark=None if all(column.is_text for column in columns) else ".",
        prefers_point=is_plain or (separator == "\t" and "<CLOSE>" in layout.names),  # MetaTrader
    )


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


def infer_types(names: Row, rows: Sequence[Row], options: Options) -> list[pa.DataType]:
    """Return float64 for plain decimals and volumes, which Arrow parses as it splits rows."""
    pairs = zip(pad_row(names, len(rows[0])), rows[0], strict=True)
    is_decimal = [
        (index > 0 and bool(PLAIN_DECIMAL.fullmatch(cell)) and get_role(name) not in TEXT_ROLES)
        or (len(cell) > 3 and cell.isdigit() and get_role(name) == "volume")
        for index, (name, cell) in enumerate(pairs)
    ]
    cells = (cell for row in rows for cell in compress(row, is_decimal))
    has_point = options.decimal != "," and "." in map(find_required_mark, cells)
    return [pa.float64() if has_point and x else pa.string() for x in is_decimal]


def split_regular_rows(
    text: bytes, separator: str, first_line: int, types: Sequence[pa.DataType]
) -> list[Column] | None:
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
    if table.num_rows != len(lines):
        return None
    return [Column("", x if x.type == pa.string() else np.asarray(x), lines) for x in table.columns]


def count_byte(text: bytes, character: str) -> int:
    """Return `text.count(character)`, several times as fast."""
    codes = np.frombuffer(text, np.uint8)
    blocks = (codes[start : start + BLOCK_SIZE] for start in range(0, len(codes), BLOCK_SIZE))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def split_irregular_rows(
    text: bytes, separator: str, first_line: int, min_width: int, width: int
) -> list[Column]:
    """Split rows among which are blank lines, notes, or cells that span lines."""
    lines = array("q")
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = iterate_rows(text, separator, first_line, min_width, width)
    for batch in batched(rows, max(100, BLOCK_SIZE // width // 16), strict=False):
        batch_lines, batch_rows = zip(*batch, strict=True)
        lines.extend(batch_lines)
        for column, values in zip(chunks, zip(*batch_rows, strict=True), strict=True):
            column.append(pa.array([value or None for value in values], pa.string()))
    return [Column("", pa.chunked_array(column, pa.string()), lines) for column in chunks]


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
