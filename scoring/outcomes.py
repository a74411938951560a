"""The volatility and the return that followed each range of a rank, and tests of them."""

from collections.abc import Mapping
from math import erfc, nan, sqrt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray, shift_values
from btpinball.scoring.means import RollingMean
from btpinball.scoring.rank import HIGH_RANK, LOW_RANK

RANGE_LABELS = ("0-20%", "20-40%", "40-60%", "60-80%", "80-100%")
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
    returns = close / shift_values(close) - 1
    is_counted = ~np.isnan(list(ranks.values())).any(axis=0)
    is_counted[-length:] = False
    starts = np.flatnonzero(is_counted)
    outcomes = {
        "volatility": np.sqrt(RollingMean(length).whole(returns**2)[0][starts + length]),
        "return": close[starts + length] / close[starts] - 1,
    }
    # The square root makes the sizes of heavy-tailed returns nearly normal.
    increments = {"volatility": np.sqrt(np.abs(returns)), "return": returns}
    test_count = len(ranks) * len(RANGE_LABELS)
    min_count = max(MIN_TESTED_BARS, MIN_TESTED_LENGTHS * length)
    tables = []
    for prefix, line in ranks.items():
        range_indexes = np.sum(
            [line >= LOW_RANK, line >= 0.4, line > 0.6, line > HIGH_RANK], axis=0, dtype=np.int8
        )
        rows = []
        for index in range(len(RANGE_LABELS)):
            is_member = range_indexes[starts] == index
            count = int(np.count_nonzero(is_member))
            row: dict[str, float] = {"count": count}
            row |= {name: values[is_member].mean() for name, values in outcomes.items() if count}
            if min(count, len(starts) - count) >= min_count:
                weights = _compute_bar_weights(is_member, starts, len(close), length)
                for name, values in increments.items():
                    p_value = _compute_p_value(weights, values[starts[0] + 1 :])
                    row[f"{name}_p"] = min(test_count * p_value, 1.0)
            row["is_current"] = index in range_indexes[-1:][~np.isnan(line[-1:])]
            rows.append(row)
        tables.append(pd.DataFrame(rows, RANGE_LABELS, COLUMNS).add_prefix(prefix))
    return pd.concat(tables, axis="columns").rename_axis("rank")


def _compute_bar_weights(
    is_member: NDArray[np.bool_], starts: NDArray[np.intp], bar_count: int, length: int
) -> FloatArray:
    """Return the weight of each bar after `starts[0]` in a range's mean outcome minus the rest's.

    Outcomes overlap, but single bars do not. So the difference is rewritten as a sum over bars,
    each weighted by the windows that contain it. That is Hodrick's (1992) standard error.
    """
    changes = np.zeros(bar_count)
    changes[starts] = is_member - is_member.mean()
    changes[length:] -= changes[:-length]
    return changes[starts[0] : -1].cumsum()


def _compute_p_value(weights: FloatArray, values: FloatArray) -> float:
    """Return the two-sided p-value for `values` being unpredictable from `weights`."""
    terms = weights * (values - values.mean())
    variance = np.square(terms).sum()
    return erfc(abs(terms.sum()) / sqrt(2 * variance)) if variance else 1.0
