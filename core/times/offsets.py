"""The time zones in a column of text, and the zone that reproduces its UTC offsets."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from btpinball.core.table import Integers
from btpinball.core.times.zones import (
    DatetimeArray,
    convert_to_wall_clock,
    find_skipped_times,
    localize_times,
)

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


class ZoneError(Exception):
    """The time in `row` has no single UTC offset. The message says what it has instead."""

    def __init__(self, cause: str, row: int) -> None:
        super().__init__(cause)
        self.row = row


def resolve_offsets(
    local: DatetimeArray, codes: Integers, names: list[str]
) -> tuple[Integers, tzinfo | None]:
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
            offsets[rows] = offset // timedelta(microseconds=1)
            continue
        times = pd.DatetimeIndex(local[rows])
        if (is_skipped := find_skipped_times(times, zone)).any():
            row = int(np.flatnonzero(rows)[is_skipped.argmax()])
            raise ZoneError("a time that daylight saving skips", row)
        offsets[rows] = compute_offsets(localize_times(times, zone))
        named_zone = zone if rows.sum() == is_valid.sum() else None
    return offsets, named_zone


def apply_offsets(local: DatetimeArray, offsets: Integers, zone: tzinfo | None) -> pd.DatetimeIndex:
    """Return the `local` times in `zone`, or else in a zone that has their `offsets`."""
    instants = pd.DatetimeIndex(local - offsets.view("m8[us]"), tz="UTC")
    is_valid = ~np.isnat(local)
    return instants.tz_convert(zone or find_zone(instants[is_valid], offsets[is_valid]))


@cache
def get_zone_names() -> list[str]:
    return [*EXCHANGE_ZONES, *sorted(available_timezones() - {"localtime"})]


def parse_zone(text: str, column_names: list[str]) -> tzinfo | None:
    """Return the zone for an offset, an abbreviation or an IANA name, or None if it is ambiguous.

    `column_names` are all the zone names in the same column.
    """
    if offset := OFFSET.fullmatch(text):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    name = text.strip("()[]")
    if name.upper() in OFFSET_HOURS:
        return timezone(timedelta(hours=OFFSET_HOURS[name.upper()]))
    if name in PAIRED_ABBREVIATIONS:
        companion, hour_count = PAIRED_ABBREVIATIONS[name]
        return timezone(timedelta(hours=hour_count)) if companion in column_names else None
    name = ZONE_ALIASES.get(name, name)
    return ZoneInfo(name) if name in EXCHANGE_ZONES or name in get_zone_names() else None


def compute_offsets(times: pd.DatetimeIndex) -> Integers:
    """Return the UTC offset of each of the zoned `times`, in microseconds."""
    difference = convert_to_wall_clock(times) - times.to_numpy("datetime64[us]")
    return np.asarray(difference.view(np.int64))


def find_zone(instants: pd.DatetimeIndex, offsets: Integers) -> tzinfo:
    """Return the zone in which the most of `instants` have their `offsets`."""
    changes = np.flatnonzero(np.diff(offsets))
    if not len(changes):
        return timezone(timedelta(microseconds=int(offsets[0]))) if offsets[0] else UTC
    # The rows beside a change tell zones apart, and evenly spaced rows weigh the rest.
    spaced = np.linspace(0, len(offsets) - 1, 200).astype(int)
    probes = np.unique(np.r_[changes[:200], changes[:200] + 1, spaced])
    best_zone: tzinfo = UTC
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
