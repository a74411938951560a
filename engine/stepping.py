"""Advances preloaded feeds and their indicators by setting the lines' indexes directly."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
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


def _list_ticks(line_names: tuple[str, ...]) -> list[tuple[str, int]]:
    """Return the name of each tick attribute, and the index of its line."""
    ticks = [(f"tick_{x}", index) for index, x in enumerate(line_names) if x != "datetime"]
    return [*ticks, ("tick_last", 0)]


def _create_tick_property(name: str, line_index: int) -> property:
    def read_tick(feed: Feed) -> float | None:
        line = feed.lines.lines[line_index]
        if 0 < line.lencount < len(line.array) - line.extension:
            return line.array[line._idx]  # type: ignore[no-any-return]
        if not line.lencount and name not in vars(feed):
            raise AttributeError(name)
        return None  # backtrader leaves the last bar's ticks empty.

    return property(read_tick)


@cache
def _create_tick_class(line_names: tuple[str, ...]) -> type:
    indexes = _list_ticks(line_names)
    return type("Ticks", (), {x: _create_tick_property(x, index) for x, index in indexes})


@contextmanager
def read_ticks_on_demand(feeds: list[Feed]) -> Iterator[None]:
    """Make a price feed's attributes such as `tick_open` read its lines, so no bar sets them."""
    price_feeds = [feed for feed in feeds if type(feed) is PriceFeed]
    for feed in price_feeds:
        tick_class = _create_tick_class(feed.getlinealiases())
        feed.__class__ = derive_class(PriceFeed, PriceFeed, tick_class)
    try:
        yield
    finally:
        for feed in price_feeds:
            feed.__class__ = PriceFeed
            if 0 < len(feed) < feed.buflen():  # The strategy stopped the run.
                feed._tick_fill(force=True)
            elif len(feed):
                feed._tick_nullify()


def iterate_days(feeds: list[Feed], groups: list[list[Line]]) -> Iterator[float]:
    """Advance every feed whose next bar is the earliest, and yield that bar's day number.

    Each feed has a group of indicator lines that advance with it.
    """
    steps = list(map(_iterate_feed, feeds, groups, strict=True))
    steps = [
        x if type(feed) is PriceFeed else _set_ticks(feed, x)
        for feed, x in zip(feeds, steps, strict=True)
    ]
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


def _set_ticks(feed: Feed, days: Iterator[float]) -> Iterator[float]:
    """Set a stock feed's tick attributes on each of its `days`, as its own `advance` does."""
    ticks = [(x, feed.lines[index].array) for x, index in _list_ticks(feed.getlinealiases())]
    last_index = feed.buflen() - 1
    for index, day in enumerate(days):
        for name, values in ticks:
            setattr(feed, name, values[index] if index < last_index else None)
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
