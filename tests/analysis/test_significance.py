"""The tests of Sharpe ratios, through the runners. Set TRIAL_COUNT to measure their error rates."""

import os

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from btpinball import CalmTrend, load_sample, run_backtest, run_sweep

TRIAL_COUNT = int(os.environ.get("TRIAL_COUNT", "0"))


def simulate_bars(count, seed, edge=0.0):
    """Return bars with heavy tails and clustered volatility.

    The drift is `edge` deviations while the volatility is low, and minus that while it is high.
    """
    generator = np.random.default_rng(seed)
    shocks, variances = generator.standard_t(5, count) * 0.6**0.5, np.ones(count + 1)
    for index, shock in enumerate(shocks):
        variances[index + 1] = 0.02 + (0.9 + 0.08 * shock**2) * variances[index]
    is_calm = variances < 0.8
    returns = 0.01 * np.sqrt(variances[:-1]) * (shocks + np.where(is_calm[:-1], edge, -edge))
    closes = 100 * np.cumprod(1 + returns)
    columns = {"open": np.r_[100, closes[:-1]], "close": closes}
    return pd.DataFrame(columns, pd.bdate_range("2000-01-03", periods=count))


class Timing(bt.Strategy):
    """Holds while its own forecast of the volatility is below `limit`, or in a rising market."""

    params = (("decay", 0.9), ("limit", 0.009), ("momentum", 0), ("use_loss", True))

    def __init__(self):
        closes = pd.Series(self.data.close.array)
        variances = (closes.pct_change() ** 2).ewm(alpha=1 - self.p.decay).mean()
        is_long = variances < self.p.limit**2
        if self.p.momentum:
            is_long = closes.diff(self.p.momentum) > 0
        self.is_long = (is_long | (not self.p.use_loss)).tolist()

    def next(self):
        if self.is_long[len(self.data) - 1] != bool(self.position):
            self.close() if self.position else self.buy()


def create_grid(point_count):
    """Return points of both rules: half are close to each other, and half are not."""
    limits = np.linspace(0.007, 0.011, point_count // 2)
    momenta = range(2, 2 + point_count - len(limits))
    return [{"limit": limit} for limit in limits] + [{"momentum": x} for x in momenta]


def run_comparison(bars):
    result = run_backtest(Timing, bars, cash=1e9, commission=0, adjust=False)
    return result.comparison.at["buy and hold", "sharpe_p"]


def run_selection(bars, point_count):
    options = {"cash": 1e9, "commission": 0, "adjust": False, "n_jobs": 1}
    return run_sweep(Timing, bars, create_grid(point_count), **options)["selection_p"].min()


def count_rejections(bar_count, point_count, trial_count, edge):
    samples = (simulate_bars(bar_count, seed, edge) for seed in range(trial_count))
    p_values = np.array(
        [run_selection(x, point_count) if point_count else run_comparison(x) for x in samples]
    )
    assert np.isfinite(p_values).mean() > 0.8
    count = int((p_values < 0.05).sum())
    print(f"{bar_count} bars, {point_count} points, edge {edge}: {count} of {trial_count}")
    return count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bar_count", "point_count", "trial_count"), [(500, 0, 150), (500, 10, 60), (250, 100, 10)]
)
def test_prices_with_no_edge_are_seldom_significant(bar_count, point_count, trial_count):
    trial_count = TRIAL_COUNT or trial_count
    limit = binom.ppf(0.98, trial_count, 0.05)
    assert count_rejections(bar_count, point_count, trial_count, edge=0) <= limit


@pytest.mark.slow
@pytest.mark.parametrize("point_count", [0, 10])
def test_planted_edge_is_found(point_count):
    trial_count = TRIAL_COUNT or 10
    assert count_rejections(2_500, point_count, trial_count, edge=0.2) >= 0.9 * trial_count


def test_summary_states_each_difference_with_its_interval_and_verdict():
    result = run_backtest(CalmTrend, load_sample("goog"))
    own, held, control = result.summary.splitlines()
    ratios, p_values = result.comparison["sharpe_ratio"], result.comparison["sharpe_p"]
    assert own.startswith(f"CalmTrend gained {result.metrics['total_return']:.1%}, with a Sharpe")
    assert f"higher by {ratios.iloc[0] - ratios.iloc[2]:.2f} (95% interval" in held
    assert p_values["without the loss"] < 0.05 < p_values["buy and hold"]
    assert held.endswith(f"That could be luck (p = {p_values['buy and hold']:.3f}).")
    assert control.endswith("so the loss signal helped on these bars.")
    assert np.isnan(p_values["CalmTrend"])


@pytest.mark.parametrize(
    ("bar_count", "params", "expected"),
    [
        (90, {"momentum": 1}, "too few bars (89, and a test needs 100)"),
        (300, {"limit": 1}, "too few trades (1 filled order, and a test needs 10)"),
        (300, {"limit": 0}, "Timing never held a position"),
    ],
)
def test_too_little_evidence_gets_a_reason_and_no_p_value(bar_count, params, expected):
    result = run_backtest(Timing, simulate_bars(bar_count, 0), params)
    assert expected in result.summary
    assert result.comparison["sharpe_p"].isna().all()


def test_control_with_the_same_trades_is_not_tested():
    class Unused(Timing):
        def __init__(self):
            self.p.use_loss = True
            super().__init__()

    result = run_backtest(Unused, simulate_bars(300, 0), {"momentum": 3})
    assert "The loss signal changed nothing." in result.summary
    assert result.comparison["sharpe_p"].notna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("edge", "verdict"), [(0, "could be luck"), (0.3, "is unlikely to be luck")]
)
def test_sweep_says_whether_its_best_point_is_more_than_luck(edge, verdict):
    bars, grid = simulate_bars(1_000, 3, edge), [{"limit": 0}, *create_grid(4)]
    table, again = (run_sweep(Timing, bars, grid, commission=0, n_jobs=1) for _ in range(2))
    assert f"{verdict}, allowing for the number of points tried" in table.attrs["summary"]
    assert "ranks first by Sharpe ratio" in table.attrs["summary"]
    assert table["selection_p"].isna().tolist() == [True, False, False, False, False]
    assert table.equals(again)
