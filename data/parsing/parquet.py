"""The table in a Parquet file."""

import ast
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from btpinball.core.columns import match_roles
from btpinball.core.errors import FileFormatError
from btpinball.data.parsing.files import check_cell_count, check_width
from btpinball.data.parsing.table import Cells, Table

MAX_CELLS = 400_000_000


def load_parquet(source: Path | bytes) -> Table:
    try:
        with pq.ParquetFile(
            source if isinstance(source, Path) else pa.BufferReader(source)
        ) as file:
            check_width(file.metadata.num_columns)
            check_cell_count(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS)
            table = file.read()
        metadata = table.schema.pandas_metadata or {}
    except FileFormatError, MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise FileFormatError(f"invalid Parquet file ({error}): save it again") from None
    # pandas stores its index last, and each heading of several levels as the repr of a tuple.
    index_names = metadata.get("index_columns", [])
    level_count = len(metadata.get("column_indexes", [])) or 1
    pandas_types = {x.get("field_name"): x.get("numpy_type") for x in metadata.get("columns", [])}
    columns = sorted(
        (
            (name, convert_periods(array, str(pandas_types.get(name))))
            for name, array in zip(table.column_names, table.columns, strict=True)
            if not pa.types.is_nested(array.type)
        ),
        key=lambda column: column[0] not in index_names,
    )
    if not (columns and table.num_rows):
        raise FileFormatError("the file has no rows")
    levels = zip(*(split_levels(name, level_count) for name, _ in columns), strict=True)
    headings, *label_rows = sorted(levels, key=lambda level: -len(match_roles(level)))
    lines = range(1, table.num_rows + 1)
    return Table(headings, [Cells(simplify_type(x), lines) for _, x in columns], label_rows)


def split_levels(name: str, level_count: int) -> list[str]:
    if level_count > 1 and name.startswith("("):
        return [str(level).strip() for level in ast.literal_eval(name)]
    return ["" if name.startswith("__index_level_") else name.strip()] * level_count


def convert_periods(array: pa.ChunkedArray, pandas_type: str) -> pa.ChunkedArray:
    """Return the start of each period, which pandas stores as its ordinal, or else `array`."""
    if not pandas_type.startswith("period["):
        return array
    ordinals = array.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
    periods = pd.PeriodIndex.from_ordinals(ordinals, freq=pandas_type[len("period[") : -1])
    return pa.chunked_array([pa.array(periods.to_timestamp())])


def simplify_type(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast `array` to an integer, floating-point, timestamp or string type."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return simplify_type(array.cast(data_type.value_type))
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type):
        return array
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return array.cast(pa.timestamp("us", getattr(data_type, "tz", None)), safe=False)
    try:
        texts = array.cast(pa.string())
    except pa.ArrowException:  # binary data
        return pa.chunked_array([pa.nulls(len(array), pa.string())])
    # Arrow's own cast from decimal to float64 does not round to the nearest value.
    return texts.cast(pa.float64()) if pa.types.is_decimal(data_type) else texts
