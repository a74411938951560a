"""`forecast_quantiles` and `forecast_shortfall`: their calibration, and the inputs they take."""

import math
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from btpinball import DataWarning, forecast_quantiles, forecast_shortfall, load_sample
from btpinball.core.errors import DataError, ParameterError
from btpinball.core.frames import MultipleSeriesError, TimeOrderError
from btpinball.scoring.forecaster import Forecaster

BAND = [0.05, 0.95]
IBM = load_sample("ibm")
DAILY = IBM[:80]
every_function = pytest.mark.parametrize("forecast", [forecast_quantiles, forecast_shortfall])


def generate_sessions(day_count, seed=0):
    """Generate New York's 30-minute bars, with an overnight gap and a U-shaped volatility."""
    rng = np.random.default_rng(seed)
    days = pd.bdate_range("2019-01-07", periods=day_count).to_numpy()
    offsets = pd.timedelta_range("9:30:00", periods=13, freq="30min").to_numpy()
    times = pd.DatetimeIndex(np.add.outer(days, offsets).ravel(), name="date")
    trades = rng.normal(0, 0.0005, (day_count, 13, 10))
    trades *= (1 + 2 * np.linspace(-1, 0.7, 13) ** 2)[:, None]
    trades[:, 0, 0] += rng.normal(0, 0.01, day_count)
    path = 100 * np.exp(trades.cumsum()).reshape(-1, 10)
    columns = {"high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    return pd.DataFrame(columns, times.tz_localize("America/New_York"))


def generate_garch_returns(count, seed):
    """Generate GARCH(1, 1) returns with Student's t shocks."""
    returns, variance = [], 1.0
    for shock in np.random.default_rng(seed).standard_t(6, count) / 1.5**0.5:
        returns.append(shock * variance**0.5)
        variance = 0.02 + 0.08 * returns[-1] ** 2 + 0.9 * variance
    return pd.Series(returns) / 100


SESSIONS = generate_sessions(600)
INTRADAY = SESSIONS["2019-02-25":"2019-03-22"]  # Daylight saving starts on 10 March.
RETURNS = generate_garch_returns(40_000, seed=0)


def compute_hourly_breach_rates(band):
    is_outside = ~SESSIONS.close.between(*band.to_numpy().T)
    return is_outside[2000:].groupby(SESSIONS.index.hour[2000:]).mean()


@pytest.mark.parametrize("zone", ["America/New_York", "UTC", None])
@pytest.mark.parametrize("horizon", [1, 4])
def test_the_band_is_calibrated_in_every_hour(zone, horizon):
    band = forecast_quantiles(SESSIONS.tz_convert(zone), BAND, horizon=horizon)
    assert compute_hourly_breach_rates(band).between(0.07, 0.13).all()


def test_without_timestamps_the_band_is_too_narrow_at_the_open():
    band = forecast_quantiles(SESSIONS.reset_index(drop=True), BAND)
    assert compute_hourly_breach_rates(band)[9] > 0.4


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", None])
@pytest.mark.parametrize("first_row", [0, 5])
def test_daylight_saving_moves_no_bar_to_another_slot(zone, first_row):
    bars = SESSIONS[first_row:]
    # A fixed offset from the wall clock gives the same grouping into hours as `zone` does.
    offset = bars.index.tz_convert(zone).tz_localize(None)[0] - bars.index.tz_localize(None)[0]
    expected = forecast_quantiles(bars.set_axis(bars.index.tz_localize(None) + offset), BAND)
    assert_array_equal(forecast_quantiles(bars.tz_convert(zone), BAND), expected)


def test_daily_bars_learn_the_weekend():
    days = pd.bdate_range("2000-01-03", periods=5000)
    returns = np.random.default_rng(0).normal(0, np.where(days.day_of_week == 0, 0.02, 0.01))
    closes = pd.Series(100 * np.exp(returns.cumsum()), days)
    widths = (forecast_quantiles(closes, 0.95)[0.95] / closes.shift() - 1)[2500:]
    by_day = widths.groupby(widths.index.day_of_week).mean()
    assert by_day[0] / by_day[1:].mean() == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("horizon", [1, 5, 20])
@pytest.mark.parametrize("returns", [False, True])
def test_coverage_at_each_horizon(horizon, returns):
    values = RETURNS if returns else 100 * np.exp(RETURNS.cumsum())
    actual = RETURNS.rolling(horizon).sum() if returns else values
    forecasts = forecast_quantiles(values, [0.01, *BAND], horizon=horizon, returns=returns)
    assert_allclose(forecasts.gt(actual, axis=0)[2000:].mean(), [0.01, *BAND], atol=0.005)


@pytest.mark.parametrize("quantile", [0.01, 0.025, 0.1, 0.9, 0.975, 0.99])
@pytest.mark.parametrize("horizon", [1, 5])
def test_the_shortfall_is_the_mean_beyond_the_quantile(quantile, horizon):
    closes = 100 * np.exp(RETURNS.cumsum())
    bound = forecast_quantiles(closes, quantile, horizon=horizon)[quantile]
    shortfall = forecast_shortfall(closes, quantile, horizon=horizon)
    side, origin = math.copysign(1, quantile - 0.5), closes.shift(horizon)
    assert (side * (shortfall - bound)).dropna().gt(0).all()
    ratios = ((closes - origin) / (shortfall - origin))[side * (closes - bound) > 0]
    assert ratios.mean() == pytest.approx(1, abs=0.04)


def test_returns_score_as_well_as_their_prices():
    closes = (1 + RETURNS).cumprod()
    from_prices = forecast_quantiles(closes, 0.05)[0.05] / closes.shift() - 1
    from_returns = forecast_quantiles(RETURNS, 0.05, returns=True)[0.05]
    errors = pd.concat([RETURNS - from_prices, RETURNS - from_returns], axis=1).dropna()
    assert_allclose(*(errors * (0.05 - (errors < 0))).mean(), rtol=0.002)


@every_function
@pytest.mark.parametrize(
    "values", [IBM.close.pct_change(), 100 * RETURNS, IBM.close.diff().round(), RETURNS + 0.002]
)
def test_returns_given_as_prices_are_refused(forecast, values):
    with pytest.raises(DataError, match=r"look like returns.*returns=True"):
        forecast(values, 0.05)
    assert forecast(values, 0.05, returns=False)[-100:].notna().all(axis=None)


def test_the_only_numeric_column_of_a_frame_is_the_series():
    returns = generate_sessions(20).close.pct_change().rename("profit")
    expected = forecast_quantiles(returns, BAND, returns=True).to_numpy()
    table = returns.rename_axis("date").reset_index()
    for frame in (returns.to_frame(), table, pl.from_pandas(table)):
        assert_array_equal(forecast_quantiles(frame, BAND, returns=True).to_numpy(), expected)


def test_returns_that_start_with_many_gains_are_accepted():
    returns = pd.concat([RETURNS[:100].abs(), RETURNS[100:3000]])
    forecast = forecast_quantiles(returns, 0.05, returns=True)[0.05]
    assert (returns < forecast)[100:].mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.filterwarnings("ignore:a price gap")
def test_a_random_walk_from_zero_is_not_taken_for_returns():
    for walk in np.random.default_rng(0).normal(size=(200, 300)).cumsum(axis=1):
        assert np.isfinite(forecast_quantiles(walk, 0.05).iloc[-1, 0])


def test_row_t_is_the_forecast_of_close_t():
    seconds = (DAILY.index - pd.Timestamp(0)).total_seconds().to_numpy()
    ahead = Forecaster([0.95, 0.05]).whole(seconds, *DAILY[["high", "low", "close"]].to_numpy().T)
    expected = pd.DataFrame({0.95: ahead[2], 0.05: ahead[3]}, DAILY.index).shift()
    assert_frame_equal(forecast_quantiles(DAILY, (0.95, 0.05)), expected, check_exact=True)


@every_function
@pytest.mark.parametrize("horizon", [1, 7, 1000])
def test_ahead_is_the_forecast_horizon_rows_earlier(forecast, horizon):
    ahead = forecast(INTRADAY, 0.05, horizon=horizon, ahead=True)
    assert ahead[20:].notna().all(axis=None)
    assert forecast(INTRADAY, 0.05, horizon=horizon).equals(ahead.shift(horizon))


@given(st.integers(0, 79), st.floats(), st.sampled_from([1, 5]))
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:a price gap")
def test_a_bar_changes_no_forecast_made_before_it(index, price, horizon):
    changed = INTRADAY[:80].copy()
    changed.iloc[index] = price
    forecasts, expected = (
        forecast_quantiles(bars, BAND, horizon=horizon)[: index + horizon]
        for bars in (changed, INTRADAY[:80])
    )
    assert_frame_equal(forecasts, expected, check_exact=True)


NAIVE = INTRADAY.tz_localize(None)
LAYOUTS = {
    "capitals and a text column": NAIVE.rename(columns=str.upper).assign(note="text"),
    "nullable": NAIVE.iloc[:, ::-1].convert_dtypes(),
    "ticker first": pd.concat({"LOW": NAIVE.rename(columns=str.title)}, axis=1),
    "ticker last": pd.concat({"LOW": NAIVE.rename(columns=str.title)}, axis=1).swaplevel(axis=1),
    "one symbol's level": pd.concat({"IBM": NAIVE}, names=["symbol"]),
    "date column": NAIVE.reset_index(),
    "text index": NAIVE.set_axis(NAIVE.index.astype(str)),
    "text with mixed offsets": INTRADAY.set_axis(INTRADAY.index.astype(str)),
    "periods": NAIVE.to_period("min"),
    "zone": INTRADAY,
    **{f"unit {x}": NAIVE.set_axis(NAIVE.index.as_unit(x)) for x in ("s", "ms", "us", "ns")},
}


@pytest.mark.parametrize("bars", LAYOUTS.values(), ids=LAYOUTS)
def test_the_layout_of_the_bars_does_not_matter(bars):
    expected = forecast_quantiles(NAIVE, [0.05]).set_axis(bars.index)
    assert_frame_equal(forecast_quantiles(bars, 0.05), expected, check_exact=True)


@pytest.mark.parametrize(
    "convert", [list, np.array, pd.Series, lambda x: pd.DataFrame({"Adj Close": x})]
)
def test_closes_alone(convert):
    closes = [*DAILY.close[:40], None, *DAILY.close[40:]]
    missing = np.full(len(closes), np.nan)
    expected = Forecaster(BAND).whole(missing, missing, missing, np.array(closes, float))[:2]
    forecasts = forecast_quantiles(convert(closes), np.array(BAND))
    assert_array_equal(forecasts.T, expected)
    assert forecasts.index.equals(pd.RangeIndex(81))


@pytest.mark.parametrize(
    ("convert", "column_type"), [(pl.from_pandas, pl.Series), (pa.table, pa.ChunkedArray)]
)
def test_polars_and_arrow_give_their_own_type(convert, column_type):
    table = convert(INTRADAY.reset_index())
    band, shortfall = forecast_quantiles(table, BAND), forecast_shortfall(table)
    assert (type(band), type(shortfall)) == (type(table), column_type)
    assert_array_equal(band["0.95"].to_numpy(), forecast_quantiles(INTRADAY, BAND)[0.95])
    assert_array_equal(shortfall.to_numpy(), forecast_shortfall(INTRADAY))
    expected = forecast_shortfall(INTRADAY.close.to_numpy())
    assert_array_equal(forecast_shortfall(table["close"]).to_numpy(), expected)


@every_function
@pytest.mark.parametrize("options", [{}, {"ahead": True}, {"horizon": 5}])
def test_a_split_is_no_move_where_there_is_an_adjusted_close(forecast, options):
    ratios = pd.Series(np.where(np.arange(80) < 50, 4.0, 1.0), DAILY.index)
    traded = DAILY.mul(ratios, axis=0).assign(**{"Adj Close": DAILY.close})
    expected = forecast(DAILY, 0.05, **options).mul(ratios, axis=0)
    assert_allclose(forecast(traded, 0.05, **options), expected, rtol=1e-12)


@pytest.mark.parametrize("empty", [[], DAILY[:0]])
def test_no_bars_give_no_rows(empty):
    assert forecast_quantiles(empty, BAND).shape == (0, 2)
    assert forecast_shortfall(empty).empty


NEWEST_FIRST = DAILY[::-1]
PANEL = pd.concat({"A": DAILY, "B": DAILY * 2}, names=["symbol"])


@every_function
@pytest.mark.parametrize(
    ("prices", "error", "message"),
    [
        (NEWEST_FIRST, TimeOrderError, "oldest first"),
        (NEWEST_FIRST.close.to_period("D"), TimeOrderError, "oldest first"),
        (NEWEST_FIRST.set_axis(NEWEST_FIRST.index.date), TimeOrderError, "oldest first"),
        (NEWEST_FIRST.set_axis(NEWEST_FIRST.index.astype(str)), TimeOrderError, "oldest first"),
        (NEWEST_FIRST.reset_index(), TimeOrderError, "oldest first"),
        (pa.table(NEWEST_FIRST.reset_index()), TimeOrderError, "oldest first"),
        (PANEL, MultipleSeriesError, "A, B"),
        (PANEL.close, MultipleSeriesError, "A, B"),
        (pl.from_pandas(PANEL.reset_index()), MultipleSeriesError, "A, B"),
        (PANEL.droplevel("symbol").sort_index(), MultipleSeriesError, "several rows"),
        (PANEL.unstack("symbol"), MultipleSeriesError, "A, B"),
        (DAILY[["open", "high"]], DataError, "no close among"),
        (DAILY.to_numpy(), DataError, r"got shape \(80, 5\)"),
        (100.0, DataError, "got 100.0"),
        (["a", "b"], TypeError, "prices must hold numbers"),
    ],
)
def test_invalid_prices_are_refused(forecast, prices, error, message):
    with pytest.raises(error, match=message):
        forecast(prices, 0.05)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"quantiles": 0}, ParameterError, "above 0 and below 1, got 0"),
        ({"quantiles": [0.5, 95]}, ParameterError, "did you mean 0.95"),
        ({"quantiles": math.nan}, ParameterError, "got nan"),
        ({"quantiles": []}, ParameterError, "give at least one"),
        ({"quantiles": [0.05, 0.5, 0.05]}, ParameterError, "0.05 is repeated"),
        ({"quantiles": "0.05"}, TypeError, "got '0.05'"),
        ({"quantiles": None}, TypeError, "got None"),
        ({"horizon": 0}, ParameterError, "horizon must be a positive"),
        ({"horizon": 2.5}, ParameterError, "horizon must be a positive"),
        ({"horizon": 10**12}, ParameterError, "horizon must be at most"),
        ({"ahead": 5}, TypeError, "ahead must be True or False"),
        ({"returns": "yes"}, TypeError, "returns must be True or False"),
    ],
)
def test_invalid_parameters_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        forecast_quantiles(DAILY, **{"quantiles": 0.05} | options)


@pytest.mark.parametrize("quantile", [0.009, 0.11, 0.5, 0.991])
def test_a_shortfall_outside_its_range_is_refused(quantile):
    with pytest.raises(ParameterError, match=f"from 0.01 to 0.1.*got {quantile}"):
        forecast_shortfall(DAILY, quantile)


def test_a_path_is_refused_with_the_function_that_reads_it():
    with pytest.raises(TypeError, match=r"read_prices\('ibm.csv'\)"):
        forecast_quantiles("ibm.csv", 0.05)


@pytest.mark.parametrize(
    "forecast", [partial(forecast_quantiles, quantiles=0.05), forecast_shortfall]
)
def test_a_split_that_no_column_states_gets_a_warning(forecast):
    close = load_sample("ibm").close
    traded = close.where(close.index >= "2005-06-01", 4 * close)
    with pytest.warns(DataWarning, match="4-for-1 on 2005-06-01"):
        forecast(traded)
    assert forecast(traded, returns=False).notna().any(axis=None)
