"""Keeps a strategy from reading an indicator's last values in place of earlier ones."""

from collections.abc import Callable, Iterator
from functools import partial
from math import nan

import backtrader as bt

from btpinball.engine.feed.aliases import Indicator, Line, Strategy
from btpinball.engine.feed.lines import GuardedLine
from btpinball.engine.feed.sources import iterate_indicators
from btpinball.engine.feed.subclassing import derive_class

LIBRARY_NAMES = ("backtrader", "btpinball")


class _Guard(bt.LineBuffer):
    """Reads as a `GuardedLine` does. Sharing its method would slow the reading of feeds."""

    def __getitem__(self, ago: int) -> float:
        index = self._idx + ago
        return self.array[index] if index >= 0 else nan


class IndicatorGuard:
    """Changes the indicators of one run, and restores them for charts and pickling."""

    def __init__(self) -> None:
        self._line_classes: list[tuple[Line, type]] = []
        self._strategies: list[Strategy] = []

    def guard_lines(self, strategy: Strategy) -> None:
        """Make each line read NaN before its first bar."""
        for line in (x for indicator in iterate_indicators(strategy) for x in indicator.lines):
            if not isinstance(line, GuardedLine | _Guard):
                own_class: type = type(line)
                self._line_classes.append((line, own_class))
                line.__class__ = derive_class(own_class, _Guard, own_class)

    def advance_children(self, strategy: Strategy) -> None:
        """Have `runonce` advance the indicators inside others, as it does the strategy's own."""
        indicators = list(iterate_readable_indicators(strategy))
        if len(indicators) > len(strategy.getindicators()):
            for indicator in indicators:
                indicator.home()
            strategy._oncepost = partial(_run_step, strategy._oncepost, indicators)
            self._strategies.append(strategy)

    def restore(self) -> None:
        while self._line_classes:
            line, line_class = self._line_classes.pop()
            line.__class__ = line_class
        while self._strategies:
            del self._strategies.pop()._oncepost


def iterate_readable_indicators(owner: Strategy | Indicator) -> Iterator[Indicator]:
    """Yield the descendants that a strategy may reach, each after its inputs.

    Advancing every descendant would be slow.
    """
    children = owner.getindicators()
    is_library_indicator = isinstance(owner, bt.Indicator) and (
        type(owner).__module__.partition(".")[0] in LIBRARY_NAMES
    )
    # A child's clock can be any earlier child, so they advance together.
    if not is_library_indicator or set(map(id, children)) & set(map(id, vars(owner).values())):
        for child in children:
            yield child
            yield from iterate_readable_indicators(child)


def advance_indicators(indicators: list[Indicator]) -> None:
    for indicator in indicators:
        if len(indicator._clock) > len(indicator):
            indicator.advance()


def _run_step(
    stock_method: Callable[[float], None], indicators: list[Indicator], day: float
) -> None:
    advance_indicators(indicators)
    stock_method(day)
