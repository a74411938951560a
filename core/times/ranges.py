"""The `start` and `end` arguments: an inclusive range of a result's or a file's bars."""

import datetime as dt
import re

import numpy as np
import pandas as pd

from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.core.times.zones import localize_times

type DateLike = str | dt.date | np.datetime64

_PERIOD_PATTERN = re.compile(r"\d{4}(-\d\d?){0,2}|\d{8}")


def locate_date_range(
    times: pd.DatetimeIndex, start: DateLike | None = None, end: DateLike | None = None
) -> slice:
    """Return the indexes of the ascending `times` from `start` to `end`, both included.

    A year, a month or a date stands for the whole period. A time with no offset is on the wall
    clock of `times`.

    >>> locate_date_range(pd.date_range("2023-12-30", periods=5), end="2023")
    slice(0, 2, None)
    """
    first, stop = 0, len(times)
    if start is not None:
        first = int(np.count_nonzero(times < parse_bounds("start", start, times.tz)[0]))
    if end is not None:
        stop = int(np.count_nonzero(times <= parse_bounds("end", end, times.tz)[1]))
    if first >= stop and len(times):
        raise DataError(
            t"there are no bars between {Parameter('start')} and {Parameter('end')}: ",
            f"the data runs {times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}",
        )
    return slice(first, stop)


def parse_bounds(
    name: str, value: DateLike, zone: dt.tzinfo | None
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Return the first and the last instant that `value` stands for."""
    if not isinstance(value, str | dt.date | np.datetime64):
        raise TypeError(f"{name} must be a date or a string such as '2008-12-31', got {value!r}")
    text = str(value).strip()
    time = pd.to_datetime(text, format="ISO8601", errors="coerce")
    # pandas reads "now" and "today" under any format.
    if not text[:4].isdigit() or pd.isna(time):
        raise ParameterError(
            t"{Parameter(name)} is not a date, got {text!r}: write it as 2008-12-31"
        )
    if time.tz is not None:
        if zone is None:
            raise ParameterError(
                t"{Parameter(name)} has an offset, got {text!r}, and the data has no time zone: ",
                "write it as 2008-12-31 or 2008-12-31T16:00",
            )
        return time, time
    last = pd.Period(text).end_time if _PERIOD_PATTERN.fullmatch(text) else time
    bounds = pd.DatetimeIndex([time]), pd.DatetimeIndex([last])
    return localize_times(bounds[0], zone)[0], localize_times(bounds[1], zone, is_end=True)[0]
