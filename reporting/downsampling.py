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
    step = compute_step(bar_count, max(1, max_count // (2 * len(arrays))))
    starts = np.arange(0, bar_count, step)
    indexes = [np.array([0, bar_count - 1])]
    for values in arrays:
        buckets = _split_into_buckets(values, step)
        for function in (np.fmin, np.fmax):  # These skip NaN, unlike argmin and argmax.
            is_extreme = buckets == function.reduce(buckets, axis=1, keepdims=True)
            indexes.append(starts + is_extreme.argmax(axis=1))
    return np.unique(np.concatenate(indexes))


def find_shaded_runs(
    values: FloatArray, max_count: int
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return the start, the stop and the opacity of each run of shaded bars.

    More than `max_count` runs are merged into buckets, whose opacity is their shaded fraction.
    """
    step, bar_count = 1, len(values)
    if np.count_nonzero(np.diff(values)) > 2 * max_count:
        step = compute_step(bar_count, max_count)
        values = _split_into_buckets(values, step).mean(axis=1)
    edges = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan))
    is_shaded = values[edges[:-1]] > 0
    starts, stops = edges[:-1][is_shaded], edges[1:][is_shaded]
    return starts * step, np.minimum(stops * step, bar_count), values[starts]


def _replace_infinities(values: FloatArray) -> FloatArray:
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def _split_into_buckets(values: FloatArray, step: int) -> FloatArray:
    """Return rows of `step` values. The last row is padded with the last value."""
    return np.pad(values, (0, -len(values) % step), mode="edge").reshape(-1, step)
