"""A feed's attributes such as `tick_open` under the fast loop, which does not call `advance`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.subclassing import derive_class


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


def set_ticks(feed: Feed, days: Iterator[float]) -> Iterator[float]:
    """Set a stock feed's tick attributes on each of its `days`, as its own `advance` does."""
    ticks = [(x, feed.lines[index].array) for x, index in _list_ticks(feed.getlinealiases())]
    last_index = feed.buflen() - 1
    for index, day in enumerate(days):
        for name, values in ticks:
            setattr(feed, name, values[index] if index < last_index else None)
        yield day
