"""The rank of a value in a window, by counting. No value is NaN.

Rounding to float32 preserves order, and doubles the comparisons per instruction. So a value whose
float32 key is unique in its window is ranked among the keys, with the same result.
"""

import numpy as np
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_inline, compile_kernel

SLOTS_PER_KEY = 64  # About one key in this many collides with another in the hash table.
HASH_MULTIPLIER = 2_654_435_761  # Knuth's multiplicative hash of 32 bits.

type Keys = NDArray[np.float32]


@compile_inline
def _compute_rank(window: FloatArray, value: float) -> float:
    """Return (count below `value` + half the count equal to it) / the size of `window`."""
    half_count = 0
    for i in range(len(window)):
        half_count += (window[i] < value) + (window[i] <= value)
    return half_count / (2 * len(window))


@compile_inline
def _count_keys_below(keys: Keys, key: float) -> int:
    count = np.int32(0)  # A counter as wide as a key keeps every vector lane in use.
    for i in range(len(keys)):
        count = np.int32(count + (keys[i] < key))
    return int(count)


@compile_inline
def _write_ranks(
    ranks: FloatArray, values: FloatArray, keys: Keys, last_indexes: NDArray[np.int64], history: int
) -> None:
    """`last_indexes` is a hash table of the index at which each key last occurred."""
    key_bits = keys.view(np.uint32)
    for end in range(len(values)):
        start = end + 1 - history
        slot = np.uint64((key_bits[end] * HASH_MULTIPLIER & 0xFFFFFFFF) * len(last_indexes) >> 32)
        is_unique, last_indexes[slot] = last_indexes[slot] < start, end
        if start < 0:
            continue
        if is_unique:
            ranks[start] = (_count_keys_below(keys[start:end], keys[end]) + 0.5) / history
        else:
            ranks[start] = _compute_rank(values[start : end + 1], values[end])


@compile_kernel
def compute_rank(window: FloatArray, value: float) -> float:
    return _compute_rank(window, value)


@compile_kernel
def fill_ranks(ranks: FloatArray, values: FloatArray, history: int) -> None:
    """Write the rank of the last value of each full window to `ranks`."""
    keys = np.empty(len(values), np.float32)
    for i in range(len(values)):
        keys[i] = np.float32(values[i]) + np.float32(0)  # The addition turns -0.0 into 0.0.
    _write_ranks(ranks, values, keys, np.full(SLOTS_PER_KEY * history, -1), history)
