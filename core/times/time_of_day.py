"""Times of day in any common spelling. Each distinct one in a column is parsed once."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from btpinball.core.table import Integers, encode_texts
from btpinball.core.times.zones import MICROSECONDS_PER_DAY, DatetimeArray

MAX_DATE_LENGTH = 64
TIME_START = r"[Tt\s,_]+(?:\d\d?[:h時时]|\d\d?[- ]?[AaPp][Mm]|\d{6}(?:\D|$))"
TIME_START_REGEX = re.compile(TIME_START)
TIME_OF_DAY = re.compile(
    r"(?P<hour>\d\d?)(?:[:h時时]?(?P<minute>[0-5]\d)分?"
    r"(?::?(?P<second>[0-5]\d)秒?(?:[.,:](?P<fraction>\d+))?)?)?"
    r"(?:[- \xa0\u202f]?(?P<half>[AP])\.?[ \xa0]?M\b\.?)? *(?P<zone>.*)",
    re.IGNORECASE | re.ASCII,
)


def split_times_of_day(texts: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """Split `texts` into dates and times of day. The second is None if there are only dates."""
    starts = pc.find_substring_regex(texts, TIME_START)
    encoded = texts.cast(pa.binary())
    dates, times = encoded, pa.scalar(b"")
    # Slicing at each of the few distinct positions is several times as fast as capturing groups.
    for start in starts.unique().to_pylist():
        if 0 < start < MAX_DATE_LENGTH:
            has_start = pc.equal(starts, start)
            dates = pc.if_else(has_start, pc.binary_slice(encoded, 0, start), dates)
            times = pc.if_else(has_start, pc.binary_slice(encoded, start, 2**16), times)
    return dates.cast(pa.string()), None if dates is encoded else times.cast(pa.string())


def parse_times_of_day(
    texts: pa.ChunkedArray,
) -> tuple[NDArray[np.timedelta64], Integers, list[str]]:
    """Return each time since midnight, or NaT, and each zone as an index into the zones' names."""
    codes, distinct = encode_texts(texts)
    microseconds, zone_texts = zip(*map(parse_time_of_day, distinct), strict=True)
    zone_codes, zone_names = encode_texts(pa.chunked_array([zone_texts]))
    return np.array(microseconds, "m8[us]")[codes], zone_codes[codes], zone_names


def parse_time_of_day(text: str) -> tuple[int | None, str]:
    """Return the microseconds since midnight, or None if `text` is invalid, and the zone's text.

    >>> parse_time_of_day(" 12:01 AM EST")
    (60000000, 'EST')
    """
    match = TIME_OF_DAY.fullmatch(text.lstrip("Tt ,_\t") or "0")
    if not match or match["zone"][:1] in set("0123456789:."):
        return None, ""
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if match["half"]:
        if hour > 12:
            return None, ""
        hour = hour % 12 + 12 * (match["half"].upper() == "P")
    fraction = int(f"{match['fraction'] or '':0<6.6}")
    microseconds = (3600 * hour + 60 * minute + second) * 10**6 + fraction
    return microseconds if microseconds <= MICROSECONDS_PER_DAY else None, match["zone"]


def is_all_midnight(local: DatetimeArray) -> bool:
    """Return whether every valid time in `local` is at the start of a day."""
    return not ((local.view(np.int64) % MICROSECONDS_PER_DAY != 0) & ~np.isnat(local)).any()
