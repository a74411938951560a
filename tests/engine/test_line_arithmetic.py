"""Every stock indicator has the same values under `Cerebro` as under `bt.Cerebro`."""

import inspect

import backtrader as bt
import numpy as np
import pytest

from btpinball import Cerebro
from btpinball.engine.feed.sources import iterate_indicators
from support import IndicatorRecorder, create_stock_feed, generate_bars

BARS = generate_bars(150)
STOCK_CLASSES = {
    x for _, x in inspect.getmembers(bt.ind, inspect.isclass) if issubclass(x, bt.Indicator)
}


def compute_lines(cerebro_class, factory, bars=BARS):
    cerebro = cerebro_class(stdstats=False)
    cerebro.adddata(create_stock_feed(bars))
    cerebro.addstrategy(IndicatorRecorder, factory=factory)
    try:
        [strategy] = cerebro.run()
    except Exception as error:  # Abstract and two-input classes must fail alike.
        return type(error)
    return [line.array.tobytes() for x in iterate_indicators(strategy) for line in x.lines]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_stock_indicators_are_equal_to_the_bit():
    computed_count = 0
    for indicator_class in (x for x in STOCK_CLASSES if not x.aliased):
        actual, expected = (
            compute_lines(x, lambda _, create=indicator_class: create())
            for x in (Cerebro, bt.Cerebro)
        )
        assert actual == expected, indicator_class
        computed_count += isinstance(expected, list)
    assert computed_count > 100


@pytest.mark.parametrize(
    "build_line",
    [
        lambda x: bt.Max(x.open, 100, x.close(-2)),
        lambda x: bt.And(x.open > 100, 1, x.close <= x.open),
        lambda x: bt.And(x.open, x.close > 100, x.high - x.low),
        lambda x: bt.Or(x.open * 0, x.close < x.open),
        lambda x: bt.Or(x.open),
        lambda x: bt.Sum(3 / x.open, x.close * 1e308, x.low**2, 2 - x.high),
        lambda x: x.close / (x.open - x.open),
        lambda x: x.close(-200),
    ],
)
def test_missing_values_and_errors_are_equal(build_line):
    bars = BARS.assign(open=BARS.open.where(np.arange(150) % 7 > 0))
    actual, expected = (
        compute_lines(x, lambda s: bt.ind.SMA(build_line(s.data), period=1), bars)
        for x in (Cerebro, bt.Cerebro)
    )
    assert actual == expected
