"""The rank of a value among the last `history` present values, itself included."""

from math import nan
from typing import overload

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray, Labelled, Unlabelled, apply_to_series, is_float_vector
from btpinball.core.validation import check_count
from btpinball.scoring.windows import RingBuffer, compute_over_windows
lazy from btpinball.scoring.kernels.rank import compute_rank, fill_ranks

DEFAULT_HISTORY = 250  # This is about a year of daily bars.
LOW_RANK, HIGH_RANK = 0.2, 0.8  # A rank between these is ordinary.
EXTREME_RANK = 0.9  # A rank above this, or below its complement, is unusual.
MAX_COUNTED_HISTORY = 4_000  # For a longer history, pandas' skip list is faster than counting.
RANK_GUIDES = (LOW_RANK, 0.5, HIGH_RANK)


@overload
def rolling_rank[T: Labelled](values: T, history: int = ...) -> T: ...
@overload
def rolling_rank(values: Unlabelled, history: int = ...) -> FloatArray: ...
def rolling_rank(values: Unlabelled | Labelled, history: int = DEFAULT_HISTORY) -> object:
    """Rank each value among the last `history`: the line of `LossRank`, without cerebro.

    The rank is (count below + half the count equal) / `history`, so a flat line ranks 0.5. An
    missing value gives NaN, and is not counted.

    Parameters
    ----------
    values : list, array, column or frame
        One series, oldest first, or a column per series, from NumPy, pandas, Polars or Arrow.
    history : int
        The number of values in the window, the ranked one included.

    Returns
    -------
    array, column or frame
        Ranks between 0 and 1, with the type and labels of `values`. A list gives an array.

    Raises
    ------
    ParameterError
        If `history` is not a positive integer.
    DataError
        If the rows are not in time order, or hold several series.
    TypeError
        If `values` is a single number, or does not hold numbers.

    Examples
    --------
    >>> rolling_rank([3, 1, 2, 5, 5], history=4)
    array([  nan,   nan,   nan, 0.875, 0.75 ])
    """
    calculation = RollingRank(history)
    if is_float_vector(values):
        return calculation.whole(values)[0]
    return apply_to_series(calculation.whole, "rank", {"values": values})


class RollingRank:
    """The `Calculation` of the rank."""

    def __init__(self, history: int) -> None:
        self.warmup = self.history = check_count("history", history)
        self._window = RingBuffer(self.history)

    def whole(self, values: FloatArray) -> tuple[FloatArray]:
        return (compute_over_windows(self._fill, values, self.history, 1)[0],)

    def _fill(self, lines: FloatArray, values: FloatArray) -> None:
        ranks = lines[0, self.history - 1 - len(values) :]
        if self.history <= MAX_COUNTED_HISTORY:
            fill_ranks(ranks, values, self.history)
        else:  # pandas treats infinity as missing, so it is replaced by the largest float.
            positions = pd.Series(np.nan_to_num(values)).rolling(self.history).rank()
            ranks[:] = (positions.to_numpy()[self.history - 1 :] - 0.5) / self.history

    def step(self, new_bar: bool, value: float) -> tuple[float]:
        replaced = self._window.step(new_bar, value)
        if replaced != replaced:
            return (nan,)
        return (compute_rank(self._window.values, float(value)),)
