"""The tests' figures against published values and other libraries, and their error rates."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from arch.univariate import backtest as arch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from statsmodels.tsa.stattools import acovf, diebold_mariano_test

from btpinball.scoring.panel import build_panel
from btpinball.scoring.quantile_scores import score_quantiles, score_shortfall
from btpinball.scoring.significance import (
    assess_differences,
    compute_independence_statistic,
    compute_kupiec_statistic,
)

MAX_SIZE, MIN_POWER = 0.08, 0.9
SIZE_TRIAL_COUNT, POWER_TRIAL_COUNT = 400, 50
# Bars, series, their correlation, horizon and quantile.
SCENARIOS = {
    "independent": (2000, 1, 0, 1, 0.025),
    "overlapping": (4000, 1, 0, 10, 0.05),
    "overlapping upper tail": (3000, 1, 0, 5, 0.95),
    "correlated": (400, 20, 0.64, 1, 0.05),
    "overlapping and correlated": (1000, 6, 0.5, 3, 0.9),
}


@cache
def create_grouping(bar_count, series_count=1, horizon=1):
    series = pd.Index(np.arange(series_count).repeat(bar_count))
    return build_panel(len(series), series=series, horizon=horizon)[0].group_rows()


def score_breaches(is_breach, quantile=0.05):
    actual, forecasts = np.where(is_breach, -1.0, 1.0), {quantile: np.zeros(len(is_breach))}
    columns = score_quantiles(create_grouping(len(actual)), actual, forecasts, {}, None)
    return pd.DataFrame(columns).iloc[0]


def compute_dm_p(differences, horizon=1):
    grouping = create_grouping(len(differences), horizon=horizon)
    return assess_differences(grouping, grouping.sum_by_cell(differences), 0.5).item()


def test_published_values():
    assert compute_kupiec_statistic(20, 252, 0.05) == pytest.approx(3.91, abs=0.005)
    assert compute_kupiec_statistic(57, 1043, 0.05) == pytest.approx(0.46147, abs=1e-5)
    pair_counts = np.array([[932, 53, 53, 4]])
    assert compute_independence_statistic(pair_counts) == pytest.approx(0.25866, abs=1e-5)
    row = score_breaches([0, 1, 1] * 4 + [0, 1] * 49 + [0] * 933)
    assert row.christoffersen_p == pytest.approx(0.69763, abs=1e-5)


@pytest.mark.parametrize(("bars", "least", "most"), [(255, 7, 20), (510, 17, 35), (1000, 38, 64)])
def test_published_kupiec_ranges(bars, least, most):
    counts = [least - 1, least, most, most + 1]
    assert [score_breaches(np.arange(bars) < n).kupiec_p > 0.05 for n in counts] == [0, 1, 1, 0]


@given(st.lists(st.booleans(), min_size=25, max_size=60), st.sampled_from([0.2, 0.4]))
def test_p_values_match_arch(is_breach, quantile):
    arguments = np.where(is_breach, -2.0, 0.0), np.ones(len(is_breach)), quantile
    row = score_breaches(is_breach, quantile)
    assert row.kupiec_p == pytest.approx(arch.kupiec_pof(*arguments).pval, abs=1e-7)
    expected = arch.christoffersen_conditional_coverage(*arguments).pval
    assert row.christoffersen_p == pytest.approx(expected, abs=1e-7)


def test_only_runs_of_breaches_count_as_clusters():
    runs = [1] * 10 + [0] * 90
    expected = arch.christoffersen_independence(np.where(runs, -2.0, 0), np.ones(100)).pval
    assert score_breaches(runs).cluster_p == pytest.approx(expected, abs=1e-12)
    assert score_breaches([0, 1] * 50).cluster_p == score_breaches([0] * 100).cluster_p == 1


@pytest.mark.parametrize("is_breach", [[1, 1, 1], [0] * 99])
def test_too_few_breaches_give_no_p_value(is_breach):
    assert score_breaches(is_breach).filter(like="_p").isna().all()


@pytest.mark.parametrize(("bars", "lags"), [(99, 3), (100, 4), (20_000, 12)])
def test_diebold_mariano_matches_statsmodels(bars, lags):
    errors = np.random.default_rng(0).normal(size=(2, bars))
    expected = diebold_mariano_test(np.zeros(bars), *errors, lags=lags).pvalue
    assert compute_dm_p(errors[0] ** 2 - errors[1] ** 2) == pytest.approx(expected, rel=1e-9)


def test_diebold_mariano_under_overlap_weights_every_lag_fully():
    differences = np.convolve(np.random.default_rng(3).normal(size=30_009), np.ones(10), "valid")
    covariances = acovf(differences, nlag=9)
    variance = (2 * covariances.sum() - covariances[0]) / len(differences)
    expected = 2 * stats.norm.sf(abs(differences.mean()) / variance**0.5)
    assert compute_dm_p(differences, horizon=10) == pytest.approx(expected, rel=0.02)


def test_diebold_mariano_edge_cases():
    assert compute_dm_p(np.zeros(50)) == 1
    assert compute_dm_p(np.ones(50)) == 0
    assert np.isnan(compute_dm_p(np.array([1.0, 3.0])))


def simulate_outcomes(generator, bar_count, series_count, correlation, horizon):
    """Return standard normal sums of `horizon` shocks, one series after another."""
    shocks = generator.standard_normal((series_count + 1, bar_count + horizon))
    walks = (correlation**0.5 * shocks[0] + (1 - correlation) ** 0.5 * shocks[1:]).cumsum(axis=1)
    return (walks[:, horizon:] - walks[:, :-horizon]).ravel() / horizon**0.5


def measure_rejection_rates(scenario, trial_count, is_calibrated):
    bar_count, series_count, correlation, horizon, quantile = SCENARIOS[scenario]
    generator = np.random.default_rng(0)
    grouping = create_grouping(bar_count, series_count, horizon)
    true_quantile = np.full(bar_count * series_count, stats.norm.ppf(quantile))
    true_shortfall = (
        np.sign(true_quantile) * stats.norm.pdf(true_quantile) / min(quantile, 1 - quantile)
    )
    is_volatile = np.tile(np.arange(bar_count) // 100 % 10 == 0, series_count)

    def score(actual, forecast, baseline=None):
        baselines = {} if baseline is None else {quantile: baseline}
        return score_quantiles(grouping, actual, {quantile: forecast}, baselines, None)

    trials = []
    for _ in range(trial_count):
        actual = simulate_outcomes(generator, bar_count, series_count, correlation, horizon)
        if is_calibrated:
            coverage = clustering = score(actual, true_quantile)
            comparison = score(
                actual, *(true_quantile + generator.normal(0, 0.3, (2, len(actual))))
            )
            shortfall = true_shortfall
        else:
            coverage = comparison = score(actual, 0.5 * true_quantile, true_quantile)
            clustering = score(actual * np.where(is_volatile, 10, 1), 2 * true_quantile)
            shortfall = true_quantile + (true_shortfall - true_quantile) / 3
        tail = score_shortfall(grouping, actual, true_quantile, shortfall, quantile)
        trials.append(
            {
                "coverage": coverage["coverage_p"].item(),
                "conditional coverage": clustering["christoffersen_p"].item(),
                "clustering": clustering["cluster_p"].item(),
                "comparison": comparison["dm_p"].item(),
                "shortfall": tail["calibration_p"].item(),
            }
        )
    p_values = pd.DataFrame(trials)
    assert p_values.notna().mean().min() > 0.95
    return (p_values < 0.05).mean()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_size(scenario):
    rates = measure_rejection_rates(scenario, SIZE_TRIAL_COUNT, is_calibrated=True)
    assert rates.max() <= MAX_SIZE, rates


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_power(scenario):
    rates = measure_rejection_rates(scenario, POWER_TRIAL_COUNT, is_calibrated=False)
    assert rates.min() >= MIN_POWER, rates


@pytest.mark.parametrize("quantile", [0.05, 0.95])
def test_size_and_power_with_ties(quantile):
    generator, grouping, sign = (
        np.random.default_rng(0),
        create_grouping(1000),
        np.sign(quantile - 0.5),
    )
    size_trials, power_trials = [], []
    for _ in range(200):
        actual = generator.standard_normal(1000).round()  # the true quantiles are -2 and 2
        forecasts, noisy = (
            {quantile: np.full(1000, 2 * sign)},
            sign * generator.integers(1, 3, (2, 1000)),
        )
        row = score_quantiles(grouping, actual, forecasts, {}, None)
        pair = score_quantiles(grouping, actual, {quantile: noisy[0]}, {quantile: noisy[1]}, None)
        size_trials.append([row["coverage_p"], row["cluster_p"], pair["dm_p"]])
        row = score_quantiles(grouping, actual, {quantile: np.zeros(1000)}, forecasts, None)
        power_trials.append([row["coverage_p"], row["dm_p"]])
    assert np.mean(np.array(size_trials) < 0.05, axis=0).max() <= MAX_SIZE
    assert np.mean(np.array(power_trials) < 0.05, axis=0).min() >= MIN_POWER


@pytest.mark.parametrize(("bar_count", "persistence"), [(1000, 0.9), (2500, 0.98)])
def test_comparison_size_with_persistent_errors(bar_count, persistence):
    generator, grouping, p_values = np.random.default_rng(0), create_grouping(bar_count), []
    for _ in range(SIZE_TRIAL_COUNT):
        shocks = generator.normal(0, (1 - persistence**2) ** 0.5, (2, bar_count + 300))
        first, second = signal.lfilter([1], [1, -persistence], shocks)[:, 300:] - 1.28
        actual = generator.standard_normal(bar_count)
        p_values += [*score_quantiles(grouping, actual, {0.1: first}, {0.1: second}, None)["dm_p"]]
    assert np.mean(np.array(p_values) < 0.05) <= MAX_SIZE


@pytest.mark.parametrize(
    ("bar_count", "horizon", "degrees", "tick"),
    [(2500, 1, 3, 1e-9), (2500, 10, 3, 1e-9), (2500, 5, 4, 3), (1000, 1, 1000, 2)],
)
def test_shortfall_with_heavy_tails_and_ties(bar_count, horizon, degrees, tick):
    generator, grouping = np.random.default_rng(0), create_grouping(bar_count, horizon=horizon)
    walks = generator.standard_t(degrees, (SIZE_TRIAL_COUNT, bar_count + horizon)).cumsum(axis=1)
    samples = tick * ((walks[:, horizon:] - walks[:, :-horizon]) / tick).round()
    quantile = np.full(bar_count, np.quantile(samples, 0.05, method="inverted_cdf"))
    shortfall = quantile - np.maximum(quantile[0] - samples, 0).mean() / 0.05

    def measure_rejection_rate(scale):
        lines = scale * quantile, scale * shortfall
        p_values = [score_shortfall(grouping, x, *lines, 0.05)["calibration_p"] for x in samples]
        return np.mean(np.array(p_values) < 0.05)

    assert measure_rejection_rate(1) <= MAX_SIZE
    assert measure_rejection_rate(0.6) >= MIN_POWER


def test_both_tails_give_the_same_p_values():
    actual = np.random.default_rng(0).permutation(np.repeat([2.0, 1.0, 0.0], [65, 50, 885]))
    upper, lower = (
        pd.DataFrame(
            score_quantiles(
                create_grouping(1000), sign * actual, {q: np.full(1000, sign)}, {}, None
            )
        )
        for sign, q in [(1.0, 0.95), (-1.0, 0.05)]
    )
    pd.testing.assert_frame_equal(upper.filter(like="_p"), lower.filter(like="_p"))
