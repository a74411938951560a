"""The sample strategies' price indicators, which skip missing and zero prices.

backtrader's own indicators propagate a NaN, and read a vendor's zero as a price.
"""

from math import nan

import backtrader as bt
import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import convert_input, copy_values
from btpinball.engine.adapter.study import Source, Study
from btpinball.engine.feed.aliases import Input, Line
from btpinball.indicators.quantile_forecast import QuantileForecast
from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.means import RollingMean


class _LineStudy(Study):
    inputs = ("values",)

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        return [convert_input("values", self.get_single_input(args, kwargs))]


class MovingAverage(_LineStudy):
    """The mean of the values that are present in the last `period` bars."""

    lines = ("average",)
    params = (("period", 30),)
    plotinfo = {"subplot": False}

    def calculate(self) -> RollingMean:
        return RollingMean(self.p.period)


class MovingRange(_LineStudy):
    """The lowest and the highest of the last `period` present values."""

    lines = ("lowest", "highest")
    params = (("period", 30),)
    plotinfo = {"plot": False}

    def calculate(self) -> RollingQuantiles:
        return RollingQuantiles(self.p.period, [0, 1])


class _ZeroMask:
    """The `Calculation` that replaces each zero with NaN."""

    warmup = 1

    def whole(self, prices: FloatArray) -> tuple[FloatArray]:
        return (np.where(prices == 0, nan, prices),)

    def step(self, new_bar: bool, price: float) -> tuple[float]:
        return (price or nan,)


class NonzeroPrice(_LineStudy):
    required_columns = ("open", "close")
    lines = ("price",)
    plotinfo = {"plot": False, "subplot": False}
    csv = False

    def calculate(self) -> _ZeroMask:
        return _ZeroMask()


def mask_zeros(prices: Line) -> Line:
    """Return a line that is NaN where `prices` is zero: itself, if it is preloaded and has none."""
    has_no_zero = prices.buflen() and copy_values(prices).all()
    return prices if has_no_zero else NonzeroPrice(prices).price


class PriceForecast(QuantileForecast):
    """A `QuantileForecast` that treats a zero price as missing."""

    plotinfo = {"plotname": "QuantileForecast"}

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        sources = super().resolve_sources(args, kwargs)
        return [mask_zeros(x) if isinstance(x, bt.LineRoot) else x for x in sources]
