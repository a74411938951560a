"""Loops over the rows and cells of a forecast table. `scoring.panel` defines those terms."""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_kernel
from btpinball.scoring.kernels.loss import compute_loss

type Codes = NDArray[np.int32]

# A row's state is 0, or 1 for a breach, or 2 for a tie.
_UNLINKED, _ABSENT = 3, 4


@compile_kernel
def link_rows(
    order: Codes, series_codes: Codes, horizons: Codes, segment_codes: Codes, observations: Codes
) -> Codes:
    """Return, for each row, its group's latest row with an outcome known at its origin, or -1.

    A group is a sequence within a segment. `order` lists the rows by group, then by time.
    """
    links = np.empty(len(order), np.int32)
    start = cursor = 0
    for index, row in enumerate(order):
        first = order[start]
        if (
            series_codes[row] != series_codes[first]
            or horizons[row] != horizons[first]
            or segment_codes[row] != segment_codes[first]
        ):
            start = cursor = index
        while observations[order[cursor]] <= observations[row] - horizons[row]:
            cursor += 1
        links[row] = order[cursor - 1] if cursor > start else -1
    return links


@compile_kernel
def find_earlier_values(
    values: FloatArray, series_codes: Codes, observations: Codes, bar_counts: Codes
) -> FloatArray:
    """Return the value of each row's series `bar_counts` observations earlier, or NaN."""
    rows = np.full(observations.max() + 1, -1, np.int32)
    for row, observation in enumerate(observations):
        rows[observation] = row
    earlier = np.empty(len(values))
    for row, observation in enumerate(observations):
        source = rows[observation - bar_counts[row]] if observation >= bar_counts[row] else -1
        is_known = source >= 0 and series_codes[source] == series_codes[row]
        earlier[row] = values[source] if is_known else np.nan
    return earlier


@compile_kernel
def project_moves(moves: FloatArray, links: Codes, origins: FloatArray, units: FloatArray) -> None:
    """Replace each value with the earlier one at its link, times `units` plus any `origins`."""
    for row in range(len(moves) - 1, -1, -1):
        move = moves[uint64(links[row])] if links[row] >= 0 else np.nan
        moves[row] = origins[row] + units[row] * move if len(origins) else move


@compile_kernel
def sum_forecast_rows(
    actual: FloatArray,
    forecast: FloatArray,
    baseline: FloatArray,
    divisors: FloatArray,
    quantile: float,
    order: NDArray[np.intp],
    links: Codes,
    codes: Codes,
    cell_codes: Codes,
    transitions: NDArray[np.int32],
    sums: FloatArray,
    differences: FloatArray,
    row_losses: FloatArray,
) -> None:
    """Add each row that has a loss to the last four arrays, in one pass over memory.

    `order` is each row's index in `forecast`. It, `baseline`, `divisors` and `row_losses` may be
    empty. The outputs are flat, because constant strides are faster:

    transitions: a count by code, the linked row's state (or a fourth, for none) and the row's.
    sums: by code, the loss; then the baseline's loss and the squared difference on shared rows.
    differences: by cell, the count of shared rows and the loss minus the baseline's.
    row_losses: by row, the loss, NaN included.
    """
    states = np.empty(len(actual) + 1, np.uint8)  # offset by one, for a link of -1
    states[0] = _UNLINKED
    sign = -1.0 if quantile > 0.5 else 1.0
    for row in range(len(actual)):
        outcome, predicted = actual[row], forecast[uint64(order[row] if len(order) else row)]
        loss = compute_loss(outcome, predicted, quantile, False)
        if len(divisors):
            loss /= divisors[row]
        if len(row_losses):
            row_losses[row] += loss
        if np.isnan(loss):
            states[uint64(row + 1)] = _ABSENT
            continue
        code, link = codes[row], links[row]
        while states[uint64(link + 1)] == _ABSENT:
            link = links[uint64(link)]
        state = (sign * outcome < sign * predicted) + 2 * (outcome == predicted)
        transitions[uint64(3 * (4 * code + states[uint64(link + 1)]) + state)] += 1
        states[uint64(row + 1)] = state
        sums[uint64(3 * code)] += loss
        if len(baseline):
            baseline_loss = compute_loss(outcome, baseline[row], quantile, False)
            if len(divisors):
                baseline_loss /= divisors[row]
            difference = loss - baseline_loss
            if not np.isnan(difference):
                sums[uint64(3 * code + 1)] += baseline_loss
                sums[uint64(3 * code + 2)] += difference * difference
                differences[uint64(2 * cell_codes[row])] += 1
                differences[uint64(2 * cell_codes[row] + 1)] += difference


@compile_kernel
def sum_present_values(values: FloatArray, codes: Codes, sums: FloatArray) -> None:
    """Add 1, the value and its square to the `sums` of each row's code, unless it is NaN."""
    for row, value in enumerate(values):
        if not np.isnan(value):
            code = uint64(codes[row])
            sums[code, 0] += 1
            sums[code, 1] += value
            sums[code, 2] += value * value


@compile_kernel
def sum_window_products(
    sums: FloatArray,
    counts: FloatArray,
    periods: NDArray[np.integer[Any]],
    starts: Codes,
    lag_counts: Codes,
) -> FloatArray:
    """Return two totals for each segment, over every pair of cells within its lag count.

    They are the product of the cells' centred `sums`, and the product of their `counts`.
    """
    totals = np.zeros((len(lag_counts), 2))
    for segment, lag_count in enumerate(lag_counts):
        oldest, stop = starts[segment], starts[segment + 1]
        mean = sums[oldest:stop].sum() / counts[oldest:stop].sum()
        window_sum = window_count = 0.0
        for cell in range(oldest, stop):
            while periods[cell] - periods[oldest] > lag_count:
                window_sum -= sums[oldest] - mean * counts[oldest]
                window_count -= counts[oldest]
                oldest += 1
            centred = sums[cell] - mean * counts[cell]
            totals[segment, 0] += centred * (centred + 2 * window_sum)
            totals[segment, 1] += counts[cell] * (counts[cell] + 2 * window_count)
            window_sum += centred
            window_count += counts[cell]
    return totals


@compile_kernel
def compute_bartlett_variances(
    sums: FloatArray, counts: FloatArray, starts: Codes, widths: NDArray[np.int64]
) -> FloatArray:
    """Return the variance of each segment's total, with Bartlett weights over its nonempty cells.

    That equals the mean square of every moving sum of `width` cells, which takes one pass. `widths`
    and the result have a column per segment, and any number of rows.
    """
    variances = np.zeros(widths.shape)
    centred = np.empty(len(sums))
    for segment in range(len(starts) - 1):
        start, stop = starts[segment], starts[segment + 1]
        mean = sums[start:stop].sum() / counts[start:stop].sum()
        size = 0
        for cell in range(start, stop):
            if counts[cell]:
                centred[size] = sums[cell] - mean * counts[cell]
                size += 1
        for row, width in enumerate(widths[:, segment]):
            window_sum = total = 0.0
            for index in range(size + width - 1):
                if index < size:
                    window_sum += centred[index]
                if index >= width:
                    window_sum -= centred[index - width]
                total += window_sum * window_sum
            variances[row, segment] = total / width
    return variances
