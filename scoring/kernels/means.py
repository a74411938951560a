"""The mean of a moving window, without its NaN values.

A window is split into up to five equal parts, which are added element by element, and the result
is split again. Nothing is subtracted, so no rounding error outlasts its window. The order of the
additions depends only on the length, so equal windows have equal means, to the bit.

Neighbouring windows share their partial sums. They are processed a tile at a time, so that the
workspace stays in the CPU cache and every loop vectorizes.
"""

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_inline, compile_kernel

MIN_TILE_SIZE = 256  # The fewest windows in a full tile.
FLAGS, VALUES, SPARE, REMAINDERS, COUNTS, ROW_COUNT = range(6)  # The rows of a workspace.


@compile_inline
def get_tile_size(window_count: int, length: int) -> int:
    """Return the number of windows in a tile. Neighbouring tiles share `length - 1` bars."""
    return min(window_count, MIN_TILE_SIZE + length // 4 * 16)


@compile_inline
def get_workspace_shape(window_count: int, length: int) -> tuple[int, int]:
    row_size = get_tile_size(window_count, length) + length
    return ROW_COUNT, row_size + -row_size % 8  # Each row is a whole number of cache lines.


@compile_inline
def _sum_terms(values: FloatArray, index: int, stride: int, count: int) -> float:
    """Sum `count` values, 1 to 5. The compiler moves these branches out of the caller's loop."""
    total: float = values[index]
    if count > 1:
        total += values[np.uint64(index + stride)]
        if count > 2:
            total += values[np.uint64(index + 2 * stride)]
            if count > 3:
                total += values[np.uint64(index + 3 * stride)]
                if count > 4:
                    total += values[np.uint64(index + 4 * stride)]
    return total


@compile_inline
def _add_parts(sums: FloatArray, values: FloatArray, part_size: int, part_count: int) -> None:
    """Written in `_sum_windows`, this loop compiles to code that is half as fast."""
    for i in range(len(sums)):
        sums[i] = _sum_terms(values, i, part_size, part_count)


@compile_inline
def _sum_windows(
    results: FloatArray, workspace: FloatArray, row: int, length: int, divisor: float
) -> None:
    """Write `workspace[row, i : i + length].sum() / divisor` to `results[i]`. Overwrites `row`."""
    values, spare, remainders = workspace[row], workspace[SPARE], workspace[REMAINDERS]
    for i in range(len(results)):
        remainders[i] = 0.0
    while length > 5:
        part_count = 5  # Each element of the remainder costs a pass, so the fewest are left.
        for count in range(4, 1, -1):
            if length % count < length % part_count:
                part_count = count
        for index in range(length - length % part_count, length):
            last = values[index:]
            for i in range(len(results)):
                remainders[i] += last[i]
        length //= part_count
        _add_parts(spare[: len(results) + length - 1], values, length, part_count)
        values, spare = spare, values
    for i in range(len(results)):
        results[i] = (remainders[i] + _sum_terms(values, i, 1, length)) / divisor


@compile_inline
def write_means(means: FloatArray, workspace: FloatArray, length: int, has_nan: bool) -> None:
    """Write the means of one tile, whose values are in the `VALUES` row of `workspace`."""
    values, flags, counts = workspace[VALUES], workspace[FLAGS], workspace[COUNTS][: len(means)]
    if has_nan:
        for i in range(len(means) + length - 1):
            is_present = values[i] == values[i]
            flags[i], values[i] = is_present, values[i] if is_present else 0.0
    # One call in a loop compiles faster than two calls.
    for row in range(FLAGS if has_nan else VALUES, VALUES + 1):
        sums = means if row == VALUES else counts
        _sum_windows(sums, workspace, row, length, 1.0 if has_nan else length)
    if has_nan:
        for i in range(len(means)):
            means[i] /= counts[i]


@compile_inline
def _load_and_average(
    means: FloatArray, values: FloatArray, workspace: FloatArray, length: int
) -> None:
    row, nan_count = workspace[VALUES], 0
    for i in range(len(means) + length - 1):
        row[i] = values[i]
        nan_count += values[i] != values[i]
    write_means(means, workspace, length, nan_count > 0)


@compile_kernel
def fill_means(means: FloatArray, values: FloatArray, length: int) -> None:
    """Write the mean of `values[i : i + length]` to `means[i]`."""
    workspace = np.empty(get_workspace_shape(len(means), length))
    tile_size = get_tile_size(len(means), length)
    for start in range(0, len(means), tile_size):
        _load_and_average(means[start : start + tile_size], values[start:], workspace, length)


@compile_kernel
def update_mean(values: FloatArray, end: int, value: float, length: int) -> float:
    """Store `value` at `values[end - 1]`, and return the mean of the window that ends there."""
    values[end - 1] = value
    if end < length:
        return np.nan
    workspace = np.empty(get_workspace_shape(1, length))
    means = workspace[COUNTS][1:2]  # One window uses only the row's first count.
    _load_and_average(means, values[end - length :], workspace, length)
    mean: float = means[0]
    return mean
