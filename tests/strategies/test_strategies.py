import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import (
    CalmTrend,
    Cerebro,
    LossRank,
    MissSide,
    OrderWarning,
    QuantileLoss,
    RiskBudget,
    SqueezeBreakout,
    price_feed,
    run_backtest,
)
from btpinball.engine.recording import get_orders
from btpinball.strategies.base import SampleStrategy
from btpinball.strategies.indicators import MovingRange
from support import (
    MODES,
    LiveFeed,
    compute_reference_loss,
    compute_reference_rank,
    create_stock_feed,
    generate_bars,
    record_indicator,
    run_strategy,
)

BARS = generate_bars(420)
every_strategy = pytest.mark.parametrize(
    "strategy", [CalmTrend, SqueezeBreakout, MissSide, RiskBudget]
)


def set_commission(cerebro):
    cerebro.broker.setcommission(0.001)


def list_fills(strategy, bars=BARS, **options):
    finished = run_strategy(strategy, bars, history=40, prepare=set_commission, **options)
    fills = [order.executed for order in finished.broker.orders if order.executed.size]
    return [(bt.num2date(fill.dt), fill.size, fill.price) for fill in fills]


def get_indicator(strategy, indicator_class):
    return next(x for x in strategy.getindicators() if isinstance(x, indicator_class))


def compute_sides(strategy, **params):
    """The side held after each bar's open."""
    sizes = pd.Series({time: size for time, size, _ in list_fills(strategy, **params)})
    return np.sign(sizes.reindex(BARS.index, fill_value=0).cumsum())


def compute_loss(quantile=0.5):
    return pd.Series(compute_reference_loss(BARS.close, BARS.open, 14, quantile, True), BARS.index)


def compute_rank(line):
    return pd.Series(compute_reference_rank(list(line), 40), BARS.index)


@pytest.mark.parametrize("use_loss", [True, False])
def test_calm_trend_follows_its_rule(use_loss):
    expected = BARS.close > BARS.close.rolling(100).mean()
    expected &= (compute_rank(compute_loss()) < 0.5) | (not use_loss)
    assert compute_sides(CalmTrend, use_loss=use_loss).tolist() == [0, *expected[:-1]]


@pytest.mark.parametrize("use_loss", [True, False])
def test_squeeze_breakout_follows_its_rule(use_loss):
    earlier = BARS.close.shift().rolling(20)
    side, expected = 0, [0]
    lowest_ranks = compute_rank(compute_loss()).rolling(10).min()
    for close, top, bottom, lowest in zip(
        BARS.close, earlier.max(), earlier.min(), lowest_ranks, strict=True
    ):
        if lowest < (0.2 if use_loss else 2) and not bottom <= close <= top:
            side = 1 if close > top else -1
        elif side * (close - (top + bottom) / 2) < 0:
            side = 0
        expected.append(side)
    assert compute_sides(SqueezeBreakout, use_loss=use_loss).tolist() == expected[:-1]


def test_miss_side_follows_its_rule():
    gap = compute_loss(0.9) - compute_loss(0.1)
    expected = 1 * ((gap > 0) & (compute_rank(gap) > 0.81)) - (
        (gap < 0) & (compute_rank(gap) < 0.19)
    )
    assert compute_sides(MissSide, unusual=0.81).tolist() == [0, *expected[:-1]]


@every_strategy
@pytest.mark.slow
def test_same_trades_in_every_mode_filled_at_the_open(strategy):
    expected = list_fills(strategy)
    assert len(expected) > 5
    assert [price for *_, price in expected] == pytest.approx([BARS.open[t] for t, *_ in expected])
    for mode in MODES:
        assert list_fills(strategy, mode=mode) == expected
    assert (
        list_fills(strategy, create_stock_feed(BARS))
        == list_fills(strategy, LiveFeed(rows=BARS))
        == expected
    )


def list_position_sides(finished, feed):
    """The time and the new side of each fill that changes the side of a position."""
    fills = [x.executed for x in finished.broker.orders if x.data is feed and x.executed.size]
    sides = pd.Series({x.dt: np.sign(round(x.psize, 6)) for x in fills})
    return list(sides[sides != sides.shift()].items())


@every_strategy
@pytest.mark.parametrize(
    ("create_feed", "mode"), [(price_feed, "runonce"), (create_stock_feed, "next")]
)
@pytest.mark.slow
def test_each_symbol_is_traded_as_if_alone(strategy, create_feed, mode):
    late_bars = generate_bars(420, seed=1)[150:].sample(frac=0.9, random_state=0).sort_index()
    options = {"history": 40, "fractional": True, "mode": mode}
    portfolio = run_strategy(strategy, create_feed(late_bars), create_feed(BARS), **options)
    for feed, bars in zip(portfolio.datas, (late_bars, BARS), strict=True):
        alone = run_strategy(strategy, create_feed(bars), **options)
        assert list_position_sides(portfolio, feed) == list_position_sides(alone, alone.data) != []


@every_strategy
def test_two_equal_symbols_each_get_half_of_the_position(strategy):
    options = {"history": 40, "fractional": True}
    alone = get_orders(run_strategy(strategy, BARS, **options))
    portfolio = get_orders(run_strategy(strategy, BARS, BARS, **options))
    assert portfolio["size"][:2].tolist() == pytest.approx([alone["size"][0] / 2] * 2)


@every_strategy
@pytest.mark.slow
def test_a_symbol_shorter_than_the_warmup_delays_no_other(strategy):
    options = {"history": 40, "fractional": True}
    portfolio = run_strategy(strategy, BARS, BARS[-10:], **options)
    alone = run_strategy(strategy, BARS, **options)
    assert list_position_sides(portfolio, portfolio.data) == list_position_sides(alone, alone.data)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [CalmTrend, RiskBudget])
def test_a_resampled_copy_is_not_a_second_symbol(strategy):
    def add_weeks(cerebro):
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)

    actual, expected = (
        run_backtest(strategy, BARS, {"history": 40}, setup=setup) for setup in (add_weeks, None)
    )
    pd.testing.assert_frame_equal(actual.trades, expected.trades)
    pd.testing.assert_frame_equal(actual.comparison, expected.comparison)


@every_strategy
def test_cutting_off_later_bars_changes_no_earlier_trade(strategy):
    early = [trade for trade in list_fills(strategy) if trade[0] < BARS.index[300]]
    assert list_fills(strategy, BARS[:300]) == early


@every_strategy
@pytest.mark.parametrize("count", [0, 5, 30])
def test_short_data_gives_no_trades(strategy, count):
    assert list_fills(strategy, BARS[:count]) == []


@every_strategy
def test_invalid_arguments_are_refused(strategy):
    with pytest.raises(ValueError, match="no open column"):
        run_strategy(strategy, BARS[["close"]])
    with pytest.raises(TypeError, match="Did you mean length="):
        run_strategy(strategy, BARS, lenght=3)
    for name in strategy.params._getkeys():
        with pytest.raises((TypeError, ValueError), match=name):
            run_strategy(strategy, BARS[:5], **{name: -1})


class ConstantSide(SampleStrategy):
    params = (("side", 1),)

    def next(self):
        self.hold(self.p.side)


def create_constant_bars(price=100.0):
    return generate_bars(6).assign(open=price, high=price, low=price, close=price)


@pytest.mark.parametrize("side", [1, -1])
def test_size_is_within_the_cash(side):
    assert (
        run_strategy(
            ConstantSide, create_constant_bars(), side=side, prepare=set_commission
        ).position.size
        == side * 949
    )


def test_a_rejected_order_is_reported_and_tried_again():
    bars = create_constant_bars()
    bars.iloc[1, 0] = 120
    with pytest.warns(OrderWarning, match="1 of its orders went unfilled.*not enough cash"):
        finished = run_strategy(ConstantSide, bars)
    assert finished.rejected == [(bars.index[1], "not enough cash")]
    assert finished.position.size == 950


def test_an_unaffordable_unit_is_listed_once_and_bought_when_its_price_falls():
    prices = [120_000.0, 130_000, 110_000, 115_000, 90_000, 90_000]
    bars = generate_bars(6).assign(open=prices, high=prices, low=prices, close=prices)
    with pytest.warns(OrderWarning, match="1 of its orders"):
        finished = run_strategy(ConstantSide, bars)
    assert get_orders(finished)["fill_time"].tolist() == [bars.index[5]]


def test_a_unit_that_costs_more_than_the_cash():
    with pytest.warns(OrderWarning, match="less than one unit.*fractional=True"):
        assert not run_strategy(ConstantSide, create_constant_bars(1e6)).position
    assert run_strategy(
        ConstantSide, create_constant_bars(1e6), fractional=True
    ).position.size == pytest.approx(0.095)


@pytest.mark.parametrize("mode", ["runonce", "next", "exactbars=1"])
@pytest.mark.parametrize("invalid_price", [np.nan, 0])
def test_orders_wait_for_a_valid_close_and_then_a_valid_open(invalid_price, mode):
    bars = create_constant_bars()
    bars.loc[bars.index[0], "close"] = bars.loc[bars.index[2:4], "open"] = invalid_price
    finished = run_strategy(ConstantSide, bars, mode=mode)
    orders = get_orders(finished)[["created_time", "fill_time", "fill_size", "fill_price"]]
    assert orders.to_numpy().tolist() == [[bars.index[1], bars.index[4], 950, 100]]


@pytest.mark.parametrize("column", ["open", "close"])
@pytest.mark.parametrize("mode", ["runonce", "next"])
def test_calm_trend_skips_a_missing_value(column, mode):
    bars = BARS.copy()
    bars.loc[bars.index[200], column] = np.nan
    losses = compute_reference_loss(bars.close, bars.open, 14, 0.5, True, "skip")
    is_rising = bars.close > bars.close.rolling(100, min_periods=99).mean()
    signal = (1 * (is_rising & (compute_rank(losses) < 0.5))).where(bars.close.notna()).ffill()
    signal.iloc[:99] = 0
    expected = signal.shift(fill_value=0).where(bars.open.notna()).ffill()
    assert compute_sides(CalmTrend, bars=bars, mode=mode).tolist() == expected.tolist()


@pytest.mark.parametrize("mode", ["runonce", "next", "exactbars=1"])
def test_the_moving_range_skips_missing_values(mode):
    bars = BARS[:60].copy()
    bars.loc[bars.index[[10, 30, 31, 32, 33]], "close"] = np.nan
    table = record_indicator(lambda _: MovingRange(period=3), bars, mode=mode).table
    expected = bars.close.dropna().rolling(3).agg(["min", "max"]).reindex(bars.index)
    np.testing.assert_array_equal(table, expected)


@every_strategy
@pytest.mark.parametrize("mode", ["runonce", "no-preload"])
@pytest.mark.slow
def test_a_zero_price_is_missing(strategy, mode):
    def run_with(value):
        bars = BARS.copy()
        bars.loc[bars.index[200], "open"] = bars.loc[bars.index[250], "close"] = value
        bars.loc[bars.index[300], ["open", "high", "low", "close"]] = value
        return run_strategy(strategy, bars, history=40, mode=mode)

    actual, expected = run_with(0), run_with(np.nan)
    np.testing.assert_array_equal(
        get_indicator(actual, LossRank).array, get_indicator(expected, LossRank).array
    )
    assert len(get_orders(expected)) > 2
    assert get_orders(actual).equals(get_orders(expected))


@every_strategy
def test_a_missing_open_is_not_read_as_zero(strategy):
    bars = BARS.copy()
    bars.loc[bars.index[200], "open"] = np.nan
    finished = run_strategy(strategy, bars, history=40)
    assert np.nanmax(get_indicator(finished, QuantileLoss).array) < 0.02


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("cerebro_class", [bt.Cerebro, Cerebro])
def test_an_insolvent_strategy_closes_its_position_and_stops(cerebro_class, mode):
    prices = [100.0, 100, 160, 260, 290, 180, 110, 70]
    bars = generate_bars(8).assign(open=prices, high=prices, low=prices, close=prices)
    cerebro = cerebro_class(stdstats=False, **MODES[mode])
    cerebro.adddata(price_feed(bars))
    cerebro.addstrategy(ConstantSide, side=-1)
    with pytest.warns(OrderWarning, match="insolvent from 2020-01-09"):
        [finished] = cerebro.run()
    assert finished.insolvency_time == bars.index[3]
    assert get_orders(finished)["fill_size"].tolist() == [-95, 95]
    assert finished.broker.getvalue() == 10_000 - 95 * 190


def test_a_close_of_zero_is_not_insolvency():
    bars = create_constant_bars()
    bars.loc[bars.index[3], "close"] = 0
    finished = run_strategy(
        ConstantSide, create_stock_feed(bars), prepare=lambda x: x.broker.setcommission(leverage=3)
    )
    assert finished.insolvency_time is None
    assert finished.position.size == 2850


@pytest.mark.parametrize(
    ("sides", "weight", "expected"),
    [((1, 1), None, [475, 950]), ((-1, 1), None, [-475, 950]), ((0, 1), 1, [0, 1900])],
)
def test_hold_shares_the_equity_between_feeds(sides, weight, expected):
    class Portfolio(SampleStrategy):
        def next(self):
            for side, feed in zip(sides, self.datas, strict=True):
                self.hold(side, feed, weight=weight)

    finished = run_strategy(Portfolio, create_constant_bars(), create_constant_bars(50.0))
    assert [finished.getposition(feed).size for feed in finished.datas] == expected


@pytest.mark.parametrize("mode", ["runonce", "no-preload"])
def test_trade_to_waits_for_its_own_feed(mode):
    class Early(SampleStrategy):
        def prenext(self):
            self.next()

        def next(self):
            self.trade_to(-7, self.data1)
            self.trade_to(3)

    bars = create_constant_bars()
    orders = get_orders(run_strategy(Early, bars, bars[2:], mode=mode))
    assert orders["size"].tolist() == [3, -7]
    assert orders["fill_time"].tolist() == [bars.index[1], bars.index[3]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
def test_the_rank_drives_signals(mode):
    class Calm(bt.Indicator):
        lines = ("signal",)

        def __init__(self):
            self.lines.signal = 0.49 - LossRank(history=40)

    cerebro = bt.Cerebro(stdstats=False, **MODES[mode])
    cerebro.adddata(create_stock_feed(BARS))
    cerebro.add_signal(bt.SIGNAL_LONG, Calm)
    orders = cerebro.run()[0].broker.orders
    calm = compute_rank(compute_loss()) < 0.49
    placed = [bt.num2date(order.created.dt) for order in orders]
    assert placed == list(BARS.index[calm != calm.shift(fill_value=False)])


def test_hold_takes_a_side_and_no_size():
    with pytest.raises(ValueError, match="trade_to"):
        run_strategy(ConstantSide, BARS, side=0.5)
