"""Advances preloaded feeds and their indicators by setting the lines' indexes directly."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from math import inf

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import copy_values
from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.engine.feed.subclassing import derive_class


def get_step_days(feed: Feed) -> FloatArray:
    """Return the strategy's clock at the arrival of each bar of a loaded feed."""
    if isinstance(feed, PriceFeed) and not feed._filters:
        return feed.step_days
    return copy_values(feed.datetime)


def _read_tick(line_name: str, feed: Feed) -> float | None:
    """backtrader leaves the ticks empty before the first bar, and on the last."""
    line = getattr(feed.lines, line_name)
    return line.array[line._idx] if 0 < line.lencount < len(line.array) - line.extension else None


@cache
def _create_tick_class(line_names: tuple[str, ...]) -> type:
    ticks = {f"tick_{x}": property(partial(_read_tick, x)) for x in line_names if x != "datetime"}
    return type("Ticks", (), ticks | {"tick_last": ticks["tick_close"]})


@contextmanager
def read_ticks_on_demand(feeds: list[Feed]) -> Iterator[None]:
    """Make attributes such as `tick_open` read the lines, so that no bar has to set them."""
    own_classes = [(feed, type(feed)) for feed in feeds]
    for feed, own_class in own_classes:
        tick_class = _create_tick_class(feed.getlinealiases())
        feed.__class__ = derive_class(own_class, own_class, tick_class)
    try:
        yield
    finally:
        for feed, own_class in own_classes:
            feed.__class__ = own_class
            feed._tick_nullify()
            if 0 < len(feed) < feed.buflen():  # The strategy stopped the run.
                feed._tick_fill()


def iterate_days(feeds: list[Feed], groups: list[list[Line]]) -> Iterator[float]:
    """Advance every feed whose next bar is the earliest, and yield that bar's day number.

    Each feed has a group of indicator lines that advance with it.
    """
    steps = list(map(_iterate_feed, feeds, groups, strict=True))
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
