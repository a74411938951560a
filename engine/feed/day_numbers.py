"""Conversions between timestamps and backtrader's day numbers, which are floats in UTC."""

import datetime as dt
from math import floor

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.times import (
    MICROSECONDS_PER_DAY,
    SECONDS_PER_DAY,
    convert_to_zone,
    localize_times,
)

EPOCH = dt.datetime(1970, 1, 1)
EPOCH_DAY = EPOCH.toordinal()
# Day numbers are 10 microseconds apart, so a timestamp is rounded by up to half of that.
ROUNDING_ERROR_SECONDS = 5e-6
ROUNDING_ERROR_DAYS = 5 / MICROSECONDS_PER_DAY


class Zone(dt.tzinfo):
    """A standard time zone with the `localize` method of pytz, which backtrader calls."""

    def __init__(self, zone: dt.tzinfo) -> None:
        self.standard_zone = zone

    def __getinitargs__(self) -> tuple[dt.tzinfo]:
        return (self.standard_zone,)

    def localize(self, time: dt.datetime) -> dt.datetime:
        return time.replace(tzinfo=self.standard_zone)

    def fromutc(self, time: dt.datetime) -> dt.datetime:
        return self.standard_zone.fromutc(self.localize(time))

    def utcoffset(self, time: dt.datetime | None) -> dt.timedelta | None:
        return self.standard_zone.utcoffset(time)

    def dst(self, time: dt.datetime | None) -> dt.timedelta | None:
        return self.standard_zone.dst(time)

    def tzname(self, time: dt.datetime | None) -> str | None:
        return self.standard_zone.tzname(time)


def convert_to_datetime64(times: pd.DatetimeIndex) -> np.typing.NDArray[np.datetime64]:
    """Return `times` in microseconds, and in UTC if they have a zone."""
    return times.to_numpy("datetime64[us]")


def convert_to_day_numbers(times: pd.DatetimeIndex) -> FloatArray:
    """Return `bt.date2num` of every time."""
    microseconds = convert_to_datetime64(times).view(np.int64)
    days, remainders = np.divmod(microseconds, MICROSECONDS_PER_DAY)
    return np.asarray(days + EPOCH_DAY + remainders / MICROSECONDS_PER_DAY)


def convert_to_datetime(day: float, zone: dt.tzinfo | None, is_naive: bool) -> dt.datetime:
    """Return `bt.num2date`, in a third of its time for a whole second with no zone."""
    seconds = (day - EPOCH_DAY) * SECONDS_PER_DAY
    if zone is None and abs(seconds - (whole_seconds := round(seconds))) < ROUNDING_ERROR_SECONDS:
        return EPOCH + dt.timedelta(0, whole_seconds)
    return bt.num2date(day, zone, is_naive)  # type: ignore[no-any-return]


def convert_to_timestamps(days: FloatArray, zone: dt.tzinfo | None = None) -> pd.DatetimeIndex:
    """Return `bt.num2date` of every day number, to the millisecond."""
    milliseconds = np.rint((days - EPOCH_DAY) * (SECONDS_PER_DAY * 1000))
    # backtrader stamps daily bars 10 microseconds before midnight, and they keep their date.
    milliseconds -= milliseconds == (np.floor(days) + 1 - EPOCH_DAY) * (SECONDS_PER_DAY * 1000)
    times = pd.DatetimeIndex(milliseconds.astype("datetime64[ms]"), copy=False)
    return convert_from_utc(times, convert_to_zone("tz", zone))


def convert_from_utc(times: pd.DatetimeIndex, zone: dt.tzinfo | None) -> pd.DatetimeIndex:
    """Return `times` in `zone`, if there is one. As in backtrader, naive times are in UTC."""
    return times if zone is None else localize_times(localize_times(times, dt.UTC), zone)


def get_offset_seconds(day: float, zone: dt.tzinfo | None) -> float:
    """Return the UTC offset of `zone` at a day number."""
    if zone is None:
        return 0.0
    offset = dt.datetime.fromtimestamp(round((day - EPOCH_DAY) * SECONDS_PER_DAY), zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


def get_local_date(day: float, zone: dt.tzinfo | None) -> int:
    """Return the ordinal of the date in `zone` at a day number."""
    offset_days = get_offset_seconds(day, zone) / SECONDS_PER_DAY
    return int(day) + floor(day % 1 + offset_days + ROUNDING_ERROR_DAYS)
