"""The lines of a feed, with one more for each further column of its frame."""

import datetime as dt
from math import nan

import backtrader as bt

from btpinball.data.adjustment import create_undeclared_error
from btpinball.engine.feed.aliases import Line
from btpinball.engine.feed.day_numbers import convert_to_datetime


class GuardedLine(bt.LineBuffer):
    """Reads NaN before its first bar, where backtrader's negative index gives the last bars."""

    def __getitem__(self, ago: int) -> float:
        index = self._idx + ago
        return self.array[index] if index >= 0 else nan

    def datetime(
        self, ago: int = 0, tz: dt.tzinfo | None = None, naive: bool = True
    ) -> dt.datetime:
        index = self._idx + ago
        if index < 0:
            return dt.datetime.min
        return convert_to_datetime(self.array[index], tz or self._tz, naive)

    def date(self, ago: int = 0, tz: dt.tzinfo | None = None, naive: bool = True) -> dt.date:
        return self.datetime(ago, tz, naive).date()

    def time(self, ago: int = 0, tz: dt.tzinfo | None = None, naive: bool = True) -> dt.time:
        return self.datetime(ago, tz, naive).time()


class FeedLines(bt.DataBase.lines):
    """Lines that one feed can add to. A class for each set of columns could not be pickled.

    Attributes
    ----------
    undeclared_columns : maps the name of each line that must not be read to its column.
    """

    def __init__(self) -> None:
        self._names: tuple[str, ...] = self._getlines()
        self.lines = [GuardedLine() for _ in self._names]  # The base class sets nothing else.
        self.undeclared_columns: dict[str, str] = {}

    def add_line(self, name: str) -> None:
        self._names += (name,)
        self.lines.append(GuardedLine())
        setattr(self, name, self.lines[-1])

    def hide_added_lines(self) -> None:
        for name in self._names[len(self._getlines()) :]:
            self.__dict__.pop(name, None)

    def __getattr__(self, name: str) -> Line:
        if name in vars(self).get("undeclared_columns", ()):
            raise create_undeclared_error(self.undeclared_columns[name])
        if name in vars(self).get("_names", ()):
            raise AttributeError(
                f"backtrader resamples and replays only the standard lines, and not {name!r}: "
                "resample the frame with pandas, or read the line from a second price_feed"
            )
        raise AttributeError(f"the feed has no line or attribute {name!r}")

    def getlinealiases(self) -> tuple[str, ...]:
        return self._names

    def _getlinealias(self, index: int) -> str:
        return self._names[index] if index < len(self._names) else ""
