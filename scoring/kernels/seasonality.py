"""The time-of-day and day-of-week pattern of volatility, learned bar by bar.

A slot is selected by the time of the bar that has just closed, and describes the bar after it. So
no later timestamp is needed, and the slot of a session's last bar learns the overnight gap.
docs/reference/forecaster.md has the formulas. A comment
such as `# q` gives a field's symbol there.
"""

from math import exp, floor, inf, nan

import numpy as np

from btpinball.scoring.kernels.compilation import Record, RecordArray, compile_inline

HOUR, DAY, WEEK = 60, 1440, 10080  # All times in this module are in minutes.
MAX_INTRADAY_GAP = 20 * HOUR
# A gap opens a session if it exceeds MIN_SESSION_GAP, and this ratio to the previous gap.
MIN_SESSION_GAP, MIN_SESSION_GAP_RATIO = 3 * HOUR, 4
OPEN_TOLERANCE = 10  # A session's first bar may differ from the usual time by this many minutes.
MAX_OPEN_VOTES = 10
FACTOR_DECAY = 0.05  # This keeps the three tables from drifting in opposite directions.
MAX_LOG_FACTOR, MAX_LOG_CORRECTION = 3.0, 1.0
BAND_WIDTHS = 2.06  # The half-width of a 90% band of the logistic distribution.
HORIZON_FACTOR_RATE = 0.5

# A slot learns at the rate max(floor, 1 / (count + prior)). These are (prior, floor).
HOUR_SCHEDULE, DAY_SCHEDULE, WEEK_SCHEDULE = (3, 0.002), (10, 0.02), (50, 0.005)
MOVE_RATIO_SCHEDULE, BREACH_RATE_SCHEDULE = (60, 0.005), (100, 0.002)
CORRECTION_SCHEDULE, CORRECTION_GAIN = (300, 0.0006), 5.0

FACTOR_FIELDS = [("log_factor", "f8"), ("count", "i8")]  # g, k
HOUR_SLOT = np.dtype([*FACTOR_FIELDS, ("log_correction", "f8"), ("trial_count", "i8")])  # H, j
DAY_SLOT = np.dtype([*FACTOR_FIELDS, ("move_ratio", "f8"), ("horizon_factor", "f8")])  # U, P
SEASONAL_TABLES = np.dtype(
    [("hour", HOUR_SLOT, DAY // HOUR), ("day", DAY_SLOT, DAY), ("week", FACTOR_FIELDS, WEEK)]
)
SEASONAL_STATE = np.dtype(
    [
        ("last_minute", "f8"),
        ("last_gap", "f8"),
        ("open_minute", "f8"),  # The usual time of a session's first bar, minus `shift`.
        ("open_votes", "i8"),  # Recent sessions that match `open_minute`, minus those that do not.
        ("shift", "f8"),  # The daylight-saving offset.
        ("has_time", "?"),
        ("is_intraday", "?"),
        ("hour_index", "i8"),
        ("day_index", "i8"),
        ("week_index", "i8"),
        ("size_factor", "f8"),  # K
        ("move_factor", "f8"),  # K·U·exp(H)
        ("breach_rate", "f8"),  # B
        ("trial_count", "i8"),
    ],
    align=True,
)


def initialize_seasonality(state: RecordArray, tables: RecordArray) -> None:
    """Set the fields of zeroed records that do not start at zero."""
    state["last_minute"], state["last_gap"], state["breach_rate"] = nan, inf, 0.1
    state["size_factor"] = state["move_factor"] = 1.0
    tables["day"]["move_ratio"] = tables["day"]["horizon_factor"] = 1.0


@compile_inline
def compute_learning_rate(count: int, schedule: tuple[int, float]) -> float:
    return max(schedule[1], 1.0 / (count + schedule[0]))


@compile_inline
def track_daylight_saving(state: Record, minute: float) -> None:
    """Compare a session's first bar with the usual open, which a majority vote determines."""
    if state.open_votes == 0:
        state.open_minute = minute - state.shift
    offset = (minute - state.open_minute + DAY // 2) % DAY - DAY // 2
    shift = HOUR * floor(offset / HOUR + 0.5)
    if abs(shift) <= HOUR and abs(offset - shift) <= OPEN_TOLERANCE:
        state.shift = shift
        state.open_votes = min(state.open_votes + 1, MAX_OPEN_VOTES)
    else:
        state.open_votes -= 1


@compile_inline
def select_slots(state: Record, tables: Record, seconds: float) -> None:
    """Select the slots of a bar's time, in seconds since 1970, and compute their factors."""
    minute = float(floor(seconds / 60))
    gap = minute - state.last_minute
    if state.has_time:
        state.is_intraday |= gap < MAX_INTRADAY_GAP
        is_long_gap = gap > MIN_SESSION_GAP and gap > MIN_SESSION_GAP_RATIO * state.last_gap
        if is_long_gap or gap >= MAX_INTRADAY_GAP:
            track_daylight_saving(state, minute)
        state.last_gap = gap
    state.last_minute, state.has_time = minute, True

    state.week_index = int(minute - state.shift) % WEEK
    state.day_index = state.week_index % DAY
    state.hour_index = state.day_index // HOUR
    hour, day = tables.hour[state.hour_index], tables.day[state.day_index]
    log_factor = hour.log_factor + day.log_factor + tables.week[state.week_index].log_factor
    state.size_factor = exp(min(max(log_factor, -MAX_LOG_FACTOR), MAX_LOG_FACTOR))
    state.move_factor = state.size_factor * day.move_ratio * exp(hour.log_correction)


@compile_inline
def update_size_factors(state: Record, tables: Record, size_error: float, ratio: float) -> None:
    """Learn a bar's relative size error z, and its move-to-size ratio over the average one."""
    week = tables.week[state.week_index]
    week.count += 1
    rate = compute_learning_rate(week.count, WEEK_SCHEDULE)
    week.log_factor += rate * (size_error - FACTOR_DECAY * week.log_factor)
    if state.is_intraday:
        hour, day = tables.hour[state.hour_index], tables.day[state.day_index]
        hour.count += 1
        rate = compute_learning_rate(hour.count, HOUR_SCHEDULE)
        hour.log_factor += rate * (size_error - FACTOR_DECAY * hour.log_factor)
        day.count += 1
        rate = compute_learning_rate(day.count, DAY_SCHEDULE)
        day.log_factor += rate * (size_error - FACTOR_DECAY * day.log_factor)
        rate = compute_learning_rate(day.count, MOVE_RATIO_SCHEDULE)
        day.move_ratio += rate * (ratio - day.move_ratio)


@compile_inline
def update_hour_correction(state: Record, tables: Record, move: float, base_width: float) -> None:
    """Widen the hours in which large moves are more frequent than overall, and narrow the rest."""
    error = (abs(move) > BAND_WIDTHS * base_width * state.move_factor) - state.breach_rate
    state.trial_count += 1
    state.breach_rate += compute_learning_rate(state.trial_count, BREACH_RATE_SCHEDULE) * error
    hour = tables.hour[state.hour_index]
    hour.trial_count += 1
    rate = CORRECTION_GAIN * compute_learning_rate(hour.trial_count, CORRECTION_SCHEDULE)
    correction = hour.log_correction + rate * error
    hour.log_correction = min(max(correction, -MAX_LOG_CORRECTION), MAX_LOG_CORRECTION)


@compile_inline
def update_horizon_factor(tables: Record, day_index: int, factor: float) -> None:
    """Learn the root mean square `factor` of the bars that followed a day slot."""
    day = tables.day[day_index]
    day.horizon_factor += HORIZON_FACTOR_RATE * (factor - day.horizon_factor)
