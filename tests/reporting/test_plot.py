"""Static figures."""

import datetime as dt
import subprocess
import sys

import backtrader as bt
import matplotlib
import numpy as np
import pandas as pd
import pytest

import btpinball
from btpinball import LossBands, LossRank, MissSide, QuantileLoss, analyze_loss, plot, price_feed
from btpinball.core.errors import DataError, DataWarning, OutputError, ParameterError
from support import (
    assert_close,
    compute_reference_loss,
    generate_bars,
    record_indicator,
    run_strategy,
)

BARS = generate_bars(300)


def get_legends(figure):
    return [[text.get_text() for text in axes.get_legend().get_texts()] for axes in figure.axes]


def get_date_labels(figure):
    figure.draw_without_rendering()
    return [label.get_text() for label in figure.axes[-1].get_xticklabels()]


def read_text(figure):
    return " ".join(text.get_text() for text in figure.texts)


def add_value_observer(cerebro):
    cerebro.addobserver(bt.observers.Broker)


@pytest.mark.slow
def test_every_result_is_drawn_with_its_names_as_text(get_result, kind, markup):
    figure = plot(get_result(kind))
    assert figure._repr_png_().startswith(b"\x89PNG")  # Invalid TeX would raise here.
    assert any(markup[:20] in text.get_text() for text in figure.findobj(matplotlib.text.Text))


@pytest.mark.parametrize(
    ("suffix", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")]
)
@pytest.mark.slow
def test_saving_leaves_the_users_style_unchanged(get_result, tmp_path, suffix, signature):
    with matplotlib.rc_context({"lines.linewidth": 9}):
        before = dict(dict.items(matplotlib.rcParams))
        plot(get_result("sweep"), path := tmp_path / f"chart.{suffix}")
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert path.read_bytes().startswith(signature)


def test_every_feed_has_its_own_indicators():
    def create_indicators(strategy):
        LossBands(loss := QuantileLoss(quantile=0.9), history=20)
        QuantileLoss(strategy.data1, plot=False)
        QuantileLoss(strategy.data1, length=2)
        return LossRank(loss, history=20)

    figure = plot(record_indicator(create_indicators, BARS, BARS.drop(BARS.index[100:110])))
    assert [axes.get_ylabel().replace("\n", " ") for axes in figure.axes] == [
        "data0",
        "data0: loss (price units)",
        "data0: rank",
        "data1",
        "data1: loss (price units)",
    ]
    assert get_legends(figure)[1] == ["QuantileLoss (14, 0.9)", "LossBands (20, 0.2, 0.8)"]
    expected = compute_reference_loss(BARS.close, BARS.open, 14, 0.9)
    assert_close(figure.axes[1].lines[0].get_ydata(), expected)
    other = BARS.drop(BARS.index[100:110])
    expected = pd.Series(compute_reference_loss(other.close, other.open, 2), other.index)
    assert_close(figure.axes[4].lines[0].get_ydata(), expected.reindex(BARS.index).ffill())


def test_stock_indicators_follow_their_plotinfo():
    def create_indicators(strategy):
        bt.ind.SMA(period=5)
        bt.ind.EMA(period=6, plot=False)
        bt.ind.SMA(bt.ind.RSI(period=7), period=8)
        bt.ind.SMA(strategy.data.volume, period=9)
        bt.ind.Highest(strategy.data.high(-1), period=3, subplot=False)
        return bt.ind.ATR(period=10, plotabove=True, plotname="range")

    figure = plot(record_indicator(create_indicators, BARS))
    assert get_legends(figure) == [
        ["range (10)"],
        ["price", "SMA (5)", "Highest (3)"],
        ["RSI (7)", "SMA (8)"],
        ["SMA (9)"],
    ]
    assert_close(figure.axes[1].lines[1].get_ydata(), BARS.close.rolling(5).mean())
    assert [line.get_ydata()[0] for line in figure.axes[2].lines[2:]] == [70, 30]


def test_moving_average_of_calm_trend_is_over_the_price(get_result):
    price_panel = plot(get_result("strategy")).axes[0]
    assert_close(price_panel.lines[1].get_ydata(), generate_bars(400).close.rolling(10).mean())


def test_bands_show_their_hidden_loss_and_a_subclass_its_other_lines():
    class Smoothed(QuantileLoss):
        lines = ("smooth",)

        def __init__(self):
            self.lines.smooth = bt.ind.SMA(self.lines.loss, period=3)

    figure = plot(record_indicator(lambda _: (LossBands(history=20), Smoothed())[1], BARS))
    assert get_legends(figure)[1:] == [
        ["QuantileLoss (14, 0.5, relative, missing=skip)", "LossBands (20, 0.2, 0.8)"],
        ["Smoothed (14, 0.5)", "smooth"],
    ]


@pytest.mark.parametrize("mode", ["runonce", "exactbars=-1", "exactbars=-2"])
def test_fills_are_at_their_bars_and_prices(mode):
    strategy = run_strategy(MissSide, BARS, history=20, mode=mode)
    fills = [order.executed for order in strategy.broker.orders if order.executed.size > 0]
    expected = [[BARS.index.get_loc(bt.num2date(fill.dt)), fill.price] for fill in fills]
    assert len(expected) > 3
    assert_close(plot(strategy).axes[0].collections[1].get_offsets(), expected)


def test_equity_is_the_brokers_recorded_value():
    class Deposit(bt.Strategy):
        def next(self):
            if len(self) % 100 == 50:
                self.broker.add_cash(10_000)

    panel = plot(run_strategy(Deposit, BARS, prepare=add_value_observer)).axes[-1]
    assert panel.get_ylabel() == "equity"
    assert set(panel.lines[0].get_ydata()) == {100_000, 110_000, 120_000, 130_000}
    assert [axes.get_ylabel() for axes in plot(run_strategy(Deposit, BARS)).axes] == ["price"]


def test_a_withdrawal_is_not_a_drawdown():
    class Withdrawal(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.buy(size=10)
            elif len(self) == 100:
                self.broker.add_cash(-4_000)

    def run(cerebro):
        cerebro.adddata(price_feed(BARS))
        cerebro.addstrategy(Withdrawal)
        return cerebro.run()[0]

    _, drawdown, equity = plot(run(btpinball.Cerebro())).axes
    values = pd.Series(equity.lines[0].get_ydata(), BARS.index)
    profits = 10 * (BARS.close - np.r_[np.nan, BARS.open.iloc[1], BARS.close[1:-1]])
    growth = (1 + profits / values.shift()).fillna(1).cumprod()
    expected = growth / growth.cummax() - 1
    np.testing.assert_allclose(drawdown.lines[0].get_ydata(), expected, atol=1e-12)
    figure = plot(run(bt.Cerebro()))  # It does not record when cash is added.
    assert [axes.get_ylabel() for axes in figure.axes] == ["price", "equity"]
    assert "No metrics" in read_text(figure)


def test_plotlines_set_the_color_and_the_name():
    class Channel(bt.Indicator):
        lines = ("top", "bottom")
        plotlines = {"top": {"color": "r"}, "bottom": {"color": (0, 0, 1), "_name": "floor"}}  # noqa: RUF012

        def __init__(self):
            self.lines.top, self.lines.bottom = self.data.high + 1, self.data.low - 1

    figure = plot(record_indicator(lambda _: Channel(), BARS))
    assert [line.get_color() for line in figure.axes[1].lines] == ["#ff0000", "#0000ff"]
    assert get_legends(figure)[1] == ["Channel", "floor"]


def test_equity_comes_first_among_many_feeds_and_a_feed_can_be_hidden():
    feeds = [price_feed(BARS[:20], name=name) for name in "abcde"]
    feeds[1].plotinfo.plot = False
    figure = plot(run_strategy(bt.Strategy, *feeds, prepare=add_value_observer))
    assert [axes.get_ylabel() for axes in figure.axes] == ["equity", "drawdown", *"acde"]


def test_missing_bars_are_a_gap_in_the_price():
    bars = BARS.copy()
    bars.iloc[100:110] = np.nan
    assert_close(plot(analyze_loss(bars)).axes[0].lines[0].get_ydata(), bars.close)


def test_many_fills_do_not_hide_the_price():
    class FrequentTrader(bt.Strategy):
        def next(self):
            (self.close if self.position else self.buy)()

    (axes,) = plot(run_strategy(FrequentTrader, generate_bars(700))).axes
    assert axes.collections[1].get_zorder() < axes.lines[0].get_zorder()
    axes.set_xlim(0, 300)
    assert axes.collections[1].get_zorder() > axes.lines[0].get_zorder()


def test_several_fills_of_one_bar_each_have_a_marker():
    class GridTrader(bt.Strategy):
        def nextstart(self):
            for price in (BARS.low.iloc[1] + 0.01, BARS.low.iloc[1] + 0.02):
                self.buy(size=1, price=price, exectype=bt.Order.Limit)

    (axes,) = plot(run_strategy(GridTrader, BARS)).axes
    prices = [markers.get_offsets()[0, 1] for markers in axes.collections[1:]]
    assert_close(sorted(prices), BARS.low.iloc[1] + np.array([0.01, 0.02]))
    assert get_legends(axes.figure) == [["price", "buy"]]


def test_labels_of_large_prices_stay_inside_the_figure():
    figure = plot(analyze_loss(BARS * 1e9))
    assert len({axes.get_position().x0 for axes in figure.axes}) == 1
    axis = figure.axes[0].yaxis
    label_edge = min(label.get_window_extent().x0 for label in axis.get_ticklabels())
    assert 0 < axis.label.get_window_extent().x1 < label_edge


def test_each_run_of_optstrategy_has_its_own_equity():
    cerebro = bt.Cerebro(optreturn=False, maxcpus=1)
    cerebro.adddata(price_feed(BARS))
    cerebro.broker.setcash(100_000)
    cerebro.optstrategy(MissSide, history=[20, 30])
    for (strategy,) in cerebro.run():
        expected = run_strategy(MissSide, BARS, history=strategy.p.history).broker.getvalue()
        assert plot(strategy).axes[-1].lines[0].get_ydata()[-1] == pytest.approx(expected)


def test_shading_starts_at_the_upper_guide_line(get_result):
    rank_panel = plot(analysis := get_result("chart")).axes[2]
    threshold = max(line.get_ydata()[0] for line in rank_panel.lines[1:])
    (image,) = rank_panel.images
    assert image.get_extent()[:2] == [-0.5, len(analysis.ranks) - 0.5]
    assert image.get_array()[0].tolist() == (analysis.ranks[0.5] > threshold).tolist()


def test_start_and_end_select_the_bars(get_result):
    figure = plot(analysis := get_result("chart"), start="2020-06", end="2020-07")
    assert_close(figure.axes[1].lines[0].get_ydata(), analysis.losses[0.5]["2020-06":"2020-07"])
    assert "the chart shows 45 bars, 2020-06-01 to 2020-07-31" in read_text(figure)


@pytest.mark.parametrize("convert", [str, pd.Timestamp, np.datetime64, dt.date.fromisoformat])
@pytest.mark.slow
def test_zooming_by_date_draws_those_bars(get_result, convert):
    figure = plot(analysis := get_result("chart"))
    figure.axes[0].set_xlim(convert("2020-06-01"), convert("2020-06-05"))
    expected = analysis.losses[0.5]["2020-06-01":"2020-06-05"]
    assert_close(figure.axes[1].lines[0].get_ydata(), expected)
    assert get_date_labels(figure) == [f"0{day} Jun\n2020" for day in range(1, 6)]
    assert np.ptp(figure.axes[0].get_ylim()) < np.ptp(analysis.bars["close"]) / 2


@pytest.mark.slow
def test_closed_markets_leave_no_gap():
    bars = generate_bars(80, freq="bh", start="2024-01-04 09:00")
    figure = plot(analyze_loss(bars, length=2))
    assert np.diff(figure.axes[-1].get_xticks()).tolist() == [8] * 8
    assert [label[:6] for label in get_date_labels(figure)[:2]] == ["05 Jan", "08 Jan"]


def test_uneven_sessions_do_not_crowd_the_date_labels():
    bars = generate_bars(24 * 5, freq="h").between_time("11:00", "20:00")
    assert np.diff(plot(analyze_loss(bars)).axes[-1].get_xticks()).min() >= 4


@pytest.mark.slow
def test_no_spike_is_lost_among_a_million_bars(million_bar_analysis):
    price_panel, loss_panel, _ = plot(million_bar_analysis).axes
    prices = np.concatenate(price_panel.collections[0].get_segments())[:, 1]
    assert (prices.min(), prices.max()) == (80, 130)
    losses = loss_panel.lines[0].get_ydata()
    assert np.nanmax(losses) == million_bar_analysis.losses[0.5].max()
    assert len(losses) < 10_000


def test_a_tiny_segment_does_not_set_the_scale():
    actual = np.r_[np.random.default_rng(0).normal(size=2_000), -9, -9]
    table = pd.DataFrame({"y": actual, "q05": -1.645, "desk": ["a", "b"] * 1_000 + ["tiny"] * 2})
    panel = plot(btpinball.evaluate_forecasts(table, by="desk")).axes[-1]
    assert panel.get_xlim()[1] < 0.1
    assert [len(line.get_xdata()) for line in panel.lines if line.get_marker() == ">"] == [1]


def test_heat_map_has_the_objective_of_each_point(get_result):
    (axes,) = plot(table := get_result("sweep")).axes
    assert [text.get_text() for text in axes.texts] == [f"{x:.2f}" for x in table["sharpe_ratio"]]
    row, column = divmod(table["sharpe_ratio"].argmax(), 3)
    assert axes.patches[0].get_xy() == (column - 0.5, row - 0.5)
    scale_labels = [label.get_text() for label in axes.child_axes[0].get_yticklabels()]
    assert scale_labels == [f"{x:.2f}" for x in table["sharpe_ratio"].agg(["min", "max"])]


def test_heat_maps_share_a_scale_around_the_median_cell(get_result):
    table = pd.concat([get_result("sweep").assign(calm=x) for x in (0.3, 0.5)], ignore_index=True)
    table = table.assign(sharpe_ratio=np.arange(12.0))
    table.attrs = get_result("sweep").attrs | {"parameters": ["history", "trend", "calm"]}
    colors = {}
    for axes in plot(table).axes:
        for text, color in zip(axes.texts, axes.images[0].get_array().reshape(-1, 3), strict=True):
            assert colors.setdefault(float(text.get_text()), color.tolist()) == color.tolist()
    assert colors[6][0] > colors[6][2]  # It is orange, although it beats the median point.


def test_an_insolvent_point_has_no_cell(get_result):
    table = get_result("sweep").assign(sharpe_ratio=np.arange(6.0), insolvent=np.arange(6) == 5)
    assert [text.get_text() for text in plot(table).axes[0].texts[-2:]] == ["4.00", "-"]


def test_two_quantiles_of_one_tail_have_different_colors():
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(size=400), "q01": -2.3, "q05": -1.6})
    forecasts, excess_breaches, *_ = plot(btpinball.evaluate_forecasts(table)).axes
    assert len({line.get_color() for line in forecasts.lines}) == 3
    assert len({line.get_color() for line in excess_breaches.lines[:2]}) == 2


def test_characters_that_no_font_has_give_one_warning(tmp_path):
    strategy = run_strategy(bt.Strategy, price_feed(BARS, name="\U00012000\U00012001"))
    with pytest.warns(DataWarning, match="no installed font") as warnings:
        plot(strategy, tmp_path / "chart.png")
    assert len(warnings) == 1


def test_one_bar_with_only_a_close_is_visible():
    (axes,) = plot(run_strategy(bt.Strategy, BARS[["close"]][:1])).axes
    assert axes.lines[0].get_marker() == "."


def test_invalid_arguments_are_refused(get_result, tmp_path):
    with pytest.raises(TypeError, match=r"run\(\)\[0\]"):
        plot([get_result("strategy")])
    with pytest.raises(ParameterError, match="exactbars"):
        plot(run_strategy(bt.Strategy, BARS, mode="exactbars=1"))
    with pytest.raises(DataError, match="no bars"):
        plot(run_strategy(bt.Strategy, BARS[:0]))
    with pytest.raises(DataError, match="no bars between"):
        plot(get_result("chart"), start="2030")
    with pytest.raises(ParameterError, match="no dates"):
        plot(get_result("sweep"), start="2020")
    with pytest.raises(OutputError, match="must end in"):
        plot(get_result("chart"), tmp_path / "chart.html")


STOCK_PLOT_SCRIPT = """
import backtrader as bt, backtrader.plot, matplotlib, btpinball
matplotlib.use("Agg", force=True)
cerebro = bt.Cerebro(stdstats=False)
cerebro.adddata(btpinball.price_feed(btpinball.load_sample()[:400].drop(columns="volume") / 1e4))
class Holder(bt.Strategy):
    def __init__(self):
        loss = btpinball.QuantileLoss(quantile=0.9)
        btpinball.LossBands(loss)
        btpinball.LossRank()
cerebro.addstrategy(Holder)
cerebro.run()
for axes in cerebro.plot(volume=False)[0][0].axes[1:]:
    print([text.get_text() for text in axes.get_legend().get_texts()], len(axes.lines))
"""


@pytest.mark.slow
def test_stock_plot_with_no_display(tmp_path):
    command = [sys.executable, "-c", STOCK_PLOT_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    loss, rank = process.stdout.splitlines()
    assert loss.startswith("['QuantileLoss (14, 0.9)\\nloss 0.000")
    assert "LossBands (250, 0.2, 0.8)" in loss
    assert rank.startswith("['LossRank (250)\\nrank 0.")
    assert int(rank.split()[-1]) >= 4  # There are the line and three guides.
