"""When to deliver the bars of a feed, so that none is visible before its period has ended."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.engine.feed.day_numbers import convert_to_day_numbers
from btpinball.engine.feed.periods import (
    assume_earlier_periods,
    check_day_boundary,
    compute_calendar_periods,
    compute_periods,
    convert_to_utc,
    select_zone,
)
from btpinball.engine.feed.timing import FeedTiming

# backtrader ends a session 10 microseconds before midnight. In a zone, it rounds that up.
SESSION_END_MARGIN = pd.Timedelta(microseconds=10)
ZONED_END_MARGIN = pd.Timedelta(milliseconds=1)


@dataclass(frozen=True, eq=False)
class Schedule:
    """The delayed delivery of a feed's bars.

    Attributes
    ----------
    day_numbers : when each bar is delivered.
    order_deadlines : an order placed at or after this has seen prices later than the bar's open.
    zone : the zone in which the days of a dated feed end.
    """

    day_numbers: FloatArray
    order_deadlines: FloatArray
    zone: dt.tzinfo | None


def must_wait_for(timing: FeedTiming, other: FeedTiming) -> bool:
    """Return whether a bar of `timing`, at its own label, would lead the bars of `other`."""
    if other.size.duration != timing.size.duration:
        return other.size.duration < timing.size.duration
    if timing.is_staggered(other):
        return True
    if timing.is_dated:
        if timing.kind == other.kind or other.times is None:
            return other.is_stamped_late and not timing.is_stamped_late
        is_past_midnight = not other.is_dated or other.times.tz is not None  # in UTC
        return is_past_midnight or timing.label_position != other.label_position
    is_close_stamped = other.stamped_at == "close" and not other.is_dated
    return timing.stamped_at != "close" and (other.is_stamped_late or is_close_stamped)


def schedule_delivery(timing: FeedTiming, others: Sequence[FeedTiming]) -> Schedule | None:
    """Return the schedule of a feed beside `others`, or None if it keeps its timestamps."""
    others = [other for other in others if must_wait_for(timing, other)]
    if not others or timing.times is None:
        return None
    min_duration = min(other.size.duration for other in others)
    finest = [other for other in others if other.size.duration == min_duration]
    schedules = [_schedule_beside(timing, timing.times, other) for other in finest]
    day_numbers = np.stack([schedule.day_numbers for schedule in schedules]).max(axis=0)
    # Two short bars can end within one finer bar, and backtrader needs distinct timestamps.
    steps = np.arange(len(day_numbers))
    distinct = np.maximum.accumulate(day_numbers.view(np.int64) - steps) + steps
    deadlines = np.stack([schedule.order_deadlines for schedule in schedules]).min(axis=0)
    latest = max(schedules, key=lambda schedule: schedule.day_numbers[:1].sum())
    return Schedule(distinct.view(np.float64), deadlines, latest.zone)


def _schedule_beside(timing: FeedTiming, times: pd.DatetimeIndex, finer: FeedTiming) -> Schedule:
    if timing.is_dated and timing.size == finer.size and finer.times is not None:
        return _schedule_by_calendar(timing, finer)
    check_day_boundary(timing, finer)
    starts, ends = compute_periods(timing, times, finer)
    zone = select_zone(timing, finer)
    if timing.is_staggered(finer):  # neither is finer, so each is delivered at its own end
        deadlines = np.nextafter(convert_to_day_numbers(starts), np.inf)
        return Schedule(convert_to_day_numbers(ends), deadlines, zone)
    margin = SESSION_END_MARGIN if timing.is_dated and zone is None else ZONED_END_MARGIN
    if finer.times is None and not timing.is_dated:
        margin = pd.Timedelta(0)  # the finer bars may be stamped at their close
    day_numbers = convert_to_day_numbers(ends - margin)
    if timing.is_dated and timing.zone is not None and finer.zone is None and not finer.is_dated:
        starts = _find_earlier_starts(timing, finer)
    deadlines = convert_to_day_numbers(starts)
    if finer.times is not None and len(finer.times):
        day_numbers = _join_completing_bars(day_numbers, ends, finer)
        # An open is past once the strategy has seen a finer bar that ends after it.
        finer_ends = compute_periods(finer, finer.times, finer)[1].values
        indexes = finer_ends.searchsorted(starts.values, "right")
        deadlines = np.minimum(np.append(finer.day_numbers, np.inf)[indexes], day_numbers)
    elif finer.stamped_at == "close" and not finer.is_dated:
        deadlines = np.nextafter(deadlines, np.inf)
    if not timing.is_dated:
        day_numbers = np.maximum(day_numbers, timing.day_numbers)
    return Schedule(day_numbers, deadlines, zone)


def _join_completing_bars(
    day_numbers: FloatArray, ends: pd.DatetimeIndex, finer: FeedTiming
) -> FloatArray:
    """Move each of `day_numbers` to the finer bar within which its period ends, if there is one."""
    finer = assume_earlier_periods(finer, finer)
    finer_ends = compute_periods(finer, finer.known_times, finer)[1].values
    indexes = finer_ends.searchsorted(ends.values).clip(max=len(finer_ends) - 1)
    overshoots = finer_ends[indexes] - ends.values
    completes = (overshoots >= pd.Timedelta(0)) & (overshoots < finer.size.duration)
    return np.where(completes, finer.day_numbers[indexes], day_numbers)


def _find_earlier_starts(timing: FeedTiming, finer: FeedTiming) -> pd.DatetimeIndex:
    """Finer times with no zone are UTC or local: return the starts that are safe for both."""
    local_starts, utc_starts = (
        compute_periods(replace(timing, zone=x), timing.known_times, replace(finer, zone=x))[0]
        for x in (timing.zone, dt.UTC)
    )
    return local_starts.where(local_starts < utc_starts, utc_starts)


def _schedule_by_calendar(timing: FeedTiming, other: FeedTiming) -> Schedule:
    """Deliver each bar no earlier than the bar of `other` for the same date, week or month."""
    zone = other.known_times.tz
    midnights = convert_to_day_numbers(convert_to_utc(timing.known_times, zone))
    other_days = pd.Series(other.day_numbers).groupby(compute_calendar_periods(other, timing)).max()
    day_numbers, deadlines = (
        other_days.reindex(compute_calendar_periods(x, other)).to_numpy()
        for x in (timing, assume_earlier_periods(timing, other))
    )
    return Schedule(np.fmax(day_numbers, midnights), np.fmin(deadlines, midnights), zone)
