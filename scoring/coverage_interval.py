"""The acceptance interval: where a calibrated forecast's coverage falls 19 times in 20."""

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import bdtrik, ndtri, owens_t

from btpinball.core.arrays import FloatArray

CONFIDENCE_LEVEL = 0.95


def compute_coverage_interval(
    bar_count: int, quantile: float, horizon: int = 1
) -> tuple[float, float]:
    """Return the acceptance interval over `bar_count` consecutive forecasts of `horizon` bars each.

    >>> compute_coverage_interval(1000, 0.05)
    (0.037, 0.064)
    """
    design_effect = _compute_overlap_design_effect(quantile, horizon)
    low, high = compute_binomial_interval(max(bar_count / design_effect, 1), quantile)
    return float(low), float(high)


def compute_binomial_interval(
    trial_counts: ArrayLike, quantiles: ArrayLike
) -> tuple[FloatArray, FloatArray]:
    """Return the acceptance interval over independent trials, whose count may be fractional."""
    trials, rates = np.asarray(trial_counts, float), np.asarray(quantiles, float)
    tail = (1 - CONFIDENCE_LEVEL) / 2
    with np.errstate(all="ignore"):
        low, high = (
            np.where((1 - rates) ** trials >= level, 0, np.ceil(bdtrik(level, trials, rates)))
            for level in (tail, 1 - tail)
        )
        return low / trials, np.minimum(high / trials, 1)


def _compute_overlap_design_effect(quantile: float, horizon: int) -> float:
    """Return the variance of a Gaussian random walk's breach count over the binomial variance."""
    correlations = 1 - np.arange(1, horizon) / horizon
    # Owen's T gives the probability that exactly one of two correlated outcomes is a breach.
    discordant = 2 * owens_t(ndtri(quantile), np.sqrt((1 - correlations) / (1 + correlations)))
    return float(1 + 2 * np.sum(1 - discordant / (quantile * (1 - quantile))))
