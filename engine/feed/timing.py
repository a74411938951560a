"""The bar size, zone and timestamps of any backtrader feed."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any, Literal

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.bar_size import (
    ONE_DAY,
    ONE_WEEK,
    SAMPLE_BAR_COUNT,
    BarSize,
    infer_bar_size,
)
from btpinball.engine.feed.day_numbers import (
    convert_to_datetime64,
    convert_to_day_numbers,
    convert_to_zone,
)

type StampedAt = Literal["start", "close"]

DEFAULT_SIZE = BarSize(bt.TimeFrame.Days, 1)


@dataclass(frozen=True, eq=False)
class FeedTiming:
    """The timing of a feed's bars.

    Attributes
    ----------
    size : the period that each delivered bar adds.
    zone : the data's own clock, or None if it is unknown.
    is_dated : whether a bar is identified by a date, with no time of day.
    stamped_at : the end of its period that labels a bar, or None if the feed does not say.
    times, closes : of every bar, if they are known before the run.
    is_stamped_late : whether backtrader moves each timestamp to the end of the session or period.
    """

    size: BarSize
    zone: dt.tzinfo | None
    is_dated: bool
    stamped_at: StampedAt | None = None
    times: pd.DatetimeIndex | None = None
    closes: FloatArray | None = None
    is_stamped_late: bool = False

    @property
    def kind(self) -> Hashable:
        """Feeds of one kind can keep their timestamps beside each other."""
        has_zone = None if self.times is None else self.times.tz is not None
        return (
            self.size,
            self.is_dated,
            self.stamped_at,
            self.is_stamped_late,
            has_zone,
            self.phases,
            self.label_position,
        )

    @cached_property
    def phases(self) -> frozenset[int]:
        """The seconds by which intraday labels follow a multiple of the bar size."""
        seconds = int(self.size.duration.total_seconds())
        if self.times is None or not seconds or self.size.duration >= ONE_DAY:
            return frozenset()
        sample = convert_to_datetime64(self.times[:SAMPLE_BAR_COUNT]).astype("datetime64[s]")
        return frozenset(np.unique(sample.view(np.int64) % seconds).tolist())

    @cached_property
    def label_position(self) -> int | None:
        """The usual weekday of a week's label, or the half of the month of a longer bar's."""
        if self.times is None or self.times.empty or self.size.duration < ONE_WEEK:
            return None
        is_weekly = self.size.timeframe == bt.TimeFrame.Weeks
        return int(np.median(self.times.day_of_week if is_weekly else self.times.day > 15))

    def is_staggered(self, other: FeedTiming) -> bool:
        """Return whether bars of one size overlap, as hours from 09:30 and from 10:00 do."""
        has_phases = bool(self.phases and other.phases)
        return has_phases and self.size == other.size and self.phases.isdisjoint(other.phases)

    @property
    def has_default_size(self) -> bool:
        """Whether only backtrader's default says that the bars are daily."""
        return self.size == DEFAULT_SIZE and self.times is None and self.stamped_at is None

    @property
    def known_times(self) -> pd.DatetimeIndex:
        """`times` of a feed that must have them, as every `PriceFeed` does."""
        assert self.times is not None
        return self.times

    @cached_property
    def has_microseconds(self) -> bool:
        """Whether any of `times` is finer than a millisecond."""
        return bool((convert_to_datetime64(self.known_times).view(np.int64) % 1_000).any())

    @cached_property
    def day_numbers(self) -> FloatArray:
        """The values of the feed's datetime line, if no bar is delayed."""
        return convert_to_day_numbers(self.known_times)


def describe_times(times: pd.DatetimeIndex, size: BarSize, zone: dt.tzinfo | None) -> FeedTiming:
    is_dated = size.duration >= ONE_DAY and times.tz_localize(None).is_normalized
    return FeedTiming(size, zone, is_dated, times=times)


def describe_feed(feed: Feed) -> FeedTiming:
    """Return the timing of any backtrader feed. A replayed one has that of its source."""
    timing = _describe_source(feed)
    if not is_resampled(feed) or feed.replaying:
        return timing
    size = BarSize(feed._timeframe, feed._compression)
    return FeedTiming(size, timing.zone, size.duration >= ONE_DAY, "close", is_stamped_late=True)


def is_resampled(feed: Feed) -> bool:
    """Return whether a filter resamples or replays `feed`."""
    return bool(feed.resampling and feed._filters)  # the flag alone also selects cerebro's clock


def get_source_feed(feed: Feed) -> Feed:
    """Return the feed that a clone copies, or `feed` itself."""
    while feed._clone:
        feed = feed.data
    return feed


def _describe_source(feed: Feed) -> FeedTiming:
    if feed._clone:
        return describe_feed(feed.data)
    if isinstance(timing := getattr(feed, "timing", None), FeedTiming):
        return timing
    input_zone, zone = (_find_zone(x) for x in (feed.p.tzinput, feed.p.tz))
    size = BarSize(feed.p.timeframe, feed.p.compression)
    if (times := _find_frame_times(feed)) is None:
        is_dated = size.duration >= ONE_DAY and isinstance(feed, bt.CSVDataBase)
        return FeedTiming(size, input_zone or zone, is_dated, is_stamped_late=is_dated)
    if times.tz is None and input_zone:
        times = times.tz_localize(input_zone, ambiguous=True, nonexistent="shift_forward")
    # PandasData claims daily bars unless it is told otherwise.
    size = infer_bar_size(times) if size == DEFAULT_SIZE else size
    timing = describe_times(times, size, times.tz)
    if (closes := _get_frame_column(feed, "close")) is not None:
        timing = replace(timing, closes=closes.to_numpy(float, na_value=nan))
    return timing if timing.is_dated else replace(timing, zone=times.tz or zone)


def _find_zone(zone: object) -> dt.tzinfo | None:
    return convert_to_zone("tz", zone) if isinstance(zone, str | dt.tzinfo) else None


def _get_frame_column(feed: Feed, line_name: str) -> pd.Series[Any] | None:
    """Return the column that a `PandasData` loads into a line, or None if there is none."""
    column = feed._colmapping[line_name] if isinstance(feed, bt.feeds.PandasData) else None
    frame: pd.DataFrame = feed.p.dataname
    if isinstance(column, str):  # the feed replaces each name by an index when it starts
        column = [str(name).lower() for name in frame.columns].index(column.lower())
    return None if column is None else frame.iloc[:, int(column)]


def _find_frame_times(feed: Feed) -> pd.DatetimeIndex | None:
    """Return the timestamps in the frame of one of backtrader's pandas feeds."""
    if not isinstance(feed, bt.feeds.PandasData | bt.feeds.PandasDirectData):
        return None
    column = _get_frame_column(feed, "datetime")
    times = feed.p.dataname.index if column is None else column
    return pd.DatetimeIndex(times) if times.dtype.kind == "M" else None
