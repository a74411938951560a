"""Advances preloaded feeds and their indicators by setting the lines' indexes directly."""

from collections.abc import Iterator
from math import inf

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import copy_values
from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Feed, Line


def get_step_days(feed: Feed) -> FloatArray:
    """Return the strategy's clock at the arrival of each bar of a loaded feed."""
    if isinstance(feed, PriceFeed) and not feed._filters:
        return feed.step_days
    return copy_values(feed.datetime)


def iterate_days(feeds: list[Feed], groups: list[list[Line]]) -> Iterator[float]:
    """Advance every feed whose next bar is the earliest, and yield that bar's day number.

    Each feed has a group of indicator lines that advance with it.
    """
    steps = list(map(_iterate_feed, feeds, groups, strict=True))
    return steps[0] if len(steps) == 1 else _merge_steps(steps, list(map(get_step_days, feeds)))


def _iterate_feed(feed: Feed, lines: list[Line]) -> Iterator[float]:
    """Advance `feed` and `lines` to each bar, and yield its day number."""
    bar_count = feed.buflen()
    if not bar_count:
        return
    own_lines = list(feed.lines)
    closes, lows, highs, opens, volumes, interests, days = (x.array for x in own_lines[:7])
    extra_names = feed.getlinealiases()[7:]
    extra_ticks = [(f"tick_{name}", getattr(feed.lines, name).array) for name in extra_names]
    bars = zip(
        range(bar_count - 1), days, closes, lows, highs, opens, volumes, interests, strict=False
    )
    for index, day, close, low, high, open_, volume, interest in bars:
        feed.tick_low, feed.tick_high, feed.tick_open = low, high, open_
        feed.tick_volume, feed.tick_openinterest = volume, interest
        feed.tick_close = feed.tick_last = close
        length = index + 1
        if extra_ticks:
            for name, values in extra_ticks:
                setattr(feed, name, values[index])
        # Python specializes each loop for one class of line, and a shared loop is much slower.
        for line in own_lines:
            line._idx = index
            line.lencount = length
        for line in lines:
            line._idx = index
            line.lencount = length
        yield day
    # backtrader leaves the last bar's ticks empty.
    feed._tick_nullify()
    for line in own_lines + lines:
        line._idx, line.lencount = bar_count - 1, bar_count
    yield feed.datetime[0]


def _merge_steps(steps: list[Iterator[float]], calendars: list[FloatArray]) -> Iterator[float]:
    """Take a step of each feed on each day of its calendar, and yield each distinct day."""
    days = np.concatenate(calendars)
    order = days.argsort(kind="stable")
    feed_indexes = np.repeat(np.arange(len(steps)), list(map(len, calendars)))[order]
    is_last_of_day = np.diff(days[order], append=inf) > 0
    advance_functions = [step.__next__ for step in steps]
    for index, day, is_last in zip(
        feed_indexes.data, days[order].data, is_last_of_day.data, strict=True
    ):
        advance_functions[index]()
        if is_last:
            yield day
