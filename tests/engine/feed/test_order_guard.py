"""With backtrader's own broker, no order fills on a stale bar or at an invalid price."""

import datetime as dt

import backtrader as bt
import numpy as np
import pytest

from btpinball import Cerebro, DataError, price_feed
from support import MODES, create_csv_feed, generate_bars, run_strategy

BARS = generate_bars(30)


class SingleOrder(bt.Strategy):
    """Calls `submit(self)` on the fifth bar, and records each fill's bar and price."""

    params = (("submit", lambda self: self.buy()),)

    def __init__(self):
        self.fills = []

    def next(self):
        if len(self) == 5:
            self.p.submit(self)

    def notify_order(self, order):
        if order.status == order.Completed:
            self.fills.append((len(self) - 1, order.executed.price))


def replace_prices(rows, value, columns=("open", "high", "low")):
    bars = BARS.copy()
    bars.loc[bars.index[rows], list(columns)] = value
    return bars


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_market_order_waits_for_a_valid_open(value, mode):
    strategy = run_strategy(SingleOrder, replace_prices([5, 6], value, ["open"]), mode=mode)
    assert strategy.fills == [(7, BARS.open.iloc[7])]
    assert np.isfinite(strategy.broker.getvalue())


def test_order_on_a_second_feed_waits_too():
    feeds = BARS, replace_prices([5], 0)
    strategy = run_strategy(SingleOrder, *feeds, submit=lambda s: s.buy(s.data1))
    assert strategy.fills == [(6, BARS.open.iloc[6])]


@pytest.mark.parametrize(
    "submit",
    [
        lambda s: s.buy(exectype=bt.Order.Limit, price=50),
        lambda s: s.sell(exectype=bt.Order.Stop, price=50),
        lambda s: s.sell(exectype=bt.Order.StopTrail, trailamount=50),
    ],
)
def test_zero_prices_trigger_no_resting_order(submit):
    assert run_strategy(SingleOrder, replace_prices([8], 0), submit=submit).fills == []


def test_children_of_a_bracket_wait_for_their_parent_and_for_valid_prices():
    def submit(strategy):
        strategy.buy_bracket(exectype=bt.Order.Market, stopprice=50, limitprice=60)

    strategy = run_strategy(SingleOrder, replace_prices([5, 7], 0), submit=submit)
    assert strategy.fills == [(6, BARS.open.iloc[6]), (8, BARS.open.iloc[8])]


def test_resampled_bar_with_a_zero_open_fills_nothing():
    def prepare(cerebro):
        cerebro.resampledata(price_feed(bars), timeframe=bt.TimeFrame.Weeks)

    bars = generate_bars(40)
    bars.iloc[25, 0] = 0
    assert run_strategy(SingleOrder, prepare=prepare).fills == [(6, bars.open.iloc[30])]


@pytest.mark.parametrize("bars", [BARS[["close"]], BARS.assign(open=0)])
def test_feed_with_no_opens_fills_only_at_the_close(bars):
    with pytest.raises(DataError, match="no open prices"):
        run_strategy(SingleOrder, bars)
    strategy = run_strategy(SingleOrder, bars, submit=lambda s: s.buy(exectype=bt.Order.Close))
    assert strategy.fills == [(5, BARS.close.iloc[5])]


def test_limit_order_waits_for_a_finite_open():
    def submit(strategy):
        strategy.buy(exectype=bt.Order.Limit, price=200)

    strategy = run_strategy(SingleOrder, replace_prices([5], np.nan, ["open"]), submit=submit)
    assert strategy.fills == [(6, BARS.open.iloc[6])]


@pytest.mark.parametrize(("zero_rows", "price_row"), [([8], 4), ([4], 5), ([4, 5], 6)])
def test_cheat_on_close_waits_for_a_nonzero_close(zero_rows, price_row):
    bars = replace_prices(zero_rows, 0, ["close"])
    strategy = run_strategy(SingleOrder, bars, prepare=lambda x: x.broker.set_coc(True))
    assert [price for _, price in strategy.fills] == [BARS.close.iloc[price_row]]


def test_slippage_is_not_capped_at_a_zero_or_missing_range():
    def record_fills(bars, **options):
        def prepare(cerebro):
            cerebro.broker.set_slippage_fixed(0.01, **options)

        return run_strategy(SingleOrder, bars, prepare=prepare).fills

    assert record_fills(replace_prices([5], 0, ["high", "low"])) == [(6, BARS.open.iloc[6] + 0.01)]
    with pytest.raises(DataError, match="slip_out=True"):
        record_fills(BARS[["open", "close"]])
    assert record_fills(BARS[["open", "close"]], slip_out=True) == [(5, BARS.open.iloc[5] + 0.01)]


@pytest.mark.parametrize("cerebro_class", [bt.Cerebro, Cerebro])
def test_slippage_that_the_strategy_sets_is_guarded(cerebro_class):
    def submit(strategy):
        strategy.broker.set_slippage_fixed(0.01)
        strategy.buy()

    cerebro = cerebro_class(stdstats=False)
    cerebro.adddata(price_feed(replace_prices([5], 0, ["high", "low"])))
    cerebro.addstrategy(SingleOrder, submit=submit)
    assert cerebro.run()[0].fills == [(6, BARS.open.iloc[6] + 0.01)]


HOLIDAY_BARS = BARS.drop(BARS.index[5:7])


@pytest.mark.parametrize("mode", ["runonce", "no-preload"])
@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({"exectype": bt.Order.Limit, "price": 500}, "open"),
        ({"exectype": bt.Order.Stop, "price": 5}, "open"),
        ({"exectype": bt.Order.Close}, "close"),
    ],
)
def test_order_waits_through_a_holiday(options, column, mode):
    strategy = run_strategy(
        SingleOrder, HOLIDAY_BARS, BARS, submit=lambda s: s.buy(**options), mode=mode
    )
    assert strategy.fills == [(7, BARS[column].iloc[7])]


def test_cheat_on_close_does_not_fill_at_the_close_before_a_holiday():
    frames = BARS.drop(BARS.index[4]), BARS
    strategy = run_strategy(SingleOrder, *frames, prepare=lambda x: x.broker.set_coc(True))
    assert strategy.fills == [(5, BARS.close.iloc[5])]


def test_cheat_on_open_fills_at_the_open_of_a_new_bar_only():
    class AtOpen(SingleOrder):
        def next_open(self):
            if len(self) in (2, 5):
                self.buy()

    def prepare(cerebro):
        cerebro.p.cheat_on_open = True

    strategy = run_strategy(AtOpen, HOLIDAY_BARS, BARS, submit=id, prepare=prepare)
    assert strategy.fills == [(2, BARS.open.iloc[2]), (7, BARS.open.iloc[7])]


@pytest.mark.parametrize(
    "get_valid",
    [
        lambda times: bt.Order.DAY,
        lambda times: dt.timedelta(days=4),
        lambda times: times.date() + dt.timedelta(days=4),
        lambda times: times.datetime() + dt.timedelta(days=4),
        lambda times: dt.datetime(2020, 1, 15, 16),
    ],
)
def test_order_expires_as_on_a_stock_csv_feed(get_valid):
    class Expiring(SingleOrder):
        def notify_order(self, order):
            if order.status == order.Expired:
                self.fills.append(self.data.datetime.date())

    def submit(strategy):
        strategy.buy(exectype=bt.Order.Limit, price=1, valid=get_valid(strategy.data.datetime))

    actual, expected = (
        run_strategy(Expiring, feed, submit=submit).fills for feed in (BARS, create_csv_feed(BARS))
    )
    assert actual == expected != []


@pytest.mark.parametrize(
    "bars", [BARS, BARS.tz_localize("Asia/Tokyo"), BARS.shift(freq="9h").tz_localize("US/Eastern")]
)
@pytest.mark.parametrize(
    "schedule",
    [
        {"when": bt.timer.SESSION_END, "monthdays": [1], "monthcarry": True},
        {"when": bt.timer.SESSION_START, "cheat": True},
        {"when": dt.time(15, 30), "weekdays": [5]},
    ],
)
def test_timer_fires_as_on_a_stock_csv_feed(schedule, bars):
    class Scheduled(bt.Strategy):
        def start(self):
            self.dates, self.timer = [], self.add_timer(**schedule)

        def notify_timer(self, timer, when):
            assert timer is self.timer
            self.dates.append((when.date(), self.data.datetime.date()))

    expected = run_strategy(Scheduled, create_csv_feed(BARS)).dates
    assert run_strategy(Scheduled, bars).dates == expected != []
