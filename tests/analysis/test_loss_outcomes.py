"""The error rates of the tests in `LossAnalysis.outcomes`, on simulated prices."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from btpinball import analyze_loss

pytestmark = pytest.mark.slow


def simulate_bars(bar_count, seed, *, is_clustered=True, edge=0.0):
    """Heavy-tailed returns with a drift. Volatility rises after falls, if `is_clustered`.

    `edge` is the extra drift, in deviations, while volatility is low, and its opposite while high.
    """
    rng = np.random.default_rng(seed)
    shocks = rng.standard_t(4, bar_count) / np.sqrt(2)
    innovations = 0.08 * rng.normal(size=bar_count) - 0.06 * shocks
    log_scale = lfilter([0, 1], [1, -0.97], innovations) * is_clustered
    returns = 0.0003 + 0.008 * np.exp(log_scale) * (shocks - edge * np.sign(log_scale))
    close = 100 * np.cumprod(1 + returns.clip(-0.25, 0.25))
    opens = np.r_[100, close[:-1]]
    wicks = 0.003 * np.exp(log_scale) * close * rng.exponential(size=(2, bar_count))
    high, low = np.maximum(opens, close) + wicks[0], np.minimum(opens, close) - wicks[1]
    times = pd.date_range("2000", periods=bar_count)
    return pd.DataFrame({"open": opens, "high": high, "low": low, "close": close}, times)


def compute_rejection_rate(outcome, trial_count, bar_count, length=14, **options):
    """Return the share of series in which any range of either rank is significant at 5%."""
    tables = (
        analyze_loss(simulate_bars(bar_count, seed, **options), length=length).outcomes
        for seed in range(trial_count)
    )
    return np.mean([(x.filter(like=f"{outcome}_p") < 0.05).any(axis=None) for x in tables])


@pytest.mark.parametrize(("bar_count", "length"), [(700, 14), (2_500, 60)])
def test_unpredictable_returns_are_rarely_called_predictable(bar_count, length):
    assert compute_rejection_rate("return", 150, bar_count, length) <= 0.06


def test_constant_volatility_is_rarely_called_predictable():
    assert compute_rejection_rate("volatility", 150, 1_000, is_clustered=False) <= 0.06


def test_real_differences_are_found():
    assert compute_rejection_rate("volatility", 30, 2_500) >= 0.9
    assert compute_rejection_rate("return", 30, 5_000, edge=0.3) >= 0.9
