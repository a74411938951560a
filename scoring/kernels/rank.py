"""The rank of a value in a window, by counting. No value is NaN."""

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_inline, compile_kernel


@compile_inline
def _compute_rank(window: FloatArray, value: float) -> float:
    """Return (count below `value` + half the count equal to it) / the size of `window`."""
    half_count = 0
    for i in range(len(window)):
        half_count += (window[i] < value) + (window[i] <= value)
    return half_count / (2 * len(window))


@compile_kernel
def compute_rank(window: FloatArray, value: float) -> float:
    return _compute_rank(window, value)


@compile_kernel
def fill_ranks(ranks: FloatArray, values: FloatArray, history: int) -> None:
    """Write the rank of the last value of each full window to `ranks`."""
    for start in range(len(ranks)):
        ranks[start] = _compute_rank(values[start : start + history], values[start + history - 1])
