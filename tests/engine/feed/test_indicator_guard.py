"""No indicator shows a strategy the run's last values in place of earlier ones."""

import pickle

import backtrader as bt
import numpy as np
import pytest

from btpinball import Cerebro, price_feed
from support import generate_bars

BARS = generate_bars(60)
CEREBROS = {
    "runonce": bt.Cerebro,
    "next": lambda: bt.Cerebro(runonce=False),
    "observed": Cerebro,
    "fast": lambda: Cerebro(stdstats=False),
}
every_cerebro = pytest.mark.parametrize("kind", CEREBROS)


class Spread(bt.Indicator):
    lines = ("spread",)

    def __init__(self):
        self.averages = [bt.ind.SMA(period=3), bt.ind.SMA(self.data.high - self.data.low, period=5)]
        self.lines.spread = self.averages[0] - self.averages[1]


class Outer(bt.Indicator):
    lines = ("value",)

    def __init__(self):
        self.inner = Spread()

    def next(self):
        self.lines.value[0] = self.inner[0]


class Lagged(bt.Indicator):
    """Reads further back than the minimum period that it declares."""

    lines = ("value",)

    def next(self):
        self.lines.value[0] = self.data[-10]


def read_values(cerebro, build, read):
    """Return the strategy, and `read(indicator)` on every bar."""

    class Reader(bt.Strategy):
        def __init__(self):
            self.indicator, self.values = build(), []

        def next(self):
            self.values.append(read(self.indicator))

        prenext = next

    cerebro.adddata(price_feed(BARS))
    cerebro.addstrategy(Reader)
    [strategy] = cerebro.run()
    return strategy, np.array(strategy.values)


@every_cerebro
@pytest.mark.parametrize(
    ("build", "get_spread"), [(Spread, lambda x: x), (Outer, lambda x: x.inner)]
)
def test_indicators_inside_a_users_indicator_follow_the_bars(kind, build, get_spread):
    def read(indicator):
        return [x[0] for x in get_spread(indicator).averages]

    strategy, values = read_values(CEREBROS[kind](), build, read)
    expected = BARS.close.rolling(3).mean(), (BARS.high - BARS.low).rolling(5).mean()
    np.testing.assert_allclose(values.T, expected)
    assert "_oncepost" not in vars(strategy)


@every_cerebro
def test_indicator_of_an_inner_indicator_follows_the_bars(kind):
    def build():
        return bt.ind.SMA(Spread().averages[0], period=2)

    _, values = read_values(CEREBROS[kind](), build, lambda x: x[0])
    np.testing.assert_allclose(values, BARS.close.rolling(3).mean().rolling(2).mean())


@every_cerebro
def test_strategy_lists_only_its_own_indicators(kind):
    _, counts = read_values(CEREBROS[kind](), Outer, lambda x: len(x._owner.getindicators()))
    assert set(counts) == {1}


@every_cerebro
def test_attribute_of_a_stock_indicator_follows_the_bars(kind):
    _, values = read_values(CEREBROS[kind](), bt.ind.StochasticFast, lambda x: x.k[0])
    low, high = BARS.low.rolling(14).min(), BARS.high.rolling(14).max()
    np.testing.assert_allclose(values, 100 * (BARS.close - low) / (high - low))


@every_cerebro
@pytest.mark.parametrize("scale", [lambda x: x, lambda x: x * 1], ids=["indicator", "arithmetic"])
def test_indicator_reads_nan_before_the_first_bar_of_its_input(kind, scale):
    def build():
        return Lagged(scale(bt.ind.SMA(period=2).sma))

    strategy, values = read_values(CEREBROS[kind](), build, lambda x: x[0])
    np.testing.assert_allclose(values, BARS.close.rolling(2).mean().shift(10))
    assert type(strategy.indicator.lines.value) is bt.LineBuffer


def test_bounded_line_reads_nan_before_its_buffer():
    _, values = read_values(bt.Cerebro(exactbars=1), bt.ind.TrueHigh, lambda x: x[-2])
    assert np.isnan(values).all()


class Saving(bt.Strategy):
    def __init__(self):
        self.average = bt.ind.SMA(period=5)

    def next(self):
        if len(self) == 30:
            self.saved = pickle.dumps((self.data, self.average))


@every_cerebro
def test_lines_can_be_pickled_during_the_run(kind):
    cerebro = CEREBROS[kind]()
    cerebro.adddata(price_feed(BARS))
    cerebro.addstrategy(Saving)
    feed, average = pickle.loads(cerebro.run()[0].saved)
    assert (feed.close[0], average[0]) == pytest.approx(
        (BARS.close.iloc[29], BARS.close[25:30].mean())
    )
