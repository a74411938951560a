"""Each kind of page, opened from a local file in headless Chromium."""

import os
import shutil

import backtrader as bt
import pytest
from playwright.sync_api import expect, sync_playwright

from btpinball import write_report
from support import generate_bars, run_strategy

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TIMELINE_KINDS = ["chart", "strategy", "backtest", "walk_forward", "score"]
IS_DRAWN = "() => !window.Bokeh || Bokeh.documents[0]?.is_idle"
GET_PANELS = """() => Bokeh.documents[0].roots().filter((x) => x.x_range.bounds).map((plot) => {
    const axis = Bokeh.index.get_one(plot.below[0]);
    const labels = axis.compute_labels(axis.tick_coords.major[0]).items.map((item) => item.text);
    const [x, y] = [plot.x_range, plot.y_range].map((range) => [range.start, range.end]);
    return { x, y, labels };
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
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}), []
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


def hover_figure(page, selector):
    figure = page.locator(selector).first
    figure.scroll_into_view_if_needed()
    page.wait_for_timeout(500)  # scrolling hides the tooltip and holds the wheel
    box = figure.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.45, steps=3)
    expect(page.locator("#tooltip")).to_be_visible()


def read_tooltip(page):
    rows = page.locator("#tooltip div").all()
    return {row.locator("span").inner_text(): row.locator("b").inner_text() for row in rows}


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
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


@pytest.mark.parametrize("kind", TIMELINE_KINDS)
def test_zoom_links_the_panels_and_keeps_date_labels(page, open_report, get_result, kind):
    open_report(get_result(kind))
    before = page.evaluate(GET_PANELS)
    hover_figure(page, ".timeline figure")
    for _ in range(8):
        page.mouse.wheel(0, -200)
    page.wait_for_timeout(500)
    after = page.evaluate(GET_PANELS)
    assert len({tuple(panel["x"]) for panel in after}) == 1
    assert after[0]["x"][1] - after[0]["x"][0] < (before[0]["x"][1] - before[0]["x"][0]) / 2
    assert [panel["y"] for panel in after] != [panel["y"] for panel in before]
    assert len(after[-1]["labels"]) > 1
    assert all("202" in label for label in after[-1]["labels"])
    page.get_by_role("button", name="All", exact=True).click()
    assert page.evaluate(GET_PANELS)[0]["x"] == before[0]["x"]


def test_preset_rescales_the_y_axis_to_the_bars_in_view(page, open_report, get_result):
    open_report(analysis := get_result("chart"))
    page.get_by_role("button", name="1W").click()
    page.wait_for_timeout(500)
    low, high = page.evaluate(GET_PANELS)[0]["y"]
    lowest, highest = analysis.bars["low"][-5:].min(), analysis.bars["high"][-5:].max()
    assert low < lowest < highest < high
    assert high - low < 1.2 * (highest - lowest)


@pytest.mark.parametrize("kind", ["chart", "backtest"])
def test_hover_gives_the_bars_own_loss_and_share(page, open_report, get_result, kind):
    open_report(get_result(kind))
    hover_figure(page, ".timeline figure")
    bars, values = get_result("chart").bars, read_tooltip(page)
    date = page.locator("#tooltip strong").inner_text()
    losses = (bars["close"] - bars["open"]).abs() / 2
    if kind == "backtest":  # CalmTrend's loss is relative, and is shown in percent
        losses *= 100 / bars["close"].shift()
    assert float(values["close"]) == pytest.approx(bars["close"][date])
    own_loss, share = (values[x] for x in ("this bar's own loss", "its share of the window's loss"))
    assert float(own_loss.rstrip("%")) == pytest.approx(losses[date], rel=0.01)
    expected_share = 100 * losses[date] / losses[:date].tail(14).sum()
    assert float(share.rstrip("%")) == pytest.approx(expected_share, rel=0.01)


@pytest.mark.parametrize(
    ("kind", "selector"), [("chart", ".timeline figure"), ("score", ".dot-plot")]
)
def test_tooltip_shows_names_as_text(page, open_report, get_result, markup, kind, selector):
    open_report(get_result(kind))
    hover_figure(page, selector)
    assert markup in read_tooltip(page)


def test_markers_grow_as_fewer_are_in_view(page, open_report):
    class FrequentTrader(bt.Strategy):
        def next(self):
            (self.close if self.position else self.buy)()

    get_styles = """() => Bokeh.documents[0].roots()[0].renderers
        .filter((x) => x.glyph.type == "Scatter").map((x) => [x.glyph.size.value, x.level])"""
    open_report(run_strategy(FrequentTrader, generate_bars(700)))
    assert page.evaluate(get_styles) == [[7, "underlay"]] * 2
    page.get_by_role("button", name="1M").click()
    assert page.evaluate(get_styles) == [[11, "glyph"]] * 2


def test_hover_finds_the_wide_candle_of_a_slower_feed(page, open_report):
    weekly = generate_bars(8, seed=1, freq="W-FRI")
    open_report(run_strategy(bt.Strategy, generate_bars(40), weekly))
    hover_figure(page, ".timeline figure:nth-of-type(2)")
    for offset in range(400, 480, 20):
        page.locator(".timeline figure").nth(1).hover(position={"x": offset, "y": 100})
        assert float(read_tooltip(page)["close"]) in weekly["close"].tolist()


def test_a_touch_on_a_panel_scrolls_the_page(page, open_report, get_result):
    page.set_viewport_size({"width": 390, "height": 800})
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    open_report(get_result("strategy"))
    page.get_by_role("button", name="All", exact=True).wait_for()
    for index, y in enumerate(range(400, 200, -20)):
        event = {"type": "touchMove" if index else "touchStart"}
        session.send("Input.dispatchTouchEvent", event | {"touchPoints": [{"x": 200, "y": y}]})
    page.wait_for_function("() => scrollY > 100", timeout=10_000)


def test_hover_names_a_heat_maps_cell(page, open_report, get_result):
    open_report(table := get_result("sweep"))
    page.locator(".highlighted").hover()
    best = table.loc[table["sharpe_ratio"].idxmax()]
    expected = f"history {best['history']}, trend {best['trend']}: {best['sharpe_ratio']:.2f}"
    expect(page.locator("#tooltip")).to_have_text(expected)


def test_million_bars_keep_their_spikes(page, open_report, million_bar_analysis, tmp_path):
    open_report(million_bar_analysis)
    assert (tmp_path / "page.html").stat().st_size < 20_000_000
    expect(page.locator(".notice")).to_contain_text("Downsampled")
    low, high = page.evaluate(GET_PANELS)[0]["y"]
    assert 70 < low < 80
    assert 130 < high < 140


def test_a_phone_has_month_labels_for_two_years(page, open_report):
    page.set_viewport_size({"width": 390, "height": 800})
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
