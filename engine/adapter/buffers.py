"""Detects the bars that a stock feed loses under `exactbars=1`."""

from math import nan

import backtrader as bt

from btpinball.engine.feed.aliases import Feed
from btpinball.engine.feed.base import CorrectedFeed, FeedClone, create_exactbars_error


class BufferMonitor:
    """Raises when a bounded feed shows a bar that cerebro has not delivered.

    cerebro loads the next bar of every feed and rewinds those that are early, but a bounded line
    cannot move back.
    """

    def __init__(self, feed: Feed) -> None:
        self._times = feed.lines.datetime
        self._length, self._time = 0, nan
        feed.minbuffer(2)  # a feed that has ended drops one element

    def check_buffer(self) -> None:
        if length := self._times.lencount:
            if length == self._length and self._times[0] != self._time:
                raise create_exactbars_error()
            self._length, self._time = length, self._times[0]


def create_buffer_monitors(feeds: list[Feed]) -> list[BufferMonitor]:
    """Return a monitor for each of `feeds` that can lose bars."""
    return [
        BufferMonitor(feed)
        for feed in feeds
        if feed.lines.datetime.mode == bt.LineBuffer.QBuffer
        and not (isinstance(feed, CorrectedFeed | FeedClone) or feed.replaying)
        and len(feed.getenvironment().datas) > 1
    ]
