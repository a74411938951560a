"""Quantiles and expected shortfalls of a later close, as learned multiples of one width.

Each state array has a first axis of copies: `CURRENT` and, bar by bar, a `CHECKPOINT` from before
the last bar. docs/reference/forecaster.md has the formulas. A comment
such as `# q` gives a field's symbol there.
"""

from math import isnan, log, nan, sqrt
from typing import NamedTuple

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.scoring.kernels import seasonality, volatility
from btpinball.scoring.kernels.compilation import (
    Record,
    RecordArray,
    compile_concurrent_kernel,
    compile_inline,
    compile_kernel,
)
from btpinball.scoring.kernels.quantiles import compute_quantile_step, sort_present_values
from btpinball.scoring.kernels.volatility import HALT_BARS, MAX_PRICE, MIN_SIZE, WARMUP_BARS

CURRENT, CHECKPOINT = 0, 1
LOGISTIC_SCALE = 0.7  # Multiples start at the quantiles of a logistic distribution of this scale.
LEARNING_RATE = 0.0005
EXCESS_PRIOR = 50  # The initial excess has the weight of this many breaches.
MAX_EXCESS = 10.0  # One breach counts as an excess of at most this many widths.

type Bars = FloatArray | tuple[float]

FORECASTER_STATE = np.dtype(
    [
        ("volatility", volatility.VOLATILITY_STATE),
        ("seasonal", seasonality.SEASONAL_STATE),
        ("ring_index", "i8"),  # The index of the oldest bar in the ring buffers.
        ("value_sum", "f8"),  # This sum and the next cover the ring buffer.
        ("variance_sum", "f8"),
        ("tables", seasonality.SEASONAL_TABLES),
    ],
    align=True,
)
TAIL_STATE = np.dtype(
    [
        ("quantile", "f8"),  # q
        ("direction", "f8"),  # -1 or 1 for a shortfall below or above the quantile, else 0
        ("multiple", "f8"),  # m
        ("excess", "f8"),  # e
        ("count", "i8"),  # i
    ]
)
RECENT_BAR = np.dtype(
    [
        ("value", "f8"),
        ("variance", "f8"),  # The square of the seasonal factor that applied to the bar.
        ("day_index", "i8"),
        ("width", "f8"),  # The width of the forecasts made at the bar.
    ]
)


class ForecasterArrays(NamedTuple):
    """The leading arguments of `forecast_bars` and `forecast_bar`."""

    states: RecordArray  # Axis: copy.
    tails: RecordArray  # Axes: copy, quantile.
    recent_bars: RecordArray  # Axes: copy, ring index.
    recent_forecasts: FloatArray  # Axes: copy, ring index, quantile. The values may cross.


def create_forecaster_arrays(
    quantiles: list[float], horizon: int, *, is_return: bool, is_shortfall: bool, copy_count: int
) -> ForecasterArrays:
    """Create the state before the first bar, for `quantiles` in ascending order."""
    states = np.zeros(copy_count, FORECASTER_STATE)
    volatility.initialize_volatility(states["volatility"], is_return=is_return)
    seasonality.initialize_seasonality(states["seasonal"], states["tables"])
    tails = [
        (q, is_shortfall * (-1 if q < 0.5 else 1), LOGISTIC_SCALE * log(q / (1 - q)), 1.0, 0)
        for q in quantiles
    ]
    recent_bars = np.zeros((copy_count, horizon), RECENT_BAR)
    recent_bars["width"] = nan
    return ForecasterArrays(
        states,
        np.array([tails] * copy_count, TAIL_STATE),
        recent_bars,
        np.full((copy_count, horizon, len(quantiles)), nan),
    )


@compile_inline
def update_volatility(state: Record, high: float, low: float, close: float) -> bool:
    """Learn the bar's size. Return whether it is after the warm-up and not in a halt."""
    level, seasonal = state.volatility, state.seasonal
    size, move = volatility.measure_bar(level, high, low, close)
    level.bars_since_move += 1
    is_trading = level.moved_count >= WARMUP_BARS and level.bars_since_move <= HALT_BARS
    if is_trading and seasonal.is_intraday:
        seasonality.update_hour_correction(seasonal, state.tables, move, level.base_width)
    if size > MIN_SIZE:
        if level.moved_count < WARMUP_BARS:
            volatility.add_warmup_bar(level, close, size, move)
        else:
            if seasonal.has_time:
                error, ratio = volatility.measure_size_error(
                    level, size, move, seasonal.size_factor
                )
                seasonality.update_size_factors(seasonal, state.tables, error, ratio)
            volatility.update_averages(level, size, move, seasonal.size_factor)
        if level.moved_count >= WARMUP_BARS:
            volatility.update_base_width(level, close)
        level.bars_since_move = 0
    return bool(is_trading)


@compile_inline
def update_recent_bars(state: Record, recent_bars: RecordArray, value: float) -> None:
    """Replace the oldest bar in the sums over the horizon, and learn its slot's horizon factor."""
    horizon, oldest = recent_bars.shape[1], recent_bars[CURRENT, state.ring_index]
    variance = state.seasonal.move_factor * state.seasonal.move_factor
    state.value_sum += value - oldest.value
    state.variance_sum += variance - oldest.variance
    oldest.value, oldest.variance = value, variance
    if state.ring_index == 0:  # Recompute the sums once per cycle, to discard their rounding error.
        state.value_sum = state.variance_sum = 0.0
        for index in range(horizon):
            state.value_sum += recent_bars[CURRENT, index].value
            state.variance_sum += recent_bars[CURRENT, index].variance
    if horizon > 1 and oldest.width > 0:
        factor = sqrt(max(state.variance_sum, 0.0) / horizon)
        seasonality.update_horizon_factor(state.tables, oldest.day_index, factor)


@compile_inline
def compute_width(state: Record, horizon: int) -> float:
    """Return the expected absolute move over the next `horizon` bars."""
    level = state.volatility
    if horizon == 1:
        return float(level.base_width * state.seasonal.move_factor)
    factor = state.tables.day[state.seasonal.day_index].horizon_factor
    # Over a longer horizon, volatility reverts further towards its slow average.
    reversion = (level.slow / level.expected_size) ** ((1 - 1 / sqrt(horizon)) / 3)
    return float(level.base_width * factor * sqrt(horizon) * reversion)


@compile_inline
def update_tail(tail: Record, actual: float, forecast: float, width: float, horizon: int) -> None:
    """Learn a quantile's multiple, and the mean excess beyond it, from one of its forecasts."""
    rate = LEARNING_RATE / sqrt(horizon)
    tail.multiple += rate * compute_quantile_step(tail.quantile, actual, forecast)
    if tail.direction:
        probability = min(tail.quantile, 1 - tail.quantile)
        excess = min(max(tail.direction * (actual - forecast), 0.0) / width, MAX_EXCESS)
        tail.count += 1
        rate = max(rate, 1 / (tail.count + EXCESS_PRIOR * sqrt(horizon) / probability))
        tail.excess += rate * (excess / probability - tail.excess)


@compile_concurrent_kernel
def forecast_bars(
    states: RecordArray,
    tails: RecordArray,
    recent_bars: RecordArray,
    recent_forecasts: FloatArray,
    output: FloatArray,
    seconds: Bars,
    high: Bars,
    low: Bars,
    close: Bars,
) -> None:
    """Write the forecasts made at each bar to the last columns of `output`, a row per quantile.

    The column before those holds the forecasts in force.
    """
    state, horizon = states[CURRENT], recent_bars.shape[1]
    for bar in range(len(close)):
        value, column = close[bar], output.shape[1] - len(close) + bar
        if not abs(value) < MAX_PRICE:  # A missing close changes no state.
            for index in range(len(output)):
                output[index, column] = output[index, column - 1]
            continue
        ring_index = state.ring_index
        oldest = recent_bars[CURRENT, ring_index]
        should_learn = update_volatility(state, high[bar], low[bar], value) and oldest.width > 0
        update_recent_bars(state, recent_bars, value)
        if not isnan(seconds[bar]):
            seasonality.select_slots(state.seasonal, state.tables, seconds[bar])

        width = compute_width(state, horizon)
        actual, origin = (state.value_sum, 0.0) if state.volatility.is_return else (value, value)
        for index in range(len(output)):
            tail, forecast = tails[CURRENT, index], recent_forecasts[CURRENT, ring_index, index]
            if should_learn:
                update_tail(tail, actual, forecast, oldest.width, horizon)
            forecast = recent_forecasts[CURRENT, ring_index, index] = origin + tail.multiple * width
            if tail.direction:
                forecast += tail.direction * tail.excess * width
            output[index, column] = forecast
        sort_present_values(output, column)
        oldest.day_index, oldest.width = state.seasonal.day_index, width
        state.ring_index = ring_index + 1 if ring_index + 1 < horizon else 0


@compile_kernel
def forecast_bar(
    states: RecordArray,
    tails: RecordArray,
    recent_bars: RecordArray,
    recent_forecasts: FloatArray,
    output: FloatArray,
    seconds: float,
    high: float,
    low: float,
    close: float,
    is_new_bar: bool,
) -> None:
    """Save a checkpoint before a new bar, or restore it before a revised one, and run the bar.

    `output` has two columns: the forecasts made at the previous bar, and at this one.
    """
    source, target = (CURRENT, CHECKPOINT) if is_new_bar else (CHECKPOINT, CURRENT)
    state, copy = states[source], states[target]
    ring_index, slots = state.ring_index, state.seasonal
    copy.volatility, copy.seasonal, copy.ring_index = state.volatility, slots, ring_index
    copy.value_sum, copy.variance_sum = state.value_sum, state.variance_sum
    # One bar changes only these elements of the tables and the ring buffers.
    copy.tables.hour[slots.hour_index] = state.tables.hour[slots.hour_index]
    copy.tables.week[slots.week_index] = state.tables.week[slots.week_index]
    for day_index in (slots.day_index, recent_bars[source, ring_index].day_index):
        copy.tables.day[day_index] = state.tables.day[day_index]
    recent_bars[target, ring_index] = recent_bars[source, ring_index]
    for index in range(len(output)):
        tails[target, index] = tails[source, index]
        recent_forecasts[target, ring_index, index] = recent_forecasts[source, ring_index, index]
        if is_new_bar:
            output[index, 0] = output[index, 1]
    bar = (seconds,), (high,), (low,), (close,)
    forecast_bars(states, tails, recent_bars, recent_forecasts, output, *bar)
