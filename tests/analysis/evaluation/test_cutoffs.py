"""The horizons of tables with cutoffs, on several calendars."""

import numpy as np
import pandas as pd
import pytest

from btpinball import (
    DataError,
    evaluate_forecasts,
    forecast_quantiles,
    load_sample,
    pinball_loss,
    scorecard,
)

BARS = load_sample("ibm")
HOURS = pd.date_range("2020-10-26", periods=4000, freq="h", tz="America/New_York")
CALENDARS = {
    "integers": pd.Index(np.arange(400)),
    "days": pd.date_range("2020", periods=400, tz="Europe/Berlin"),
    "trading days": BARS.index,
    "weeks": pd.date_range("2020", periods=400, freq="W-FRI"),
    "months": pd.date_range("1980", periods=400, freq="ME"),
    "hours": HOURS,
    "sessions": HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 10) & (HOURS.hour <= 16)],
}


def generate_table(times, steps, spacing, cutoff_count=12):
    """Return forecasts of IBM's close, with each row's true horizon in the column `step`."""
    axes = np.meshgrid(7 + spacing * np.arange(cutoff_count), steps, indexing="ij")
    origins, horizons = (axis.ravel() for axis in axes)
    close = BARS.close.to_numpy()
    columns = {"cutoff": times[origins], "ds": times[origins + horizons], "step": horizons}
    return pd.DataFrame(columns | {"y": close[origins + horizons], "q01": 0.9 * close[origins]})


def assert_true_horizons(table, **options):
    observations = evaluate_forecasts(table, **options).observations
    expected = table.sort_values(["step", "ds"])["step"]
    assert observations["horizon"].tolist() == expected.tolist()


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("step_count", [1, 2, 5])
@pytest.mark.slow
def test_complete_windows_have_their_true_horizons(calendar, step_count):
    for spacing, cutoff_count in [(1, 12), (2, 2), (5, 12), (7, 12), (24, 3), (1, 1)]:
        steps = range(1, step_count + 1)
        assert_true_horizons(generate_table(CALENDARS[calendar], steps, spacing, cutoff_count))


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(
    ("steps", "spacing"), [([3, 4], 4), ([3, 4], 2), ([3, 4], 20), ([1, 2, 4], 6), ([2], 11)]
)
@pytest.mark.slow
def test_omitted_steps_need_a_horizon_column(calendar, steps, spacing):
    table = generate_table(CALENDARS[calendar], steps, spacing)
    with pytest.raises(DataError, match=r"omit steps.*horizon="):
        evaluate_forecasts(table)
    assert_true_horizons(table, horizon="step")
    assert_true_horizons(table.assign(horizon=table.step))


@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_cutoff_on_every_bar_shows_omitted_steps(calendar):
    assert_true_horizons(generate_table(CALENDARS[calendar], [3, 10], 1))


def test_omitted_steps_after_a_few_adjacent_cutoffs_need_a_horizon():
    with pytest.raises(DataError, match="omit steps"):
        evaluate_forecasts(generate_table(BARS.index, [10], 1, cutoff_count=4))


def test_daylight_saving_on_a_weekend_with_no_rows_changes_no_horizon():
    hours = HOURS[(HOURS >= "2021-03-11") & (HOURS.day_of_week < 5)]
    assert_true_horizons(generate_table(hours, [1, 2, 3], 1, 100))


def test_series_may_have_different_bar_sizes():
    tables = [
        generate_table(CALENDARS[x], [1, 2], 5).assign(unique_id=x) for x in ("weeks", "months")
    ]
    assert set(evaluate_forecasts(pd.concat(tables)).observations["horizon"]) == {1, 2}


@pytest.mark.parametrize("weekmask", ["1111001", "1111110", "1111100"])
def test_weekly_windows_may_have_any_weekend_beside_a_series_with_none(weekmask):
    times = pd.bdate_range("2020", periods=400, freq="C", weekmask=weekmask)
    day_count = weekmask.count("1")
    table = generate_table(times, range(1, 6), day_count).assign(unique_id="stock")
    assert_true_horizons(table)
    daily = generate_table(pd.date_range("2020", periods=400), range(1, 6), 7)
    mixed = pd.concat([table, table.assign(unique_id="b"), table.assign(unique_id="c")])
    mixed = pd.concat([mixed, daily.assign(unique_id="coin")])
    assert evaluate_forecasts(mixed).observations["horizon"].value_counts().tolist() == [48] * 5
    with pytest.raises(DataError, match="omit steps"):
        evaluate_forecasts(mixed[mixed.step > 3])


@pytest.mark.parametrize("offset", ["1D", "6h"])
def test_a_cutoff_between_two_bars_is_not_a_bar(offset):
    table = generate_table(pd.bdate_range("2020", periods=400), [1, 2, 3], 1, 300)
    moved = table.assign(cutoff=table.cutoff + pd.offsets.BDay() - pd.Timedelta(offset))
    assert_true_horizons(moved)
    scores = (evaluate_forecasts(x, returns=False).scores["skill"] for x in (moved, table))
    pd.testing.assert_series_equal(*scores)


@pytest.mark.parametrize("frequency", ["2min", "2h", "2W", "SMS"])
@pytest.mark.parametrize("step", [1, 3])
def test_a_cutoff_on_every_bar_allows_any_bar_size(frequency, step):
    times = pd.date_range("2020", periods=100, freq=frequency)
    assert_true_horizons(generate_table(times, [step], 1, 60))


def test_a_ten_day_value_at_risk_has_no_traffic_light():
    table = generate_table(BARS.index, [10], 12, 260)
    with pytest.raises(DataError, match="omit steps"):
        evaluate_forecasts(table)
    result = evaluate_forecasts(table, horizon=10)
    assert (result.horizon, len(result.traffic_lights)) == (10, 0)
    # The outcomes do not overlap, so the test is that of independent rows.
    expected = scorecard(table.y, {0.05: table.q01}, horizon=1)["kupiec_p"].item()
    result = evaluate_forecasts(table, forecasts={0.05: "q01"}, horizon=10)
    assert result.scores["kupiec_p"].item() == expected


def test_one_day_windows_with_gaps_have_a_traffic_light():
    table = generate_table(BARS.index, [1], 3, 250).assign(q01=lambda x: x.q01 * 1.07)
    lights = evaluate_forecasts(table).traffic_lights
    assert lights["breach_count"].item() == (table.y < table.q01).sum()


def test_the_baseline_starts_from_the_actual_at_the_cutoff():
    table = generate_table(BARS.index, [3, 4], 4, 400)
    result = evaluate_forecasts(table, horizon="step", returns=False)
    origins = table.y[table.step == 4].shift().to_numpy()
    moves = table.y[table.step == 3] - origins
    expected = origins + moves.rolling(100).quantile(0.01).shift()
    np.testing.assert_allclose(result.get_baselines()[0.01][:400], expected)


def test_a_cutoff_with_no_actual_has_no_move():
    table = generate_table(BARS.index, [1], 10, 300).assign(es01=lambda x: 0.98 * x.q01)
    result = evaluate_forecasts(table, returns=False)
    assert result.scores["skill_bars"].item() == 0
    assert result.shortfalls["bars"].item() == 300
    assert result.shortfalls["fz0_loss"].isna().all()
    with pytest.raises(DataError, match="one row for each bar"):
        evaluate_forecasts(table, forecasts={0.01: "built-in"}, returns=False)


@pytest.mark.parametrize("calendar", [BARS.index, pd.bdate_range("2000-01-05", periods=3000)])
@pytest.mark.parametrize(("spacing", "skill_bars"), [(5, 745), (6, 0)])
def test_horizons_with_no_cutoffs_have_a_baseline_only_without_gaps(calendar, spacing, skill_bars):
    table = generate_table(calendar, range(1, 6), spacing, 200)
    for columns in (table, table.drop(columns="cutoff")):
        result = evaluate_forecasts(columns, horizon="step", returns=False)
        assert result.scores["skill_bars"].item() == skill_bars


def test_scales_and_volatility_use_the_last_actual_before_a_gap():
    table = generate_table(BARS.index, [1], 10, 300)
    options = {"relative": True, "by": "volatility", "returns": False}
    scores = evaluate_forecasts(table, **options).scores
    expected = evaluate_forecasts(table.drop(columns="cutoff"), horizon=1, **options).scores
    pd.testing.assert_series_equal(scores["loss"], expected["loss"])


def test_the_built_in_forecast_is_made_at_the_cutoff():
    table = generate_table(BARS.index, [10], 10, 300)
    result = evaluate_forecasts(table, forecasts={0.05: "built-in"}, horizon=10, returns=False)
    expected = forecast_quantiles(table.set_index("ds").y, 0.05)
    np.testing.assert_array_equal(result.get_forecasts("model"), expected)


@pytest.mark.parametrize("column", ["Adj Close", "Split Ratio"])
def test_a_split_adjusts_every_horizon(column):
    table = generate_table(BARS.index, [1, 2, 3, 4], 4, 100)
    split_time = table.ds[202]
    stated = {"Adj Close": table.y, "Split Ratio": np.where(table.ds == split_time, 4.0, 1)}
    traded = table[["cutoff", "ds"]].assign(
        close=table.y * np.where(table.ds < split_time, 4, 1),
        q01=table.q01 * np.where(table.cutoff < split_time, 4, 1),
        **{column: stated[column]},
    )
    row = evaluate_forecasts(traded).scores.iloc[0]
    kept = table.drop([202, 203])
    assert row["absent"] == 2
    assert row["loss"] == pytest.approx(pinball_loss(kept.y, kept.q01, 0.01).mean())


def test_a_horizon_longer_than_the_table_is_reported_as_given():
    assert evaluate_forecasts(pd.DataFrame({"y": range(30), "q05": 1}), horizon=40).horizon == 40


def test_cutoffs_on_a_weekend_are_bars_unless_a_window_skips_it():
    days = pd.date_range("2020-01-03", periods=2000)  # The first cutoff is a Friday.
    assert_true_horizons(generate_table(days, [3], 1, cutoff_count=3))
    # No row has the actual of a Sunday's cutoff, and Friday's is two bars older.
    result = evaluate_forecasts(generate_table(days[2:], range(1, 6), 7, 200), returns=False)
    assert result.scores["skill_bars"].item() == 0
