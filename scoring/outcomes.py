"""The volatility and the return that followed each range of a rank, and tests of them."""

from collections.abc import Mapping
from math import erfc, nan, sqrt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray, shift_values
from btpinball.scoring.rank import HIGH_RANK, LOW_RANK

RANGE_LABELS = ("0-20%", "20-40%", "40-60%", "60-80%", "80-100%")
RANGE_COUNT = len(RANGE_LABELS)
COLUMNS = ("count", "volatility", "volatility_p", "return", "return_p", "is_current")
# A range is tested if it and the others each have this many bars, and this many times `length`.
MIN_TESTED_BARS, MIN_TESTED_LENGTHS = 30, 3


def compute_atr(high: FloatArray, low: FloatArray, close: FloatArray, length: int) -> FloatArray:
    """Return Wilder's average true range, which starts from the mean of `length` true ranges."""
    previous = shift_values(close)
    top, bottom = np.maximum(close, previous), np.minimum(close, previous)
    ranges = np.fmax(high, top) - np.fmin(low, bottom)
    ranges[length : length + 1] = ranges[1 : length + 1].sum() / length
    ranges[:length] = nan
    return pd.Series(ranges).ewm(alpha=1 / length, adjust=False).mean().to_numpy()


def tabulate_outcomes(
    close: FloatArray, ranks: Mapping[str, FloatArray], length: int
) -> pd.DataFrame:
    """Return a row per range of rank, with `COLUMNS` for each prefix and line in `ranks`.

    `close` is positive. A bar counts if every line has a rank and `length` more bars follow it.
    """
    is_counted = ~np.isnan(list(ranks.values())).any(axis=0)
    is_counted[-length:] = False
    starts = np.flatnonzero(is_counted)
    returns = close[1:] / close[:-1] - 1  # Element t is the return from bar t to the next.
    square_sums = np.r_[0, np.square(returns).cumsum()]
    outcomes = {
        "volatility": np.sqrt((square_sums[starts + length] - square_sums[starts]) / length),
        "return": close[starts + length] / close[starts] - 1,
    }
    tables = []
    for prefix, line in ranks.items():
        is_above = [line >= LOW_RANK, line >= 0.4, line > 0.6, line > HIGH_RANK]
        range_indexes = np.sum(is_above, axis=0, dtype=np.int8)
        members = range_indexes[starts]
        counts = np.bincount(members, minlength=RANGE_COUNT)
        columns: dict[str, object] = {"count": counts}
        for name, values in outcomes.items():
            sums = np.bincount(members, values, RANGE_COUNT)
            columns[name] = sums / np.where(counts, counts, nan)
        p_values = _test_ranges(members, starts, returns, length)
        # Bonferroni's correction covers every range of every line.
        columns["volatility_p"], columns["return_p"] = (p_values * RANGE_COUNT * len(ranks)).clip(
            0, 1
        )
        columns["is_current"] = np.isin(range(RANGE_COUNT), range_indexes[-1:][line[-1:] >= 0])
        tables.append(pd.DataFrame(columns, RANGE_LABELS, COLUMNS).add_prefix(prefix))
    return pd.concat(tables, axis="columns").rename_axis("rank")


def _test_ranges(
    members: NDArray[np.int8], starts: NDArray[np.intp], returns: FloatArray, length: int
) -> FloatArray:
    """Test each range against the rest. Return a row of p-values for volatility, and for return.

    `members` is the range of each bar in `starts`. Outcomes overlap, but single returns do not. So
    a difference in mean outcomes is rewritten as a sum of single returns, each weighted by the
    windows that contain it. The terms give Hodrick's (1992) standard error.
    """
    p_values = np.full((2, RANGE_COUNT), nan)
    min_count = max(MIN_TESTED_BARS, MIN_TESTED_LENGTHS * length)
    if len(starts) < 2 * min_count:
        return p_values
    returns, starts = returns[starts[0] :], starts - starts[0]
    # The square root makes the sizes of heavy-tailed returns nearly normal.
    deviations = np.array([np.sqrt(np.abs(returns)), returns])
    deviations -= deviations.mean(axis=1, keepdims=True)
    squares, changes = np.square(deviations), np.zeros(len(returns))
    for index in range(RANGE_COUNT):
        count = np.count_nonzero(is_member := members == index)
        if min(count, len(starts) - count) >= min_count:
            changes[starts] = is_member - count / len(starts)
            weights = changes.cumsum()
            weights[length:] -= weights[:-length]
            sums, variances = deviations @ weights, squares @ np.square(weights)
            p_values[:, index] = [
                erfc(abs(total) / sqrt(2 * variance)) if variance else 1.0
                for total, variance in zip(sums, variances, strict=True)
            ]
    return p_values
