"""One strategy's backtest, beside its controls and buy-and-hold."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Unpack

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.metrics import Account, compute_returns
from btpinball.analysis.prices import Prices, check_read_options
from btpinball.analysis.results import (
    BUY_AND_HOLD_LABEL,
    CONTROL_LABEL,
    FIXED_EXPOSURE_LABEL,
    BacktestResult,
    warn_of_account_problems,
)
from btpinball.analysis.simulation import (
    Params,
    Progress,
    Simulator,
    check_parameter_names,
    get_strategy_defaults,
)
from btpinball.core.date_range import DateLike
from btpinball.core.errors import OrderWarning
from btpinball.data.reader import ReadOptions
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.recording import get_orders, get_trades
from btpinball.strategies.base import REJECTION_REASONS, SampleStrategy
from btpinball.strategies.risk_budget import RiskBudget
from btpinball.strategies.sizing import compute_max_position, round_size

FIXED_EXPOSURE_TOLERANCE = 0.02  # keeps the exposure from drifting with the price
UNFILLED_REASONS = {bt.Order.Status[status]: text for status, text in REJECTION_REASONS.items()}


class FixedExposure(RiskBudget):
    """`RiskBudget`'s second control: the same share of the equity on every bar."""

    params = (("exposure", 0.0), ("tolerance", FIXED_EXPOSURE_TOLERANCE))

    def compute_target(self) -> float:
        size = self.p.exposure * self.broker.getvalue() / self.data.close[0]
        max_size = compute_max_position(self.broker, self.data)
        return round_size(min(size, max_size), self.p.fractional)


def run_backtest(
    strategy: type[bt.Strategy],
    prices: Prices,
    params: Params | None = None,
    *,
    cash: float = 100_000,
    commission: float = 0.001,
    start: DateLike | None = None,
    end: DateLike | None = None,
    adjust: bool = True,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> BacktestResult:
    """Backtest a strategy, and compare it with buy-and-hold on the same bars.

    A strategy with a `use_loss` parameter is also run with `use_loss=False`, as a control.

    Parameters
    ----------
    strategy : type
        Any subclass of `bt.Strategy`. The sample strategies trade only the first symbol, and
        their buy-and-hold holds only that one.
    prices : path, frame or mapping
        One symbol's file or frame (pandas, Polars or Arrow). For a portfolio, a directory or a
        mapping of symbol to either: each symbol becomes a feed with that name.
    params : mapping, optional
        The strategy's parameters.
    cash : float
        The initial cash.
    commission : float
        A fraction of each order's value.
    start, end : str, date or datetime, optional
        The first and the last bar, inclusive: "2009" is the whole year. Bars before `start` warm
        the indicators up, and no order is placed on them.
    adjust : bool
        Scale prices by `Adj Close` over `Close`, where there is such a column.
    progress : callable, optional
        Called with the bars done and their total, over all the runs.
    **options
        Those of `read_prices`, for every file.

    Returns
    -------
    BacktestResult

    Raises
    ------
    ParameterError
        If an argument is invalid, or `params` has a name that the strategy lacks.
    DataError
        If the prices cannot be read, have no open, or end before the warm-up does.

    Examples
    --------
    >>> from btpinball import CalmTrend, load_sample
    >>> result = run_backtest(CalmTrend, load_sample("goog"))
    >>> result.comparison["total_return"].round(2).to_dict()
    {'CalmTrend': 2.36, 'without the loss': 1.08, 'buy and hold': 1.79}
    """
    if not isinstance(params := {} if params is None else params, Mapping):
        raise TypeError(f"params must map names to values, got {params!r}")
    check_parameter_names(strategy, params)
    check_read_options(run_backtest, options)
    simulator = Simulator.load_prices(
        strategy, prices, cash, commission, start, end, adjust, options
    )
    all_params = get_strategy_defaults(strategy) | dict(params)
    has_control, has_budget = "use_loss" in all_params, issubclass(strategy, RiskBudget)
    runs = _RunSet(simulator, 1 + has_control + has_budget, progress)

    name = strategy.__name__
    finished = runs.add_run(name, strategy, params, simulator.start_index)
    orders = get_orders(finished)
    first_index = _find_first_scored_index(simulator, finished, orders)
    if has_control:
        runs.add_run(CONTROL_LABEL, strategy, {**params, "use_loss": False}, first_index)
    if has_budget:
        fixed_params = _get_fixed_params(all_params, simulator.get_account(finished, first_index))
        runs.add_run(FIXED_EXPOSURE_LABEL, FixedExposure, fixed_params, first_index)

    accounts = {label: simulator.get_account(x, first_index) for label, x in runs.finished.items()}
    cash = float(accounts[name].equity[0])
    accounts[BUY_AND_HOLD_LABEL] = simulator.compute_buy_and_hold(strategy, first_index, cash)
    result = BacktestResult(
        strategy_name=name,
        **simulator.compare_accounts(accounts, first_index),
        trades=get_trades(finished),
        orders=orders,
        strategy=finished,
        params=all_params,
        first_unfilled_orders={
            label: _find_first_unfilled_order(run)
            for label, run in runs.finished.items()
            if accounts[label].unfilled_count
        },
        unit_cost_share=simulator.find_highest_close(first_index) / cash,
    )
    if has_budget:
        result.comparison["breach_share"] = [
            np.mean(compute_returns(x.equity, x.deposits) < -finished.p.budget)
            for x in accounts.values()
        ]
    warn_of_account_problems(result)
    return result


@dataclass
class _RunSet:
    """A strategy's run and then its controls', with one progress count."""

    simulator: Simulator
    run_count: int
    progress: Progress | None
    finished: dict[str, Strategy] = field(default_factory=dict)

    def add_run(
        self, label: str, strategy: type[bt.Strategy], params: Params, first_index: int
    ) -> Strategy:
        progress = None if self.progress is None else self._report_progress
        with warnings.catch_warnings():
            # The comparison counts what the controls and the sample strategies would warn of.
            if self.finished or issubclass(strategy, SampleStrategy):
                warnings.simplefilter("ignore", OrderWarning)
            run = self.simulator.run_strategy(strategy, params, first_index, progress=progress)
        self.finished[label] = run
        return run

    def _report_progress(self, done_count: int) -> None:
        assert self.progress is not None
        bar_count = len(self.simulator.times)
        self.progress(len(self.finished) * bar_count + done_count, self.run_count * bar_count)


def _find_first_scored_index(simulator: Simulator, finished: Strategy, orders: pd.DataFrame) -> int:
    """A strategy may trade in `prenext`, before every feed has warmed up."""
    first_index = simulator.get_first_index(finished)
    if orders.empty:
        return first_index
    first_order_index = int(simulator.times.searchsorted(orders["created_time"].min()))
    return max(simulator.start_index, min(first_index, first_order_index))


def _get_fixed_params(params: Params, account: Account) -> Params:
    """Return the parameters of the `FixedExposure` that controls a `RiskBudget`'s account."""
    shared_names = get_strategy_defaults(RiskBudget).keys() - {"tolerance"}
    mean_exposure = float(np.nanmean(account.exposure[1:]))
    return {name: params[name] for name in shared_names} | {"exposure": mean_exposure}


def _find_first_unfilled_order(finished: Strategy) -> tuple[pd.Timestamp, str]:
    if isinstance(finished, SampleStrategy) and finished.rejected:
        time, reason = finished.rejected[0]
        return pd.Timestamp(time), reason
    orders = get_orders(finished)
    order = orders[orders["status"].isin(list(UNFILLED_REASONS))].iloc[0]
    return order["created_time"], UNFILLED_REASONS[order["status"]]
