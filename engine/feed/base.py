"""Corrections to backtrader's feeds, which a `PriceFeed` and its clones share."""

import backtrader as bt

from btpinball.core.errors import Parameter, ParameterError
from btpinball.engine.feed.aliases import Feed, ParameterValue
from btpinball.engine.feed.resampling import LocalReplayer, LocalResampler


def create_exactbars_error() -> ParameterError:
    return ParameterError(
        t"under {Parameter('exactbars', 1)}, backtrader loses bars of a stock or replayed feed "
        t"whose timestamps differ from another feed's: pass {Parameter('exactbars', -1)}"
    )


class CorrectedFeed(bt.DataBase):
    """Resamples on the local clock, and keeps every bar under `exactbars=1`."""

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
        else:  # a bounded line cannot move back, so the bar is unloaded
            self._barstack.appendleft([line[0] for line in self.itersize()])
            self.backwards(force=True)


class FeedClone(bt.DataClone):
    """What `resampledata` and `replaydata` add for a feed that cerebro already has."""

    # With a second base class, backtrader would declare every line twice.
    resample, replay, clone = CorrectedFeed.resample, CorrectedFeed.replay, CorrectedFeed.clone
    _last, qbuffer, rewind = CorrectedFeed._last, CorrectedFeed.qbuffer, CorrectedFeed.rewind
