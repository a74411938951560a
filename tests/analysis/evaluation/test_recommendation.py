"""The ranking, the recommendation and the sentences on where each model fails."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from btpinball import evaluate_forecasts, load_sample


def generate_keys(series_count, cutoff_count, horizon):
    series, windows, steps = (x.ravel() for x in np.indices((series_count, cutoff_count, horizon)))
    cutoffs = windows * horizon
    return pd.DataFrame({"unique_id": series, "cutoff": cutoffs, "ds": cutoffs + steps + 1})


def add_models(table, **models):
    """Add the 80% interval of each model, given as its center and its standard deviation."""
    for name, (center, deviation) in models.items():
        for quantile in (0.1, 0.9):
            table[f"{name}_q{quantile}"] = center + deviation * norm.ppf(quantile)
    return table


def generate_series(row_count=3000, **models):
    actual = np.random.default_rng(0).standard_normal(row_count)
    return add_models(
        pd.DataFrame({"y": actual}, pd.date_range("2010", periods=row_count)), **models
    )


@pytest.mark.parametrize("cutoff_count", [1, 20])
def test_one_large_series_does_not_decide_the_ranking(cutoff_count):
    table = generate_keys(20, cutoff_count, 40 // cutoff_count * 5)
    is_large = table.unique_id == 0
    sizes = np.where(is_large, 1000, 1)
    table["y"] = sizes * np.random.default_rng(0).standard_normal(len(table))
    add_models(table, usual=(sizes * is_large, sizes), large=(sizes * ~is_large, sizes))
    result = evaluate_forecasts(table)
    assert result.ranking.index[0] == "usual"
    assert result.recommended == ("usual" if cutoff_count > 1 else None)
    assert result.ranking["win_share"].to_dict() == {"usual": 0.95, "large": 0.05}
    assert "wins 95% of the series" in result.summary[1]
    assert ("4 or more cutoffs" in result.summary[1]) == (cutoff_count == 1)
    unscaled = evaluate_forecasts(table, scale=False)
    assert unscaled.ranking.index[0] == "large"
    pd.testing.assert_frame_equal(unscaled.scores, result.scores)
    assert result.ranking["loss"].to_dict() == pytest.approx(unscaled.ranking["loss"].to_dict())


@pytest.mark.parametrize("relative", [False, True])
def test_the_scale_uses_only_what_was_known_at_the_cutoff(relative):
    table = generate_keys(2, 10, 4)
    table["y"] = np.random.default_rng(0).normal(100, 1, len(table))
    add_models(table, a=(100, 0.1), b=(101, 0.2))
    result = evaluate_forecasts(table, relative=relative)
    scales = []
    for row in table.itertuples():
        known = table.y[(table.unique_id == row.unique_id) & (table.ds <= row.cutoff)]
        if relative:
            scales.append(known.iloc[-1] if len(known) else 100.5)
        else:
            scales.append(
                max(known.diff().abs().mean() * (len(known) > 10), 0.3 * norm.ppf(0.9))
                if len(known) > 1
                else 0.3 * norm.ppf(0.9)
            )
    errors = {q: table.y - table[f"a_q{q}"] for q in (0.1, 0.9)}
    losses = sum(np.maximum(q * x, (q - 1) * x) for q, x in errors.items()) / 2
    assert result.ranking.loc["a", "scaled_loss"] == pytest.approx((losses / scales).mean())


@pytest.mark.parametrize("relative", [False, True])
def test_intermittent_series_lose_no_rows(relative):
    table = generate_keys(30, 20, 3)
    table["y"] = np.random.default_rng(0).poisson(0.3 * (table.unique_id > 0))
    table["true_q90"], table["high_q90"] = np.outer([1.0, 3.0], table.unique_id > 0)
    result = evaluate_forecasts(table, relative=relative)
    assert set(result.ranking["bars"]) == set(result.scores["bars"]) == {len(table)}
    assert result.ranking["standing"].to_dict() == {"true": "best", "high": "worse"}


def test_an_untested_model_is_not_tied_and_nothing_is_recommended():
    result = evaluate_forecasts(generate_series(12, a=(0, 1), b=(0, 3)))
    assert result.ranking["standing"].tolist() == ["best", "untested"]
    assert result.ranking["tied_with_best"].tolist() == [True, False]
    assert result.recommended is None


def test_an_infinite_loss_leaves_the_other_models_their_test():
    ranking = evaluate_forecasts(generate_series(a=(0, 1), b=(0, 2), c=(0, np.inf))).ranking
    assert ranking["standing"].tolist() == ["best", "worse", "worse"]


def test_the_summary_starts_with_the_model_to_use_and_tells_safe_from_unsafe():
    result = evaluate_forecasts(generate_series(narrow=(0, 0.5), true=(0, 1), wide=(0, 2)))
    assert (
        result.summary[0]
        == "Use true: it has the lowest loss, by more than chance. It is on target."
    )
    severities = {x.subject: x.severity for x in result.findings if x.subject}
    assert severities == {"true": "good", "narrow": "bad", "wide": "caution"}
    assert result.forecast_findings["wide", 0.1].severity == "caution"


def test_a_tied_model_that_keeps_its_promise_is_preferred():
    result = evaluate_forecasts(generate_series(narrow=(0, 0.85), wide=(0, 1.2)))
    assert result.ranking["standing"].to_dict() == {"narrow": "best", "wide": "tied"}
    assert result.recommended == "wide"
    assert "but breaks its promise. It errs on the safe side." in result.summary[0]


def test_a_model_that_has_seen_its_bar_is_not_recommended():
    table = generate_series(true=(0, 1))
    result = evaluate_forecasts(add_models(table, leak=(table.y, 1)))
    assert (result.ranking.index[0], result.recommended) == ("leak", None)


def test_a_single_model_is_compared_with_the_baseline():
    assert evaluate_forecasts(load_sample("ibm")).summary[0] == (
        "Use built-in: it is on target, and beats the baseline."
    )
    assert (
        evaluate_forecasts(generate_series(m=(0, 3))).summary[0].startswith("Prefer the baseline")
    )
    assert "recalibrate=True" in evaluate_forecasts(generate_series(m=(0, 0.85))).summary[0]


def test_failing_horizons_are_named_however_many_forecasts_there_are():
    table = generate_keys(20, 40, 28)
    table["y"] = np.random.default_rng(0).standard_normal(len(table))
    steps = table.ds - table.cutoff
    models = {f"true{index}": (0, 1) for index in range(4)}
    add_models(table, late=(0, np.where((steps >= 10) | (steps == 3), 0.5, 1)), **models)
    result = evaluate_forecasts(table, by="horizon")
    assert "The failure shows for horizon 3 and 10 to 28" in result.summary[-1]
    assert result.has_ordered_segments
    assert evaluate_forecasts(table).summary == result.summary
    assert "cluster" not in result.summary[-1]


def test_a_failing_period_is_named_although_the_total_is_on_target():
    deviations = np.repeat([1.1, 1.1, 0.55, 1.1, 1.1, 1.1], 500)
    result = evaluate_forecasts(generate_series(m=(0, deviations)))
    assert set(result.overall["verdict"]) == {"on target"}
    assert "breaking its promise from 2012-09-27 to 2014-02-08" in result.summary[1]
    assert (result.findings[1].severity, result.recommended) == ("bad", None)


def test_a_series_that_has_hardly_moved_does_not_decide_the_ranking():
    table = generate_keys(50, 6, 7)
    table["y"] = np.random.default_rng(0).standard_normal(len(table))
    add_models(table, true=(0, 1), biased=(0.8, 1))
    table.loc[:41, ["y", "true_q0.1", "biased_q0.1", "true_q0.9", "biased_q0.9"]] = [0, 0, 0, 1, 8]
    table.loc[5, "y"], table.loc[28:34, "y"] = 1, 60
    assert evaluate_forecasts(table).ranking.index[0] == "true"


def test_a_median_on_target_does_not_recommend_an_interval_that_cannot_be_judged():
    table = generate_keys(100, 1, 12)
    table["y"] = np.random.default_rng(0).standard_normal(len(table))
    result = evaluate_forecasts(
        add_models(table, m=(0, 0.6)).assign(m_q50=0.0).rename(columns={"m_q50": "m_q0.5"})
    )
    assert result.overall["verdict"]["m", 0.5] == "on target"
    assert result.recommended is None


def test_a_red_light_and_missing_forecasts_are_named_and_block_the_recommendation():
    table = generate_series(1000).assign(q01=-2.33)
    table.iloc[-120::10, 1] = np.nan
    result = evaluate_forecasts(table)
    assert "Basel zone at 0.01 is red now" in result.summary[1]
    assert "no forecast for 12 recent outcomes" in result.summary[1]
    assert result.recommended is None


def test_the_ranked_quantiles_are_named_where_some_are_left_out():
    table = generate_series(a=(0, 1)).assign(**{"b_q0.1": -2.0})
    assert "That is at 0.1 alone" in evaluate_forecasts(table).summary[1]


def test_the_baseline_is_preferred_where_the_best_model_loses_to_it():
    result = evaluate_forecasts(generate_series(a=(0, 3), b=(0, 4)), baseline="historical")
    assert result.summary[0].startswith("Prefer the baseline")


def test_a_constant_forecast_of_a_level_is_ranked_beside_a_one_bar_forecast():
    table = generate_series().cumsum()
    result = evaluate_forecasts(add_models(table, true=(table.y.shift(), 1), constant=(0, 5)))
    assert result.ranking["standing"].tolist() == ["best", "worse"]
