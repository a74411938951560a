"""The tables in a file, whose format is known by its first bytes."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
lazy import pyarrow.parquet as pq

from btpinball.core.errors import FileFormatError
from btpinball.core.read_options import Options
from btpinball.core.table import Table, convert_frame_to_table
from btpinball.core.times import remove_zone
from btpinball.data.parsing.delimited import load_text
from btpinball.data.parsing.files import ZIP_SIGNATURE, check_cell_count, check_width, read_bytes
lazy from btpinball.data.parsing.workbook import find_sheets

PARQUET_SIGNATURE = b"PAR1"
MAX_PARQUET_CELLS = 400_000_000
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def find_tables(path: Path, options: Options) -> dict[str, Callable[[], Table]]:
    """Map each sheet's name to a function that loads it. Other formats have one table, named ""."""
    content = read_bytes(path)
    if content.startswith(ZIP_SIGNATURE):
        return find_sheets(content, options)
    if content.startswith(XLS_SIGNATURE):
        raise FileFormatError(
            "the file is an XLS workbook, or has a password: save it as plain XLSX"
        )
    is_parquet = content.startswith(PARQUET_SIGNATURE)
    table = load_parquet(content) if is_parquet else load_text(content, options)
    return {"": lambda: table}


def load_parquet(content: bytes) -> Table:
    try:
        with pq.ParquetFile(pa.BufferReader(content)) as file:
            check_width(file.metadata.num_columns)
            check_cell_count(file.metadata.num_rows * file.metadata.num_columns, MAX_PARQUET_CELLS)
            frame = file.read().to_pandas(split_blocks=True, date_as_object=False)
    except FileFormatError, MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise FileFormatError(f"invalid Parquet file ({error}): save it again") from None
    if frame.empty:
        raise FileFormatError("the file has no rows")
    table = convert_frame_to_table(frame)
    for column in table.columns:
        column.lines = range(1, len(frame) + 1)
        if isinstance(times := column.source, pd.DatetimeIndex):  # dates have no zone in any file
            column.source = (remove_zone(times) if times.is_normalized else times).as_unit("us")
    return table
