"""Symbols that list late, end early, or have no bar on a step."""

import datetime as dt

import backtrader as bt
import numpy as np
import pytest

from btpinball import Cerebro, DataWarning, QuantileLoss, price_feed
from support import MODES, generate_bars

BARS, OTHER_BARS = generate_bars(50), generate_bars(50, seed=1)
CEREBROS = {
    "stock": lambda: bt.Cerebro(),
    "next": lambda: bt.Cerebro(runonce=False),
    "no-preload": lambda: bt.Cerebro(preload=False),
    "exactbars=1": lambda: bt.Cerebro(**MODES["exactbars=1"]),
    "fast": lambda: Cerebro(stdstats=False),
}
every_cerebro = pytest.mark.parametrize("kind", CEREBROS)


class Scripted(bt.Strategy):
    """Calls `act(self)` on every step, and logs its result and each order's final state."""

    params = (("act", id), ("build", id))

    def __init__(self):
        self.built, self.results, self.final_orders = self.p.build(self), [], []

    def next(self):
        self.results.append(self.p.act(self))

    prenext = next

    def notify_order(self, order):
        if not order.alive():
            self.final_orders.append((order.getstatusname(), order.size, order.executed.price))


def run_script(kind, other, **params):
    cerebro = CEREBROS[kind]()
    cerebro.adddata(price_feed(BARS))
    cerebro.adddata(price_feed(other), name="OTHER")
    cerebro.addstrategy(Scripted, **params)
    return cerebro.run()[0]


@pytest.mark.parametrize("kind", ["stock", "next", "no-preload", "fast"])
def test_lines_and_indicators_read_nan_before_the_first_bar(kind):
    def build(s):
        return bt.ind.SMA(s.data1, period=3), QuantileLoss(s.data1), s.getposition(s.data1)

    def read(s):
        values = [s.data1[0], s.data1.model[0], s.data1.close[-2], s.built[0][0], s.built[1][0]]
        return values, s.data1.datetime.date(), s.broker.getvalue()

    strategy = run_script(kind, OTHER_BARS[20:].assign(model=1.0), build=build, act=read)
    values, dates, equities = zip(*strategy.results, strict=True)
    assert np.isnan(values[:20]).all()
    assert dates[19:21] == (dt.date.min, BARS.index[20].date())
    assert set(equities) == {10_000}
    assert values[-1][3] == pytest.approx(OTHER_BARS.close[-3:].mean())
    assert strategy.built[2] is strategy.getposition(strategy.data1)


def test_position_in_an_unlisted_symbol_is_worth_zero():
    strategy = run_script("fast", OTHER_BARS[20:], act=lambda s: s.broker.getvalue([s.data1]))
    assert set(strategy.results) == {0}


@pytest.mark.parametrize("kind", ["stock", "next", "fast"])
def test_bars_before_the_first_read_nan(kind):
    strategy = run_script(
        kind,
        OTHER_BARS,
        build=lambda s: bt.ind.SMA(period=2),
        act=lambda s: (s.data.close[-20], s.built[-20]),
    )
    assert np.isnan(strategy.results[:20]).all()
    assert len(strategy.built.array) == len(BARS)


@every_cerebro
def test_order_before_the_first_bar_is_cancelled(kind):
    def act(s):
        if len(s) in (19, 20, 21):
            s.buy(s.data1, size=len(s))
            s.buy(size=1)

    orders = [x for x in run_script(kind, OTHER_BARS[20:], act=act).final_orders if x[1] > 1]
    expected = ("Completed", 21, OTHER_BARS.open.iloc[21])
    assert orders == [("Canceled", 19, 0), ("Canceled", 20, 0), expected]


@pytest.mark.parametrize("kind", ["stock", "no-preload", "fast"])
@pytest.mark.parametrize("sign", [1, -1])
def test_average_of_a_spread_starts_when_both_symbols_have(sign, kind):
    def build(s):
        first, second = s.datas[::sign]
        return bt.ind.EMA(first.close - second.close, period=3)

    spread = sign * (BARS.close - OTHER_BARS.close)[20:]
    expected = spread[:3].mean()
    for value in spread[3:]:
        expected = (expected + value) / 2
    assert run_script(kind, OTHER_BARS[20:], build=build).built[0] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["stock", "fast"])
@pytest.mark.parametrize("bar_count", [0, 3])
def test_symbol_may_be_shorter_than_its_warmup(bar_count, kind):
    other = OTHER_BARS[50 - bar_count :]
    strategy = run_script(
        kind, other, build=lambda s: bt.ind.SMA(s.data1), act=lambda s: s.built[0]
    )
    assert np.isnan(strategy.results).sum() == 50


@every_cerebro
def test_ending_closes_the_trades_and_cancels_the_orders(kind):
    def act(s):
        if len(s) == 2:
            s.buy(s.data1, size=3)
            s.sell(s.data1, size=1, tradeid=1)
            s.buy(s.data1, size=7, exectype=bt.Order.Limit, price=1)
        if len(s) in (20, 30):
            s.buy(s.data1, size=len(s))
        return s.getposition(s.data1).size, len(s.broker.pending)

    with pytest.warns(DataWarning, match="OTHER ends on 2020-01-31") as warnings:
        strategy = run_script(kind, OTHER_BARS[:20], act=act)
    close = OTHER_BARS.close.iloc[19]
    assert sorted(strategy.final_orders[2:]) == [
        *[("Canceled", size, 0) for size in (7, 20, 30)],
        ("Completed", -3, pytest.approx(close)),
        ("Completed", 1, close),
    ]
    assert strategy.results[19:21] == [(2, 1), (0, 0)]
    assert strategy.broker.getvalue() == pytest.approx(1e4 + 2 * (close - OTHER_BARS.open.iloc[2]))
    assert sum(x.category is DataWarning for x in warnings) == 1


def test_ending_is_noticed_by_an_idle_broker():
    with pytest.warns(DataWarning, match="OTHER ends"):
        strategy = run_script("fast", OTHER_BARS[:20], act=lambda s: len(s) > 1 or s.buy(s.data1))
    assert not strategy.getposition(strategy.data1)


@pytest.mark.parametrize("other", [OTHER_BARS[:-5], OTHER_BARS.drop(OTHER_BARS.index[10:40])])
def test_short_lag_or_long_holiday_is_not_an_ending(other):
    strategy = run_script("fast", other, act=lambda s: len(s) > 1 or s.buy(s.data1))
    assert strategy.getposition(strategy.data1).size == 1


@pytest.mark.parametrize("kind", ["stock", "fast"])
@pytest.mark.parametrize(
    ("place_order", "expected"),
    [
        (lambda s: s.order_target_size("OTHER", 30), [20]),
        (lambda s: s.order_target_size(s.data1, -0.3), [-10.3]),
        (lambda s: s.order_target_percent(s.data1, 0), [-10]),
        (lambda s: s.order_target_value(s.data1, 30.5 * OTHER_BARS.close.iloc[9]), [20]),
        (lambda s: s.close(s.data1), [-10]),
        (lambda s: (s.close(s.data1), s.order_target_size(s.data1, -5)), [-10, -5]),
    ],
)
def test_repeated_target_is_ordered_once_during_a_holiday(place_order, expected, kind):
    def act(s):
        if len(s) == 1:
            s.buy(s.data1, size=10)
        elif 10 <= len(s) <= 13:
            place_order(s)

    strategy = run_script(kind, OTHER_BARS.drop(OTHER_BARS.index[10:13]), act=act)
    assert [size for _, size, _ in strategy.final_orders[1:]] == expected


class Overriding(Scripted):
    """Wraps each method, as a strategy that logs its orders or rounds its sizes does."""

    def order_target_size(self, data=None, target=0, **options):
        return super().order_target_size(data, round(target), **options)

    def order_target_value(self, data=None, target=0, **options):
        return super().order_target_value(data, target, **options)

    def close(self, *args, **options):
        return super().close(*args, **options)


@pytest.mark.parametrize("strategy_class", [Scripted, Overriding])
@pytest.mark.parametrize("exit_name", ["order_target_size", "order_target_percent", "close"])
def test_repeated_target_is_ordered_once_while_the_symbol_has_no_bar(strategy_class, exit_name):
    def act(s):
        if 10 <= len(s) <= 13:
            s.order_target_size(s.data1, 5)
        elif 20 <= len(s) <= 23:
            getattr(s, exit_name)(s.data1)

    cerebro = bt.Cerebro()
    cerebro.adddata(price_feed(BARS))
    cerebro.adddata(price_feed(OTHER_BARS.drop(BARS.index[[10, 11, 12, 20, 21, 22]])))
    cerebro.addstrategy(strategy_class, act=act)
    [strategy] = cerebro.run()
    opens = OTHER_BARS.open.iloc[[13, 23]].tolist()
    assert strategy.final_orders == [("Completed", 5, opens[0]), ("Completed", -5, opens[1])]
    assert type(strategy) is strategy_class
