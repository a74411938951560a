"""An account's history, and the figures by which accounts are compared."""

from dataclasses import dataclass, field
from math import inf, nan, sqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from btpinball.core.arrays import FloatArray
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.ledger import (
    compute_notional_values,
    get_accrued_interest,
    list_deposits,
    list_fills,
    list_trade_results,
    list_unfilled_orders,
    sample_equity,
)

type Metrics = dict[str, float]
type IndexArray = NDArray[np.intp]

METRIC_NAMES = (
    "total_return",
    "annual_return",
    "max_drawdown",
    "sharpe_ratio",
    "trade_count",
    "win_rate",
    "exposure",
    "final_value",
    "volatility",
    "sortino_ratio",
    "calmar_ratio",
    "profit_factor",
    "costs",
)
MIN_ANNUALIZED_YEARS = 0.2  # Compounding a shorter span's return to a year only magnifies noise.


@dataclass(frozen=True)
class Account:
    """An account's history, from the close of the first bar on which it could place an order.

    The first four arrays have a value for each bar. The others have one for each event, and an
    index in them is that of the bar that records the event.
    """

    equity: FloatArray
    deposits: FloatArray  # The cash added, which is not a return.
    notional_values: FloatArray  # The gross value of the positions.
    costs: FloatArray  # Commission, interest and slippage.
    fill_indexes: IndexArray
    entry_indexes: IndexArray
    exit_indexes: IndexArray  # An open trade's is past the last bar.
    trade_profits: FloatArray
    unfilled_indexes: IndexArray = field(default_factory=lambda: np.empty(0, np.intp))
    unfilled_reasons: NDArray[np.str_] = field(default_factory=lambda: np.empty(0, str))

    @classmethod
    def from_strategy(
        cls, strategy: Strategy, days: FloatArray, unfilled: list[tuple[float, str]] | None = None
    ) -> Self:
        """Return the account of a finished strategy, on the bars with the day numbers `days`.

        `unfilled` replaces the strategy's own list of the day and reason of each unfilled order.
        """

        def locate_days(event_days: ArrayLike) -> IndexArray:
            return days.searchsorted(event_days).clip(1, len(days) - 1)

        fills = list_fills(strategy)
        unfilled = list_unfilled_orders(strategy) if unfilled is None else unfilled
        fill_indexes = locate_days([fill.day for fill in fills])
        costs = np.bincount(fill_indexes, [fill.cost for fill in fills], len(days)).astype(float)
        costs[-1] += sum(get_accrued_interest(strategy).values())
        deposits = np.zeros(len(days))
        for day, amount in list_deposits(strategy) or []:
            deposits[min(int(days.searchsorted(day)), len(days) - 1)] += amount
        entry_days, exit_days, profits = np.reshape(list_trade_results(strategy), (-1, 3)).T
        return cls(
            equity=sample_equity(strategy, days),
            deposits=deposits,
            notional_values=compute_notional_values(strategy, fills, days),
            costs=costs,
            fill_indexes=fill_indexes,
            entry_indexes=locate_days(entry_days),
            exit_indexes=np.where(exit_days < inf, locate_days(exit_days), len(days)),
            trade_profits=profits,
            # An order is refused on the bar after the one that placed it.
            unfilled_indexes=locate_days(np.nextafter([day for day, _ in unfilled], inf)),
            unfilled_reasons=np.array([reason for _, reason in unfilled], str),
        )

    def select_bars(self, first_index: int, stop_index: int) -> Account:
        """Return the history from the close of `first_index`, with the trades that overlap it."""

        def select_events(indexes: IndexArray) -> NDArray[np.bool_]:
            return (first_index < indexes) & (indexes < stop_index)

        bars, unfilled = slice(first_index, stop_index), select_events(self.unfilled_indexes)
        overlaps = (self.entry_indexes < stop_index) & (self.exit_indexes > first_index)
        return Account(
            equity=self.equity[bars],
            deposits=self.deposits[bars],
            notional_values=self.notional_values[bars],
            costs=self.costs[bars],
            fill_indexes=self.fill_indexes[select_events(self.fill_indexes)] - first_index,
            entry_indexes=self.entry_indexes[overlaps] - first_index,
            exit_indexes=self.exit_indexes[overlaps] - first_index,
            trade_profits=self.trade_profits[overlaps],
            unfilled_indexes=self.unfilled_indexes[unfilled] - first_index,
            unfilled_reasons=self.unfilled_reasons[unfilled],
        )

    @property
    def is_insolvent(self) -> bool:
        return bool(self.equity.min() <= 0)

    def compute_returns(self) -> FloatArray:
        """Return each bar's return, up to the bar on which the account becomes insolvent."""
        previous, deposits = self.equity[:-1], self.deposits[1:]
        is_solvent, gains = (
            np.minimum.accumulate(previous) > 0,
            self.equity[1:] - previous - deposits,
        )
        # Subtracting a deposit leaves a rounding error, which would give an idle account a ratio.
        gains[np.abs(gains) < 1e-9 * np.abs(deposits)] = 0
        return gains[is_solvent] / previous[is_solvent]

    def compute_growth(self) -> FloatArray:
        """Return the value of one unit of the initial equity, which no deposit changes."""
        if self.equity[0] > 0 and not self.deposits[1:].any():
            return self.equity / float(self.equity[0])
        growth = np.cumprod(np.append(1, 1 + self.compute_returns()))
        return np.pad(growth, (0, len(self.equity) - len(growth)), "edge")

    def compute_exposure(self) -> float:
        """Return the mean notional value over the equity."""
        is_solvent = self.equity[1:] > 0
        return _compute_mean(self.notional_values[1:][is_solvent] / self.equity[1:][is_solvent])

    def compute_metrics(self, bars_per_year: float) -> Metrics:
        """Return each of `METRIC_NAMES`, `unfilled_count` and `insolvent`."""
        returns, growth = self.compute_returns(), self.compute_growth()
        total_return, is_insolvent = float(growth[-1] - 1), self.is_insolvent
        years = (len(self.equity) - 1) / bars_per_year
        annual_return = nan
        if years >= MIN_ANNUALIZED_YEARS:
            annual_return = -1.0 if is_insolvent else max(1 + total_return, 0) ** (1 / years) - 1
        max_drawdown = float(compute_drawdown(growth).max())
        # The mean return of an account that lost everything can be positive, and would mislead.
        mean, scale = nan if is_insolvent else _compute_mean(returns), sqrt(bars_per_year)
        deviation = float(returns.std(ddof=1)) if len(returns) > 1 else nan
        downside_deviation = sqrt(_compute_mean(np.minimum(returns, 0) ** 2))
        profits = self.trade_profits[self.exit_indexes < len(self.equity)]
        return {
            "total_return": total_return,
            "annual_return": annual_return,
            "max_drawdown": max_drawdown,
            "sharpe_ratio": _divide(mean, deviation) * scale,
            "trade_count": len(self.entry_indexes),
            "win_rate": _compute_mean(profits > 0),
            "exposure": self.compute_exposure(),
            "final_value": float(self.equity[-1]),
            "volatility": deviation * scale,
            "sortino_ratio": _divide(mean, downside_deviation) * scale,
            "calmar_ratio": _divide(annual_return, max_drawdown),
            "profit_factor": _divide(profits[profits > 0].sum(), -profits[profits < 0].sum()),
            "costs": float(self.costs[1:].sum()),
            "unfilled_count": len(self.unfilled_indexes),
            "insolvent": is_insolvent,
        }


def compute_drawdown(growth: FloatArray) -> FloatArray:
    """Return the fraction by which `growth` is below its earlier maximum."""
    return 1 - growth / np.maximum.accumulate(growth)


def _compute_mean(values: NDArray[np.float64 | np.bool_]) -> float:
    return float(values.sum()) / len(values) if len(values) else nan


def _divide(numerator: float, denominator: float) -> float:
    """Return the ratio, or NaN where `denominator` is zero."""
    return float(numerator / denominator) if denominator else nan
