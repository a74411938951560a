"""The calendar of a table with cutoffs, and evidence that the table omits steps.

A horizon is counted in the table's times and cutoffs, so it is too short if a step has no row.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.core.times import convert_to_wall_clock
from btpinball.scoring.codes import Integers, Mask

DAY = np.timedelta64(1, "D")
MAX_SESSION_DAYS = 20 / 24  # times of day within a shorter range pause overnight
STANDARD_BAR_DAYS = np.r_[np.array([1 / 60, 1, 5, 10, 15, 30, 60, 240]) / 1440, 1, 7, 30, 91, 365]
MAX_BAR_RATIO = 1.5  # a longer interval between two times is a gap
# A gap at one step of more than this share of the windows is an omission, and not a closure.
MAX_CLOSURE_SHARE = 0.7
# Saturday and Sunday, Friday and Saturday, either day alone, or none. Monday is 0.
WEEKENDS: tuple[list[int], ...] = ([5, 6], [4, 5], [6], [5], [])
EPOCH_WEEKDAY = 3
MIN_CUTOFF_COUNT = 3  # with fewer, a holiday can fall on the same step of every window


class Calendar(NamedTuple):
    """The distinct `times` and cutoffs of a table, in ascending order."""

    times: pd.Index
    positions: FloatArray  # in days, without weekends that have no row, or in the unit of numbers
    session_codes: Integers  # the date of intraday times that pause overnight, and otherwise zero
    has_holidays: bool  # whether the bars are weekdays or longer, so that a holiday omits one


def find_open_days(times: NDArray[np.datetime64], series_codes: Integers) -> Mask:
    """Return a row of weekdays for each series, False on the first of `WEEKENDS` with no time."""
    has_row = np.zeros((series_codes.max() + 1, 7), bool)
    has_row[series_codes, (times.astype("M8[D]").astype(int) + EPOCH_WEEKDAY) % 7] = True
    is_closed = np.array([np.isin(range(7), days) for days in WEEKENDS])
    return np.asarray(~is_closed[(has_row @ is_closed.T).argmin(axis=1)])


def build_calendar(
    times: pd.Index, row_indexes: Integers, *, cutoffs_are_bars: bool = False
) -> Calendar:
    """Build the calendar of `times`, of which those at `row_indexes` have a row.

    With `cutoffs_are_bars`, a day that has a cutoff is no part of a weekend.
    """
    session_codes = np.zeros(len(times), int)
    if not isinstance(times, pd.DatetimeIndex):
        return Calendar(times, np.asarray(times - times[0], float), session_codes, False)
    local_times = convert_to_wall_clock(times)
    offsets = local_times - local_times.astype("M8[D]")
    if len(row_indexes) > 1 and not np.ptp(offsets[row_indexes]):
        # The rows are dates, so a cutoff's time of day only decides which date is known.
        local_times = (local_times - offsets[row_indexes[0]]).astype("M8[D]")
        positions = (local_times - local_times[0]) / DAY
    else:
        positions = np.asarray((times - times[0]) / DAY)
    dates = local_times.astype("M8[D]")
    shortest_gap = np.diff(positions).min(initial=np.inf)
    if max(np.ptp(offsets) / DAY, shortest_gap) < MAX_SESSION_DAYS:
        session_codes = dates.astype(int)
    bar_dates = dates if cutoffs_are_bars else dates[row_indexes]
    [open_days] = find_open_days(bar_dates, np.zeros(len(bar_dates), int))
    skips_weekends = shortest_gap < 7 and not open_days.all()
    if skips_weekends:
        day_counts = np.busday_count(dates[0] + DAY, dates + DAY, open_days)
        positions = day_counts + (local_times - dates) / DAY
    has_holidays = bool(skips_weekends and shortest_gap >= MAX_SESSION_DAYS)
    return Calendar(times, np.maximum.accumulate(positions), session_codes, has_holidays)


def has_window_across_weekend(
    calendar: Calendar, indexes: Integers, window_codes: Integers
) -> bool:
    """Return whether one window has rows on both sides of a weekend. `indexes` are their times'."""
    if not isinstance(times := calendar.times, pd.DatetimeIndex):
        return False
    closed_counts = np.round(np.asarray((times - times[0]) / DAY) - calendar.positions)[indexes]
    window_counts = np.empty(window_codes.max() + 1)
    window_counts[window_codes] = closed_counts  # Each window keeps the count of one of its rows.
    return bool((window_counts[window_codes] != closed_counts).any())


@np.errstate(divide="ignore", invalid="ignore")
def omits_steps(calendar: Calendar, keys: Integers, targets: Integers, origins: Integers) -> bool:
    """Return whether a table appears to omit bars between its cutoffs and its rows.

    `keys` has `series code * len(calendar.times) + time index` for each observation, in ascending
    order. `targets` and `origins` are each row's indexes in it, at its time and at its cutoff.
    """
    series_codes, indexes = np.divmod(keys, len(calendar.times))
    positions, sessions = calendar.positions[indexes], calendar.session_codes[indexes]
    steps, starts = targets - origins, np.flatnonzero(np.diff(series_codes, prepend=-1))
    gaps = np.diff(positions, prepend=0)
    gaps[starts] = np.inf
    bar_sizes = np.minimum.reduceat(gaps, starts)
    has_row = np.zeros(len(keys), bool)
    has_row[targets] = True
    listed = np.flatnonzero(has_row)
    first_targets = listed[listed.searchsorted(starts)]
    has_unlisted_cutoffs = (
        ~has_row[origins] & (origins > first_targets[series_codes[origins]])
    ).any()
    if calendar.times.dtype.kind in "iu":
        bar_sizes[:] = 1
    elif calendar.times.dtype.kind == "M" and not np.ptp(steps) and has_unlisted_cutoffs:
        # The tenth step of daily bars looks like the first of ten-day bars, which are rarer.
        bar_sizes *= np.isclose(bar_sizes[:, None], STANDARD_BAR_DAYS, rtol=0.1).any(axis=1)

    def has_gap(earlier: Integers, later: Integers, holiday_count: int) -> Mask:
        bar_counts = (positions[later] - positions[earlier]) / bar_sizes[series_codes[later]]
        is_long = bar_counts > MAX_BAR_RATIO + holiday_count * calendar.has_holidays
        return np.asarray(is_long & (sessions[later] == sessions[earlier]))

    previous = np.maximum(np.r_[0, listed][has_row.cumsum()[targets] - 1], origins)
    has_few_cutoffs = np.count_nonzero(np.bincount(indexes[origins])) < MIN_CUTOFF_COUNT
    follows_gap = has_gap(previous, targets, int(has_few_cutoffs))
    is_within_session = sessions[targets] == sessions[previous]
    gap_shares = np.bincount(steps, follows_gap) / np.bincount(steps, is_within_session)
    # No earlier window lists the bars before a series' first row, so that gap is tested alone.
    first_share = has_gap(first_targets - 1, first_targets, 1).mean()
    return bool((np.r_[gap_shares, first_share] > MAX_CLOSURE_SHARE).any())
