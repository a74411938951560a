"""Polars, Arrow and other frames, converted to pandas and back through Narwhals."""

from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import narwhals as nw

# Recognised without importing Narwhals.
_NATIVE_TYPES = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, list, tuple, float, int, type(None))

type NarwhalsObject = nw.DataFrame[Any] | nw.Series[Any]


def wrap_in_narwhals(values: object) -> NarwhalsObject | None:
    """Wrap a frame or a column of a library other than pandas. A lazy frame is collected."""
    if isinstance(values, _NATIVE_TYPES):
        return None
    if pyarrow := nw.dependencies.get_pyarrow():  # Narwhals takes only the chunked types
        if isinstance(values, pyarrow.Array):
            values = pyarrow.chunked_array([values])
        elif isinstance(values, pyarrow.RecordBatch):
            values = pyarrow.table(values)
    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        return wrapped.collect()
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def convert_column(column: nw.Series[Any]) -> pd.Series[Any]:
    """Convert a column to pandas, with no copy of its floats or its text."""
    values = (
        column.to_arrow().to_pandas()
        if column.dtype in (nw.String, nw.Datetime)
        else column.to_numpy()
    )
    return pd.Series(values, name=column.name, copy=False)


def convert_frame(frame: nw.DataFrame[Any]) -> pd.DataFrame:
    return pd.DataFrame({x.name: convert_column(x) for x in frame.iter_columns()}, copy=False)


def convert_from_narwhals(wrapped: NarwhalsObject) -> NDArray[Any] | pd.DataFrame:
    """Convert a frame to pandas, and a column, which has no labels, to NumPy."""
    return wrapped.to_numpy() if isinstance(wrapped, nw.Series) else convert_frame(wrapped)


def create_column(name: str, values: NDArray[Any], like: NarwhalsObject) -> nw.Series[Any]:
    """Create a column of the library of `like`, with null in place of NaN."""
    if like.implementation.is_polars():  # its fill_nan takes longer than a short series' loss
        native = nw.get_native_namespace(like).Series(name, values, nan_to_null=True)
        return cast("nw.Series[Any]", nw.from_native(native, series_only=True))
    column = nw.Series.from_numpy(name, values, backend=like.implementation)
    return column.fill_nan(None) if values.dtype.kind == "f" else column


def unwrap_like(wrapped: NarwhalsObject, original: object) -> object:
    """Undo `wrap_in_narwhals`: return the native object, unchunked or lazy if `original` is."""
    native = wrapped.to_native()
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(original, pyarrow.Array) and isinstance(wrapped, nw.Series):
        return native.combine_chunks()
    if pyarrow and isinstance(original, pyarrow.RecordBatch) and isinstance(wrapped, nw.DataFrame):
        columns = [column.combine_chunks() for column in native.columns]
        return pyarrow.record_batch(columns, native.schema)
    return native.lazy() if nw.dependencies.is_polars_lazyframe(original) else native
