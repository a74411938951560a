"""The error rates of the tests on many series with few cutoffs."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from btpinball import scorecard
from btpinball.scoring.panel import build_panel
from btpinball.scoring.quantile_scores import score_quantiles, score_shortfall
from btpinball.scoring.series_effect import add_series_effect

SERIES_COUNT, HORIZON, QUANTILE = 200, 12, 0.1


def iterate_trials(trial_count, cutoff_count, correlation, volatility_dispersion=0):
    """Yield a grouping, a random walk's moves since each cutoff, and their true quantile."""
    shape = SERIES_COUNT, cutoff_count, HORIZON
    series, windows, steps = (x.ravel() for x in np.indices(shape))
    times, cutoffs = pd.Index(windows * HORIZON + steps + 1), pd.Index(windows * HORIZON)
    panel, order = build_panel(len(series), times, pd.Index(series), cutoffs=cutoffs)
    grouping, generator = panel.group_rows(), np.random.default_rng(0)

    def simulate_volatilities(size):
        return np.exp(generator.normal(0, volatility_dispersion, size))

    moves = generator.normal(0, simulate_volatilities((50_000, HORIZON))).cumsum(axis=1)
    forecast = np.quantile(moves, QUANTILE, axis=0)[steps[order]]
    for _ in range(trial_count):
        shocks = correlation**0.5 * generator.standard_normal(shape[1:])
        shocks = shocks + (1 - correlation) ** 0.5 * generator.standard_normal(shape)
        actual = (shocks * simulate_volatilities(shape[1:])).cumsum(axis=2).ravel()[order]
        band = {QUANTILE: forecast, 1 - QUANTILE: -forecast}
        yield add_series_effect(grouping, panel, actual, band), actual, forecast


def compute_p_values(grouping, actual, forecast, baseline):
    row = score_quantiles(grouping, actual, {QUANTILE: forecast}, {QUANTILE: baseline}, None)
    shortfall = forecast * norm.pdf(norm.ppf(QUANTILE)) / QUANTILE / -norm.ppf(QUANTILE)
    row |= score_shortfall(grouping, actual, forecast, shortfall, QUANTILE)
    return {x: row[x].item() for x in ("coverage_p", "cluster_p", "dm_p", "calibration_p")}


@pytest.mark.parametrize(
    ("cutoff_count", "correlation", "volatility_dispersion"),
    [(1, 0, 0), (1, 0.03, 0), (3, 0.1, 0), (5, 0.4, 0), (1, 0, 0.3)],
)
def test_size(cutoff_count, correlation, volatility_dispersion):
    generator, rows = np.random.default_rng(1), []
    for grouping, actual, forecast in iterate_trials(
        200, cutoff_count, correlation, volatility_dispersion
    ):
        noisy = forecast * generator.uniform(0.5, 1.5, (2, len(actual)))
        comparison = compute_p_values(grouping, actual, *noisy)["dm_p"]
        rows.append(compute_p_values(grouping, actual, forecast, forecast) | {"dm_p": comparison})
    assert (pd.DataFrame(rows) < 0.05).mean().max() <= 0.08


@pytest.mark.parametrize(("cutoff_count", "correlation"), [(1, 0), (3, 0.01), (5, 0.03)])
@pytest.mark.parametrize("scale", [0.3, 3])
def test_power(cutoff_count, correlation, scale):
    p_values = pd.DataFrame(
        compute_p_values(grouping, actual, scale * forecast, forecast)
        for grouping, actual, forecast in iterate_trials(40, cutoff_count, correlation)
    )
    assert (p_values.drop(columns="cluster_p") < 0.05).mean().min() >= 0.9


def test_a_forecast_with_no_breaches_is_rejected_on_independent_series():
    actual, series = np.random.default_rng(0).standard_normal(5000), np.arange(5000) // 100
    assert scorecard(actual, {0.01: -10}, series=series)["kupiec_p"].item() < 0.001
