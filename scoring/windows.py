"""Windows of the last `history` present values: an absent value is not counted, and gives NaN."""

from collections.abc import Callable
from math import nan

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.scoring.warmup import count_leading_nans
lazy from btpinball.scoring.kernels.compilation import prepare_input


def compute_over_windows(
    fill: Callable[[FloatArray, FloatArray], None],
    values: FloatArray,
    history: int,
    line_count: int,
) -> FloatArray:
    """Return a row per line, with the result for each full window on its last bar.

    `fill(lines, present_values)` writes one column per full window, at the end of `lines`.
    """
    lines = np.empty((line_count, len(values)))
    is_absent = np.isnan(values)
    absent_count = np.count_nonzero(is_absent)
    first = absent_count + history - 1
    if first < len(values):
        if absent_count == count_leading_nans(values):
            fill(lines, prepare_input(values[absent_count:]))
        else:
            indexes = np.flatnonzero(~is_absent)
            fill(lines, prepare_input(values[indexes]))
            results = lines[:, first:]
            lines = np.full_like(lines, nan)
            lines[:, indexes[history - 1 :]] = results
            return lines
    lines[:, :first] = nan
    return lines


class RingBuffer:
    """The window of the current bar, in no particular order. `values` is empty until it is full."""

    def __init__(self, history: int) -> None:
        self.values: FloatArray = np.empty(0)
        self._history = history
        self._first_values: list[float] = []  # `history` may be more bars than fit in memory
        self._index = 0
        self._is_present = False

    def step(self, new_bar: bool, value: float) -> float:
        """Store `value`, and return the value that it replaces, or NaN if the bar has no window.

        The value that first fills the window replaces itself.
        """
        if new_bar and self._is_present:
            self._index = (self._index + 1) % self._history
        self._is_present = value == value
        if not self._is_present:
            return nan  # the next present value overwrites any earlier revision of this bar
        if not len(self.values):
            self._first_values[self._index :] = [value]
            if len(self._first_values) < self._history:
                return nan
            self.values, self._first_values = np.array(self._first_values, float), []
        replaced: float = self.values.item(self._index)
        self.values[self._index] = value
        return replaced
