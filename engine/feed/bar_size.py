"""The length of a bar's period, as backtrader's timeframe and compression."""

from functools import cache
from typing import NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.engine.feed.day_numbers import convert_to_datetime64

SAMPLE_BAR_COUNT = 10_000
ONE_DAY, ONE_WEEK = pd.Timedelta(days=1), pd.Timedelta(days=7)
MIN_DAILY_STEP = pd.Timedelta(hours=23)  # daylight saving shortens a day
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


class BarSize(NamedTuple):
    timeframe: int
    compression: int

    @property
    @cache  # noqa: B019 (sizes are few, and multiplying a Timedelta is slow)
    def duration(self) -> pd.Timedelta:
        """A lower bound of the period's length, which is exact up to weeks."""
        return MIN_DURATIONS.get(self.timeframe, ONE_DAY) * self.compression

    @property
    def offset(self) -> pd.Timedelta | pd.DateOffset:
        """The step from a period's start to its end."""
        if self.timeframe in MONTH_COUNTS:
            return pd.DateOffset(months=MONTH_COUNTS[self.timeframe] * self.compression)
        return self.duration


def infer_bar_size(times: pd.DatetimeIndex) -> BarSize:
    """Return the size that the most common step between the ascending `times` gives."""
    if len(times) < 2:
        return BarSize(bt.TimeFrame.Days, 1)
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
        dates = sample.tz_localize(None).values.astype("datetime64[D]")
        if np.is_busday(dates).all():  # Friday to Monday is one trading day
            day_count = int(_compute_mode(np.busday_count(dates[:-1], dates[1:])))
    return BarSize(bt.TimeFrame.Days, day_count)


def _compute_mode[T: np.generic](values: np.typing.NDArray[T]) -> T:
    """Return the most common value, and the smallest of those that tie."""
    distinct, counts = np.unique(values, return_counts=True)
    mode: T = distinct[counts.argmax()]
    return mode
