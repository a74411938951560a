"""Moving-window indicators that leave absent values out, where backtrader's propagate them."""

from math import isnan, nan

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.engine.adapter.inputs import convert_input
from btpinball.engine.adapter.study import Source, Study
from btpinball.engine.feed.aliases import Declaration, Input
from btpinball.scoring.means import RollingMean


class MovingAverage(Study):
    """The mean of the values that are present in the last `period` bars."""

    inputs = ("values",)
    lines = ("average",)
    params = (("period", 30),)
    plotinfo = {"subplot": False}

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        return [convert_input("values", self.get_single_input(args, kwargs))]

    def calculate(self) -> RollingMean:
        return RollingMean(self.p.period)


class MovingRange(bt.ind.PeriodN):
    """The lowest and the highest of the values that are present in the last `period` bars."""

    lines: Declaration = ("lowest", "highest")
    plotinfo = {"plot": False}

    def next(self) -> None:
        values = [value for value in self.data.get(size=self.p.period) if not isnan(value)]
        self.lines.lowest[0] = min(values, default=nan)
        self.lines.highest[0] = max(values, default=nan)

    def once(self, start: int, end: int) -> None:
        offset = self.p.period - 1
        values = pd.Series(np.array(self.data.array[start - offset : end]))
        windows = values.rolling(self.p.period, min_periods=1)
        for line, extremes in zip(self.lines, (windows.min(), windows.max()), strict=True):
            np.frombuffer(line.array)[start:end] = extremes.to_numpy()[offset:]
