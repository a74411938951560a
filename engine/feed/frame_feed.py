"""The feed class: it loads a frame's columns into lines, in bulk where cerebro preloads."""

import datetime as dt
from array import array
from math import inf

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.engine.feed.aliases import Declaration
from btpinball.engine.feed.base import CorrectedFeed
from btpinball.engine.feed.coordination import coordinate_feeds
from btpinball.engine.feed.day_numbers import Zone
from btpinball.engine.feed.delivery import Schedule
from btpinball.engine.feed.lines import FeedLines
from btpinball.engine.feed.order_guard import OrderGuard
from btpinball.engine.feed.timing import FeedTiming, is_resampled

# Attributes that backtrader sets later, and that a column's line must not hide.
RESERVED_NAMES = ("fromdate", "todate", "sessionstart", "sessionend", "tick_last")
# A forecast needs no high or low, so their absence at the start is not warm-up.
LINES_WITHOUT_WARMUP = ("datetime", "high", "low", "volume", "openinterest")


class PriceFeed(CorrectedFeed):
    """What `price_feed` returns.

    Attributes
    ----------
    timing : the labels and the size of the bars.
    schedule : when the current run delivers the bars, or None if they keep their timestamps.
    order_guard : the run's guard, if it needs one. The first `PriceFeed` of a cerebro holds it.
    """

    params: Declaration = (("timing", None), ("ambiguous_columns", ()))

    def __init__(self) -> None:
        bars: pd.DataFrame = self.p.dataname
        self.timing: FeedTiming = self.p.timing
        self.schedule: Schedule | None = None
        self.order_guard: OrderGuard | None = None
        prices = {name: bars[name].to_numpy() for name in PRICE_COLUMNS if name in bars}
        opens = prices.get("open", np.full(1, np.nan))
        self.has_opens = bool(np.any(opens, where=np.isfinite(opens)))
        self.has_invalid_prices = not (
            np.isfinite(opens).all()
            and np.isfinite(prices["close"]).all()
            and all(values.all() for values in prices.values())
        )
        self.lines: FeedLines
        self.l = self.lines = FeedLines(self.lines.lines, self.p.ambiguous_columns)
        # Each line's column, or None, as PandasData keeps it.
        self._colmapping = {name: name if name in bars else None for name in self.getlinealiases()}
        for column in bars.columns:
            if column not in self._colmapping:
                name = column
                while hasattr(self, name) or name in RESERVED_NAMES:
                    name += "_"
                self.lines.add_line(name)
                self._colmapping[name] = column
        self._tick_lines = [
            (f"tick_{name}", line)
            for name, line in zip(self.getlinealiases(), self.lines, strict=True)
            if name != "datetime"
        ]
        self._tick_lines.append(("tick_last", self.lines.close))
        self._empty_ticks = dict.fromkeys(name for name, _ in self._tick_lines)

    @property
    def day_numbers(self) -> FloatArray:
        """The values of the datetime line in the current run."""
        return (self.schedule or self.timing).day_numbers

    def get_deadline(self, previous_day: float) -> float:
        """Return the time from which the open of the first bar after `previous_day` is past."""
        deadlines = self.schedule.order_deadlines if self.schedule else self.day_numbers
        index = self.day_numbers.searchsorted(previous_day, "right")
        return float(deadlines[index]) if index < len(deadlines) else inf

    def _start(self) -> None:
        self._started = False  # the zone depends on the other feeds of this cerebro
        super()._start()
        self.fromdate, self.todate = -inf, inf  # price_feed has selected the bars by their labels

    def start(self) -> None:
        super().start()
        price_feeds = [feed for feed in self._env.datas if isinstance(feed, PriceFeed)]
        self.order_guard = None
        if self is price_feeds[0]:
            self.order_guard = coordinate_feeds(price_feeds, self._env)
        if is_resampled(self):  # they would hold the values of a different bar
            self.lines.hide_added_lines()
        self._row_index = 0
        self._columns = self._get_columns()
        self._set_warmups()

    def _get_columns(self) -> list[FloatArray]:
        values = {name: column.to_numpy() for name, column in self.p.dataname.items()}
        absent = np.broadcast_to(np.nan, len(self.day_numbers))
        return [
            self.day_numbers if name == "datetime" else values.get(column, absent)
            for name, column in self._colmapping.items()
        ]

    def _set_warmups(self) -> None:
        """Make the NaN before a column's first value the warm-up of its line."""
        for name, line, column in zip(self._colmapping, self.lines, self._columns, strict=True):
            line._minperiod = 1
            is_eligible = name not in LINES_WITHOUT_WARMUP and not self._filters
            if is_eligible and len(column) and np.isnan(column[0]):
                line._minperiod += int(np.isnan(column).argmin())

    def _gettz(self) -> Zone | None:
        zone = self.timing.zone
        if self.timing.is_dated:  # dates have no zone, unless they are delivered in one
            zone = self.schedule.zone if self.schedule else None
        return None if zone is None else Zone(zone)

    def _getnexteos(self) -> tuple[dt.datetime, float]:
        # backtrader ends the session on the UTC date, which need not be the local one.
        if self._tz is None or self._calendar is not None or not len(self):
            return super()._getnexteos()  # type: ignore[no-any-return]
        time = self.datetime.datetime()
        session_end = dt.datetime.combine(time.date(), self.p.sessionend)
        if self.date2num(session_end) < self.datetime[0]:
            session_end += dt.timedelta(days=1)
        return bt.num2date(day := self.date2num(session_end)), day

    def preload(self) -> None:
        if self._filters or self.lines.close.extension:
            super().preload()
        else:
            for line, column in zip(self.lines, self._columns, strict=True):
                line.array = array("d", column.tobytes())
            self.home()
        self._columns = []  # nothing is left to load, or to send to optstrategy's workers

    def _load(self) -> bool:
        index = self._row_index
        if not self._columns or index == len(self._columns[0]):
            return False
        for line, column in zip(self.lines.lines, self._columns, strict=True):
            line[0] = column.item(index)
        self._row_index += 1
        return True

    # cerebro calls one of the next two methods once before each step.

    def advance_peek(self) -> float:
        if self.order_guard is not None:
            self.order_guard.enqueue()
        line = self.lines.datetime
        return line.array[line.lencount] if line.lencount < line.buflen() else inf

    def do_qcheck(self, onoff: bool, qlapse: float) -> None:
        if self.order_guard is not None:
            self.order_guard.enqueue()

    # The rest are faster equivalents of methods that backtrader calls on every bar.

    def __len__(self) -> int:
        return self.line.lencount  # type: ignore[no-any-return]

    def __getitem__(self, ago: int) -> float:
        line = self.line
        return line.array[line._idx + ago]  # type: ignore[no-any-return]

    def _tick_nullify(self) -> None:
        self.__dict__.update(self._empty_ticks)

    def _tick_fill(self, force: bool = False) -> None:
        attributes = self.__dict__
        if force or attributes.get("tick_close") is None:
            for name, line in self._tick_lines:
                attributes[name] = line.array[line._idx]
