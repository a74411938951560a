"""The lines of a feed, with one more for each further column of its frame."""

import backtrader as bt

from btpinball.data.adjustment import create_ambiguity_error
from btpinball.engine.feed.aliases import Line


class FeedLines(bt.DataBase.lines):
    """Lines that one feed can add to. A class for each set of columns could not be pickled."""

    def __init__(self, standard_lines: list[Line], ambiguous_names: tuple[str, ...]) -> None:
        self.lines = standard_lines  # all that the base class would set
        self._names: tuple[str, ...] = self._getlines()
        self._ambiguous_names = ambiguous_names

    def add_line(self, name: str) -> None:
        self._names += (name,)
        self.lines.append(bt.LineBuffer())
        setattr(self, name, self.lines[-1])

    def hide_added_lines(self) -> None:
        for name in self._names[len(self._getlines()) :]:
            self.__dict__.pop(name, None)

    def __getattr__(self, name: str) -> Line:
        if name in vars(self).get("_ambiguous_names", ()):
            raise create_ambiguity_error(name)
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
