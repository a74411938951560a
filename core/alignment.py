"""The as-of join: for each time, the latest value that was available by then."""

import numpy as np
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray


def count_available(source_times: FloatArray, target_times: FloatArray) -> NDArray[np.intp]:
    """Count the ascending `source_times` at or before each of `target_times`."""
    return source_times.searchsorted(target_times, side="right")


def join_as_of(
    values: FloatArray, source_times: FloatArray, target_times: FloatArray
) -> FloatArray:
    """Return the latest of `values` at or before each target time, or NaN before the first."""
    return np.concatenate([[np.nan], values])[count_available(source_times, target_times)]
