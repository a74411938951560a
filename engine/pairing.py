"""A cerebro for which backtrader's own indicators pair the bars of several feeds by time."""

from collections.abc import Iterator

from btpinball.core.errors import DataError
from btpinball.engine.adapter.inputs import find_source_feeds, get_feed
from btpinball.engine.adapter.study import Study
from btpinball.engine.cerebro import Cerebro
from btpinball.engine.feed.aliases import Feed, Strategy
from btpinball.engine.recording import get_symbol


def _find_unaligned_sources(strategy: Strategy) -> Iterator[tuple[Feed, Feed]]:
    """Yield each stock indicator's own feed, with each feed on another calendar that it reads."""
    for indicator in strategy.getindicators() if len(strategy.datas) > 1 else []:
        if not isinstance(indicator, Study):
            feed = get_feed(indicator)
            for other in find_source_feeds(indicator):
                if other is not feed and other.datetime.array != feed.datetime.array:
                    yield feed, other


class PairingCerebro(Cerebro):
    """Runs preloaded feeds bar by bar where `runonce` would pair two calendars by position."""

    def _runonce(self, runstrats: list[Strategy]) -> None:
        if next(_find_unaligned_sources(runstrats[0]), None):
            self._runnext(runstrats)
        else:
            super()._runonce(runstrats)

    def _runnext(self, runstrats: list[Strategy]) -> None:
        for feed, other in _find_unaligned_sources(runstrats[0]):
            # Until a preloaded feed starts, it shows its last bar and its indicators are empty.
            if other.datetime.array[0] > feed.datetime.array[0]:
                symbol, other_symbol = get_symbol(feed), get_symbol(other)
                raise DataError(
                    f"a line on the bars of {symbol} reads {other_symbol}, which starts "
                    f"later: drop the earlier bars of {symbol}, or make {other_symbol} the first "
                    "operand"
                )
        super()._runnext(runstrats)
