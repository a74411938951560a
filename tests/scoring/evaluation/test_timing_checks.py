import numpy as np
import pandas as pd
import pytest

from btpinball import load_sample
from btpinball.scoring.timing_checks import detect_look_ahead, detect_overlap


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


def make_forecasts(returns):
    """Yield an actual, a 5% forecast made at each bar's close, and whether they are prices."""
    prices, volatility = 100 * (1 + returns).cumprod(), (returns**2).ewm(alpha=0.06).mean() ** 0.5
    yield returns, track_quantile(returns), False
    yield returns, returns.rolling(100).quantile(0.05), False
    yield returns, -1.645 * volatility, False
    yield prices, prices.rolling(20).mean() - 1.645 * prices.rolling(20).std(), True
    yield prices, prices * (1 - 1.645 * volatility), True


def has_look_ahead(actual, forecast, is_level):
    actual, forecast = pd.DataFrame({"actual": actual, "forecast": forecast}).dropna().T.to_numpy()
    codes = np.zeros(len(actual), int)
    return detect_look_ahead(actual, forecast, 0.05, codes, is_level=is_level, opens=None)


def test_look_ahead_false_alarms_are_under_one_percent():
    generator, alarms = np.random.default_rng(0), []
    for bar_count in [300, 600, 3000] * 20:
        returns = simulate_garch_returns(generator, bar_count)
        returns += generator.uniform(-0.2, 0.2) * returns.shift(fill_value=0)
        alarms += [
            has_look_ahead(y, x.shift(), is_level) for y, x, is_level in make_forecasts(returns)
        ]
        signal = generator.standard_normal(bar_count)  # a predictor that is known in advance
        alarms.append(
            has_look_ahead(signal + generator.standard_normal(bar_count), signal - 1.645, False)
        )
    assert np.mean(alarms) < 0.01


@pytest.mark.parametrize(("series_count", "bar_count"), [(30, 60), (300, 5)])
def test_seasonal_series_of_different_sizes_raise_no_alarm(series_count, bar_count):
    generator, codes = np.random.default_rng(0), np.arange(series_count).repeat(bar_count)
    for _ in range(30):
        season = np.tile(generator.normal(0, 3, 7)[np.arange(bar_count) % 7], series_count)
        scales = generator.lognormal(size=series_count)[codes]
        actual = scales * (50 + season + generator.standard_normal(len(codes)))
        forecast = scales * (50 + 0.7 * season + 1.28)
        assert not detect_look_ahead(actual, forecast, 0.9, codes, is_level=False, opens=None)


@pytest.mark.parametrize("sample", ["goog", "ibm"])
def test_look_ahead_on_real_returns(sample):
    forecasts = list(make_forecasts(load_sample(sample).close.pct_change().dropna()))
    assert not any(has_look_ahead(y, x.shift(), is_level) for y, x, is_level in forecasts)
    assert all(has_look_ahead(*forecast) for forecast in forecasts[1:])


@pytest.mark.parametrize("horizon", [2, 5, 21])
def test_overlap_gives_the_horizon(horizon):
    errors = load_sample("ibm").close.pct_change(horizon).dropna().to_numpy()
    assert detect_overlap(errors, np.zeros(len(errors), int)) == horizon


def test_one_bar_forecasts_show_no_overlap():
    generator = np.random.default_rng(0)
    for bar_count in [100, 300, 1000] * 10:
        for actual, forecast, _ in make_forecasts(simulate_garch_returns(generator, bar_count)):
            errors = (actual - forecast.shift()).dropna().to_numpy()
            assert detect_overlap(errors, np.zeros(len(errors), int)) is None
