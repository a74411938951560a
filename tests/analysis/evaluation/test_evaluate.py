import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from arch.univariate import backtest as arch
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

from btpinball import (
    BtpinballError,
    BtpinballWarning,
    analyze_loss,
    evaluate_forecasts,
    forecast_quantiles,
    forecast_shortfall,
    load_sample,
    recalibrate_forecasts,
    scorecard,
)

MODEL_WIDTHS = {"Narrow": 0.5, "ETS": 1.0, "Similar": 1.01}
BARS = load_sample("ibm")
BARS = BARS.assign(lower=0.975 * BARS.close.shift(), upper=1.025 * BARS.close.shift())
BAND = {0.05: "lower", 0.95: "upper"}


def generate_cross_validation_table(step=2, horizon=4, series_count=5, bar_count=400):
    """Return Nixtla's layout for random walks of different scales."""
    scales = 10.0 ** (np.arange(series_count)[:, None] % 5)
    moves = np.random.default_rng(0).standard_normal((series_count, bar_count))
    prices, times = scales * (100 + moves.cumsum(axis=1)), pd.date_range("2020", periods=bar_count)
    axes = range(series_count), range(0, bar_count - horizon, step), range(1, horizon + 1)
    series, origins, horizons = (x.ravel() for x in np.meshgrid(*axes, indexing="ij"))
    columns = {
        "unique_id": [f"s{index}" for index in series],
        "ds": times[origins + horizons],
        "cutoff": times[origins],
        "y": prices[series, origins + horizons],
    }
    for model, width in MODEL_WIDTHS.items():
        half_width = width * norm.ppf(0.95) * horizons**0.5 * scales[series, 0]
        columns[model] = center = prices[series, origins]
        columns |= {f"{model}-lo-90": center - half_width, f"{model}-hi-90": center + half_width}
    return pd.DataFrame(columns)


TABLE = generate_cross_validation_table()
HORIZONS = (TABLE["ds"] - TABLE["cutoff"]).dt.days


def assert_results_equal(result, expected, is_exact=True):
    for name in ("scores", "ranking", "intervals"):
        assert_frame_equal(getattr(result, name), getattr(expected, name), check_exact=is_exact)
    assert_frame_equal(result.breaches, expected.breaches, check_dtype=False)
    assert result.verdicts == expected.verdicts


def test_losses_and_coverage_by_series_and_horizon():
    scores = evaluate_forecasts(TABLE, by=["unique_id", "horizon"]).scores
    assert scores.index.names == ["model", "quantile", "unique_id", "horizon"]
    assert len(scores) == 3 * 2 * 5 * 4
    for (series, horizon), rows in TABLE.groupby(["unique_id", HORIZONS]):
        for quantile, column in [(0.05, "ETS-lo-90"), (0.95, "ETS-hi-90")]:
            row = scores.loc["ETS", quantile, series, horizon]
            expected = mean_pinball_loss(rows["y"], rows[column], alpha=quantile)
            assert row["loss"] == pytest.approx(expected, rel=1e-12)
            assert row["coverage"] == np.mean(rows["y"] < rows[column])


def test_verdicts_and_ranking():
    result = evaluate_forecasts(TABLE, relative=True)
    verdicts = result.scores["verdict"].unstack().to_dict("index")
    assert set(verdicts["ETS"].values()) == {"on target"}
    assert set(verdicts["Narrow"].values()) == {"breaking its promise"}
    assert result.ranking.index[-1] == "Narrow"
    assert result.ranking["tied_with_best"].tolist() == [True, True, False]
    assert "It beats Narrow (+" in repr(result)
    assert result.diagnostics == []


def test_ranking_uses_common_bars_and_quantiles():
    bars = BARS.assign(late=(BARS.close.shift() - 2).mask(np.arange(len(BARS)) < 2000))
    ranking = evaluate_forecasts(bars, forecasts={"a": BAND, "b": {0.05: "late"}}).ranking
    assert ranking["bars"].tolist() == [len(BARS) - 2000] * 2
    expected = mean_pinball_loss(BARS.close[2000:], BARS.lower[2000:], alpha=0.05)
    assert ranking.loc["a", "loss"] == pytest.approx(expected)


def test_intervals():
    actual, lower, upper = (TABLE[x] for x in ("y", "ETS-lo-90", "ETS-hi-90"))
    penalties = 2 / 0.1 * ((lower - actual).clip(0) + (actual - upper).clip(0))
    width = (upper - lower).mean()
    expected = [len(TABLE), actual.between(lower, upper).mean(), width, width + penalties.mean()]
    assert evaluate_forecasts(TABLE).intervals.loc["ETS", 0.9].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table[::-1],
        lambda table: table.set_index(["unique_id", "ds", "cutoff"]),
        lambda table: table.astype({"ds": str, "cutoff": str}),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
@pytest.mark.slow
def test_row_order_and_library_do_not_matter(convert):
    options = {"by": "horizon", "baseline": "historical", "returns": False}
    expected = evaluate_forecasts(TABLE, **options)
    assert_results_equal(evaluate_forecasts(convert(TABLE), **options), expected)


def test_crossings_in_an_unsorted_table():
    table = TABLE.sample(frac=1, random_state=0)
    table["ETS-lo-90"] = table["ETS-lo-90"].mask(HORIZONS == 3, table["ETS-hi-90"] + 1)
    crossed = evaluate_forecasts(table, by="horizon").scores["crossed"]["ETS"][0.05]
    assert crossed.tolist() == [0, 0, (HORIZONS == 3).sum(), 0]


@pytest.mark.parametrize("series_count", [1, 5])
@pytest.mark.parametrize("has_integer_times", [False, True])
def test_a_file_equals_its_frame(tmp_path, series_count, has_integer_times):
    table = generate_cross_validation_table(step=4, series_count=series_count)
    if has_integer_times:
        table[["ds", "cutoff"]] = table[["ds", "cutoff"]].apply(
            lambda x: (x - pd.Timestamp("2020")).dt.days
        )
    table.to_csv(tmp_path / "cv.csv", index=False)
    assert_frame_equal(
        evaluate_forecasts(tmp_path / "cv.csv").scores, evaluate_forecasts(table).scores
    )


def test_a_horizon_column_equals_cutoffs():
    table = generate_cross_validation_table(step=1)
    with_column = table.assign(step=(table["ds"] - table["cutoff"]).dt.days).drop(columns="cutoff")
    assert_results_equal(
        evaluate_forecasts(with_column, horizon="step"), evaluate_forecasts(table), is_exact=False
    )


def test_cutoffs_of_a_single_horizon():
    table = generate_cross_validation_table(step=1)
    table = table[table["ds"] - table["cutoff"] == pd.Timedelta(days=4)]
    expected = evaluate_forecasts(table.drop(columns="cutoff"), horizon=4)
    assert_results_equal(evaluate_forecasts(table), expected)


def test_few_cutoffs_of_many_series_get_verdicts():
    table = generate_cross_validation_table(step=12, horizon=12, series_count=200, bar_count=25)
    table["Wide-lo-90"], table["Wide-hi-90"] = (
        table["ETS"] + 3 * (table[f"ETS-{side}-90"] - table["ETS"]) for side in ("lo", "hi")
    )
    result = evaluate_forecasts(table, relative=True)
    verdicts = result.scores["verdict"].groupby("model").agg(set)
    assert verdicts[["Narrow", "ETS", "Wide"]].tolist() == [
        {"breaking its promise"},
        {"on target"},
        {"needlessly padded"},
    ]
    assert result.ranking["standing"].tolist() == ["best", "untested", "untested", "untested"]


def test_the_steps_after_one_cutoff_of_one_series_are_dependent():
    table = generate_cross_validation_table(step=12, horizon=12, series_count=1, bar_count=2401)
    row = evaluate_forecasts(table).scores.loc["ETS", 0.05]
    independent_range = 2 * 1.96 * (0.05 * 0.95 / len(table)) ** 0.5
    assert row["coverage_high"] - row["coverage_low"] > 1.5 * independent_range


def test_few_cutoffs_of_identical_series_get_no_verdict():
    one = generate_cross_validation_table(step=12, horizon=12, series_count=1, bar_count=25)
    table = pd.concat([one.assign(unique_id=index) for index in range(200)])
    assert set(evaluate_forecasts(table).scores["verdict"]["ETS"]) == {"too few bars to judge"}


@pytest.mark.parametrize(("series_count", "bar_count"), [(30, 13), (5, 49), (1, 121)])
def test_windows_with_no_cutoff_column_need_a_horizon(series_count, bar_count):
    table = generate_cross_validation_table(12, 12, series_count, bar_count)
    shuffled = table.drop(columns="cutoff").sample(frac=1, random_state=0)
    result = evaluate_forecasts(shuffled)
    assert set(result.scores["verdict"]) == {"needs a horizon"}
    assert "add a cutoff or a horizon column" in repr(result)
    assert (result.recommended, result.ranking["tied_with_best"].sum()) == (None, 1)
    np.testing.assert_allclose(result.scores["loss"], evaluate_forecasts(table).scores["loss"])
    assert "needs a horizon" not in repr(evaluate_forecasts(shuffled, horizon=1))


@pytest.mark.parametrize("step", [1, 4, 30])
def test_a_wide_forecast_is_not_accused_of_look_ahead(step):
    table = generate_cross_validation_table(step, bar_count=100 * step)
    for name in ("ETS-lo-90", "ETS-hi-90"):
        table[name] += 2 * (table[name] - table["ETS"])
    assert evaluate_forecasts(table).diagnostics == []
    assert evaluate_forecasts(table[table["ds"] - table["cutoff"] == "1D"]).diagnostics == []


@pytest.mark.parametrize(("step", "bar_count"), [(1, 100), (4, 100), (4, 5)])
def test_look_ahead_with_several_horizons(step, bar_count):
    table = generate_cross_validation_table(step, series_count=30, bar_count=bar_count)
    assert evaluate_forecasts(table).diagnostics == []
    leak = table["y"] - table["ETS"]
    table = table.assign(**{x: table[x] + leak for x in ("ETS-lo-90", "ETS-hi-90")})
    diagnostics = evaluate_forecasts(table).diagnostics
    assert [(x.model, x.kind) for x in diagnostics] == [("ETS", "look_ahead")] * 2
    assert "end at the cutoff" in str(diagnostics[0])


@pytest.mark.parametrize("has_index", [False, True])
def test_autogluon_layout(has_index):
    table = TABLE[HORIZONS == 1][["unique_id", "ds", "y", "ETS", "ETS-lo-90"]]
    table.columns = ["item_id", "timestamp", "target", "mean", "0.05"]
    scores = evaluate_forecasts(
        table.set_index(["item_id", "timestamp"]) if has_index else table
    ).scores
    assert scores.index.tolist() == [("model", 0.05)]
    expected = mean_pinball_loss(table["target"], table["0.05"], alpha=0.05)
    assert scores["loss"].item() == pytest.approx(expected)


def test_scores_extend_scorecard():
    bars = BARS.assign(fixed=BARS.close.shift() - 2)
    result = evaluate_forecasts(bars, forecasts=BAND, baseline={0.05: "fixed"}, by="year")
    forecasts = {quantile: bars[name] for quantile, name in BAND.items()}
    table = scorecard(bars.close, forecasts, baseline={0.05: bars.fixed}, by=bars.index.year)
    expected = table.xs(0.05, level="quantile")
    np.testing.assert_allclose(result.scores.loc["model", 0.05][list(table)], expected)


def test_each_series_is_scored_as_if_alone():
    samples = {name: load_sample(name)[-600:] for name in ("ibm", "goog")}
    long_table = pd.concat(samples, names=["symbol"]).swaplevel().sort_index()
    scores = evaluate_forecasts(long_table, by="series", relative=True).scores
    for name, bars in samples.items():
        expected = evaluate_forecasts(bars, relative=True).scores
        names = list(scores.columns.difference(["coverage_p", "coverage_low", "coverage_high"]))
        assert_frame_equal(scores.xs(name, level="series")[names], expected[names])


def test_default_baseline_and_its_bar_count():
    bars = BARS.assign(early=BARS.close.shift(10) * 0.92)
    result = evaluate_forecasts(bars, forecasts={0.05: "early"}, horizon=10)
    baseline = (BARS.close * (1 + BARS.close.pct_change(10).rolling(250).quantile(0.05))).shift(10)
    np.testing.assert_allclose(result.get_baselines()[0.05], baseline)
    assert result.scores["skill_bars"].item() == baseline.count()
    assert f"on the {baseline.count():,} bars" in " ".join(result.verdicts["model", 0.05])


def test_a_model_can_be_the_baseline():
    scores = evaluate_forecasts(TABLE, baseline="Narrow").scores
    np.testing.assert_allclose(
        scores["skill"]["ETS"], 1 - scores["loss"]["ETS"] / scores["loss"]["Narrow"]
    )


def test_overlap_withholds_the_verdict_until_a_horizon_is_given():
    table = pd.DataFrame({"y": BARS.close.pct_change(10), "q01": -0.13})
    result = evaluate_forecasts(table)
    assert result.scores["verdict"].item() == "needs a horizon"
    assert result.scores.filter(like="_p").isna().all(axis=None)
    assert result.traffic_lights.empty
    assert "horizon=10" in str(result.diagnostics[0])
    assert evaluate_forecasts(table, horizon=10).diagnostics == []


def test_built_in_forecast_at_a_horizon():
    built_in = {0.05: "built-in"}
    result = evaluate_forecasts(BARS, forecasts=built_in, shortfalls=built_in, horizon=5)
    np.testing.assert_array_equal(
        result.get_forecasts("model"), forecast_quantiles(BARS, 0.05, horizon=5)
    )
    expected = forecast_quantiles(BARS, 0.05, horizon=5, ahead=True).iloc[-1].item()
    assert result.next_bar == {("model", 0.05): expected}
    assert result.shortfalls["bars"].item() == forecast_shortfall(BARS, 0.05, horizon=5).count()


def test_breaches_and_traffic_light():
    bars = BARS[:"2008"]
    result = evaluate_forecasts(bars, forecasts={0.01: "lower", 0.99: "upper"})
    breaches = result.breaches.set_index("quantile")
    assert breaches.loc[0.01, "time"].tolist() == bars.index[bars.close < bars.lower].tolist()
    np.testing.assert_allclose(
        breaches.loc[0.99, "excess"], (bars.close - bars.upper)[lambda x: x > 0]
    )
    excess = result.compute_cumulative_excess_breaches().iloc[-1]["model", 0.01]
    assert excess == pytest.approx((bars.close < bars.lower).sum() - 0.01 * (len(bars) - 1))


@pytest.mark.parametrize("breach_count", [4, 5, 9, 10])
def test_traffic_light_matches_arch(breach_count):
    returns = np.random.default_rng(0).permutation(np.where(np.arange(250) < breach_count, -2.0, 0))
    table = pd.DataFrame({"y": np.r_[-2.0, returns], "q01": -1})
    expected = arch.traffic_light(returns, np.ones(250), 0.01).zone
    assert evaluate_forecasts(table).traffic_lights.iloc[0, :2].tolist() == [breach_count, expected]


@pytest.mark.parametrize("sign", [-1, 1])
def test_shortfall_scores(sign):
    returns = np.random.default_rng(0).normal(0, 0.01, 4000)
    quantile, shortfall = 0.01 * norm.ppf(0.025), -0.01 * norm.pdf(norm.ppf(0.025)) / 0.025
    number = "025" if sign < 0 else "975"
    columns = {"y": returns, f"a_q{number}": quantile, f"a_es{number}": shortfall}
    columns |= {f"b_q{number}": quantile, f"b_es{number}": 1.05 * quantile}
    result = evaluate_forecasts(pd.DataFrame(columns) * -sign)
    scores = result.shortfalls
    excess = (returns <= quantile) * (returns - quantile) / (0.025 * shortfall)
    expected = np.mean(excess + quantile / shortfall + np.log(-shortfall) - 1)
    assert scores["fz0_loss"].iloc[0] == pytest.approx(expected)
    assert scores["verdict"].tolist() == ["on target", "breaking its promise"]
    ratio = returns[returns < quantile].mean() / shortfall
    assert scores["breach_loss_ratio"].iloc[0] == pytest.approx(ratio)
    assert f"{ratio:.2f} times the forecast shortfall" in result.verdicts[scores.index[0]][-1]


def test_positive_value_at_risk_needs_its_sign_changed():
    table = pd.DataFrame({"y": BARS.close.pct_change(), "q01": 0.02, "es01": 0.03})
    assert [x.kind for x in evaluate_forecasts(table).diagnostics] == ["sign", "shortfall"]
    assert "0.99" not in repr(evaluate_forecasts(table))
    result = evaluate_forecasts(table, negate=True)
    assert result.scores["verdict"].item() == "breaking its promise"
    assert result.diagnostics == []


def test_recalibration_adds_a_model():
    bars = BARS.assign(lower=0.99 * BARS.close.shift(), upper=1.01 * BARS.close.shift())
    result = evaluate_forecasts(bars, forecasts={"m": BAND}, recalibrate=True)
    expected = recalibrate_forecasts(bars.close, {q: bars[name] for q, name in BAND.items()})
    np.testing.assert_array_equal(result.get_forecasts("m recalibrated"), expected)
    assert result.ranking.index.tolist() == ["m recalibrated", "m"]


def test_segments_follow_the_local_clock():
    times = pd.date_range("2020-02-03", periods=24 * 90, freq="h", tz="America/New_York")
    times = times[(times.day_of_week == 4) & (times.hour >= 22)]
    table = pd.DataFrame({"y": np.arange(len(times)), "q50": 0}, times)
    segments = evaluate_forecasts(table, by=["weekday", "hour"]).scores.index.droplevel([0, 1])
    assert segments.tolist() == [("Fri", 22), ("Fri", 23)]


def test_volatility_segments_use_earlier_bars_only():
    def count_bars(bars):
        result = evaluate_forecasts(bars, forecasts=BAND, by="volatility", end="2006-12-01")
        return result.scores["bars"].tolist()

    def multiply_closes(start):
        return BARS.assign(close=BARS.close.mask(BARS.index >= start, BARS.close * 1.17))

    assert count_bars(multiply_closes("2006-12-01")) == count_bars(BARS)
    assert count_bars(multiply_closes("2006-11-30")) != count_bars(BARS)


def generate_split_bars():
    """Return `BARS` as traded before a 2-for-1 split, with an adjusted close at half their size."""
    factors = np.where(BARS.index < "2006-03", 4, 2)
    return BARS.mul(factors, axis=0).assign(**{"Adj Close": BARS.close})


def test_the_built_in_forecast_is_scored_on_adjusted_prices():
    bars = generate_split_bars().drop(columns=["lower", "upper"])
    result, expected = evaluate_forecasts(bars), evaluate_forecasts(load_sample("ibm"))
    assert_frame_equal(result.scores, expected.scores)
    assert result.next_bar == pytest.approx({key: 2 * x for key, x in expected.next_bar.items()})
    with pytest.warns(BtpinballWarning, match="looks like a split.*2006-03-01"):
        evaluate_forecasts(bars.drop(columns="Adj Close"))


def test_a_forecast_column_is_treated_as_analyze_loss_treats_it():
    bars = generate_split_bars()
    result = evaluate_forecasts(bars, forecasts={0.01: "lower"})
    losses = analyze_loss(bars, predicted="lower", quantiles=0.01, length=1, missing="skip").losses
    assert result.scores["loss"].item() == pytest.approx(losses.mean().item())
    assert result.scores["absent"].item() == 2
    early = evaluate_forecasts(bars, forecasts={0.01: "lower"}, end="2006-06")
    assert early.traffic_lights["missing_count"].item() == 0

    bars["lower"] = bars["adj_lower"] = BARS.lower
    result = evaluate_forecasts(bars, forecasts={"a": {0.05: "lower"}, "b": {0.05: "adj_lower"}})
    assert [(x.model, x.kind) for x in result.diagnostics] == [("a", "adjustment")]


def test_a_further_column_as_the_actual_is_adjusted_if_it_is_declared():
    bars = generate_split_bars().assign(vwap=lambda x: x.close)
    result = evaluate_forecasts(bars, actual="vwap", forecasts=BAND, price_columns=["vwap"])
    assert_frame_equal(result.scores, evaluate_forecasts(bars, forecasts=BAND).scores)


@pytest.mark.parametrize(("lag", "horizon"), [(1, None), (3, None), (0, 3)])
def test_a_forecast_that_spans_a_split_is_left_out_unless_its_origin_is_known(lag, horizon):
    bars, bar_count = generate_split_bars(), lag or horizon
    bars["floor"] = 0.98 * bars.close.shift(bar_count - lag)
    result = evaluate_forecasts(bars, forecasts={0.05: "floor"}, lag=lag, horizon=horizon)
    errors = (BARS.close - 0.98 * BARS.close.shift(bar_count)).dropna()
    errors = errors.drop(errors["2006-03":].index[: bar_count - lag])
    assert result.scores["bars"].item() == len(errors)
    expected = np.maximum(0.05 * errors, -0.95 * errors).mean()
    assert result.scores["loss"].item() == pytest.approx(expected)


def test_the_values_never_decide_that_the_actual_is_a_level():
    table = BARS[["close", "lower"]].set_axis(["y", "q05"], axis="columns")
    result = evaluate_forecasts(table)
    assert result.baseline_labels == {}
    assert "returns=False" in result.summary[-1]
    for options in [
        {"baseline": "historical"},
        {"by": "volatility"},
        {"forecasts": {0.05: "built-in"}},
    ]:
        with pytest.raises(BtpinballError, match="returns=False"):
            evaluate_forecasts(table, **options)
    for returns, expected in [
        (True, table.y.rolling(250).quantile(0.05).shift()),
        (False, (table.y + table.y.diff().rolling(250).quantile(0.05)).shift()),
    ]:
        np.testing.assert_allclose(
            evaluate_forecasts(table, returns=returns).get_baselines()[0.05], expected
        )


def test_other_units_are_diagnosed_and_a_poor_forecast_is_not():
    returns = BARS.close.pct_change()
    for actual, forecast, kinds in [
        (returns, -2.5, ["units"]),
        (BARS.close, -0.025, ["units"]),
        (returns, -0.2, []),
        (BARS.close, BARS.lower / 3, []),
        (BARS.close, BARS.upper * 2, []),
    ]:
        result = evaluate_forecasts(pd.DataFrame({"y": actual, "q05": forecast}), horizon=1)
        assert [x.kind for x in result.diagnostics] == kinds


def test_traffic_light_has_the_worst_window_and_counts_missing_forecasts():
    table = pd.DataFrame({"y": 0.0, "q01": -1.0}, pd.date_range("2020", periods=1000))
    table.iloc[300:420:10, 0] = table.iloc[900, 0] = -2
    table.iloc[:20, 1] = table.iloc[950:954, 1] = np.nan
    row = evaluate_forecasts(table).traffic_lights.iloc[0]
    assert row.tolist() == [1, "yellow", 4, 12, "red", table.index[410]]


def test_ties_count_either_way():
    demand = np.random.default_rng(0).poisson(0.03, 1000)
    result = evaluate_forecasts(pd.DataFrame({"y": demand, "q05": 0, "q95": 0}))
    assert result.diagnostics == []
    assert set(result.scores["verdict"]) == {"on target"}
    assert result.scores["coverage_inclusive"].tolist() == [np.mean(demand <= 0)] * 2
    assert f"at or below it on {np.mean(demand <= 0):.1%}" in result.verdicts["model", 0.95][1]


def test_ties_give_no_test_of_clustering():
    means = np.tile([0.01] * 12 + [3] * 12, 100)
    table = pd.DataFrame(
        {"y": np.random.default_rng(0).poisson(means), "q90": np.where(means > 1, 5, 0)}
    )
    assert evaluate_forecasts(table).scores[["cluster_p", "christoffersen_p"]].isna().all(axis=None)


def test_swapped_quantiles_are_not_taken_for_a_positive_value_at_risk():
    table = pd.DataFrame({"y": BARS.close.pct_change(), "q05": 0.025, "q95": -0.025})
    assert {x.kind for x in evaluate_forecasts(table).diagnostics} == {"side"}


def test_a_horizon_column_beside_cutoffs_is_reported_as_it_is():
    table = generate_cross_validation_table(step=4, series_count=1, bar_count=1100)
    table = table.assign(horizon=(table["ds"] - table["cutoff"]).dt.days).query("horizon == 4")
    result = evaluate_forecasts(table, forecasts={0.01: "ETS-lo-90"})
    assert (result.horizon, set(result.observations["horizon"])) == (4, {4})
    assert result.traffic_lights.empty


def test_wide_and_long_prices_are_read_as_for_a_backtest():
    samples = {name: load_sample(name)[-300:] for name in ("goog", "ibm")}
    expected = evaluate_forecasts(pd.concat(samples, names=["symbol"])).scores
    assert_frame_equal(
        evaluate_forecasts(pd.concat(samples, axis="columns", sort=True)).scores, expected
    )
    renamed = pd.concat(samples, names=["ticker"]).reset_index().rename(columns={"close": "Bid"})
    result = evaluate_forecasts(renamed, columns={"close": "Bid"}, by="ticker")
    assert_frame_equal(result.overall, expected)


def test_a_zero_price_is_missing():
    bars = BARS.copy()
    bars.iloc[400, :4] = 0
    with pytest.warns(BtpinballWarning, match="zero price"):
        assert set(evaluate_forecasts(bars, forecasts=BAND).scores["absent"]) == {2}


def test_a_traded_price_as_the_forecast_of_the_adjusted_close_is_adjusted():
    result = evaluate_forecasts(generate_split_bars(), actual="Adj Close", forecasts={0.5: "open"})
    assert result.scores["loss"].item() == pytest.approx((BARS.close - BARS.open).abs().mean() / 2)


def test_rows_with_no_label_count_as_a_segment():
    bars = BARS.assign(era=np.where(BARS.index.year < 2003, None, "late"))
    result = evaluate_forecasts(bars, forecasts={0.05: "lower"}, by="era")
    assert "breaking its promise for era (none)," in result.summary[1]


def test_a_very_short_series_leaves_the_others_their_baseline():
    table = pd.concat({"long": BARS, "short": BARS[:2]}, names=["symbol"])
    scores = [evaluate_forecasts(x, forecasts=BAND).scores["skill"] for x in (table, BARS)]
    np.testing.assert_allclose(*scores)


def test_a_later_write_to_the_frame_changes_no_result():
    bars = BARS.copy()
    result = evaluate_forecasts(bars, forecasts=BAND)
    bars.loc[:, "lower"] = 1e6
    assert len(result.breaches) == result.scores["breach_count"].sum()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.drop(columns="unique_id"), {}, "several rows.*series="),
        (TABLE.drop(columns="cutoff"), {}, "several rows"),
        (TABLE.assign(cutoff=TABLE["ds"]), {}, "must be earlier"),
        (TABLE.assign(cutoff=1), {}, "cannot compare"),
        (TABLE.drop(columns="y"), {}, "no actual values.*actual="),
        (TABLE.assign(unique_id=None), {}, "has no series"),
        (TABLE[:0], {}, "no rows"),
        (TABLE[["unique_id", "ds", "cutoff", "y"]], {}, "forecasts="),
        (TABLE, {"horizon": 4}, "omit horizon"),
        (TABLE, {"forecast": {}}, "forecast"),
        (TABLE, {"forecasts": {}}, "one or more quantiles"),
        (TABLE, {"start": "1990", "end": "1991"}, "no bars between"),
        (pd.DataFrame({"y": [1, 2], "q05": 0}), {"by": "year"}, "needs timestamps"),
        (pd.DataFrame({"y": [1, 2], "q05": 0, "p05": 0}), {}, "both read as quantile 0.05"),
    ],
)
def test_invalid_input(table, options, message):
    with pytest.raises(BtpinballError, match=message):
        evaluate_forecasts(table, **options)


@pytest.mark.parametrize(
    "options", [{"returns": 1}, {"forecasts": ["ETS"]}, {"by": 1}, {"relative": 1}, {"lag": "1"}]
)
def test_wrong_argument_types(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        evaluate_forecasts(**{"table": TABLE} | options)
