"""Sums over the bars that follow each range of a rank, and the average true range.

`ranges` has each bar's range, or -1 for a bar that does not count. The first bar counts, `length`
bars follow every bar that counts, and `close` is positive.
"""

from math import nan, sqrt

import numpy as np
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_inline, compile_kernel

RANGE_COUNT = 5


@compile_kernel
def fill_relative_atr(
    output: FloatArray, high: FloatArray, low: FloatArray, close: FloatArray, length: int
) -> None:
    """Write Wilder's ATR over the close. It starts from the mean of `length` true ranges."""
    average = 0.0
    output[:length] = nan
    for i in range(1, len(close)):
        top, bottom = max(close[i], close[i - 1]), min(close[i], close[i - 1])
        top = high[i] if top < high[i] < np.inf else top
        bottom = low[i] if 0 < low[i] < bottom else bottom
        average += (top - bottom - average) / min(i, length)
        if i >= length:
            output[i] = average / close[i]


@compile_inline
def _compute_return(close: FloatArray, index: int) -> float:
    """Return the change from bar `index` to the next."""
    return float(close[index + 1] / close[index] - 1)


@compile_kernel
def sum_outcomes(
    sums: FloatArray, ranges: NDArray[np.int8], close: FloatArray, length: int
) -> None:
    """Add to `sums`, which has a column per range and seven rows.

    The first three are the count of bars, and the sums of their volatilities and of their returns.
    The others are a statistic and its variance for the volatility, and then for the return.

    Outcomes overlap, but single returns do not. So the difference between a range's mean outcome
    and the rest's is rewritten as a sum of single returns, each weighted by the windows that
    contain it. The terms give Hodrick's (1992) standard error.
    """
    return_count = len(close) - 1
    leading_sum = trailing_sum = root_total = return_total = 0.0
    for i in range(return_count):
        change = _compute_return(close, i)
        # The square root makes the sizes of heavy-tailed returns nearly normal.
        root_total += sqrt(abs(change))
        return_total += change
        leading_sum += change * change
        start = i + 1 - length
        if start >= 0:
            column = ranges[start]
            if column >= 0:
                sums[0, column] += 1
                sums[1, column] += sqrt((leading_sum - trailing_sum) / length)
                sums[2, column] += close[i + 1] / close[start] - 1
            trailing_sum += _compute_return(close, start) ** 2

    shares, window_counts = np.empty(RANGE_COUNT), np.zeros(RANGE_COUNT)
    total_count = window_total = 0.0
    for column in range(RANGE_COUNT):
        total_count += sums[0, column]
    for column in range(RANGE_COUNT):
        shares[column] = sums[0, column] / total_count
    for i in range(return_count):
        for index, step in ((i, 1), (i - length, -1)):
            if index >= 0 and ranges[index] >= 0:
                window_counts[ranges[index]] += step
                window_total += step
        change = _compute_return(close, i)
        root_deviation = sqrt(abs(change)) - root_total / return_count
        return_deviation = change - return_total / return_count
        for column in range(RANGE_COUNT):
            weight = window_counts[column] - shares[column] * window_total
            sums[3, column] += weight * root_deviation
            sums[4, column] += (weight * root_deviation) ** 2
            sums[5, column] += weight * return_deviation
            sums[6, column] += (weight * return_deviation) ** 2
