"""The inputs of a study as lines or numbers, and the feeds that they follow."""

from numbers import Real

import backtrader as bt
import numpy as np
from backtrader.linebuffer import PseudoArray

from btpinball.core.arrays import FloatArray
from btpinball.engine.feed.aliases import Input, Line
from btpinball.engine.feed.sources import get_feed as get_feed
from btpinball.engine.feed.sources import is_feed as is_feed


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
