"""Beside a finer feed, no bar is visible early and no order fills at a price that is past."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import Cerebro, DataError, DataWarning, ParameterError, QuantileLoss, price_feed
from support import (
    LiveFeed,
    create_csv_feed,
    create_stock_feed,
    record_line,
    resample_bars,
    run_optimization,
    run_strategy,
)

MINUTES, DAYS, WEEKS = bt.TimeFrame.Minutes, bt.TimeFrame.Days, bt.TimeFrame.Weeks


def create_counting_bars(times):
    """Bar n opens at 1000 + n and closes at 1001 + n, so that a price identifies an instant."""
    opens = 1000.0 + np.arange(len(times))
    columns = {"open": opens, "high": opens + 1, "low": opens, "close": opens + 1}
    return pd.DataFrame(columns, pd.DatetimeIndex(times, name="date"))


def create_session_bars(start, day_count, first_time="10h", bar_count=12, frequency="30min"):
    times = [
        time
        for day in pd.bdate_range(start, periods=day_count)
        for time in pd.date_range(day + pd.Timedelta(first_time), periods=bar_count, freq=frequency)
    ]
    return create_counting_bars(times)


HALF_HOURS = create_session_bars("2024-03-04", 15)  # New York changes its offset on 10 March.
DAILY = create_counting_bars(pd.bdate_range("2023-01-02", periods=150).delete([10, 59, 64, 140]))


class PriceRecorder(bt.Strategy):
    """Records the closes of both feeds on each step, and buys the last feed if `trades`."""

    params = (("trades", False),)

    def __init__(self):
        self.closes, self.fills = [], []

    def prenext(self):
        self.next()

    def next(self):
        closes = [feed.close[0] if len(feed) else 1000 for feed in (self.data, self.datas[-1])]
        self.closes.append(closes)
        if self.p.trades and len(self.datas[-1]):
            self.buy(self.datas[-1], size=1 / 128, latest_close=closes[0])

    def notify_order(self, order):
        if order.status == order.Completed:
            self.fills.append((order.info.latest_close, order.executed.price))


def assert_delivery_lag(strategy, coarse, max_lag=1):
    """Each coarse close appears with the same fine close, or up to `max_lag` fine bars later."""
    fine_closes, coarse_closes = np.transpose(strategy.closes)
    assert (coarse_closes <= fine_closes).all()
    closes, first_steps = np.unique(coarse_closes, return_index=True)
    assert set(closes) - {1000} == set(coarse.close)
    assert (fine_closes[first_steps] - closes)[closes > 1000].max() <= max_lag


PERIODS = {
    "hours": (HALF_HOURS, "1h", "left"),
    "four hours": (HALF_HOURS, "4h", "left"),
    "days": (HALF_HOURS, "D", "left"),
    "weeks of half hours": (HALF_HOURS, "W-MON", "left"),
    "two trading days": (DAILY[70:130], "2B", "left"),
    "weeks by Monday": (DAILY, "W-MON", "left"),
    "weeks by Friday": (DAILY, "W-FRI", "right"),
    "months by first day": (DAILY, "MS", "left"),
    "months by last day": (DAILY, "ME", "right"),
    "months by last weekday": (DAILY, "BME", "right"),
    "quarters by last day": (DAILY, "QE", "right"),
}


@pytest.mark.parametrize(
    ("create_feed", "mode"),
    [(price_feed, "runonce"), (price_feed, "exactbars=1"), (create_stock_feed, "no-preload")],
)
@pytest.mark.parametrize("period", PERIODS)
@pytest.mark.slow
def test_coarse_bar_arrives_with_the_first_finer_bar_that_reaches_its_end(
    period, create_feed, mode
):
    fine, rule, side = PERIODS[period]
    coarse = resample_bars(fine, rule, side)
    strategy = run_strategy(PriceRecorder, create_feed(fine), coarse, mode=mode)
    is_completed = period in ("hours", "weeks by Friday")
    assert_delivery_lag(strategy, coarse, max_lag=0 if period == "hours" else 1)
    fine_closes = [close for close, _ in strategy.closes]
    assert fine_closes[: len(fine)] == list(fine.close)
    assert len(fine_closes) <= len(fine) + 1 - is_completed


def test_late_coarse_bar_shows_its_own_date():
    class DateRecorder(bt.Strategy):
        def nextstart(self):
            self.times = [str(feed.datetime.datetime())[:16] for feed in (self, *self.datas)]

    for mode in ("runonce", "next"):
        strategy = run_strategy(DateRecorder, HALF_HOURS, resample_bars(HALF_HOURS, "D"), mode=mode)
        assert strategy.times == ["2024-03-05 10:00", "2024-03-05 10:00", "2024-03-04 23:59"]


def test_coarse_bar_with_no_finer_bar_has_its_own_step():
    days = resample_bars(HALF_HOURS, "D")
    fine = HALF_HOURS.drop(HALF_HOURS.loc["2024-03-06"].index)
    closes = run_strategy(PriceRecorder, fine, days).closes
    assert closes[23:27] == [[1024, 1012], [1024, 1024], [1024, 1036], [1037, 1036]]


@pytest.mark.parametrize("period", PERIODS)
@pytest.mark.slow
def test_finer_feed_may_have_unknown_timestamps(period):
    fine, rule, side = PERIODS[period]
    coarse = resample_bars(fine, rule, side)
    size = {"timeframe": MINUTES, "compression": 30} if fine is HALF_HOURS else {}
    feed = create_csv_feed(fine, **size)
    assert_delivery_lag(run_strategy(PriceRecorder, feed, coarse), coarse)


def test_order_of_adding_the_feeds_does_not_matter():
    coarse = resample_bars(HALF_HOURS, "D")
    closes = run_strategy(PriceRecorder, coarse, HALF_HOURS).closes
    assert [x[::-1] for x in closes] == run_strategy(PriceRecorder, HALF_HOURS, coarse).closes


@pytest.mark.parametrize("side", ["left", "right"])
def test_week_whose_label_could_be_either_end_is_safe_for_both(side):
    weeks = resample_bars(DAILY, "W-SUN", side)
    with pytest.warns(DataWarning, match="data1 may be either end.*stamped_at"):
        strategy = run_strategy(PriceRecorder, DAILY, weeks, trades=True)
    assert_delivery_lag(strategy, weeks, max_lag=6)
    assert len(strategy.fills) > 100
    assert all(price >= latest_close for latest_close, price in strategy.fills)
    feed = price_feed(weeks, stamped_at="start" if side == "left" else "close")
    assert_delivery_lag(run_strategy(PriceRecorder, DAILY, feed), weeks)


def test_weeks_with_one_unknown_label_pair_and_fill_without_delay():
    weeks = resample_bars(DAILY, "W-SUN", "right")
    strategy = run_strategy(PriceRecorder, weeks, weeks, trades=True)
    assert strategy.fills == [(price, price) for price in weeks.open[1:]]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("rules", [("MS", "ME"), ("QS", "QE"), ("BMS", "BME")])
def test_bars_of_one_period_arrive_together_whichever_end_labels_them(rules, step):
    frames = [resample_bars(DAILY, *x) for x in zip(rules, ("left", "right"), strict=True)]
    strategy = run_strategy(PriceRecorder, *frames[::step], trades=True)
    assert strategy.closes == [[close, close] for close in frames[0].close]
    assert strategy.fills == [(price, price) for price in frames[0].open[1:]]


def test_weeks_to_friday_and_weeks_from_monday_each_arrive_at_their_end():
    days = create_counting_bars(pd.date_range("2024-01-01", periods=70))
    frames = resample_bars(days, "W-MON"), resample_bars(days, "W-FRI", "right")
    strategy = run_strategy(PriceRecorder, *frames, trades=True)
    assert strategy.closes[:3] == [[1000, 1005], [1007, 1005], [1007, 1012]]
    # The second order has seen the weekend, with which the next week to Friday starts.
    assert strategy.fills[:2] == [(1000, 1005), (1007, 1012)]


def test_holiday_does_not_separate_the_weeks_of_two_symbols():
    weeks = resample_bars(DAILY, "W-FRI", "right")
    shifted = weeks.rename({weeks.index[5]: weeks.index[5] - pd.Timedelta(days=1)})
    closes = run_strategy(PriceRecorder, weeks, shifted).closes
    assert closes == [[close, close] for close in weeks.close]


def test_evening_labels_beside_other_days_are_refused_unless_stamped():
    bars = DAILY[:20]
    with pytest.raises(DataError, match="labelled 22:00.*stamped_at"):
        run_strategy(PriceRecorder, bars, bars.shift(freq="-2h"))
    for offset, stamped_at in [("-2h", "start"), ("22h", "close")]:
        feed = price_feed(bars.shift(freq=offset), stamped_at=stamped_at)
        closes = run_strategy(PriceRecorder, bars, feed).closes
        assert closes == [[close, close] for close in bars.close]


def test_afternoon_label_of_a_day_may_be_its_close():
    days = resample_bars(HALF_HOURS, "D").shift(freq="16h")
    fills = run_strategy(PriceRecorder, HALF_HOURS, days, trades=True).fills
    assert fills
    assert all(price >= latest_close for latest_close, price in fills)


def test_naive_hours_beside_zoned_hours_are_refused():
    with pytest.raises(DataError, match="data0 have no zone.*tzinput"):
        run_strategy(bt.Strategy, HALF_HOURS, HALF_HOURS.tz_localize("America/New_York"))


def test_weeks_arrive_with_those_of_a_zoned_stock_feed():
    weeks = resample_bars(DAILY, "W-MON")
    stock_feed = create_stock_feed(weeks.tz_localize("America/New_York"))
    closes = run_strategy(PriceRecorder, stock_feed, weeks).closes
    assert closes == [[close, close] for close in weeks.close]


def test_order_waits_for_a_month_that_a_stock_feed_has_not_shown():
    stock_feed = create_stock_feed(resample_bars(DAILY, "MS"))
    months = resample_bars(DAILY, "ME", "right")
    fills = run_strategy(PriceRecorder, stock_feed, months, trades=True).fills
    assert {price - latest_close for latest_close, price in fills} == {0}


def test_finer_stock_feed_is_refused_under_exactbars():
    feeds = create_stock_feed(HALF_HOURS), resample_bars(HALF_HOURS, "D")
    with pytest.raises(ParameterError, match="exactbars=-1"):
        run_strategy(bt.Strategy, *feeds, mode="exactbars=1")
    assert_delivery_lag(run_strategy(PriceRecorder, *feeds, mode="exactbars=-1"), feeds[1])


@pytest.mark.parametrize("fine_stamp", ["start", "close"])
@pytest.mark.parametrize("coarse_stamp", ["start", "close"])
def test_close_stamped_bars(fine_stamp, coarse_stamp):
    coarse = resample_bars(HALF_HOURS, "1h")
    feeds = [
        price_feed(bars.shift(freq=length) if stamp == "close" else bars, stamped_at=stamp)
        for bars, length, stamp in [(HALF_HOURS, "30min", fine_stamp), (coarse, "1h", coarse_stamp)]
    ]
    strategy = run_strategy(PriceRecorder, *feeds, trades=True)
    assert_delivery_lag(strategy, coarse, max_lag=0)
    assert all(price >= latest_close for latest_close, price in strategy.fills)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Sydney"])
@pytest.mark.parametrize("layout", ["zoned dates", "plain dates", "fine in UTC", "naive UTC"])
@pytest.mark.slow
def test_days_end_on_the_clock_of_the_data(zone, layout):
    fine = create_session_bars("2024-03-04", 10, "8h", 24)  # The session crosses midnight in UTC.
    coarse, fine = resample_bars(fine, "D"), fine.tz_localize(zone)
    if layout != "plain dates":
        coarse = coarse.tz_localize(zone)
    if "UTC" in layout:
        fine = fine.tz_convert("UTC" if layout == "fine in UTC" else None)
    strategy = run_strategy(PriceRecorder, fine, coarse, trades=True)
    # Times with no zone could be local, so that the day must end on both clocks.
    assert_delivery_lag(strategy, coarse, max_lag=24 if layout == "naive UTC" else 1)
    assert all(price >= latest_close for latest_close, price in strategy.fills)
    assert strategy.data1.datetime.date() == coarse.index[-1].date()


@pytest.mark.parametrize("mode", ["runonce", "exactbars=1"])
@pytest.mark.parametrize("period", PERIODS)
@pytest.mark.slow
def test_order_on_the_coarse_feed_fills_at_the_next_open_that_is_not_past(period, mode):
    fine, rule, side = PERIODS[period]
    coarse = resample_bars(fine, rule, side)
    fills = run_strategy(PriceRecorder, fine, coarse, mode=mode, trades=True).fills
    latest_closes, prices = np.transpose(fills)
    assert prices.tolist() == coarse.open.iloc[coarse.open.searchsorted(latest_closes)].tolist()


@pytest.mark.parametrize("exectype", [bt.Order.Limit, bt.Order.Stop])
@pytest.mark.parametrize("feed_index", [0, 1])
def test_resting_order_ignores_a_range_that_is_past(exectype, feed_index):
    class Rest(PriceRecorder):
        def next(self):
            if len(self.data1):
                submit = self.buy if exectype == bt.Order.Limit else self.sell
                price = self.data.close[0] - 0.5  # The price only rises.
                submit(
                    self.datas[feed_index], 1 / 128, price, exectype=exectype, latest_close=price
                )

    feeds = create_stock_feed(HALF_HOURS[:60]), resample_bars(HALF_HOURS[:60], "D")
    assert run_strategy(Rest, *feeds).fills == []


@pytest.mark.parametrize("mode", ["runonce", "exactbars=1"])
@pytest.mark.parametrize("method", ["resampledata", "replaydata"])
def test_order_on_a_resampled_clone_fills_at_no_past_open(method, mode):
    def prepare(cerebro):
        getattr(cerebro, method)(cerebro.datas[0], timeframe=DAYS)

    fills = run_strategy(PriceRecorder, HALF_HOURS, prepare=prepare, mode=mode, trades=True).fills
    assert len(fills) > 100
    assert all(price >= latest_close for latest_close, price in fills)


@pytest.mark.parametrize("create_feed", [price_feed, create_stock_feed])
@pytest.mark.parametrize("method", ["resampledata", "replaydata"])
@pytest.mark.parametrize(("timeframe", "compression"), [(MINUTES, 60), (DAYS, 1)])
def test_finer_feed_may_be_resampled_or_replayed(create_feed, method, timeframe, compression):
    coarse = resample_bars(HALF_HOURS, "W-MON")

    def prepare(cerebro):
        source = create_feed(HALF_HOURS, timeframe=MINUTES, compression=30)
        getattr(cerebro, method)(source, timeframe=timeframe, compression=compression)
        cerebro.adddata(price_feed(coarse))

    strategy = run_strategy(PriceRecorder, prepare=prepare)
    fine_closes, coarse_closes = np.transpose(strategy.closes)
    # backtrader's resampler withholds Friday's last half hour until Monday, and its final bar
    # until every feed has ended.
    withheld_count = (method, timeframe) == ("resampledata", MINUTES)
    assert (coarse_closes <= np.maximum.accumulate(fine_closes) + withheld_count)[:-2].all()
    assert set(coarse_closes) >= set(coarse.close)


def test_coarse_feed_may_itself_be_resampled():
    def prepare(cerebro):
        cerebro.resampledata(price_feed(resample_bars(HALF_HOURS, "D")), timeframe=WEEKS)

    strategy = run_strategy(PriceRecorder, HALF_HOURS, prepare=prepare, trades=True)
    assert_delivery_lag(strategy, resample_bars(HALF_HOURS, "W-MON"))
    assert all(price >= latest_close for latest_close, price in strategy.fills)


def test_resampled_feed_that_a_stock_feed_would_lead_is_refused():
    def prepare(cerebro):
        cerebro.resampledata(price_feed(HALF_HOURS), timeframe=MINUTES, compression=60)

    coarse = resample_bars(HALF_HOURS, "D")
    with pytest.raises(ParameterError, match="adddata"):
        run_strategy(bt.Strategy, coarse, create_stock_feed(coarse), prepare=prepare)


def test_intraday_feed_with_the_default_timeframe_is_refused():
    coarse = resample_bars(HALF_HOURS, "D")
    with pytest.raises(ParameterError, match="timeframe=bt.TimeFrame.Minutes"):
        run_strategy(bt.Strategy, LiveFeed(rows=HALF_HOURS), coarse)
    with pytest.raises(ParameterError, match="timeframe=bt.TimeFrame.Minutes"):
        run_strategy(bt.Strategy, create_csv_feed(HALF_HOURS), coarse)
    feeds = LiveFeed(rows=HALF_HOURS), create_stock_feed(coarse)
    with pytest.raises(ParameterError, match="timeframe=bt.TimeFrame.Minutes"):
        record_line(lambda s: QuantileLoss(s.data, s.data1), *feeds)
    assert len(run_strategy(bt.Strategy, LiveFeed(rows=HALF_HOURS), HALF_HOURS).data) == 180


DAILY_FEEDS = {
    "csv": create_csv_feed,
    "pandas": create_stock_feed,
    "pandas in Tokyo": lambda bars: create_stock_feed(bars.tz_localize("Asia/Tokyo")),
    "pandas in New York": lambda bars: create_stock_feed(bars.tz_localize("America/New_York")),
    "in Tokyo": lambda bars: price_feed(bars.tz_localize("Asia/Tokyo")),
    "at 16:00": lambda bars: price_feed(bars.shift(freq="16h")),
    "closed at 16:00": lambda bars: price_feed(bars.shift(freq="16h"), stamped_at="close"),
}


@pytest.mark.parametrize("mode", ["runonce", "no-preload"])
@pytest.mark.parametrize("kind", DAILY_FEEDS)
@pytest.mark.slow
def test_daily_feeds_advance_and_pair_by_date(kind, mode):
    bars = DAILY[:80]

    def create_feeds():
        return DAILY_FEEDS[kind](bars), price_feed(bars)

    strategy = run_strategy(PriceRecorder, *create_feeds(), mode=mode, trades=True)
    assert strategy.closes == [[close, close] for close in bars.close]
    assert strategy.fills == [(price, price) for price in bars.open[1:]]
    assert strategy.data1.datetime.date() == bars.index[-1].date()
    for step in (1, -1):
        feeds = create_feeds()[::step]
        line = record_line(lambda s: QuantileLoss(s.data, s.data1, length=1), *feeds, mode=mode)
        assert line.tolist() == [0] * len(bars)


@pytest.mark.parametrize("mode", ["runonce", "no-preload"])
@pytest.mark.parametrize("kind", ["price_feed", "pandas", "csv"])
@pytest.mark.parametrize("period", ["hours", "days", "weeks by Monday", "months by last day"])
@pytest.mark.slow
def test_indicator_reads_the_latest_coarse_bar_that_has_ended(period, kind, mode):
    fine, rule, side = PERIODS[period]
    coarse = resample_bars(fine, rule, side)
    feed = price_feed(coarse)
    if kind == "pandas":
        feed = create_stock_feed(coarse)
    elif kind == "csv":
        size = {"timeframe": feed.p.timeframe, "compression": feed.p.compression}
        feed = create_csv_feed(coarse, **size)
    loss = record_line(
        lambda s: QuantileLoss(s.data, s.data1, length=1, quantile=1.0), fine, feed, mode=mode
    )
    # At quantile 1 the loss is the number of fine bars since the coarse close, or 0 before it.
    ended = coarse.close.to_numpy()
    is_paired = fine.close.to_numpy() > ended[0]
    closes = fine.close.to_numpy()[is_paired]
    is_final_bar = np.isin(closes, ended) & (loss[is_paired] == 0)
    expected = np.where(is_final_bar, 0, closes - ended[ended.searchsorted(closes) - 1])
    assert loss[is_paired].tolist() == expected.tolist()
    assert np.isnan(loss[fine.close < ended[0]]).all()


@pytest.mark.parametrize("mode", ["runonce", "exactbars=1"])
def test_overlapping_bars_of_one_size_appear_when_they_end(mode):
    halves = create_counting_bars(pd.date_range("2024-01-08", periods=41, freq="30min"))
    hours = resample_bars(halves[:-1], "1h")
    staggered = resample_bars(halves[1:].shift(freq="-30min"), "1h").shift(freq="30min")
    fills = run_strategy(PriceRecorder, staggered, hours, mode=mode, trades=True).fills
    assert {price - latest_close for latest_close, price in fills[1:]} == {1}
    for create_feed in (price_feed, create_stock_feed):
        feeds = hours, create_feed(staggered)
        loss = record_line(lambda s: QuantileLoss(s.data, s.data1, length=1, quantile=1.0), *feeds)
        assert loss[1:].tolist() == [1] * (len(hours) - 1)


def test_feed_keeps_its_timestamps_when_it_runs_alone_again():
    coarse = resample_bars(HALF_HOURS, "D")
    feed = price_feed(coarse)
    run_strategy(bt.Strategy, HALF_HOURS, feed)
    assert feed.datetime.datetime().hour == 23
    assert run_strategy(bt.Strategy, feed).data.datetime.datetime() == coarse.index[-1]


@pytest.mark.parametrize("cerebro_class", [bt.Cerebro, Cerebro])
@pytest.mark.slow
def test_optstrategy_workers_delay_bars_and_guard_orders(cerebro_class, monkeypatch):
    frames = HALF_HOURS[:48], resample_bars(HALF_HOURS[:48], "D")
    cerebro = cerebro_class(stdstats=False, optreturn=False)
    for frame in frames:
        cerebro.adddata(price_feed(frame))
    cerebro.optstrategy(PriceRecorder, trades=[True, True, True])
    expected = run_strategy(PriceRecorder, *frames, trades=True)
    for (strategy,) in run_optimization(cerebro, "fork", monkeypatch):
        assert (strategy.closes, strategy.fills) == (expected.closes, expected.fills)


def test_plain_dates_that_end_after_the_intraday_midnight_are_refused():
    times = pd.date_range("2024-01-08", periods=240, freq="h", tz="America/New_York")
    hours = create_counting_bars(times)
    days = hours.resample("D").last().tz_localize(None)
    with pytest.raises(DataError, match="5 h after midnight.*tzinput="):
        run_strategy(PriceRecorder, hours.tz_convert("UTC"), days)
    daily_feed = price_feed(days, tzinput="America/New_York")
    closes = np.array(run_strategy(PriceRecorder, hours.tz_convert("UTC"), daily_feed).closes)
    assert (closes[:, 1] <= closes[:, 0]).all()
    assert closes[-1, 1] == days.close.iloc[-1]
