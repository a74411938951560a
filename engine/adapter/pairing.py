"""The keys by which a line on one feed is joined to the bars of another."""

from collections.abc import Callable
from functools import partial
from operator import add

import numpy as np

from btpinball.engine.feed import PriceFeed, convert_to_day_numbers, convert_to_timestamps
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.bar_size import ONE_DAY
from btpinball.engine.feed.day_numbers import ROUNDING_ERROR_DAYS, get_local_date
from btpinball.engine.feed.periods import compute_periods
from btpinball.engine.feed.timeframe_check import TimeframeCheck
from btpinball.engine.feed.timing import FeedTiming, describe_feed, get_source_feed

type KeyFunction = Callable[[float], float]  # of a day number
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
    if _is_daily(timing) and _is_daily(clock_timing):
        return _create_date_key(source, timing), _create_date_key(clock, clock_timing)
    ends_later = timing.size.duration > clock_timing.size.duration or timing.is_staggered(
        clock_timing
    )
    if _is_price_feed(source) or not ends_later:  # a price_feed has already delayed its own bars
        return None, None
    return PeriodEndKey(timing, clock_timing), _create_bar_end_key(clock, clock_timing)


def _is_daily(timing: FeedTiming) -> bool:
    # A live or custom feed is daily by default, which proves nothing.
    return timing.size.duration == ONE_DAY and (timing.is_dated or timing.times is not None)


def _create_date_key(feed: Feed, timing: FeedTiming) -> KeyFunction:
    return partial(get_local_date, zone=feed._tz if _is_price_feed(feed) else timing.zone)


def _is_price_feed(feed: Feed) -> bool:
    return isinstance(get_source_feed(feed), PriceFeed)


def _create_bar_end_key(clock: Feed, timing: FeedTiming) -> KeyFunction:
    is_delayed = _is_price_feed(clock) and get_source_feed(clock).schedule is not None
    if timing.times is None or is_delayed or (timing.stamped_at == "close" and not timing.is_dated):
        return partial(add, TOLERANCE_DAYS)
    # A week or a month may be labelled by its last day.
    return partial(add, min(timing.size.duration, ONE_DAY) / ONE_DAY + TOLERANCE_DAYS)


class PeriodEndKey:
    """Maps the timestamp of a coarse stock feed's bar to the end of its period."""

    def __init__(self, timing: FeedTiming, finer: FeedTiming) -> None:
        self._timing, self._finer = timing, finer
        if timing.times is not None:
            self._ends = convert_to_day_numbers(compute_periods(timing, timing.times, finer)[1])

    def __call__(self, day: float) -> float:
        timing = self._timing
        if timing.times is not None:
            index = timing.day_numbers.searchsorted(day + TOLERANCE_DAYS, "right") - 1
            return float(self._ends[index])
        label = get_local_date(day, timing.zone) if timing.is_dated else day
        times = convert_to_timestamps(np.array([label], dtype=float))
        return float(convert_to_day_numbers(compute_periods(timing, times, self._finer)[1])[0])
