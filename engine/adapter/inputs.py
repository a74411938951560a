"""The inputs of a study as lines or numbers, and the feeds that they follow."""

from numbers import Real

import backtrader as bt
import numpy as np
from backtrader.linebuffer import LineActions, PseudoArray

from btpinball.core.arrays import FloatArray
from btpinball.engine.feed.aliases import Feed, Input, Line, LineSource


def is_feed(source: object) -> bool:
    return isinstance(source, bt.AbstractDataBase)


def _get_clock(source: LineSource) -> LineSource:
    if isinstance(source, bt.LineSeriesStub):  # the wrapper of a stock indicator's input line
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
                pending += source.datas  # a study has already paired its inputs by time
    return [source for source in visited.values() if is_feed(source)]


def convert_input(name: str, value: Input) -> Line | float:
    """Convert the argument `name` to one line or one float. A feed gives its close."""
    if isinstance(getattr(value, "a", None), PseudoArray):  # bt.LineNum
        value = value.a.wrapped
    if isinstance(value, bt.LineRoot):
        return value.lines[0]
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value)
    raise TypeError(
        f"{name} must be a feed, a line, an indicator or a number, got {type(value).__name__}. "
        "To use a series, make it a column of the frame that price_feed takes"
    )


def copy_values(line: Line) -> FloatArray:
    """Copy a preloaded line. A view would stop backtrader from appending to it."""
    return np.array(line.array, dtype=float)[: line.buflen()]
