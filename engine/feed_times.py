"""Conversions between backtrader's day numbers and times in a feed's own zone."""

from math import ulp

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btpinball.core.times import (
    DateLike,
    convert_to_zone,
    localize_times,
    parse_bounds,
    remove_zone,
)
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.day_numbers import (
    convert_to_datetime64,
    convert_to_day_numbers,
    convert_to_timestamps,
)
from btpinball.engine.feed.sources import get_source_feed
from btpinball.engine.feed.timing import describe_feed, is_price_feed


def convert_to_feed_times(days: ArrayLike, feed: Feed) -> pd.DatetimeIndex:
    """Convert day numbers to times in the zone of `feed`. NaN and None give NaT."""
    days = np.asarray(days, dtype=float)
    times = convert_to_timestamps(days, feed._tz)
    # Those are rounded to the millisecond. A finer time is taken from the feed that has it.
    for source in feed.getenvironment().datas:
        if is_price_feed(source) and (timing := source.timing).has_microseconds:
            labels = convert_to_datetime64(timing.known_times)
            rows = timing.day_numbers.searchsorted(days).clip(max=len(labels) - 1)
            errors = labels[rows] - convert_to_datetime64(times)
            times += np.where(timing.day_numbers[rows] == days, errors, np.timedelta64(0, "us"))
    return times


def convert_to_day_number(start: DateLike, feed: Feed) -> float:
    """Return a day number that no bar of `feed` at or after `start` is below."""
    zone = convert_to_zone("tz", feed._tz) or describe_feed(feed).zone
    times = localize_times(pd.DatetimeIndex([parse_bounds("start", start, zone)[0]]), zone)
    if feed._tz is None and is_price_feed(get_source_feed(feed)):  # It stores dates with no zone.
        times = remove_zone(times)
    day: float = convert_to_day_numbers(times).item()
    # Feeds round the same time to neighbouring floats.
    return day - ulp(day)
