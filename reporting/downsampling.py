"""Reducing many bars to few. Every bar that remains is a real one, and no extreme is lost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.reporting.model import Layer

type IndexArray = NDArray[np.intp]


def get_arrays(layer: Layer) -> dict[str, FloatArray]:
    """Return the layer's fields that have a value for each bar, by name."""
    return {name: value for name, value in vars(layer).items() if isinstance(value, np.ndarray)}


def select_bars[L: Layer](layer: L, bars: slice | IndexArray) -> L:
    """Return `layer` on `bars` alone. Infinite values, which cannot be drawn, become NaN."""
    arrays = {name: _replace_infinities(values[bars]) for name, values in get_arrays(layer).items()}
    return replace(layer, **arrays)  # type: ignore[arg-type]


def compute_step(count: int, max_count: int) -> int:
    """Return the smallest step that takes at most `max_count` of `count` items."""
    return max(1, -(-count // max_count))


def find_extreme_bars(arrays: Sequence[FloatArray], max_count: int) -> IndexArray:
    """Return the indexes of about `max_count` bars or fewer, in order.

    The bars are split into equal buckets. The result has each array's minimum and maximum in each
    bucket, and the first and the last bar.
    """
    bar_count = len(arrays[0])
    if bar_count <= max_count:
        return np.arange(bar_count)
    indexes = [np.array([0, bar_count - 1])]
    for values in arrays:
        buckets = split_into_buckets(values, max(1, max_count // (2 * len(arrays))))
        starts = np.arange(0, bar_count, buckets.shape[1])
        for function in (np.fmin, np.fmax):  # These skip NaN, unlike argmin and argmax.
            is_extreme = buckets == function.reduce(buckets, axis=1, keepdims=True)
            indexes.append(starts + is_extreme.argmax(axis=1))
    return np.unique(np.concatenate(indexes))


def split_into_buckets(values: FloatArray, max_count: int) -> FloatArray:
    """Return at most `max_count` rows of `values`. The last is padded with the last value."""
    step = compute_step(len(values), max_count)
    return np.pad(values, (0, -len(values) % step), mode="edge").reshape(-1, step)


def _replace_infinities(values: FloatArray) -> FloatArray:
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values
