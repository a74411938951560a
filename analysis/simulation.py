"""Runs of any strategy on one set of bars, cash, costs and `setup`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any, Self

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.parameters import Params
from btpinball.analysis.timeline import Timeline
from btpinball.core.errors import (
    DataError,
    DataWarning,
    OrderWarning,
    Parameter,
    ParameterError,
    issue_warning,
)
from btpinball.core.times import DateLike, localize_times, locate_date_range
from btpinball.core.validation import check_number
from btpinball.data.adjustment import SymbolBars
from btpinball.data.gaps import check_split_gaps, warn_of_split_gaps
from btpinball.data.prices import Prices, load_prices, select_tradable_bars
from btpinball.engine.adapter.introspection import get_parameter_values
from btpinball.engine.feed import PriceFeed, price_feed
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.indicator_cache import IndicatorCache
from btpinball.engine.inspection import SimulationCerebro, can_trade_early
from btpinball.engine.ledger import get_step_days
from btpinball.strategies.base import SampleStrategy

type Progress = Callable[[int, int], object]  # It takes the work done and the total.
type Setup = Callable[[bt.Cerebro], object]

MAX_COST_RATE = 0.1


@dataclass(frozen=True)
class Settings:
    """The cash, the costs and the user's `setup`, which every run of a call shares."""

    cash: float
    commission: float
    slippage: float
    setup: Setup | None

    def __post_init__(self) -> None:
        if not 0 < check_number("cash", self.cash) < inf:
            raise ParameterError(t"{Parameter('cash')} must be above zero, got {self.cash:g}")
        for name, rate in {"commission": self.commission, "slippage": self.slippage}.items():
            if not 0 <= check_number(name, rate) < MAX_COST_RATE:
                raise ParameterError(
                    t"{Parameter(name)} is a fraction below {MAX_COST_RATE} (0.001 is 0.1%), "
                    t"got {rate:g}"
                )
        if not (self.setup is None or callable(self.setup)):
            raise TypeError(f"setup must be a function that takes a cerebro, got {self.setup!r}")

    def configure_cerebro(self, cerebro: bt.Cerebro) -> None:
        broker = cerebro.broker
        broker.setcash(float(self.cash))
        broker.setcommission(commission=float(self.commission))
        if self.slippage:
            broker.set_slippage_perc(float(self.slippage))
        if self.setup is not None:
            self.setup(cerebro)
        if cerebro.strats:
            raise ParameterError(t"{Parameter('setup')} must not add a strategy: the runner does")
        if type(cerebro.broker) is bt.brokers.BackBroker:  # The runners' own broker extends it.
            for name, value in get_parameter_values(cerebro.broker).items():
                setattr(broker.p, name, value)
            broker.comminfo, cerebro.broker = cerebro.broker.comminfo, broker
        elif cerebro.broker is not broker:
            raise ParameterError(
                t"{Parameter('setup')} must configure cerebro.broker, and not replace it with a "
                t"{type(cerebro.broker).__name__}"
            )


@dataclass(frozen=True)
class Simulator:
    """Runs strategies on `symbols`. No order is placed before `start`."""

    symbols: list[SymbolBars]
    settings: Settings
    start: pd.Timestamp | None = None
    indicator_cache: IndicatorCache | None = field(default=None, repr=False)

    @classmethod
    def select_range(
        cls,
        strategy: type[bt.Strategy],
        prices: dict[str, SymbolBars],
        settings: Settings,
        start: DateLike | None,
        end: DateLike | None,
    ) -> Simulator:
        """Return a simulator without the bars after `end`, and check the bars that it trades."""
        simulator = cls([select_tradable_bars(x) for x in prices.values()], settings)
        warmup_counts = [0] * len(prices)
        if start is not None or end is not None:
            timeline, feed_days = simulator._locate_bars()
            zone = timeline.times.tz or pd.DatetimeIndex(simulator.symbols[0].bars.index).tz
            # A feed drops the zone of daily bars, which an offset in `start` needs.
            bars = locate_date_range(localize_times(timeline.times, zone), start, end)
            if start is not None and bars.stop - bars.start == 1:
                raise DataError(
                    t"there is one bar between {Parameter('start')} and {Parameter('end')}, "
                    t"and an order fills on the bar after it is placed"
                )
            warmup_counts = [int(x.searchsorted(timeline.days[bars.start])) for x in feed_days]
            simulator = simulator.truncate(timeline.days[bars.stop - 1], feed_days)
            simulator = replace(simulator, start=timeline.times[bars.start] if bars.start else None)
        for loaded, warmup_count in zip(simulator.symbols, warmup_counts, strict=True):
            _check_positive_prices(loaded, warmup_count)
            check_split_gaps(loaded, slice(warmup_count, None))
        return simulator if can_trade_early(strategy) else simulator._drop_unlisted_symbols()

    def _drop_unlisted_symbols(self) -> Simulator:
        """Leave out the further symbols with no bar, for which a strategy would wait forever."""
        first, *others = self.symbols
        if not (names := ", ".join(x.symbol for x in others if x.bars.empty)):
            return self
        issue_warning(DataWarning(t"left out {names}, with no bar up to {Parameter('end')}"))
        return replace(self, symbols=[first, *(x for x in others if not x.bars.empty)])

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Leave the cached feed parameters out: a worker builds its own."""
        return type(self), (self.symbols, self.settings, self.start, self.indicator_cache)

    @cached_property
    def _feed_params(self) -> list[dict[str, Any]]:
        return [get_parameter_values(price_feed(x, name=x.symbol)) for x in self.symbols]

    def _create_cerebro(self, **params: object) -> SimulationCerebro:
        """Return a cerebro with new feeds, since a strategy can change them."""
        cerebro = SimulationCerebro(stdstats=False, **params)  # type: ignore[call-arg]
        cerebro.indicator_cache = self.indicator_cache
        for feed_params in self._feed_params:
            cerebro.adddata(PriceFeed(**feed_params))
        return cerebro

    def _locate_bars(self) -> tuple[Timeline, list[np.ndarray]]:
        """Return the timeline without `setup`, and the step days of each symbol's bars."""
        with warnings.catch_warnings(action="ignore"):  # They are of bars that may not be run.
            [started] = self._create_cerebro().run_warmup()
        return Timeline.from_strategy(started), [get_step_days(x) for x in started.datas]

    def truncate(self, last_day: float, feed_days: list[np.ndarray] | None = None) -> Simulator:
        """Return a simulator without the bars that arrive after `last_day`."""
        counts = [
            days.searchsorted(last_day, "right") for days in feed_days or self._locate_bars()[1]
        ]
        pairs = zip(self.symbols, counts, strict=True)
        return replace(self, symbols=[replace(x, bars=x.bars.iloc[:count]) for x, count in pairs])

    def count_bars(self) -> int:
        """Return the bar count of the longest symbol."""
        return max(len(loaded.bars) for loaded in self.symbols)

    def delay_start(self, start: pd.Timestamp) -> Simulator:
        """Return a simulator with the same feeds, that places no order before `start`."""
        delayed = replace(self, start=start)
        vars(delayed)["_feed_params"] = self._feed_params
        return delayed

    def run_strategy(
        self,
        strategy: type[bt.Strategy],
        params: Params,
        *,
        progress: Callable[[int], object] | None = None,
        is_warmup_only: bool = False,
    ) -> Strategy:
        """Run a strategy, or only as much of it as shows its warm-up, and return its instance."""
        cerebro = self._create_cerebro(start=self.start, progress=progress)
        self.settings.configure_cerebro(cerebro)
        cerebro.addstrategy(strategy, **params)
        with warnings.catch_warnings():
            if issubclass(strategy, SampleStrategy):  # The result reports the same problems.
                warnings.simplefilter("ignore", OrderWarning)
            instances = cerebro.run_warmup() if is_warmup_only else cerebro.run()
        if not instances:
            raise ParameterError(f"{strategy.__name__} raises StrategySkipError for {dict(params)}")
        return instances[0]

    def run_internal_strategy(self, strategy: type[bt.Strategy], **params: object) -> Strategy:
        """Run one of the package's own strategies, with only the feeds and broker of `setup`."""
        cerebro = self._create_cerebro(start=self.start)
        self.settings.configure_cerebro(cerebro)
        cerebro.remove_listeners()
        cerebro.observers, cerebro.indicators, cerebro.signals, cerebro.sizers = [], [], [], {}
        cerebro.addstrategy(strategy, **params)
        return cerebro.run()[0]


def load_benchmark(benchmark: Prices | None, adjust: bool) -> list[SymbolBars]:
    """Load the `benchmark` argument. The read options of `prices` do not apply to it."""
    if benchmark is None:
        return []
    symbols = list(load_prices(benchmark, adjust=adjust, price_columns=[]).values())
    for loaded in symbols:
        warn_of_split_gaps(loaded)
    return symbols


def _check_positive_prices(loaded: SymbolBars, warmup_count: int) -> None:
    """A position's value, and so every metric, assumes a positive price."""
    bars = loaded.bars
    lowest = np.minimum(bars["open"].to_numpy(), bars["close"].to_numpy())[warmup_count:]
    if lowest.min(initial=0) < 0:
        index = int((lowest < 0).argmax())
        raise DataError(
            t"cannot fill orders at the negative price {lowest[index]:g} of {loaded.symbol} at "
            t"{bars.index[warmup_count + index]}: exclude it with {Parameter('start')} or "
            t"{Parameter('end')}"
        )
