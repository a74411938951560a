"""Inputs on different feeds are paired by time."""

import backtrader as bt
import numpy as np
import pytest

from btpinball import QuantileLoss, price_feed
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

BARS, OTHER_BARS = generate_bars(), generate_bars(seed=1)
pytestmark = pytest.mark.filterwarnings("ignore:data0 ends on")
every_mode = pytest.mark.parametrize("mode", MODES)


@every_mode
@pytest.mark.parametrize("start", [0, 25])
@pytest.mark.parametrize("period", [1, 5])
@pytest.mark.slow
def test_another_feed_is_paired_by_time(mode, start, period):
    own_bars = BARS.drop(BARS.index[40:100:5])
    other = generate_bars(170, seed=2, freq="D").iloc[start:].drop(BARS.index[30:110:3])
    latest = other.close.rolling(period).mean().reindex(own_bars.index, method="ffill")

    def create_indicator(s):
        return QuantileLoss(predicted=bt.ind.SMA(s.data1, period=period))

    expected = compute_reference_loss(own_bars.close, latest)
    np.testing.assert_allclose(
        record_line(create_indicator, own_bars, other, mode=mode), expected, rtol=1e-11
    )


def test_another_feed_that_is_empty_or_too_late_gives_no_values():
    for other in (OTHER_BARS[:0], generate_bars(start="2030-01-01")):
        for mode in ("runonce", "next"):
            line = record_line(lambda s: QuantileLoss(s.data, s.data1), BARS, other, mode=mode)
            assert np.isnan(line).all()


def test_a_resampled_bar_that_arrives_late_reads_no_later_forecast():
    def prepare(cerebro):
        cerebro.resampledata(price_feed(BARS), timeframe=bt.TimeFrame.Weeks)

    def create_indicator(s):
        return QuantileLoss(s.data1, bt.ind.SMA(s.data, period=7), length=2)

    recorder = record_indicator(create_indicator, OTHER_BARS, prepare=prepare)
    fridays = BARS.index[4::5]
    predicted = OTHER_BARS.close.rolling(7).mean()[fridays].to_numpy()
    expected = compute_reference_loss(BARS.close[fridays], predicted, length=2)
    np.testing.assert_allclose(recorder.table[:, 0], expected[: len(recorder.table)], rtol=1e-11)
    assert recorder.first_next == 2  # a warm-up of seven days is not seven weeks


def test_a_live_forecast_that_arrives_after_its_bar_still_counts():
    class AlternatingFeed(LiveFeed):
        def _load(self):
            prices, forecasts = self._env.datas
            sent = {feed: len(BARS) - len(feed.pending_rows) for feed in (prices, forecasts)}
            self.poll_count = 0
            if self is prices:
                forecasts.may_send = sent[prices] > sent[forecasts]
                return None if forecasts.may_send else super()._load()
            return super()._load() if self.may_send or not self.pending_rows else None

    feeds = AlternatingFeed(rows=BARS), AlternatingFeed(rows=OTHER_BARS)
    line = record_line(lambda s: QuantileLoss(s.data, s.data1), *feeds)
    assert_close(line, compute_reference_loss(BARS.close, OTHER_BARS.close))


# Without preloading, backtrader's own arithmetic fails on a feed that has no bar yet.
@pytest.mark.parametrize(
    ("mode", "start"), [("runonce", 0), ("runonce", 25), ("next", 25), ("no-preload", 0)]
)
def test_arithmetic_over_two_feeds_is_paired_by_time(mode, start):
    other = OTHER_BARS.iloc[start:].drop(OTHER_BARS.index[30:110:3])
    latest = other.close.reindex(BARS.index, method="ffill").to_numpy()
    for create_indicator, predicted in [
        (lambda s: (s.data.open + s.data1.close) / 2, (BARS.open.to_numpy() + latest) / 2),
        (lambda s: bt.Max(0, s.data1.close), latest),
    ]:
        line = record_line(
            lambda s, create_indicator=create_indicator: QuantileLoss(
                predicted=create_indicator(s)
            ),
            BARS,
            other,
            mode=mode,
        )
        assert_close(line, compute_reference_loss(BARS.close, predicted))


@every_mode
def test_a_function_that_starts_with_a_number_follows_its_lines_feed(mode):
    other = OTHER_BARS.drop(OTHER_BARS.index[30:110:3])
    line = record_line(lambda s: QuantileLoss(bt.Max(0, s.data1.high)), BARS, other, mode=mode)
    assert_close(line, compute_reference_loss(other.high, other.open))


def test_only_stock_arithmetic_over_two_feeds_gives_up_runonce():
    def create_indicator(s):
        return QuantileLoss(QuantileLoss(s.data, s.data1), bt.Max(0, bt.ind.SMA(s.data.low) * 2))

    assert record_indicator(create_indicator, BARS, OTHER_BARS).cerebro._dorunonce


@every_mode
def test_a_daily_close_predicts_the_hours_of_the_next_day(mode):
    hours = generate_bars(120, freq="h")
    hours = hours[(hours.index.hour >= 9) & (hours.index.hour <= 16)]
    line = record_line(lambda s: QuantileLoss(predicted=s.data1.close), hours, BARS, mode=mode)
    predicted = BARS.close.shift().reindex(hours.index, method="ffill")
    assert_close(line, compute_reference_loss(hours.close, predicted))


@pytest.mark.parametrize("seed", range(4))
def test_exactbars_keeps_every_bar_of_two_calendars(seed):
    generator = np.random.default_rng(seed)
    frames = [bars[generator.random(len(bars)) > 0.25] for bars in (BARS, OTHER_BARS)]

    def create_indicator(s):
        return QuantileLoss(s.data.close(-2), bt.ind.SMA(s.data1, period=3), length=5)

    assert_close(
        record_line(create_indicator, *frames, mode="exactbars=1"),
        record_line(create_indicator, *frames),
    )
    feeds = map(create_stock_feed, frames)
    with pytest.raises(ValueError, match="exactbars=-1"):
        record_line(lambda s: QuantileLoss(s.data, s.data1), *feeds, mode="exactbars=1")
