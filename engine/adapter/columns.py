"""Distinguishes a column that a feed lacks, which is an error, from missing values."""

from math import isnan

import pandas as pd

from btpinball.core.errors import DataError
from btpinball.engine.adapter.inputs import copy_values, get_feed
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.engine.feed.sources import get_source_feed

# A feed that cannot be inspected lacks a column if this many bars have no value in it.
MISSING_COLUMN_TIMEOUT_BARS = 14

type NamedLine = tuple[str, Line]


def require_column(feed: Feed, name: str) -> bool:
    """Raise `DataError` if `feed` has no such column. Return False if only later bars can tell."""
    line = getattr(feed.lines, name)
    feed = get_source_feed(feed)
    frame = feed.p.dataname
    # Feeds over frames keep each line's column in a mapping, and CSV feeds in their parameters.
    column = getattr(feed, "_colmapping", vars(feed.p)).get(name, False)
    if column is None or column == -1:
        raise _create_missing_column_error(name)
    if line.buflen():
        if not isnan(line.array[0]):
            return True
        values = copy_values(line)
    elif column is not False and isinstance(frame, pd.DataFrame):
        values = (frame.iloc[:, column] if isinstance(column, int) else frame[column]).to_numpy()
    else:
        return column is not False
    if len(values) and pd.isna(values).all():
        raise _create_missing_column_error(name)
    return True


def find_unverified_columns(lines: list[Line], names: tuple[str, ...]) -> list[NamedLine]:
    """Require the columns in `names` that are among `lines`, and return those not yet verified."""
    return [
        (name, line)
        for line in lines
        for name in names
        if line is getattr(get_feed(line).lines, name) and not require_column(get_feed(line), name)
    ]


def verify_columns(columns: list[NamedLine], warmup: int) -> list[NamedLine]:
    """Return the `columns` that have had no value yet, or raise once `warmup` has passed."""
    columns = [(name, line) for name, line in columns if not len(line) or isnan(line[0])]
    for name, line in columns:
        if len(line) >= max(warmup, MISSING_COLUMN_TIMEOUT_BARS):
            raise _create_missing_column_error(name)
    return columns


def _create_missing_column_error(name: str) -> DataError:
    return DataError(f"the feed has no {name} column: add one, or pass other lines by name")
