"""What a backtest and a walk-forward test return."""

from dataclasses import dataclass

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.metrics import METRIC_NAMES, compute_drawdown
from btpinball.core.errors import Message
from btpinball.engine.recording import FloatSeries

OPEN_STATUSES = ("Submitted", "Accepted", "Partial")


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
    cash : float
        The initial equity.
    commission : float or None
        The argument of that name, which `setup` or the strategy may have replaced. What was paid is
        `metrics["costs"]`.
    params : dict
        Every parameter of the strategy, defaults included. In a walk-forward test, the fixed ones.
    summary : str
        How the strategy did beside buy-and-hold and each control, and whether that could be luck.
        There is a line for each.
    comparison : DataFrame
        A row for each run, this one first and "buy and hold" last. The columns are `metrics`,
        `unfilled_count`, `insolvent` and `sharpe_p`: the two-sided p-value of the difference
        between the first row's Sharpe ratio and this row's, or NaN where there is no test.
    equity_curves : DataFrame
        A column for each row of `comparison`: the account's value at each close, from the first bar
        on which an order could be placed.
    growth : Series
        `equity` over its first value, except that added cash is no gain.
    trades, orders : DataFrame
        A row for each trade and each order, as `get_trades` and `get_orders` give them.
    warnings : tuple
        The message of each warning that the call issued, and of the other rows' unfilled orders and
        insolvency. `str` gives a message's text.
    """

    strategy_name: str
    symbols: tuple[str, ...]
    times: pd.DatetimeIndex
    cash: float
    commission: float | None
    params: dict[str, object]
    summary: str
    comparison: pd.DataFrame
    equity_curves: pd.DataFrame
    growth: FloatSeries
    trades: pd.DataFrame
    orders: pd.DataFrame
    warnings: tuple[Message, ...]

    @property
    def metrics(self) -> FloatSeries:
        """The metrics of the first row of `comparison`.

        They are `total_return`, `annual_return`, `max_drawdown`, `sharpe_ratio`, `trade_count`,
        `win_rate`, `exposure`, `final_value`, `volatility`, `sortino_ratio`, `calmar_ratio`,
        `profit_factor` and `costs`. Ratios are fractions, and undefined ones are NaN.
        """
        return self.comparison[list(METRIC_NAMES)].iloc[0].rename(self.strategy_name)

    @property
    def equity(self) -> FloatSeries:
        """The broker's value at each close: the first of `equity_curves`."""
        return self.equity_curves.iloc[:, 0].rename("equity")

    @property
    def returns(self) -> FloatSeries:
        """Each bar's return, as quantstats takes it. It is 0 after an insolvency."""
        previous = self.growth.shift()
        returns = (self.growth / previous - 1).where(previous.cummin() > 0, 0.0)
        return returns.iloc[1:].rename("returns")

    @property
    def open_orders(self) -> pd.DataFrame:
        """The rows of `orders` that still await a fill: the next bar's trades."""
        return self.orders[self.orders["status"].isin(OPEN_STATUSES)]

    @property
    def drawdown(self) -> FloatSeries:
        """The fraction by which `growth` is below its earlier maximum: 0.2 is 20% below."""
        return pd.Series(
            compute_drawdown(np.asarray(self.growth, np.float64)),
            self.growth.index,
            name="drawdown",
        )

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
        table = self.comparison.T.to_string(float_format="{:,.6g}".format)
        return f"{title}\n{self.summary}\n{table}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BacktestResult(TradingResult):
    """What `run_backtest` and `analyze_backtest` return: a `TradingResult`, and the following.

    `comparison` has the row "without the loss" if the strategy has a `use_loss` parameter. For
    `RiskBudget` it also has the row "fixed exposure", and the column `breach_share`: the share of
    bars that lost more than `budget` of the equity.

    Attributes
    ----------
    strategy : backtrader.Strategy
        The finished strategy, with its feeds and indicators. They include the warm-up bars.
    """

    strategy: bt.Strategy


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WalkForwardResult(TradingResult):
    """What `run_walk_forward` returns: a `TradingResult`, and the following.

    `metrics`, `equity`, `trades` and `orders` are out of sample: those of one account, which in
    each test window holds the chosen point's positions.
    `comparison` has the rows "out of sample", "in sample" and "buy and hold".

    Attributes
    ----------
    folds : DataFrame
        Indexed by `fold`, from 1: `train_start`, `train_end`, `test_start`, `test_end` (all
        inclusive), a column for each chosen parameter, `train_<objective>`, and the metrics of the
        test window.
    parameters : tuple of str
        The names of the parameter columns in `folds`. A parameter with the name of another column,
        or of the index, has the column `param_NAME`.
    objective : str
        The metric that chose the parameters, or "objective" for a function.
    train_bars, test_bars : int
        The lengths of the windows.
    in_sample_params : dict
        The grid point that is best in hindsight over all the test windows: the "in sample" row.
    traceback : str or None
        That of the first grid point that failed.
    """

    folds: pd.DataFrame
    parameters: tuple[str, ...]
    objective: str
    train_bars: int
    test_bars: int
    in_sample_params: dict[str, object]
    traceback: str | None
