"""The mean of a moving window, for whole arrays and bar by bar."""

from math import nan

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.validation import check_count
lazy from btpinball.scoring.kernels.compilation import prepare_input
lazy from btpinball.scoring.kernels.means import fill_means, update_mean

MIN_SPARE_CAPACITY = 256  # `step` can append this many bars before it reallocates.


class RollingMean:
    """The `Calculation` of the mean of the last `length` bars, without their NaN values."""

    def __init__(self, length: int) -> None:
        self.warmup = self.length = check_count("length", length)
        self._values = np.empty(0)
        self._end = 0  # The number of bars stored in `_values`.

    def whole(self, values: FloatArray) -> tuple[FloatArray]:
        means = np.empty(len(values))
        means[: self.length - 1] = nan
        if len(values) >= self.length:
            fill_means(means[self.length - 1 :], prepare_input(values), self.length)
        return (means,)

    def step(self, new_bar: bool, value: float) -> tuple[float]:
        if new_bar:
            if self._end == len(self._values):
                kept = self._values[-self.length :]
                self._values = np.concatenate([kept, np.empty(len(kept) + MIN_SPARE_CAPACITY)])
                self._end = len(kept)
            self._end += 1
        return (update_mean(self._values, self._end, float(value), self.length),)
