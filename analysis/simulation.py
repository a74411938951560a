"""Runs of any strategy on one set of bars, cash and commission."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Self, TypedDict

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.annualization import compute_bars_per_year
from btpinball.analysis.metrics import Account, compute_growth
from btpinball.analysis.prices import Prices, load_tradable_bars
from btpinball.core.arrays import FloatArray
from btpinball.core.date_range import DateLike, locate_date_range
from btpinball.core.errors import (
    BtpinballWarning,
    DataError,
    DataWarning,
    Parameter,
    ParameterError,
    issue_warning,
)
from btpinball.core.validation import check_names, check_number
from btpinball.data.reader import ReadOptions
from btpinball.engine.adapter.introspection import get_parameter_defaults, get_parameter_values
from btpinball.engine.feed import PriceFeed, price_feed
from btpinball.engine.feed.aliases import Feed, Strategy
from btpinball.engine.feed_times import convert_to_feed_times
from btpinball.engine.inspection import (
    build_strategy,
    get_first_tradable_time,
    get_warmup_length,
)
from btpinball.engine.pairing import PairingCerebro
from btpinball.engine.recording import (
    count_unfilled_orders,
    get_deposits,
    get_equity,
    get_exposure,
    get_trade_profits,
)
from btpinball.strategies.base import SampleStrategy
from btpinball.strategies.calm_trend import CalmTrend
from btpinball.strategies.miss_side import MissSide
from btpinball.strategies.risk_budget import RiskBudget
from btpinball.strategies.squeeze_breakout import SqueezeBreakout

type Params = Mapping[str, object]
type Progress = Callable[[int, int], object]  # takes the work done and the total

MAX_COMMISSION = 0.1


class SharedFields(TypedDict):
    symbols: tuple[str, ...]
    times: pd.DatetimeIndex
    cash: float
    commission: float
    comparison: pd.DataFrame
    equity_curves: pd.DataFrame
    growth: pd.Series[float]


def get_strategy_defaults(strategy: type[bt.Strategy]) -> dict[str, object]:
    """Return the defaults of a strategy's `params`, and of the keywords of its `__init__`."""
    if not (isinstance(strategy, type) and issubclass(strategy, bt.Strategy)):
        raise TypeError(f"strategy must be a subclass of bt.Strategy, got {strategy!r}")
    _, *arguments = inspect.signature(strategy.__init__).parameters.values()
    keywords = [x for x in arguments if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    return get_parameter_defaults(strategy) | {x.name: x.default for x in keywords}


def check_parameter_names(strategy: type[bt.Strategy], names: Collection[str]) -> None:
    """Reject a name that `strategy` does not take."""
    defaults = get_strategy_defaults(strategy)
    check_names(strategy.__name__, names, defaults)


def trades_first_feed_only(strategy: type[bt.Strategy]) -> bool:
    """Return whether `strategy` has the rule of a sample strategy, unchanged."""
    return any(strategy.next is x.next for x in (CalmTrend, MissSide, RiskBudget, SqueezeBreakout))


def _require_strategy(instance: Strategy, strategy: type[bt.Strategy], params: Params) -> Strategy:
    if instance is None:
        raise ParameterError(f"{strategy.__name__} raises StrategySkipError for {dict(params)}")
    return instance


@dataclass(frozen=True)
class _LoadedBars:
    """What the runs share of the feeds. Each run has its own, since a strategy can change them."""

    feed_params: list[dict[str, object]]
    feed_days: list[FloatArray]
    days: FloatArray  # of all the feeds
    times: pd.DatetimeIndex

    @classmethod
    def load_bars(cls, bars_by_symbol: Mapping[str, pd.DataFrame]) -> Self:
        feeds = [price_feed(x, name=symbol, adjust=False) for symbol, x in bars_by_symbol.items()]
        feed_params = [get_parameter_values(feed) for feed in feeds]
        # A feed's times depend on the feeds beside it, so they are known only after it starts.
        build_strategy(bt.Strategy, feeds)
        feed_days = [feed.day_numbers for feed in feeds]
        days = np.unique(np.concatenate(feed_days)) if len(feeds) > 1 else feed_days[0]
        times = convert_to_feed_times(days, feeds[0]).rename("time")
        return cls(feed_params, feed_days, days, times)

    def create_feeds(self) -> list[Feed]:
        return [PriceFeed(**params) for params in self.feed_params]


@dataclass
class Simulator:
    """The bars and the terms that several runs share. An index is a position in `times`."""

    bars_by_symbol: dict[str, pd.DataFrame]
    cash: float
    commission: float
    start_index: int = 0  # earlier bars are warm-up

    @classmethod
    def load_prices(
        cls,
        strategy: type[bt.Strategy],
        prices: Prices,
        cash: float,
        commission: float,
        start: DateLike | None,
        end: DateLike | None,
        adjust: bool,
        options: ReadOptions,
    ) -> Simulator:
        """Validate the arguments of `run_backtest`, and drop the bars after `end`."""
        cash, commission = check_number("cash", cash), check_number("commission", commission)
        if not 0 < cash < inf:
            raise ParameterError(t"{Parameter('cash')} must be above zero, got {cash:g}")
        if not 0 <= commission < MAX_COMMISSION:
            raise ParameterError(
                t"{Parameter('commission')} is a fraction below {MAX_COMMISSION} (0.001 is 0.1%), "
                t"got {commission:g}"
            )
        simulator = cls(load_tradable_bars(prices, adjust, options), cash, commission)
        times, first_bars = simulator.times, next(iter(simulator.bars_by_symbol.values()))
        if times.tz is None:  # a feed drops the zone of dates, which an offset in `start` needs
            zone = pd.DatetimeIndex(first_bars.index).tz
            times = times.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        date_range = locate_date_range(times, start, end)
        simulator.start_index = date_range.start
        simulator = simulator.truncate(date_range.stop)
        simulator._check_positive_prices()
        first_symbol, *other_symbols = simulator.bars_by_symbol
        if other_symbols and trades_first_feed_only(strategy):
            message = f"{strategy.__name__} trades only the first symbol, {first_symbol}"
            issue_warning(BtpinballWarning(f"{message}, and so does buy-and-hold"))
        return simulator

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Leave the cached feeds out: a worker builds its own."""
        return type(self), (self.bars_by_symbol, self.cash, self.commission, self.start_index)

    @cached_property
    def _loaded(self) -> _LoadedBars:
        return _LoadedBars.load_bars(self.bars_by_symbol)

    @property
    def times(self) -> pd.DatetimeIndex:
        """Each time at which any symbol has a bar."""
        return self._loaded.times

    def _count_bars(self, index: int) -> list[int]:
        """Count each symbol's bars up to and including `index`."""
        day = self._loaded.days[index] if index >= 0 else -inf
        return [int(days.searchsorted(day, "right")) for days in self._loaded.feed_days]

    def truncate(self, stop_index: int) -> Simulator:
        """Return a simulator that has no bar at or after `stop_index`."""
        if stop_index == len(self.times):
            return self
        truncated, bar_counts = {}, self._count_bars(stop_index - 1)
        for (symbol, bars), bar_count in zip(self.bars_by_symbol.items(), bar_counts, strict=True):
            if not bar_count:
                raise DataError(t"{symbol} has no bar before {Parameter('end')}: leave it out")
            truncated[symbol] = bars.iloc[:bar_count]
        return Simulator(truncated, self.cash, self.commission, self.start_index)

    def _check_positive_prices(self) -> None:
        """A position's value, and so every metric, assumes a positive price."""
        warmup_counts = self._count_bars(self.start_index - 1)
        for (symbol, bars), count in zip(self.bars_by_symbol.items(), warmup_counts, strict=True):
            lowest = np.minimum(bars["open"].to_numpy(), bars["close"].to_numpy())[count:]
            if lowest.min(initial=0) < 0:
                index = int((lowest < 0).argmax())
                raise DataError(
                    t"cannot fill orders at the negative price {lowest[index]:g} of {symbol} at "
                    t"{bars.index[count + index]}: exclude it with {Parameter('start')} or "
                    t"{Parameter('end')}"
                )

    def find_first_index(self, strategy: type[bt.Strategy], params: Params) -> int:
        """Return `get_first_index` of a strategy that is built and not run."""
        built = build_strategy(strategy, self._loaded.create_feeds(), params)
        return self.get_first_index(_require_strategy(built, strategy, params))

    def get_first_index(self, strategy: Strategy) -> int:
        """Return the first bar on which the strategy has warmed up and may place an order."""
        if 0 < self.start_index == len(self.times) - 1:
            raise DataError(
                t"there is one bar between {Parameter('start')} and {Parameter('end')}, "
                t"and an order fills on the bar after it is placed"
            )
        time = get_first_tradable_time(strategy)
        if time is None or time == self.times[-1]:
            symbol, bars = min(self.bars_by_symbol.items(), key=lambda item: len(item[1]))
            raise DataError(
                f"{type(strategy).__name__} needs at least {get_warmup_length(strategy) + 2:,} "
                f"bars with these parameters, and {symbol} has {len(bars):,}: give more bars, or "
                "shorten its windows"
            )
        return max(self.start_index, int(self.times.searchsorted(time)))

    def run_strategy(
        self,
        strategy: type[bt.Strategy],
        params: Params,
        first_index: int,
        *,
        cash: float | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Strategy:
        """Run the strategy with no order before `first_index`, and return its instance."""
        start = self.times[first_index] if first_index else None
        cerebro = PairingCerebro(stdstats=False, start=start, progress=progress)  # type: ignore[call-arg]
        for feed in self._loaded.create_feeds():
            cerebro.adddata(feed)
        cerebro.addstrategy(strategy, **params)
        cerebro.broker.setcash(self.cash if cash is None else cash)
        cerebro.broker.setcommission(commission=self.commission)
        try:
            [finished] = cerebro.run() or [None]
        except IndexError:  # as stock indicators raise on fewer bars than their warm-up
            self.find_first_index(strategy, params)
            raise
        return _require_strategy(finished, strategy, params)

    def get_account(self, finished: Strategy, first_index: int) -> Account:
        """Return the account of a strategy that `run_strategy` returned."""

        def extend_to_last_bar(recorded: pd.Series[float] | None) -> FloatArray:
            assert recorded is not None
            values = np.asarray(recorded, float)[first_index:]  # short if the run was stopped
            return np.pad(values, (0, len(self.times) - first_index - len(values)), "edge")

        trade_profits, trade_count = get_trade_profits(finished)
        deposits, amounts = np.zeros(len(self.times)), get_deposits(finished)
        deposits[self.times.searchsorted(amounts.index)] = amounts
        # A sample strategy also lists the orders that were too small to place.
        rejected_count = len(finished.rejected) if isinstance(finished, SampleStrategy) else 0
        return Account(
            equity=extend_to_last_bar(get_equity(finished)),
            deposits=deposits[first_index:].copy(),
            exposure=extend_to_last_bar(get_exposure(finished)),
            trade_profits=trade_profits,
            trade_count=trade_count,
            unfilled_count=max(count_unfilled_orders(finished), rejected_count),
        )

    def compute_buy_and_hold(
        self, strategy: type[bt.Strategy], first_index: int, initial_cash: float
    ) -> Account:
        """Spend an equal share of `initial_cash` on each symbol, at its open after `first_index`.

        Beside a strategy that trades only the first symbol, it holds only that one.
        """
        days = self._loaded.days[first_index:]
        entry_rows = self._find_entry_rows(strategy, first_index)
        budget = initial_cash / len(entry_rows)
        position_values, cash = np.zeros(len(days)), np.full(len(days), initial_cash)
        feed_days_by_symbol = dict(zip(self.bars_by_symbol, self._loaded.feed_days, strict=True))
        for symbol, entry_row in entry_rows.items():
            bars, feed_days = self.bars_by_symbol[symbol], feed_days_by_symbol[symbol]
            size = budget / (bars["open"].iloc[entry_row] * (1 + self.commission))
            # Each close values the position until the symbol's next bar.
            starts = days.searchsorted(feed_days[entry_row:])
            closes = bars["close"].to_numpy()[entry_row:].repeat(np.diff(starts, append=len(days)))
            position_values[starts[0] :] += size * closes
            cash[starts[0] :] -= budget
        equity = cash + position_values
        no_deposits, no_profits = np.zeros(len(days)), np.empty(0)
        return Account(
            equity, no_deposits, position_values / equity, no_profits, len(entry_rows), 0
        )

    def _find_entry_rows(self, strategy: type[bt.Strategy], first_index: int) -> dict[str, int]:
        """Return the first row after `first_index` of each traded symbol that has one."""
        rows = list(zip(self.bars_by_symbol, self._count_bars(first_index), strict=True))
        rows = rows[:1] if trades_first_feed_only(strategy) else rows
        entry_rows = {symbol: row for symbol, row in rows if row < len(self.bars_by_symbol[symbol])}
        if ended := [symbol for symbol, _ in rows if symbol not in entry_rows]:
            start_time = self.times[first_index]
            reason = f"{', '.join(ended)} has no bar after {start_time}, when trading starts"
            if not entry_rows:
                raise DataError(f"{reason}: leave out the symbols that start later")
            issue_warning(DataWarning(f"{reason}, so buy-and-hold leaves it out"))
        return entry_rows

    def find_highest_close(self, first_index: int) -> float:
        rows = zip(self.bars_by_symbol.values(), self._count_bars(first_index - 1), strict=True)
        return max(float(bars["close"].to_numpy()[row:].max(initial=0)) for bars, row in rows)

    def compute_bars_per_year(self, first_index: int) -> float:
        return compute_bars_per_year(self.times, first_index)

    def compare_accounts(self, accounts: Mapping[str, Account], first_index: int) -> SharedFields:
        """Return the fields of a `TradingResult` that labelled accounts give, its own first."""
        bars_per_year, times = self.compute_bars_per_year(first_index), self.times[first_index:]
        rows = [account.compute_metrics(bars_per_year) for account in accounts.values()]
        own_account = next(iter(accounts.values()))
        growth = compute_growth(own_account.equity, own_account.deposits)
        return SharedFields(
            symbols=tuple(self.bars_by_symbol),
            times=self.times[self.start_index :],
            cash=float(own_account.equity[0]),  # a strategy may set its own
            commission=self.commission,
            comparison=pd.DataFrame(rows, pd.Index(list(accounts), name="run")),
            equity_curves=pd.DataFrame({label: x.equity for label, x in accounts.items()}, times),
            growth=pd.Series(growth, times, name="growth"),
        )
