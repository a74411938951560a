"""Bars, feeds, runs and reference implementations that several test files share."""

import io
import math
import multiprocessing
from fractions import Fraction

import backtrader as bt
import numpy as np
import pandas as pd

import btpinball

MODES = {
    "runonce": {},
    "next": {"runonce": False},
    "no-preload": {"preload": False},
    "exactbars=1": {"exactbars": 1},
    "exactbars=-1": {"exactbars": -1},
    "exactbars=-2": {"exactbars": -2},
}


def generate_bars(count=120, seed=0, freq="B", start="2020-01-06"):
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.standard_t(4, count) * 0.01))
    open_ = np.r_[100, close][:count] * (1 + rng.normal(0, 0.003, count))
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) + rng.random(count),
        "low": np.minimum(open_, close) - rng.random(count),
        "close": close,
        "volume": rng.integers(1, 1000, count).astype(float),
    }
    times = pd.date_range(start, periods=count, freq=freq, name="date")
    return pd.DataFrame(columns, times).round(2)


def create_stock_feed(bars, **params):
    return bt.feeds.PandasData(dataname=bars, **params)


def create_csv_feed(bars, **params):
    date_format = "%Y-%m-%d %H:%M:%S"
    names = ["open", "high", "low", "close", "volume", "openinterest"]
    indexes = {name: list(bars).index(name) + 1 if name in bars else -1 for name in names}
    file = io.StringIO(bars.to_csv(date_format=date_format))
    return bt.feeds.GenericCSVData(
        dataname=file, name="csv", dtformat=date_format, **indexes, **params
    )


def resample_bars(bars, rule, side="left"):
    aggregations = {"open": "first", "high": "max", "low": "min", "close": "last"}
    return bars.resample(rule, label=side, closed=side).agg(aggregations).dropna()


class LiveFeed(bt.DataBase):
    """Delivers a frame's rows as a broker would, with nothing to deliver on every third poll."""

    params = (("rows", None),)

    def islive(self):
        return True

    def start(self):
        super().start()
        self.pending_rows, self.poll_count = list(self.p.rows.iterrows())[::-1], 0

    def _load(self):
        self.poll_count += 1
        if not self.pending_rows:
            return False
        if self.poll_count % 3 == 0:
            return None
        time, row = self.pending_rows.pop()
        self.lines.datetime[0] = bt.date2num(time.to_pydatetime())
        for name, value in row.items():
            getattr(self.lines, name)[0] = value
        return True


class IndicatorRecorder(bt.Strategy):
    """Builds an indicator with `factory(self)` and records its values on each of its bars."""

    params = (("factory", None),)

    def __init__(self):
        self.study = self.p.factory(self)
        self.values_by_bar = {}
        self.first_next = None

    def prenext(self):
        if len(self.study):
            self.values_by_bar[len(self.study)] = [line[0] for line in self.study.lines]

    def nextstart(self):
        self.first_next = len(self.study)
        self.next()

    def next(self):
        self.prenext()

    @property
    def table(self):
        """A row per bar and a column per line."""
        return np.array(list(self.values_by_bar.values())).reshape(-1, self.study.lines.size())


def run_strategy(strategy, *feeds, mode="runonce", prepare=None, **params):
    """Run a strategy on feeds or frames. `prepare(cerebro)` may add anything else."""
    cerebro = bt.Cerebro(stdstats=False, **MODES[mode])
    for feed in feeds:
        cerebro.adddata(btpinball.price_feed(feed) if isinstance(feed, pd.DataFrame) else feed)
    cerebro.addstrategy(strategy, **params)
    cerebro.broker.setcash(100_000)
    if prepare:
        prepare(cerebro)
    return cerebro.run()[0]


def record_indicator(factory, *feeds, **options):
    return run_strategy(IndicatorRecorder, *feeds, factory=factory, **options)


def record_line(factory, *feeds, **options):
    return record_indicator(factory, *feeds, **options).table[:, 0]


def run_optimization(cerebro, method, monkeypatch):
    """Run an optimisation in two workers started by `method`."""
    monkeypatch.setattr(multiprocessing, "Pool", multiprocessing.get_context(method).Pool)
    return cerebro.run(maxcpus=2)


def assert_close(actual, expected):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=0)


def compute_reference_loss(
    actual, predicted, length=14, quantile=0.5, relative=False, missing="zero"
):
    """The study as it is defined, with each window summed exactly. Leading NaN is warm-up."""
    actual, predicted = list(actual), list(predicted)
    start = max(
        next((bar for bar, value in enumerate(values) if not math.isnan(value)), len(values))
        for values in (actual, predicted)
    )
    actual, predicted = actual[start:], predicted[start:]
    losses = []
    for bar, pair in enumerate(zip(actual, predicted, strict=True)):
        a, p = (0 if missing == "zero" and math.isnan(value) else value for value in pair)
        loss = quantile * (a - p) if a - p >= 0 else (1 - quantile) * (p - a)
        if relative:
            loss = loss / abs(actual[bar - 1]) if bar and actual[bar - 1] else math.nan
        losses.append(loss)
    line = np.full(len(losses), np.nan)
    for bar in range(length - 1 + relative, len(losses)):
        present = [loss for loss in losses[bar - length + 1 : bar + 1] if not math.isnan(loss)]
        if present:
            line[bar] = math.fsum(present) / len(present)
    return np.r_[[np.nan] * start, line]


def compute_reference_rank(values, history):
    line, present = np.full(len(values), np.nan), []
    for bar, value in enumerate(values):
        if not math.isnan(value):
            present.append(value)
            if len(present) >= history:
                window = present[-history:]
                below = sum(other < value for other in window)
                line[bar] = (below + Fraction(window.count(value), 2)) / history
    return line
