"""Tests of coverage, clustering and expected shortfall. Each array has an element per test.

Each statistic is divided by the design effect (Rao and Scott), and its p-value comes from the t
distribution with the degrees of freedom of that estimate.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betainc, gammainc, ndtr, ndtri, stdtr, xlogy

from btpinball.core.arrays import FloatArray
from btpinball.scoring.codes import Mask
from btpinball.scoring.evaluation.dependence import MIN_MEASURED_BLOCK_COUNT, Dependence
from btpinball.scoring.significance import SIGNIFICANCE_LEVEL
lazy from btpinball.scoring.kernels.evaluation import HISTORY_COUNT

# With fewer independent breaches, expected or observed, a test gives no p-value.
MIN_BREACH_COUNT = 5
# Kupiec's approximation exceeds its error rate with fewer rows or, if they are dependent, with
# fewer independent breaches expected. The exact test then replaces it.
MIN_KUPIEC_ROW_COUNT, MIN_KUPIEC_BREACH_COUNT = 25, 10
# The standard deviation of the logarithm of the volatility that all series share in one block.
COMMON_VOLATILITY_SHIFT = 0.3
# A forecast is on target only if the test would reject this multiple of the odds of a breach.
MAX_UNDETECTED_ODDS_RATIO = 4
# The least mean square over squared mean of an excess. A total above its expectation gets that of
# an exponential tail. One below it may lack a rare large loss, and gets that of a Pareto tail.
EXPONENTIAL_DISPERSION, PARETO_DISPERSION = 2, 2.5


def _compute_p(z_scores: FloatArray, degrees: FloatArray) -> FloatArray:
    return np.asarray(2 * stdtr(degrees, -np.abs(z_scores)))


@np.errstate(all="ignore")
def _compute_shift_p(scales: FloatArray, block_count: FloatArray) -> FloatArray:
    """Return the chance that common volatility alone is as far as `scales` from its usual level."""
    z_scores = np.abs(np.log(scales)) * np.sqrt(block_count) / COMMON_VOLATILITY_SHIFT
    return np.asarray(np.nan_to_num(2 * ndtr(-z_scores)))  # no scale explains a median's miss


def _has_enough_breaches(breach_count: FloatArray, dependence: Dependence) -> Mask:
    is_enough = breach_count / dependence.design_effect >= MIN_BREACH_COUNT - 1e-9
    return is_enough & ~np.isnan(dependence.degrees)


def _compute_log_likelihood(
    hits: FloatArray, trials: FloatArray, rate: FloatArray | None = None
) -> FloatArray:
    """Return the binomial log likelihood at `rate`, which defaults to the observed rate."""
    rate = hits / np.maximum(trials, 1) if rate is None else rate
    return np.asarray(xlogy(hits, rate) + xlogy(trials - hits, 1 - rate))


@dataclass(frozen=True)
class CoverageTest:
    """The test that `hits` of `row_count` rows are breaches at the nominal `rate`."""

    hits: FloatArray
    row_count: FloatArray
    rate: FloatArray
    dependence: Dependence

    def compute_kupiec_p(self) -> FloatArray:
        """Return the p-value of Kupiec's likelihood ratio."""
        hits, row_count, effect = self.hits, self.row_count, self.dependence.design_effect
        log_ratio = _compute_log_likelihood(hits, row_count)
        log_ratio -= _compute_log_likelihood(hits, row_count, self.rate)
        z_scores = np.sqrt(np.maximum(2 * log_ratio, 0) / effect)
        has_few_breaches = row_count * self.rate / effect < MIN_KUPIEC_BREACH_COUNT
        if (is_short := (row_count < MIN_KUPIEC_ROW_COUNT) | (effect > 1) & has_few_breaches).any():
            z_scores = np.where(is_short, self._compute_binomial_z_scores(hits), z_scores)
        return self._convert_to_p(z_scores, hits)

    def compute_binomial_p(self, hits: FloatArray) -> FloatArray:
        """Return the p-value of the exact binomial test, had there been `hits` breaches."""
        return self._convert_to_p(self._compute_binomial_z_scores(hits), hits)

    def find_accepted_counts(self, level: FloatArray | float) -> FloatArray:
        """Return the least and the greatest number of breaches that pass the test at `level`."""
        expected = self.row_count * self.rate
        accepted = np.array([np.ceil(expected), np.floor(expected)])
        rejected = np.array([np.full(len(expected), -1), self.row_count + 1])
        # Bisection starts at the observed count, so that the range cannot contradict its p-value.
        middle = np.array([np.fmin(self.hits, expected), np.fmax(self.hits, expected)]).round()
        while True:
            is_rejected = self.compute_binomial_p(middle) < level
            accepted = np.where(is_rejected, accepted, middle)
            rejected = np.where(is_rejected, middle, rejected)
            if not (np.abs(rejected - accepted) > 1).any():
                return accepted
            middle = accepted + np.trunc((rejected - accepted) / 2)

    def has_power(self, level: FloatArray | float) -> Mask:
        """Return whether passing the test at `level` is evidence of calibration."""
        odds = MAX_UNDETECTED_ODDS_RATIO * self.rate / (1 - self.rate)
        is_detected = self.compute_binomial_p(self.row_count * odds / (1 + odds)) < level
        has_enough = _has_enough_breaches(self.row_count * self.rate, self.dependence)
        # With few blocks, common volatility can explain a large miss without disproving it.
        z_scores = self._compute_binomial_z_scores(self.hits)
        is_doubtful = _compute_p(z_scores, self.dependence.degrees) < SIGNIFICANCE_LEVEL
        is_doubtful &= self.dependence.block_count < MIN_MEASURED_BLOCK_COUNT
        return is_detected & has_enough & ~is_doubtful

    def _compute_binomial_z_scores(self, hits: FloatArray) -> FloatArray:
        is_low = hits < self.row_count * self.rate
        trials = self.row_count / self.dependence.design_effect
        count = np.where(is_low, self.row_count - hits, hits) / self.dependence.design_effect
        tail = betainc(count, trials - count + 1, np.where(is_low, 1 - self.rate, self.rate))
        return np.asarray(ndtri(np.minimum(tail, 0.5)))

    def _convert_to_p(self, z_scores: FloatArray, hits: FloatArray) -> FloatArray:
        effect, degrees, block_count = self.dependence
        rates = (hits + effect * self.rate) / (self.row_count + effect)  # never zero
        shift_p = _compute_shift_p(ndtri(self.rate) / ndtri(rates), block_count)
        p = np.maximum(_compute_p(z_scores, degrees), shift_p)
        breach_count = np.maximum(self.row_count * self.rate, hits)
        return np.where(_has_enough_breaches(breach_count, self.dependence), p, np.nan)


@cache
def _get_pair_weights(lag_count: int) -> FloatArray:
    """Map the kernel's transitions to the pairs 00, 01, 10 and 11 within `lag_count` lags."""
    weights = np.zeros((HISTORY_COUNT, 2, 4))
    for history in range(1, HISTORY_COUNT):
        for lag in range(min(history.bit_length() - 1, lag_count)):
            earlier = history >> lag & 1
            weights[history, [0, 1], [2 * earlier, 2 * earlier + 1]] += 1
    return weights.reshape(-1, 4)


def compute_christoffersen_p(
    transitions: NDArray[np.int32], kupiec_p: FloatArray, dependence: Dependence
) -> FloatArray:
    """Return the p-value of Christoffersen's test of conditional coverage."""
    pair_counts = transitions @ _get_pair_weights(1)
    neither, later, earlier, both = pair_counts.T
    log_ratio = _compute_log_likelihood(later, neither + later)
    log_ratio += _compute_log_likelihood(both, earlier + both)
    log_ratio -= _compute_log_likelihood(later + both, pair_counts.sum(axis=1))
    p = _compute_p(
        np.sqrt(np.maximum(2 * log_ratio, 0) / dependence.design_effect), dependence.degrees
    )
    statistic = ndtri(kupiec_p / 2) ** 2 + ndtri(p / 2) ** 2
    # The statistic is chi-square with two degrees of freedom.
    return np.where(pair_counts.any(axis=1), np.exp(-statistic / 2), np.nan)


def compute_cluster_p(transitions: NDArray[np.int32], dependence: Dependence) -> FloatArray:
    """Return the p-value of Engle and Manganelli's test, with one regressor.

    The regressor is the number of breaches among the last four known outcomes, so the score counts
    the pairs of breaches within four lags. They are rare, so its tail is Poisson and not normal.
    """
    pair_counts = transitions @ _get_pair_weights(4)
    _, later, earlier, both = pair_counts.T
    pair_count = pair_counts.sum(axis=1)
    earlier_rate, later_rate = (earlier + both) / pair_count, (later + both) / pair_count
    dispersion = (1 - earlier_rate) * (1 - later_rate) * dependence.design_effect
    p = gammainc(both / dispersion, pair_count * earlier_rate * later_rate / dispersion)
    is_testable = (dispersion > 0) & ~np.isnan(dependence.degrees)
    return np.where(is_testable, np.where(both > 0, p, 1), np.nan)


def compute_shortfall_p(
    total: FloatArray,
    square_sum: FloatArray,
    expected: FloatArray,
    breach_count: FloatArray,
    rate: float,
    dependence: Dependence,
) -> FloatArray:
    """Test whether the excesses have the `expected` total, as they do for a true shortfall.

    An excess is the loss beyond the quantile, in units of the shortfall's distance from it. The
    total is a sum over few breaches and is skewed, so the statistic is a quasi-Poisson deviance.
    """
    effect, degrees, block_count = dependence
    min_dispersion = np.where(total < expected, PARETO_DISPERSION, EXPONENTIAL_DISPERSION)
    dispersion = np.fmax(
        square_sum / total, min_dispersion * np.maximum(expected / breach_count, 1)
    )
    deviance = np.maximum(2 * (xlogy(total, total / expected) - total + expected), 0)
    p = _compute_p(np.sqrt(deviance / (dispersion * effect)), degrees)

    # Find the volatility at which a normal outcome has the observed total.
    scales = np.exp(np.linspace(-3, 3, 121))
    z_scores = ndtri(rate) / scales
    means = scales * (np.exp(-(z_scores**2) / 2) / np.sqrt(2 * np.pi) + z_scores * ndtr(z_scores))
    ratios = (total + effect * rate) / (expected + effect * rate)
    shift_p = _compute_shift_p(np.interp(ratios, means / means[60], scales), block_count)
    return np.where(_has_enough_breaches(breach_count, dependence), np.maximum(p, shift_p), np.nan)
