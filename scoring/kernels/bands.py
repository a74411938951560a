"""The quantiles of a moving window that is kept in ascending order. No value is NaN.

Indexes are unsigned where that spares Numba's test for a negative one.
"""

from numpy import uint64

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_inline, compile_kernel


@compile_inline
def _count_below(window: FloatArray, old: float, new: float) -> tuple[int, int]:
    """Return the number of values below `old` and below `new`, by binary search.

    Steps that are powers of two compile without branches, which halves the time.
    """
    top_bit = 0
    while len(window) >> (top_bit + 1):
        top_bit += 1
    first_step = len(window) + 1 - (1 << top_bit)
    below_old = first_step * (window[first_step - 1] < old)
    below_new = first_step * (window[first_step - 1] < new)
    for bit in range(top_bit - 1, -1, -1):
        below_old += (window[uint64(below_old + (1 << bit) - 1)] < old) << bit
        below_new += (window[uint64(below_new + (1 << bit) - 1)] < new) << bit
    return below_old, below_new


@compile_inline
def _replace_value(window: FloatArray, old: float, new: float) -> None:
    source, destination = _count_below(window, old, new)
    if old < new:
        moved = window[source:destination]
        for i in range(len(moved) - 1):
            moved[i] = moved[i + 1]
        moved[-1] = new
    else:
        moved = window[destination : source + 1]
        for i in range(len(moved) - 1, 0, -1):
            moved[uint64(i)] = moved[uint64(i - 1)]
        moved[0] = new


@compile_inline
def _interpolate_quantile(window: FloatArray, quantile: float) -> float:
    position = quantile * (len(window) - 1)
    index = int(position)
    low: float = window[index]
    # Interpolating between two infinities would give NaN.
    if position == index or window[index + 1] == low:
        return low
    high: float = window[index + 1]
    return low + (high - low) * (position - index)


@compile_kernel
def update_quantiles(
    results: FloatArray, window: FloatArray, old: float, new: float, quantiles: FloatArray
) -> None:
    """Replace `old` with `new` in `window`, and write its `quantiles` to `results`."""
    _replace_value(window, old, new)
    for row in range(len(quantiles)):
        results[row] = _interpolate_quantile(window, quantiles[row])


@compile_kernel
def fill_quantiles(
    results: FloatArray, window: FloatArray, values: FloatArray, quantiles: FloatArray
) -> None:
    """Write a row per quantile, and a column per full window. `window` is the first one, sorted."""
    offset = results.shape[1] - len(values)  # `results` and `values` end on the same bar.
    for end in range(len(window) - 1, len(values)):
        if end >= len(window):
            _replace_value(window, values[end - len(window)], values[end])
        for row in range(len(quantiles)):
            results[row, offset + end] = _interpolate_quantile(window, quantiles[row])
