"""The per-bar record of the broker's value, and the start time of trading."""

import sys
from array import array
from math import inf

import backtrader as bt

PROGRESS_INTERVAL_BARS = 1_000


class Recorder(bt.Analyzer):
    """Runs before the strategy on each bar, and is not listed in `strategy.analyzers`."""

    params = (("start_day", -inf), ("progress", None))

    def __init__(self) -> None:
        self.days = array("d")
        self.values = array("d")
        self.deposits = getattr(self.strategy.broker, "deposits", [])
        self.first_tradable_day: float | None = None
        self.min_periods = self.strategy._minperiods

    def notify_cashvalue(self, cash: float, value: float) -> None:
        day = self.strategy.lines.datetime[0]
        bar_count = len(self.strategy)
        if bar_count == len(self.days):  # A replayed bar has a new tick.
            del self.days[-1], self.values[-1]
        elif self.p.progress and not bar_count % PROGRESS_INTERVAL_BARS:
            self.p.progress(bar_count)
        self.days.append(day)
        self.values.append(value)
        self.update_warmup(day)

    def update_warmup(self, day: float) -> None:
        """Extend the strategy's minimum periods, so that `nextstart` waits for `start_day`."""
        strategy = self.strategy
        strategy._minperiods = self.min_periods
        if self.first_tradable_day is not None:
            return
        if day < self.p.start_day:
            strategy._minperiods = [sys.maxsize] * len(self.min_periods)
            return
        if strategy._getminperstatus() <= 0:
            self.first_tradable_day = day
            strategy._minperiods = [len(feed) for feed in strategy.datas]
