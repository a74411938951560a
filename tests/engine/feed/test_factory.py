import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import backtrader as bt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from btpinball import ParameterError, price_feed
from btpinball.engine.feed.day_numbers import convert_to_day_numbers, convert_to_timestamps
from support import MODES, assert_close, create_stock_feed, generate_bars, record_line, run_strategy

BARS = generate_bars(40)
HOURS = generate_bars(200, freq="h", start="2021-03-10 00:30:07")
NAMES = ["datetime", "open", "high", "low", "close", "volume"]


class BarRecorder(bt.Strategy):
    def __init__(self):
        self.rows = []

    def next(self):
        ticks = [self.data.tick_open, self.data.tick_volume, self.data.tick_last]
        self.rows.append([getattr(self.data, name)[0] for name in NAMES] + ticks)


def record_rows(feed, **options):
    return run_strategy(BarRecorder, feed, **options).rows


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"todate": dt.date(2021, 3, 15)},
        {"fromdate": HOURS.index[5].to_pydatetime(), "todate": HOURS.index[50].to_pydatetime()},
        {"filters": [bt.filters.HeikinAshi]},
    ],
)
@pytest.mark.slow
def test_same_bars_as_pandasdata(mode, params):
    if mode == "exactbars=1" and {"filters", "fromdate"} & set(params):
        pytest.skip("backtrader's own feeds can't look or step back with one bar kept")
    expected = record_rows(create_stock_feed(HOURS, **params), mode=mode)
    assert expected
    assert record_rows(price_feed(HOURS, **params), mode=mode) == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_units_and_zones(unit, zone):
    bars = HOURS.set_axis(HOURS.index.tz_localize("UTC").tz_convert(zone).as_unit(unit))
    assert record_rows(price_feed(bars)) == record_rows(create_stock_feed(HOURS))


def test_day_numbers_are_backtraders():
    times = pd.date_range("1965-01-01", periods=5_000, freq="1000003s")
    assert convert_to_day_numbers(times).tolist() == [
        bt.date2num(time) for time in times.to_pydatetime()
    ]
    assert (convert_to_timestamps(convert_to_day_numbers(times)) == times).all()


def generate_layouts():
    titled = BARS.rename(columns=str.title)
    yield BARS[::-1]
    yield BARS.sample(frac=1, random_state=0)
    yield titled.reset_index()
    yield BARS.set_axis(BARS.index.strftime("%Y-%m-%d"))
    yield BARS.set_axis(BARS.index.date)
    yield BARS.to_period("D")
    yield BARS.convert_dtypes().assign(symbol="A", listed=BARS.index[0])
    yield titled.assign(**{"Adj Close": BARS.close}).tz_localize("Asia/Tokyo")
    yield pd.concat({"A": titled}, axis=1)
    yield pd.concat({"A": titled}, axis=1).swaplevel(axis=1)


@pytest.mark.parametrize("frame", list(generate_layouts()))
def test_frame_layouts(frame):
    before = frame.copy()
    assert record_rows(price_feed(frame)) == record_rows(create_stock_feed(BARS))
    pd.testing.assert_frame_equal(frame, before)


def test_a_path_and_dates_as_text(tmp_path):
    BARS.to_csv(tmp_path / "acme.csv")
    feed = price_feed(tmp_path / "acme.csv", fromdate="2020-01-08", todate="2020-01-10")
    assert feed._name == "acme"
    assert record_rows(feed) == record_rows(create_stock_feed(BARS[2:5]))


@pytest.mark.parametrize("mode", MODES)
def test_further_columns_are_lines_and_the_feed_pickles(mode):
    nullable = pd.array([pd.NA, *range(39)], dtype="Int64")
    frame = BARS.assign(
        **{"Q05": BARS.low, "Trade Count": nullable, "size": 7, "0.95": 8, "class": 9}
    )
    for name, expected in [
        ("q05", BARS.low),
        ("trade_count", [np.nan, *range(39)]),
        ("size_", [7] * 40),
        ("line_0_95", [8] * 40),
        ("line_class", [9] * 40),
    ]:
        feed = pickle.loads(pickle.dumps(price_feed(frame)))
        line = record_line(
            lambda s, name=name: bt.ind.SMA(getattr(s.data, name), period=1), feed, mode=mode
        )
        assert_close(line, expected)
    assert not hasattr(price_feed(BARS), "q05")


@pytest.mark.parametrize(
    ("freq", "timeframe", "compression"),
    [
        ("100ms", "Ticks", 1),
        ("10s", "Seconds", 10),
        ("5min", "Minutes", 5),
        ("4h", "Minutes", 240),
        ("B", "Days", 1),
        ("2D", "Days", 2),
        ("2B", "Days", 2),
        ("2W", "Weeks", 2),
        ("W", "Weeks", 1),
        ("MS", "Months", 1),
        ("QE", "Months", 3),
        ("YE", "Years", 1),
    ],
)
def test_timeframe_comes_from_the_bars(freq, timeframe, compression):
    feed = price_feed(generate_bars(30, freq=freq))
    assert (feed._timeframe, feed._compression) == (getattr(bt.TimeFrame, timeframe), compression)
    assert price_feed(BARS, timeframe=bt.TimeFrame.Weeks)._timeframe == bt.TimeFrame.Weeks


def test_a_feed_runs_twice_and_fills_in_volume():
    feed = price_feed(BARS.drop(columns="volume"))
    assert (
        record_rows(feed)
        == record_rows(feed)
        == record_rows(create_stock_feed(BARS.assign(volume=0)))
    )


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.concat({"A": BARS, "B": BARS}, axis=1), "2 symbols.*symbol="),
        (generate_bars(5, freq="2us"), "cannot distinguish"),
        (BARS.assign(**{"q 5": 1, "q-5": 2}), "'q 5' and 'q-5', would be the line q_5"),
    ],
)
def test_invalid_frames_are_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        price_feed(frame)


def test_invalid_arguments_are_refused():
    with pytest.raises(TypeError, match="got Series"):
        price_feed(BARS.close)
    with pytest.raises(TypeError, match="fromdat"):
        price_feed(BARS, fromdat=dt.date(2020, 1, 1))
    for name, value in [
        ("stamped_at", "end"),
        ("tz", "Mars"),
        ("timeframe", "Days"),
        ("compression", 0),
        ("fromdate", "x"),
    ]:
        with pytest.raises(ParameterError, match=name):
            price_feed(BARS, **{name: value})


@pytest.mark.parametrize("method", ["resampledata", "replaydata"])
def test_further_lines_are_refused_where_backtrader_would_get_them_wrong(method):
    def prepare(cerebro):
        getattr(cerebro, method)(price_feed(BARS.assign(q05=1)), timeframe=bt.TimeFrame.Weeks)

    assert record_line(lambda s: bt.ind.SMA(period=1), prepare=prepare)[0] == BARS.close.iloc[4]
    with pytest.raises(AttributeError, match="only the standard lines, and not 'q05'"):
        record_line(lambda s: s.data.q05, prepare=prepare)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", ZoneInfo("Asia/Tokyo")])
def test_a_zone_by_name(zone):
    feed = pickle.loads(pickle.dumps(price_feed(HOURS, tz=zone, tzinput=zone)))
    assert run_strategy(bt.Strategy, feed).data.datetime.datetime() == HOURS.index[-1]
    assert bt.num2date(feed.datetime[0]) == HOURS.index[-1] - dt.timedelta(hours=9)


def test_dates_and_times_in_two_columns():
    frame = HOURS.assign(Date=HOURS.index.date, Time=HOURS.index.time).reset_index(drop=True)
    assert record_rows(price_feed(frame)) == record_rows(create_stock_feed(HOURS))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_frames(convert):
    frame = convert(BARS[::-1].reset_index())
    assert record_rows(price_feed(frame)) == record_rows(create_stock_feed(BARS))


def test_a_path_takes_the_options_of_the_reader(tmp_path):
    pd.concat({"A": BARS * 2, "B": BARS}, names=["symbol"]).to_csv(path := tmp_path / "all.csv")
    feed = price_feed(path, symbol="B")
    assert feed._name == "B"
    assert record_rows(feed) == record_rows(create_stock_feed(BARS))
    with pytest.raises(ValueError, match="symbol="):
        price_feed(path)


def test_fromdate_after_todate_is_refused():
    with pytest.raises(ParameterError, match="fromdate is after todate"):
        price_feed(BARS, fromdate="2020-02-03", todate="2020-01")


def test_further_column_of_adjusted_prices_needs_price_columns():
    frame = BARS.assign(**{"Adj Close": BARS.close / 2, "VWAP": BARS.low})

    def record_vwap(**options):
        return record_line(
            lambda s: bt.ind.SMA(s.data.vwap, period=1), price_feed(frame, **options)
        )

    assert_close(record_vwap(price_columns=["VWAP"]), BARS.low / 2)
    assert_close(record_vwap(price_columns=[]), BARS.low)
    with pytest.raises(ValueError, match=r"price_columns=\['VWAP'\]"):
        record_vwap()


def test_split_is_refused_only_in_the_selected_range():
    frame = pd.concat([BARS[:20] * 2, BARS[20:]])
    with pytest.raises(ValueError, match="ACME.*2-for-1.*adjust=False"):
        price_feed(frame, name="ACME")
    assert len(record_rows(price_feed(frame, todate=BARS.index[19]))) == 20
