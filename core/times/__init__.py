"""Times: parsing, time zones and ranges. No other package localizes a time or parses `start`."""

from btpinball.core.times.ranges import DateLike as DateLike
from btpinball.core.times.ranges import locate_date_range as locate_date_range
from btpinball.core.times.ranges import parse_bounds as parse_bounds
from btpinball.core.times.zones import MICROSECONDS_PER_DAY as MICROSECONDS_PER_DAY
from btpinball.core.times.zones import SECONDS_PER_DAY as SECONDS_PER_DAY
from btpinball.core.times.zones import check_existing_times as check_existing_times
from btpinball.core.times.zones import convert_to_wall_clock as convert_to_wall_clock
from btpinball.core.times.zones import convert_to_zone as convert_to_zone
from btpinball.core.times.zones import localize_times as localize_times
from btpinball.core.times.zones import remove_zone as remove_zone
