"""Keeps a strategy from reading an indicator's last values in place of earlier ones."""

from collections.abc import Iterator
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
        self._indicator_counts: list[tuple[Strategy, int]] = []

    def guard_lines(self, strategy: Strategy) -> None:
        """Make each line read NaN before its first bar."""
        for line in (x for indicator in iterate_indicators(strategy) for x in indicator.lines):
            if not isinstance(line, GuardedLine | _Guard):
                own_class: type = type(line)
                self._line_classes.append((line, own_class))
                line.__class__ = derive_class(own_class, _Guard, own_class)

    def advance_children(self, strategy: Strategy) -> None:
        """Have `runonce` advance the indicators inside others, as it does the strategy's own."""
        indicators = strategy.getindicators()
        self._indicator_counts.append((strategy, len(indicators)))
        for child in [x for owner in indicators for x in _iterate_readable_children(owner)]:
            child.home()
            indicators.append(child)

    def restore(self) -> None:
        while self._line_classes:
            line, line_class = self._line_classes.pop()
            line.__class__ = line_class
        while self._indicator_counts:
            strategy, count = self._indicator_counts.pop()
            del strategy.getindicators()[count:]


def _iterate_readable_children(owner: Indicator) -> Iterator[Indicator]:
    """Yield the descendants that a strategy may reach. Advancing every one would be slow."""
    children = owner.getindicators()
    is_library_class = type(owner).__module__.partition(".")[0] in LIBRARY_NAMES
    # A child's clock can be any earlier child, so they advance together.
    if not is_library_class or set(map(id, children)) & set(map(id, vars(owner).values())):
        for child in children:
            yield child
            yield from _iterate_readable_children(child)
