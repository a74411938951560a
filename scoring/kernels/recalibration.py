"""An online correction to another model's quantile forecast.

docs/reference/recalibration.md has the formulas. A comment such as `# n` gives a field's symbol
there.
"""

from math import isfinite, sqrt

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels.compilation import (
    Record,
    RecordArray,
    compile_inline,
    compile_kernel,
)
from btpinball.scoring.kernels.quantiles import compute_quantile_step, sort_present_values

WARMUP_BARS = 20  # Learning starts after this many bars with a forecast and an outcome.
LEARNING_GAIN, LEARNING_PRIOR, MIN_LEARNING_RATE = 0.3, 100, 0.0003
SCALE_RATE = 0.06
MAX_ERROR_RATIO = 6.0  # An error counts as at most this many average errors.
EVIDENCE_DECAY = 0.999
MIN_SQUARED_Z = 2.0  # No correction applies while the breach count's squared z-score is below this.

RECALIBRATION_STATE = np.dtype(
    [
        ("quantile", "f8"),
        ("count", "i8"),  # n
        ("scale", "f8"),  # u
        ("offset", "f8"),  # b
        ("breach_deficit", "f8"),  # D
        ("deficit_variance", "f8"),  # V
        ("ring_index", "i8"),  # The index of the next bar in the ring buffer.
    ]
)
CORRECTION = np.dtype([("full", "f8"), ("shrunk", "f8")])  # b·u, and λ·b·u


def create_recalibration_arrays(
    quantiles: list[float], horizon: int
) -> tuple[RecordArray, RecordArray]:
    """Create a state per quantile, and a ring buffer of the corrections of its next bars."""
    states = np.zeros(len(quantiles), RECALIBRATION_STATE)
    states["quantile"] = quantiles
    return states, np.zeros((len(quantiles), horizon), CORRECTION)


@compile_inline
def learn_outcome(
    state: Record, correction: Record, horizon: int, actual: float, predicted: float
) -> None:
    """Learn from a bar, and replace its `correction` with that of the bar `horizon` later."""
    quantile, error = state.quantile, abs(actual - predicted)
    if isfinite(error):
        if state.count >= WARMUP_BARS:
            rate = max(MIN_LEARNING_RATE, LEARNING_GAIN / (state.count + LEARNING_PRIOR))
            step = compute_quantile_step(quantile, actual, predicted + correction.full)
            state.offset += rate / sqrt(horizon) * step
            if state.scale > 0:
                error = min(error, MAX_ERROR_RATIO * state.scale)
        state.count += 1
        state.scale += max(SCALE_RATE, 1 / state.count) * (error - state.scale)

        deficit = EVIDENCE_DECAY * state.breach_deficit + quantile
        # A tie may count as any fraction of a breach, so it is never evidence of miscalibration.
        breach = min(max(deficit, 0.0), 1.0) if actual == predicted else 1.0 * (actual < predicted)
        state.breach_deficit = deficit - breach
        state.deficit_variance *= EVIDENCE_DECAY * EVIDENCE_DECAY
        state.deficit_variance += horizon * quantile * (1 - quantile)

    squared_deficit = state.breach_deficit * state.breach_deficit
    threshold = MIN_SQUARED_Z * state.deficit_variance
    weight = 1 - threshold / squared_deficit if squared_deficit > threshold else 0.0
    correction.full = state.offset * state.scale
    correction.shrunk = weight * correction.full
    state.ring_index = state.ring_index + 1 if state.ring_index + 1 < horizon else 0


@compile_kernel
def recalibrate_bars(
    states: RecordArray, corrections: RecordArray, actual: FloatArray, forecasts: FloatArray
) -> None:
    """Correct `forecasts` in place. It has a row per ascending quantile, and a column per bar."""
    for bar in range(len(actual)):
        for index in range(len(states)):
            state, predicted = states[index], forecasts[index, bar]
            correction = corrections[index, state.ring_index]
            forecasts[index, bar] = predicted + correction.shrunk
            learn_outcome(state, correction, corrections.shape[1], actual[bar], predicted)
        sort_present_values(forecasts, bar)


@compile_kernel
def recalibrate_bar(
    states: RecordArray, corrections: RecordArray, actual: float, predicted: float
) -> float:
    """Learn from a completed bar of one quantile, and return the correction of the next bar."""
    state = states[0]
    learn_outcome(state, corrections[0, state.ring_index], corrections.shape[1], actual, predicted)
    return float(corrections[0, state.ring_index].shrunk)
