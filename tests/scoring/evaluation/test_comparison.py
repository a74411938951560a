"""The tests of differences in loss, against other libraries, and their error rates."""

import numpy as np
import pytest
from arch.bootstrap import MCS
from scipy import signal, stats
from statsmodels.tsa.stattools import diebold_mariano_test

from btpinball import scorecard
from btpinball.scoring.evaluation.comparison import compute_confidence_set_p


def test_diebold_mariano_agrees_with_statsmodels():
    generator, z_scores = np.random.default_rng(0), []
    for bias in np.linspace(0, 0.2, 20):
        actual, *forecasts = generator.normal([[0], [0], [bias]], [[1], [0.3], [0.3]], (3, 2000))
        p = scorecard(actual, {0.5: forecasts[0]}, baseline={0.5: forecasts[1]})["dm_p"].item()
        expected = diebold_mariano_test(actual, *forecasts, criterion="mad").pvalue
        z_scores.append(stats.norm.isf([p / 2, expected / 2]))
    assert np.abs(np.diff(z_scores)).mean() < 0.25


def test_the_confidence_set_agrees_with_arch():
    losses = np.random.default_rng(0).normal([0, 0.05, 0.1, 0.15, 0.2, 0.4], 1, (400, 6))
    expected = MCS(losses, 0.05, reps=2000, block_size=1, seed=0)
    expected.compute()
    p_values = compute_confidence_set_p(losses.T, np.array(399))
    np.testing.assert_allclose(p_values, expected.pvalues.sort_index()["Pvalue"], atol=0.03)


def test_two_models_get_the_paired_t_test_and_equal_ones_are_tied():
    losses = np.random.default_rng(0).normal([[0], [2]], 1, (2, 8))
    expected = [1, stats.ttest_rel(*losses).pvalue]
    assert compute_confidence_set_p(losses, np.array(7)) == pytest.approx(expected)
    assert compute_confidence_set_p(losses[[0, 0, 0]], np.array(7)).tolist() == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("model_count", "batch_count"), [(3, 4), (10, 4), (10, 16)])
def test_equal_models_all_stay_in_the_confidence_set(model_count, batch_count):
    trials = np.random.default_rng(0).standard_normal((400, model_count, batch_count))
    p_values = [compute_confidence_set_p(x, np.array(batch_count - 1)).min() for x in trials]
    assert 0.02 <= np.mean(np.array(p_values) < 0.05) <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize(("bar_count", "persistence"), [(1000, 0.9), (2500, 0.98)])
def test_size_with_persistent_errors(bar_count, persistence):
    generator, p_values = np.random.default_rng(0), []
    for _ in range(400):
        shocks = generator.normal(0, (1 - persistence**2) ** 0.5, (2, bar_count + 300))
        first, second = signal.lfilter([1], [1, -persistence], shocks)[:, 300:] - 1.28
        actual = generator.standard_normal(bar_count)
        p_values += [*scorecard(actual, {0.1: first}, baseline={0.1: second}, horizon=1)["dm_p"]]
    assert np.mean(np.array(p_values) < 0.05) <= 0.08
