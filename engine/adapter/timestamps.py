"""The timestamps of a feed's bars as the user's data has them, whatever backtrader stores."""

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.times import SECONDS_PER_DAY, convert_to_wall_clock
from btpinball.engine.adapter.inputs import copy_values, get_feed
from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Feed, LineSource
from btpinball.engine.feed.day_numbers import (
    EPOCH_DAY,
    get_local_date,
    get_offset_seconds,
)
from btpinball.engine.feed.sources import get_source_feed
from btpinball.engine.feed.timing import describe_feed, is_resampled


def _find_labelled_feed(feed: Feed) -> PriceFeed | None:
    """Return the `PriceFeed` whose rows are the bars of `feed`, if there is one."""
    source = get_source_feed(feed)
    has_own_bars = not (is_resampled(feed) or is_resampled(source))
    return source if isinstance(source, PriceFeed) and has_own_bars else None


def _find_rows(source: PriceFeed, days: FloatArray) -> np.typing.NDArray[np.intp]:
    # A filter may drop bars, or add some after the last row.
    return source.day_numbers.searchsorted(days).clip(max=len(source.day_numbers) - 1)


class LocalTime:
    """A study's source: each bar's label on the data's wall clock, in seconds since 1970.

    It equals the frame's index without its zone, to the millisecond.
    """

    def __init__(self, source: LineSource) -> None:
        self.feed = get_feed(source)
        self._times = self.feed.lines.datetime
        timing = describe_feed(self.feed)
        self._is_dated = timing.is_dated
        self._zone = timing.zone if timing.times is None else timing.times.tz
        self._source = _find_labelled_feed(self.feed)
        self._has_every_row = not self.feed._filters and self._source is self.feed
        if self._source is not None:
            self._seconds = convert_to_wall_clock(timing.known_times, "ms").view(np.int64) / 1000
        elif self._is_dated and timing.times is None:
            self._zone = self.feed._tz

    def read_all(self) -> FloatArray:
        if self._has_every_row:
            return self._seconds
        days = copy_values(self._times)
        if self._source is not None:
            return self._seconds[_find_rows(self._source, days)]
        return np.array([self._convert_day(day) for day in days.tolist()], dtype=float)

    def __getitem__(self, ago: int) -> float:
        if self._has_every_row:
            return self._seconds.item(self._times.lencount - 1)
        if self._source is not None:
            return self._seconds.item(_find_rows(self._source, np.array([self._times[0]])).item())
        return self._convert_day(self._times[0])

    def _convert_day(self, day: float) -> float:
        if self._is_dated:
            return float((get_local_date(day, self._zone) - EPOCH_DAY) * SECONDS_PER_DAY)
        milliseconds = round((day - EPOCH_DAY) * (SECONDS_PER_DAY * 1000))
        return milliseconds / 1000 + get_offset_seconds(day, self._zone)
