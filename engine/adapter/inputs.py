"""The inputs of a study as lines or numbers."""

from numbers import Real

import backtrader as bt
import numpy as np
from backtrader.linebuffer import PseudoArray

from btpinball.core.arrays import FloatArray
from btpinball.engine.feed.aliases import Feed, Input, Line
from btpinball.engine.feed.sources import get_feed as get_feed
from btpinball.engine.feed.sources import is_feed as is_feed


def convert_input(name: str, value: Input) -> Line | float:
    """Convert the argument `name` to one line or one float. A feed gives its close."""
    if isinstance(getattr(value, "a", None), PseudoArray):  # The value is a bt.LineNum.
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


class ConstantReader:
    """A number, read as a line is."""

    def __init__(self, value: float, clock_feed: Feed) -> None:
        self._value, self._clock_feed = value, clock_feed

    def read_all(self) -> FloatArray:
        return np.full(self._clock_feed.buflen(), self._value)

    def __getitem__(self, ago: int) -> float:
        return self._value
