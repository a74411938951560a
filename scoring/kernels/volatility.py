"""The expected size of the next bar's move: the part of a forecast that all quantiles share.

docs/reference/forecaster.md has the formulas. A comment
such as `# q` gives a field's symbol there.
"""

from math import exp, nan, sqrt

import numpy as np

from btpinball.scoring.kernels.compilation import Record, RecordArray, compile_inline

WARMUP_BARS = 20  # The first forecast needs this many bars in which the price moved.
# The update rates of the exponential moving averages.
FAST_RATE, MEDIUM_RATE, SLOW_RATE, TREND_RATE = 0.7, 0.06, 0.002, 0.15
WEIGHT_LEARNING_RATE = 0.03
MOVE_DISCOUNT = 0.3  # Gaps and one-way bars predict less volatility than retraced ranges.
MAX_SIZE_RATIO = 6.0  # A bar counts as at most this many average bars.
MAX_LOG_ADJUSTMENT = 1.0  # This bounds log(expected size / medium average).
MIN_UNIT_RANGES = 10.0  # A move is divided by at least this many ranges, for prices near zero.
HALT_BARS = 50  # A longer interval between moves is a trading halt, which updates no estimate.
MIN_SIZE, MAX_PRICE = 1e-100, 1e100  # Between these, no ratio of prices overflows or underflows.

VOLATILITY_STATE = np.dtype(
    [
        ("is_return", "i8"),  # Whether each value is a move, not a price.
        ("last_high", "f8"),
        ("last_low", "f8"),
        ("last_close", "f8"),
        ("warmup_prices", "f8", WARMUP_BARS),
        ("warmup_sizes", "f8", WARMUP_BARS),
        ("warmup_moves", "f8", WARMUP_BARS),
        ("moved_count", "i8"),  # n
        ("bars_since_move", "i8"),  # wait
        ("mean_move_interval", "f8"),  # G
        ("unit", "f8"),
        ("price_range", "f8"),  # R, in price; the averages below are fractions of the unit
        ("fast", "f8"),  # F
        ("medium", "f8"),  # M
        ("slow", "f8"),  # S
        ("slow_move", "f8"),  # A
        ("trend", "f8"),  # D
        ("fast_weight", "f8"),  # w
        ("slow_weight", "f8"),
        ("trend_weight", "f8"),
        ("fast_signal", "f8"),  # s
        ("slow_signal", "f8"),
        ("trend_signal", "f8"),
        ("expected_size", "f8"),  # E
        ("base_width", "f8"),
    ]
)


def initialize_volatility(state: RecordArray, *, is_return: bool) -> None:
    """Set the fields of zeroed records that do not start at zero."""
    state["is_return"] = is_return
    state["last_close"] = state["base_width"] = nan
    state["mean_move_interval"] = 1.0
    state["fast_weight"], state["slow_weight"], state["trend_weight"] = 0.6, 0.2, -0.2


@compile_inline
def measure_bar(state: Record, high: float, low: float, close: float) -> tuple[float, float]:
    """Return the bar's size and move in price. A bar that did not move has size 0 or NaN."""
    if state.is_return:
        return (1 - MOVE_DISCOUNT) * abs(close), close
    move = close - state.last_close
    top, bottom = (close, state.last_close) if move > 0.0 else (state.last_close, close)
    if top < high < MAX_PRICE:  # False for NaN
        top = high
    if bottom > low > -MAX_PRICE:
        bottom = low
    # A repeat of the last bar is a forward-filled halt, whatever its range.
    is_repeat = move == 0.0 and high == state.last_high and low == state.last_low
    state.last_high, state.last_low, state.last_close = high, low, close
    return 0.0 if is_repeat else top - bottom - MOVE_DISCOUNT * abs(move), move


@compile_inline
def compute_unit(state: Record, price: float) -> float:
    """Return the positive amount that a move is divided by to make it a return."""
    return 1.0 if state.is_return else max(abs(price), MIN_UNIT_RANGES * state.price_range)


@compile_inline
def compute_warmup_median(values: Record) -> float:
    """Select by counting, which compiles many times faster than np.median."""
    lower, upper = np.inf, -np.inf
    for value in values:
        below_count = above_count = 0
        for other in values:
            below_count += other < value
            above_count += other > value
        if max(below_count, above_count) <= WARMUP_BARS // 2:
            lower, upper = min(lower, value), max(upper, value)
    return (lower + upper) / 2


@compile_inline
def add_warmup_bar(state: Record, price: float, size: float, move: float) -> None:
    """Store a bar that moved. The last bar of the warm-up initializes the averages."""
    state.warmup_prices[state.moved_count] = abs(price)
    state.warmup_sizes[state.moved_count] = size
    state.warmup_moves[state.moved_count] = abs(move)
    state.moved_count += 1
    if state.moved_count < WARMUP_BARS:
        return
    max_size = MAX_SIZE_RATIO * compute_warmup_median(state.warmup_sizes)
    size_sum = move_sum = 0.0
    for index in range(WARMUP_BARS):
        size_sum += min(state.warmup_sizes[index], max_size)
        move_sum += state.warmup_moves[index] * min(1.0, max_size / state.warmup_sizes[index])
    state.price_range = size_sum / WARMUP_BARS
    unit = compute_unit(state, compute_warmup_median(state.warmup_prices))
    state.fast = state.medium = state.slow = state.price_range / unit
    state.slow_move = move_sum / WARMUP_BARS / unit


@compile_inline
def measure_size_error(
    state: Record, size: float, move: float, factor: float
) -> tuple[float, float]:
    """Return the relative error z of the expected size, and |move| / size over its average."""
    size_ratio = size / state.unit / factor / state.expected_size
    move_ratio = abs(move) / size * state.slow / state.slow_move if state.slow_move else 1.0
    return min(size_ratio, MAX_SIZE_RATIO) - 1.0, min(move_ratio, MAX_SIZE_RATIO)


@compile_inline
def update_averages(state: Record, size: float, move: float, factor: float) -> None:
    """Learn from a bar that moved after the warm-up, with the seasonal `factor` divided out."""
    state.moved_count += 1
    capped_size = min(size, MAX_SIZE_RATIO * state.price_range)
    state.price_range += MEDIUM_RATE * (capped_size - state.price_range)
    size, move = size / state.unit / factor, move / state.unit / factor
    max_size = MAX_SIZE_RATIO * state.medium
    if size > max_size:
        size, move = max_size, move * (max_size / size)

    gradient = WEIGHT_LEARNING_RATE * (size / state.expected_size - 1.0)
    state.fast_weight += gradient * state.fast_signal
    state.slow_weight += gradient * state.slow_signal
    state.trend_weight += gradient * state.trend_signal

    slow_rate = max(SLOW_RATE, 1.0 / state.moved_count)
    state.fast += FAST_RATE * (size - state.fast)
    state.medium += MEDIUM_RATE * (size - state.medium)
    state.slow += slow_rate * (size - state.slow)
    state.slow_move += slow_rate * (abs(move) - state.slow_move)
    state.trend += TREND_RATE * (move - state.trend)
    if state.bars_since_move <= HALT_BARS:
        state.mean_move_interval += slow_rate * (state.bars_since_move - state.mean_move_interval)


@compile_inline
def update_base_width(state: Record, price: float) -> None:
    """Forecast the next bar's size from the averages, and convert it to a move in price."""
    state.fast_signal = (state.fast - state.medium) / (state.fast + state.medium)
    state.slow_signal = (state.slow - state.medium) / (state.slow + state.medium)
    state.trend_signal = state.trend / state.medium
    adjustment = (
        state.fast_weight * state.fast_signal
        + state.slow_weight * state.slow_signal
        + state.trend_weight * state.trend_signal
    )
    adjustment = min(max(adjustment, -MAX_LOG_ADJUSTMENT), MAX_LOG_ADJUSTMENT)
    state.expected_size = state.medium * exp(adjustment)
    state.unit = compute_unit(state, price)
    expected_move = state.unit * state.expected_size * (state.slow_move / state.slow)
    # If one bar in G moves, the variance of any one bar is G times smaller.
    state.base_width = expected_move / sqrt(state.mean_move_interval)
