import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from btpinball.core.columns import find_column
from btpinball.core.errors import DataError
from btpinball.core.frames import (
    MultipleSeriesError,
    TimeOrderError,
    check_single_series,
    convert_to_pandas,
    find_row_labels,
)
from btpinball.data.prices import load_bars

DAYS = pd.bdate_range("2020-01-06", periods=40, name="date")
BARS = pd.DataFrame({"open": np.arange(40.0), "close": np.arange(40.0) + 0.5}, DAYS)
HOURLY_BARS = BARS.set_axis(pd.date_range("2020-01-13", periods=40, freq="h"))


def convert_to_bars(frame):
    return load_bars(frame).bars


def format_index(date_format):
    return lambda bars: bars.set_axis(bars.index.strftime(date_format).rename(None))


LAYOUTS = {
    "DatetimeIndex": lambda bars: bars,
    "PeriodIndex": lambda bars: bars.to_period("D"),
    "date objects": lambda bars: bars.set_axis(bars.index.date),
    "ISO index": format_index("%Y-%m-%d"),
    "month-first index": format_index("%m/%d/%Y"),
    "day-first index": format_index("%d.%m.%Y"),
    "short year index": format_index("%d-%b-%y"),
    "year-first index": format_index("%y-%m-%d"),
    "12-hour clock": format_index("%m/%d/%y %I:%M %p"),
    "CJK index": format_index("%Y年%m月%d日"),
    "date column": lambda bars: bars.reset_index(),
    "text column": lambda bars: bars.reset_index().astype({"date": str}),
    "categorical column": lambda bars: bars.reset_index().astype({"date": "category"}),
    "unnamed datetime column": lambda bars: bars.reset_index(names="when"),
    "unnamed text column": lambda bars: bars.reset_index(names="x").astype({"x": str}),
    "Arrow timestamp index": lambda bars: bars.set_axis(bars.index.astype("timestamp[s][pyarrow]")),
    "Arrow date column": lambda bars: bars.reset_index().astype({"date": "date32[pyarrow]"}),
    "symbol level": lambda bars: pd.concat({"IBM": bars}),
    "symbol column": lambda bars: bars.assign(Ticker="IBM"),
    "ticker name": lambda bars: pd.concat({"C": bars}, axis=1).swaplevel(axis=1).reset_index(),
    "Polars": lambda bars: pl.from_pandas(bars.reset_index()),
    "Polars dates": lambda bars: pl.from_pandas(bars.reset_index()).cast({"date": pl.Date}),
    "Polars lazy": lambda bars: pl.from_pandas(bars.reset_index()).lazy(),
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
}
each_layout = pytest.mark.parametrize("convert", LAYOUTS.values(), ids=LAYOUTS)


@each_layout
def test_timestamps_are_found_and_their_order_is_checked(convert):
    times = find_row_labels(convert_to_pandas(convert(BARS))).times
    assert list(times) == list(DAYS)
    check_single_series(convert(BARS))
    with pytest.raises(TimeOrderError, match="2020-02-27 00:00:00 comes after 2020-02-28"):
        check_single_series([1, 2], convert(BARS[::-1]))
    with pytest.raises(MultipleSeriesError, match="several rows for 2020-01-06"):
        check_single_series(convert(pd.concat([BARS, BARS]).sort_index()))


@each_layout
def test_every_layout_gives_the_same_bars(convert):
    bars = convert_to_bars(convert(BARS[::-1]))
    assert list(bars.index) == list(DAYS)
    assert bars.to_dict("list") == BARS.to_dict("list")


@pytest.mark.parametrize(
    "convert_time", [lambda x: x.time, lambda x: x.strftime("%H:%M"), lambda x: x - x.normalize()]
)
def test_date_and_time_columns_are_joined(convert_time):
    times = HOURLY_BARS.index
    frame = HOURLY_BARS.assign(Date=times.date, Time=convert_time(times)).reset_index(drop=True)
    for layout in (frame, frame.set_index("Date"), frame.set_index(["Date", "Time"])):
        check_single_series(layout)
        assert list(convert_to_bars(layout).index) == list(times)


@pytest.mark.parametrize(
    "times",
    [
        ["01/02/2020", "01/03/2020"],
        ["2020-03-06 09:30 IST", "2020-03-09 09:30 IST"],
    ],
)
def test_ambiguous_times_are_still_checked_for_order(times):
    frame = pd.DataFrame({"date": times, "close": [1.0, 2.0]})
    check_single_series(frame)
    with pytest.raises(TimeOrderError):
        check_single_series(frame[::-1])
    with pytest.raises(DataError, match="row 0 .*ambiguous"):
        convert_to_bars(frame)


@pytest.mark.parametrize(
    "convert",
    [
        format_index("%y%m%d"),
        lambda bars: bars.set_axis(
            pd.MultiIndex.from_tuples([x.timetuple()[:3] for x in bars.index])
        ),
        lambda bars: format_index("%Y-%m-%d")(bars).rename({"2020-02-28": "Total"}),
        lambda bars: bars.set_axis(bars.index.strftime("%Y%m%d").astype(int).rename(None)),
        lambda bars: bars.set_axis((bars.index - DAYS[0]).rename(None)),
        lambda bars: bars.assign(time=bars.index.astype(int) / 1e6).reset_index(drop=True),
    ],
    ids=["six digits", "calendar levels", "total row", "integers", "durations", "float column"],
)
def test_times_that_cannot_be_converted_are_still_checked_for_order(convert):
    check_single_series(convert(BARS))
    with pytest.raises(TimeOrderError):
        check_single_series(convert(BARS[::-1]))


@pytest.mark.parametrize("date_format", ["%Y-%m-%d %H:%M:%S%z", "%d.%m.%Y %H:%M %Z"])
def test_text_with_mixed_offsets_keeps_the_wall_time_and_the_instant(date_format):
    times = pd.date_range("2020-03-01 09:30", periods=40, tz="America/New_York")
    bars = convert_to_bars(BARS.set_axis(times.strftime(date_format)))
    assert list(map(str, bars.index)) == list(map(str, times))


@pytest.mark.parametrize(
    ("symbol_name", "time_name", "times"),
    [("T", "t", DAYS.as_unit("ms").asi8), ("label", "when", DAYS.strftime("%d/%m/%Y"))],
)
def test_interleaved_symbols_under_unknown_names(symbol_name, time_name, times):
    frame = pd.DataFrame({symbol_name: ["A", "B"] * 40, "c": 1.0, time_name: times.repeat(2)})
    with pytest.raises(MultipleSeriesError, match="several rows for"):
        check_single_series(frame)


def test_numbered_series_with_numbered_steps_are_rejected():
    with pytest.raises(MultipleSeriesError, match="several rows labelled 0"):
        check_single_series(pd.concat({1: pd.Series([1, 2]), 2: pd.Series([3, 4])}))


@pytest.mark.parametrize("check", [check_single_series, convert_to_bars])
def test_several_symbols_are_rejected_even_if_their_dates_do_not_overlap(check):
    stacked = pd.concat({"B": BARS[:20], "A": BARS[20:]})
    long = stacked.reset_index(names=["symbol", "date"])
    for frame in (stacked, stacked.swaplevel(), long, pl.from_pandas(long)):
        with pytest.raises(MultipleSeriesError, match=r"symbols \((A, B|'B', 'A')\)"):
            check(frame)


@pytest.mark.parametrize(
    "values",
    [
        [2, 1],
        pd.Series([1, 2])[::-1],
        pd.Series([1, 2], ["b", "a"]),
        pd.Series([1, 2], ["600519", "000001"]),
        pd.DataFrame({"TIME": [2.0, 1.0], "SYMBOL": [1.0, 2.0]}),
    ],
)
def test_inputs_without_times_pass(values):
    assert check_single_series(values) is None


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_conversion_keeps_the_zone_and_missing_values(convert):
    times = DAYS[:2].tz_localize("Asia/Tokyo")
    original = pd.DataFrame({"date": times, "close": pd.array([1, None]), "note": ["a", None]})
    frame = convert_to_pandas(convert(original))
    assert frame["date"].dt.date.tolist() == [dt.date(2020, 1, 6), dt.date(2020, 1, 7)]
    assert frame.isna().equals(original.isna())


def test_synonyms_become_bar_columns():
    assert list(convert_to_bars(BARS.set_axis(["PX_OPEN", "Last"], axis=1))) == ["open", "close"]
    assert list(convert_to_bars(BARS.assign(vol=0.2))) == ["open", "close", "volume", "vol"]


def test_columns_are_found_by_their_original_names():
    bars = convert_to_bars(BARS.rename(columns={"close": "Last"}).assign(**{"Model $": 1.0}))
    assert [find_column(bars, name) for name in ("Model $", "Last")] == ["Model $", "close"]
