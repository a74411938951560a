"""Indicators and feeds in a stock cerebro, beside their equivalents made of stock parts."""

import math
from functools import partial

import backtrader as bt
import numpy as np

import btpinball
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

MODES = {"runonce": {}, "bar by bar": {"runonce": False}}
COPY_COUNT = 8  # A run has this many copies of an indicator, so that their cost exceeds the noise.
BAR_COUNT = 2_500
HISTORY = 250


def create_stock_loss(data):
    error = data.close - data.open
    return bt.ind.SMA(bt.Max(0.5 * error, -0.5 * error), period=14)


class StockBands(bt.Indicator):
    """Three quantiles from one sort a bar."""

    lines = ("lower", "median", "upper")

    def __init__(self):
        self.addminperiod(HISTORY)

    def next(self):
        window = sorted(self.data.get(size=HISTORY))
        for line, quantile in zip(self.lines, (0.2, 0.5, 0.8), strict=True):
            index = quantile * (HISTORY - 1)
            low = window[int(index)]
            line[0] = low + (window[math.ceil(index)] - low) * (index % 1)


# Our indicator, the name and the factory of its peer, and how closely their last values agree.
# PercentRank counts no ties, and BollingerBands is a different forecast of the same kind.
INDICATORS = {
    "QuantileLoss": (btpinball.QuantileLoss, "bt.Max and SMA", create_stock_loss, 1e-9),
    "LossRank": (
        lambda data: btpinball.LossRank(data.volume),
        "PercentRank",
        lambda data: bt.ind.PercentRank(data.volume, period=HISTORY),
        1 / HISTORY,
    ),
    "LossBands": (
        lambda data: btpinball.LossBands(data.volume),
        "a sort a bar",
        lambda data: StockBands(data.volume),
        1e-9,
    ),
    "Coverage": (
        btpinball.Coverage,
        "SMA of a comparison",
        lambda data: bt.ind.SMA(data.close < data.open, period=HISTORY),
        1e-9,
    ),
    "QuantileForecast": (btpinball.QuantileForecast, "BollingerBands", bt.ind.BBands, None),
    "ForecastBands": (btpinball.ForecastBands, "BollingerBands", bt.ind.BBands, None),
}


class IndicatorHost(bt.Strategy):
    params = (("create_indicator", None), ("copy_count", 1))

    def __init__(self):
        self.copies = [self.p.create_indicator(self.data) for _ in range(self.p.copy_count)]


def create_stock_feed(bars):
    return bt.feeds.PandasData(dataname=bars)


def run_cerebro(bars, create_indicator, copy_count=1, create_feed=btpinball.price_feed, **mode):
    cerebro = bt.Cerebro(stdstats=False, **mode)
    cerebro.adddata(create_feed(bars))
    cerebro.addstrategy(IndicatorHost, create_indicator=create_indicator, copy_count=copy_count)
    return cerebro.run()[0]


def measure_bar_costs(bars, factories, mode):
    """Return what each factory's indicator adds to a bar, over a run without it."""
    jobs = {
        name: partial(run_cerebro, bars, x, COPY_COUNT, **mode) for name, x in factories.items()
    }
    times = measure_best_times(jobs | {None: partial(run_cerebro, bars, None, 0, **mode)}, rounds=3)
    return {name: (times[name] - times[None]) / COPY_COUNT / len(bars) for name in factories}


def compare_indicators():
    print_heading(f"An indicator's own cost per bar, on {BAR_COUNT:,} bars")
    bars = generate_random_bars(BAR_COUNT)
    for name, (create_ours, peer, create_peer, tolerance) in INDICATORS.items():
        if tolerance is not None:
            values = [run_cerebro(bars, x).copies[0][0] for x in (create_ours, create_peer)]
            np.testing.assert_allclose(*values, rtol=0, atol=tolerance)
        for label, mode in MODES.items():
            costs = measure_bar_costs(bars, {"ours": create_ours, peer: create_peer}, mode)
            print_comparison(f"{name}, {label}", costs, faster=2)


def preload_feed(bars, create_feed):
    feed = bt.Cerebro().adddata(create_feed(bars))
    feed._start()
    feed.preload()
    return feed


def compare_feeds():
    print_heading("A feed from a DataFrame, in a stock cerebro with no observers")
    for bar_count in (2_500, 20_000):
        bars = generate_random_bars(bar_count)
        jobs = {
            "ours": partial(preload_feed, bars, btpinball.price_feed),
            "PandasData": partial(preload_feed, bars, create_stock_feed),
        }
        assert jobs["ours"]().close.array == jobs["PandasData"]().close.array
        print_comparison(f"preload {bar_count:,} bars", measure_best_times(jobs, 2), faster=2)
    bars = generate_random_bars(10_000)
    for label, mode in MODES.items():
        jobs = {
            "ours": partial(run_cerebro, bars, btpinball.QuantileLoss, **mode),
            "stock parts": partial(
                run_cerebro, bars, create_stock_loss, 1, create_stock_feed, **mode
            ),
        }
        print_comparison(
            f"run QuantileLoss on 10,000 bars, {label}", measure_best_times(jobs, 2), faster=2
        )


if __name__ == "__main__":
    compare_indicators()
    compare_feeds()
