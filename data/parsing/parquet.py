"""The table in a Parquet file, which is read as the frame that pandas saved."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from btpinball.core.errors import FileFormatError
from btpinball.core.table import Table, convert_frame_to_table
from btpinball.core.times import remove_zone
from btpinball.data.parsing.files import check_cell_count, check_width

MAX_CELLS = 400_000_000


def load_parquet(source: Path | bytes) -> Table:
    try:
        with pq.ParquetFile(
            source if isinstance(source, Path) else pa.BufferReader(source)
        ) as file:
            check_width(file.metadata.num_columns)
            check_cell_count(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS)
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
