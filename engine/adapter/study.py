"""The base of every indicator. It runs a `Calculation` in whichever mode cerebro is in."""

from array import array
from math import isnan, nan
from numbers import Real

import backtrader as bt
import numpy as np

from btpinball.core.validation import check_names
from btpinball.engine.adapter.columns import find_unverified_columns, verify_columns
from btpinball.engine.adapter.inputs import ConstantReader, copy_values
from btpinball.engine.adapter.metaclass import LATE_PARAMETERS_HINT, StudyType
from btpinball.engine.adapter.pairing import AsOfReader
from btpinball.engine.adapter.timestamps import LocalTime
from btpinball.engine.feed.aliases import Input, Line
from btpinball.engine.feed.base import BufferMonitor, create_buffer_monitors
from btpinball.engine.feed.lines import GuardedLine
from btpinball.engine.feed.sources import find_source_feeds, get_feed
from btpinball.scoring.calculation import Calculation

type Source = Line | float | LocalTime

# A legend shows these parameters by name, and only where they differ from their default.
KEYWORD_PARAMETERS = ("horizon",)


class Study(bt.Indicator, metaclass=StudyType):
    """A subclass names its `inputs`, and implements `resolve_sources` and `calculate`.

    Attributes
    ----------
    source_lines : what `resolve_sources` returned.
    calculation : what `calculate` returned.
    explicit_params : the names of the parameters and plot settings that the caller passed.
    """

    inputs: tuple[str, ...] = ()
    # Feed columns that must exist when they are used as inputs.
    required_columns: tuple[str, ...] = ()
    csv = True

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        """Return the arguments of the calculation. The study follows the first line's feed."""
        raise NotImplementedError

    def calculate(self) -> Calculation:
        """Validate `self.p`, and return the calculation of the lines."""
        raise NotImplementedError(f"{type(self).__name__} must define calculate()")

    def configure_plot(self) -> None:
        """Adapt `self.plotinfo` to the sources. It is called once, after `calculate`."""

    def get_guide_lines(self) -> list[float]:
        """Return the levels of the horizontal lines in the study's panel."""
        return list(self.plotinfo.plothlines)

    def get_single_input(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> Input:
        """For a study of one input, return the argument, or else the owner's first data."""
        name = type(self).__name__
        first, *others = [*(x for x in args if x is not None), *kwargs.values()] or [self.data]
        if others:
            raise TypeError(f"{name} got {self.inputs[0]} both by position and by name")
        if isinstance(first, Real):
            params = ", ".join(self.p._getkeys())
            raise TypeError(f"{name} got the number {first}: pass parameters by name ({params})")
        return first

    def __init__(self, *inputs: Input, **unknown: Input) -> None:
        # StudyType has consumed the inputs. They are in the signature for type checkers.
        check_names(type(self).__name__, unknown, [*self.inputs, *self.p._getkeys()])
        if inputs or unknown:
            name = type(self).__name__
            raise TypeError(f"{name} passes super().__init__ arguments, {LATE_PARAMETERS_HINT}")

    def __init_subclass__(cls) -> None:
        # A user's own next() must see every bar, after the lines have their values.
        if {"prenext", "nextstart", "next"} & vars(cls).keys():
            cls._nextforce = True

    def _connect_sources(self) -> None:
        self.source_lines = self.resolve_sources(*self._arguments)
        self.calculation = self.calculate()
        self.configure_plot()
        self._upstream = list(self.getindicators())
        lines = [source for source in self.source_lines if isinstance(source, bt.LineRoot)]
        self._feeds = [get_feed(line) for line in lines]
        # The feed itself is the clock, so that strategies wait for it and charts draw under it.
        self._clock = feed = self._feeds[0] if lines else get_feed(self._owner)
        self._times = feed.lines.datetime
        self._outputs = list(self.lines)
        self._readers = [self.create_reader(source) for source in self.source_lines]
        self._as_of_readers = [x for x in self._readers if isinstance(x, AsOfReader)]
        self._first_bar = max((x._minperiod for x in lines if get_feed(x) is feed), default=1)
        self._last_stepped_bar = 0
        # In runonce, stock arithmetic pairs the bars of different feeds by position.
        feed_groups = [feeds for feeds in map(find_source_feeds, lines) if len(feeds) > 1]
        self._mixed_feeds = [feed for feeds in feed_groups for feed in feeds]
        self._nextforce: bool = self._nextforce or bool(feed_groups)
        self._unverified_columns = find_unverified_columns(lines, self.required_columns)
        self._buffer_monitors: list[BufferMonitor] = []
        # Another feed's warm-up counts in bars of this one only if their bars have one size.
        warmups = [
            line._minperiod
            for line, other in zip(lines, self._feeds, strict=True)
            if (other._timeframe, other._compression) == (feed._timeframe, feed._compression)
        ]
        for line in self.lines:
            line.setminperiod(max(warmups, default=1) + self.calculation.warmup - 1)

    def create_reader(self, source: Source) -> Line | LocalTime | ConstantReader | AsOfReader:
        """Return what gives the source's value on each of the study's bars."""
        if isinstance(source, float):
            return ConstantReader(source, self._clock)
        if isinstance(source, LocalTime) or get_feed(source) is self._clock:
            return source
        return AsOfReader(source, self._clock)

    def qbuffer(self, savemem: int = 0) -> None:
        super().qbuffer(savemem)
        self._buffer_monitors = create_buffer_monitors([*self._feeds, *self._mixed_feeds])

    def _once(self) -> None:
        for child in self._upstream:
            child._once()
        bar_count = self._times.buflen()
        start = max([self._first_bar - 1, *(x.count_warmup_bars() for x in self._as_of_readers)])
        columns = [
            copy_values(reader) if isinstance(reader, bt.LineRoot) else reader.read_all()
            for reader in self._readers
        ]
        results = self.calculation.whole(*(values[start:] for values in columns))
        for line in self._outputs:
            line.array = array("d", [nan]) * bar_count
        for line, result in zip(self._outputs, results, strict=False):
            if np.shape(result) != (max(bar_count - start, 0),):
                raise ValueError("whole() must return a list of arrays, each as long as its inputs")
            np.frombuffer(line.array)[start:] = result
        for child in self._downstream:
            child._once()
        for line in self._outputs:
            line.home()
            line.oncebinding()

    def _next(self) -> None:
        for monitor in self._buffer_monitors:
            monitor.check_buffer()
        for child in self._upstream:
            child._next()
        bar, outputs = self._times.lencount, self._outputs
        is_revised = False
        for reader in self._as_of_readers:
            is_revised |= reader.update()
        if bar > outputs[0].lencount:
            for line in outputs:
                if line.mode == line.UnBounded:  # This is `forward`, inlined for speed.
                    line._idx += 1
                    line.lencount += 1
                    line.array.append(nan)
                else:
                    line.forward()
            if self._unverified_columns:
                self._unverified_columns = verify_columns(self._unverified_columns, self._minperiod)
        elif bar < outputs[0].lencount or not bar or not (is_revised or self._clock.replaying):
            return  # Only another feed advanced.
        if self._last_stepped_bar or self._has_warm_sources(bar):
            is_new_bar, self._last_stepped_bar = bar > self._last_stepped_bar, bar
            results = self.calculation.step(is_new_bar, *[reader[0] for reader in self._readers])
            for index, value in enumerate(results):
                line = outputs[index]
                if line.bindings:
                    line[0] = value
                else:
                    line.array[line._idx] = value
        for child in self._downstream:
            child._next()
        if self._nextforce:
            remaining = self._minperiod - bar
            (self.prenext if remaining > 0 else self.next if remaining else self.nextstart)()

    def _has_warm_sources(self, bar: int) -> bool:
        is_paired = all(reader.has_value for reader in self._as_of_readers)
        # A preloaded stock feed that has not started shows its final bar.
        return bar >= self._first_bar and is_paired and all(map(len, self._mixed_feeds))

    def advance(self, size: int = 1) -> None:
        # backtrader's own waits for the clock, which does not move while an indicator with only a
        # next() reads this one in runonce.
        for line in self._outputs:
            line._idx += size
            line.lencount += size

    def __len__(self) -> int:
        return self.line.lencount  # type: ignore[no-any-return]

    def __getitem__(self, ago: int) -> float:
        index = (line := self.line)._idx + ago
        return line.array[index] if index >= 0 else nan

    def _plotlabel(self) -> list[str]:
        return _format_parameters(self)

    def _plotinit(self) -> None:
        self.plotinfo.plothlines = self.get_guide_lines()
        _label_last_values(self)


class _StudyLines(Study.lines):  # type: ignore[name-defined]
    def __init__(self) -> None:
        self.lines = [GuardedLine() for _ in range(len(self._getlines()) + self._getlinesextra())]


Study.lines = _StudyLines  # The metaclass replaces a `lines` attribute in a class body.


def _format_parameters(study: Study) -> list[str]:
    """Return the numeric parameters, then any other that differs from its default."""
    defaults = dict(study.params._getitems())
    numbers, keywords = [], []
    for name, value in study.p._getkwargs().items():
        if isinstance(value, Real) and not (isinstance(value, bool) or name in KEYWORD_PARAMETERS):
            numbers.append(f"{float(value):.10g}")
        elif value != defaults[name]:
            keywords.append(name if value is True else f"{name}={value}")
    return numbers + keywords


def _label_last_values(study: Study) -> None:
    """Put each line's last value in its name. backtrader's two decimals hide a loss of 0.0003."""
    study.plotinfo.plotlinevalues = False
    for name, line in zip(study.lines.getlinealiases(), study.lines, strict=True):
        style = getattr(study.plotlines, name)
        style._plotvaluetag = False
        style._name = f"{name} {line[0]:.5g}" if len(line) and not isnan(line[0]) else name
