"""A file and a frame give the same bars, through the one loader of `prices`."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from btpinball import DataError, DataWarning, ParameterError, load_sample
from btpinball.data.prices import (
    iterate_prices,
    load_bars,
    load_prices,
    open_table,
    select_tradable_bars,
)

BARS = load_sample("ibm")[:40]
FRAMES = {"C": BARS, "O": load_sample("goog")[:40].set_axis(BARS.index)}
LONG = pd.concat(FRAMES, names=["symbol"])
WIDE = pd.concat(FRAMES, axis=1, names=["Ticker", "Price"])


def assert_prices(prices, expected, **options):
    loaded = load_prices(prices, **options)
    assert list(loaded) == list(expected)
    for symbol, bars in expected.items():
        pd.testing.assert_frame_equal(loaded[symbol].bars, bars, check_freq=False)


@pytest.mark.parametrize(
    "frame",
    [LONG, LONG.swaplevel(), LONG.rename_axis([None, None]), WIDE, WIDE.swaplevel(axis=1)],
    ids=["long", "dates first", "unnamed levels", "wide", "fields first"],
)
def test_table_of_several_symbols_is_a_portfolio(tmp_path, frame):
    frame.to_csv(path := tmp_path / "table.csv")
    assert_prices(frame, FRAMES)
    assert_prices(path, FRAMES)
    assert_prices(frame, {"O": FRAMES["O"]}, symbol="o")


def test_every_container_gives_the_same_portfolio(tmp_path):
    paths = {symbol: tmp_path / f"{symbol}.csv" for symbol in FRAMES}
    for symbol, path in paths.items():
        FRAMES[symbol].to_csv(path)
    polars = pl.from_pandas(LONG.reset_index())
    for prices in (FRAMES, paths, list(paths.values()), tmp_path, polars):
        assert_prices(prices, FRAMES)


TIMES = {
    "timestamp": BARS.index.as_unit("s").asi8,
    "t": BARS.index.as_unit("ms").asi8,
    "DATE": BARS.index.strftime("%Y%m%d").astype(int),
    "Datum": BARS.index.strftime("%d.%m.%Y"),
    "Date": (BARS.index - pd.Timestamp("1899-12-30")).days,
}


@pytest.mark.parametrize("name", TIMES)
def test_frame_accepts_the_times_of_a_file(tmp_path, name):
    BARS.set_axis(TIMES[name]).rename_axis(name).to_csv(path := tmp_path / "prices.csv")
    for prices in (path, pd.read_csv(path), pl.read_csv(path)):
        assert_prices(prices, {"prices": BARS})


@pytest.mark.parametrize(
    "frame",
    [
        BARS.astype(str),
        BARS.map(lambda x: Decimal(str(x))),
        BARS.convert_dtypes(),
        BARS.convert_dtypes(dtype_backend="pyarrow"),
        BARS.assign(note="x", tags=[["a"]] * 40, updated=BARS.index),
    ],
    ids=["text", "decimal", "nullable", "Arrow", "labels"],
)
def test_dtypes(frame):
    assert_prices(frame, {"prices": BARS})


def test_read_options_apply_to_a_frame():
    frame = pd.DataFrame({"Dag": ["01/02/2024"], "Slot": ["1.204"], "Hoog": ["1.300"]})
    bars = load_bars(frame, columns={"close": "Slot"}, dayfirst=True, decimal=",").bars
    assert bars.loc["2024-02-01"].to_dict() == {"close": 1204, "Hoog": 1300}


def test_bars_do_not_share_memory_with_the_frame():
    frame = BARS.copy()
    bars = load_bars(frame).bars
    bars.iloc[0, 0] = 0
    assert frame.equals(BARS)


def test_frame_keeps_missing_bars_until_they_would_be_traded():
    frame = BARS.copy()
    frame.iloc[5], frame.iloc[6] = np.nan, 0
    assert len((loaded := load_bars(frame)).bars) == 40
    with pytest.warns(DataWarning, match="skipped 2 of 40 bars"):
        assert len(select_tradable_bars(loaded).bars) == 38


def test_zero_prices_are_missing_where_they_are_scored():
    frame = BARS.copy()
    frame.iloc[6] = 0
    with pytest.warns(DataWarning, match="1 of 40 bars have a zero price"):
        assert load_bars(frame, actual="close").bars.iloc[6].isna().tolist() == [True] * 4 + [False]
    demand = [frame[["close"]].set_axis([name], axis=1) for name in ("y", "SALES")]
    for real in (frame.assign(low=frame.low - 1), *demand):
        assert load_bars(real, actual="close").bars["close"].iloc[6] == 0


def test_one_failure_does_not_stop_the_other_symbols():
    results = dict(iterate_prices({"A": BARS.drop(columns="close"), "B": BARS}))
    assert str(results["A"]).startswith("A: no close among")
    assert results["B"].bars.equals(BARS)


@pytest.mark.parametrize(
    ("prices", "error", "message"),
    [
        ({}, ParameterError, "prices is empty"),
        ({1: BARS, "1": BARS}, ParameterError, "2 inputs have the symbol '1'"),
        ([BARS], TypeError, "mapping of symbol"),
        (BARS.close, TypeError, "a path or a DataFrame, got Series"),
        (BARS.reset_index(drop=True), DataError, "DatetimeIndex"),
        (BARS.rename(columns={"close": "clse"}), DataError, "no close among.*'clse'"),
    ],
)
def test_invalid_prices(prices, error, message):
    with pytest.raises(error, match=message):
        load_prices(prices)


@pytest.mark.parametrize(
    "levels",
    [
        [("sales", 0.1), ("sales", 0.9), ("y", "")],
        [("sales", 0.5), ("y", "")],
        [("sales", 0.9, "lower"), ("sales", 0.9, "upper"), ("y", "", "")],
    ],
    ids=["quantiles", "one quantile", "interval"],
)
@pytest.mark.parametrize("method", ["to_csv", "to_excel", "to_parquet"])
def test_header_levels_of_forecasts_are_joined(tmp_path, levels, method):
    columns = pd.MultiIndex.from_tuples([tuple(map(str, level)) for level in levels])
    frame = BARS.iloc[:5, : len(levels)].set_axis(columns, axis=1).rename_axis(None)
    getattr(frame, method)(path := tmp_path / "forecasts.xlsx")  # the content gives the format
    expected = ["_".join(filter(None, names)) for names in columns]
    for source in (frame, path):
        values = open_table(source).build_frame()[expected].to_numpy()
        np.testing.assert_array_equal(values, frame)
