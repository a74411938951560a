"""A position that needs no update on a bar with no order."""

import datetime as dt
from typing import Any

import backtrader as bt

from btpinball.engine.feed.aliases import Feed


class Position(bt.Position):
    """Reads `datetime` and `adjbase` from its feed on demand."""

    feed: Feed = None  # supplies whichever of those two attributes is not stored
    datetime: dt.datetime | None
    adjbase: float | None

    def follow_feed(self, feed: Feed) -> None:
        self.feed = feed
        del self.datetime, self.adjbase

    def store_feed_values(self) -> None:
        if self.feed is not None:
            self.datetime, self.adjbase = self.datetime, self.adjbase
            self.feed = None

    def __getattr__(self, name: str) -> Any:
        if name not in ("datetime", "adjbase") or self.feed is None:
            raise AttributeError(name)
        return self.feed.datetime.datetime() if name == "datetime" else self.feed.close[0]
