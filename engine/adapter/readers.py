"""Readers for the sources of a study that are not lines on its own feed."""

from collections import deque
from math import nan

import numpy as np

from btpinball.core.alignment import count_available, join_as_of
from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import copy_values, get_feed
from btpinball.engine.adapter.pairing import KeyFunction, select_key_functions
from btpinball.engine.feed.aliases import Feed, Line


class ConstantReader:
    """A number, read as a line is."""

    def __init__(self, value: float, clock: Feed) -> None:
        self._value, self._clock = value, clock

    def read_all(self) -> FloatArray:
        return np.full(self._clock.buflen(), self._value)

    def __getitem__(self, ago: int) -> float:
        return self._value


class AsOfReader:
    """A line on another feed, read as its latest value that is known at the bar of `clock`."""

    def __init__(self, line: Line, clock: Feed) -> None:
        self.has_value = False
        self._line, self._warmup = line, line._minperiod
        self._times, self._clock_times = get_feed(line).lines.datetime, clock.lines.datetime
        self._get_key, self._get_clock_key = select_key_functions(get_feed(line), clock)
        self._value = nan
        self._pending: deque[tuple[float, float]] = deque()
        self._latest = (nan, nan)

    def read_all(self) -> FloatArray:
        return join_as_of(copy_values(self._line), *self._compute_keys())

    def count_warmup_bars(self) -> int:
        """Count the bars of the clock that precede the line's first value."""
        return int((count_available(*self._compute_keys()) < self._warmup).sum())

    def _compute_keys(self) -> tuple[FloatArray, FloatArray]:
        return (
            _apply_key(self._get_key, self._times),
            _apply_key(self._get_clock_key, self._clock_times),
        )

    def update(self) -> bool:
        """Follow both feeds, which advance in either order. Return whether the value changed."""
        if min(len(self._line), self._times.lencount) >= self._warmup:
            time, value = latest = (self._times[0], self._line[0])
            is_still_absent = value != value and self._latest[1] != self._latest[1]
            if time != self._latest[0] or not (latest == self._latest or is_still_absent):
                self._latest = latest
                key = time if self._get_key is None else self._get_key(time)
                self._pending.append((key, value))
        if not (self._pending and self._clock_times.lencount):
            return False
        time = self._clock_times[0]
        clock_key = time if self._get_clock_key is None else self._get_clock_key(time)
        has_changed = False
        while self._pending and self._pending[0][0] <= clock_key:
            self._value = self._pending.popleft()[1]
            self.has_value = has_changed = True
        return has_changed

    def __getitem__(self, ago: int) -> float:
        return self._value


def _apply_key(get_key: KeyFunction | None, times: Line) -> FloatArray:
    days = copy_values(times)
    return days if get_key is None else np.array([*map(get_key, days.tolist())], dtype=float)
