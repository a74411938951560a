"""Users' lists, arrays, columns and frames as float arrays, and results in the input's type."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, Self, TypeGuard, TypeIs

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import narwhals as nw

from btpinball.core.errors import DataError
from btpinball.core.frames import (
    PANDAS_TYPES,
    RowLabels,
    check_row_labels,
    find_row_labels,
)
from btpinball.core.interchange import (
    convert_from_narwhals,
    create_column,
    unwrap_like,
    wrap_in_narwhals,
)

FloatArray = NDArray[np.float64]
_FLOAT = np.dtype(np.float64)

type Number = float | np.floating[Any] | np.integer[Any] | None
# Inputs whose result is a NumPy array.
type Unlabelled = NDArray[Any] | Sequence[Number] | Sequence[Sequence[Number]]


class Tensor(Protocol):
    """The part of `torch.Tensor` that the loss uses."""

    def new_tensor(self, data: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Self: ...


class SeriesLike(Protocol):
    """A column or a frame of pandas, Polars or Arrow."""

    def __len__(self) -> int: ...
    def equals(self, other: Any, /) -> bool: ...


class LazyFrame(Protocol):
    def collect(self) -> Any: ...


type Labelled = SeriesLike | LazyFrame
type ArrayInput = Number | Unlabelled | Labelled | Tensor


class ParsedInput:
    """An argument, converted and searched for labels once.

    Attributes
    ----------
    wrapped : the Narwhals object, if `original` is from Polars, Arrow or a similar library.
    table : `original` as a pandas object, if it is a frame or a pandas Series.
    values : the input without its date column, which becomes the index.
    """

    def __init__(self, original: object) -> None:
        self.original = original
        self.wrapped = wrap_in_narwhals(original)
        self.values = original if self.wrapped is None else convert_from_narwhals(self.wrapped)
        self.table = self.values if isinstance(self.values, PANDAS_TYPES) else None
        if isinstance(self.table, pd.DataFrame):
            times, columns = self.labels.times, self.labels.time_columns
            if columns and times is not None:
                self.values = self.table.drop(columns=self.table.columns[columns]).set_axis(times)

    @cached_property
    def labels(self) -> RowLabels:
        return RowLabels() if self.table is None else find_row_labels(self.table)


def parse_input(values: object) -> ParsedInput:
    return values if isinstance(values, ParsedInput) else ParsedInput(values)


def convert_to_floats(name: str, values: object) -> FloatArray:
    """Convert `values` to float64, with NaN for missing values. Float arrays are not copied.

    The date column of a frame is a label, and is omitted.
    """
    if type(values) is not np.ndarray:
        values = parse_input(values).values
    # np.asarray takes several times as long on a pandas object.
    array = values.to_numpy() if isinstance(values, PANDAS_TYPES) else np.asarray(values)
    if array.ndim > 2:
        raise DataError(f"{name} must have one or two dimensions, got {array.ndim}")
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(values.mask, np.nan, array)
    if array.dtype.kind == "O":
        array = np.where(pd.isna(array), np.nan, array)
    elif array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold numbers, got {array.dtype.name} values")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None


def check_labels(inputs: Mapping[str, object]) -> None:
    """Reject inputs whose labels differ, because their values are paired by position."""
    indexes, column_axes = {}, {}
    for name, parsed in zip(inputs, map(parse_input, inputs.values()), strict=True):
        if isinstance(parsed.values, PANDAS_TYPES):
            # The RangeIndex of a converted column or frame is not the user's.
            if parsed.wrapped is None or parsed.values is not parsed.table:
                indexes[name] = parsed.values.index
            if isinstance(parsed.values, pd.DataFrame):
                column_axes[name] = parsed.values.columns
    for description, axes in (("indexes", indexes), ("columns", column_axes)):
        for (first_name, expected), (name, labels) in pairwise(axes.items()):
            if not expected.equals(labels):
                raise DataError(
                    f"{first_name} and {name} have different {description} ({len(expected):,} and "
                    f"{len(labels):,} labels): align them with .align(), .reindex() or a join"
                )


def is_float_vector(values: object) -> TypeGuard[FloatArray]:
    """Recognise an input that can skip conversion, which on short series outweighs the loss."""
    return type(values) is np.ndarray and values.dtype is _FLOAT and values.ndim == 1


def align_inputs(inputs: Mapping[str, object]) -> list[FloatArray]:
    """Convert the named inputs to arrays of one shape. A scalar is broadcast to every bar."""
    parsed_inputs = {name: parse_input(values) for name, values in inputs.items()}
    check_labels(parsed_inputs)
    arrays = {name: convert_to_floats(name, parsed) for name, parsed in parsed_inputs.items()}
    shape = _get_common_shape(arrays)
    return [array if array.ndim else np.broadcast_to(array, shape) for array in arrays.values()]


def is_tensor(values: object) -> TypeIs[Tensor]:
    """Recognise a PyTorch tensor without importing torch."""
    return hasattr(type(values), "new_tensor")


def align_tensors(inputs: Mapping[str, object]) -> list[Any]:
    """Convert the named inputs, at least one of them a tensor, to float tensors."""
    tensors = {name: values * 1.0 for name, values in inputs.items() if is_tensor(values)}
    new_tensor = next(iter(tensors.values())).new_tensor
    for name in inputs.keys() - tensors.keys():
        tensors[name] = new_tensor(convert_to_floats(name, inputs[name]).copy())
    _get_common_shape(tensors)  # broadcasting (n,) against (n, 1) would score every pair of bars
    return [tensors[name] for name in inputs]


def _get_common_shape(arrays: Mapping[str, Any]) -> tuple[int, ...]:
    shapes = {name: tuple(array.shape) for name, array in arrays.items() if array.ndim}
    if len(set(shapes.values())) > 1:
        sizes = ", ".join(f"{name} has {' x '.join(map(str, s))}" for name, s in shapes.items())
        raise DataError(f"the inputs must have the same length and shape, but {sizes}")
    return next(iter(shapes.values()), ())


def restore_type(result: FloatArray, name: str, *inputs: object) -> Any:
    """Return `result` with the type and labels of the first input that is a column or a frame.

    A one-dimensional `result` becomes a column called `name`. A two-dimensional one replaces the
    value columns of that input.
    """
    for parsed in map(parse_input, inputs):
        if isinstance(parsed.table, pd.DataFrame) and result.ndim == 2:
            return _replace_value_columns(parsed, parsed.table, result)
        if parsed.wrapped is not None:
            return unwrap_like(create_column(name, result, parsed.wrapped), parsed.original)
        if parsed.table is not None:
            return pd.Series(result, parsed.table.index, name=name, copy=False)
    return result


def _replace_value_columns(parsed: ParsedInput, table: pd.DataFrame, result: FloatArray) -> object:
    time_columns = parsed.labels.time_columns
    names = table.columns.delete(time_columns) if time_columns else table.columns
    if (wrapped := parsed.wrapped) is not None and isinstance(wrapped, nw.DataFrame):
        columns = [create_column(*x, wrapped) for x in zip(names, result.T, strict=True)]
        return unwrap_like(wrapped.with_columns(columns), parsed.original)
    frame = pd.DataFrame(result, table.index, names, copy=False)
    for column in sorted(time_columns):
        frame.insert(column, table.columns[column], table.iloc[:, column])
    return frame


def create_frame_like(columns: Mapping[Hashable, FloatArray], original: object) -> Any:
    """Create a frame of the library of `original`, with a row for each of its rows.

    Polars and Arrow column names are `str(key)`. For any other input the result is a pandas
    DataFrame, with the index of `original` if it has one.
    """
    if (wrapped := wrap_in_narwhals(original)) is None:
        index = original.index if isinstance(original, PANDAS_TYPES) else None
        return pd.DataFrame(dict(columns), index, copy=False)
    created = {str(key): create_column(str(key), x, wrapped) for key, x in columns.items()}
    return unwrap_like(nw.from_dict(created), original)


def check_series(name: str, values: FloatArray) -> None:
    """Reject a scalar where a function needs a series."""
    if not values.ndim:
        raise TypeError(f"{name} must be a series of bars, got the single value {values}")


def apply_to_series(
    compute: Callable[..., tuple[FloatArray]], name: str, inputs: Mapping[str, object]
) -> object:
    """Apply `compute`, which reads earlier bars, to each series of the named inputs.

    The result has the inputs' type. If it is a column, it is called `name`.
    """
    parsed_inputs = {key: parse_input(values) for key, values in inputs.items()}
    for parsed in parsed_inputs.values():
        if parsed.table is not None:
            check_row_labels(parsed.labels, parsed.table.index)
    arrays = align_inputs(parsed_inputs)
    check_series(next(iter(inputs)), arrays[0])
    if arrays[0].ndim == 1:
        (result,) = compute(*arrays)
    else:
        result = np.empty(arrays[0].shape, order="F")
        for column in range(result.shape[1]):
            (result[:, column],) = compute(*(array[:, column] for array in arrays))
    return restore_type(result, name, *parsed_inputs.values())


def shift_values(values: FloatArray, bars: int = 1) -> FloatArray:
    """Shift `values` later by `bars`, filling the start with NaN."""
    return np.concatenate([np.full(min(bars, len(values)), np.nan), values])[: len(values)]
