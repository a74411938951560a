"""Moving windows: their warm-up, and windows of the last `history` values that are not NaN."""

from collections.abc import Callable
from math import nan

import numpy as np

from btpinball.core.arrays import FloatArray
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
    is_missing = np.isnan(values)
    missing_count = np.count_nonzero(is_missing)
    first = missing_count + history - 1
    if first < len(values):
        if not is_missing[missing_count:].any():
            fill(lines, prepare_input(values[missing_count:]))
        else:
            indexes = np.flatnonzero(~is_missing)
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
        self._first_values: list[float] = []  # `history` may exceed the available memory.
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
            return nan  # The next present value overwrites any earlier revision of this bar.
        if not len(self.values):
            self._first_values[self._index :] = [value]
            if len(self._first_values) < self._history:
                return nan
            self.values, self._first_values = np.array(self._first_values, float), []
        replaced: float = self.values.item(self._index)
        self.values[self._index] = value
        return replaced


class WarmupTracker:
    """Follows the warm-up of two inputs: the bars before both have had a value that is not NaN.

    `bar_count` is the number of bars since the warm-up, the current one included.
    """

    def __init__(self) -> None:
        self.bar_count = 0
        # The number of bars since each input's first value.
        self._previous_counts = self._counts = (0, 0)

    def step(self, new_bar: bool, actual: float, predicted: float) -> None:
        if new_bar:
            self._previous_counts = self._counts
        actual_count, predicted_count = self._previous_counts
        self._counts = (
            actual_count + 1 if actual_count or actual == actual else 0,
            predicted_count + 1 if predicted_count or predicted == predicted else 0,
        )
        self.bar_count = min(self._counts)
