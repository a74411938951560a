"""Whole-array equivalents of the loops in which backtrader allocates, delays and combines lines.

Its indicators are built from these operations, and keep their own formulas.
"""

import operator
from array import array
from collections.abc import Callable
from functools import partial
from math import nan

import backtrader as bt
import numpy as np
from backtrader.functions import MultiLogic
from backtrader.linebuffer import LinesOperation, _LineDelay

from btpinball.engine.feed.aliases import Line, Strategy
from btpinball.engine.feed.sources import iterate_indicators

# NumPy gives these the result of Python's floats, to the bit, unless a divisor is zero.
OPERATOR_NAMES = ("add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne")
ARRAY_OPERATORS = {getattr(operator, name) for name in OPERATOR_NAMES}
LOGICAL_FUNCTIONS = {bt.And.flogic: np.logical_and, bt.Or.flogic: np.logical_or}


def compute_indicators(strategy: Strategy) -> None:
    """Run `strategy._once()`, with faster methods on its indicators' lines meanwhile."""
    # Indicators can share a line, so each key is a line's identity and a method's name.
    overrides: dict[tuple[int, str], tuple[Line, Callable[..., None]]] = {}
    for indicator in (strategy, *iterate_indicators(strategy)):
        for line in indicator.lines:
            if type(line).forward is bt.LineBuffer.forward and line.mode == line.UnBounded:
                overrides[id(line), "forward"] = line, _extend_line
        if compute_range := RANGE_FUNCTIONS.get(type(indicator).once):
            overrides[id(indicator), "once"] = indicator, compute_range
    for (_, name), (line, function) in overrides.items():
        setattr(line, name, partial(function, line))
    try:
        strategy._once()
    finally:
        for (_, name), (line, _) in overrides.items():
            delattr(line, name)


def _extend_line(line: Line, value: float = nan, size: int = 1) -> None:
    line._idx += size
    line.lencount += size
    line.array.extend(array("d", [value]) * size)


def _covers_range(end: int, *lines: object) -> bool:
    """Return whether `lines` are long enough. If not, backtrader's loop raises the error."""
    return all(len(x.array) >= end for x in lines if isinstance(x, bt.LineRoot))


def _delay_range(line: Line, start: int, end: int) -> None:
    if (
        isinstance(line.a, bt.LineBuffer)
        and start + line.ago >= 0
        and _covers_range(end, line, line.a)
    ):
        line.array[start:end] = line.a.array[start + line.ago : end + line.ago]
    else:
        _LineDelay.once(line, start, end)


def _operate_range(line: Line, start: int, end: int) -> None:
    operands = line.a, line.b
    is_numeric = all(isinstance(x, bt.LineBuffer) or type(x) in (int, float) for x in operands)
    if is_numeric and line.operation in ARRAY_OPERATORS and _covers_range(end, line, *operands):
        left, right = (
            np.array(x.array[start:end]) if isinstance(x, bt.LineBuffer) else x for x in operands
        )
        if line.operation is not operator.truediv or np.all(right):
            with np.errstate(all="ignore"):
                values = line.operation(left, right).astype(float)
            line.array[start:end] = array("d", values.tobytes())
            return
    LinesOperation.once(line, start, end)


def _combine_range(line: Line, start: int, end: int) -> None:
    function = LOGICAL_FUNCTIONS.get(getattr(type(line), "flogic", None))
    has_only_lines = all(isinstance(x.array, array) for x in line.args)
    if function and len(line.args) > 1 and has_only_lines and _covers_range(end, line, *line.args):
        values = function.reduce([np.array(x.array[start:end]) for x in line.args])
        line.array[start:end] = array("d", values.astype(float).tobytes())
    else:
        MultiLogic.once(line, start, end)


RANGE_FUNCTIONS = {
    _LineDelay.once: _delay_range,
    LinesOperation.once: _operate_range,
    MultiLogic.once: _combine_range,
}
