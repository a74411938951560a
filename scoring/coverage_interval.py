"""The range in which the coverage of a calibrated forecast falls 19 times in 20."""

import numpy as np
lazy from scipy.special import bdtrik, ndtri, owens_t

from btpinball.core.arrays import FloatArray

TAIL_PROBABILITY = 0.025


def compute_coverage_interval(
    bar_count: int, quantile: float, horizon: int = 1
) -> tuple[float, float]:
    """Return the range over `bar_count` consecutive `horizon`-bar forecasts of a random walk.

    >>> compute_coverage_interval(1000, 0.05)
    (0.037, 0.064)
    """
    correlations = compute_breach_correlation(1 - np.arange(1, horizon) / horizon, quantile)
    trial_count = max(bar_count / (1 + 2 * correlations.sum()), 1)
    low, high = (
        0 if (1 - quantile) ** trial_count >= x else np.ceil(bdtrik(x, trial_count, quantile))
        for x in (TAIL_PROBABILITY, 1 - TAIL_PROBABILITY)
    )
    return float(low / trial_count), float(np.minimum(high / trial_count, 1))


def compute_breach_correlation(correlation: FloatArray | float, quantile: float) -> FloatArray:
    """Return the correlation of the breaches of two normal outcomes that have `correlation`."""
    # Owen's T gives the probability that the first is a breach and the second is not.
    discordant = 2 * owens_t(ndtri(quantile), np.sqrt((1 - correlation) / (1 + correlation)))
    return np.asarray(1 - discordant / (quantile * (1 - quantile)))
