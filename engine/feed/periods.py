"""The start and the end of every bar. Nothing else computes them."""

import datetime as dt
from collections.abc import Sequence
from typing import NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.times import localize_times
from btpinball.engine.feed.day_numbers import convert_to_datetime64, convert_to_day_numbers
from btpinball.engine.feed.timing import MONTH_COUNTS, ONE_DAY, ONE_WEEK, FeedTiming, StampedAt

type Bounds = tuple[pd.DatetimeIndex, pd.DatetimeIndex]  # The starts and the ends.

# The end that labels a bar, by `FeedTiming.label_position`.
WEEK_LABELS: dict[int | None, StampedAt] = {0: "start", 4: "close"}
MONTH_LABELS: dict[int | None, StampedAt] = {0: "start", 3: "close"}
# Holidays move a label by at most this many days from its usual weekday, or its month's edge.
MAX_WEEK_SHIFT_DAYS, MAX_MONTH_SHIFT_DAYS = 4, 6


class Periods(NamedTuple):
    """Each bar's start and end as day numbers, and the zone in which the feed's dates end."""

    starts: FloatArray
    ends: FloatArray
    zone: dt.tzinfo | None


class TimeBasis(NamedTuple):
    """What the periods of a feed depend on in the feeds beside it.

    Attributes
    ----------
    has_intraday : whether any feed is intraday. If none is, bars pair by date in `zones[0]`.
    zones : the zones of the intraday feeds, with None for naive times.
    is_uniform : whether all feeds have one convention, so that it need not be known.
    """

    has_intraday: bool
    zones: tuple[dt.tzinfo | None, ...]
    is_uniform: bool


def create_time_basis(timings: Sequence[FeedTiming], date_zone: dt.tzinfo | None) -> TimeBasis:
    """Return the basis of `timings`. With no intraday feed, all dates are in `date_zone`."""
    zones = tuple(dict.fromkeys(timing.zone for timing in timings if timing.is_intraday))
    is_uniform = len({timing.convention for timing in timings}) == 1
    return TimeBasis(bool(zones), zones or (date_zone,), is_uniform)


def find_labelled_end(timing: FeedTiming) -> StampedAt | None:
    """Return the end of its period that labels a bar, or None if the labels do not show it."""
    if timing.stamped_at is None and timing.label_position is not None:
        is_weekly = timing.size.timeframe == bt.TimeFrame.Weeks
        return (WEEK_LABELS if is_weekly else MONTH_LABELS).get(timing.label_position)
    return timing.stamped_at or "start"


def compute_periods(timing: FeedTiming, basis: TimeBasis) -> Periods:
    """Return the periods of a feed with known times. What is unknown widens a period."""
    is_timed_day = timing.size.duration == ONE_DAY and not timing.is_dated
    if timing.is_intraday or (is_timed_day and basis.has_intraday):
        labels = pd.DatetimeIndex(convert_to_datetime64(timing.known_times))
        starts, ends = _compute_fixed_bounds(labels, timing.size.duration, timing.stamped_at)
        if is_timed_day and timing.stamped_at is None:  # An afternoon label may be the close.
            time_of_day = timing.local_times - timing.local_times.normalize()
            starts = starts.where(timing.local_times.hour < 12, starts - time_of_day)
        return Periods(convert_to_day_numbers(starts), convert_to_day_numbers(ends), timing.zone)

    labelled_end = find_labelled_end(timing) or ("start" if basis.is_uniform else None)
    starts, ends = _compute_date_bounds(timing, labelled_end or "close")
    if labelled_end is None:
        ends = _compute_date_bounds(timing, "start")[1]
    zones = basis.zones
    if basis.has_intraday and timing.zone is not None:
        zones = (timing.zone, None) if None in zones else (timing.zone,)  # Naive may be local.
    start_days, end_days = (
        np.array([convert_to_day_numbers(localize_times(x, zone, is_end=True)) for zone in zones])
        for x in (starts, ends)
    )
    latest_zone = zones[int(end_days[:, 0].argmax())]
    return Periods(start_days.min(axis=0), end_days.max(axis=0), latest_zone)


def _compute_fixed_bounds(
    labels: pd.DatetimeIndex, duration: pd.Timedelta, labelled_end: StampedAt | None
) -> Bounds:
    # Weekends, short bars and daylight saving move the adjacent label, which is then the bound.
    max_step = duration + (ONE_WEEK if duration > ONE_DAY else duration / 2)
    values = labels.to_numpy()
    rows = np.flatnonzero(np.diff(values) < max_step.to_timedelta64())
    if labelled_end == "close":
        starts = values - duration.to_timedelta64()
        starts[rows + 1] = values[rows]
        return pd.DatetimeIndex(starts), labels
    ends = values + duration.to_timedelta64()
    ends[rows] = values[rows + 1]
    return labels, pd.DatetimeIndex(ends)


def _compute_date_bounds(timing: FeedTiming, labelled_end: StampedAt) -> Bounds:
    """Return the local midnights at which bars of a day or longer start and end."""
    dates, (timeframe, compression) = timing.dates, timing.size
    is_close = labelled_end == "close"
    if timing.size.duration == ONE_DAY:
        return dates, pd.DatetimeIndex(dates.to_numpy() + ONE_DAY.to_timedelta64())
    if timing.label_position is None:
        labels = dates + ONE_DAY if is_close else dates
        starts, ends = _compute_fixed_bounds(labels, timing.size.duration, labelled_end)
        if not is_close:  # The last bar has no next label, and its days may be trading days.
            last_end = dates[-1] + pd.offsets.BDay(compression - 1) + ONE_DAY
            ends = ends[:-1].insert(len(ends) - 1, max(last_end, ends[-1]))
        return starts, ends

    length: pd.Timedelta | pd.DateOffset
    if timeframe == bt.TimeFrame.Weeks:
        length, max_shift = timing.size.duration, MAX_WEEK_SHIFT_DAYS
        shifts = (dates.day_of_week - timing.label_position) * (-1 if is_close else 1) % 7
    else:
        length = pd.DateOffset(months=MONTH_COUNTS[timeframe] * compression)
        max_shift = MAX_MONTH_SHIFT_DAYS
        shifts = dates.days_in_month - dates.day if is_close else dates.day - 1
    offsets = np.where(shifts <= max_shift, shifts, 0).astype("timedelta64[D]")
    # A partial bar, such as a symbol's first or last, is bounded by the adjacent one.
    if is_close:
        ends = dates + offsets + ONE_DAY
        starts = ends - length
        return pd.DatetimeIndex(np.r_[starts[:1], np.maximum(starts[1:], ends[:-1])]), ends
    starts = dates - offsets
    ends = starts + length
    return starts, pd.DatetimeIndex(np.r_[np.minimum(ends[:-1], starts[1:]), ends[-1:]])
