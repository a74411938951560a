from btpinball.core.times import DateLike as DateLike
from btpinball.core.times import locate_date_range as locate_date_range
from btpinball.core.times import parse_bounds as parse_bounds
