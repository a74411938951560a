"""The keys by which a line on one feed is joined to the bars of another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.day_numbers import (
    ROUNDING_ERROR_DAYS,
    convert_to_timestamps,
    get_local_date,
)
from btpinball.engine.feed.periods import compute_periods, create_time_basis
from btpinball.engine.feed.sources import get_source_feed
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


def select_key_functions(source: Feed, clock: Feed) -> KeyFunctions:
    """Return the key functions of the two feeds. None stands for the day number itself.

    A bar of `source` is known at a bar of `clock` if its key is not the greater.
    """
    timing, clock_timing = describe_feed(source), describe_feed(clock)
    get_key, get_clock_key = _select_by_size(source, timing, clock, clock_timing)
    if timing.has_default_size and not clock_timing.has_default_size:
        get_key = partial(_get_checked_key, TimeframeCheck(source), get_key)
    elif clock_timing.has_default_size and not timing.has_default_size:
        check = TimeframeCheck(clock, timing.size.duration)
        get_clock_key = partial(_get_checked_key, check, get_clock_key)
    return get_key, get_clock_key


def _get_checked_key(check: TimeframeCheck, get_key: KeyFunction | None, day: float) -> float:
    check.check_step(day)
    return day if get_key is None else get_key(day)


def _select_by_size(
    source: Feed, timing: FeedTiming, clock: Feed, clock_timing: FeedTiming
) -> KeyFunctions:
    if is_price_feed(source) and is_price_feed(clock) and not (source._filters or clock._filters):
        return None, None  # The run's schedule has ordered their day numbers.
    if _is_daily(timing) and _is_daily(clock_timing):
        return _create_date_key(source, timing), _create_date_key(clock, clock_timing)
    # A price_feed has already delayed its own bars.
    if _has_price_source(source) or timing.size.duration <= clock_timing.size.duration:
        return None, None
    return PeriodEndKey(timing, clock_timing), _create_bar_end_key(clock, clock_timing)


def _is_daily(timing: FeedTiming) -> bool:
    # A live or custom feed is daily by default, which proves nothing.
    return timing.size.duration == ONE_DAY and (timing.is_dated or timing.times is not None)


def _create_date_key(feed: Feed, timing: FeedTiming) -> KeyFunction:
    return partial(get_local_date, zone=feed._tz if _has_price_source(feed) else timing.zone)


def _has_price_source(feed: Feed) -> bool:
    return is_price_feed(get_source_feed(feed))


def _create_bar_end_key(clock: Feed, timing: FeedTiming) -> KeyFunction:
    source = get_source_feed(clock)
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
