"""The volatility and the return that followed each range of a rank, and tests of them."""

from collections.abc import Mapping
from math import erfc, nan

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels import outcomes as kernels
from btpinball.scoring.kernels.compilation import prepare_input
from btpinball.scoring.kernels.outcomes import RANGE_COUNT
from btpinball.scoring.rank import HIGH_RANK, LOW_RANK

RANGE_LABELS = ("0-20%", "20-40%", "40-60%", "60-80%", "80-100%")
COLUMNS = ("count", "volatility", "volatility_p", "return", "return_p", "is_current")
# A range is tested if it and the others each have this many bars, and this many times `length`.
MIN_TESTED_BARS, MIN_TESTED_LENGTHS = 30, 3


def compute_relative_atr(
    high: FloatArray, low: FloatArray, close: FloatArray, length: int
) -> FloatArray:
    """Return Wilder's average true range over the close. The closes stand in for a missing end."""
    output = np.empty(len(close))
    high, low, close = map(prepare_input, (high, low, close))
    kernels.fill_relative_atr(output, high, low, close, length)
    return output


def tabulate_outcomes(
    close: FloatArray, ranks: Mapping[str, FloatArray], length: int
) -> pd.DataFrame:
    """Return a row per range of rank, with `COLUMNS` for each prefix and line in `ranks`.

    `close` is positive. A bar counts if every line has a rank and `length` more bars follow it.
    """
    is_skipped = np.logical_or.reduce([np.isnan(line) for line in ranks.values()])
    is_skipped[-length:] = True
    first = np.append(is_skipped, False).argmin()
    tables = []
    for prefix, line in ranks.items():
        is_above = [line >= LOW_RANK, line >= 0.4, line > 0.6, line > HIGH_RANK]
        ranges = np.sum(is_above, axis=0, dtype=np.int8)
        is_current = np.isin(range(RANGE_COUNT), ranges[-1:][line[-1:] >= 0])
        ranges[is_skipped] = -1
        sums = np.zeros((7, RANGE_COUNT))
        kernels.sum_outcomes(sums, ranges[first:], prepare_input(close[first:]), length)
        counts = sums[0].astype(int)
        volatilities, returns = sums[1:3] / np.where(counts, counts, nan)
        min_count = max(MIN_TESTED_BARS, MIN_TESTED_LENGTHS * length)
        is_tested = np.minimum(counts, counts.sum() - counts) >= min_count
        # Bonferroni's correction covers every range of every line.
        volatility_p, return_p = (
            np.where(is_tested, _compute_p_values(*x) * RANGE_COUNT * len(ranks), nan).clip(0, 1)
            for x in (sums[3:5], sums[5:7])
        )
        columns = counts, volatilities, volatility_p, returns, return_p, is_current
        names = [prefix + name for name in COLUMNS]
        tables.append(pd.DataFrame(dict(zip(names, columns, strict=True)), RANGE_LABELS))
    return pd.concat(tables, axis="columns").rename_axis("rank")


def _compute_p_values(statistics: FloatArray, variances: FloatArray) -> FloatArray:
    scores = np.abs(statistics) / np.sqrt(2 * np.where(variances, variances, np.inf))
    return np.array(list(map(erfc, scores)))
