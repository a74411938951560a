"""Each bar's pinball loss and breach flag, and the loss's moving mean in one pass over memory."""

from math import nan
from typing import Any

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_inline, compile_kernel
from btpinball.scoring.kernels.means import VALUES, get_tile_size, get_workspace_shape, write_means


@compile_inline
def weight_error(error: Any, is_overestimate: Any, quantile: float) -> Any:
    """The pinball formula, for floats and tensors. `error` is predicted - actual."""
    return error * (is_overestimate - quantile)


@compile_inline
def compute_loss(actual: float, predicted: float, quantile: float, reads_zero: bool) -> float:
    """Return the loss of one bar. NaN is read as zero if `reads_zero`, and otherwise gives NaN."""
    if reads_zero:
        actual = actual if actual == actual else 0.0
        predicted = predicted if predicted == predicted else 0.0
    error = predicted - actual
    loss: float = weight_error(error, 1.0 if error >= 0 else 0.0, quantile)
    return abs(loss)  # abs turns -0.0 into 0.0.


@compile_inline
def compute_relative_loss(loss: float, previous_actual: float) -> float:
    return loss / abs(previous_actual) if previous_actual != 0 else nan


@compile_inline
def count_leading_nans(values: FloatArray) -> int:
    count = 0
    while count < len(values) and values[count] != values[count]:
        count += 1
    return count


@compile_inline
def _write_losses(
    losses: FloatArray,
    actual: FloatArray,
    predicted: FloatArray,
    quantile: float,
    relative: bool,
    reads_zero: bool,
) -> bool:
    """Return whether a loss is NaN. With `relative`, the inputs start one bar before `losses`."""
    current_actual, current_predicted = actual[int(relative) :], predicted[int(relative) :]
    nan_count = 0
    for i in range(len(losses)):
        loss = compute_loss(current_actual[i], current_predicted[i], quantile, reads_zero)
        losses[i] = loss = compute_relative_loss(loss, actual[i]) if relative else loss
        nan_count += loss != loss
    return nan_count > 0


@compile_kernel
def fill_losses(
    losses: FloatArray, actual: FloatArray, predicted: FloatArray, quantile: float, relative: bool
) -> None:
    """Write the loss of each bar to `losses`, or NaN where it is undefined."""
    if relative and len(losses):
        losses[0] = nan
    _write_losses(losses[int(relative) :], actual, predicted, quantile, relative, False)


@compile_kernel
def fill_mean_losses(
    means: FloatArray,
    actual: FloatArray,
    predicted: FloatArray,
    length: int,
    quantile: float,
    relative: bool,
    reads_zero: bool,
) -> bool:
    """Write each bar's mean loss to `means`. Return whether NaN was read as zero."""
    first = max(count_leading_nans(actual), count_leading_nans(predicted))
    warmup_count = min(first + length - 1 + relative, len(means))
    for i in range(warmup_count):
        means[i] = nan
    if warmup_count == len(means):
        return False
    means, actual, predicted = means[warmup_count:], actual[first:], predicted[first:]
    workspace = np.empty(get_workspace_shape(len(means), length))
    tile_size = get_tile_size(len(means), length)
    has_read_zero = False
    for start in range(0, len(means), tile_size):
        tile = means[start : start + tile_size]
        losses = workspace[VALUES][: len(tile) + length - 1]
        actuals, predictions = actual[start:], predicted[start:]
        has_nan = _write_losses(losses, actuals, predictions, quantile, relative, False)
        if has_nan and reads_zero:
            has_nan = _write_losses(losses, actuals, predictions, quantile, relative, True)
            if not has_read_zero:  # Infinity or a zero divisor also gives a NaN loss.
                for i in range(int(relative), int(relative) + len(losses)):
                    has_read_zero |= actuals[i] != actuals[i] or predictions[i] != predictions[i]
        write_means(tile, workspace, length, has_nan)
    return has_read_zero


@compile_inline
def flag_below(actual: float, predicted: float) -> float:
    """Return 1 if `actual` is below `predicted`, 0 if not, and NaN if the error is undefined."""
    error = actual - predicted
    return 1.0 if error < 0 else 0.0 if error >= 0 else nan


@compile_kernel
def fill_below_flags(flags: FloatArray, actual: FloatArray, predicted: FloatArray) -> None:
    for i in range(len(flags)):
        flags[i] = flag_below(actual[i], predicted[i])
