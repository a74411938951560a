"""With backtrader's own broker, no order fills at a zero or absent price."""

import backtrader as bt
import numpy as np
import pytest

from btpinball import DataError, price_feed
from support import MODES, generate_bars, run_strategy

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


def test_limit_order_waits_for_a_present_open():
    def submit(strategy):
        strategy.buy(exectype=bt.Order.Limit, price=200)

    strategy = run_strategy(SingleOrder, replace_prices([5], np.nan, ["open"]), submit=submit)
    assert strategy.fills == [(6, BARS.open.iloc[6])]


@pytest.mark.parametrize(("zero_rows", "price_row"), [([8], 4), ([4], 5), ([4, 5], 6)])
def test_cheat_on_close_waits_for_a_nonzero_close(zero_rows, price_row):
    bars = replace_prices(zero_rows, 0, ["close"])
    strategy = run_strategy(SingleOrder, bars, prepare=lambda x: x.broker.set_coc(True))
    assert [price for _, price in strategy.fills] == [BARS.close.iloc[price_row]]


def test_slippage_is_not_capped_at_a_zero_or_absent_range():
    def record_fills(bars, **options):
        def prepare(cerebro):
            cerebro.broker.set_slippage_fixed(0.01, **options)

        return run_strategy(SingleOrder, bars, prepare=prepare).fills

    assert record_fills(replace_prices([5], 0, ["high", "low"])) == [(6, BARS.open.iloc[6] + 0.01)]
    with pytest.raises(DataError, match="slip_out=True"):
        record_fills(BARS[["open", "close"]])
    assert record_fills(BARS[["open", "close"]], slip_out=True) == [(5, BARS.open.iloc[5] + 0.01)]


def test_valid_bars_of_one_size_need_no_guard():
    strategy = run_strategy(SingleOrder, BARS - 200, BARS[3:])
    assert [feed.order_guard for feed in strategy.datas] == [None, None]
