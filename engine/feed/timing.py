"""The bar size, time zone and labels of any backtrader feed."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import nan
from typing import Any, Literal, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import ParameterError
from btpinball.core.times import convert_to_wall_clock, convert_to_zone, localize_times, remove_zone
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.day_numbers import (
    convert_from_utc,
    convert_to_datetime64,
    convert_to_day_numbers,
)

type StampedAt = Literal["start", "close"]

SAMPLE_BAR_COUNT = 10_000
ONE_DAY, ONE_WEEK = pd.Timedelta(days=1), pd.Timedelta(days=7)
MIN_DAILY_STEP = pd.Timedelta(hours=23)  # Daylight saving shortens a day.
MIN_DURATIONS = {
    bt.TimeFrame.Ticks: pd.Timedelta(0),
    bt.TimeFrame.MicroSeconds: pd.Timedelta(microseconds=1),
    bt.TimeFrame.Seconds: pd.Timedelta(seconds=1),
    bt.TimeFrame.Minutes: pd.Timedelta(minutes=1),
    bt.TimeFrame.Days: ONE_DAY,
    bt.TimeFrame.Weeks: ONE_WEEK,
    bt.TimeFrame.Months: pd.Timedelta(days=28),
    bt.TimeFrame.Years: pd.Timedelta(days=365),
}
MONTH_COUNTS = {bt.TimeFrame.Months: 1, bt.TimeFrame.Years: 12}
# A session that opens at or after this time, as currencies do in New York, closes on the next date.
EVENING = np.timedelta64(17, "h")
# A step of at least this share of a bar's duration is jitter, and not a finer bar.
MIN_STEP_SHARE = 0.9


class BarSize(NamedTuple):
    timeframe: int
    compression: int

    @property
    @cache  # noqa: B019 (sizes are few, and multiplying a Timedelta is slow)
    def duration(self) -> pd.Timedelta:
        """A lower bound of the period's length, which is exact up to weeks."""
        return MIN_DURATIONS.get(self.timeframe, ONE_DAY) * self.compression


DEFAULT_SIZE = BarSize(bt.TimeFrame.Days, 1)


def infer_bar_size(times: pd.DatetimeIndex) -> BarSize:
    """Return the size that the most common step between the ascending `times` gives."""
    if len(times) < 2:
        return DEFAULT_SIZE
    sample = times[:SAMPLE_BAR_COUNT]
    step = pd.Timedelta(_compute_mode(np.diff(convert_to_datetime64(sample))))
    if step < MIN_DAILY_STEP:
        seconds = step.total_seconds()
        if seconds < 1:
            return BarSize(bt.TimeFrame.Ticks, 1)
        if seconds % 60:
            return BarSize(bt.TimeFrame.Seconds, round(seconds))
        return BarSize(bt.TimeFrame.Minutes, int(seconds // 60))
    day_count = round(step / ONE_DAY)
    if day_count >= 360:
        return BarSize(bt.TimeFrame.Years, round(day_count / 365))
    if day_count >= 28:
        return BarSize(bt.TimeFrame.Months, round(day_count / 30.4))
    if day_count % 7 == 0:
        return BarSize(bt.TimeFrame.Weeks, day_count // 7)
    if day_count > 1:
        dates = convert_to_wall_clock(sample).astype("datetime64[D]")
        if np.is_busday(dates).all():  # Friday to Monday is one trading day.
            day_count = int(_compute_mode(np.busday_count(dates[:-1], dates[1:])))
    return BarSize(bt.TimeFrame.Days, day_count)


def _compute_mode[T: np.generic](values: np.typing.NDArray[T]) -> T:
    """Return the most common value, and the smallest of those that tie."""
    distinct, counts = np.unique(values, return_counts=True)
    mode: T = distinct[counts.argmax()]
    return mode


@dataclass(frozen=True, eq=False)
class FeedTiming:
    """The timing of a feed's bars.

    Attributes
    ----------
    size : the period that each delivered bar adds.
    zone : the data's own time zone, or None if it is unknown.
    is_dated : whether a bar is identified by a date, with no time of day.
    stamped_at : the end of its period that labels a bar, or None if the feed does not say.
    times, closes : those of every bar, if they are known before the run.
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
    def is_intraday(self) -> bool:
        return self.size.duration < ONE_DAY

    @cached_property
    def convention(self) -> Hashable:
        """Feeds with one convention give one period comparable labels, and so can keep them."""
        is_close = self.stamped_at == "close" and self.size != DEFAULT_SIZE
        if self.times is None or self.is_intraday:
            return self.size.duration, is_close, self.is_stamped_late
        evening = (self.stamped_at or "unknown") if self.is_evening.any() else None
        zone = str(self.times.tz)
        return self.size, is_close, self.is_dated, zone, evening, self.label_position

    @cached_property
    def local_times(self) -> pd.DatetimeIndex:
        """`times` on the wall clock of the feed's zone."""
        times = self.known_times
        return remove_zone(times if self.is_dated else convert_from_utc(times, self.zone))

    @cached_property
    def is_evening(self) -> np.typing.NDArray[np.bool_]:
        """Whether each label is late enough to be the open of the next date's session."""
        times = self.local_times.to_numpy()
        return np.asarray(times - times.astype("datetime64[D]") >= EVENING)

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """The trading date of each label."""
        if self.is_dated:
            return self.local_times
        is_next_date = self.is_evening & (self.stamped_at != "close")
        dates = self.local_times.to_numpy("datetime64[D]") + is_next_date
        return pd.DatetimeIndex(dates.astype("datetime64[us]"))

    @cached_property
    def label_position(self) -> int | None:
        """The usual weekday of a week's label, or the usual week of the month of a longer bar's."""
        if self.size.timeframe == bt.TimeFrame.Weeks:
            return int(_compute_mode(self.dates.day_of_week.to_numpy()))
        if self.size.timeframe in MONTH_COUNTS:
            days = self.dates.day.to_numpy()
            return int(_compute_mode(np.digitize(days, [8, 16, 25])))
        return None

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
        """The labels as day numbers."""
        return convert_to_day_numbers(self.known_times)


def describe_times(times: pd.DatetimeIndex, size: BarSize, zone: dt.tzinfo | None) -> FeedTiming:
    is_dated = size.duration >= ONE_DAY and remove_zone(times).is_normalized
    return FeedTiming(size, zone, is_dated, times=times)


def describe_feed(feed: Feed) -> FeedTiming:
    """Return the timing of any backtrader feed. A replayed one has that of its source."""
    timing = _describe_source(feed)
    if not is_resampled(feed) or feed.replaying:
        return timing
    size = BarSize(feed._timeframe, feed._compression)
    return FeedTiming(size, timing.zone, size.duration >= ONE_DAY, "close", is_stamped_late=True)


def is_price_feed(feed: Feed) -> bool:
    return isinstance(vars(feed).get("timing"), FeedTiming)


def is_resampled(feed: Feed) -> bool:
    """Return whether a filter resamples or replays `feed`."""
    # The `resampling` flag is also set with no filter, to take a feed out of cerebro's clock.
    return bool(feed.resampling and feed._filters)


def _describe_source(feed: Feed) -> FeedTiming:
    if feed._clone:
        return describe_feed(feed.data)
    if is_price_feed(feed):
        return feed.timing  # type: ignore[no-any-return]
    input_zone, zone = (_find_zone(x) for x in (feed.p.tzinput, feed.p.tz))
    size = BarSize(feed.p.timeframe, feed.p.compression)
    if (times := _find_frame_times(feed)) is None:
        is_dated = size.duration >= ONE_DAY and isinstance(feed, bt.CSVDataBase)
        return FeedTiming(size, input_zone or zone, is_dated, is_stamped_late=is_dated)
    if times.tz is None:
        times = localize_times(times, input_zone)
    # PandasData defaults to timeframe=Days, whatever its rows are.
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
    if isinstance(column, str):  # The feed replaces each name by an index when it starts.
        column = [str(name).lower() for name in frame.columns].index(column.lower())
    return None if column is None else frame.iloc[:, int(column)]


def _find_frame_times(feed: Feed) -> pd.DatetimeIndex | None:
    """Return the timestamps in the frame of one of backtrader's pandas feeds."""
    if not isinstance(feed, bt.feeds.PandasData | bt.feeds.PandasDirectData):
        return None
    column = _get_frame_column(feed, "datetime")
    times = feed.p.dataname.index if column is None else column
    return pd.DatetimeIndex(times) if times.dtype.kind == "M" else None


class TimeframeCheck:
    """Refuses a stock feed that delivers intraday bars under the default daily timeframe.

    It raises once two bars of `feed` are closer than a day and than `duration`, because bars of
    that `duration` would be visible before they end.
    """

    def __init__(self, feed: Feed, duration: pd.Timedelta = ONE_DAY) -> None:
        self._feed = feed
        self._min_step_days = min(MIN_DAILY_STEP / ONE_DAY, MIN_STEP_SHARE * (duration / ONE_DAY))
        self._length, self._day = 0, nan

    def check_latest_bar(self) -> None:
        length = len(self._feed)
        if length > self._length or (length and self._feed.replaying):
            self._length = length
            self.check_step(self._feed.datetime[0], is_new_bar=not self._feed.replaying)

    def check_step(self, day: float, *, is_new_bar: bool = False) -> None:
        step, self._day = day - self._day, day
        if (is_new_bar or step > 0) and step < self._min_step_days:
            raise ParameterError(
                f"the {type(self._feed).__name__} feed has several bars a day, and a daily "
                "timeframe: create it with timeframe=bt.TimeFrame.Minutes and its compression"
            )
