"""Each kind of page, opened from a local file in headless Chromium."""

import io
import os
import re
import shutil
from collections import Counter

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

from btpinball import CalmTrend, analyze_loss, run_backtest, write_report
from support import generate_bars, run_strategy

pytestmark = pytest.mark.slow

LAPTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
IS_DRAWN = "() => !window.Bokeh || Bokeh.documents[0]?.is_idle && (!timelineElement || !!timeline)"
WAIT_FOR_TWO_FRAMES = (
    "() => new Promise((x) => requestAnimationFrame(() => requestAnimationFrame(x)))"
)
CAN_ZOOM = "() => performance.now() - lastScrollTime > SCROLL_PAUSE_MILLISECONDS"
ARE_PANELS_ALIGNED = """() => Bokeh.documents[0].is_idle && timeline.panels.every(({ plot }) => {
    const { left } = Bokeh.index.get_one(plot).frame.bbox;
    return left >= plot.min_border_left && left == timeline.frame.bbox.left;
})"""
GET_PANELS = """() => Bokeh.documents[0].roots().filter((x) => x.x_range.bounds).map((plot) => {
    const axis = Bokeh.index.get_one(plot.below[0]);
    const labels = axis.compute_labels(axis.tick_coords.major[0]).items.map((item) => item.text);
    const [x, y] = [plot.x_range, plot.y_range].map((range) => [range.start, range.end]);
    const view = Bokeh.index.get_one(plot);
    const box = view.el.getBoundingClientRect(), { left, top, width, height } = view.frame.bbox;
    return { x, y, labels, frame: [box.left + left, box.top + top, width, height] };
})"""


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if executable is None:
        report = pytest.fail if os.environ.get("BTPINBALL_REQUIRE_BROWSER") else pytest.skip
        report("the browser tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)


@pytest.fixture
def page(browser):
    """A tab that fails the test on any console error or outside request."""
    page, problems = browser.new_page(viewport=LAPTOP), []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda x: x.type in ("error", "warning") and problems.append(x.text))
    page.on("request", lambda x: x.is_navigation_request() or problems.append(x.url))
    page.set_default_timeout(90_000)
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def open_report(page, tmp_path):
    def open_report(result):
        page.goto(write_report(result, tmp_path / "page.html").path.as_uri())
        page.wait_for_function(IS_DRAWN)

    return open_report


def scroll_into_view(locator):
    """Return after the scroll event, which hides the tooltip, and after Bokeh's next paint."""
    locator.scroll_into_view_if_needed()
    locator.evaluate(WAIT_FOR_TWO_FRAMES)


def wait_for_zoom(page, max_bar_count):
    """Return once fewer than `max_bar_count` bars are in view, and Bokeh has painted them."""
    page.wait_for_function(f"() => timeline.range.end - timeline.range.start < {max_bar_count}")
    page.evaluate(WAIT_FOR_TWO_FRAMES)


def hover_figure(page, selector):
    figure = page.locator(selector).first
    scroll_into_view(figure)
    box = figure.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.45, steps=3)
    expect(page.locator("#tooltip")).to_be_visible()


def hover_point(page, panel_index, x, y):
    """Hover at a bar's position `x` and a value `y`, and return the tooltip's time."""
    scroll_into_view(page.locator(".timeline figure").nth(panel_index))
    panel = page.evaluate(GET_PANELS)[panel_index]
    (x0, x1), (y0, y1), (left, top, width, height) = panel["x"], panel["y"], panel["frame"]
    page.mouse.move(left + width * (x - x0) / (x1 - x0), top + height * (y1 - y) / (y1 - y0))
    expect(page.locator("#tooltip")).to_be_visible()
    return pd.Timestamp(page.locator("#tooltip strong").inner_text().partition(" · ")[0])


def parse_number(text):
    return float(text.replace(",", "").rstrip("%")) / (100 if text.endswith("%") else 1)


def read_tooltip(page):
    rows = page.locator("#tooltip div").all()
    return {row.locator("span").inner_text(): row.locator("b").inner_text() for row in rows}


@pytest.mark.parametrize("kind", ["chart", "sweep", "screen"])
def test_tables_sort_and_names_stay_text(page, open_report, get_result, kind, markup):
    open_report(get_result(kind))
    assert markup in page.locator("main").inner_text()
    assert page.locator("img").count() == 0
    table = max(page.locator(".sortable").all(), key=lambda x: x.locator("tr").count())
    heading = table.locator("th.number").first
    cells = table.locator(f"td:nth-child({heading.evaluate('(x) => x.cellIndex') + 1})")
    for is_descending in (True, False):
        heading.click()
        numbers = cells.evaluate_all("(x) => x.map((cell) => cell.dataset.number)")
        numbers = [float(number) for number in numbers if number != "nan"]
        assert len(set(numbers)) > 1
        assert numbers == sorted(numbers, reverse=is_descending)
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_zoom_links_the_panels_and_keeps_date_labels(page, open_report, get_result):
    open_report(get_result("backtest"))
    before = page.evaluate(GET_PANELS)
    hover_figure(page, ".timeline figure")
    page.wait_for_function(CAN_ZOOM)
    for _ in range(8):
        page.mouse.wheel(0, -200)
    wait_for_zoom(page, (before[0]["x"][1] - before[0]["x"][0]) / 2)
    after = page.evaluate(GET_PANELS)
    assert len({tuple(panel["x"]) for panel in after}) == 1
    assert [panel["y"] for panel in after] != [panel["y"] for panel in before]
    assert len(after[-1]["labels"]) > 1
    assert all("202" in label for label in after[-1]["labels"])
    page.get_by_role("button", name="All", exact=True).click()
    assert page.evaluate(GET_PANELS)[0]["x"] == before[0]["x"]


def test_preset_rescales_the_y_axis_to_the_bars_in_view(page, open_report, get_result):
    open_report(analysis := get_result("chart"))
    page.get_by_role("button", name="1W").click()
    wait_for_zoom(page, 7)
    low, high = page.evaluate(GET_PANELS)[0]["y"]
    lowest, highest = analysis.bars["low"][-5:].min(), analysis.bars["high"][-5:].max()
    assert low < lowest < highest < high
    assert high - low < 1.2 * (highest - lowest)


def test_hover_gives_the_bars_own_loss_and_share(page, open_report, get_result, markup):
    open_report(get_result("backtest"))
    hover_figure(page, ".timeline figure")
    bars, values = get_result("chart").bars, read_tooltip(page)
    date, symbol = page.locator("#tooltip strong").inner_text().split(" · ")
    assert symbol == markup
    # CalmTrend's loss is relative, and is shown in percent.
    losses = 100 * (bars["close"] - bars["open"]).abs() / 2 / bars["close"].shift()
    assert float(values["close"]) == pytest.approx(bars["close"][date])
    own_loss, share = (values[x] for x in ("this bar's own loss", "its share of the window's loss"))
    assert float(own_loss.rstrip("%")) == pytest.approx(losses[date], rel=0.01)
    expected_share = 100 * losses[date] / losses[:date].tail(14).sum()
    assert float(share.rstrip("%")) == pytest.approx(expected_share, rel=0.01)


def test_a_dot_is_drawn_at_its_value_and_hover_names_it(page, open_report, get_result, markup):
    open_report(result := get_result("score"))
    plot, scores = page.locator(".dot-plot").first, result.overall.loc[markup, 0.05]
    ticks = plot.locator(".axis span").all()
    positions = [box["x"] + box["width"] / 2 for box in (tick.bounding_box() for tick in ticks)]
    values = [parse_number(tick.inner_text()) for tick in ticks]
    box = plot.locator(".track .swatch").first.bounding_box()
    drawn_value = np.polyval(np.polyfit(positions, values, 1), box["x"] + box["width"] / 2)
    assert drawn_value == pytest.approx(scores["coverage"] - 0.05, abs=1e-3)
    scroll_into_view(plot)
    plot.locator(".track").first.hover()
    expect(page.locator("#tooltip")).to_contain_text(f"{markup}: {scores['coverage'] - 0.05:.1%}")


def test_markers_grow_as_fewer_are_in_view(page, open_report):
    class FrequentTrader(bt.Strategy):
        def next(self):
            (self.close if self.position else self.buy)()

    get_styles = """() => Bokeh.documents[0].roots()[0].renderers
        .filter((x) => x.glyph.type == "Scatter").map((x) => [x.glyph.size.value, x.level])"""
    open_report(run_strategy(FrequentTrader, generate_bars(700)))
    assert page.evaluate(get_styles) == [[6, "underlay"]] * 2
    page.get_by_role("button", name="1M").click()
    assert page.evaluate(get_styles) == [[10, "glyph"]] * 2


def test_hover_finds_the_wide_candle_of_a_slower_feed(page, open_report):
    weekly = generate_bars(8, seed=1, freq="W-FRI")
    open_report(run_strategy(bt.Strategy, generate_bars(40), weekly))
    hover_figure(page, ".timeline figure:nth-of-type(2)")
    for offset in range(400, 480, 20):
        page.locator(".timeline figure").nth(1).hover(position={"x": offset, "y": 100})
        assert float(read_tooltip(page)["close"]) in weekly["close"].tolist()


def test_a_touch_on_a_panel_scrolls_the_page(page, open_report, get_result):
    page.set_viewport_size(PHONE)
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    open_report(get_result("strategy"))
    page.locator(".timeline").evaluate("(x) => scrollTo(0, x.offsetTop - 150)")
    start = page.evaluate("() => scrollY")
    for index, y in enumerate(range(400, 200, -20)):
        event = {"type": "touchMove" if index else "touchStart"}
        session.send("Input.dispatchTouchEvent", event | {"touchPoints": [{"x": 200, "y": y}]})
    page.wait_for_function(f"() => scrollY > {start + 100}", timeout=10_000)


def test_hover_names_a_heat_maps_cell(page, open_report, get_result):
    open_report(table := get_result("sweep"))
    page.locator(".highlighted").hover()
    best = table.loc[table["sharpe_ratio"].idxmax()]
    expected = f"history {best['history']}, trend {best['trend']}: {best['sharpe_ratio']:.2f}"
    expect(page.locator("#tooltip")).to_have_text(expected)


def test_a_downsampled_pages_tooltips_are_real_bars(
    page, open_report, million_bar_analysis, tmp_path
):
    open_report(analysis := million_bar_analysis)
    assert (tmp_path / "page.html").stat().st_size < 20_000_000
    expect(page.locator(".notice")).to_contain_text("of the 1,000,000 bars")
    times = analysis.bars.index
    points = {(0, 123_457, 115): 123_457, (0, 765_432, 90): 765_432, (0, 1_001_000, 100): 999_999}
    points |= {(1, 400_000, 0.3): None, (2, 50_000, 0.7): None}
    for point, expected_index in points.items():
        time = hover_point(page, *point)
        assert expected_index is None or time == times[expected_index]
        assert abs(times.get_loc(time) - point[1]) < 4_000
        values = read_tooltip(page)
        expected = {
            "close": pytest.approx(analysis.bars["close"][time], abs=1e-3),
            "QuantileLoss (14, 0.5)": pytest.approx(analysis.losses[0.5][time], rel=1e-5),
            "this bar's own loss": pytest.approx(analysis.bar_losses["loss"][time], rel=1e-5),
            "rank of the relative loss at 0.5": pytest.approx(analysis.ranks[0.5][time], rel=1e-3),
        }
        assert {name: parse_number(values[name]) for name in expected} == expected
    page.locator(".table").last.locator("tbody tr").first.click()
    assert hover_point(page, 0, 123_457, 115) == times[123_457]
    strips = page.evaluate("() => timeline.panels[2].layers.at(-1).source.data")
    bars = np.arange(123_440, 123_475)
    is_shaded = np.array(strips["opacity"])[np.searchsorted(strips["x1"], bars)] > 0
    assert is_shaded.tolist() == (analysis.ranks[0.5].iloc[bars] > 0.8).tolist()
    page.evaluate("() => setView(500_000, 500_400)")
    ticks = page.evaluate("() => selectDateTicks(timeline.range)")
    assert np.diff(ticks).min() > 400 / 15


def test_zoom_reaches_single_bars_among_100000(page, open_report):
    bars = generate_bars(100_000, freq="min")
    bars[["open", "high", "low", "close"]] = 100 + bars[["open", "high", "low", "close"]] % 10
    open_report(analyze_loss(bars[["open", "close"]], adjust=False))
    assert page.locator(".notice").count() == 0
    page.get_by_role("button", name="1H").click()
    for index in (99_970, 99_971, 99_999):
        assert hover_point(page, 0, index, bars.close.iloc[index]) == bars.index[index]
        assert float(read_tooltip(page)["close"]) == pytest.approx(bars.close.iloc[index])


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_panels_line_up_and_a_tooltip_shows_its_own_panel(page, open_report, viewport):
    scales = {"TINY": 1e-7, "MID": 1, "HUGE": 1e3}
    prices = {name: generate_bars(200, i) * x for i, (name, x) in enumerate(scales.items())}
    params = {"history": 20, "trend": 10, "fractional": True}
    page.set_viewport_size(viewport)
    open_report(result := run_backtest(CalmTrend, prices, params))
    page.wait_for_function(ARE_PANELS_ALIGNED)
    panels = page.evaluate(GET_PANELS)
    assert len({(panel["frame"][0], panel["frame"][2]) for panel in panels}) == 1
    last_index = len(result.equity) - 1
    assert hover_point(page, -1, last_index + 0.3, result.cash) == result.equity.index[-1]
    values = [parse_number(x) for name, x in read_tooltip(page).items() if name != "drawdown"]
    assert values == pytest.approx(result.comparison["final_value"].tolist(), abs=0.051)
    hover_point(page, 3, 50, prices["MID"].close.median())
    expect(page.locator("#tooltip strong")).to_contain_text("MID")
    assert "HUGE" not in page.locator("#tooltip").inner_text()
    box = page.locator("#tooltip").bounding_box()
    assert 0 <= box["x"] <= viewport["width"] - box["width"]
    assert 0 <= box["y"] <= viewport["height"] - box["height"]
    if viewport is PHONE:
        _, top, _, height = page.evaluate(GET_PANELS)[3]["frame"]
        assert box["y"] + box["height"] <= top or box["y"] >= top + height


@pytest.mark.parametrize(
    ("kind", "title", "columns"),
    [
        ("backtest", "Trades", ["entry", "exit"]),
        ("walk_forward", "Folds", ["test from", "test to"]),
        ("score", "The largest breaches", ["time", "time"]),
    ],
)
def test_selecting_a_row_zooms_to_its_bars(page, open_report, get_result, kind, title, columns):
    open_report(get_result(kind))
    table = page.locator("section", has=page.get_by_role("heading", name=title)).locator("table")
    row = table.locator("tbody tr").nth(1)
    names, texts = table.locator("th").all_inner_texts(), row.locator("td").all_inner_texts()
    full_width = page.evaluate(GET_PANELS)[0]["x"][1]
    row.click()
    first, last = page.evaluate("() => [timeline.highlight.left, timeline.highlight.right]")
    panel = page.evaluate(GET_PANELS)[0]
    assert panel["x"][0] < first < last < panel["x"][1] < panel["x"][0] + 0.8 * full_width
    times = [hover_point(page, 0, x, sum(panel["y"]) / 2) for x in (first + 0.5, last - 0.5)]
    assert times == [pd.Timestamp(texts[names.index(name)]) for name in columns]


def test_a_long_table_filters_and_its_first_column_sticks(page, open_report, get_result):
    page.set_viewport_size(PHONE)
    open_report(result := get_result("backtest"))
    table = page.locator(".table").last
    table.locator(".scroller").evaluate("(x) => x.scrollTo(200, 100)")
    boxes = [table.locator(x).first.bounding_box() for x in (".scroller", "th", "td")]
    assert len({box["x"] for box in boxes}) == 1
    table.get_by_label("Filter rows").fill("2020-06")
    times = result.trades[["entry_time", "exit_time"]].astype(str)
    expected_count = times.apply(lambda column: column.str.startswith("2020-06")).any(axis=1).sum()
    assert 0 < table.locator("tbody tr:visible").count() == expected_count


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
@pytest.mark.parametrize("kind", ["walk_forward", "sweep", "score"])
def test_printing_keeps_every_table_cell(page, open_report, get_result, kind, viewport):
    page.set_viewport_size(viewport)
    open_report(get_result(kind))
    rows = page.locator("tr").evaluate_all("(rows) => rows.map((row) => row.textContent)")
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    texts = [re.sub(r"\s", "", sheet.extract_text()).replace("ﬁ", "fi") for sheet in sheets]
    expected = Counter(re.sub(r"\s", "", row) for row in rows)
    assert [row for row, count in expected.items() if "".join(texts).count(row) < count] == []
    # Text that is clipped at the edge is still extracted, so the widths need their own check.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 900})  # A4, without the margins.
    assert max(x.bounding_box()["width"] for x in page.locator("table").all()) <= 703
    if kind == "score":  # The table of breaches runs over several sheets.
        breach_sheets = [text for text in texts if re.search(r"\d-\d\d-\d\d-\d\.\d", text)]
        assert len(breach_sheets) > 1
        assert all("beyondby" in text for text in breach_sheets)


def test_without_scripts_the_page_says_that_charts_need_them(browser, get_result, tmp_path):
    with browser.new_page(java_script_enabled=False) as page:
        page.goto(write_report(get_result("backtest"), tmp_path / "page.html").path.as_uri())
        expect(page.locator(".notice")).to_be_visible()
        assert "need JavaScript" in page.locator(".notice").text_content()
        expect(page.locator(".timeline")).to_be_hidden()
        expect(page.locator(".sortable").first).to_be_visible()


def test_a_phone_has_month_labels_for_two_years(page, open_report):
    page.set_viewport_size(PHONE)
    open_report(run_strategy(bt.Strategy, generate_bars(690, freq="D")))
    assert page.evaluate(GET_PANELS)[0]["labels"] == ["Jul 2020", "Jan 2021", "Jul 2021"]


def test_notebook_output_draws_the_page(page, get_result, tmp_path):
    report = write_report(get_result("chart"), tmp_path / "page.html")
    (notebook := tmp_path / "notebook.html").write_text(
        '<meta charset="utf-8">' + report._repr_html_(), "utf-8"
    )
    page.goto(notebook.as_uri())
    page.frame_locator("iframe").get_by_role("button", name="1W").click()
    assert len(page.frames[1].evaluate(GET_PANELS)[0]["labels"]) == 5
