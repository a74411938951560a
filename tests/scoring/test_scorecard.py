import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from btpinball import BtpinballWarning, evaluate_forecasts, load_sample, pinball_loss, scorecard
from btpinball.core.errors import MultipleSeriesError
from support import assert_close

CLOSES = load_sample("ibm").close
ACTUAL, PREVIOUS = CLOSES[1:], CLOSES.shift()[1:]
BAND = {0.05: PREVIOUS * 0.975, 0.95: PREVIOUS * 1.025}
BASELINE = {0.05: PREVIOUS - 2.6, 0.95: PREVIOUS + 2.6}


def test_the_table_matches_scikit_learn_and_scipy():
    table = scorecard(ACTUAL, BAND, baseline=BASELINE)
    names = "bars absent loss coverage kupiec_p christoffersen_p crossed skill dm_p skill_bars"
    assert (table.index.name, list(table)) == ("quantile", names.split())
    for quantile, row in table.iterrows():
        loss, other = (
            mean_pinball_loss(ACTUAL, x[quantile], alpha=quantile) for x in (BAND, BASELINE)
        )
        differences = pinball_loss(ACTUAL, BAND[quantile], quantile)
        differences -= pinball_loss(ACTUAL, BASELINE[quantile], quantile)
        totals = differences.groupby(np.arange(3269) * 16 // 3269).sum()
        breach_count = 3269 * max(min(row.coverage, 1 - row.coverage), 0.05)
        statistic, degrees = stats.ttest_1samp(totals, 0).statistic, 1 / (1 / 15 + 3 / breach_count)
        assert row.dm_p == pytest.approx(2 * stats.t.sf(abs(statistic), degrees))
        assert row.loss == pytest.approx(loss, rel=1e-12)
        assert row.skill == pytest.approx(1 - loss / other, rel=1e-9)
        assert row.coverage == ACTUAL.lt(BAND[quantile]).mean()
        assert (row.bars, row.absent, row.crossed) == (3269, 0, 0)


def test_overlap_with_no_horizon_gives_a_warning_and_no_p_values():
    returns = ACTUAL.pct_change(10)
    with pytest.warns(BtpinballWarning, match="horizon=10"):
        assert scorecard(returns, {0.05: -0.08}).filter(like="_p").isna().all(axis=None)
    for horizon in (1, 10):
        table = scorecard(returns, {0.05: -0.08}, horizon=horizon)
        assert table.filter(like="_p").notna().all(axis=None)


def test_missing_bars_are_left_out_and_skill_uses_shared_bars():
    low, baseline = BAND[0.05].copy(), BASELINE[0.05].copy()
    low.iloc[100:150], baseline.iloc[:120] = np.nan, np.nan
    table = scorecard(ACTUAL, {0.05: low, 0.95: BAND[0.95]}, baseline={1 - 0.95: baseline})
    kept = scorecard(ACTUAL[low.notna()], {0.05: low.dropna()}).iloc[0]
    shared = scorecard(ACTUAL[150:], {0.05: low[150:]}, baseline={0.05: baseline[150:]}).iloc[0]
    assert table.absent.tolist() == [50, 0]
    assert_close(
        table.iloc[0].drop(["absent", "dm_p"]),
        [*kept.drop("absent"), shared.skill, shared.skill_bars],
    )
    # The degrees of freedom depend on the breach rate of all the forecast's bars.
    assert table.dm_p.iloc[0] == pytest.approx(shared.dm_p, rel=1e-3)
    assert table.loc[0.95, ["skill", "dm_p"]].isna().all()


def test_crossings_are_counted_and_nothing_is_sorted():
    forecasts = {0.9: [5, 1, 1, 5, 2], 0.1: [1, 2, 2, None, 2], 0.5: [3, 3, None, 6, 2]}
    table = scorecard([0] * 5, forecasts)
    assert table.crossed.to_dict() == {0.1: 2, 0.5: 2, 0.9: 3}
    assert table.loss[0.9] == pytest.approx(0.1 * 14 / 5)
    pd.testing.assert_frame_equal(scorecard([0] * 5, pd.DataFrame(forecasts)), table)


def test_a_tie_is_not_below():
    assert scorecard([1, 1], {0.5: [1, 2]}).coverage.item() == 0.5


def test_each_segment_is_the_scorecard_of_its_bars():
    labels = pd.Series(ACTUAL.index.day_name(), ACTUAL.index).replace("Monday", None)
    table = scorecard(ACTUAL, BAND, baseline=BASELINE, by=labels)
    assert table.index.names == ["segment", "quantile"]
    assert table.bars.sum() == 2 * len(ACTUAL)
    for rows, is_selected in [(table[:2], labels == "Friday"), (table[-2:], labels.isna())]:
        band, baseline = (
            {q: x[is_selected] for q, x in given.items()} for given in (BAND, BASELINE)
        )
        assert_close(rows, scorecard(ACTUAL[is_selected], band, baseline=baseline))


def test_many_segments_and_empty_ones():
    table = scorecard([None, *range(1, 600)], {0.5: 0}, by=np.arange(600)[::-1], horizon=1)
    assert_close(table.loss, [*np.arange(599, 0, -1) / 2, np.nan])


@pytest.mark.parametrize(("horizon", "divisors"), [(1, [3, 4, 2, 2]), (2, [3, 3, 4, 2])])
def test_relative_divides_by_the_last_nonzero_actual_known_or_else_the_forecast(horizon, divisors):
    row = scorecard([-4, 2, 0, 9], {0.5: 3}, relative=True, horizon=horizon).iloc[0]
    assert (row.bars, row.loss) == pytest.approx(
        (4, np.mean(np.divide([3.5, 0.5, 1.5, 3], divisors)))
    )


def test_a_path_from_one_origin_is_treated_as_evaluate_forecasts_treats_it():
    steps = np.arange(1, 201)
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(size=200).cumsum(), "step": steps})
    table = table.assign(q10=-1.28 * steps**0.5, q90=1.28 * steps**0.5)
    forecasts = {0.1: table.q10, 0.9: table.q90}
    with pytest.warns(BtpinballWarning, match="widens"):
        scores = scorecard(table.y, forecasts)
    assert_close(scores, evaluate_forecasts(table).scores[list(scores)])
    scores = scorecard(table.y, forecasts, horizon=table.step)
    assert_close(scores, evaluate_forecasts(table, horizon="step").scores[list(scores)])


def test_the_cutoff_level_of_an_index_gives_the_horizon():
    keys = pd.MultiIndex.from_product([list("ab"), range(0, 300, 3), [1, 2, 3]])
    table = keys.to_frame(index=False, name=["unique_id", "cutoff", "step"])
    table = table.assign(ds=table.cutoff + table.step, q10=-1.28)
    table["y"] = np.random.default_rng(0).normal(size=200).repeat(3)
    scores = scorecard(table.set_index(["unique_id", "ds", "cutoff"]).y, {0.1: -1.28})
    assert_close(scores, evaluate_forecasts(table).scores[list(scores)])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"forecasts": {0.05: [1, 2]}}, ValueError, "the forecast at 0.05 has 2"),
        ({"forecasts": {0.05: PREVIOUS[::-1]}}, ValueError, "different indexes"),
        ({"baseline": {0.05: CLOSES}}, ValueError, "baseline at 0.05 have different indexes"),
        ({"by": PREVIOUS[::-1]}, ValueError, "different indexes"),
        ({"by": [1, 2]}, ValueError, "each of the 3,269 bars, got 2"),
        ({"by": "year"}, ValueError, "a label for each"),
        ({"forecasts": {0: PREVIOUS}}, ValueError, "above 0 and below 1"),
        ({"forecasts": {1: PREVIOUS}}, ValueError, "above 0 and below 1"),
        ({"forecasts": {}}, ValueError, "one or more"),
        ({"forecasts": {0.05: 1, 1 - 0.95: 2}}, ValueError, "each once"),
        ({"forecasts": PREVIOUS}, TypeError, "must map each quantile"),
        ({"baseline": {0.1: PREVIOUS}}, ValueError, "quantile 0.1, which the forecasts lack"),
        ({"forecasts": {0.1: 1, 0.2: np.nan}}, ValueError, "nothing is left.*quantile 0.2"),
        ({"actual": [], "forecasts": {0.1: []}}, ValueError, "nothing is left"),
        ({"actual": np.ones((2, 2)), "forecasts": {0.1: 1}}, ValueError, "one series"),
        ({"relative": 1}, TypeError, "True or False"),
    ],
)
def test_invalid_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        scorecard(**{"actual": ACTUAL, "forecasts": BAND} | arguments)


def test_row_order_does_not_matter():
    shuffled = pd.DataFrame({"actual": ACTUAL, **BAND}).sample(frac=1, random_state=0)
    table = scorecard(shuffled.pop("actual"), shuffled, relative=True)
    pd.testing.assert_frame_equal(table, scorecard(ACTUAL, BAND, relative=True))


def test_relative_loss_never_divides_by_another_series():
    actual, forecasts, labels = [10, 1000] * 3, {0.5: [9, 900] * 3}, ["a", "b"] * 3
    table = scorecard(actual, forecasts, by=labels, series=labels, relative=True)
    assert table["loss"].tolist() == pytest.approx([(0.5 / 9 + 0.05 + 0.05) / 3] * 2)
    stacked = pd.Series(actual, pd.date_range("2020", periods=3).repeat(2))
    with pytest.raises(MultipleSeriesError, match="series="):
        scorecard(stacked, forecasts, by=labels)


def test_polars_input():
    forecasts = pl.DataFrame({str(quantile): x.to_numpy() for quantile, x in BAND.items()})
    table = scorecard(pl.Series(ACTUAL.to_numpy()), forecasts)
    pd.testing.assert_frame_equal(table, scorecard(ACTUAL, BAND))
