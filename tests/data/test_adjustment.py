import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import DataError, DataWarning, load_sample, price_feed
from btpinball.data.adjustment import adjust_prices, describe_split_gaps
from support import assert_close, generate_bars, run_strategy

PRICES = ["open", "high", "low", "close"]
BARS = generate_bars(300)
SPLIT_FACTORS = np.where(np.arange(len(BARS)) < 200, 4.0, 1.0)
DIVIDEND_FACTORS = 1.02 ** ((len(BARS) - 1 - np.arange(len(BARS))) // 30)


def unadjust_bars(factors):
    """Return `BARS` as they traded, with the adjusted close beside them."""
    traded = BARS[PRICES].mul(factors, axis=0)
    return traded.assign(volume=BARS.volume / factors, **{"Adj Close": BARS.close})


def load_feed(frame, **options):
    return run_strategy(bt.Strategy, price_feed(frame, **options)).data


@pytest.mark.parametrize("factors", [SPLIT_FACTORS, DIVIDEND_FACTORS])
def test_feed_is_adjusted_unless_told_otherwise(factors):
    traded = unadjust_bars(factors)
    adjusted, unadjusted = load_feed(traded), load_feed(traded, adjust=False)
    for name in [*PRICES, "volume"]:
        assert_close(getattr(adjusted, name).array, BARS[name])
        assert_close(getattr(unadjusted, name).array, traded[name])


def test_adjusting_twice_changes_nothing():
    adjusted = adjust_prices(unadjust_bars(SPLIT_FACTORS))
    assert adjust_prices(adjusted) is adjusted
    assert adjust_prices(BARS) is BARS


@pytest.mark.parametrize("row", [0, 199, 200, 299])
def test_absent_adjusted_close_takes_the_factor_of_its_side_of_the_split(row):
    traded = unadjust_bars(SPLIT_FACTORS)
    traded.iloc[row, -1] = np.nan
    assert_close(adjust_prices(traded).close, BARS.close)


@pytest.mark.parametrize("factors", [SPLIT_FACTORS, DIVIDEND_FACTORS])
def test_other_columns_end_in_the_units_of_the_adjusted_close(factors):
    traded = unadjust_bars(factors)
    forecast = 0.98 * BARS.close.shift()
    unaffected = {
        "from_adjusted": forecast,
        "oscillator": 50 + 30 * np.sin(np.arange(len(BARS))),
        "change": BARS.close.pct_change(),
        "flag": BARS.volume % 2,
    }
    feed = load_feed(
        traded.assign(from_traded=0.98 * traded.close.shift(), vwap=traded.low, **unaffected)
    )
    for name, expected in (unaffected | {"from_traded": forecast, "vwap": BARS.low}).items():
        assert_close(getattr(feed, name).array, expected)


@pytest.mark.parametrize("ratio", [4, 2, 0.1])
@pytest.mark.parametrize("split_row", [80, 200])
@pytest.mark.parametrize(
    "compute_column",
    [
        lambda close: close.rolling(50).mean(),
        lambda close: close.rolling(30).min().shift(),
        lambda close: 0.95 * close.shift(5),
        lambda close: 0.85 * close.shift(20),
    ],
)
def test_column_whose_window_spans_a_split_is_adjusted(compute_column, split_row, ratio):
    traded = unadjust_bars(np.where(np.arange(len(BARS)) < split_row, ratio, 1.0))
    expected = compute_column(BARS.close)
    adjusted = adjust_prices(traded.assign(a=compute_column(traded.close), b=expected))
    assert_close(adjusted.a[:split_row], expected[:split_row])
    assert_close(adjusted.b, expected)


def test_window_that_still_spans_the_split_on_the_last_bar_is_refused():
    traded = unadjust_bars(np.where(np.arange(len(BARS)) < 290, 4.0, 1.0))
    with pytest.raises(DataError, match="'mean'"):
        adjust_prices(traded.assign(mean=traded.close.rolling(50).mean()))


def test_column_of_ambiguous_units_is_refused_where_it_is_read():
    traded = unadjust_bars(1.03).assign(q05=0.99 * BARS.close.shift())
    with pytest.raises(DataError, match="'q05'.*adjust=False"):
        adjust_prices(traded)
    feed = load_feed(traded)
    assert_close(feed.close.array, BARS.close)
    with pytest.raises(DataError, match="'q05'.*adjust=False"):
        feed.q05  # noqa: B018
    assert_close(load_feed(traded.rename(columns={"q05": "adj q05"})).adj_q05.array, traded.q05)


@pytest.mark.parametrize(
    ("ratio", "name"), [(2, "2-for-1"), (1.5, "3-for-2"), (20, "20-for-1"), (0.1, "1-for-10")]
)
def test_gap_that_looks_like_a_split_is_named(ratio, name):
    traded = unadjust_bars(np.where(SPLIT_FACTORS > 1, ratio, 1)).drop(columns="Adj Close")
    with pytest.warns(DataWarning, match=f"ACME: .*{name} on {BARS.index[200]:%Y-%m-%d}"):
        price_feed(traded, name="ACME")
    assert name in describe_split_gaps(traded[["close"]])


def test_ordinary_moves_are_not_splits():
    noise = pd.DataFrame({"close": np.random.default_rng(0).lognormal(0, 0.5, 500)})
    returns = BARS[["close"]].pct_change()
    for bars in (load_sample("goog"), load_sample("ibm"), noise, returns, BARS[:1]):
        assert describe_split_gaps(bars) is None
