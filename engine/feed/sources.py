"""The feeds that a line or an indicator follows and reads."""

from collections.abc import Iterator

import backtrader as bt
from backtrader.linebuffer import LineActions

from btpinball.engine.feed.aliases import Feed, Indicator, Line, LineSource, Strategy


def is_feed(source: object) -> bool:
    return isinstance(source, bt.AbstractDataBase)


def _get_clock(source: LineSource) -> LineSource:
    if isinstance(source, bt.LineSeriesStub):  # It wraps the input line of a stock indicator.
        return source.lines[0]
    clock = getattr(source, "_clock", None)
    return source._owner if clock is None else clock


def get_feed(source: LineSource) -> Feed:
    """Return the feed whose bars a line, an indicator or a strategy follows."""
    while not is_feed(source):
        # backtrader gives bt.Max(0, line) the clock of its owner, and not that of the line.
        has_operand = isinstance(source, LineActions) and source._datas
        source = source._datas[0] if has_operand else _get_clock(source)
    return source


def find_source_feeds(line: Line) -> list[Feed]:
    """Return every feed that a line is computed from or clocked by."""
    visited, pending = {}, [line]
    while pending:
        if id(source := pending.pop()) not in visited:
            visited[id(source)] = source
            if not is_feed(source):
                pending.append(_get_clock(source))
            if isinstance(source, LineActions):
                pending += source._datas
            elif isinstance(source, bt.Indicator) and not hasattr(source, "calculation"):
                pending += source.datas  # A study pairs its own inputs by time.
    return [source for source in visited.values() if is_feed(source)]


def get_clock_feed(source: LineSource) -> Feed:
    """Return the feed with which backtrader advances `source`."""
    while not is_feed(source):
        source = _get_clock(source)
    return source


def get_source_feed(feed: Feed) -> Feed:
    """Return the feed that a clone copies, or `feed` itself."""
    while feed._clone:
        feed = feed.data
    return feed


def list_symbol_feeds(strategy: Strategy) -> list[Feed]:
    """Return the strategy's feeds, without resampled clones and the feeds that `setup` adds."""
    symbol_count = getattr(strategy.cerebro, "symbol_count", None)  # The runners set it.
    return [feed for feed in strategy.datas[:symbol_count] if not feed._clone]


def iterate_indicators(owner: LineSource) -> Iterator[Indicator]:
    """Yield the indicators of a strategy or an indicator, and all their descendants."""
    for indicator in owner.getindicators():
        yield indicator
        yield from iterate_indicators(indicator)


def get_symbol(feed: Feed) -> str:
    """Return the feed's name or, where it has none, `data0`, `data1` and so on."""
    return str(feed._name or f"data{feed._id - 1}")
