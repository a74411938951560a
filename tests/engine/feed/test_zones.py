"""Dates, ranges and resampled periods follow the data's own clock."""

import datetime as dt

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import DataError, price_feed
from support import generate_bars, resample_bars, run_strategy

ZONES = ["Australia/Sydney", "America/Los_Angeles", "Asia/Kolkata"]
pytestmark = pytest.mark.slow
every_zone = pytest.mark.parametrize("zone", ZONES)


def generate_session_bars(zone):
    """Half hours from 08:00 to 19:30, across the offset changes of Sydney and Los Angeles."""
    bars = generate_bars(48 * 36, freq="30min", start="2024-03-06").between_time("08:00", "19:30")
    return bars.tz_localize(zone)


class TimeRecorder(bt.Strategy):
    def __init__(self):
        self.times, self.opens, self.closes = [], [], []

    def next(self):
        self.times.append(self.data.datetime.datetime())
        self.opens.append(self.data.open[0])
        self.closes.append(self.data.close[0])


def record_resampled(feed, method="resampledata", **size):
    return run_strategy(
        TimeRecorder, prepare=lambda cerebro: getattr(cerebro, method)(feed, **size)
    )


@every_zone
def test_resampled_days_are_local(zone):
    bars = generate_session_bars(zone)
    expected = resample_bars(bars, "D")
    strategy = record_resampled(price_feed(bars), timeframe=bt.TimeFrame.Days)
    assert [time.date() for time in strategy.times] == list(expected.index.date)
    assert (strategy.opens, strategy.closes) == (list(expected.open), list(expected.close))

    def add_clone(cerebro):
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Days)

    clone = run_strategy(bt.Strategy, bars, prepare=add_clone).data1
    assert list(clone.close.array) == list(expected.close)
    assert clone.datetime.date() == expected.index[-1].date()
    strategy = record_resampled(price_feed(bars), "replaydata", timeframe=bt.TimeFrame.Days)
    assert list(strategy.data.close.array) == list(expected.close)


@every_zone
def test_resampled_hours_are_those_of_the_same_bars_with_no_zone(zone):
    bars = generate_session_bars(zone).shift(freq="1min")
    actual, expected = (
        record_resampled(price_feed(frame), timeframe=bt.TimeFrame.Minutes, compression=240)
        for frame in (bars, bars.tz_localize(None))
    )
    assert actual.closes == expected.closes
    assert pd.to_datetime(actual.times).floor("s").equals(pd.to_datetime(expected.times).floor("s"))


@every_zone
@pytest.mark.parametrize("option", [None, "tz", "tzinput"])
def test_zone_is_converted_once(zone, option):
    bars = generate_session_bars(zone)
    strategy = run_strategy(TimeRecorder, price_feed(bars, **{option: zone} if option else {}))
    assert strategy.times == list(bars.index.tz_localize(None))
    assert bt.num2date(strategy.data.datetime[0]) == bars.index[-1].tz_convert(None)


def test_tzinput_gives_naive_times_a_zone_and_tz_displays_them():
    bars = generate_session_bars("Asia/Kolkata")
    feed = price_feed(bars.tz_localize(None), tzinput="Asia/Kolkata", tz="UTC")
    assert run_strategy(TimeRecorder, feed).times == list(bars.index.tz_convert(None))
    with pytest.raises(DataError, match="2024-03-10 02:00:00 does not exist"):
        price_feed(generate_bars(5, freq="h", start="2024-03-10"), tzinput="America/New_York")


@every_zone
def test_date_range_is_local(zone):
    bars = generate_session_bars(zone)
    feed = price_feed(bars, fromdate="2024-03-11", todate=dt.date(2024, 3, 12))
    assert run_strategy(TimeRecorder, feed).closes == list(bars.close["2024-03-11":"2024-03-12"])


@every_zone
@pytest.mark.parametrize("convert", [str, lambda time: time.to_pydatetime()])
def test_offset_in_the_date_range_is_respected(zone, convert):
    bars = generate_session_bars(zone)
    first, last = (convert(bars.index[index].tz_convert("Asia/Tokyo")) for index in (30, 40))
    feed = price_feed(bars, fromdate=first, todate=last)
    assert run_strategy(TimeRecorder, feed).closes == list(bars.close[30:41])


@every_zone
@pytest.mark.parametrize("is_zoned", [False, True])
def test_daily_bars_keep_their_dates(zone, is_zoned):
    bars = generate_bars(10)
    first = pd.Timestamp("2020-01-08", tz=zone)
    feed = price_feed(bars.tz_localize(zone if is_zoned else None), tz=zone, fromdate=first)
    assert run_strategy(TimeRecorder, feed).times == list(bars.index[2:])


def test_times_equal_backtraders_conversion():
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.choice(4 * 10**9, 3_000, replace=False)) - 10**9
    offsets = rng.choice([0, 0, 4, 6, 11, 500_000, 999_989, 999_996], len(seconds))
    times = pd.DatetimeIndex((seconds * 10**6 + offsets).astype("datetime64[us]"))
    cerebro = bt.Cerebro(stdstats=False)
    feed = cerebro.adddata(price_feed(pd.DataFrame({"close": 1.0}, times)))
    cerebro.run()
    actual = [feed.datetime.datetime(ago) for ago in range(1 - len(times), 1)]
    assert actual == list(map(bt.num2date, feed.datetime.array))
