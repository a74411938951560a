"""Only a stated adjustment changes a price, and only a declared column follows it."""

import backtrader as bt
import numpy as np
import pytest

from btpinball import DataError, ParameterError, price_feed
from btpinball.data.prices import load_bars, load_prices
from support import assert_close, generate_bars, run_strategy

PRICES = ["open", "high", "low", "close"]
BARS = generate_bars(300)
ROWS = np.arange(len(BARS))
SPLIT_FACTORS = np.where(ROWS < 200, 4.0, 1.0)
DIVIDEND_FACTORS = 1.02 ** (ROWS[::-1] // 30)


def unadjust_bars(factors):
    """Return `BARS` as they traded."""
    return BARS[PRICES].mul(factors, axis=0).assign(volume=BARS.volume / factors)


TRADED = unadjust_bars(SPLIT_FACTORS).assign(**{"Adj Close": BARS.close})


@pytest.mark.parametrize("factors", [SPLIT_FACTORS, DIVIDEND_FACTORS], ids=["split", "dividends"])
@pytest.mark.parametrize(
    "name", ["Adj Close", "Adjusted Price", "close_hfq", "AdjustmentClose", "adj_factor", "CFACPR"]
)
def test_stated_adjustment_is_applied(factors, name):
    stated = {"adj_factor": 1 / factors, "CFACPR": factors}.get(name, BARS.close)
    traded = unadjust_bars(factors).assign(**{name: stated})
    loaded = load_bars(traded)
    assert_close(loaded.bars[BARS.columns], BARS)
    assert_close(loaded.factors, 1 / factors)
    assert loaded.undeclared_columns == ()
    assert_close(load_bars(traded, adjust=False).bars, traded)


def test_adjusted_close_is_exact_and_applies_once():
    adjusted = load_bars(TRADED.assign(**{"Adj Close": BARS.close * 0.93})).bars
    assert adjusted["close"].equals(adjusted["Adj Close"])
    assert load_bars(adjusted).factors is None


@pytest.mark.parametrize(
    ("ratio", "stated"), [(4, 4), (4, 0.25), (0.1, 0.1), (1.5, 1.5), (1.1, 1.1)]
)
def test_split_column_applies_only_where_the_prices_jump(ratio, stated):
    splits = {"Stock Splits": np.where(ROWS == 200, stated, 0)}
    traded = unadjust_bars(np.where(ROWS < 200, ratio, 1.0))
    for bars in (traded, BARS):
        assert_close(load_bars(bars.assign(**splits)).bars[BARS.columns], BARS)


def test_split_that_the_adjusted_close_omits_is_applied():
    traded = TRADED.assign(**{"Adj Close": TRADED.close, "splits": np.where(ROWS == 200, 4, 0)})
    assert_close(load_bars(traded).bars[BARS.columns], BARS)


@pytest.mark.parametrize(("ratio", "traded_ratio"), [(1.1, 1.055), (1.04, 1 / 1.04), (1.01, 1.01)])
def test_small_split_that_the_prices_do_not_confirm_is_refused(ratio, traded_ratio):
    traded = unadjust_bars(np.where(ROWS < 200, traded_ratio, 1.0))
    traded["splits"] = np.where(ROWS == 200, ratio, 0)
    with pytest.raises(DataError, match="'splits' lists a split at 2020-10-12.*adjust=False"):
        load_bars(traded)
    assert_close(load_bars(traded.assign(adj_close=BARS.close)).bars.close, BARS.close)


@pytest.mark.parametrize("row", [0, 199, 200, 299])
def test_missing_adjusted_close_takes_the_factor_of_its_side_of_the_split(row):
    traded = TRADED.copy()
    traded.iloc[row, -1] = np.nan
    assert_close(load_bars(traded).bars.close, BARS.close)


@pytest.mark.parametrize("value", [0, -1.5])
def test_adjusted_close_must_be_positive(value):
    traded = TRADED.copy()
    traded.iloc[3, -1] = value
    with pytest.raises(DataError, match="^ACME: column 'Adj Close' must be positive.*2020-01-09"):
        load_prices({"ACME": traded})
    assert_close(load_bars(traded, adjust=False).bars.close, traded.close)


@pytest.mark.parametrize("bars", [BARS, unadjust_bars(SPLIT_FACTORS)], ids=["adjusted", "inverse"])
def test_factor_that_would_add_a_jump_is_refused(bars):
    with pytest.raises(DataError, match="'adj_factor' would add a price jump.*adjust=False"):
        load_bars(bars.assign(adj_factor=SPLIT_FACTORS))


def test_only_declared_columns_are_scaled():
    atr = BARS.high - BARS.low
    traded = TRADED.assign(ATR=atr * SPLIT_FACTORS, rsi=50.0, adj_low=BARS.low)
    assert load_bars(traded).undeclared_columns == ("ATR", "rsi")
    loaded = load_bars(traded, price_columns=["atr"])
    assert loaded.undeclared_columns == ()
    assert_close(loaded.bars["ATR"], atr)
    assert_close(loaded.bars[["rsi", "adj_low"]], traded[["rsi", "adj_low"]])
    assert_close(load_bars(traded, price_columns=[]).bars["ATR"], traded["ATR"])


def test_undeclared_column_is_refused_only_where_it_is_read():
    feed = run_strategy(bt.Strategy, price_feed(TRADED.assign(atr=1.0))).data
    assert_close(feed.close.array, BARS.close)
    with pytest.raises(DataError, match=r"'atr'.*price_columns=\['atr'\].*price_columns=\[\]"):
        feed.atr  # noqa: B018
    unchanged = BARS.assign(atr=1.0, adj_close=BARS.close)
    assert load_bars(unchanged).undeclared_columns == ()


def test_price_columns_must_exist_in_some_symbol():
    assert load_prices({"A": TRADED.assign(atr=1.0), "B": TRADED}, price_columns=["atr"])
    with pytest.raises(ParameterError, match="price_columns has 'atr', which is not a column"):
        load_bars(TRADED, price_columns=["atr"])
    with pytest.raises(TypeError, match="price_columns must be a list"):
        load_bars(TRADED, price_columns="atr")


def test_forecast_has_the_units_of_its_actual():
    traded = TRADED.assign(q50=TRADED.close.shift(), sales=1.0)
    expected = BARS.close.shift().mask(ROWS == 200)  # that row's origin precedes the split
    assert_close(load_bars(traded, forecasts=["Q50"]).bars["q50"], expected)
    assert_close(load_bars(traded, actual="sales", forecasts=["q50"]).bars["q50"], traded["q50"])
    with pytest.raises(DataError, match="units of column 'sales'"):
        load_bars(traded, actual="sales", forecasts=["open"])
