"""The contract of every indicator. A new one is discovered and tested with no change here."""

import gc
import importlib
import io
import pickle
import pkgutil
import tracemalloc
from functools import cache

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import btpinball
from btpinball import price_feed
from btpinball.engine.adapter.study import Study
from support import (
    MODES,
    IndicatorRecorder,
    LiveFeed,
    assert_close,
    create_stock_feed,
    generate_bars,
    record_indicator,
    resample_bars,
    run_optimization,
    run_strategy,
)

BARS = generate_bars(150)
WINDOWS = {"length": 6, "history": 9}


def find_indicators():
    for module in pkgutil.walk_packages(btpinball.indicators.__path__, "btpinball.indicators."):
        for name, value in vars(importlib.import_module(module.name)).items():
            is_own = getattr(value, "__module__", None) == module.name
            is_study = is_own and isinstance(value, type) and issubclass(value, Study)
            if is_study and name == value.__name__ and value.lines.getlinealiases():
                yield value


INDICATORS = list(find_indicators())
every_mode = pytest.mark.parametrize("mode", MODES)
main_modes = pytest.mark.parametrize("mode", ["runonce", "next", "exactbars=1"])


class IndicatorFactory:
    """Creates an indicator with short windows. Unlike a lambda, it pickles."""

    def __init__(self, indicator, feed=0):
        self.indicator, self.feed = indicator, feed
        self.params = {k: v for k, v in WINDOWS.items() if k in indicator.params._getkeys()}

    def __call__(self, owner):
        return self.indicator(owner.datas[self.feed], **self.params)


@pytest.fixture(params=INDICATORS, ids=lambda indicator: indicator.__name__)
def factory(request):
    return IndicatorFactory(request.param)


def record_table(factory, bars=None):
    return (
        record_default_table(factory.indicator)
        if bars is None
        else record_indicator(factory, bars).table
    )


@cache
def record_default_table(indicator):
    return record_indicator(IndicatorFactory(indicator), BARS).table


def test_every_indicator_is_public():
    public = [getattr(btpinball, name) for name in btpinball.__all__]
    studies = {x for x in public if isinstance(x, type) and issubclass(x, Study)}
    bases = {btpinball.ForecastStudy, btpinball.HistoryStudy, btpinball.PairStudy}
    assert set(INDICATORS) == studies - bases
    assert btpinball.QuantileLoss in INDICATORS


@every_mode
@pytest.mark.parametrize("feed", [price_feed, create_stock_feed])
def test_same_values_and_warmup_in_every_mode(factory, mode, feed):
    recorder = record_indicator(factory, feed(BARS), mode=mode)
    assert_close(recorder.table, record_table(factory))
    assert np.isnan(recorder.table[: recorder.first_next - 1]).any(axis=1).all()
    assert np.isfinite(recorder.table[recorder.first_next - 1 :]).all()


@pytest.mark.parametrize("mode", ["next", "exactbars=1"])
@pytest.mark.slow
def test_live_feed(factory, mode):
    assert_close(
        record_indicator(factory, LiveFeed(rows=BARS), mode=mode).table, record_table(factory)
    )


@pytest.mark.parametrize("method", ["resampledata", "replaydata"])
@pytest.mark.parametrize("feed", [price_feed, create_stock_feed])
@pytest.mark.parametrize("mode", ["runonce", "exactbars=1", "exactbars=-1"])
@pytest.mark.slow
def test_resampled_and_replayed_feeds(factory, method, feed, mode):
    days = generate_bars(300)

    def prepare(cerebro):
        getattr(cerebro, method)(feed(days), timeframe=bt.TimeFrame.Weeks)

    weeks = resample_bars(days, "W-FRI", "right")
    assert_close(
        record_indicator(factory, prepare=prepare, mode=mode).table, record_table(factory, weeks)
    )


@every_mode
@pytest.mark.slow
def test_second_feed_with_other_dates(factory, mode):
    other = generate_bars(153, seed=1).iloc[10:].drop(BARS.index[30:140:7])
    recorder = record_indicator(
        IndicatorFactory(factory.indicator, feed=1), BARS.drop(BARS.index[50:60]), other, mode=mode
    )
    assert_close(recorder.table, record_table(factory, other))
    assert recorder.first_next == record_indicator(factory, other).first_next


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_optstrategy(method, monkeypatch):
    cerebro = bt.Cerebro(stdstats=False, optreturn=False)
    cerebro.adddata(price_feed(BARS.assign(q05=1.0)))
    factories = [IndicatorFactory(indicator) for indicator in INDICATORS]
    cerebro.optstrategy(IndicatorRecorder, factory=factories)
    for factory, (recorder,) in zip(
        factories, run_optimization(cerebro, method, monkeypatch), strict=True
    ):
        assert_close(recorder.table, record_table(factory))


def test_a_running_indicator_pickles(factory):
    study = record_indicator(factory, BARS, mode="next").study
    assert_close(pickle.loads(pickle.dumps(study)).array, study.array)


@every_mode
@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.slow
def test_data_may_be_shorter_than_the_warmup(factory, mode, count):
    recorder = record_indicator(factory, BARS[:count], mode=mode)
    assert len(recorder.table) == count
    assert_close(recorder.table, record_table(factory)[:count])


def test_no_bar_reads_a_later_one(factory):
    changed = BARS.copy()
    changed.iloc[100:] *= 1.5
    assert_close(record_table(factory, changed)[:100], record_table(factory)[:100])


@pytest.mark.filterwarnings("ignore:missing values")
@pytest.mark.parametrize("extreme", [np.nan, 0, -5, 1e300, np.inf])
@pytest.mark.slow
def test_extreme_values_agree_across_modes_and_leave_the_window(factory, extreme):
    bars = BARS.copy()
    bars.iloc[[0, 60, 61], 3] = bars.iloc[70, 0] = extreme
    actual = record_table(factory, price_feed(bars, adjust=False))
    assert_close(
        record_indicator(factory, price_feed(bars, adjust=False), mode="next").table, actual
    )
    assert np.isfinite(actual[110:]).all()
    if factory.params:  # An extreme value has no effect once it leaves the window.
        np.testing.assert_array_equal(actual[110:], record_table(factory)[110:])


def test_flat_prices_agree_across_modes(factory):
    flat = BARS.assign(open=1.1, high=1.3, low=1.1, close=1.3)
    np.testing.assert_array_equal(
        record_indicator(factory, flat, mode="next").table, record_table(factory, flat)
    )


@main_modes
@pytest.mark.slow
def test_addindicator_and_writer(factory, mode):
    output = io.StringIO()

    def prepare(cerebro):
        cerebro.addindicator(factory.indicator, **factory.params)
        cerebro.addwriter(bt.WriterFile, csv=True, out=output)

    run_strategy(bt.Strategy, BARS, mode=mode, prepare=prepare)
    output.seek(0)
    rows = pd.read_csv(output, skiprows=1, nrows=len(BARS))
    assert_close(rows[list(factory.indicator.lines.getlinealiases())], record_table(factory))


class Echo(bt.Indicator):
    lines = ("echo",)

    def next(self):
        self.lines.echo[0] = self.data[0]


@main_modes
@pytest.mark.parametrize("reader", [Echo, lambda study: bt.ind.SMA(study, period=1)])
@pytest.mark.slow
def test_other_indicators_can_read_it(factory, mode, reader):
    recorder = record_indicator(lambda owner: reader(factory(owner)), BARS, mode=mode)
    start = recorder.first_next - 1
    assert_close(recorder.table[start:, 0], record_table(factory)[start:, 0])


@main_modes
@pytest.mark.slow
def test_a_subclass_may_add_a_next_or_a_line(factory, mode):
    class Doubled(factory.indicator):
        def next(self):
            super().next()
            self.lines[0][0] *= 2

    class Extended(factory.indicator):
        lines = ("extra",)

        def __init__(self):
            super().__init__()
            self.lines.extra = self.lines[0] * 2

    for subclass, index in [(Doubled, 0), (Extended, -1)]:
        recorder = record_indicator(IndicatorFactory(subclass), BARS, mode=mode)
        start = recorder.first_next - 1
        assert_close(recorder.table[start:, index], 2 * record_table(factory)[start:, 0])


def test_lines_can_still_grow_after_runonce(factory):
    recorder = record_indicator(factory, BARS)
    recorder.study.forward()
    recorder.data.forward()
    assert recorder.study.buflen() == recorder.data.buflen() == len(BARS) + 1


@pytest.mark.slow
def test_memory_is_flat_under_exactbars(factory):
    memory_by_bar = {}

    class MemoryRecorder(IndicatorRecorder):
        def prenext(self):
            if len(self) in (300, 1_300):
                gc.collect()
                memory_by_bar[len(self)] = tracemalloc.get_traced_memory()[0]

    feed = price_feed(generate_bars(1_300))
    tracemalloc.start()
    run_strategy(MemoryRecorder, feed, mode="exactbars=1", factory=factory)
    tracemalloc.stop()
    assert memory_by_bar[1_300] - memory_by_bar[300] < 4_000


def test_bad_arguments_are_refused_at_construction(factory):
    with pytest.raises(TypeError, match="no parameter 'perod'"):
        record_indicator(lambda owner: factory.indicator(perod=3), BARS)
    with pytest.raises(TypeError, match="length=|by name"):
        record_indicator(lambda owner: factory.indicator(owner.data, 20), BARS)
    with pytest.raises(TypeError, match="length=|by name"):
        record_indicator(lambda owner: factory.indicator(20), BARS)
    with pytest.raises(TypeError, match="price_feed"):
        record_indicator(lambda owner: factory.indicator(BARS.close), BARS)
    with pytest.raises(TypeError, match="cerebro.addindicator"):
        factory.indicator()
    for name in factory.indicator.params._getkeys():
        with pytest.raises((TypeError, ValueError), match=name):
            record_indicator(lambda owner, name=name: factory.indicator(**{name: -1}), BARS)
