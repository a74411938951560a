"""The tests of coverage and clustering, against published values and other libraries."""

import numpy as np
import pandas as pd
import pytest
from arch.univariate import backtest as arch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from btpinball import evaluate_forecasts
from btpinball.scoring.evaluation.evaluator import Evaluator
from btpinball.scoring.evaluation.panel import build_panel
from btpinball.scoring.evaluation.table import Forecast, ForecastTable


def score_breaches(is_breach, quantile=0.05):
    actual = np.where(is_breach, -1.0, 1.0)
    forecasts = {"model": {quantile: Forecast("", np.zeros(len(actual)))}}
    table = ForecastTable(build_panel(len(actual))[0], actual, forecasts)
    return Evaluator(table).compute_scores().iloc[0]


def test_published_values():
    assert stats.chi2.isf(score_breaches(np.arange(252) < 20).kupiec_p, 1) == pytest.approx(
        3.91, abs=0.005
    )
    row = score_breaches([0, 1, 1] * 4 + [0, 1] * 49 + [0] * 933)
    assert stats.chi2.isf(row.kupiec_p, 1) == pytest.approx(0.46147, abs=1e-5)
    assert row.christoffersen_p == pytest.approx(0.69763, abs=1e-5)


@pytest.mark.parametrize(("bars", "least", "most"), [(255, 7, 20), (510, 17, 35), (1000, 38, 64)])
def test_published_kupiec_ranges(bars, least, most):
    counts = [least - 1, least, most, most + 1]
    assert [score_breaches(np.arange(bars) < n).kupiec_p > 0.05 for n in counts] == [0, 1, 1, 0]


@settings(max_examples=30)
@given(st.lists(st.booleans(), min_size=25, max_size=60), st.sampled_from([0.2, 0.4]))
@pytest.mark.slow
def test_p_values_match_arch_and_scipy(is_breach, quantile):
    arguments = np.where(is_breach, -2.0, 0.0), np.ones(len(is_breach)), quantile
    row = score_breaches(is_breach, quantile)
    assert row.kupiec_p == pytest.approx(arch.kupiec_pof(*arguments).pval, abs=1e-7)
    expected = arch.christoffersen_conditional_coverage(*arguments).pval
    assert row.christoffersen_p == pytest.approx(expected, abs=1e-7)
    counts = sum(is_breach), len(is_breach), quantile
    tail = min(stats.binomtest(*counts, side).pvalue for side in ("less", "greater"))
    assert row.coverage_p == pytest.approx(min(2 * tail, 1), abs=1e-7)


@pytest.mark.parametrize("bar_count", [10, 13, 16, 21])
def test_the_exact_error_rate_of_a_median_on_few_bars(bar_count):
    rows = pd.DataFrame(score_breaches(np.arange(bar_count) < x, 0.5) for x in range(bar_count + 1))
    probabilities = stats.binom.pmf(range(bar_count + 1), bar_count, 0.5)
    assert (probabilities @ (rows[["kupiec_p", "coverage_p"]] < 0.05)).max() <= 0.05


def test_clustering_agrees_with_the_regression_of_engle_and_manganelli():
    is_breach = np.random.default_rng(3).random(50_000) < 0.3
    recent_counts = np.convolve(is_breach, np.ones(4), "valid")[:-1]
    expected = stats.linregress(recent_counts, is_breach[4:], alternative="greater").pvalue
    assert score_breaches(is_breach, 0.3).cluster_p == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("spacing", "is_cluster"), [(1, True), (2, True), (4, True), (5, False)])
def test_four_breaches_in_a_year_cluster_within_four_lags(spacing, is_cluster):
    row = score_breaches(np.isin(np.arange(250), 100 + spacing * np.arange(4)), 0.01)
    assert row.cluster_p < 0.01 if is_cluster else row.cluster_p == 1


@pytest.mark.parametrize("is_breach", [[1, 1, 1], [0] * 99])
def test_too_few_breaches_give_no_p_value(is_breach):
    assert score_breaches(is_breach).filter(like="_p").isna().all()


def test_both_tails_give_the_same_p_values():
    actual = np.random.default_rng(0).permutation(np.repeat([2.0, 1.0, 0.0], [65, 50, 885]))
    upper = evaluate_forecasts(pd.DataFrame({"y": actual, "q95": 1.0})).scores
    lower = evaluate_forecasts(pd.DataFrame({"y": -actual, "q05": -1.0})).scores
    np.testing.assert_allclose(upper.filter(like="_p"), lower.filter(like="_p"))


@pytest.mark.parametrize(("series_count", "bar_count"), [(1, 60), (1, 400), (30, 5), (10, 40)])
@pytest.mark.parametrize("tick", [1e-9, 0.5])
def test_coverage_is_outside_its_range_exactly_where_it_is_rejected(series_count, bar_count, tick):
    generator = np.random.default_rng(0)
    segments, series, _ = (x.ravel() for x in np.indices((60, series_count, bar_count)))
    actual = generator.normal(0, np.geomspace(0.3, 4, 60)[segments])
    columns = {"unique_id": series, "segment": segments, "y": (actual / tick).round() * tick}
    table = pd.DataFrame(columns | {"q05": -1.5, "q50": 0.5, "q90": 1.5})
    scores = evaluate_forecasts(table, by="segment", horizon=1).scores
    is_outside = (scores.coverage < scores.coverage_low) | (scores.coverage > scores.coverage_high)
    is_rejected = scores.verdict.isin(["breaking its promise", "needlessly padded"])
    assert 0 < is_rejected.mean() < 1
    assert is_outside.equals(is_rejected)
    assert is_rejected.equals(scores.coverage_p < 0.05)
