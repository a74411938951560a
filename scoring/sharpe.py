"""Whether a difference in Sharpe ratios is more than chance, for one pair of runs or a whole grid.

A bar's influence on the Sharpe ratio is summed over blocks of consecutive bars. The blocks absorb
serial dependence, and reduce a run to a bounded number of values.
"""

from dataclasses import dataclass
from math import isqrt, nan, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtr, stdtrit

from btpinball.core.arrays import FloatArray

MAX_BLOCK_COUNT = 250  # Of the blocks that do not overlap.
# Each bar is in this many blocks. With one, the p-value would depend on where the blocks start.
OVERLAP = 4
DRAW_COUNT = 4_000
SEED = 0
# A standard error below this is rounding: the two runs have proportional returns.
MIN_STANDARD_ERROR = 1e-12


@dataclass(frozen=True)
class SharpeEstimate:
    """A Sharpe ratio per bar, or the difference of two, and each block's influence on it."""

    value: float
    influences: FloatArray

    @classmethod
    def from_returns(cls, returns: FloatArray) -> Self | None:
        """Return None if `returns` are constant, or too few to fill the blocks."""
        count = len(returns)
        if count < OVERLAP**2 or not (deviation := float(returns.std(ddof=1))) > 0:
            return None
        mean = float(returns.mean())
        scores = (returns - mean) / deviation
        influences = scores - mean / deviation / 2 * (scores * scores - 1)
        part_count = OVERLAP * min(isqrt(count), MAX_BLOCK_COUNT)
        parts = np.add.reduceat(influences, np.arange(part_count) * count // part_count) / count
        blocks = np.convolve(np.append(parts, parts[: OVERLAP - 1]), np.ones(OVERLAP), "valid")
        return cls(mean / deviation, blocks - blocks.mean())

    def __sub__(self, other: SharpeEstimate) -> SharpeEstimate:
        """Subtract an estimate from the same bars."""
        return SharpeEstimate(self.value - other.value, self.influences - other.influences)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.influences) // OVERLAP - 1

    @property
    def standard_error(self) -> float:
        """NaN where there is no variation to test against."""
        degrees = self.degrees_of_freedom
        error = sqrt(float(self.influences.var()) * (degrees + 1) ** 2 / degrees)
        return error if error > MIN_STANDARD_ERROR else nan

    def compute_p_value(self) -> float:
        """Return the two-sided p-value for a true value of zero."""
        return 2 * float(stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))

    def compute_interval(self, level: float) -> tuple[float, float]:
        """Return the confidence interval that goes with a test at the significance `level`."""
        margin = float(stdtrit(self.degrees_of_freedom, 1 - level / 2)) * self.standard_error
        return self.value - margin, self.value + margin


class SelectionTest:
    """One-sided p-values for many differences, allowing for the choice of the largest.

    Every difference's blocks are multiplied by the same normal draws, which keeps the correlation
    between the differences. Only each draw's largest statistic is stored.
    """

    def __init__(self) -> None:
        self._statistics: list[float] = []
        self._maxima = np.full(DRAW_COUNT, -np.inf)
        self._draws: NDArray[np.float32] | None = None

    def add_difference(self, difference: SharpeEstimate | None) -> None:
        """Add the next difference. One that is None or has no variation gets a p-value of NaN."""
        if difference is None or np.isnan(error := difference.standard_error):
            self._statistics.append(nan)
            return
        if self._draws is None:
            generator, degrees = np.random.default_rng(SEED), difference.degrees_of_freedom
            shape = DRAW_COUNT, len(difference.influences)
            self._draws = generator.standard_normal(shape, np.float32)
            self._draws /= np.sqrt(generator.chisquare(degrees, (DRAW_COUNT, 1)) / degrees)
        weights = (difference.influences / np.linalg.norm(difference.influences)).astype(np.float32)
        # einsum starts no BLAS threads, which would compete with a sweep's workers.
        np.maximum(self._maxima, np.einsum("db,b->d", self._draws, weights), out=self._maxima)
        self._statistics.append(difference.value / error)

    def compute_p_values(self) -> FloatArray:
        """Return the p-value of each difference, in the order in which they were added."""
        statistics = np.array(self._statistics)
        exceeding_counts = DRAW_COUNT - np.sort(self._maxima).searchsorted(statistics)
        return np.where(np.isnan(statistics), nan, (exceeding_counts + 1) / (DRAW_COUNT + 1))
