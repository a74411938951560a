"""Time zones, as arguments and in text, and the daylight-saving policy of the whole package."""

import datetime as dt
import re
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.errors import DataError, Parameter, ParameterError

type DatetimeArray = NDArray[np.datetime64]

SECONDS_PER_DAY = 86_400
MICROSECONDS_PER_DAY = SECONDS_PER_DAY * 1_000_000
# JavaScript and Java write the zone's name after the offset.
OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])([01]?\d)(?::?([0-5]\d))?(?: ?[(\[A-Z].*)?", re.ASCII)
# CST and IST are omitted: each stands for several offsets.
ABBREVIATIONS = {
    -10: "HST",
    -8: "PST",
    -7: "PDT MST",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3: "BRT",
    0: "Z UTC GMT WET",
    1: "BST WEST CET MEZ",
    2: "CEST MESZ EET SAST",
    3: "EEST MSK",
    8: "HKT SGT AWST",
    9: "JST KST",
    10: "AEST",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
OFFSET_HOURS = {name: hours for hours, names in ABBREVIATIONS.items() for name in names.split()}
ZONE_ALIASES = {"ET": "America/New_York", "CT": "America/Chicago", "PT": "America/Los_Angeles"}
# An ambiguous abbreviation, the one that disambiguates it in the same column, and its offset then.
PAIRED_ABBREVIATIONS = {"CST": ("CDT", -6), "IST": ("IDT", 2)}
# Among zones that fit equally well, those of large exchanges are preferred.
EXCHANGE_ZONES = [
    *ZONE_ALIASES.values(),
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "Europe/Moscow",
    "America/Sao_Paulo",
    "Australia/Sydney",
    "Pacific/Auckland",
]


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


class ZoneError(Exception):
    """The time in `row` has no single UTC offset. The message says what it has instead."""

    def __init__(self, cause: str, row: int) -> None:
        super().__init__(cause)
        self.row = row


def resolve_offsets(
    local: DatetimeArray, codes: NDArray[np.int64], names: list[str]
) -> tuple[NDArray[np.int64], dt.tzinfo | None]:
    """Return the UTC offset of each `local` time, and the zone if they all name the same one.

    The zone of each time is given by its index in `codes` into `names`.
    """
    offsets, named_zone = np.zeros(len(codes), np.int64), None
    is_valid = ~np.isnat(local)
    for code in np.unique(codes[is_valid]):
        rows = (codes == code) & is_valid
        if (zone := parse_zone(names[code], names)) is None:
            cause = "an unknown or ambiguous zone" if names[code] else "no zone, unlike other rows"
            raise ZoneError(cause, int(rows.argmax()))
        if (offset := zone.utcoffset(None)) is not None:
            offsets[rows] = offset // dt.timedelta(microseconds=1)
            continue
        times = pd.DatetimeIndex(local[rows])
        if (is_skipped := find_skipped_times(times, zone)).any():
            row = int(np.flatnonzero(rows)[is_skipped.argmax()])
            raise ZoneError("a time that daylight saving skips", row)
        offsets[rows] = compute_offsets(localize_times(times, zone))
        named_zone = zone if rows.sum() == is_valid.sum() else None
    return offsets, named_zone


def apply_offsets(
    local: DatetimeArray, offsets: NDArray[np.int64], zone: dt.tzinfo | None
) -> pd.DatetimeIndex:
    """Return the `local` times in `zone`, or else in a zone that has their `offsets`."""
    instants = pd.DatetimeIndex(local - offsets.view("m8[us]"), tz="UTC")
    is_valid = ~np.isnat(local)
    return instants.tz_convert(zone or find_zone(instants[is_valid], offsets[is_valid]))


@cache
def get_zone_names() -> list[str]:
    return [*EXCHANGE_ZONES, *sorted(available_timezones() - {"localtime"})]


def parse_zone(text: str, column_names: list[str]) -> dt.tzinfo | None:
    """Return the zone for an offset, an abbreviation or an IANA name, or None if it is ambiguous.

    `column_names` are all the zone names in the same column.
    """
    if offset := OFFSET.fullmatch(text):
        sign, hours, minutes = offset.groups("0")
        return dt.timezone(dt.timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    name = text.strip("()[]")
    if name.upper() in OFFSET_HOURS:
        return dt.timezone(dt.timedelta(hours=OFFSET_HOURS[name.upper()]))
    if name in PAIRED_ABBREVIATIONS:
        companion, hour_count = PAIRED_ABBREVIATIONS[name]
        return dt.timezone(dt.timedelta(hours=hour_count)) if companion in column_names else None
    name = ZONE_ALIASES.get(name, name)
    return ZoneInfo(name) if name in EXCHANGE_ZONES or name in get_zone_names() else None


def compute_offsets(times: pd.DatetimeIndex) -> NDArray[np.int64]:
    """Return the UTC offset of each of the zoned `times`, in microseconds."""
    difference = convert_to_wall_clock(times) - times.to_numpy("datetime64[us]")
    return np.asarray(difference.view(np.int64))


def find_zone(instants: pd.DatetimeIndex, offsets: NDArray[np.int64]) -> dt.tzinfo:
    """Return the zone in which the most of `instants` have their `offsets`."""
    changes = np.flatnonzero(np.diff(offsets))
    if not len(changes):
        return dt.timezone(dt.timedelta(microseconds=int(offsets[0]))) if offsets[0] else dt.UTC
    # The rows beside a change tell zones apart, and evenly spaced rows weigh the rest.
    spaced = np.linspace(0, len(offsets) - 1, 200).astype(int)
    probes = np.unique(np.r_[changes[:200], changes[:200] + 1, spaced])
    best_zone: dt.tzinfo = dt.UTC
    best_count = 0
    first, distinct = (
        instants[0].to_pydatetime(),
        np.unique(offsets[probes]).view("m8[us]").tolist(),
    )
    for zone in map(ZoneInfo, get_zone_names()):
        if first.astimezone(zone).utcoffset() not in distinct:
            continue
        count = np.sum(compute_offsets(instants[probes].tz_convert(zone)) == offsets[probes])
        if count > best_count:
            best_zone, best_count = zone, int(count)
        if count == len(probes):
            break
    return best_zone
