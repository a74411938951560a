"""The pinball loss of each bar, and its moving mean."""

from functools import cached_property
from math import nan
from typing import Any, Literal, overload

import numpy as np

from btpinball.core.arrays import (
    ArrayInput,
    FloatArray,
    Labelled,
    Number,
    Tensor,
    Unlabelled,
    align_inputs,
    align_tensors,
    apply_to_series,
    is_float_vector,
    is_tensor,
    parse_input,
    restore_type,
)
from btpinball.core.errors import DataWarning, Parameter, ParameterError, issue_warning
from btpinball.core.validation import check_count, check_flag, check_fraction
from btpinball.scoring.means import RollingMean
from btpinball.scoring.windows import WarmupTracker
lazy from btpinball.scoring.kernels.compilation import prepare_pair
lazy from btpinball.scoring.kernels.loss import (
    compute_loss,
    compute_relative_loss,
    fill_losses,
    fill_mean_losses,
    weight_error,
)

type MissingRule = Literal["zero", "skip"]


def compute_bar_losses(
    actual: FloatArray, predicted: FloatArray, quantile: float, relative: bool
) -> FloatArray:
    """Return the loss of each bar of one series, or NaN where it is undefined."""
    actual, predicted = prepare_pair(actual, predicted)
    losses = np.empty(len(actual))
    fill_losses(losses, actual, predicted, float(quantile), bool(relative))
    return losses


def _promote_tensor(values: Any) -> object:
    """Convert a half-precision tensor to float32: bfloat16 rounds a quantile of 0.999 to 1."""
    return (
        values.float() if hasattr(values, "element_size") and values.element_size() < 4 else values
    )


@overload
def pinball_loss[T: Tensor | Labelled](
    actual: T, predicted: ArrayInput, quantile: float = ...
) -> T: ...
@overload
def pinball_loss[T: Tensor | Labelled](
    actual: Number | Unlabelled, predicted: T, quantile: float = ...
) -> T: ...
@overload
def pinball_loss(  # type: ignore[overload-overlap]
    actual: Number, predicted: Number, quantile: float = ...
) -> float: ...
@overload
def pinball_loss(
    actual: Number | Unlabelled, predicted: Number | Unlabelled, quantile: float = ...
) -> FloatArray: ...
def pinball_loss(actual: ArrayInput, predicted: ArrayInput, quantile: float = 0.5) -> object:
    """Compute the pinball loss of each pair of values.

    The loss is `quantile` per unit by which `predicted` is below `actual`, and `1 - quantile` per
    unit by which it is above. A missing value gives NaN.

    Parameters
    ----------
    actual, predicted : number, list, array, column, frame or tensor
        Values from NumPy, pandas, Polars, Arrow or PyTorch, paired by position. A single number
        is paired with every value of the other input.
    quantile : float
        The quantile that `predicted` aims at, from 0 to 1.

    Returns
    -------
    number, array, column, frame or tensor
        The losses, with the type and labels of the first input that is a column or a frame. A
        list gives an array. A tensor gives a tensor of at least float32 precision, with gradients.

    Raises
    ------
    ParameterError
        If `quantile` is not from 0 to 1.
    DataError
        If the inputs differ in shape or labels.
    TypeError
        If an input does not hold numbers.

    Examples
    --------
    >>> pinball_loss([108, 95], 100, quantile=0.9).round(6)
    array([7.2, 0.5])
    """
    quantile = check_fraction("quantile", quantile)
    if is_float_vector(actual) and is_float_vector(predicted):
        return compute_bar_losses(actual, predicted, quantile, False)
    if is_tensor(actual) or is_tensor(predicted):
        tensors = {"actual": _promote_tensor(actual), "predicted": _promote_tensor(predicted)}
        actual_tensor, predicted_tensor = align_tensors(tensors)
        error = predicted_tensor - actual_tensor
        return weight_error(error, (error >= 0).to(error.dtype), quantile)
    inputs = {"actual": parse_input(actual), "predicted": parse_input(predicted)}
    actuals, predictions = align_inputs(inputs)
    order: Literal["C", "F"] = "F" if actuals.flags.f_contiguous else "C"  # This avoids a copy.
    losses = compute_bar_losses(actuals.ravel(order), predictions.ravel(order), quantile, False)
    return restore_type(losses.reshape(actuals.shape, order=order)[()], "loss", *inputs.values())


@overload
def rolling_quantile_loss[T: Labelled](
    actual: T,
    predicted: Number | Unlabelled | Labelled,
    length: int = ...,
    quantile: float = ...,
    *,
    relative: bool = ...,
    missing: MissingRule = ...,
) -> T: ...
@overload
def rolling_quantile_loss[T: Labelled](
    actual: Number | Unlabelled,
    predicted: T,
    length: int = ...,
    quantile: float = ...,
    *,
    relative: bool = ...,
    missing: MissingRule = ...,
) -> T: ...
@overload
def rolling_quantile_loss(
    actual: Number | Unlabelled,
    predicted: Number | Unlabelled,
    length: int = ...,
    quantile: float = ...,
    *,
    relative: bool = ...,
    missing: MissingRule = ...,
) -> FloatArray: ...
def rolling_quantile_loss(
    actual: Number | Unlabelled | Labelled,
    predicted: Number | Unlabelled | Labelled,
    length: int = 14,
    quantile: float = 0.5,
    *,
    relative: bool = False,
    missing: MissingRule = "zero",
) -> object:
    """Compute the moving mean of the pinball loss: the line of `QuantileLoss`, without cerebro.

    Parameters
    ----------
    actual, predicted : list, array, column or frame
        One series, oldest first, or a column per series, from NumPy, pandas, Polars or Arrow.
        Either may be a single number. Missing values before a series' first value are warm-up.
    length : int
        The number of bars in the mean.
    quantile : float
        The quantile that `predicted` aims at, from 0 to 1.
    relative : bool
        Divide each loss by the magnitude of the previous actual.
    missing : {"zero", "skip"}
        After the warm-up, read a missing value as zero, or leave its bar out of the mean.

    Returns
    -------
    array, column or frame
        The mean of each full window, with the type and labels of the first input that is a column
        or a frame. A list gives an array.

    Raises
    ------
    ParameterError
        If `length`, `quantile` or `missing` is out of range.
    DataError
        If the inputs differ in shape or labels, are not in time order, or hold several series in
        their rows.
    TypeError
        If both inputs are single numbers, or one does not hold numbers.

    Examples
    --------
    >>> rolling_quantile_loss([10, 12, 11, 15], [10, 10, 13, 11], length=2)
    array([nan, 0.5, 1. , 1.5])
    >>> rolling_quantile_loss([10, 12, 11, 15], [None, 10, 13, 11], length=2)
    array([nan, nan, 1. , 1.5])
    """
    calculation = RollingLoss(length, quantile, relative, missing)
    if is_float_vector(actual) and is_float_vector(predicted):
        return calculation.whole(actual, predicted)[0]
    return apply_to_series(calculation.whole, "loss", {"actual": actual, "predicted": predicted})


class RollingLoss:
    """The `Calculation` of the moving mean loss."""

    def __init__(self, length: int, quantile: float, relative: bool, missing: str) -> None:
        if missing not in ("zero", "skip"):
            raise ParameterError(
                t'{Parameter("missing")} must be "zero" or "skip", got {missing!r}'
            )
        self.length = check_count("length", length)
        self.quantile = check_fraction("quantile", quantile)
        self.relative = check_flag("relative", relative)
        self.warmup = self.length + self.relative
        self.reads_zero = missing == "zero"
        self._has_warned = False
        self._is_warming_up = True  # It ends on the bar after the first output, which is final.
        self._actual = self._previous_actual = nan

    # Only `step` needs these two, and creating them would slow down `whole` on short arrays.
    @cached_property
    def _mean(self) -> RollingMean:
        return RollingMean(self.length)

    @cached_property
    def _tracker(self) -> WarmupTracker:
        return WarmupTracker()

    def whole(self, actual: FloatArray, predicted: FloatArray) -> tuple[FloatArray]:
        actual, predicted = prepare_pair(actual, predicted)
        means = np.empty(len(actual))
        # A longer window has no mean either, and its length may not fit in 64 bits.
        length = min(self.length, len(means) + 1)
        if fill_mean_losses(
            means, actual, predicted, length, self.quantile, self.relative, self.reads_zero
        ):
            self._warn_of_zeros()
        return (means,)

    def step(self, new_bar: bool, actual: float, predicted: float) -> tuple[float]:
        if self._is_warming_up:
            self._tracker.step(new_bar, actual, predicted)
            self._is_warming_up = self._tracker.bar_count <= self.warmup
        loss = compute_loss(actual, predicted, self.quantile, False)
        if loss != loss and self.reads_zero and (actual != actual or predicted != predicted):
            loss = compute_loss(actual, predicted, self.quantile, True)
            if self._tracker.bar_count > self.relative:
                self._warn_of_zeros()
        if self.relative:
            if new_bar:
                self._previous_actual = self._actual
            self._actual = actual
            loss = compute_relative_loss(loss, self._previous_actual)
        result = self._mean.step(new_bar, loss)
        return (nan,) if self._is_warming_up and self._tracker.bar_count < self.warmup else result

    def _warn_of_zeros(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            issue_warning(
                DataWarning(
                    "missing values were read as zero, which inflates the loss: ",
                    t"{Parameter('missing', 'skip')} leaves those bars out",
                )
            )
