"""The figures by which backtests are compared."""

from dataclasses import dataclass
from math import nan, sqrt

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray

METRIC_NAMES = (
    "total_return",
    "annual_return",
    "max_drawdown",
    "sharpe_ratio",
    "trade_count",
    "win_rate",
    "exposure",
    "final_value",
)
MIN_ANNUALIZED_YEARS = 0.2  # compounding a shorter span's return to a year only magnifies noise


@dataclass(frozen=True)
class Account:
    """An account's history, from the close of the first bar on which it could place an order."""

    equity: FloatArray
    deposits: FloatArray  # the cash added on each bar, which is not a return
    exposure: FloatArray  # the gross value of the positions over the equity
    trade_profits: FloatArray  # of the closed trades, after commission
    trade_count: int  # open trades included
    unfilled_count: int

    def compute_metrics(self, bars_per_year: float) -> dict[str, float]:
        """Return each of `METRIC_NAMES`, `unfilled_count` and `insolvent`."""
        returns = compute_returns(self.equity, self.deposits)
        growth = compute_growth(self.equity, self.deposits)
        total_return = float(growth[-1] - 1)
        is_insolvent = bool(self.equity.min() <= 0)
        years = (len(self.equity) - 1) / bars_per_year
        annual_return = nan
        if years >= MIN_ANNUALIZED_YEARS:
            annual_return = -1.0 if is_insolvent else max(1 + total_return, 0) ** (1 / years) - 1
        deviation = float(returns.std(ddof=1)) if len(returns) > 1 else 0.0
        mean_over_deviation = float(returns.mean()) / deviation if deviation else nan
        return {
            "total_return": total_return,
            "annual_return": annual_return,
            "max_drawdown": float(compute_drawdown(pd.Series(growth, copy=False)).max()),
            "sharpe_ratio": mean_over_deviation * sqrt(bars_per_year),
            "trade_count": self.trade_count,
            "win_rate": _compute_mean(self.trade_profits > 0),
            "exposure": _compute_mean(self.exposure[1:][self.equity[1:] > 0]),
            "final_value": float(self.equity[-1]),
            "unfilled_count": self.unfilled_count,
            "insolvent": is_insolvent,
        }


def compute_returns(equity: FloatArray, deposits: FloatArray) -> FloatArray:
    """Return each bar's return, up to the bar on which the account becomes insolvent."""
    previous = equity[:-1]
    is_solvent = np.minimum.accumulate(previous) > 0
    return (np.diff(equity) - deposits[1:])[is_solvent] / previous[is_solvent]


def compute_growth(equity: FloatArray, deposits: FloatArray) -> FloatArray:
    """Return the value of one unit of the initial equity, which no deposit changes."""
    if not deposits[1:].any():
        return equity / float(equity[0])
    growth = np.cumprod(np.r_[1, 1 + compute_returns(equity, deposits)])
    return np.pad(growth, (0, len(equity) - len(growth)), "edge")


def compute_drawdown(equity: pd.Series[float]) -> pd.Series[float]:
    """Return the fraction by which `equity` is below its earlier maximum."""
    return (1 - equity / equity.cummax()).rename("drawdown")


def _compute_mean(values: np.typing.NDArray[np.float64 | np.bool_]) -> float:
    return float(values.mean()) if len(values) else nan
