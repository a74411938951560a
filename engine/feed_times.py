"""Conversions between backtrader's day numbers and times on a feed's own clock."""

import datetime as dt
from math import ulp

import backtrader as bt
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btpinball.core.errors import Parameter, ParameterError
from btpinball.engine.feed import PriceFeed, convert_to_timestamps
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.day_numbers import convert_to_datetime64


def convert_to_feed_times(days: ArrayLike, feed: Feed) -> pd.DatetimeIndex:
    """Convert day numbers to times in the zone of `feed`. NaN and None give NaT."""
    days = np.asarray(days, dtype=float)
    times = convert_to_timestamps(days, feed._tz)
    # Those are rounded to the millisecond. A finer time is taken from the feed that has it.
    for source in feed.getenvironment().datas:
        if (
            isinstance(source, PriceFeed)
            and source.schedule is None
            and source.timing.has_microseconds
        ):
            labels = convert_to_datetime64(source.timing.known_times)
            rows = source.day_numbers.searchsorted(days).clip(max=len(labels) - 1)
            errors = labels[rows] - convert_to_datetime64(times)
            times += np.where(source.day_numbers[rows] == days, errors, np.timedelta64(0, "us"))
    return times


def convert_to_day_number(start: str | dt.date, feed: Feed) -> float:
    """Return a day number that no bar of `feed` at or after `start` is below."""
    try:
        time = pd.Timestamp(start).to_pydatetime(warn=False)
        day: float = feed.date2num(time) if time.tzinfo is None else bt.date2num(time)
    except ValueError:
        raise ParameterError(
            t"{Parameter('start')} must be a time such as 2008-12-31, got {start!r}"
        ) from None
    # Feeds round the same time to neighbouring floats.
    return day - ulp(day)
