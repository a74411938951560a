"""The decisions that depend on all the feeds of a cerebro, which are made once for each run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import backtrader as bt

from btpinball.core.errors import ParameterError
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.base import CorrectedFeed, FeedClone, create_exactbars_error
from btpinball.engine.feed.delivery import must_wait_for, schedule_delivery
from btpinball.engine.feed.order_guard import OrderGuard, caps_slippage
from btpinball.engine.feed.timeframe_check import TimeframeCheck
from btpinball.engine.feed.timing import FeedTiming, describe_feed, is_resampled

if TYPE_CHECKING:
    from btpinball.engine.feed.frame_feed import PriceFeed


def coordinate_feeds(price_feeds: Sequence[PriceFeed], cerebro: bt.Cerebro) -> OrderGuard | None:
    """Set the schedule of each of `price_feeds`, and return the run's guard if it needs one."""
    feeds, broker = cerebro.datas, cerebro.broker
    timings = [describe_feed(feed) for feed in feeds]
    # A portfolio of equal bars must not cost a comparison for every pair of feeds.
    samples = list({timing.kind: timing for timing in timings}.values())
    is_mixed = any(must_wait_for(timing, other) for timing in samples for other in samples)
    calendars = _select_distinct_calendars(timings) if is_mixed else []
    for feed in price_feeds:
        feed.schedule = schedule_delivery(feed.timing, calendars)
    _follow_resampled_clock(price_feeds, feeds, timings)

    max_duration = max(feed.timing.size.duration for feed in price_feeds)
    if cerebro.p.exactbars > 0 and any(
        timing.size.duration < max_duration and not isinstance(feed, CorrectedFeed | FeedClone)
        for feed, timing in zip(feeds, timings, strict=True)
    ):
        raise create_exactbars_error()  # a coarse bar can arrive between two bars of that feed
    checks = [
        TimeframeCheck(feed, max_duration)
        for feed, timing in zip(feeds, timings, strict=True)
        if timing.has_default_size
    ]
    if not isinstance(broker, bt.brokers.BackBroker):
        return None
    has_invalid_prices = any(feed.has_invalid_prices for feed in price_feeds)
    if not (is_mixed or checks or has_invalid_prices or caps_slippage(broker)):
        return None
    return OrderGuard(price_feeds, feeds, broker, checks, is_mixed=is_mixed)


def _select_distinct_calendars(timings: Sequence[FeedTiming]) -> list[FeedTiming]:
    """Return one of `timings` for each distinct kind, zone and set of timestamps."""
    distinct = {
        (x.kind, str(x.zone), None if x.times is None else x.day_numbers.tobytes()): x
        for x in timings
    }
    return list(distinct.values())


def _follow_resampled_clock(
    price_feeds: Sequence[PriceFeed], feeds: Sequence[Feed], timings: Sequence[FeedTiming]
) -> None:
    """Where the finest feed is a resampled one, make cerebro advance in the order of time.

    cerebro takes its clock from the feeds that are not resampled, unless there are none. It would
    deliver one coarse bar with each fine bar, ever further ahead.
    """
    resampled_durations, clocks = [], []
    for feed, timing in zip(feeds, timings, strict=True):
        if not is_resampled(feed) or feed.replaying:
            clocks.append((feed, timing.size.duration))
        elif not feed._clone:
            resampled_durations.append(timing.size.duration)
    plain_feeds = {id(feed): feed for feed in price_feeds if not is_resampled(feed)}
    for feed in plain_feeds.values():
        feed.resampling = 0
    if not (resampled_durations and plain_feeds):
        return
    finest_duration, clock_duration = min(resampled_durations), min(x for _, x in clocks)
    if finest_duration <= clock_duration and len(clocks) == len(plain_feeds):
        for feed in plain_feeds.values():
            feed.resampling = 1
    elif finest_duration < clock_duration:
        raise ParameterError(
            "backtrader would deliver the coarser feeds ahead of the resampled one: pass its "
            "source to cerebro.adddata too, or resample the frame with pandas"
        )
