"""The cerebro of backtests, sweeps and walk-forward tests, with defaults that stock lacks."""

from functools import partial
from typing import Any

import backtrader as bt

from btpinball.core.errors import Parameter, ParameterError
from btpinball.engine.cerebro import Cerebro
from btpinball.engine.feed.aliases import ParameterValue, Strategy
from btpinball.engine.sizing import EqualShareSizer, RunnerBroker, place_bracket

OPEN_METHOD_NAMES = ("prenext_open", "nextstart_open", "next_open")


class _MissingObserverError(ParameterError, AttributeError):
    """It is also an `AttributeError`, so that `hasattr` works."""


class _Observers(bt.metabase.ItemCollection):
    def __getattr__(self, name: str) -> Any:
        raise _MissingObserverError(
            t"the strategy reads self.stats.{name}, and the run has no such observer: call "
            t"cerebro.addobserver in {Parameter('setup')}"
        )


class RunnerCerebro(Cerebro):
    """A `Cerebro` with a `RunnerBroker`, whose default sizer is `EqualShareSizer`.

    It turns on cheat-on-open for a strategy that defines `next_open`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setbroker(RunnerBroker())

    def runstrategies(self, iterstrat: Any, predata: bool = False) -> Any:
        factories = []
        for strategy_class, args, kwargs in iterstrat:
            factories.append((partial(self._create_strategy, strategy_class), args, kwargs))
            if any(
                getattr(strategy_class, x) is not getattr(bt.Strategy, x) for x in OPEN_METHOD_NAMES
            ):
                self.p.cheat_on_open = True
        return super().runstrategies(factories, predata)

    def _create_strategy(
        self, strategy_class: Any, /, *args: ParameterValue, **kwargs: ParameterValue
    ) -> Strategy:
        """Run the metaclass's steps, with the defaults set before `__init__` can replace them."""
        strategy_class, args, kwargs = strategy_class.doprenew(*args, **kwargs)
        strategy, args, kwargs = strategy_class.donew(*args, **kwargs)
        strategy, args, kwargs = strategy_class.dopreinit(strategy, *args, **kwargs)
        strategy.setsizer(EqualShareSizer())
        for name, is_buy in [("buy_bracket", True), ("sell_bracket", False)]:
            if getattr(strategy_class, name) is getattr(bt.Strategy, name):
                setattr(strategy, name, partial(place_bracket, strategy, is_buy))
        strategy.stats = strategy.observers = _Observers()
        strategy, args, kwargs = strategy_class.doinit(strategy, *args, **kwargs)
        return strategy_class.dopostinit(strategy, *args, **kwargs)[0]
