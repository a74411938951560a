"""Detects a stock feed that delivers intraday bars under backtrader's default daily timeframe."""

from math import nan

import pandas as pd

from btpinball.core.errors import ParameterError
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.bar_size import MIN_DAILY_STEP, ONE_DAY

JITTER_FACTOR = 0.9  # of a bar's duration: a longer step is not a finer bar


class TimeframeCheck:
    """Raises once two bars of `feed` are closer than a day and than `duration`.

    Such a feed would see the bars of that `duration` before they end.
    """

    def __init__(self, feed: Feed, duration: pd.Timedelta = ONE_DAY) -> None:
        self._feed = feed
        self._min_step_days = min(MIN_DAILY_STEP / ONE_DAY, JITTER_FACTOR * (duration / ONE_DAY))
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
