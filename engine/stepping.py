"""Advances preloaded feeds and their indicators by setting the lines' indexes directly."""

from collections.abc import Iterator
from math import inf

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import copy_values
from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.engine.ticks import set_ticks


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
    for index, feed in enumerate(feeds):
        if type(feed) is not PriceFeed:  # A price feed's ticks are read on demand.
            steps[index] = set_ticks(feed, steps[index])
    return steps[0] if len(steps) == 1 else _merge_steps(steps, list(map(get_step_days, feeds)))


def _iterate_feed(feed: Feed, lines: list[Line]) -> Iterator[float]:
    """Advance `feed` and `lines` to each bar, and yield its day number."""
    own_lines = list(feed.lines)
    for index, day in enumerate(feed.datetime.array[: feed.buflen()]):
        length = index + 1
        # Python specializes each loop for one class of line, and a shared loop is much slower.
        for line in own_lines:
            line._idx = index
            line.lencount = length
        for line in lines:
            line._idx = index
            line.lencount = length
        yield day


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
