"""The feed class: it loads a frame's columns into lines, in bulk where cerebro preloads."""

import datetime as dt
from array import array
from math import inf, nan

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS, convert_to_identifier
from btpinball.core.errors import DataError
from btpinball.core.valid_prices import is_valid_price
from btpinball.engine.feed.aliases import Declaration, Feed
from btpinball.engine.feed.base import CorrectedFeed
from btpinball.engine.feed.coordination import Coordinator
from btpinball.engine.feed.day_numbers import Zone
from btpinball.engine.feed.schedule import create_label_schedule
from btpinball.engine.feed.timing import FeedTiming, is_resampled

# Attributes that backtrader sets later, and that a column's line must not hide.
RESERVED_NAMES = ("fromdate", "todate", "sessionstart", "sessionend", "tick_last")
# A forecast needs no high or low, so missing values at their start are not warm-up.
LINES_WITHOUT_WARMUP = ("datetime", "high", "low", "volume", "openinterest")


class PriceFeed(CorrectedFeed):
    """What `price_feed` returns.

    Attributes
    ----------
    timing : the labels and the size of the bars.
    schedule : when the current run delivers the bars.
    coordinator : the run's coordinator, which the first `PriceFeed` of a cerebro holds.
    """

    # `factors` are those of `SymbolBars`, in which the feed's bars start at `first_row`.
    params: Declaration = (
        ("timing", None),
        ("undeclared_columns", ()),
        ("factors", None),
        ("first_row", 0),
    )

    def __init__(self) -> None:
        bars: pd.DataFrame = self.p.dataname
        self.timing: FeedTiming = self.p.timing
        self.schedule = create_label_schedule(self.timing)
        self.coordinator: Coordinator | None = None
        self.late_steps: dict[float, float] = {}
        values = self._get_values()
        is_valid = {x: is_valid_price(values.get(x, np.zeros(1))) for x in PRICE_COLUMNS}
        self.has_opens = bool(is_valid["open"].any())
        self.has_valid_prices = all(x.all() for x in is_valid.values())
        # Each line's column, or None, as PandasData keeps it.
        self._colmapping = {name: name if name in bars else None for name in self.getlinealiases()}
        for name, column in self._name_further_columns().items():
            if column in self.p.undeclared_columns:
                self.lines.undeclared_columns[name] = column
                continue
            if name not in self._colmapping:
                self.lines.add_line(name)
            self._colmapping[name] = column
        self._tick_lines = [
            (f"tick_{name}", line)
            for name, line in zip(self.getlinealiases(), self.lines, strict=True)
            if name != "datetime"
        ]
        self._tick_lines.append(("tick_last", self.lines.close))
        self._empty_ticks = dict.fromkeys(name for name, _ in self._tick_lines)

    def _name_further_columns(self) -> dict[str, str]:
        """Map a line name to each column that is not named as a standard line."""
        columns: dict[str, str] = {}
        for column in self.p.dataname.columns:
            if column in self._colmapping:
                continue
            name = convert_to_identifier(column)
            is_standard = name == "openinterest" and self._colmapping[name] is None
            while not is_standard and (name in RESERVED_NAMES or hasattr(self, name)):
                name += "_"
            if name in columns:
                raise DataError(
                    f"two columns, {columns[name]!r} and {column!r}, would be the line {name}: "
                    "rename one"
                )
            columns[name] = column
        return columns

    @property
    def day_numbers(self) -> FloatArray:
        """The values of the datetime line in the current run."""
        return self.schedule.day_numbers

    @property
    def step_days(self) -> FloatArray:
        """The strategy's clock at the arrival of each bar."""
        return self.schedule.step_days

    @property
    def deadlines(self) -> FloatArray:
        """For each bar, the strategy's clock before which an order must be placed to fill on it."""
        return self.schedule.deadlines

    @property
    def end_day(self) -> float:
        """The last of `step_days` if the symbol ends before the run does, and otherwise inf."""
        # A resampler withholds its last bar until the run ends, so the last close is not visible.
        has_ending = self.schedule.has_ending and not is_resampled(self)
        return float(self.step_days[-1]) if has_ending else inf

    def _start(self) -> None:
        self._started = False  # The zone depends on the other feeds of this cerebro.
        super()._start()
        self.fromdate, self.todate = -inf, inf  # price_feed has already selected the bars.

    def start(self) -> None:
        super().start()
        first_feed = next(feed for feed in self._env.datas if isinstance(feed, PriceFeed))
        self.coordinator = Coordinator(self._env) if self is first_feed else None
        if is_resampled(self):  # The added lines would hold the values of a different bar.
            self.lines.hide_added_lines()
        days, is_late = self.day_numbers, self.step_days > self.day_numbers
        # The step of each bar that waits for a finer one, by the bar's day number.
        self.late_steps = dict(
            zip(days[is_late].tolist(), self.step_days[is_late].tolist(), strict=True)
        )
        self._row_index = 0
        self._columns = self._get_columns()
        self._set_warmups()

    def _get_values(self) -> dict[str, FloatArray]:
        bars = self.p.dataname
        return dict(zip(bars.columns.tolist(), bars.to_numpy(float).T, strict=True))

    def _get_columns(self) -> list[FloatArray]:
        values = self._get_values()
        missing = np.broadcast_to(np.nan, len(self.day_numbers))
        return [
            self.day_numbers
            if name == "datetime"
            else missing
            if column is None
            else values[column]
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
        return None if self.schedule.zone is None else Zone(self.schedule.zone)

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
        self._columns = []  # optstrategy's workers need no second copy of the values.

    def _load(self) -> bool:
        index = self._row_index
        if not self._columns or index == len(self._columns[0]):
            return False
        for line, column in zip(self.lines.lines, self._columns, strict=True):
            line[0] = column.item(index)
        self._row_index += 1
        return True

    def next(self, datamaster: Feed = None, ticks: bool = True) -> bool | None:
        # cerebro offers a feed that returns False the bar that sets the step, as `datamaster`.
        has_bar: bool | None = super().next(datamaster, ticks)
        if has_bar and self.late_steps:
            step_day = -inf if datamaster is None else datamaster.datetime[0]
            if step_day < self.late_steps.get(self.datetime[0], -inf):
                self.rewind()
                return False
        return has_bar

    def _stage2(self) -> None:
        """Receive the call that a strategy makes as it starts."""
        super()._stage2()
        if self.coordinator is not None:
            self.coordinator.prepare_strategies()

    def _stage1(self) -> None:
        """Receive the call that a strategy makes as it stops. A worker does not call `stop`."""
        super()._stage1()
        if self.coordinator is not None:
            self.coordinator.indicator_guard.restore()

    # cerebro calls one of the next two methods once before each step.

    def advance_peek(self) -> float:
        if self.coordinator is not None:
            self.coordinator.begin_step()
        line = self.lines.datetime
        day = line.array[line.lencount] if line.lencount < line.buflen() else inf
        return self.late_steps.get(day, day)

    def do_qcheck(self, onoff: bool, qlapse: float) -> None:
        if self.coordinator is not None:
            self.coordinator.begin_step()

    # The rest are faster equivalents of methods that backtrader calls on every bar.

    def __len__(self) -> int:
        return self.line.lencount  # type: ignore[no-any-return]

    def __getitem__(self, ago: int) -> float:
        index = (line := self.line)._idx + ago
        return line.array[index] if index >= 0 else nan

    def _tick_nullify(self) -> None:
        self.__dict__.update(self._empty_ticks)

    def _tick_fill(self, force: bool = False) -> None:
        attributes = self.__dict__
        if force or attributes.get("tick_close") is None:
            for name, line in self._tick_lines:
                attributes[name] = line.array[line._idx]
