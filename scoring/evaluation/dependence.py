"""How much evidence is left in rows that overlap or share a period.

The *design effect* of a total is its variance over that of as many independent rows.
"""

from typing import NamedTuple

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.scoring.coverage_interval import compute_breach_correlation
from btpinball.scoring.evaluation.grouping import Grouping
from btpinball.scoring.evaluation.panel import Panel

# Fewer blocks cannot measure a design effect, so it is at least what the table's structure implies.
MIN_MEASURED_BLOCK_COUNT = 10
# Few breaches understate it too, so the measurement includes this many with the structural value.
PRIOR_BREACH_COUNT = 1
# With this many breaches expected in one series' blocks, the correlation is not needed.
MAX_CORRELATED_BREACH_COUNT = 10
# One time cannot show that series are independent, nor excuse a tail that nearly all breach.
SINGLE_TIME_CORRELATION_LIMITS = 0.1, 0.4


class SeriesCorrelation(NamedTuple):
    """The mean correlation between the shocks of two series. An unknown one is taken as 1."""

    value: float = 1.0
    degrees: float = np.nan  # of freedom


class Dependence(NamedTuple):
    """The dependence among the rows of each segment."""

    design_effect: FloatArray
    degrees: FloatArray  # of freedom of `design_effect`; NaN where no test is possible
    block_count: FloatArray


@np.errstate(all="ignore")
def estimate_series_correlation(panel: Panel, errors: FloatArray) -> SeriesCorrelation:
    """Estimate the correlation from each row's error.

    A few cutoffs are too few samples, but the change of the error at each later step is another.
    """
    rows = panel.nearest_rows
    series_codes, errors = panel.series_codes[rows], errors[rows]
    changes = np.where(np.diff(series_codes, prepend=-1), np.nan, np.diff(errors, prepend=np.nan))
    shocks = np.where(panel.distances[rows] == 1, errors, changes)
    is_present = np.isfinite(shocks)
    series_codes, shocks = series_codes[is_present], shocks[is_present]
    time_codes = panel.time_codes[rows[is_present]]
    counts = np.bincount(time_codes).astype(np.float64)
    time_count = (counts @ counts) ** 2 / (counts**2 @ counts**2)  # weighted by pairs of series
    if counts.max(initial=0) <= 1:
        return SeriesCorrelation()
    if time_count < 2:
        # One time shows one common shock, which is taken as typical.
        value = np.clip(np.sign(shocks).mean() ** 2, *SINGLE_TIME_CORRELATION_LIMITS)
        return SeriesCorrelation(float(value), float(counts.max() - 1))
    variances = np.bincount(series_codes, shocks**2) / np.bincount(series_codes)
    shocks = np.nan_to_num(shocks / np.sqrt(variances)[series_codes])
    shocks -= shocks.mean()
    # This is the design effect of the total at one time, 1 + (series - 1) * correlation.
    effect = np.square(np.bincount(time_codes, shocks)).sum() / (shocks @ shocks)
    series_count = counts @ counts / len(shocks)
    correlation = (effect / (1 - series_count / len(shocks)) - 1) / (series_count - 1)
    return SeriesCorrelation(float(np.fmin(np.maximum(correlation, 0), 1)), float(time_count - 1))


def measure_dependence(
    grouping: Grouping,
    correlation: SeriesCorrelation,
    rate: float,
    counts: FloatArray,
    sums: FloatArray,
    independent_variance: FloatArray,
    breach_count: FloatArray,
) -> Dependence:
    """Measure the dependence of a value that is about 1 on a breach, and otherwise 0.

    `counts` and `sums` have an element for each cell, and the last two arguments for each segment.
    """
    if grouping.is_independent:
        return Dependence(*(np.full(grouping.segment_count, x) for x in (1.0, np.inf, np.inf)))
    variance, window_size, block_count = grouping.cells.measure_windows(counts, sums)
    block_degrees = np.where(block_count >= 2, block_count - 1, np.nan)
    variance = np.fmax(variance * block_count / block_degrees, 0)  # centering removed one block

    series_effect, structural = np.ones(len(window_size)), window_size
    if not np.isnan(correlation.degrees):
        series_count = grouping.series_per_cell
        series_effect += (series_count - 1) * compute_breach_correlation(correlation.value, rate)
        # The structural value takes the rows of one series in a window as fully dependent.
        structural = window_size / series_count * series_effect
    effect = (variance + PRIOR_BREACH_COUNT * structural) / (
        independent_variance + PRIOR_BREACH_COUNT
    )
    effect = np.clip(effect, series_effect, window_size)
    # Satterthwaite: only the variance above that of independent rows is estimated, from breaches.
    degrees = np.minimum(block_degrees, breach_count / effect / 2 / (1 - 1 / effect) ** 2)
    is_structural = (block_count < MIN_MEASURED_BLOCK_COUNT) & (structural < window_size)
    return Dependence(
        np.where(is_structural, np.maximum(effect, structural), effect),
        np.select([window_size == 1, is_structural], [np.inf, correlation.degrees], degrees),
        block_count,
    )
