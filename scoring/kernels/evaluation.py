"""Loops over the rows and cells of a forecast table. `scoring.evaluation` defines those terms."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.scoring.codes import Codes
from btpinball.scoring.kernels.compilation import compile_kernel
from btpinball.scoring.kernels.loss import compute_loss

# A row's history is a 1 bit, then a bit for each of its last four outcomes: 1 for a breach.
HISTORY_COUNT = 32
_MISSING_ROW, _EMPTY_HISTORY, _FULL_HISTORY = 0, 1, 16


@compile_kernel
def link_rows(
    order: Codes,
    series_codes: Codes,
    horizons: Codes,
    segment_codes: Codes,
    observations: Codes,
    distances: Codes,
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
        while observations[order[cursor]] <= observations[row] - distances[row]:
            cursor += 1
        links[row] = order[cursor - 1] if cursor > start else -1
    return links


@compile_kernel
def find_earlier_values(
    values: FloatArray, series_codes: Codes, observations: Codes, distances: Codes
) -> FloatArray:
    """Return the value of each row's series `distances` observations earlier, or NaN."""
    rows = np.full(observations.max() + 1, -1, np.int32)
    for row, observation in enumerate(observations):
        rows[observation] = row
    earlier = np.empty(len(values))
    for row, observation in enumerate(observations):
        source = rows[observation - distances[row]] if observation >= distances[row] else -1
        is_known = source >= 0 and series_codes[source] == series_codes[row]
        earlier[row] = values[source] if is_known else np.nan
    return earlier


@compile_kernel
def accumulate_scales(
    values: FloatArray,
    series_codes: Codes,
    observations: Codes,
    distances: Codes,
    min_change_count: int,
) -> FloatArray:
    """Return the scale of each row's series, from the observations up to the row's cutoff.

    It is the mean absolute change, or NaN before `min_change_count` changes. If that count is zero,
    it is the last absolute value that is not zero.
    """
    rows = np.full(observations.max() + 1, -1, np.int32)
    for row, observation in enumerate(observations):
        rows[observation] = row
    scales, starts = np.full(len(rows), np.nan), np.zeros(series_codes.max() + 1, np.int32)
    series, count, total, previous, scale = -1, 0, 0.0, np.nan, np.nan
    for observation in range(len(rows)):
        row = int(rows[observation])
        if row >= 0 and series_codes[row] != series:
            series, count, total, previous, scale = int(series_codes[row]), 0, 0.0, np.nan, np.nan
            starts[series] = observation
        value = values[row] if row >= 0 else np.nan
        if np.isfinite(value):
            if not min_change_count:
                scale = abs(value) if value else scale
            elif not np.isnan(previous):
                count += 1
                total += abs(value - previous)
                scale = total / count if count >= min_change_count else np.nan
            previous = value
        scales[observation] = scale
    known_scales = np.empty(len(values))
    for index in range(len(values)):
        origin = observations[index] - distances[index]
        known_scales[index] = scales[origin] if origin >= starts[series_codes[index]] else np.nan
    return known_scales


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
    segment_codes: Codes,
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

    transitions: a count by segment, the linked row's history, and whether the row is a breach.
    sums: by code, the counts of other rows, of breaches and of ties, the loss, and the baseline's.
    differences: by cell, the count of rows with a baseline, and the loss minus its loss.
    row_losses: by row, the loss, NaN included.
    """
    histories = np.empty(len(actual) + 1, np.uint8)  # offset by one, for a link of -1
    histories[0] = _EMPTY_HISTORY
    sign = -1.0 if quantile > 0.5 else 1.0
    for row in range(len(actual)):
        outcome, predicted = actual[row], forecast[uint64(order[row] if len(order) else row)]
        loss = compute_loss(outcome, predicted, quantile, False)
        if len(divisors):
            loss /= divisors[row]
        if len(row_losses):
            row_losses[row] += loss
        if np.isnan(loss):
            histories[uint64(row + 1)] = _MISSING_ROW
            continue
        link = links[row]
        while histories[uint64(link + 1)] == _MISSING_ROW:
            link = links[uint64(link)]
        is_breach = sign * outcome < sign * predicted
        history = 2 * histories[uint64(link + 1)] + is_breach
        transitions[uint64(2 * HISTORY_COUNT * segment_codes[row] + history)] += 1
        histories[uint64(row + 1)] = history % HISTORY_COUNT | history >> 1 & _FULL_HISTORY
        start = 5 * codes[row]
        sums[uint64(start + is_breach + 2 * (outcome == predicted))] += 1
        sums[uint64(start + 3)] += loss
        if len(baseline):
            baseline_loss = compute_loss(outcome, baseline[row], quantile, False)
            if len(divisors):
                baseline_loss /= divisors[row]
            if not np.isnan(baseline_loss):
                sums[uint64(start + 4)] += baseline_loss
                differences[uint64(2 * cell_codes[row])] += 1
                differences[uint64(2 * cell_codes[row] + 1)] += loss - baseline_loss


@compile_kernel
def sum_present_values(values: FloatArray, codes: Codes, sums: FloatArray) -> None:
    """Add 1 and the value to the `sums` of each row's code, unless the value is NaN."""
    for row, value in enumerate(values):
        if not np.isnan(value):
            code = uint64(codes[row])
            sums[code, 0] += 1
            sums[code, 1] += value


@compile_kernel
def sum_window_products(
    sums: FloatArray,
    counts: FloatArray,
    periods: Codes,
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
def sum_batches(
    cells: FloatArray, starts: Codes, batch_counts: NDArray[np.int64], batches: FloatArray
) -> None:
    """Divide each segment's nonempty cells into consecutive batches, and add their sums.

    `cells` has a count and a sum for each cell, and `batches` a row for each segment.
    """
    for segment, batch_count in enumerate(batch_counts):
        segment_cells = cells[starts[segment] : starts[segment + 1]]
        cell_count = np.count_nonzero(segment_cells[:, 0])
        batch = position = 0
        for cell in range(len(segment_cells)):
            if segment_cells[cell, 0]:
                batches[segment, batch] += segment_cells[cell, 1]
                position += batch_count
                if position >= cell_count:
                    batch, position = batch + 1, position - cell_count
