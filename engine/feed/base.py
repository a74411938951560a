"""Corrections to backtrader's feeds, which a `PriceFeed` and its clones share."""

from math import nan

import backtrader as bt

from btpinball.core.errors import Parameter, ParameterError
from btpinball.engine.feed.aliases import Feed, Filter, ParameterValue
from btpinball.engine.feed.lines import FeedLines


def create_exactbars_error() -> ParameterError:
    return ParameterError(
        t"under {Parameter('exactbars', 1)}, backtrader loses bars of a stock or replayed feed "
        t"whose timestamps differ from another feed's: pass {Parameter('exactbars', -1)}"
    )


def _is_intraday_bar_over(resampler: Filter, data: Feed) -> bool:
    """Replace backtrader's test, which splits bars in UTC although it labels them in the zone."""
    if resampler._eoscheck(data):
        return True
    if data.datetime[0] < resampler.bar.datetime:
        return False
    length = resampler.p.compression if resampler.p.bar2edge else 1
    open_period, next_period = (
        resampler._gettmpoint(resampler.data.num2date(day).time())[0] // length
        for day in (resampler.bar.datetime, data.datetime[0])
    )
    return bool(open_period != next_period)


class LocalResampler(bt.Resampler):
    _barover_subdays = _is_intraday_bar_over


class LocalReplayer(bt.Replayer):
    _barover_subdays = _is_intraday_bar_over


class CorrectedFeed(bt.DataBase):
    """Has `FeedLines`, resamples in its own time zone, and loses no bar under `exactbars=1`."""

    def resample(self, **params: ParameterValue) -> None:
        self.addfilter(LocalResampler, **params)

    def replay(self, **params: ParameterValue) -> None:
        self.addfilter(LocalReplayer, **params)

    def clone(self, **params: ParameterValue) -> Feed:
        return FeedClone(dataname=self, **params)

    def _last(self, datamaster: Feed = None) -> bool:
        # backtrader leaves the previous bar's ticks, at which the broker would fill orders.
        if has_new_bar := bool(bt.AbstractDataBase._last(self, datamaster)):
            self._tick_fill(force=True)
        return has_new_bar

    def qbuffer(self, savemem: int = 0, replaying: bool = False) -> None:
        # The spare element holds a bar that is loaded before another feed's earlier one.
        bt.AbstractDataBase.qbuffer(self, savemem, replaying=True)

    def rewind(self, size: int = 1) -> None:
        if self.lines.datetime.mode != bt.LineBuffer.QBuffer:
            self.lines.rewind(size)
        elif self.replaying:
            raise create_exactbars_error()
        else:  # A bounded line cannot move back, so the bar is unloaded.
            self._barstack.appendleft([line[0] for line in self.itersize()])
            self.backwards(force=True)


class FeedClone(bt.DataClone):
    """What `resampledata` and `replaydata` add for a feed that cerebro already has."""

    # With a second base class, backtrader would declare every line twice.
    resample, replay, clone = CorrectedFeed.resample, CorrectedFeed.replay, CorrectedFeed.clone
    _last, qbuffer, rewind = CorrectedFeed._last, CorrectedFeed.qbuffer, CorrectedFeed.rewind


# The metaclass replaces a `lines` attribute in a class body, so it is set afterwards.
CorrectedFeed.lines = FeedClone.lines = FeedLines


class BufferMonitor:
    """Raises when a bounded feed shows a bar that cerebro has not delivered.

    cerebro loads the next bar of every feed and rewinds those that are early, but a bounded line
    cannot move back.
    """

    def __init__(self, feed: Feed) -> None:
        self._times = feed.lines.datetime
        self._length, self._time = 0, nan
        feed.minbuffer(2)  # A feed that has ended drops one element.

    def check_buffer(self) -> None:
        if length := self._times.lencount:
            if length == self._length and self._times[0] != self._time:
                raise create_exactbars_error()
            self._length, self._time = length, self._times[0]


def create_buffer_monitors(feeds: list[Feed]) -> list[BufferMonitor]:
    """Return a monitor for each of `feeds` that can lose bars."""
    return [
        BufferMonitor(feed)
        for feed in feeds
        if feed.lines.datetime.mode == bt.LineBuffer.QBuffer
        and not (isinstance(feed, CorrectedFeed | FeedClone) or feed.replaying)
        and len(feed.getenvironment().datas) > 1
    ]
