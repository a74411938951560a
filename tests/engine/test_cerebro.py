"""`Cerebro`'s start time and progress, and what is recorded under either cerebro."""

import datetime as dt

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import Cerebro, ParameterError, price_feed
from btpinball.engine.execution import get_feed_warmups
from btpinball.engine.recording import (
    get_equity,
    get_exposure,
    get_orders,
    get_trades,
)
from btpinball.strategies.base import SampleStrategy
from support import MODES, create_stock_feed, generate_bars

BARS = generate_bars(60)
START = BARS.index[30]


def run_cerebro(cerebro, strategy, *frames, **params):
    for bars in frames or [BARS]:
        cerebro.adddata(price_feed(bars))
    cerebro.addstrategy(strategy, **params)
    return cerebro.run()[0]


class BuyOnce(bt.Strategy):
    params = (("period", 5),)

    def __init__(self):
        self.average = bt.ind.SMA(period=self.p.period)

    def nextstart(self):
        self.first_bar = [len(self), *map(len, self.datas), self.average[0]]
        self.buy()


class PendingOrder(bt.Strategy):
    """Trades from `prenext` too, and waits for each order's final notification."""

    order = None

    def notify_order(self, order):
        if not order.alive():
            self.order = None

    def next(self):
        if self.order is None and not self.position:
            self.order = self.buy()

    prenext = next


class EagerSample(SampleStrategy):
    def next(self):
        self.hold(1)

    prenext = next


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("strategy", [BuyOnce, PendingOrder, EagerSample])
def test_the_first_order_is_placed_on_the_start_bar(strategy, mode):
    finished = run_cerebro(Cerebro(stdstats=False, start=START, **MODES[mode]), strategy)
    orders = get_orders(finished)[["created_time", "fill_price"]]
    assert orders.to_numpy().tolist() == [[START, BARS["open"].iloc[31]]]
    assert get_equity(finished)[:START].tolist() == [10_000] * 31


@pytest.mark.parametrize("start", ["2019-01-01", "2020-01-08", "2020-02-15", "2030-01-01"])
@pytest.mark.parametrize("frames", [[BARS], [BARS[::2], BARS[7:], BARS[:55]]])
def test_start_gives_the_same_run_in_both_loops(frames, start):
    fast, stepped = (
        run_cerebro(Cerebro(stdstats=False, start=start, runonce=runonce), BuyOnce, *frames)
        for runonce in (True, False)
    )
    assert vars(fast).get("first_bar") == vars(stepped).get("first_bar")
    assert list(map(len, fast.datas)) == list(map(len, stepped.datas))
    assert get_equity(fast).equals(get_equity(stepped))
    assert get_orders(fast).equals(get_orders(stepped))


def test_a_stopped_run_has_equity_up_to_its_last_bar():
    class Stopped(BuyOnce):
        def next(self):
            if len(self) == 20:
                self.cerebro.runstop()

    equity = get_equity(run_cerebro(Cerebro(stdstats=False), Stopped))
    assert len(equity) == 20
    np.testing.assert_allclose(equity[5:], 10_000 + BARS["close"][5:20] - BARS["open"].iloc[5])


def test_a_longer_warmup_delays_the_start():
    finished = run_cerebro(Cerebro(start=START), BuyOnce, period=40)
    assert get_orders(finished)["created_time"].tolist() == [BARS.index[39]]
    assert get_feed_warmups(finished) == [40]


@pytest.mark.parametrize("start", ["2020-01-06 20:00", "2020-01-06 11:00Z"])
def test_start_is_on_the_feeds_clock_unless_it_has_an_offset(start):
    bars = generate_bars(60, freq="h").tz_localize("Asia/Tokyo")
    finished = run_cerebro(Cerebro(stdstats=False, start=start), BuyOnce, bars)
    assert get_orders(finished)["created_time"].tolist() == [bars.index[20]]


def test_invalid_starts_are_refused():
    with pytest.raises(ParameterError, match="start"):
        run_cerebro(Cerebro(start="soon"), BuyOnce)
    with pytest.raises(TypeError, match="start"):
        run_cerebro(Cerebro(start=2020), BuyOnce)
    cerebro = Cerebro(start=dt.date(2020, 2, 3))
    cerebro.setbroker(bt.brokers.BackBroker())
    with pytest.raises(ParameterError, match="own broker"):
        run_cerebro(cerebro, BuyOnce)


@pytest.mark.parametrize("stdstats", [True, False])
def test_progress_is_reported_every_thousand_bars(stdstats):
    counts = []
    run_cerebro(Cerebro(stdstats=stdstats, progress=counts.append), BuyOnce, generate_bars(2_100))
    assert counts == [1_000, 2_000]


class RoundTrips(bt.Strategy):
    params = (("size", 10),)

    def next(self):
        if change := {2: 1, 4: 1, 6: -3, 9: 1, 12: 1}.get(len(self)):
            (self.buy if change > 0 else self.sell)(size=abs(change) * self.p.size)
        if len(self) == 20:
            self.broker.add_cash(500)
            self.buy(size=1_000_000)


def compute_expected_equity(size):
    changes = pd.Series([1, 1, -3, 1, 1], BARS.index[[2, 4, 6, 9, 12]]) * size
    changes = changes.reindex(BARS.index, fill_value=0)
    cash = 10_000 - (changes * BARS["open"]).cumsum() + 500 * (np.arange(60) >= 20)
    return cash + changes.cumsum() * BARS["close"], changes.cumsum()


def test_the_record_of_a_run():
    finished = run_cerebro(Cerebro(stdstats=False), RoundTrips)
    equity, sizes = compute_expected_equity(10)
    np.testing.assert_allclose(get_equity(finished), equity)
    np.testing.assert_allclose(get_exposure(finished), abs(sizes) * BARS["close"] / equity)
    assert finished.broker.deposits == [(bt.date2num(BARS.index[20]), 500)]
    opens, trades = BARS["open"].to_numpy(), get_trades(finished)
    profits = [10 * (2 * opens[6] - opens[2] - opens[4]), 10 * (opens[6] - opens[9])]
    assert trades[["size", "bar_count"]].to_numpy().tolist() == [[20, 4], [-10, 3], [10, 47]]
    np.testing.assert_allclose(trades["profit"], [*profits, 0])
    np.testing.assert_allclose(trades["exit_price"], [opens[6], opens[9], np.nan])


@pytest.mark.parametrize(
    ("cerebro_class", "observer"),
    [(Cerebro, None), (bt.Cerebro, bt.observers.Broker), (bt.Cerebro, bt.observers.Value)],
)
def test_each_run_of_an_optimization_keeps_its_equity(cerebro_class, observer):
    cerebro = cerebro_class(stdstats=False, optreturn=False, maxcpus=1)
    cerebro.adddata(create_stock_feed(BARS))
    cerebro.optstrategy(RoundTrips, size=[5, 10])
    if observer:
        cerebro.addobserver(observer)
    for (run,), size in zip(cerebro.run(), [5, 10], strict=True):
        np.testing.assert_allclose(get_equity(run), compute_expected_equity(size)[0])


@pytest.mark.parametrize("options", [{"stdstats": False}, {"exactbars": 1}])
def test_equity_is_none_where_nothing_recorded_it(options):
    assert get_equity(run_cerebro(bt.Cerebro(**options), RoundTrips)) is None
