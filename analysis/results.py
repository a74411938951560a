"""What a backtest and a walk-forward test return."""

from dataclasses import dataclass

import backtrader as bt
import pandas as pd

from btpinball.analysis.metrics import METRIC_NAMES, compute_drawdown
from btpinball.core.errors import OrderWarning, issue_warning

CONTROL_LABEL = "without the loss"
FIXED_EXPOSURE_LABEL = "fixed exposure"
BUY_AND_HOLD_LABEL = "buy and hold"
OUT_OF_SAMPLE_LABEL = "out of sample"
IN_SAMPLE_LABEL = "in sample"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TradingResult:
    """The fields that `BacktestResult` and `WalkForwardResult` share.

    Attributes
    ----------
    strategy_name : str
        The name of the strategy's class.
    symbols : tuple of str
        The feeds' names, in order.
    times : DatetimeIndex
        The bars from `start` to `end`.
    cash, commission : float
        The initial cash, and the commission as a fraction of each order's value.
    comparison : DataFrame
        A row for each run, this one first and "buy and hold" last. The columns are `metrics`,
        `unfilled_count` and `insolvent`.
    equity_curves : DataFrame
        A column for each row of `comparison`: the account's value at each close, from the first bar
        on which an order could be placed. "buy and hold" splits the cash equally among the symbols
        at their next open.
    growth : Series
        `equity` over its first value, except that cash added with `add_cash` is no gain.
    trades, orders : DataFrame
        A row for each trade and each order.
    """

    strategy_name: str
    symbols: tuple[str, ...]
    times: pd.DatetimeIndex
    cash: float
    commission: float
    comparison: pd.DataFrame
    equity_curves: pd.DataFrame
    growth: pd.Series[float]
    trades: pd.DataFrame
    orders: pd.DataFrame

    @property
    def metrics(self) -> pd.Series[float]:
        """The metrics of the first row of `comparison`.

        They are `total_return`, `annual_return`, `max_drawdown`, `sharpe_ratio`, `trade_count`,
        `win_rate`, `exposure` and `final_value`. Ratios are fractions, and undefined ones are NaN.
        """
        return self.comparison[list(METRIC_NAMES)].iloc[0].rename(self.strategy_name)

    @property
    def equity(self) -> pd.Series[float]:
        """The broker's value at each close: the first of `equity_curves`."""
        return self.equity_curves.iloc[:, 0].rename("equity")

    @property
    def drawdown(self) -> pd.Series[float]:
        """The fraction by which `growth` is below its earlier maximum: 0.2 is 20% below."""
        return compute_drawdown(self.growth)

    @property
    def monthly_returns(self) -> pd.DataFrame:
        """A row for each year and a column for each month, 1 to 12. NaN where there is none."""
        month_ends = self.growth.iloc[1:].resample("ME").last().dropna()
        previous = month_ends.shift(fill_value=1.0)
        returns = month_ends / previous.where(previous > 0) - 1
        months = pd.DatetimeIndex(returns.index)
        index = pd.MultiIndex.from_arrays([months.year, months.month], names=["year", "month"])
        return returns.set_axis(index).unstack().reindex(columns=range(1, 13))

    @property
    def insolvency_time(self) -> pd.Timestamp | None:
        """The first bar whose `equity` is zero or negative, or None."""
        times = self.equity.index[self.equity <= 0]
        return pd.Timestamp(times[0]) if len(times) else None

    def __repr__(self) -> str:
        title = f"{type(self).__name__}: {self.strategy_name} on {', '.join(self.symbols)}"
        return f"{title}\n{self.comparison.T.to_string(float_format='{:,.6g}'.format)}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BacktestResult(TradingResult):
    """What `run_backtest` returns: the fields of `TradingResult`, and the following.

    `comparison` has the row "without the loss" if the strategy has a `use_loss` parameter. For
    `RiskBudget` it also has the row "fixed exposure", and the column `breach_share`: the share of
    bars that lost more than `budget` of the equity.

    Attributes
    ----------
    strategy : backtrader.Strategy
        The finished strategy, with its feeds and indicators. They include the warm-up bars.
    params : dict
        Every parameter of the strategy, defaults included.
    first_unfilled_orders : dict
        The time and the reason of the first unfilled order, for each run that has one.
    unit_cost_share : float
        The highest close over the cash. Where it is large, whole units leave much cash idle.
    """

    strategy: bt.Strategy
    params: dict[str, object]
    first_unfilled_orders: dict[str, tuple[pd.Timestamp, str]]
    unit_cost_share: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WalkForwardResult(TradingResult):
    """What `run_walk_forward` returns: the fields of `TradingResult`, and the following.

    `metrics`, `equity`, `trades` and `orders` are out of sample, joined over the folds.
    `comparison` has the rows "out of sample", "in sample" and "buy and hold".

    Attributes
    ----------
    folds : DataFrame
        Indexed by `fold`, from 1: `train_start`, `train_end`, `test_start`, `test_end` (all
        inclusive), a column for each chosen parameter, `train_<objective>`, and the metrics of the
        test window.
    parameters : tuple of str
        The names of the parameter columns in `folds`.
    objective : str
        The metric that chose the parameters.
    in_sample_params : dict
        The grid point that is best in hindsight over all the test windows: the "in sample" row.
    traceback : str or None
        That of the first grid point that failed on a training window.
    """

    folds: pd.DataFrame
    parameters: tuple[str, ...]
    objective: str
    in_sample_params: dict[str, object]
    traceback: str | None


class AccountWarning(OrderWarning):
    """A result's `comparison` shows unfilled orders or insolvency."""


def warn_of_account_problems(result: TradingResult) -> None:
    """Issue an `AccountWarning` if the strategy's own run has unfilled orders or is insolvent."""
    name = result.strategy_name
    if unfilled_count := result.comparison["unfilled_count"].iloc[0]:
        issue_warning(AccountWarning(f"{name}: {unfilled_count:,} of its orders went unfilled"))
    if result.comparison["insolvent"].iloc[0]:
        issue_warning(AccountWarning(f"{name} is insolvent from {result.insolvency_time}"))
