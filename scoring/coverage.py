"""The moving share of bars whose actual fell below the predicted."""

from math import nan

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.validation import check_count, check_fraction
from btpinball.scoring.means import RollingMean
from btpinball.scoring.windows import WarmupTracker
lazy from btpinball.scoring.kernels.compilation import prepare_pair
lazy from btpinball.scoring.kernels.loss import count_leading_nans, fill_below_flags, flag_below


class RollingCoverage:
    """The `Calculation` of the coverage. Missing bars are left out."""

    def __init__(self, length: int, quantile: float) -> None:
        self.warmup = self.length = check_count("length", length)
        self.quantile = check_fraction("quantile", quantile, inclusive=False)
        self._mean = RollingMean(self.length)
        self._tracker = WarmupTracker()

    def whole(self, actual: FloatArray, predicted: FloatArray) -> tuple[FloatArray]:
        flags = np.empty(len(actual))
        inputs = prepare_pair(actual, predicted)
        fill_below_flags(flags, *inputs)
        (coverage,) = self._mean.whole(flags)
        coverage[: max(map(count_leading_nans, inputs)) + self.warmup - 1] = nan
        return (coverage,)

    def step(self, new_bar: bool, actual: float, predicted: float) -> tuple[float]:
        if self._tracker.bar_count <= self.warmup:  # Later revisions cannot restart the warm-up.
            self._tracker.step(new_bar, actual, predicted)
        coverage = self._mean.step(new_bar, flag_below(actual, predicted))
        return coverage if self._tracker.bar_count >= self.warmup else (nan,)
