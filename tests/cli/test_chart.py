import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from btpinball import analyze_loss, load_sample
from support import assert_close, compute_reference_loss, generate_bars


def parse_csv(result):
    return pd.read_csv(io.StringIO(result.out), index_col=0)


def test_the_csv_and_the_text_show_the_analysis(run_command):
    result = run_command("chart --csv - --length 10 --quantile 0.9 --quantile 0.1 --history 50")
    table = parse_csv(result)
    expected = analyze_loss(load_sample(), length=10, quantiles=[0.9, 0.1], history=50)
    assert_close(table[["loss_0.9", "loss_0.1"]], expected.losses)
    assert_close(table[["rank_0.9", "rank_0.1"]], expected.ranks)
    assert_close(table[["lower", "median", "upper"]], expected.band)
    assert f"relative loss ranks {table['rank_0.1'].iloc[-1]:.0%} among its last 50" in result.err
    rows = [line.split() for line in result.err.splitlines() if line.startswith("2013")]
    assert [row[0] for row in rows] == list(expected.contributions.index[:5].strftime("%F"))
    assert f"{expected.contributions['share'].iloc[0]:.0%}" in rows[0]
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "2.781, which is ordinary: the relative loss ranks 20%"),
        ("--relative", "0.35%, which is ordinary: it ranks 20%"),
        ("--absolute-rank", "2.781, which is ordinary: it ranks 53%"),
    ],
)
def test_the_ranked_loss_is_named(run_command, options, expected):
    assert expected in run_command(f"chart --csv - {options}").err


def test_a_date_range_limits_the_rows_and_the_reading(run_command):
    result = run_command("chart --csv - --from 2008-10 --to 2008-10")
    assert parse_csv(result).equals(parse_csv(run_command("chart --csv -"))["2008-10":"2008-11"])
    assert "On 2008-10-31" in result.err


def test_csv_replaces_only_its_own_output_unless_forced(run_command, run_failing_command):
    generate_bars().to_csv("prices.csv")
    for file in ("", "goog"):
        assert "--force" in run_failing_command(f"chart {file} --csv prices.csv")
    assert len(pd.read_csv("prices.csv")) == 120
    run_command("chart --csv prices.csv --force")
    run_command("chart ibm --csv prices.csv")
    assert len(pd.read_csv("prices.csv")) == 3270


def test_json_and_export_have_the_outcomes(run_command):
    expected = analyze_loss(load_sample("ibm"))
    assert json.loads(run_command("chart ibm --json --export .").out)["summary"] == expected.summary
    assert_close(pd.read_csv("outcomes.csv")["volatility"], expected.outcomes["volatility"])
    assert sorted(path.name for path in Path().iterdir()) == ["loss.csv", "outcomes.csv"]


@pytest.mark.slow
def test_the_default_chart_path_overwrites_nothing(run_command, figures):
    Path("goog-chart.png").write_text("original")
    assert "Wrote goog-chart-2.png" in run_command("chart").out
    assert Path("goog-chart.png").read_text() == "original"


def test_closes_alone_need_a_forecast(run_failing_command):
    generate_bars()[["close"]].to_csv("closes.csv")
    assert "--predicted" in run_failing_command("chart closes.csv")


def test_one_symbol_of_several_is_selected(run_command, run_failing_command):
    frames = {"AAA": generate_bars(), "BBB": generate_bars(seed=1)}
    pd.concat(frames, names=["ticker"]).to_csv("long.csv")
    assert "--symbol" in run_failing_command("chart long.csv")
    table = parse_csv(run_command("chart long.csv --symbol BBB --csv -"))
    assert_close(table.loss, compute_reference_loss(frames["BBB"].close, frames["BBB"].open))


@pytest.mark.slow
def test_a_spike_reads_as_unusually_high(run_command, figures):
    bars = generate_bars(60)
    bars.iloc[-1, 3] += 30
    bars.to_csv("bars.csv")
    assert "unusually high" in run_command("chart bars.csv --relative").out
    _, loss, rank = figures[0].axes
    assert "%" in loss.get_ylabel()
    assert "rank" in rank.get_ylabel()


def test_missing_values_are_skipped_unless_read_as_zero(run_command):
    bars = generate_bars()
    bars["model"] = bars.close.shift(5)
    bars.loc[bars.index[50], "model"] = np.nan
    bars[["close", "model"]].to_csv("bars.csv")
    for options, missing in [("", "skip"), ("--missing zero", "zero")]:
        result = run_command(f"chart bars.csv --predicted MODEL --csv - {options}")
        expected = compute_reference_loss(bars.close[5:], bars.model[5:], missing=missing)
        assert_close(parse_csv(result).loss[5:], expected)
        assert ("read as zero" in result.err) == (missing == "zero")


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]
)
@pytest.mark.slow
def test_formats_and_names_stay_text(run_command, suffix, start):
    name = "=cmd [red]$\\x^$\x1b[0m"
    bars = generate_bars(60)
    bars.assign(**{name: bars.open}).to_csv("$a_$^$.csv")
    result = run_command(f"chart $a_$^$.csv --out c.{suffix} --csv c.csv --predicted", name)
    assert Path(f"c.{suffix}").read_bytes().startswith(start)
    assert "=cmd [red]$\\x^$" in result.out
    assert "\x1b" not in result.out
    assert pd.read_csv("c.csv").columns[2].startswith("'=cmd")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--predicted model", "'open', 'high', 'low', 'close', 'volume'"),
        ("--history 250", "at least 264 bars, and there are 120"),
        ("--length 200", "at least 210 bars"),
        ("--history 0", "history must be a positive"),
        ("--csv bars.csv", "is the input file"),
        ("--csv link.csv", "is the input file"),
        ("--csv .", "directory"),
        ("--csv c.png --out c.png", "its own file"),
        ("--csv - --json", "both print to stdout"),
        ("--show", "no display"),
    ],
)
def test_invalid_options_are_refused(run_failing_command, options, expected, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.get_backend", lambda: "agg")
    generate_bars().to_csv("bars.csv")
    os.link("bars.csv", "link.csv")
    assert expected in run_failing_command(f"chart bars.csv {options}")
    assert len(pd.read_csv("bars.csv")) == 120


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError("disk full"), 2), (KeyboardInterrupt, 130)]
)
@pytest.mark.slow
def test_a_failed_write_leaves_what_was_there(run_command, monkeypatch, failure, status):
    def write_partially(figure, path, **_):
        path.write_text("half")
        raise failure

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", write_partially)
    Path("c.png").write_text("old")
    run_command("chart --out c.png", status=status)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("c.png", "old")]
