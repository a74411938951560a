"""A column that a feed lacks is an error, and absent values are not."""

import numpy as np
import pytest

from btpinball import QuantileLoss, price_feed
from support import (
    MODES,
    LiveFeed,
    assert_close,
    compute_reference_loss,
    create_csv_feed,
    create_stock_feed,
    generate_bars,
    record_indicator,
    record_line,
)

BARS = generate_bars()
every_mode = pytest.mark.parametrize("mode", MODES)


FEEDS = {
    "pandas": create_stock_feed,
    "pandas, all NaN": lambda bars: create_stock_feed(bars.reindex(columns=BARS.columns)),
    "csv": create_csv_feed,
    "live": lambda bars: LiveFeed(rows=bars),
}


@pytest.mark.filterwarnings("ignore:missing values")
@pytest.mark.parametrize("mode", ["runonce", "no-preload"])
@pytest.mark.parametrize("column", ["open", "close"])
@pytest.mark.parametrize("kind", FEEDS)
def test_a_missing_column_is_named(kind, column, mode):
    feed = FEEDS[kind](BARS.drop(columns=column))
    with pytest.raises(ValueError, match=f"no {column} column"):
        record_indicator(lambda s: QuantileLoss(), feed, mode=mode)


@every_mode
def test_a_missing_open_matters_only_if_it_is_read(mode):
    closes = BARS[["close"]]
    with pytest.raises(ValueError, match="no open column"):
        record_indicator(lambda s: QuantileLoss(), closes, mode=mode)
    line = record_line(lambda s: QuantileLoss(predicted=100), closes, mode=mode)
    assert_close(line, compute_reference_loss(BARS.close, [100] * len(BARS)))


def test_a_clone_knows_its_feed_has_no_open():
    feed = price_feed(BARS[["close"]][:3])
    with pytest.raises(ValueError, match="no open column"):
        record_indicator(lambda s: QuantileLoss(s.data1), feed, feed.clone(), mode="no-preload")


@pytest.mark.filterwarnings("ignore:missing values")
@pytest.mark.parametrize(
    ("feed", "absent_count"), [(price_feed, 40), (lambda b: LiveFeed(rows=b), 13)]
)
def test_opens_that_start_late_are_warmup_and_not_a_missing_column(feed, absent_count):
    bars = BARS.copy()
    bars.iloc[:absent_count, 0] = np.nan
    line = record_line(lambda s: QuantileLoss(length=2), feed(bars), mode="no-preload")
    assert_close(line, compute_reference_loss(bars.close, bars.open, length=2))


@pytest.mark.filterwarnings("ignore:missing values")
def test_a_live_feed_has_14_bars_to_show_an_open():
    bars = BARS.copy()
    bars.iloc[:14, 0] = np.nan
    with pytest.raises(ValueError, match="no open column"):
        record_indicator(lambda s: QuantileLoss(length=2), LiveFeed(rows=bars))


def test_a_users_own_feed_over_a_frame_is_not_inspected():
    line = record_line(lambda s: QuantileLoss(), LiveFeed(rows=BARS, dataname=BARS[[]]))
    assert_close(line, compute_reference_loss(BARS.close, BARS.open))


@every_mode
@pytest.mark.parametrize("create_feed", [price_feed, create_stock_feed])
def test_leading_nan_in_a_column_is_warmup(create_feed, mode):
    bars = BARS.assign(open=BARS.close.rolling(20).mean().shift())
    recorder = record_indicator(lambda s: QuantileLoss(), create_feed(bars), mode=mode)
    expected = compute_reference_loss(bars.close, bars.open)
    assert_close(recorder.table[:, 0], expected)
    assert recorder.first_next == (34 if create_feed is price_feed else 14)
