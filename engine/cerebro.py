"""`Cerebro`, a drop-in subclass of backtrader's."""

from math import inf
from typing import Any

import backtrader as bt

from btpinball.core.errors import Parameter, ParameterError
from btpinball.engine.broker import BackBroker
from btpinball.engine.equity_recorder import Recorder
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.feed_times import convert_to_day_number
from btpinball.engine.loop import is_supported, run_loop


class Cerebro(bt.Cerebro):
    """A `bt.Cerebro` that records the broker's equity and runs faster, with the same results.

    Parameters
    ----------
    start : str, date or datetime, optional
        Earlier bars only warm the indicators up: the strategy gets `prenext` on them, and the
        broker rejects any order. A time with no zone is in the first feed's zone.
    progress : callable, optional
        Called with the number of bars done, every 1,000 bars.
    **params
        Those of `bt.Cerebro`.

    Raises
    ------
    ParameterError
        From `run`, if `start` is not a time, or is combined with `setbroker`.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample, price_feed
    >>> from btpinball.engine.recording import get_orders
    >>> cerebro = Cerebro(start="2009-01-01")
    >>> _ = cerebro.adddata(price_feed(load_sample("ibm")))
    >>> _ = cerebro.addstrategy(CalmTrend)
    >>> [strategy] = cerebro.run()
    >>> get_orders(strategy)["created_time"].min().year
    2009
    """

    params = (("start", None), ("progress", None))

    def __init__(self) -> None:
        super().__init__()
        self.setbroker(BackBroker())

    def runstrategies(self, iterstrat: Any, predata: bool = False) -> Any:
        if isinstance(self.broker, BackBroker):
            # The day of `start` depends on the first feed's zone, which is known once it starts.
            self.broker.start_day = -inf if self.p.start is None else inf
        elif self.p.start is not None:
            raise ParameterError(
                t"{Parameter('start')} needs Cerebro's own broker: configure cerebro.broker, "
                t"and do not replace it with a {type(self.broker).__name__}"
            )
        return super().runstrategies(iterstrat, predata)

    def _add_recorders(self, strategies: list[Strategy]) -> list[Recorder]:
        start = self.p.start
        start_day = -inf if start is None else convert_to_day_number(start, self.datas[0])
        if start is not None:
            self.broker.start_day = start_day
        return [
            strategy._addanalyzer_slave(
                Recorder, start_day=start_day, progress=None if index else self.p.progress
            )
            for index, strategy in enumerate(strategies)
        ]

    def _runonce(self, runstrats: list[Strategy]) -> None:
        recorders = self._add_recorders(runstrats)
        if is_supported(self, runstrats):
            run_loop(self, runstrats[0], recorders[0])
        else:
            super()._runonce(runstrats)

    def _runnext(self, runstrats: list[Strategy]) -> None:
        self._add_recorders(runstrats)
        super()._runnext(runstrats)

    def _runonce_old(self, runstrats: list[Strategy]) -> None:
        self._add_recorders(runstrats)
        super()._runonce_old(runstrats)

    def _runnext_old(self, runstrats: list[Strategy]) -> None:
        self._add_recorders(runstrats)
        super()._runnext_old(runstrats)
