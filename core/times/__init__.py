"""Times: parsing, time zones and ranges. No other package localizes a time or parses `start`."""

from btpinball.core.times.ranges import DateLike, locate_date_range, parse_bounds
from btpinball.core.times.zones import (
    MICROSECONDS_PER_DAY,
    SECONDS_PER_DAY,
    check_existing_times,
    convert_to_wall_clock,
    convert_to_zone,
    localize_times,
    remove_zone,
)

__all__ = [
    "MICROSECONDS_PER_DAY",
    "SECONDS_PER_DAY",
    "DateLike",
    "check_existing_times",
    "convert_to_wall_clock",
    "convert_to_zone",
    "localize_times",
    "locate_date_range",
    "parse_bounds",
    "remove_zone",
]
