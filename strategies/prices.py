"""A feed's prices without the zeros by which vendors mark a bar with no trades."""

from math import nan

import backtrader as bt
import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import convert_input, copy_values
from btpinball.engine.adapter.study import Source, Study
from btpinball.engine.feed.aliases import Input, Line
from btpinball.indicators.quantile_forecast import QuantileForecast


class _ZeroMask:
    """The `Calculation` that replaces each zero with NaN."""

    warmup = 1

    def whole(self, prices: FloatArray) -> tuple[FloatArray]:
        return (np.where(prices == 0, nan, prices),)

    def step(self, new_bar: bool, price: float) -> tuple[float]:
        return (price or nan,)


class NonzeroPrice(Study):
    inputs = ("prices",)
    required_columns = ("open", "close")
    lines = ("price",)
    plotinfo = {"plot": False, "subplot": False}
    csv = False

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        return [convert_input("prices", self.get_single_input(args, kwargs))]

    def calculate(self) -> _ZeroMask:
        return _ZeroMask()


def mask_zeros(prices: Line) -> Line:
    """Return a line that is NaN where `prices` is zero: itself, if it is preloaded and has none."""
    has_no_zero = prices.buflen() and copy_values(prices).all()
    return prices if has_no_zero else NonzeroPrice(prices).price


class PriceForecast(QuantileForecast):
    """A `QuantileForecast` for which a zero price is absent."""

    plotinfo = {"plotname": "QuantileForecast"}

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        sources = super().resolve_sources(args, kwargs)
        return [mask_zeros(x) if isinstance(x, bt.LineRoot) else x for x in sources]
