import numpy as np
from scipy.special import ndtri

from btpinball.scoring.coverage_interval import compute_coverage_interval


def test_binomial_range():
    assert compute_coverage_interval(1000, 0.05) == (0.037, 0.064)


def test_range_holds_for_overlapping_outcomes():
    walks = np.random.default_rng(0).standard_normal((1000, 1010)).cumsum(axis=1)
    coverages = np.mean(walks[:, 10:] - walks[:, :-10] < ndtri(0.05) * 10**0.5, axis=1)
    low, high = compute_coverage_interval(1000, 0.05, horizon=10)
    assert 0.93 <= np.mean((low <= coverages) & (coverages <= high)) <= 0.99
