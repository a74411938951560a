import json

import numpy as np
import pandas as pd
import pytest

from btpinball import forecast_quantiles, load_sample, scorecard

Z = 1.6449


@pytest.fixture
def bars(run_command):
    """A random walk whose true quantiles are known, in a file with good and bad forecasts of it."""
    rng = np.random.default_rng(3)
    volatile = np.arange(4_000) // 100 % 2 == 1
    sigma = np.where(volatile, 0.02, 0.005)
    close = pd.Series(100 * np.cumprod(1 + sigma * rng.normal(size=4_000)))
    previous = close.shift()
    columns = {
        "close": close,
        "ret": close / previous - 1,
        "true": previous * (1 - Z * sigma),
        "upper": previous * (1 + Z * sigma),
        "padded": previous * (1 - 3 * sigma),
        "tight": previous * (1 + 0.5 * sigma),
        "constant": previous * 0.975,
        "leaked": close * (1 - Z * sigma),
        "var": -Z * sigma,
        "loss": Z * sigma,
        "shortfall": previous * (1 - 2.063 * sigma),
        "percent": -Z * sigma * 100,
        "ret_percent": (close / previous - 1) * 100,
        "cheap": close / close.median() / 20,
    }
    frame = pd.DataFrame(columns).set_axis(pd.bdate_range("2000", periods=4_000, name="date"))
    frame.assign(regime=np.where(volatile, "[red]volatile", "calm")).to_csv("bars.csv")
    return frame


@pytest.fixture
def run_score_command(run_command, bars):
    return lambda options: json.loads(run_command(f"score bars.csv --json {options}").out)[
        "forecasts"
    ]


def test_json_has_the_columns_of_scorecard(run_score_command, bars):
    (entry,) = run_score_command("--forecast TRUE=0.05 --baseline constant=0.05")
    expected = scorecard(bars.close, {0.05: bars["true"]}, baseline={0.05: bars.constant}).iloc[0]
    assert {name: entry[name] for name in expected.index} == pytest.approx(dict(expected))


@pytest.mark.parametrize(
    ("forecast", "standing", "phrases"),
    [
        ("true=0.05", "on target", ["no clustering", "beats the baseline"]),
        ("upper=0.95", "on target", ["was above it", "5% promised"]),
        ("padded=0.05", "needlessly padded", ["loses to the baseline"]),
        ("upper=0.8", "needlessly padded", []),
        ("tight=0.95", "breaking its promise", []),
        ("tight=0.5", "breaking its promise", []),
        ("true=0.001", "breaking its promise", []),
        ("constant=0.05", "on target", ["breaches cluster"]),
        ("true=0.05 --baseline true=0.05", "on target", ["cannot be told"]),
        ("upper=0.6 --forecast tight=0.7", "needlessly padded", ["crosses another"]),
    ],
)
@pytest.mark.slow
def test_verdicts(run_score_command, forecast, standing, phrases):
    entry = run_score_command(f"--forecast {forecast}")[0]
    assert (entry["standing"], entry["mistakes"]) == (standing, [])
    assert all(phrase in " ".join(entry["verdict"]) for phrase in phrases)


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ("--forecast leaked=0.05", "--lag 1 fixes it"),
        ("--forecast leaked=0.05 --lag 1", None),
        ("--forecast var=0.05", "other units"),
        ("--forecast var=0.05 --actual ret", None),
        ("--forecast true=0.05 --actual ret", "other units"),
        ("--forecast loss=0.05 --actual ret", "which --negate does"),
        ("--forecast loss=0.05 --actual ret --negate", None),
        ("--forecast percent=0.05 --actual ret", "other units"),
        ("--forecast true=0.05 --baseline leaked=0.05", "--baseline-lag 1 fixes it"),
        ("--forecast true=0.05 --baseline leaked=0.05 --baseline-lag 1", None),
    ],
)
@pytest.mark.slow
def test_diagnostics_name_flags(run_score_command, options, phrases):
    mistakes = run_score_command(options)[0]["mistakes"]
    assert [phrases in mistake for mistake in mistakes] == ([True] if phrases else [])


@pytest.mark.parametrize("sample", ["goog", "ibm"])
@pytest.mark.slow
def test_look_ahead_is_detected_on_real_prices(run_command, sample):
    bars = load_sample(sample)
    window = bars.close.rolling(20)
    bars.assign(band=window.mean() - Z * window.std(), causal=bars.open * 0.98).to_csv("real.csv")
    assert "--lag 1" in run_command("score real.csv --forecast band=0.05").out
    assert "--lag 1" not in run_command("score real.csv --forecast band=0.05 --lag 1").out
    assert "--lag 1" not in run_command("score real.csv --forecast causal=0.05").out


def test_miscalibrated_segments_are_named(run_command, bars):
    result = run_command("score bars.csv --forecast constant=0.05 --by regime")
    assert result.get_row("[red]volatile")[:3] == ["breaking", "its", "promise"]
    assert result.get_row("calm")[:2] == ["needlessly", "padded"]


@pytest.mark.parametrize(
    ("by", "first", "count"),
    [("year", "2000", 16), ("weekday", "Mon", 5), ("hour", "0", 1), ("volatility", "low", 4)],
)
@pytest.mark.slow
def test_derived_segment_keys(run_score_command, by, first, count):
    (entry,) = run_score_command(f"--forecast true=0.05 --by {by}")
    assert (entry["segments"][0]["segment"], len(entry["segments"])) == (first, count)
    assert sum(segment["bars"] for segment in entry["segments"]) == entry["bars"]


@pytest.mark.slow
def test_chart_and_tables_are_written_for_a_date_range(run_command, bars, figures):
    options = "--forecast true=0.05 --from 2003 --to 2004 --out s.png --export tables"
    assert "2003-01-01 to 2004-12-31" in run_command(f"score bars.csv {options}").out
    selected = bars["2003":"2004"]
    assert len(figures) == 1
    assert pd.read_csv("tables/scores.csv")["bars"].item() == len(selected)
    breach_times = pd.read_csv("tables/breaches.csv", parse_dates=["time"])["time"]
    assert breach_times.tolist() == selected.index[selected.close < selected["true"]].tolist()


@pytest.mark.parametrize(
    ("forecasts", "expected"),
    [
        ("true=0.05 tight=0.05", ["true", "tight"]),
        ("true=0.05 tight=0.05 upper=0.95", ["true/upper", "true/upper", "tight"]),
        ("true=0.05:a tight=0.05:b upper=0.95:b", ["a", "b", "b"]),
        ("built-in=0.05 built-in=0.95", ["built-in", "built-in"]),
    ],
)
@pytest.mark.slow
def test_columns_are_grouped_into_models(run_score_command, forecasts, expected):
    entries = run_score_command(" ".join(f"--forecast {x}" for x in forecasts.split()))
    assert [entry["model"] for entry in entries] == expected


def test_shortfall_and_traffic_light_are_printed(run_command, bars):
    options = "--forecast true=0.05:a --forecast constant=0.01:b --shortfall shortfall=0.05"
    report = json.loads(run_command(f"score bars.csv {options} --json").out)
    (light,), (shortfall,) = report["traffic_lights"], report["shortfalls"]
    breach_count = (bars.close < bars.constant)[-250:].sum()
    assert (light["model"], light["breach_count"], light["zone"]) == ("b", breach_count, "yellow")
    assert (shortfall["model"], shortfall["verdict"]) == ("a", "on target")
    assert "yellow" in run_command(f"score bars.csv {options}").out


@pytest.mark.slow
def test_overlap_names_the_option(run_command, bars):
    bars.assign(early=bars.close.shift(10) * 0.93).to_csv("early.csv")
    output = run_command("score early.csv --forecast early=0.05").out
    assert "--horizon 10" in output
    assert "Needs a horizon" in output
    output = run_command("score early.csv --forecast early=0.05 --horizon 10").out
    assert "10 bars ahead" in output
    assert "--horizon" not in output


@pytest.fixture
def cross_validation_table(run_command):
    moves = np.random.default_rng(0).normal(size=(300, 30))
    table = pd.DataFrame({"unique_id": np.arange(300).repeat(30).astype(str), "y": moves.ravel()})
    table["ds"] = np.tile(pd.date_range("2020", periods=30), 300)
    table["cutoff"] = table["ds"] - pd.Timedelta(days=1)
    for model, width in [("Narrow", 0.5), ("ETS", 1), ("Wide", 2)]:
        for level, z in [(50, 0.6745), (80, 1.2816), (90, Z)]:
            table[f"{model}-lo-{level}"], table[f"{model}-hi-{level}"] = -width * z, width * z
    return table


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.slow
def test_cross_validation_file_needs_no_options(run_command, cross_validation_table, suffix):
    getattr(cross_validation_table, f"to_{suffix}")(f"cv.{suffix}", index=False)
    report = json.loads(run_command(f"score cv.{suffix} --json").out)
    assert (report["actual"], len(report["forecasts"]), len(report["intervals"])) == ("y", 18, 9)
    assert [row["tied_with_best"] for row in report["ranking"]] == [True, False, False]
    assert report["ranking"][0]["model"] == "ETS"
    report = json.loads(run_command(f"score cv.{suffix} --json --symbol 7").out)
    assert report["forecasts"][0]["bars"] == 30


@pytest.mark.slow
def test_summary_of_300_segments_is_short_and_names_the_best_model_first(
    run_command, cross_validation_table
):
    cross_validation_table.to_parquet("cv.parquet")
    lines = run_command("score cv.parquet --by series").out.splitlines()
    assert "ETS" in next(line for line in lines[2:] if line)
    assert len(lines) <= 100


def test_prices_of_several_symbols_are_series(run_command):
    samples = {name: load_sample(name)[-300:] for name in ("ibm", "goog")}
    pd.concat(samples, names=["symbol"]).to_csv("long.csv")
    report = json.loads(run_command("score long.csv --by series --json").out)
    single = json.loads(run_command("score long.csv --symbol goog --json").out)
    loss = report["forecasts"][0]["segments"][0]["loss"]
    assert loss == pytest.approx(single["forecasts"][0]["loss"])


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ("--forecast true", "COLUMN=QUANTILE"),
        ("--forecast true=5", "did you mean 0.05"),
        ("--forecast nope=0.05", "'padded', 'tight'"),
        ("--forecast regime=0.05", "holds text"),
        ("--forecast true=0.05:a --forecast tight=0.05:a", "twice"),
        ("--forecast true=0.05 --forecast true=0.05", "twice"),
        ("--forecast true=0.05 --baseline other", "choose from true, historical"),
        ("--forecast true=0.05 --shortfall padded=0.01", "add it to --forecast"),
        ("--forecast true=0.05 --horizon 0", "horizon"),
        ("--forecast true=0.05 --horizon ret", "whole bars"),
        ("--forecast true=0.05 --baseline upper=0.95", "quantile 0.95"),
        ("--forecast true=0.05 --baseline-lag 1", "name one with --baseline"),
        ("--forecast true=0.05 --lag -1", "--lag must be"),
        ("--forecast true=0.05 --lag 99999999999", "nothing is left"),
        ("--forecast true=0.05 --by month", "volatility, horizon, series or a column"),
        ("--forecast true=0.05 --by ret", "200 at most"),
    ],
)
@pytest.mark.slow
def test_invalid_options(run_failing_command, bars, options, phrases):
    assert phrases in run_failing_command(f"score bars.csv {options}")


def test_with_no_forecast_the_built_in_one_is_scored(run_command, run_failing_command):
    bars = load_sample()
    bars[:-1].to_csv("early.csv")
    band = forecast_quantiles(bars, [0.05, 0.95])
    entry = json.loads(run_command("score early.csv --json").out)["forecasts"]
    assert [x["loss"] for x in entry] == pytest.approx(
        scorecard(bars.close[:-1], band[:-1]).loss.tolist()
    )
    assert [x["next_bar"] for x in entry] == band.iloc[-1].tolist()
    expected = (
        f"after 2013-02-28 is forecast to be below {band.iloc[-1, 0]:.2f} with probability 5%"
    )
    assert expected in run_command("score early.csv").out
    bars[:21].to_csv("short.csv")
    assert "at least 22 bars" in run_failing_command("score short.csv")
    assert "--forecast" in run_failing_command("score --lag 1")


def test_a_lag_moves_the_forecast_and_not_the_baseline(run_score_command, bars):
    (entry,) = run_score_command("--forecast leaked=0.05 --lag 1 --baseline constant=0.05")
    expected = scorecard(bars.close, {0.05: bars.leaked.shift()}, baseline={0.05: bars.constant})
    assert (entry["forecast"], entry["baseline"]) == ("leaked(-1)", "constant")
    assert entry["skill"] == pytest.approx(expected.skill.item())


@pytest.mark.parametrize("tick", [0, 1e5])
def test_one_bad_tick_leaves_the_baseline_a_quantile_of_returns(run_command, tick):
    bars = load_sample()[-300:][["close"]]
    returns = bars.close.pct_change()
    bars["historical"] = bars.close.shift() * (1 + returns.rolling(75).quantile(0.05).shift())
    bars.iloc[-1, 0] = tick
    bars.to_csv("bars.csv")
    (entry,) = json.loads(run_command("score bars.csv --forecast historical=0.05 --json").out)[
        "forecasts"
    ]
    assert entry["skill"] == pytest.approx(0, abs=1e-9)


def test_a_true_median_of_coarse_ticks_is_on_target(run_command):
    moves = np.random.default_rng(0).choice([-1, 0, 0, 1], 1_000)
    close = pd.Series(500 + moves.cumsum(), pd.bdate_range("2000", periods=1_000, name="date"))
    pd.DataFrame({"close": close, "last": close.shift(), "over": close.shift() + 0.5}).to_csv(
        "t.csv"
    )
    out = run_command("score t.csv --forecast last=0.5").out
    assert "On target" in out
    assert f"equalled the actual on {np.mean(moves[1:] == 0):.1%}" in out
    assert "Breaking" in run_command("score t.csv --forecast over=0.5").out


def test_a_few_bars_are_not_called_on_target(run_command, bars):
    bars[:40].to_csv("few.csv")
    assert "Too few bars to judge:" in run_command("score few.csv --forecast true=0.05").out


def test_returns_with_no_close_keep_their_name_and_may_be_percentages(run_command, bars):
    (bars[["ret", "var"]][1:] * 100).map("{:.4f}%".format).to_csv("returns.csv")
    entry = json.loads(run_command("score returns.csv --actual RET --forecast var=0.05 --json").out)
    assert (entry["actual"], entry["forecasts"][0]["standing"]) == ("ret", "on target")
