"""The bars of a run, and the first of them that is scored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf
from typing import Self

import pandas as pd

from btpinball.analysis.annualization import compute_bars_per_year
from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError, DataWarning, Parameter, issue_warning
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.feed.sources import get_symbol
from btpinball.engine.feed_times import convert_to_feed_times
from btpinball.engine.inspection import (
    find_bar_day,
    find_earliest_warm_day,
    find_first_days,
    find_late_feed,
    is_paired,
    list_warmups,
)
from btpinball.engine.ledger import get_run_days, get_start_day


@dataclass(frozen=True)
class Timeline:
    """Each time at which any symbol has a bar. Accounts start at the close of `first_index`."""

    days: FloatArray  # backtrader's day numbers of `times`.
    times: pd.DatetimeIndex
    start_index: int  # The first bar on or after the `start` argument.
    first_index: int = 0

    @classmethod
    def from_strategy(cls, strategy: Strategy) -> Self:
        """Only a strategy that has run a bar knows `start`."""
        days = get_run_days(strategy)
        times = convert_to_feed_times(days, strategy.data).rename("time")
        return cls(days, times, int(days.searchsorted(get_start_day(strategy))))

    def locate_day(self, day: float) -> int:
        """Return the index of the first bar on or after `day`."""
        return int(self.days.searchsorted(day))

    def end_with(self, finished: Strategy) -> Self:
        """Drop the bars after the last one that `finished` saw, if it stopped its run."""
        count = self.days.searchsorted(finished.datetime[0], "right")
        return replace(self, days=self.days[:count], times=self.times[:count])

    def score_from(self, first_index: int) -> Self:
        return replace(self, first_index=first_index)

    @property
    def scored_days(self) -> FloatArray:
        return self.days[self.first_index :]

    @property
    def scored_times(self) -> pd.DatetimeIndex:
        return self.times[self.first_index :]

    @property
    def start(self) -> pd.Timestamp | None:
        """The `start` of a run that must place no order before the scored bars."""
        return self.times[self.first_index] if self.first_index else None

    def compute_bars_per_year(self, first_index: int = 0, stop_index: int | None = None) -> float:
        """Return the bars in a year, for a range of the scored bars. No later bar is used."""
        stop_index = None if stop_index is None else self.first_index + stop_index
        return compute_bars_per_year(self.times[:stop_index], self.first_index + first_index)

    def format_time(self, index: int) -> str:
        """Return a bar's date, with its time of day unless that is midnight."""
        return f"{self.times[index]:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def measure_warmup(strategy: Strategy, last_day: float) -> tuple[float, float]:
    """Return `find_first_days`, or refuse a strategy that has no bar left to trade on."""
    first_days = find_first_days(strategy)
    if min(first_days) >= last_day:
        feed, bar_count = max(list_warmups(strategy), key=lambda warmup: find_bar_day(*warmup))
        hint = "give more bars, or shorten its windows"
        if feed is find_late_feed(strategy):
            hint = "leave that symbol out, or trade the others in prenext"
        raise DataError(
            f"{type(strategy).__name__} needs at least {bar_count + 1:,} bars with these "
            f"parameters, and {get_symbol(feed)} has {feed.buflen():,}: {hint}"
        )
    return first_days


def locate_first_bar(
    timeline: Timeline, strategy: Strategy, first_days: Iterable[tuple[float, float]]
) -> Timeline:
    """Score `timeline` from the first bar on which every run can trade.

    `first_days` has `measure_warmup` of each run, and `strategy` is one of the runs. A run that
    could trade before its first `next` and did not, does not delay the runs that did.
    """
    next_days, early_days = zip(*first_days, strict=True)
    early_day = max((day for day in early_days if day < inf), default=None)
    index = timeline.locate_day(max(next_days) if early_day is None else early_day)
    if early_day is None and (feed := find_late_feed(strategy)) is not None:
        own_index = timeline.locate_day(find_first_days(strategy)[0])
        warm_index = timeline.locate_day(find_earliest_warm_day(strategy))
        if is_paired(strategy, feed):  # The other feed's warm-up includes the wait.
            warm_index = own_index - timeline.locate_day(find_bar_day(feed, 1))
        if (lost_count := own_index - max(warm_index, timeline.start_index)) > 0:
            issue_warning(
                DataWarning(
                    t"{type(strategy).__name__} waits for {get_symbol(feed)}, which starts later, "
                    t"and loses {lost_count:,} bars of the other symbols: leave it out, trade the "
                    t"others in prenext, or set {Parameter('start')} to "
                    t"{timeline.format_time(own_index)}"
                )
            )
    return timeline.score_from(max(index, timeline.start_index))
