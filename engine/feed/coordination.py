"""What depends on all the feeds of a cerebro, and is set up once for each run."""

import datetime as dt
from collections.abc import Sequence
from functools import partial

import backtrader as bt

from btpinball.core.errors import ParameterError
from btpinball.engine.feed.aliases import Feed, Indicator, Strategy
from btpinball.engine.feed.base import CorrectedFeed, FeedClone, create_exactbars_error
from btpinball.engine.feed.indicator_guard import IndicatorGuard
from btpinball.engine.feed.listings import Listings
from btpinball.engine.feed.order_guard import OrderGuard
from btpinball.engine.feed.schedule import create_label_schedule, schedule_feeds
from btpinball.engine.feed.sources import (
    find_source_feeds,
    get_clock_feed,
    get_symbol,
    iterate_indicators,
)
from btpinball.engine.feed.targets import install_target_orders
from btpinball.engine.feed.timing import TimeframeCheck, describe_feed, is_price_feed, is_resampled


class Coordinator:
    """Applies the rule of time and fills to one cerebro. Its first `PriceFeed` calls each method.

    Attributes
    ----------
    listings : handles symbols before their first bar and after their last.
    indicator_guard : keeps the strategies from reading an indicator's later values.
    timeframe_checks : one for each stock feed that is daily only by default.
    """

    def __init__(self, cerebro: bt.Cerebro) -> None:
        """Schedule the price feeds, before any is loaded."""
        self._cerebro, feeds = cerebro, cerebro.datas
        self._price_feeds = [feed for feed in feeds if is_price_feed(feed)]
        stock_feeds = [feed for feed in feeds if not (is_price_feed(feed) or feed._clone)]
        stock_timings = [describe_feed(feed) for feed in stock_feeds]
        for feed in self._price_feeds:
            feed.schedule = create_label_schedule(feed.timing)
        scheduled = [feed for feed in self._price_feeds if len(feed.timing.times)]
        if scheduled and len(scheduled) + len(stock_feeds) > 1:
            # A bar cannot wait for a finer bar that a filter or a date range may drop.
            can_join = not any(feed._filters for feed in scheduled + stock_feeds) and not any(
                feed.p.fromdate or feed.p.todate for feed in stock_feeds
            )
            named_timings = [(get_symbol(feed), feed.timing) for feed in scheduled]
            schedules = schedule_feeds(named_timings, stock_timings, can_join=can_join)
            for feed, schedule in zip(scheduled, schedules, strict=True):
                feed.schedule = schedule
        _follow_resampled_clock(self._price_feeds, feeds)

        max_duration = max(feed.timing.size.duration for feed in self._price_feeds)
        if cerebro.p.exactbars > 0 and any(
            describe_feed(feed).size.duration < max_duration
            for feed in feeds
            if not isinstance(feed, CorrectedFeed | FeedClone)
        ):
            raise create_exactbars_error()  # A coarse bar can arrive between two bars of that feed.
        self.timeframe_checks = [
            TimeframeCheck(feed, max_duration)
            for feed, timing in zip(stock_feeds, stock_timings, strict=True)
            if timing.has_default_size
        ]
        self._has_intraday = any(x.is_intraday for x in stock_timings) or any(
            feed.timing.is_intraday for feed in scheduled
        )
        is_backtest = isinstance(cerebro.broker, bt.brokers.BackBroker)
        self._backtest_broker = cerebro.broker if is_backtest else None
        self.listings = Listings(cerebro, self._price_feeds)
        self._guard = OrderGuard(cerebro.broker, feeds)
        self.indicator_guard = IndicatorGuard()
        self._is_prepared = self._has_started = self._checks_every_step = False

    def prepare_strategies(self) -> None:
        """Adapt the strategies once they exist, and before cerebro chooses its loop."""
        if self._is_prepared:
            return
        self._is_prepared = True
        for strategy in self._cerebro.runningstrats:
            if self._backtest_broker is not None:
                install_target_orders(strategy)
            for indicator in strategy.getindicators():
                _align_indicator(indicator, self._cerebro)
            strategy._periodset()
            self.indicator_guard.guard_lines(strategy)
            if len(strategy.datas) > 1:
                strategy.nextstart = partial(_call_nextstart_once, strategy)

    def begin_run(self) -> None:
        """Adapt the timers and, once `runonce` has computed them, the indicators."""
        self._has_started, cerebro = True, self._cerebro
        # `next_open`, a timer or another feed's notification can place an order within a step.
        has_other_feeds = len(cerebro.datas) > len(self._price_feeds)
        self._checks_every_step = any(
            [has_other_feeds, cerebro.p.cheat_on_open, cerebro._pretimers]
        )
        for timer in [] if self._has_intraday else cerebro._pretimers:
            _SessionEndTimer.convert_timer(timer, self._price_feeds[0])
        if cerebro._dorunonce and cerebro._dopreload:
            for strategy in cerebro.runningstrats:
                self.indicator_guard.advance_children(strategy)

    def begin_step(self) -> None:
        """Have the broker call `activate` once the feeds have advanced, before it fills orders."""
        if not self._has_started:
            self.begin_run()
        broker = self._backtest_broker
        if broker is not None and (
            self._checks_every_step or self.listings.is_needed or broker.submitted or broker.pending
        ):
            broker._toactivate.append(self)

    def activate(self) -> None:
        for check in self.timeframe_checks:
            check.check_latest_bar()
        if self.listings.is_needed:
            self.listings.update()
        self._guard.hold_orders()


class _SessionEndTimer(bt.Timer):
    """Takes each daily bar to be at the end of its session, where a stock CSV feed stamps it."""

    @classmethod
    def convert_timer(cls, timer: bt.Timer, feed: Feed) -> None:
        # The strategy holds this instance, so it cannot be replaced.
        if type(timer) in (bt.Timer, cls):
            timer.__class__, timer._feed = cls, timer._tzdata if timer._isdata else feed
            timer._isdata, timer._tzdata = False, None  # `check` passes wall-clock times.

    def check(self, day: float) -> bool:
        time = self._feed.num2date(day)
        session_end = dt.datetime.combine(time, self._feed.p.sessionend)
        return bool(super().check(bt.date2num(max(time, session_end))))


def _call_nextstart_once(strategy: Strategy) -> None:
    """backtrader repeats `nextstart` until the last feed to warm up has another bar."""
    strategy.nextstart = strategy.next
    type(strategy).nextstart(strategy)


def _align_indicator(indicator: Indicator, cerebro: bt.Cerebro) -> None:
    """Make a strategy's stock indicator pair several feeds by time, and accept a short feed."""
    clock_feed = get_clock_feed(indicator)
    if clock_feed.buflen() < indicator._minperiod:  # Its `once` would raise IndexError.
        cerebro._disable_runonce()
    if len(cerebro.datas) == 1 or len(feeds := find_source_feeds(indicator)) == 1:
        return
    if any(feed.datetime.array != clock_feed.datetime.array for feed in feeds):
        cerebro._disable_runonce()  # `once` pairs the bars by position.
    # The warm-up starts when every input has a bar: NaN would stay in a recursive average.
    for member in (indicator, *iterate_indicators(indicator)):
        clock_feed, feeds = get_clock_feed(member), find_source_feeds(member)
        if all(is_price_feed(feed) and not feed._filters for feed in feeds):
            first_day = max(feed.step_days[:1].sum() for feed in feeds)
            member._minperiod += int(clock_feed.step_days.searchsorted(first_day))


def _follow_resampled_clock(price_feeds: Sequence[Feed], feeds: Sequence[Feed]) -> None:
    """Where the finest feed is a resampled one, make cerebro advance in the order of time.

    cerebro takes its clock from the feeds that are not resampled, unless there are none. It would
    deliver one coarse bar with each fine bar, ever further ahead.
    """
    plain_feeds = [feed for feed in price_feeds if not is_resampled(feed)]
    for feed in plain_feeds:
        feed.resampling = 0
    resampled_durations, clock_durations = [], []
    for feed in feeds:
        if not is_resampled(feed) or feed.replaying:
            clock_durations.append(describe_feed(feed).size.duration)
        elif not feed._clone:
            resampled_durations.append(describe_feed(feed).size.duration)
    if not (resampled_durations and plain_feeds):
        return
    finest_duration, clock_duration = min(resampled_durations), min(clock_durations)
    if finest_duration <= clock_duration and len(clock_durations) == len(plain_feeds):
        for feed in plain_feeds:
            feed.resampling = 1
    elif finest_duration < clock_duration:
        raise ParameterError(
            "backtrader would deliver the coarser feeds ahead of the resampled one: pass its "
            "source to cerebro.adddata too, or resample the frame with pandas"
        )
