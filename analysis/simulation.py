"""Runs of any strategy on one set of bars, cash, costs and `setup`."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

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
from btpinball.data.prices import Prices, ReadOptions, load_prices, select_tradable_bars
from btpinball.engine.adapter.introspection import get_parameter_values
from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.feed.factory import create_feed_params
from btpinball.engine.indicator_cache import IndicatorCache
from btpinball.engine.inspection import SimulationCerebro, can_trade_early
from btpinball.engine.stepping import get_step_days

type Progress = Callable[[int, int], object]  # It takes the work done and the total.
type Setup = Callable[[bt.Cerebro], object]

MAX_COST_RATE = 0.1


@dataclass(frozen=True)
class Simulator:
    """Runs strategies on `symbols`, at one set of costs. No order is placed before `start`."""

    cash: float
    commission: float
    slippage: float
    setup: Setup | None
    symbols: Sequence[SymbolBars] = ()
    benchmark: Sequence[SymbolBars] = ()
    start: pd.Timestamp | None = None
    indicator_cache: IndicatorCache | None = None

    def __post_init__(self) -> None:
        if not 0 < check_number("cash", self.cash) < inf:
            raise ParameterError(t"{Parameter('cash')} must be above zero, got {self.cash:g}")
        for name, rate in {"commission": self.commission, "slippage": self.slippage}.items():
            if not 0 <= check_number(name, rate) < MAX_COST_RATE:
                raise ParameterError(
                    t"{Parameter(name)} must be a fraction below {MAX_COST_RATE} (0.001 is 0.1%), "
                    t"got {rate:g}"
                )
        if not (self.setup is None or callable(self.setup)):
            raise TypeError(f"setup must be a function that takes a cerebro, got {self.setup!r}")

    def load_symbols(
        self,
        strategy: type[bt.Strategy],
        prices: Prices,
        benchmark: Prices | None,
        start: DateLike | None,
        end: DateLike | None,
        adjust: bool,
        price_columns: Sequence[str] | None,
        options: ReadOptions,
    ) -> Simulator:
        """Return a simulator with the bars up to `end`, and check the bars that it trades."""
        loaded = load_prices(prices, adjust=adjust, price_columns=price_columns, **options)
        simulator = replace(self, symbols=list(map(select_tradable_bars, loaded.values())))
        warmup_counts = [0] * len(loaded)
        if start is not None or end is not None:
            simulator, warmup_counts = simulator._select_range(start, end)
        for bars, warmup_count in zip(simulator.symbols, warmup_counts, strict=True):
            _check_positive_prices(bars, warmup_count)
            check_split_gaps(bars, slice(warmup_count, None))
        simulator = replace(simulator, benchmark=load_benchmark(benchmark, adjust))
        unlisted = ", ".join(x.symbol for x in simulator.symbols if x.bars.empty)
        if unlisted and not can_trade_early(strategy):  # The strategy would wait for them forever.
            issue_warning(DataWarning(t"left out {unlisted}, with no bar up to {Parameter('end')}"))
            return replace(simulator, symbols=[x for x in simulator.symbols if len(x.bars)])
        return simulator

    def _select_range(
        self, start: DateLike | None, end: DateLike | None
    ) -> tuple[Simulator, list[int]]:
        """Return a simulator for the range, and the number of each symbol's bars before it."""
        timeline = Timeline.from_strategy(self._started_run)
        zone = timeline.times.tz or pd.DatetimeIndex(self.symbols[0].bars.index).tz
        # A feed drops the zone of daily bars, which an offset in `start` needs.
        bars = locate_date_range(localize_times(timeline.times, zone), start, end)
        if start is not None and bars.stop - bars.start == 1:
            raise DataError(
                t"there is one bar between {Parameter('start')} and {Parameter('end')}, "
                t"and an order fills on the bar after it is placed"
            )
        simulator = self.truncate(timeline.days[bars.stop - 1])
        if not bars.start:
            return simulator, [0] * len(self.symbols)
        warmup_counts = self._count_bars(timeline.days[bars.start - 1])
        return replace(simulator, start=timeline.times[bars.start]), warmup_counts

    def truncate(self, last_day: float) -> Simulator:
        """Return a simulator without the bars that arrive after `last_day`."""
        pairs = zip(self.symbols, self._count_bars(last_day), strict=True)
        return replace(self, symbols=[replace(x, bars=x.bars.iloc[:count]) for x, count in pairs])

    def _count_bars(self, last_day: float) -> list[int]:
        feeds = self._started_run.datas
        return [int(get_step_days(feed).searchsorted(last_day, "right")) for feed in feeds]

    @cached_property
    def _started_run(self) -> Strategy:
        """A strategy that has run no bar. When a bar arrives depends on the other symbols."""
        with warnings.catch_warnings(action="ignore"):  # They are of bars that may not be run.
            return self._create_cerebro().run_warmup()[0]

    @cached_property
    def _feed_params(self) -> list[dict[str, Any]]:
        return [create_feed_params(x, name=x.symbol)[0] for x in self.symbols]

    def _create_cerebro(self, **params: object) -> SimulationCerebro:
        """Return a cerebro with new feeds, since a strategy can change them."""
        cerebro = SimulationCerebro(stdstats=False, **params)  # type: ignore[call-arg]
        cerebro.indicator_cache, cerebro.symbol_count = self.indicator_cache, len(self.symbols)
        for feed_params in self._feed_params:
            cerebro.adddata(PriceFeed(**feed_params))
        return cerebro

    def _configure_cerebro(self, cerebro: bt.Cerebro) -> None:
        broker = cerebro.broker
        broker.setcash(float(self.cash))
        broker.setcommission(commission=float(self.commission))
        if self.slippage:  # backtrader's default caps it at the high and low, which hides the cost.
            broker.set_slippage_perc(float(self.slippage), slip_out=True)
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

    def run_strategy(
        self,
        strategy: type[bt.Strategy],
        params: Params,
        start: pd.Timestamp | None = None,
        *,
        progress: Callable[[int], object] | None = None,
        run: Callable[[SimulationCerebro], list[Strategy]] = SimulationCerebro.run,
    ) -> Strategy:
        """Return a strategy after `run`. A `start` replaces the simulator's own."""
        cerebro = self._create_cerebro(start=start or self.start, progress=progress)
        self._configure_cerebro(cerebro)
        cerebro.truncate_inputs()
        cerebro.addstrategy(strategy, **params)
        with warnings.catch_warnings():
            # The result reports a strategy's unfilled orders and insolvency, if it does so too.
            warnings.filterwarnings("ignore", re.escape(strategy.__name__), OrderWarning)
            instances = run(cerebro)
        if not instances:
            raise ParameterError(f"{strategy.__name__} raises StrategySkipError for {dict(params)}")
        return instances[0]

    def run_internal_strategy(self, strategy: type[bt.Strategy], **params: object) -> Strategy:
        return self.run_strategy(strategy, params, run=SimulationCerebro.run_bare)


def load_benchmark(benchmark: Prices | None, adjust: bool) -> list[SymbolBars]:
    """Load the `benchmark` argument. The read options of `prices` do not apply to it."""
    loaded = {} if benchmark is None else load_prices(benchmark, adjust=adjust, price_columns=[])
    for bars in loaded.values():
        warn_of_split_gaps(bars)
    return list(loaded.values())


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
