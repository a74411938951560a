import numpy as np
import pandas as pd
import polars as pl
import pytest
from arch.covariance.kernel import Bartlett
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from btpinball import BtpinballWarning, load_sample, pinball_loss, scorecard
from btpinball.core.frames import MultipleSeriesError, TimeOrderError
from support import assert_close

CLOSES = load_sample("ibm").close
ACTUAL, PREVIOUS = CLOSES[1:], CLOSES.shift()[1:]
BAND = {0.05: PREVIOUS * 0.975, 0.95: PREVIOUS * 1.025}
BASELINE = {0.05: PREVIOUS - 2.6, 0.95: PREVIOUS + 2.6}


def test_the_table_matches_scikit_learn_and_arch():
    table = scorecard(ACTUAL, BAND, baseline=BASELINE)
    names = "bars absent loss coverage kupiec_p christoffersen_p crossed skill dm_p skill_bars"
    assert (table.index.name, list(table)) == ("quantile", names.split())
    for quantile, row in table.iterrows():
        loss, other = (
            mean_pinball_loss(ACTUAL, x[quantile], alpha=quantile) for x in (BAND, BASELINE)
        )
        differences = pinball_loss(ACTUAL, BAND[quantile], quantile)
        differences -= pinball_loss(ACTUAL, BASELINE[quantile], quantile)
        # These differences are persistent, so the variance takes 6.5 * sqrt(3269) bars.
        share = 371 / 3269
        variance = Bartlett(differences.to_numpy(), bandwidth=370).cov.long_run.item()
        standard_error = (variance / (1 - share + share**2 / 3) / 3269) ** 0.5
        assert row.dm_p == pytest.approx(
            2 * stats.t.sf(abs(differences.mean()) / standard_error, 1.5 / share)
        )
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


def test_absent_bars_are_left_out_and_skill_uses_shared_bars():
    low, baseline = BAND[0.05].copy(), BASELINE[0.05].copy()
    low.iloc[100:150], baseline.iloc[:120] = np.nan, np.nan
    table = scorecard(ACTUAL, {0.05: low, 0.95: BAND[0.95]}, baseline={1 - 0.95: baseline})
    kept = scorecard(ACTUAL[low.notna()], {0.05: low.dropna()}).iloc[0]
    shared = scorecard(ACTUAL[150:], {0.05: low[150:]}, baseline={0.05: baseline[150:]}).iloc[0]
    assert table.absent.tolist() == [50, 0]
    assert_close(
        table.iloc[0].drop("absent"),
        [*kept.drop("absent"), shared.skill, shared.dm_p, shared.skill_bars],
    )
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
    table = scorecard([None, *range(1, 600)], {0.5: 0}, by=np.arange(600)[::-1])
    assert_close(table.loss, [*np.arange(599, 0, -1) / 2, np.nan])


def test_relative_divides_by_the_previous_actual():
    row = scorecard([-4, 2, 0, 9], {0.5: 0}, baseline={0.5: 1}, relative=True).iloc[0]
    assert row[["bars", "absent", "loss", "skill"]].tolist() == pytest.approx([2, 2, 0.125, 1 / 3])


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


def test_relative_loss_refuses_reversed_rows_that_cannot_be_sorted():
    actual = pd.Series([3.0, 2.0, 1.0], pd.Index([20200103, 20200102, 20200101], name="date"))
    with pytest.raises(TimeOrderError):
        scorecard(actual, {0.5: 0}, relative=True)


def test_relative_loss_never_divides_by_another_series():
    actual, forecasts, labels = [10, 1000] * 3, {0.5: [9, 900] * 3}, ["a", "b"] * 3
    with pytest.raises(MultipleSeriesError, match="series="):
        scorecard(actual, forecasts, by=labels, relative=True)
    table = scorecard(actual, forecasts, by=labels, series=labels, relative=True)
    assert table["loss"].tolist() == pytest.approx([0.05, 0.05])
    stacked = pd.Series(actual, pd.date_range("2020", periods=3).repeat(2))
    pd.testing.assert_frame_equal(scorecard(stacked, forecasts, by=labels, relative=True), table)
    with pytest.raises(MultipleSeriesError):
        scorecard(stacked, forecasts, relative=True)


def test_polars_input():
    forecasts = pl.DataFrame({str(quantile): x.to_numpy() for quantile, x in BAND.items()})
    table = scorecard(pl.Series(ACTUAL.to_numpy()), forecasts)
    pd.testing.assert_frame_equal(table, scorecard(ACTUAL, BAND))
