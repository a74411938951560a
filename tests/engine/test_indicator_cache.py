import inspect

import backtrader as bt
import numpy as np
import pytest

from btpinball import price_feed
from btpinball.engine import indicator_cache
from btpinball.engine.indicator_cache import IndicatorCache
from btpinball.engine.inspection import SimulationCerebro
from support import generate_bars

BARS = generate_bars(150)


def compute_lines(factory, cache=None):
    """Return each line of the indicators that `factory` creates, as the strategy saw them."""
    rows = []

    class Record(bt.Strategy):
        def __init__(self):
            self.created = factory(self)

        def next(self):
            rows.append([line[0] for indicator in self.created for line in indicator.lines])

    cerebro = SimulationCerebro(stdstats=False)
    cerebro.indicator_cache = cache
    cerebro.adddata(price_feed(BARS))
    cerebro.addstrategy(Record)
    cerebro.run()
    return np.array(rows)


@pytest.fixture
def computed_periods(monkeypatch):
    """The period of each stock average that is computed."""
    periods, stock_method = [], bt.ind.Average.oncestart

    def record_period(self, start, end):
        periods.append(self.p.period)
        stock_method(self, start, end)

    monkeypatch.setattr(bt.ind.Average, "oncestart", record_period)
    return periods


@pytest.mark.slow
def test_every_stock_indicator_has_the_same_values_from_the_cache():
    classes = {
        x for x in vars(bt.ind).values() if inspect.isclass(x) and issubclass(x, bt.Indicator)
    }
    cache, checked_count = IndicatorCache(), 0
    for indicator in sorted((x for x in classes if not x.aliased), key=lambda x: x.__name__):
        try:
            expected = compute_lines(lambda _, indicator=indicator: [indicator()])
        except Exception:  # It needs further arguments, feeds or bars.
            continue
        checked_count += 1
        for _ in range(2):
            actual = compute_lines(lambda _, indicator=indicator: [indicator()], cache)
            np.testing.assert_array_equal(actual, expected, err_msg=indicator.__name__)
        for name, default in indicator.params._getitems():
            if type(default) in (int, float):

                def create_changed(_, indicator=indicator, params=((name, default + 1),)):
                    return [indicator(**dict(params))]

                actual = compute_lines(create_changed, cache)
                np.testing.assert_array_equal(actual, compute_lines(create_changed), err_msg=name)
    assert checked_count > 100


class Level(bt.Indicator):
    lines = ("level",)
    params = (("value", 0),)

    def __init__(self):
        self.lines.level = bt.ind.CrossOver(self.data.close, self.p.value)


FACTORIES = {
    "constant": lambda data, x: bt.ind.CrossOver(data.close, 96 + x),
    "constant line": lambda data, x: bt.ind.CrossUp(data.close, bt.LineNum(96 + x)),
    "nested constant": lambda data, x: Level(value=96 + x),
    "arithmetic": lambda data, x: bt.ind.SMA(data.close * x - data.open, period=3),
    "logic": lambda data, x: bt.ind.SumN(bt.If(data.close > 96 + x, x, 0), period=3),
    "delay": lambda data, x: bt.ind.Highest(data.close(-x), period=3),
    "column": lambda data, x: bt.ind.EMA(data.lines[x], period=3),
    "output line": lambda data, x: bt.ind.SMA(bt.ind.BBands(period=5).lines[x - 1], period=3),
    "inner indicator": lambda data, x: bt.ind.SMA(bt.ind.BBands(devfactor=x).top, period=3),
    "class": lambda data, x: bt.ind.ATR(movav=[bt.ind.SMA, bt.ind.EMA, bt.ind.WMA][x - 1]),
    "function": lambda data, x: bt.ind.ApplyN(func=[min, max, sum][x - 1], period=3),
    "closure": lambda data, x: bt.ind.ApplyN(func=lambda values: values[-x], period=3),
    "NumPy scalar": lambda data, x: bt.ind.CrossOver(data.close, np.float64(96 + x)),
}


@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.slow
def test_any_change_gives_the_values_of_a_run_with_no_cache(name):
    cache, results = IndicatorCache(), set()
    for value in (1, 2, 3, 1):

        def create_indicator(strategy, value=value):
            return [FACTORIES[name](strategy.data, value)]

        expected = compute_lines(create_indicator)
        np.testing.assert_array_equal(compute_lines(create_indicator, cache), expected)
        results.add(expected.tobytes())
    assert len(results) == 3


def test_only_changed_parameters_and_inputs_are_computed(computed_periods):
    cache = IndicatorCache()
    for period, scale in [(5, 1), (6, 1), (5, 1), (5, 2)]:

        def create_averages(strategy, period=period, scale=scale):
            return [bt.ind.SMA(strategy.data.close * scale, period=period), bt.ind.SMA(period=9)]

        lines = compute_lines(create_averages, cache)
        np.testing.assert_allclose(lines[:, 0], (scale * BARS.close).rolling(period).mean()[8:])
    assert computed_periods == [5, 9, 6, 5]


def test_users_code_always_runs_and_its_stock_parts_are_reused(computed_periods):
    offset = 0

    class Shifted(bt.Indicator):
        lines = ("shifted", "average")

        def __init__(self):
            self.lines.average = bt.ind.SMA(period=4)

        def next(self):
            self.lines.shifted[0] = self.lines.average[0] + offset

    def add_offset(values):
        return values[-1] + offset

    def create_indicators(_):
        shifted = Shifted()
        return [shifted, bt.ind.Highest(shifted, period=1), bt.ind.ApplyN(func=add_offset)]

    cache = IndicatorCache()
    first = compute_lines(create_indicators, cache)
    offset = 10
    np.testing.assert_allclose(compute_lines(create_indicators, cache), first + [10, 0, 10, 10])
    assert computed_periods == [4]


def test_oldest_values_are_dropped_at_the_limit(computed_periods, monkeypatch):
    monkeypatch.setattr(indicator_cache, "MAX_BYTE_COUNT", 7 * 8 * len(BARS))
    cache = IndicatorCache()
    for period in (2, 3, 2, 4, 2, 3):
        compute_lines(lambda _, period=period: [bt.ind.SMA(period=period)], cache)
    assert computed_periods == [2, 3, 4, 3]
