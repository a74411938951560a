"""What backtrader keeps private about a strategy: its warm-up."""

from collections.abc import Mapping, Sequence

import backtrader as bt
import pandas as pd

from btpinball.engine.adapter.introspection import disable_runonce
from btpinball.engine.feed.aliases import Feed, Strategy
from btpinball.engine.feed_times import convert_to_feed_times
from btpinball.engine.recording import get_recorder


def get_warmup_length(strategy: Strategy) -> int:
    """Return the number of bars that the indicators need before the first `next`.

    With several feeds it is the largest of their counts, each in its own bars.
    """
    recorder = get_recorder(strategy)
    return int(max(strategy._minperiods if recorder is None else recorder.min_periods)) - 1


def get_first_tradable_time(strategy: Strategy) -> pd.Timestamp | None:
    """Return the time of the bar that gets `nextstart`, or None if the bars end before it."""
    if (recorder := get_recorder(strategy)) is not None:
        day = recorder.first_tradable_day
    else:
        requirements = list(zip(strategy.datas, strategy._minperiods, strict=True))
        if any(feed.buflen() < bar_count for feed, bar_count in requirements):
            return None
        day = max(feed.datetime.array[bar_count - 1] for feed, bar_count in requirements)
    return None if day is None else convert_to_feed_times([day], strategy.data)[0]


class _StrategyStarted(Exception):
    """Ends a run before its first bar, so that the strategy's `stop` is not called."""


class _SetupCerebro(bt.Cerebro):
    def _runonce(self, runstrats: list[Strategy]) -> None:
        raise _StrategyStarted

    _runnext = _runonce


def build_strategy(
    strategy_class: type[bt.Strategy],
    feeds: Sequence[Feed],
    params: Mapping[str, object] | None = None,
) -> Strategy | None:
    """Run a strategy's `__init__` and `start` on preloaded feeds, and no bar.

    That validates `params`, and lets `get_warmup_length` and `get_first_tradable_time` be read
    at little cost. The feeds cannot be run afterwards. The result is None if the strategy raises
    `bt.StrategySkipError`.
    """
    cerebro = _SetupCerebro(stdstats=False)
    for feed in feeds:
        cerebro.adddata(feed)
    cerebro.addstrategy(strategy_class, **params or {})
    try:
        cerebro.run()
    except _StrategyStarted:
        [strategy] = cerebro.runningstrats
        return strategy
    return None


def disable_runonce_if_short(strategy: Strategy) -> None:
    """Run bar by bar if a feed is shorter than its warm-up, where stock `once` methods crash."""
    requirements = zip(strategy.datas, strategy._minperiods, strict=True)
    if any(feed.buflen() < bar_count for feed, bar_count in requirements):
        disable_runonce(strategy)
