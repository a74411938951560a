"""Tests of differences in loss, on the totals of a few consecutive batches of periods.

Long batches are nearly independent, whatever the overlap, the correlation across series and the
persistence of the differences.
"""

from math import comb

import numpy as np
lazy from scipy.special import stdtr

from btpinball.core.arrays import FloatArray
from btpinball.scoring.evaluation.grouping import Grouping
lazy from btpinball.scoring.kernels import evaluation as kernels

# In fewer independent periods, a shift in common volatility can decide which model wins.
MIN_BATCH_COUNT, MAX_BATCH_COUNT = 4, 16
# Breaches dominate a difference in loss, so a test needs this many independent ones.
MIN_COMPARISON_BREACH_COUNT = 5
BREACHES_PER_DEGREE = 3
DRAW_COUNT = 4000


def sum_batches(grouping: Grouping, cell_sums: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each segment's batch totals, padded with zeros, and their count.

    `cell_sums` has a count and a sum for each of the grouping's cells.
    """
    cells, counts = grouping.cells, cell_sums[:, 0]
    if grouping.is_independent:
        block_counts = cells.sum_segments(counts)
    else:
        block_counts = np.nan_to_num(cells.measure_windows(counts, counts)[2])
    batch_counts = np.clip(block_counts.round(), 1, MAX_BATCH_COUNT)
    batches = np.zeros((grouping.segment_count, MAX_BATCH_COUNT))
    kernels.sum_batches(cell_sums, cells.starts, batch_counts.astype(np.int64), batches)
    return batches, batch_counts


def count_degrees(batch_counts: FloatArray, breach_counts: FloatArray) -> FloatArray:
    """Return the degrees of freedom, or NaN with too few batches or independent breaches.

    A total over few breaches is skewed, and its variance is understated when they are missed. Their
    error adds to that of few batches, so the reciprocal degrees of freedom add (Satterthwaite).
    """
    is_enough = breach_counts >= MIN_COMPARISON_BREACH_COUNT - 1e-9
    is_enough &= batch_counts >= MIN_BATCH_COUNT
    degrees = 1 / (1 / (batch_counts - 1) + BREACHES_PER_DEGREE / breach_counts)
    return np.where(is_enough, degrees, np.nan)


@np.errstate(all="ignore")
def compute_dm_p(batches: FloatArray, batch_counts: FloatArray, degrees: FloatArray) -> FloatArray:
    """Return the two-sided p-value of the t test that each row of `batches` has a mean of zero."""
    totals, square_sums = batches.sum(axis=-1), np.square(batches).sum(axis=-1)
    variances = np.maximum(batch_counts * square_sums - totals**2, 0) / (batch_counts - 1)
    statistics = np.where(totals == 0, 0, np.abs(totals) / np.sqrt(variances))
    return np.asarray(2 * stdtr(degrees, -statistics))


def compute_confidence_set_p(losses: FloatArray, degrees: FloatArray) -> FloatArray:
    """Return each model's p-value in the model confidence set of Hansen, Lunde and Nason.

    `losses` has a row for each model and a column for each batch. A pair's t statistic increases
    with the cosine between its differences and a constant vector. Under the null hypothesis any
    direction is as likely as that one, so random directions give the law of the largest cosine.
    """
    model_count, batch_count = losses.shape
    norms = np.linalg.norm(losses[:, None] - losses, axis=2)
    norms[norms == 0] = np.inf
    totals = losses.sum(axis=1)
    cosines = (totals[:, None] - totals) / np.sqrt(batch_count) / norms

    remaining, eliminations = list(range(model_count)), []
    while len(remaining) > 1:
        row, column = divmod(int(cosines[np.ix_(remaining, remaining)].argmax()), len(remaining))
        better_model = remaining[column]
        eliminations.append((remaining.pop(row), better_model))

    directions = np.random.default_rng(0).standard_normal((batch_count, DRAW_COUNT))
    projections = losses @ (directions / np.linalg.norm(directions, axis=0))
    p_values, largest = np.ones(model_count), np.zeros(DRAW_COUNT)
    for model, better_model in reversed(eliminations):
        draws = np.abs(projections[model] - projections[remaining]) / norms[model, remaining, None]
        largest = np.maximum(largest, draws.max(axis=0))
        remaining.append(model)
        # One pair's p-value and Bonferroni's bound are exact limits of the simulated p-value.
        pair_p = compute_dm_p(
            losses[model] - losses[better_model], np.array(batch_count), degrees
        ).item()
        simulated_p = np.mean(largest >= cosines[model, better_model])
        p_values[model] = np.clip(simulated_p, pair_p, pair_p * comb(len(remaining), 2))
    order = [model for model, _ in eliminations]
    p_values[order] = np.maximum.accumulate(p_values[order])
    return p_values
