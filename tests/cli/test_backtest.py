import html
import json
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import CalmTrend, load_sample, run_backtest
from btpinball.cli.strategy import SAMPLE_STRATEGIES
from support import generate_bars, run_strategy

SHORT_WINDOWS = "--param history=20 --param trend=10"
STRATEGY_CODE = """
import backtrader as bt

class Mine(bt.Strategy):
    params = (("size", 10), ("label", "007"), ("limit", None))

    def nextstart(self):
        print("started")
        for feed in self.datas:
            self.buy(feed, size=self.p.size)
"""


@pytest.mark.slow
def test_table_equals_backtraders_analyzers(run_command):
    def prepare(cerebro):
        cerebro.broker.setcash(50_000)
        cerebro.broker.setcommission(0.002)
        for name in ("DrawDown", "TradeAnalyzer", "TimeReturn"):
            cerebro.addanalyzer(getattr(bt.analyzers, name))

    bars = load_sample()[:"2008"]
    finished = run_strategy(CalmTrend, bars, length=10, quantile=0.7, prepare=prepare)
    drawdown, trades, returns = (analyzer.get_analysis() for analyzer in finished.analyzers)
    returns = pd.Series(returns)[260:]
    bars_per_year = len(returns) / ((bars.index[-1] - bars.index[259]).days / 365.25)
    result = run_command(
        "backtest --length 10 --quantile 0.7 --cash 50000 --commission 0.002 --to 2008"
    )
    assert set(result.get_row("CalmTrend")) >= {
        f"{finished.broker.getvalue() / 50_000 - 1:+.1%}",
        f"{drawdown.max.drawdown:.1f}%",
        f"{returns.mean() / returns.std() * bars_per_year**0.5:.2f}",
        str(trades.total.total),
    }
    expected = bars.close.iloc[-1] / (bars.open.iloc[260] * 1.002) - 1
    assert result.get_row("buy and hold")[0] == f"{expected:+.1%}"
    assert Path("goog-calm-trend.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", SAMPLE_STRATEGIES)
@pytest.mark.slow
def test_every_sample_strategy_runs_on_one_year_and_is_in_the_help(run_command, figures, name):
    result = run_command(f"backtest ibm --from 2009 --to 2009 --strategy {name}")
    assert "252 bars, 2009-01-02 to 2009-12-31" in result.out
    assert result.get_row("buy and hold")[0] == "+51.3%"
    assert result.get_row("without the loss signal")[-1] != "0%"
    assert name in "".join(run_command("backtest --help").out.split())


def test_zero_trades_and_a_default_name_that_overwrites_nothing(run_command, figures):
    Path("goog-calm-trend.png").write_text("mine")
    result = run_command(f"backtest --to 2004 {SHORT_WINDOWS} --param calm=0")
    assert result.get_row("CalmTrend") == ["0.0%", "0.0%", "-", "-", "0", "0%", "0"]
    assert "goog-calm-trend-2.png" in result.out
    assert Path("goog-calm-trend.png").read_text() == "mine"


def test_orders_below_one_unit_are_reported_with_the_flags_that_fix_them(run_command, figures):
    line = f"backtest --to 2004 {SHORT_WINDOWS} --cash 10"
    notes = run_command(line).err
    assert all(x in notes for x in ["less than one unit", "--cash", "--param fractional=True"])
    assert "one unit" not in run_command(f"{line} --param fractional=True").err


@pytest.mark.slow
def test_each_warning_is_once_on_stderr_and_once_on_the_page(run_command):
    result = run_command(f"backtest --to 2004 {SHORT_WINDOWS} --cash 10 --out page.html")
    notes = [line.removeprefix("note: ") for line in result.err.splitlines()]
    page = html.unescape(Path("page.html").read_text("utf-8"))
    assert notes
    assert [page.count(note) for note in notes] == [1] * len(notes)
    assert page.count("<b>Note:</b>") == len(notes)
    assert "Note:" not in result.out


@pytest.mark.slow
def test_risk_budget_reports_breaches_beside_a_fixed_exposure(run_command, figures):
    line = "backtest --to 2007 --strategy risk-budget --param budget=0.02"
    result, rows = run_command(line), json.loads(run_command(f"{line} --json").out)["comparison"]
    assert rows[2]["run"] == "fixed exposure"
    for row in (rows[0], rows[2]):
        assert f"{row['breach_share']:.1%}" in result.get_row(row["run"])
    assert "lost over 2% of the equity" in result.out


@pytest.mark.slow
def test_json_export_and_page_have_the_functions_result(run_command):
    expected = run_backtest(CalmTrend, load_sample("ibm"), end="2002")
    result = run_command("backtest ibm --to 2002 --json --export a/b --out page.html")
    report = json.loads(result.out)
    assert {x: report["metrics"][x] for x in expected.metrics.index} == expected.metrics.to_dict()
    assert [row["run"] for row in report["comparison"]] == list(expected.comparison.index)
    assert (report["symbols"], report["params"]["trend"]) == (["ibm"], 100)
    assert len(report["trades"]) == len(pd.read_csv("a/b/trades.csv")) == len(expected.trades)
    np.testing.assert_allclose(pd.read_csv("a/b/equity.csv", index_col=0), expected.equity_curves)
    assert "CalmTrend" in Path("page.html").read_text()
    assert sorted(path.name for path in Path().iterdir()) == ["a", "page.html"]


@pytest.mark.slow
def test_export_replaces_only_files_with_its_header_unless_forced(run_command):
    line = f"backtest --to 2004 {SHORT_WINDOWS} --json --export ."
    run_command(line)
    run_command(line)
    Path("trades.csv").write_text("note\nmine\n")
    assert "--force" in run_command(line, status=2).err
    assert Path("trades.csv").read_text() == "note\nmine\n"
    run_command(f"{line} --force")
    assert "mine" not in Path("trades.csv").read_text()
    load_sample().to_csv("equity.csv")
    for arguments in ("equity.csv", "--benchmark equity.csv"):
        error = run_command(f"{line} --force {arguments}", status=2).err
        assert "is the input file" in error


@pytest.mark.slow
def test_adjustment_its_opt_out_and_the_refusal_of_a_split(run_command, run_failing_command):
    def get_comparison(arguments):
        result = run_command(f"backtest {SHORT_WINDOWS} --json {arguments}")
        return [row["total_return"] for row in json.loads(result.out)["comparison"]], result.err

    bars = generate_bars()
    bars.to_csv("clean.csv")
    unadjusted = bars.copy()
    unadjusted.iloc[:60, :4] *= 2
    unadjusted.to_csv("unadjusted.csv")
    unadjusted.assign(**{"Adj Close": bars.close}).to_csv("yahoo.csv")
    assert get_comparison("yahoo.csv") == (pytest.approx(get_comparison("clean.csv")[0]), "")
    error = run_failing_command(f"backtest {SHORT_WINDOWS} unadjusted.csv")
    assert all(x in error for x in [f"2-for-1 on {bars.index[60]:%Y-%m-%d}", "--no-adjust"])
    returns, _ = get_comparison("unadjusted.csv --no-adjust")
    assert get_comparison("yahoo.csv --no-adjust")[0] == returns


def test_users_class_trades_a_portfolio_and_prints_outside_the_json(run_command):
    Path("signal.py").write_text(STRATEGY_CODE)
    arguments = "--param size=3 --param label=010 --param limit=(1,2) --json"
    result = run_command(f"backtest goog ibm --to 2004 --strategy signal.py:Mine {arguments}")
    report = json.loads(result.out)
    assert report["params"] == {"size": 3, "label": "010", "limit": [1, 2]}
    assert [(x["symbol"], x["size"]) for x in report["trades"]] == [("goog", 3), ("ibm", 3)]
    assert result.err.splitlines().count("started") == 1


def test_price_columns_declare_the_units_of_further_columns(run_command):
    Path("mine.py").write_text(STRATEGY_CODE.replace('"started"', "self.data.atr[0]"))
    bars = generate_bars()
    bars.assign(atr=8.0, **{"Adj Close": bars.close / 4}).to_csv("bars.csv")
    line = "backtest bars.csv --strategy mine.py --json"
    assert "price_columns" in run_command(line, status=1).err
    assert run_command(f"{line} --price-columns atr").err == "2.0\n"
    assert run_command(f"{line} --price-columns none").err == "8.0\n"


def test_setup_slippage_and_benchmark_equal_the_functions_arguments(run_command):
    Path("mine.py").write_text(
        STRATEGY_CODE.replace(", size=self.p.size", "")
        + "def use_lots(cerebro):\n    cerebro.addsizer(bt.sizers.FixedSize, stake=7)\n"
    )
    arguments = "--strategy mine.py --setup mine.py:use_lots --slippage 0.002 --benchmark ibm"
    report = json.loads(run_command(f"backtest --to 2004 --json {arguments}").out)
    (trade,) = report["trades"]
    assert trade["size"] == 7
    assert trade["entry_price"] == pytest.approx(1.002 * load_sample().open.iloc[1])
    assert [x["run"] for x in report["comparison"]] == ["Mine", "benchmark", "buy and hold"]


def test_strategy_in_a_package_imports_its_base_and_the_modules_beside_it(run_command):
    (package := Path("project/rules")).mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "base.py").write_text(STRATEGY_CODE)
    (package / "this.py").write_text("SIZE = 4")  # The standard library has this name too.
    (package / "trend.py").write_text(
        "from this import SIZE\nfrom .base import Mine\nclass Trend(Mine): params = {'size': SIZE}"
    )
    result = run_command("backtest --to 2004 --json --strategy project/rules/trend.py")
    assert json.loads(result.out)["trades"][0]["size"] == 4


def test_keywords_of_init_are_accepted_and_integers_keep_their_precision(run_command):
    code = f"{STRATEGY_CODE}    def __init__(self, **options):\n        print(options, self.p.size)"
    Path("my.rule.py").write_text(code)
    arguments = f"--param seed={2**53 + 1} --param size={2**53 + 3}"
    result = run_command(f"backtest --to 2004 --json --strategy my.rule.py {arguments}")
    assert result.err.startswith(f"{{'seed': {2**53 + 1}}} {2**53 + 3}")


def test_insolvency_of_a_users_strategy_is_printed(run_command, figures):
    Path("mine.py").write_text(STRATEGY_CODE.replace("self.buy", "self.sell"))
    result = run_command("backtest --to 2005 --strategy mine.py --param size=900")
    assert "insolvent" in result.out
    assert "2005-04-22" in result.err


@pytest.mark.parametrize(
    "statement", ["int('x')", "raise SystemExit", "open('none.txt')", "QuantileLoss(length=0)"]
)
def test_error_in_a_users_strategy_shows_its_traceback(run_command, statement):
    code = f"from btpinball import QuantileLoss\n{STRATEGY_CODE}\n    def __init__(self):\n"
    Path("mine.py").write_text(f"{code}        {statement}\n")
    lines = run_command("backtest --strategy mine.py:Mine", status=1).err.splitlines()
    assert lines[0] == "Traceback (most recent call last):"
    assert lines[1].endswith('mine.py", line 14, in __init__')
    assert lines[2].strip() == statement


def test_syntax_error_shows_its_line(run_command):
    Path("mine.py").write_text("class Mine(\n")
    lines = run_command("backtest --strategy mine.py:Mine", status=1).err.splitlines()
    assert lines[0].endswith('mine.py", line 1')


def test_wrong_class_name_lists_the_files_classes(run_failing_command):
    Path("mine.py").write_text(f"{STRATEGY_CODE}\nclass Other(Mine): ...")
    for argument in ("mine.py", "mine.py:Nope"):
        assert run_failing_command(f"backtest --strategy {argument}").endswith("Mine, Other")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--strategy nope", "calm-trend, squeeze-breakout, miss-side"),
        ("--strategy nope.py:Mine", "no file nope.py"),
        ("--setup sizer", "--setup takes FILE.py:FUNCTION"),
        ("--slippage -1", "--slippage must be a fraction"),
        ("--param period=3", "It takes use_loss, fractional, length"),
        ("--param length", "--param takes NAME=VALUE"),
        ("--param length=x", "length must be a number, got 'x'"),
        ("--param use_loss=2", "true or false"),
        ("--param length=3 --length 4", "length is given twice"),
        ("--length 0", "positive whole number"),
        ("--length x", "--length"),
        ("--quantile 90", "did you mean 0.9"),
        ("--strategy miss-side --quantile 0.5", "above 0.5"),
        ("--cash 0", "--cash must be above zero"),
        ("--commission 1", "0.001 is 0.1%"),
        ("--from 01/02/2008", "write it as 2008-12-31"),
        ("--to 2008-01-01T00:00Z", "the data has no time zone"),
        ("--from 2020", "runs 2004-08-19 to 2013-03-01"),
        ("--to 2004", "needs at least 265 bars"),
        ("--out chart.txt", ".png, .svg, .pdf"),
        ("--out nowhere/chart.png", "no directory nowhere"),
        ("goog goog", "2 inputs have the symbol 'goog'"),
        ("missing.csv", "missing.csv"),
    ],
)
def test_invalid_option_is_one_line(run_failing_command, options, expected):
    assert expected in run_failing_command(f"backtest {options}")
    assert not list(Path().iterdir())


def test_hints_for_a_files_columns_and_symbols_work(run_command, run_failing_command):
    frames = {"a": generate_bars(), "b": generate_bars(seed=1)}
    pd.concat(frames, names=["symbol"]).rename(columns={"open": "bell"}).to_csv("long.csv")
    line = f"backtest long.csv {SHORT_WINDOWS} --json"
    assert "--column open=NAME" in run_failing_command(line)
    assert json.loads(run_command(f"{line} --column open=bell").out)["symbols"] == ["a", "b"]
    assert json.loads(run_command(f"{line} --symbol b --column open=bell").out)["symbols"] == ["b"]
