"""Time zones, and the daylight-saving policy of the whole package."""

import datetime as dt
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.errors import DataError, Parameter, ParameterError

type DatetimeArray = NDArray[np.datetime64]

SECONDS_PER_DAY = 86_400
MICROSECONDS_PER_DAY = SECONDS_PER_DAY * 1_000_000


def convert_to_zone(name: str, zone: object) -> dt.tzinfo | None:
    """Return the time zone that the parameter `name` gives, in a form that pandas accepts."""
    # The engine's wrapper has `standard_zone`, and a pytz zone has its name in `zone`.
    zone = getattr(zone, "standard_zone", None) or getattr(zone, "zone", zone)
    if isinstance(zone, str):
        try:
            return ZoneInfo(zone)
        except ZoneInfoNotFoundError, ValueError:
            raise ParameterError(
                t"{Parameter(name)} must be a time zone such as 'America/New_York', got {zone!r}"
            ) from None
    if zone is None or isinstance(zone, ZoneInfo):
        return zone
    if not isinstance(zone, dt.tzinfo):
        raise TypeError(f"{name} must be a time zone or its name, got {type(zone).__name__}")
    offset = zone.utcoffset(None)
    return zone if offset is None else dt.timezone(offset)


def localize_times(
    times: pd.DatetimeIndex, zone: dt.tzinfo | None, *, is_end: bool = False
) -> pd.DatetimeIndex:
    """Return `times` in `zone`. Naive times are taken to be on its wall clock.

    A time that daylight saving repeats is its first occurrence until the rows step back in time,
    and always its second if `is_end`. A time that daylight saving skips becomes the transition.

    >>> times = pd.DatetimeIndex(["2024-11-03 01:00", "2024-11-03 01:30", "2024-11-03 01:00"])
    >>> localize_times(times, ZoneInfo("America/New_York")).strftime("%H:%M %Z").tolist()
    ['01:00 EDT', '01:30 EDT', '01:00 EST']
    """
    if zone is None:
        return times
    if times.tz is not None:
        return times.tz_convert(zone)
    is_first = np.full(len(times), not is_end)
    localized = times.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
    if is_end or (localized.is_monotonic_increasing and localized.is_unique):
        return localized
    unambiguous = times.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward")
    rows = np.flatnonzero(np.logical_and(unambiguous.isna(), times.notna()))
    if len(rows) and times.dropna()[0] > times.dropna()[-1]:
        rows = rows[::-1]
    repeated = pd.Series(times[rows])
    days = repeated.dt.normalize()
    is_step_back = repeated <= repeated.groupby(days).shift()
    is_first[rows] = ~is_step_back.groupby(days).cummax()
    return times.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")


def find_skipped_times(times: pd.DatetimeIndex, zone: dt.tzinfo) -> NDArray[np.bool_]:
    """Return which of the naive `times` do not exist in `zone`."""
    existing = times.tz_localize(zone, ambiguous=True, nonexistent="NaT")
    return np.asarray(np.logical_and(existing.isna(), times.notna()))


def check_existing_times(times: pd.DatetimeIndex, zone: dt.tzinfo, name: str) -> None:
    """Refuse naive `times` that daylight saving skips in `zone`, the value of parameter `name`."""
    if (is_skipped := find_skipped_times(times, zone)).any():
        raise DataError(
            t"{times[is_skipped][0]} does not exist in {zone}, because daylight saving skips it: "
            t"check {Parameter(name)}"
        )


def remove_zone[T: (pd.DatetimeIndex, pd.Timestamp)](times: T) -> T:
    """Return `times` on their own wall clock, with no time zone."""
    return times if times.tz is None else times.tz_localize(None)


def convert_to_wall_clock(times: pd.DatetimeIndex, unit: str = "us") -> DatetimeArray:
    """Return `times` on their own wall clock, as an array of `datetime64[unit]`."""
    return remove_zone(times).values.astype(f"datetime64[{unit}]", copy=False)
