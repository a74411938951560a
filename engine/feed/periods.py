"""When the period of each bar starts and ends, whichever end labels it."""

import datetime as dt
from dataclasses import replace
from math import nan

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.alignment import join_as_of
from btpinball.core.errors import DataError, Parameter
from btpinball.engine.feed.bar_size import ONE_DAY, ONE_WEEK, BarSize
from btpinball.engine.feed.day_numbers import convert_to_datetime64, convert_to_day_numbers
from btpinball.engine.feed.timing import FeedTiming, StampedAt

MONDAY, FRIDAY = 0, 4
MAX_MONTH_START_DAY, MIN_MONTH_END_DAY = 7, 25  # of the first and the last trading day
DECISIVE_ERROR_RATIO = 4
MAX_DAY_OFFSET_HOURS = 12
MATCH_ERROR_RATIO = 100  # so high that the closes of another symbol do not reach it by chance


def select_zone(timing: FeedTiming, finer: FeedTiming) -> dt.tzinfo | None:
    """Return the zone in which the days of `timing` end, as seen from the `finer` feed."""
    if not timing.is_dated:
        return None if timing.times is None else timing.times.tz
    if finer.is_dated and not finer.is_stamped_late:
        return None  # dates are compared with dates
    if timing.zone is None or finer.zone is not None:
        return timing.zone or finer.zone
    # Times with no zone are UTC or local: the later midnight is safe for both.
    is_west = pd.Timestamp(2000, 1, 1, tz=timing.zone) > pd.Timestamp(2000, 1, 1, tz="UTC")
    return timing.zone if is_west else None


def compute_periods(
    timing: FeedTiming, times: pd.DatetimeIndex, finer: FeedTiming
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """Return the start and the end, in UTC, of the bars labelled `times`."""
    if timing.size.duration < ONE_DAY:
        times, zone = pd.DatetimeIndex(convert_to_datetime64(times)), None
    else:
        times, zone = times.tz_localize(None), select_zone(timing, finer)
    stamped_at = _infer_stamped_at(timing, times, finer)
    # A label that could be either end gets the earlier start and the later end.
    starts = ends = times
    if stamped_at != "start":
        ends = times + ONE_DAY if timing.is_dated else times
        starts = pd.DatetimeIndex((ends[:1] - timing.size.offset).append(ends[:-1]))
    if stamped_at != "close":
        ends = _add_period(times, timing.size)
    return convert_to_utc(starts, zone), convert_to_utc(ends, zone)


def assume_earlier_periods(timing: FeedTiming, other: FeedTiming) -> FeedTiming:
    """Return `timing`, with labels that could be either end read as the close."""
    stamped_at = _infer_stamped_at(timing, timing.known_times, other)
    return replace(timing, stamped_at=stamped_at or "close")


def compute_calendar_periods(timing: FeedTiming, other: FeedTiming) -> pd.PeriodIndex:
    """Return the date of each bar or, for weeks and longer, the week or month in which it ends."""
    times = timing.known_times.tz_localize(None)
    if timing.size.duration < ONE_WEEK:
        return times.to_period("D")
    if _infer_stamped_at(timing, times, other) != "close":
        times = _add_period(times, timing.size) - ONE_DAY
    return times.to_period("W" if timing.size.timeframe == bt.TimeFrame.Weeks else "M")


def _add_period(starts: pd.DatetimeIndex, size: BarSize) -> pd.DatetimeIndex:
    """Return the ends of start-stamped bars."""
    ends = (starts + size.offset).as_unit("us").values.copy()
    # Holidays, short months and daylight saving move the next start, which is then the end.
    tolerance = ONE_WEEK if size.duration > ONE_DAY else size.duration / 2
    next_starts = starts.values[1:]
    ends[:-1] = np.where(next_starts - ends[:-1] < tolerance, next_starts, ends[:-1])
    if size.timeframe == bt.TimeFrame.Days and size.compression > 1 and len(ends):
        last_day = starts[-1] + pd.offsets.BDay(size.compression - 1)  # they may be trading days
        ends[-1] = last_day + ONE_DAY
    return pd.DatetimeIndex(ends)


def convert_to_utc(times: pd.DatetimeIndex, zone: dt.tzinfo | None) -> pd.DatetimeIndex:
    if zone is None:
        return times
    return times.tz_localize(zone, ambiguous=False, nonexistent="shift_forward").tz_convert(None)


def _infer_stamped_at(
    timing: FeedTiming, times: pd.DatetimeIndex, finer: FeedTiming
) -> StampedAt | None:
    """Return the end that labels a bar, or None for weeks or months where it is not evident."""
    if timing.stamped_at or not timing.is_dated or timing.size.duration < ONE_WEEK or times.empty:
        return timing.stamped_at or "start"
    candidate_ends = [_add_period(times, timing.size), times + ONE_DAY]
    start_error, close_error = _measure_close_errors(timing, candidate_ends, finer)
    if DECISIVE_ERROR_RATIO * start_error < close_error:
        return "start"
    if DECISIVE_ERROR_RATIO * close_error < start_error:
        return "close"
    if timing.size.timeframe == bt.TimeFrame.Weeks:
        is_first_day, is_last_day = times.day_of_week == MONDAY, times.day_of_week == FRIDAY
    else:
        is_first_day, is_last_day = times.day <= MAX_MONTH_START_DAY, times.day >= MIN_MONTH_END_DAY
    if np.mean(is_first_day) > 0.5:
        return "start"
    return "close" if np.mean(is_last_day) > 0.5 else None


def check_day_boundary(timing: FeedTiming, finer: FeedTiming) -> None:
    """Refuse plain dates whose closes show that their days end after midnight in `finer`."""
    if not timing.is_dated or timing.zone or finer.is_dated:
        return
    midnights = compute_periods(timing, timing.known_times, replace(finer, zone=None))[1]
    hours = range(MAX_DAY_OFFSET_HOURS + 1)
    errors = _measure_close_errors(
        timing, [midnights + pd.Timedelta(hours=x) for x in hours], finer
    )
    for hour, error in zip(hours, errors, strict=True):
        if MATCH_ERROR_RATIO * error < errors[0]:
            raise DataError(
                f"a feed's closes match the intraday closes {hour} h after midnight, so its bars "
                "would be visible before they end: give it the market's zone with ",
                t"{Parameter('tzinput', ...)}, or the intraday feed ",
                Parameter("stamped_at", "close"),
            )


def _measure_close_errors(
    timing: FeedTiming, candidate_ends: list[pd.DatetimeIndex], finer: FeedTiming
) -> list[float]:
    """For each candidate, return the median distance of a close from `finer`'s last, or NaN."""
    if timing.closes is None or finer.closes is None or finer.times is None or finer.times.empty:
        return [nan] * len(candidate_ends)
    finer_times = convert_to_day_numbers(finer.times.tz_localize(None))
    medians = []
    for ends in candidate_ends:
        end_times = convert_to_day_numbers(ends.tz_localize(None))
        if finer.stamped_at != "close" or finer.is_dated:
            end_times = np.nextafter(end_times, 0)
        errors = np.abs(join_as_of(finer.closes, finer_times, end_times) - timing.closes)
        errors = errors[np.isfinite(errors) & (end_times <= finer_times[-1] + 1)]
        medians.append(float(np.median(errors)) if len(errors) else nan)
    return medians
