"""Reads a line of one feed on the bars of another, by time."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import nan
from operator import add

import numpy as np

from btpinball.core.alignment import count_available, join_as_of
from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import copy_values
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.engine.feed.day_numbers import (
    ROUNDING_ERROR_DAYS,
    convert_to_timestamps,
    get_local_date,
)
from btpinball.engine.feed.periods import compute_periods, create_time_basis
from btpinball.engine.feed.sources import get_feed, get_source_feed
from btpinball.engine.feed.timing import (
    ONE_DAY,
    FeedTiming,
    TimeframeCheck,
    describe_feed,
    is_price_feed,
)

type KeyFunction = Callable[[float], float]  # It takes a day number.
type KeyFunctions = tuple[KeyFunction | None, KeyFunction | None]

TOLERANCE_DAYS = 4 * ROUNDING_ERROR_DAYS


def _select_key_functions(source: Feed, clock_feed: Feed) -> KeyFunctions:
    """Return the key functions of the two feeds. None stands for the day number itself.

    A bar of `source` is known at a bar of `clock_feed` if its key is not the greater.
    """
    timing, clock_timing = describe_feed(source), describe_feed(clock_feed)
    get_key, get_clock_key = _select_keys_by_size(source, timing, clock_feed, clock_timing)
    if timing.has_default_size and not clock_timing.has_default_size:
        get_key = partial(_get_checked_key, TimeframeCheck(source), get_key)
    elif clock_timing.has_default_size and not timing.has_default_size:
        check = TimeframeCheck(clock_feed, timing.size.duration)
        get_clock_key = partial(_get_checked_key, check, get_clock_key)
    return get_key, get_clock_key


def _get_checked_key(check: TimeframeCheck, get_key: KeyFunction | None, day: float) -> float:
    check.check_step(day)
    return day if get_key is None else get_key(day)


def _select_keys_by_size(
    source: Feed, timing: FeedTiming, clock_feed: Feed, clock_timing: FeedTiming
) -> KeyFunctions:
    if (
        is_price_feed(source)
        and is_price_feed(clock_feed)
        and not (source._filters or clock_feed._filters)
    ):
        return None, None  # The run's schedule has ordered their day numbers.
    if _is_daily(timing) and _is_daily(clock_timing):
        return _create_date_key(source, timing), _create_date_key(clock_feed, clock_timing)
    # A price_feed has already delayed its own bars.
    if _has_price_source(source) or timing.size.duration <= clock_timing.size.duration:
        return None, None
    return PeriodEndKey(timing, clock_timing), _create_bar_end_key(clock_feed, clock_timing)


def _is_daily(timing: FeedTiming) -> bool:
    # A live or custom feed is daily by default, which proves nothing.
    return timing.size.duration == ONE_DAY and (timing.is_dated or timing.times is not None)


def _create_date_key(feed: Feed, timing: FeedTiming) -> KeyFunction:
    return partial(get_local_date, zone=feed._tz if _has_price_source(feed) else timing.zone)


def _has_price_source(feed: Feed) -> bool:
    return is_price_feed(get_source_feed(feed))


def _create_bar_end_key(clock_feed: Feed, timing: FeedTiming) -> KeyFunction:
    source = get_source_feed(clock_feed)
    is_delayed = is_price_feed(source) and (source.day_numbers != source.timing.day_numbers).any()
    if timing.times is None or is_delayed or (timing.stamped_at == "close" and not timing.is_dated):
        return partial(add, TOLERANCE_DAYS)
    # A week or a month may be labelled by its last day.
    return partial(add, min(timing.size.duration, ONE_DAY) / ONE_DAY + TOLERANCE_DAYS)


class PeriodEndKey:
    """Maps the timestamp of a coarse stock feed's bar to the end of its period."""

    def __init__(self, timing: FeedTiming, finer: FeedTiming) -> None:
        date_zone = finer.zone if finer.is_stamped_late else None
        self._timing, self._basis = timing, create_time_basis([timing, finer], date_zone)
        if timing.times is not None and len(timing.times):
            self._ends = compute_periods(timing, self._basis).ends

    def __call__(self, day: float) -> float:
        timing = self._timing
        if timing.times is not None:
            index = timing.day_numbers.searchsorted(day + TOLERANCE_DAYS, "right") - 1
            return float(self._ends[index])
        label = get_local_date(day, timing.zone) if timing.is_dated else day
        times = convert_to_timestamps(np.array([label], dtype=float))
        return float(compute_periods(replace(timing, times=times), self._basis).ends[0])


class AsOfReader:
    """A line on another feed, read as its latest value that is known at the bar of `clock_feed`."""

    def __init__(self, line: Line, clock_feed: Feed) -> None:
        self.has_value = False
        self._line, self._warmup = line, line._minperiod
        self._times, self._clock_times = get_feed(line).lines.datetime, clock_feed.lines.datetime
        self._get_key, self._get_clock_key = _select_key_functions(get_feed(line), clock_feed)
        self._value = nan
        self._pending: deque[tuple[float, float]] = deque()
        self._latest = (nan, nan)

    def read_all(self) -> FloatArray:
        return join_as_of(copy_values(self._line), *self._compute_keys())

    def count_warmup_bars(self) -> int:
        """Count the bars of `clock_feed` that precede the line's first value."""
        return int((count_available(*self._compute_keys()) < self._warmup).sum())

    def _compute_keys(self) -> tuple[FloatArray, FloatArray]:
        return (
            _apply_key(self._get_key, self._times),
            _apply_key(self._get_clock_key, self._clock_times),
        )

    def update(self) -> bool:
        """Follow both feeds, which advance in either order. Return whether the value changed."""
        if min(len(self._line), self._times.lencount) >= self._warmup:
            time, value = latest = (self._times[0], self._line[0])
            is_still_missing = value != value and self._latest[1] != self._latest[1]
            if time != self._latest[0] or not (latest == self._latest or is_still_missing):
                self._latest = latest
                key = time if self._get_key is None else self._get_key(time)
                self._pending.append((key, value))
        if not (self._pending and self._clock_times.lencount):
            return False
        time = self._clock_times[0]
        clock_key = time if self._get_clock_key is None else self._get_clock_key(time)
        has_changed = False
        while self._pending and self._pending[0][0] <= clock_key:
            self._value = self._pending.popleft()[1]
            self.has_value = has_changed = True
        return has_changed

    def __getitem__(self, ago: int) -> float:
        return self._value


def _apply_key(get_key: KeyFunction | None, times: Line) -> FloatArray:
    days = copy_values(times)
    return days if get_key is None else np.array([*map(get_key, days.tolist())], dtype=float)
