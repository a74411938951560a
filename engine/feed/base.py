"""Corrections to backtrader's feeds, which a `PriceFeed` and its clones share."""

import backtrader as bt

from btpinball.core.errors import Parameter, ParameterError
from btpinball.engine.feed.aliases import Feed, Filter, ParameterValue
from btpinball.engine.feed.lines import PriceLine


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
    """Has `PriceLine`s, resamples in its own time zone, and loses no bar under `exactbars=1`."""

    def __init__(self) -> None:
        # The metaclass has already created stock lines, and bound them to these names.
        self.lines.lines = lines = [PriceLine() for _ in self.lines.lines]
        self.line = lines[0]
        for index, line in enumerate(lines):
            vars(self).update({f"line{index}": line, f"line_{index}": line})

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

    def __init__(self) -> None:
        super().__init__()
        CorrectedFeed.__init__(self)
