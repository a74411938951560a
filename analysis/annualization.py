"""How many bars make a year of trading."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.times import MICROSECONDS_PER_DAY, convert_to_wall_clock

DAY = MICROSECONDS_PER_DAY  # Every time in this module is in microseconds.
DAYS_PER_YEAR = 365.25
TRADING_DAYS_PER_YEAR = 252
# Over a shorter span, the bar count depends too much on how many weekends the span includes.
MIN_CALENDAR_SPAN = 90 * DAY
MAX_MARKET_CLOSURE = 35 * DAY  # A longer gap is missing data, and adds no trading time.
SATURDAY, SUNDAY = 2, 3  # The days since 1970-01-01, modulo 7.


def compute_bars_per_year(times: pd.DatetimeIndex, first_index: int = 0) -> float:
    """Return the bars in a trading year, for the returns over `times[first_index:]`.

    The result is NaN where `times` are too few to show the market's hours and days.

    >>> round(compute_bars_per_year(pd.date_range("2024-01-01", periods=400)))
    365
    >>> round(compute_bars_per_year(pd.bdate_range("2024-01-01", periods=10)))
    252
    """
    local_times = convert_to_wall_clock(times).view(np.int64)
    if local_times[-1] - local_times[first_index] < MIN_CALENDAR_SPAN:
        # The preceding year shows the calendar better than a short span does.
        first_index = int(local_times.searchsorted(local_times[-1] - 365 * DAY))
    local_times = local_times[first_index:]
    if len(local_times) < 2:
        return np.nan
    steps = np.diff(local_times)
    median_step = float(np.median(steps))
    is_missing_data = steps > max(MAX_MARKET_CLOSURE, 3 * median_step)
    span = steps[~is_missing_data].sum() + median_step * is_missing_data.sum()
    if span >= MIN_CALENDAR_SPAN or median_step > 1.5 * DAY:
        return float(len(steps) * DAYS_PER_YEAR * DAY / span)
    return _extrapolate_sessions(local_times // DAY, median_step)


def _extrapolate_sessions(days: NDArray[np.int64], median_step: float) -> float:
    """Return the bars in a session times the sessions in a year."""
    sessions, bar_counts = np.unique(days, return_counts=True)
    if len(sessions) < 2:
        return np.nan
    # The first and the last session may be incomplete.
    bars_per_session = float(np.median(bar_counts[1:-1]) if len(sessions) > 2 else bar_counts.max())
    if {SATURDAY, SUNDAY} <= set(sessions % 7):
        return bars_per_session * DAYS_PER_YEAR
    has_closed_day = sessions[-1] - sessions[0] >= len(sessions)
    has_overnight_gap = bars_per_session * median_step < 0.95 * DAY
    if has_closed_day or has_overnight_gap:
        return bars_per_session * TRADING_DAYS_PER_YEAR
    return np.nan  # A 24-hour market may or may not trade at weekends.
