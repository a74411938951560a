import numpy as np
import pandas as pd
import pytest

from btpinball import load_sample
from btpinball.scoring.evaluation.timing_checks import (
    RecentRows,
    describe_missing_horizons,
    detect_look_ahead,
)


def simulate_garch_returns(generator, bar_count):
    returns, variance = generator.standard_t(5, bar_count) / 1.29, 1e-4
    for index in range(bar_count):
        returns[index] *= variance**0.5
        variance = 1e-6 + 0.08 * returns[index] ** 2 + 0.91 * variance
    return pd.Series(returns)


def track_quantile(returns):
    """Return an adaptive 5% forecast, as it stands after each bar."""
    levels = [-0.02]
    for value in returns:
        levels.append(levels[-1] + 0.01 * (0.05 - (value < levels[-1])))
    return pd.Series(levels[1:], returns.index)


def iterate_forecasts(returns):
    """Yield an actual, a 5% forecast made at each bar's close, and whether they are prices."""
    prices, volatility = 100 * (1 + returns).cumprod(), (returns**2).ewm(alpha=0.06).mean() ** 0.5
    yield returns, track_quantile(returns), False
    yield returns, returns.rolling(100).quantile(0.05), False
    yield returns, -1.645 * volatility, False
    yield prices, prices.rolling(20).mean() - 1.645 * prices.rolling(20).std(), True
    yield prices, prices * (1 - 1.645 * volatility), True


def has_look_ahead(actual, forecast, is_price):
    actual, forecast = pd.DataFrame({"actual": actual, "forecast": forecast}).dropna().T.to_numpy()
    codes = np.zeros(len(actual), int)
    return detect_look_ahead(actual, forecast, 0.05, codes, is_price=is_price, opens=None)


@pytest.mark.slow
def test_look_ahead_false_alarms_are_under_one_percent():
    generator, alarms = np.random.default_rng(0), []
    for bar_count in [300, 600, 3000] * 20:
        returns = simulate_garch_returns(generator, bar_count)
        returns += generator.uniform(-0.2, 0.2) * returns.shift(fill_value=0)
        alarms += [
            has_look_ahead(y, x.shift(), is_price) for y, x, is_price in iterate_forecasts(returns)
        ]
        signal = generator.standard_normal(bar_count)  # a predictor that is known in advance
        actual = signal + generator.standard_normal(bar_count)
        alarms += [has_look_ahead(actual, x * signal - 3.3, False) for x in (0.25, 1)]
    assert np.mean(alarms) < 0.01


@pytest.mark.parametrize(("series_count", "bar_count"), [(30, 60), (300, 5)])
def test_seasonal_series_of_different_sizes_raise_no_alarm(series_count, bar_count):
    generator, codes = np.random.default_rng(0), np.arange(series_count).repeat(bar_count)
    for _ in range(10):
        season = np.tile(generator.normal(0, 3, 7)[np.arange(bar_count) % 7], series_count)
        scales = generator.lognormal(size=series_count)[codes]
        actual = scales * (50 + season + generator.standard_normal(len(codes)))
        forecast = scales * (50 + 0.7 * season + 1.28)
        assert not detect_look_ahead(actual, forecast, 0.9, codes, is_price=False, opens=None)


@pytest.mark.parametrize("sample", ["goog", "ibm"])
def test_look_ahead_on_real_returns(sample):
    forecasts = list(iterate_forecasts(load_sample(sample).close.pct_change().dropna()))
    assert not any(has_look_ahead(y, x.shift(), is_price) for y, x, is_price in forecasts)
    assert all(has_look_ahead(*forecast) for forecast in forecasts[1:])


def test_the_low_of_the_same_bar_is_look_ahead():
    bars = load_sample("ibm")
    assert has_look_ahead(bars.close, bars.low, True)
    assert not has_look_ahead(bars.close, bars.low.shift(), True)


def describe(actual, center, widths=0.0, series_count=1):
    columns = {"actual": np.ravel(actual), "center": center, "widths": widths}
    columns["codes"] = np.arange(series_count).repeat(np.size(actual) // series_count)
    frame = pd.DataFrame(columns).dropna()
    rows = RecentRows(*(frame[name].to_numpy() for name in frame))
    return describe_missing_horizons({"model": rows}).get("model")


@pytest.mark.parametrize("horizon", [2, 5, 21])
def test_overlap_gives_the_horizon(horizon):
    returns = load_sample("ibm").close.pct_change(horizon)
    assert f"horizon={horizon}," in str(describe(returns, 0.0))


@pytest.mark.slow
def test_one_bar_forecasts_seldom_need_a_horizon():
    generator, alarms = np.random.default_rng(0), []
    for bar_count in [150, 300, 1000] * 30:
        for actual, forecast, _ in iterate_forecasts(simulate_garch_returns(generator, bar_count)):
            alarms.append(describe(actual, forecast.shift()) is not None)
    assert np.mean(alarms) < 0.02


def test_a_value_at_risk_that_drifts_with_the_exposure_needs_no_horizon():
    generator = np.random.default_rng(0)
    for exposure in np.exp(generator.normal(0, 0.05, (10, 750)).cumsum(axis=1)):
        assert describe(exposure * generator.standard_normal(750), -2.33 * exposure) is None


def test_a_period_of_bias_and_a_width_that_follows_growth_need_no_horizon():
    generator = np.random.default_rng(0)
    assert describe(generator.standard_normal(900), np.repeat([0.0, 0, 2], 300)) is None
    level = pd.Series(100 * np.exp(generator.normal(0.01, 0.003, 200).cumsum()))
    assert describe(level, level.shift(), 0.01 * level.shift()) is None


@pytest.mark.parametrize(
    ("series_count", "window_count", "step_count", "sampling_error", "is_widening"),
    [
        (1, 1, 12, 0, True),
        (1, 1, 40, 0.1, True),
        (50, 1, 6, 0.2, True),
        (1, 1, 100, 0, False),
        (2, 3, 12, 0, True),
        (1, 50, 2, 0, True),
        (30, 3, 12, 0.1, True),
    ],
)
def test_paths_and_windows_need_a_horizon(
    series_count, window_count, step_count, sampling_error, is_widening
):
    generator, shape, alarms = (
        np.random.default_rng(0),
        (series_count, window_count, step_count),
        [],
    )
    widths = np.broadcast_to(np.arange(1, step_count + 1) ** (0.5 * is_widening), shape).ravel()
    for _ in range(20):
        shocks = generator.standard_normal(shape)
        actual = shocks.reshape(series_count, -1).cumsum(axis=1).ravel()
        noise = generator.normal(0, sampling_error, (2, actual.size))
        center = actual - shocks.cumsum(axis=2).ravel() + noise[0] * widths
        alarms.append(describe(actual, center, widths * (1 + noise[1]), series_count) is not None)
    assert np.mean(alarms) >= 0.9
