"""A feed's column as a forecast. Across a split, it could be in the units of either side."""

from collections.abc import Set
from math import nan

import numpy as np

from btpinball.core.adjustment import scale_forecast
from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import copy_values, get_feed
from btpinball.engine.feed.aliases import Line
from btpinball.engine.feed.timing import is_price_feed


class SplitMaskReader:
    """Reads a feed's line, with NaN on the bars that have one of the day numbers `days`."""

    def __init__(self, line: Line, days: Set[float]) -> None:
        self._line, self._times, self._days = line, get_feed(line).datetime, days

    def read_all(self) -> FloatArray:
        is_masked = np.isin(copy_values(self._times), list(self._days))
        return np.where(is_masked, nan, copy_values(self._line))

    def __getitem__(self, ago: int) -> float:
        return nan if self._times[ago] in self._days else self._line[ago]


def find_split_days(actual: Line, predicted: Line, horizon: int) -> set[float]:
    """Return the day numbers of the bars on which a column's forecast of a price spans a split."""
    feed = get_feed(actual)
    if not is_price_feed(feed) or feed.p.factors is None:
        return set()
    prices = list(map(id, (feed.open, feed.high, feed.low, feed.close)))
    columns = dict(zip(map(id, feed.lines), feed._colmapping.values(), strict=True))
    if id(actual) not in prices or id(predicted) in prices or id(predicted) not in columns:
        return set()
    days, factors = feed.day_numbers, feed.p.factors
    spans_split = np.isnan(scale_forecast(columns[id(predicted)], factors, factors, horizon))
    return set(days[spans_split[feed.p.first_row :][: len(days)]].tolist())
