"""Advances preloaded feeds and their indicators by setting the lines' indexes directly."""

from array import array
from collections.abc import Iterator
from itertools import islice
from math import inf

import numpy as np

from btpinball.engine.feed.aliases import Feed, Line


def get_step_days(feed: Feed) -> array[float]:
    """Return the strategy's clock at the arrival of each bar of a preloaded feed."""
    if vars(feed).get("late_steps"):
        return array("d", feed.step_days.tobytes())
    return feed.datetime.array[: feed.buflen()]  # type: ignore[no-any-return]


def iterate_days(
    feeds: list[Feed], groups: list[list[Line]], skipped_counts: list[int]
) -> Iterator[float]:
    """Advance every feed whose next bar is the earliest, and yield that bar's day number.

    Each feed has a group of indicator lines that advance with it, and a number of bars to skip.
    """
    steps = []
    calendars = []
    for feed, lines, skipped_count in zip(feeds, groups, skipped_counts, strict=True):
        steps.append(_iterate_feed(feed, lines, max(skipped_count - 1, 0)))
        calendars.append(get_step_days(feed)[skipped_count:])
        if skipped_count:
            next(steps[-1])
    return steps[0] if len(steps) == 1 else _merge_steps(steps, calendars)


def _iterate_feed(feed: Feed, lines: list[Line], index: int) -> Iterator[float]:
    """Advance `feed` and `lines` to each bar from `index` on, and yield its day number."""
    bar_count = feed.buflen()
    if not bar_count:
        return
    own_lines = list(feed.lines)
    closes, lows, highs, opens, volumes, interests, days = (
        islice(x.array, index, None) for x in own_lines[:7]
    )
    extra_names = feed.getlinealiases()[7:]
    extra_ticks = [(f"tick_{name}", getattr(feed.lines, name).array) for name in extra_names]
    # Attributes as loop targets are the cheapest way to fill the ticks.
    for (
        length,
        day,
        close,
        feed.tick_low,
        feed.tick_high,
        feed.tick_open,
        feed.tick_volume,
        feed.tick_openinterest,
    ) in zip(
        range(index + 1, bar_count),
        days,
        closes,
        lows,
        highs,
        opens,
        volumes,
        interests,
        strict=False,
    ):
        feed.tick_close = feed.tick_last = close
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
        index = length
    # backtrader leaves the last bar's ticks empty.
    feed._tick_nullify()
    for line in own_lines + lines:
        line._idx, line.lencount = bar_count - 1, bar_count
    yield feed.datetime[0]


def _merge_steps(steps: list[Iterator[float]], calendars: list[array[float]]) -> Iterator[float]:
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
