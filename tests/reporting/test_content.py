"""What the reports say, and that the terminal, the figure and the page agree on it."""

import html
import re

import backtrader as bt
import matplotlib.text
import numpy as np
import pandas as pd
import pytest

import btpinball
from btpinball.core.errors import OrderWarning
from btpinball.reporting.content import select_content
from btpinball.reporting.dispatch import build_report
from btpinball.reporting.formatting import format_shares, format_value
from btpinball.reporting.model import Callout, DotPlot, TextTable, TimeChart
from btpinball.reporting.page.document import render_page
from btpinball.reporting.static.figure import draw_figure
from btpinball.reporting.terminal import print_report
from support import generate_bars, run_strategy


def remove_spaces(text):
    return re.sub(r"\s", "", text)


def read_page(report):
    body = render_page(report).partition("<main>")[2].partition("</main>")[0]
    return html.unescape(re.sub("<[^>]*>", "", body))


def read_figure(report):
    return " ".join(text.get_text() for text in draw_figure(report).findobj(matplotlib.text.Text))


def list_blocks(result, block_type, output="page"):
    blocks = select_content(build_report(result), output).list_blocks()
    return [block for block in blocks if isinstance(block, block_type)]


def get_columns(table):
    return {column.name: column.cells for column in table.columns}


@pytest.fixture
def read_terminal(capsys):
    def read_terminal(report):
        print_report(report)
        return capsys.readouterr().out

    return read_terminal


@pytest.mark.slow
def test_figure_and_page_have_every_sentence_and_cell_of_the_terminal(
    get_result, kind, read_terminal
):
    report = build_report(get_result(kind))
    terminal = read_terminal(report)
    phrases = [x for x in re.split(r"\n|  +|; |─+", terminal) if x.strip()]
    assert len(phrases) >= 3
    for text in (read_figure(report), read_page(report)):
        missing = [x for x in phrases if remove_spaces(x) not in remove_spaces(text)]
        # A page shows the rows that the terminal omits, so it does not count them.
        assert [x for x in missing if not x.startswith("The first")] == []


@pytest.mark.slow
def test_terminal_has_every_finding_and_status_of_the_page(get_result, kind, read_terminal):
    report = build_report(get_result(kind))
    terminal, content = read_terminal(report), select_content(report, "page")
    blocks = content.findings[: len(report.findings)] + content.list_blocks()  # without warnings
    texts = {block.text for block in blocks if isinstance(block, Callout)}
    for table in (block for block in blocks if isinstance(block, TextTable)):
        cells = [x for column in table.columns if not column.is_numeric for x in column.cells]
        texts |= {cell.text for cell in cells if cell.status != "neutral"}
    assert texts
    assert [text for text in texts if text not in terminal] == []


@pytest.mark.slow
def test_figure_and_page_have_the_same_legend(get_result):
    report = build_report(get_result("backtest"))
    legends = [axes.get_legend().get_texts() for axes in draw_figure(report).axes]
    labels, page = [text.get_text() for legend in legends for text in legend], read_page(report)
    assert "without the loss signal" in labels
    assert all(label in page for label in labels)


@pytest.mark.parametrize("kind", ["chart", "backtest", "walk_forward", "sweep", "score"])
def test_summary_comes_first(get_result, kind, read_terminal):
    result = get_result(kind)
    summary = result.attrs["summary"] if kind == "sweep" else result.summary
    sentences = summary.splitlines() if isinstance(summary, str) else summary
    assert read_terminal(build_report(result)).splitlines()[3 : 3 + len(sentences)] == sentences


@pytest.mark.slow
def test_warnings_appear_once_and_name_flags(get_result, read_terminal):
    report = build_report(get_result("backtest"))
    report.format_parameter = lambda parameter: f"--{parameter.name}"
    for text in map(remove_spaces, (read_page(report), read_figure(report))):
        assert text.count("oneunitcosts") == 1
        assert "raise--cash" in text
    assert "one unit costs" not in read_terminal(report)  # A command prints it on stderr.


def test_walk_forward_states_its_windows_and_parameters(get_result, read_terminal):
    text = read_terminal(build_report(result := get_result("walk_forward")))
    best = ", ".join(f"{name}={value}" for name, value in result.in_sample_params.items())
    for expected in ("on 150 bars", "the next 100", "fixed: calm=0.6", f"In sample is {best}"):
        assert expected in text


def test_sweep_marks_failed_and_insolvent_points():
    class Fragile(bt.Strategy):
        params = (("status", 0),)

        def nextstart(self):
            self.buy(size=1 / self.p.status)

    table = btpinball.run_sweep(Fragile, generate_bars(30), {"status": [0, 1, 2]}, n_jobs=1)
    table.loc[1, "insolvent"] = True
    rows = [[cell.text for cell in row[:2]] for row in list_blocks(table, TextTable)[0].rows]
    assert rows == [["2", ""], ["1", "insolvent"], ["0", "failed"]]
    findings = select_content(build_report(table), "page").findings
    texts = " ".join(finding.text for finding in findings)
    assert "ZeroDivisionError" in texts
    assert "1 point became insolvent" in texts


def test_backtest_states_paid_costs_problems_and_open_orders(read_terminal):
    class Overspender(bt.Strategy):
        def start(self):
            self.broker.setcommission(commission=0.02)

        def next(self):
            if size := {1: 10, 2: 10**9, 30: -7}.get(len(self)):
                (self.buy if size > 0 else self.sell)(size=abs(size))

    bars = generate_bars(30)
    with pytest.warns(OrderWarning):
        report = build_report(btpinball.run_backtest(Overspender, {"X": bars}))
    text = read_terminal(report)
    assert f"costs paid {0.02 * 10 * bars.open.iloc[1]:.2f}" in text
    assert "not enough cash" in str(report.warnings)
    assert re.search(r"Orders for the next bar.*\nX +sell +7 +Market +2020-02-14", text, re.DOTALL)


def test_a_users_own_run_has_metrics_and_buy_and_hold():
    def add_observer(cerebro):
        cerebro.addobserver(bt.observers.Broker)

    strategy = run_strategy(
        btpinball.MissSide, generate_bars(200), history=20, prepare=add_observer
    )
    columns = get_columns(list_blocks(strategy, TextTable)[0])
    assert [cell.text for cell in columns["run"]] == ["MissSide", "buy and hold"]
    assert columns["final value"][0].number == pytest.approx(strategy.broker.getvalue())


def test_screen_marks_stale_and_unreadable_symbols(get_result):
    [table] = list_blocks(get_result("screen"), TextTable, "terminal")
    columns = get_columns(table)
    assert [cell.text for cell in columns["symbol"][3:]] == ["old", "new", "broken"]
    statuses = [(cell.text, cell.status) for cell in columns["status"][3:]]
    assert statuses == [("stale", "caution"), ("short", "caution"), ("unreadable", "bad")]


def test_chart_lists_the_largest_losses_of_the_whole_history(get_result):
    bars = get_result("chart").bars
    expected = ((bars.close - bars.open).abs() / 2).nlargest(10)
    columns = get_columns(list_blocks(get_result("chart"), TextTable)[-1])
    assert [cell.number for cell in columns["loss"][:10]] == pytest.approx(expected.tolist())
    assert columns["bar"][0].text == f"{expected.index[0]:%Y-%m-%d}"


def test_outcomes_mark_the_current_range(get_result):
    outcomes = get_result("chart").outcomes
    columns = get_columns(list_blocks(get_result("chart"), TextTable)[0])
    for name, flags in [("loss rank", "is_current"), ("ATR rank", "atr_is_current")]:
        assert ["now" in cell.text for cell in columns[name]] == outcomes[flags].tolist()


@pytest.mark.slow
def test_every_horizon_is_shown_in_order():
    cutoffs, horizons = np.divmod(np.arange(300 * 28), 28)
    noise = np.random.default_rng(0).normal(size=len(horizons)) * np.where(horizons >= 9, 3, 1)
    table = pd.DataFrame({"cutoff": 28 * cutoffs, "ds": 28 * cutoffs + horizons + 1, "y": noise})
    result = btpinball.evaluate_forecasts(table.assign(q05=-1.645, q95=1.645), by="horizon")
    expected = [str(horizon) for horizon in range(1, 29)]
    assert [plot.categories for plot in list_blocks(result, DotPlot)[1:]] == [expected] * 2
    columns = get_columns(list_blocks(result, TextTable, "terminal")[1])
    assert [cell.text for cell in columns["horizon"]] == expected
    assert [cell.status for cell in columns["verdict"]] == ["good"] * 9 + ["bad"] * 19


def test_too_wide_and_too_narrow_have_different_statuses(get_result):
    verdicts = get_columns(list_blocks(get_result("score"), TextTable)[1])["verdict"]
    assert [cell.status for cell in verdicts] == ["good", "good", "bad", "caution"]


def test_levels_and_zones_are_exact():
    actual = np.zeros(250)
    actual[:120:10] = [-3] * 6 + [-2] * 6
    table = pd.DataFrame({"y": actual, "a": -1.0, "b": -2.5, "low": -9.0, "high": 9.0})
    forecasts = {"a": {0.01: "a"}, "b": {0.01: "b"}, "c": {0.0025: "low", 0.9975: "high"}}
    tables = list_blocks(btpinball.evaluate_forecasts(table, forecasts=forecasts), TextTable)
    columns = {name: cells for table in tables for name, cells in get_columns(table).items()}
    assert [cell.text for cell in columns["promised"]] == ["99.5%"]
    assert [(x.text, x.status) for x in columns["zone"]] == [("red", "bad"), ("yellow", "caution")]


def test_a_page_describes_each_of_many_forecasts():
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(size=300)})
    table = table.assign(**{f"q{percent}": percent / 25 - 2 for percent in range(10, 100, 10)})
    assert len(list_blocks(btpinball.evaluate_forecasts(table), Callout)) == 9


def test_terminal_builds_no_chart(get_result, kind):
    assert list_blocks(get_result(kind), TimeChart | DotPlot, "terminal") == []


def test_terminal_replaces_control_characters(read_terminal):
    screen = btpinball.screen_symbols({"\x1b[31m[red]A": generate_bars(300)})
    text = read_terminal(build_report(screen))
    assert "\x1b" not in text
    assert "[31m[red]A" in text


def test_zero_has_no_sign_and_a_share_is_not_rounded_to_certainty():
    texts = [format_value(x, spec) for x in (-0.0, -1e-9, 1e-9) for spec in ("+,.1%", ".2f")]
    assert texts == ["0.0%", "0.00"] * 3
    assert format_shares([0.995, 0.5], decimals=0) == ["99.5%", "50.0%"]
