"""Tests of coverage, clustering, loss differences and expected shortfall, for each segment.

Rows that share a period or overlap are dependent. Each statistic is divided by a design effect, the
measured variance over that of independent rows, and its p-value has as many degrees of freedom as
there are independent blocks of rows.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import ndtri, stdtr, stdtrit, xlogy

from btpinball.core.arrays import FloatArray
from btpinball.scoring.coverage_interval import CONFIDENCE_LEVEL, compute_binomial_interval
from btpinball.scoring.dependence import measure_breach_dependence, measure_loss_dependence
from btpinball.scoring.panel import CellSums, Grouping, Integers

SIGNIFICANCE_LEVEL = 0.05
# With fewer independent breaches, expected or observed, a test exceeds its error rate.
MIN_BREACH_COUNT = 5
MIN_COMPARISON_BREACH_COUNT = 10
# The least mean square over squared mean of an excess. A total above its expectation gets that of
# an exponential tail. One below it may lack a rare large loss, and gets that of a Pareto tail.
EXPONENTIAL_DISPERSION, PARETO_DISPERSION = 2, 2.5


def _compute_p(chi_square: FloatArray, degrees_of_freedom: FloatArray | float) -> FloatArray:
    """Return the two-sided p-value of a squared t statistic."""
    return np.asarray(2 * stdtr(degrees_of_freedom, -np.sqrt(chi_square)))


def _compute_log_likelihood(
    hits: FloatArray, trials: FloatArray, rate: FloatArray | float | None = None
) -> FloatArray:
    """Return the binomial log likelihood at `rate`, which defaults to the observed rate."""
    rate = hits / np.maximum(trials, 1) if rate is None else rate
    return np.asarray(xlogy(hits, rate) + xlogy(trials - hits, 1 - rate))


def compute_kupiec_statistic(hits: FloatArray, trials: FloatArray, rate: float) -> FloatArray:
    """Return Kupiec's likelihood ratio for `hits` in `trials`, against the nominal `rate`."""
    gain = _compute_log_likelihood(hits, trials) - _compute_log_likelihood(hits, trials, rate)
    return np.maximum(2 * gain, 0)


def compute_independence_statistic(pair_counts: FloatArray) -> FloatArray:
    """Return Christoffersen's likelihood ratio from the counts of pairs 00, 01, 10 and 11."""
    neither, later, earlier, both = pair_counts.T
    separate = _compute_log_likelihood(later, neither + later)
    separate += _compute_log_likelihood(both, earlier + both)
    pooled = _compute_log_likelihood(later + both, pair_counts.sum(axis=1))
    return np.maximum(2 * (separate - pooled), 0)


@np.errstate(all="ignore")
def assess_breaches(
    grouping: Grouping, counts: FloatArray, totals: FloatArray, quantile: float
) -> dict[str, FloatArray]:
    """Test coverage and clustering, from `counts` by cell and their `totals` by segment.

    The columns are rows, breaches, ties, and the linked pairs of rows 00, 01, 10 and 11.
    """
    rate = min(quantile, 1 - quantile)
    row_count, breach_count, tie_count = totals[:, :3].T
    # On coarse ticks a true quantile often equals the actual, so a tie counts either way.
    hits = np.clip(row_count * rate, breach_count, breach_count + tie_count)
    statistic = compute_kupiec_statistic(hits, row_count, rate)

    dependence = measure_breach_dependence(grouping, counts[:, 1] + counts[:, 2] / 2, counts[:, 0])
    design_effect = dependence.estimate_design_effect(
        breach_count + tie_count / 4 - (breach_count + tie_count / 2) ** 2 / row_count
    )
    evidence = np.maximum(row_count * rate, hits) + 1e-9
    is_testable = evidence / design_effect >= MIN_BREACH_COUNT
    degrees = dependence.count_degrees_of_freedom(design_effect, evidence)
    coverage_p = np.where(is_testable, _compute_p(statistic / design_effect, degrees), np.nan)

    independence_p, is_clustered = _assess_clustering(
        grouping, counts[:, 3:], totals[:, 3:], design_effect
    )
    independence_p[np.isnan(coverage_p)] = np.nan
    joint_statistic = ndtri(coverage_p / 2) ** 2 + ndtri(independence_p / 2) ** 2

    level = (1 + CONFIDENCE_LEVEL) / 2
    inflation = (stdtrit(degrees, level) / ndtri(level)) ** 2
    trial_count = np.fmax(row_count / design_effect / inflation, 1)
    low, high = compute_binomial_interval(trial_count, quantile)
    return {
        "kupiec_p": coverage_p,
        "christoffersen_p": np.exp(-joint_statistic / 2),  # chi-square, two degrees of freedom
        "coverage_p": coverage_p,
        "cluster_p": np.where(is_clustered | np.isnan(independence_p), independence_p, 1),
        "coverage_low": np.maximum(low - tie_count / row_count, 0),
        "coverage_high": high,
        "effective_bars": trial_count,
    }


def _assess_clustering(
    grouping: Grouping,
    pair_counts: FloatArray,
    totals: FloatArray,
    breach_design_effect: FloatArray,
) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return the p-value of independence, and whether a breach makes the next more likely."""
    neither, later, earlier, both = totals.T
    pair_count = totals.sum(axis=1)
    # The statistic tests the mean of (earlier - its rate) * (later - its rate).
    first, second = (earlier + both) / pair_count, (later + both) / pair_count
    products = np.column_stack([(i - first) * (j - second) for i in (0, 1) for j in (0, 1)])
    cell_products = products
    if not grouping.is_independent:
        cell_products = products.repeat(np.diff(grouping.cell_starts), axis=0)
    sums = np.einsum("ij,ij->i", pair_counts, cell_products)
    dependence = measure_breach_dependence(grouping, sums, pair_counts.sum(axis=1))
    design_effect = dependence.estimate_design_effect((totals * products**2).sum(axis=1))
    # Clustering inflates that estimate. Without it, products are less correlated than breaches.
    design_effect = np.minimum(design_effect, breach_design_effect)
    p = _compute_p(compute_independence_statistic(totals) / design_effect, dependence.block_degrees)
    return np.where(pair_count > 0, p, np.nan), both * neither > later * earlier


@np.errstate(all="ignore")
def assess_differences(
    grouping: Grouping, differences: CellSums, breach_rate: FloatArray | float
) -> FloatArray:
    """Return the p-value of the two-sided Diebold-Mariano test of two forecasts' loss differences.

    Breaches dominate the difference, so `breach_rate` decides whether there are enough rows.
    """
    counts, sums, square_sum = differences
    row_count, difference = grouping.sum_cells(counts), grouping.sum_cells(sums)
    dependence = measure_loss_dependence(grouping, sums, counts)
    variance = dependence.variance
    evidence = row_count * breach_rate + 1e-9
    variance_ratio = np.fmax(variance / (square_sum - difference**2 / row_count), 1)
    design_effect = replace(dependence, variance=variance_ratio * evidence).estimate_design_effect(
        evidence
    )
    degrees = dependence.count_degrees_of_freedom(design_effect, evidence / 2)
    p = _compute_p(np.where(difference == 0, 0, difference**2 / variance), degrees)
    return np.where(evidence / design_effect >= MIN_COMPARISON_BREACH_COUNT, p, np.nan)


@np.errstate(all="ignore")
def assess_shortfall(
    grouping: Grouping, excesses: FloatArray, tie_count: Integers, rate: float
) -> dict[str, FloatArray]:
    """Test whether `excesses` have the mean `rate`, as they do for a true shortfall.

    An excess is the loss beyond the quantile, in units of the shortfall's distance from it. The
    total is a sum over few breaches and is skewed, so the statistic is a quasi-Poisson deviance.
    """
    counts, sums, square_sum = grouping.sum_by_cell(excesses)
    row_count, total = grouping.sum_cells(counts), grouping.sum_cells(sums)
    expected = row_count * rate
    dependence = measure_breach_dependence(grouping, sums, counts)
    # Ties take the place of breaches, so fewer and larger excesses make up the expected total.
    evidence = np.maximum(expected - tie_count, grouping.count_rows(excesses > 0)) + 1e-9
    min_dispersion = np.where(total < expected, PARETO_DISPERSION, EXPONENTIAL_DISPERSION)
    square_mean = np.fmax(square_sum / total, min_dispersion * np.maximum(expected / evidence, 1))
    design_effect = dependence.estimate_design_effect(square_sum - total**2 / row_count)
    deviance = np.maximum(2 * (xlogy(total, total / expected) - total + expected), 0)
    degrees = dependence.count_degrees_of_freedom(design_effect, evidence / EXPONENTIAL_DISPERSION)
    p = _compute_p(deviance / (square_mean * design_effect), degrees)
    return {
        "tail_ratio": total / expected,
        "calibration_p": np.where(evidence / design_effect >= MIN_BREACH_COUNT, p, np.nan),
    }
