"""The steps that the forecaster and recalibration share: learning a quantile, and sorting."""

from math import isnan

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import compile_inline

MIN_DENSITY = 0.001  # This bounds the step after one breach of an extreme quantile.


@compile_inline
def compute_quantile_step(quantile: float, actual: float, forecast: float) -> float:
    """Return the pinball loss's negative subgradient, scaled so that all quantiles learn alike.

    The scale is the logistic distribution's density at the quantile.
    """
    return (quantile - (actual < forecast)) / max(quantile * (1 - quantile), MIN_DENSITY)


@compile_inline
def sort_present_values(values: FloatArray, column: int) -> None:
    """Sort a column in place, leaving each NaN at its index. A sorted one takes linear time."""
    for index in range(1, len(values)):
        value, destination = values[index, column], index
        for earlier in range(index - 1, -1, -1):
            other = values[earlier, column]
            if other > value:
                values[destination, column], destination = other, earlier
            elif not isnan(other):
                break
        values[destination, column] = value
