import backtrader as bt
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from btpinball import (
    Coverage,
    ForecastBands,
    QuantileForecast,
    QuantileLoss,
    RecalibratedForecast,
    ShortfallForecast,
    forecast_quantiles,
    forecast_shortfall,
    plot,
    price_feed,
    recalibrate_forecasts,
)
from btpinball.core.errors import DataError, ParameterError
from btpinball.indicators.forecast_study import ForecastStudy
from support import (
    MODES,
    LiveFeed,
    assert_close,
    compute_reference_loss,
    create_stock_feed,
    generate_bars,
    record_indicator,
    record_line,
)

DAILY, OTHER = generate_bars(), generate_bars(seed=1)
# Two weeks of sessions on each side of a change of daylight saving time.
INTRADAY = generate_bars(28 * 48, freq="30min", start="2021-03-01").between_time("9:30", "15:30")
ZONED = INTRADAY.tz_localize("America/New_York")
WITH_RETURNS = DAILY.assign(change=DAILY.close.pct_change())
every_mode = pytest.mark.parametrize("mode", MODES)


def compute_expected_lines(forecast, prices, quantile, **options):
    """Return what `forecast` gives for the lines `forecast` and `ahead`."""
    return np.column_stack([forecast(prices, quantile, ahead=x, **options) for x in (False, True)])


@every_mode
@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("bars", [DAILY, ZONED], ids=["daily", "intraday"])
@pytest.mark.parametrize(
    ("indicator", "forecast"),
    [(QuantileForecast, forecast_quantiles), (ShortfallForecast, forecast_shortfall)],
)
def test_indicators_equal_the_functions(indicator, forecast, bars, horizon, mode):
    recorder = record_indicator(lambda s: indicator(quantile=0.1, horizon=horizon), bars, mode=mode)
    assert_array_equal(recorder.table, compute_expected_lines(forecast, bars, 0.1, horizon=horizon))
    assert recorder.first_next == 21 + horizon


@every_mode
@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.slow
def test_bands_equal_the_function(horizon, mode):
    bands = record_indicator(
        lambda s: ForecastBands(lower=0.49, upper=0.9, horizon=horizon), INTRADAY, mode=mode
    )
    assert_array_equal(bands.table, forecast_quantiles(INTRADAY, [0.49, 0.5, 0.9], horizon=horizon))


@pytest.mark.parametrize("mode", ["runonce", "exactbars=1"])
@pytest.mark.parametrize("create_feed", [price_feed, create_stock_feed, lambda x: LiveFeed(rows=x)])
@pytest.mark.parametrize("bars", [INTRADAY, ZONED.tz_convert(None)], ids=["local", "UTC"])
@pytest.mark.slow
def test_every_kind_of_feed_gives_its_timestamps(bars, create_feed, mode):
    line = record_line(lambda s: QuantileForecast(), create_feed(bars), mode=mode)
    assert_array_equal(line, forecast_quantiles(bars, 0.05)[0.05])


@pytest.mark.parametrize("method", ["resampledata", "replaydata"])
@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.slow
def test_resampled_and_replayed_intraday_bars(method, horizon):
    ticks = generate_bars(900, freq="20min", start="2021-03-01 00:20")

    def prepare(cerebro):
        feed = create_stock_feed(ticks, timeframe=bt.TimeFrame.Minutes, compression=20)
        getattr(cerebro, method)(feed, timeframe=bt.TimeFrame.Minutes, compression=60)

    rules = {"high": "max", "low": "min", "close": "last"}
    hours = ticks.resample("h", closed="right", label="right").agg(rules)
    recorder = record_indicator(lambda s: QuantileForecast(horizon=horizon), prepare=prepare)
    expected = compute_expected_lines(forecast_quantiles, hours, 0.05, horizon=horizon)
    assert_array_equal(recorder.table, expected)


def test_one_line_or_a_feed_of_closes():
    expected = forecast_quantiles(INTRADAY.close, 0.05)[0.05]
    assert_array_equal(record_line(lambda s: QuantileForecast(s.data.close), INTRADAY), expected)
    assert_array_equal(record_line(lambda s: QuantileForecast(), INTRADAY[["close"]]), expected)
    with pytest.raises(DataError, match="no close column"):
        record_indicator(lambda s: QuantileForecast(), create_stock_feed(DAILY[["open"]]))


@every_mode
@pytest.mark.parametrize("horizon", [1, 3])
def test_a_forecast_of_returns_is_scored_against_their_sum(horizon, mode):
    def create_loss(strategy):
        forecast = QuantileForecast(strategy.data.change, returns=True, horizon=horizon)
        return QuantileLoss(forecast, length=1)

    returns = WITH_RETURNS.change
    forecasts = forecast_quantiles(returns, 0.05, returns=True, horizon=horizon)[0.05]
    expected = compute_reference_loss(
        returns.rolling(horizon).sum(), forecasts, 1, 0.05, False, "skip"
    )
    np.testing.assert_allclose(record_line(create_loss, WITH_RETURNS, mode=mode), expected, 1e-9)


@every_mode
def test_returns_given_as_prices_are_refused(mode):
    with pytest.raises(DataError, match="look like returns"):
        record_indicator(lambda s: QuantileForecast(s.data.change), WITH_RETURNS, mode=mode)


@every_mode
def test_a_subclass_of_forecast_study_receives_high_low_and_close(mode):
    class RangePosition:
        warmup = 1

        def whole(self, high, low, close):
            return [(close - low) / (high - low)]

        def step(self, new_bar, high, low, close):
            return self.whole(high, low, close)

    class Position(ForecastStudy):
        lines = ("position",)

        def calculate(self):
            return RangePosition()

    expected = (DAILY.close - DAILY.low) / (DAILY.high - DAILY.low)
    assert_close(record_line(lambda s: Position(), DAILY, mode=mode), expected)


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize(
    "create_line",
    [
        lambda feed, h: QuantileForecast(feed, quantile=0.1, horizon=h),
        lambda feed, h: QuantileForecast(feed, quantile=0.1, horizon=h).forecast,
        lambda feed, h: QuantileForecast(feed, quantile=0.1, horizon=h).ahead(-h),
        lambda feed, h: ForecastBands(feed, lower=0.1, horizon=h).lower,
    ],
)
@pytest.mark.slow
def test_a_forecast_supplies_its_quantile_horizon_and_feed(create_line, horizon):
    def record(scorer):
        return record_indicator(lambda s: scorer(create_line(s.data1, horizon)), DAILY, OTHER)

    forecasts = forecast_quantiles(OTHER, 0.1, horizon=horizon)[0.1]
    expected = compute_reference_loss(OTHER.close, forecasts, quantile=0.1)
    assert_close(record(QuantileLoss).table[45:, 0], expected[45:])
    for scorer in (QuantileLoss, Coverage, RecalibratedForecast):
        params = record(scorer).study.p
        assert (params.quantile, params.horizon) == (0.1, horizon)


def test_a_delayed_forecast_has_a_longer_horizon():
    recorder = record_indicator(lambda s: Coverage(QuantileForecast(horizon=2).forecast(-3)), DAILY)
    assert recorder.study.p.horizon == 5


def test_explicit_arguments_override_the_metadata():
    def create_loss(strategy):
        forecast = QuantileForecast(horizon=2)
        return QuantileLoss(strategy.data.low, forecast, quantile=0.5, horizon=1, missing="zero")

    class FixedLoss(QuantileLoss):
        params = (("quantile", 0.3),)

    recorder = record_indicator(create_loss, DAILY)
    forecasts = forecast_quantiles(DAILY, 0.05, horizon=2)[0.05]
    assert recorder.study.plotlabel() == "QuantileLoss (14, 0.5)"
    assert_close(recorder.table[22:, 0], compute_reference_loss(DAILY.low[22:], forecasts[22:]))
    assert record_indicator(lambda s: FixedLoss(QuantileForecast()), DAILY).study.p.quantile == 0.3


@pytest.mark.parametrize("scorer", [QuantileLoss, Coverage, RecalibratedForecast])
@pytest.mark.parametrize(
    ("create_line", "message"),
    [
        (lambda: QuantileForecast().ahead, "pass the `forecast` line"),
        (lambda: QuantileForecast().ahead(0), "pass the `forecast` line"),
        (lambda: QuantileForecast().forecast(1), "pass the `forecast` line"),
        (lambda: QuantileForecast(horizon=5).ahead(-4), "pass the `forecast` line"),
        (ShortfallForecast, "an expected shortfall is not one"),
    ],
)
def test_a_line_that_is_no_quantile_of_its_own_bar_is_refused(scorer, create_line, message):
    with pytest.raises(ParameterError, match=message):
        record_indicator(lambda s: scorer(predicted=create_line()), DAILY)


def test_a_shortfall_is_refused_with_an_explicit_quantile_too():
    with pytest.raises(ParameterError, match="an expected shortfall is not one"):
        record_indicator(lambda s: QuantileLoss(ShortfallForecast(), quantile=0.025), DAILY)


@every_mode
def test_a_forecast_delayed_by_a_flat_start_is_not_read_as_zero(mode):
    bars = DAILY.copy()
    bars.iloc[:40, :4] = bars.close.iloc[40]
    line = record_line(lambda s: QuantileLoss(predicted=QuantileForecast()), bars, mode=mode)
    assert 0 < np.nanmax(line) < 2


@every_mode
@pytest.mark.parametrize("horizon", [1, 4])
@pytest.mark.slow
def test_the_recalibrated_forecast_equals_the_function(horizon, mode):
    def create_forecast(strategy):
        predicted = strategy.data.close(-horizon) - 0.2
        return RecalibratedForecast(predicted=predicted, quantile=0.05, horizon=horizon)

    predicted = INTRADAY.close.shift(horizon) - 0.2
    expected = recalibrate_forecasts(INTRADAY.close, {0.05: predicted}, horizon=horizon)[0.05]
    assert (expected < predicted)[100:].all()
    assert_array_equal(record_line(create_forecast, INTRADAY, mode=mode), expected)


def test_a_recalibrated_forecast_supplies_its_own_metadata():
    def create_coverage(strategy):
        low, high = strategy.data.low, strategy.data.high
        return Coverage(RecalibratedForecast(low, high(-3), quantile=0.9, horizon=3))

    recorder = record_indicator(create_coverage, DAILY)
    assert (recorder.study.p.quantile, recorder.study.p.horizon) == (0.9, 3)
    assert recorder.study.source_lines[0] is recorder.data.low


def test_forecasts_are_drawn_over_the_price():
    def create_forecasts(strategy):
        ForecastBands()
        ShortfallForecast()
        RecalibratedForecast(predicted=strategy.data.low(-1), quantile=0.1)
        return QuantileForecast(horizon=5)

    price_panel = plot(record_indicator(create_forecasts, DAILY)).axes[0]
    assert [text.get_text() for text in price_panel.get_legend().get_texts()][-4:] == [
        "ForecastBands (0.05, 0.95)",
        "ShortfallForecast (0.025)",
        "RecalibratedForecast (0.1)",
        "QuantileForecast (0.05, horizon=5)",
    ]


@pytest.mark.parametrize(
    ("create_source", "has_own_panel"),
    [
        (lambda s: s.data.low, False),
        (lambda s: bt.ind.SMA(), False),
        (lambda s: bt.ind.RSI(), True),
        (lambda s: s.data.volume, True),
        (lambda s: s.data.high - s.data.low, True),
    ],
)
@pytest.mark.parametrize("indicator", [QuantileForecast, RecalibratedForecast])
def test_a_forecast_of_another_scale_has_its_own_panel(indicator, create_source, has_own_panel):
    recorder = record_indicator(lambda s: indicator(create_source(s)), DAILY)
    assert recorder.study.plotinfo.subplot == has_own_panel


def test_an_invalid_band_names_its_parameter():
    with pytest.raises(ParameterError, match="lower must be above 0"):
        record_indicator(lambda s: ForecastBands(lower=0), DAILY)
