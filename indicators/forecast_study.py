"""The bases of indicators that forecast prices, and the metadata of a forecast line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan

import backtrader as bt

from btpinball.engine.adapter.inputs import convert_input, is_feed
from btpinball.engine.adapter.introspection import get_delayed_line, is_plotted_over_price
from btpinball.engine.adapter.study import Source, Study
from btpinball.engine.adapter.timestamps import LocalTime
from btpinball.engine.feed.aliases import Declaration, Input, Line
lazy from btpinball.scoring.forecaster import Forecaster


@dataclass(frozen=True, eq=False)
class ForecastMetadata:
    """What a line forecasts. Indicators that score it, and the sizer, take defaults from this."""

    quantile: float
    actual: Line | float
    horizon: int  # Bars from the computation of a value to the close that it predicts.
    age: int  # Bars from the computation of a value to the bar that stores it.
    is_shortfall: bool = False
    is_return: bool = False

    @property
    def is_ahead(self) -> bool:
        """Whether each value predicts a later bar than the one that holds it."""
        return self.age < self.horizon


def get_forecast_metadata(line: Line) -> ForecastMetadata | None:
    """Return the metadata of a forecast line, or of a delayed one such as `ahead(-1)`."""
    if (delayed := get_delayed_line(line)) and (metadata := get_forecast_metadata(delayed[0])):
        age = metadata.age - delayed[1]
        return replace(metadata, age=age, horizon=max(metadata.horizon, age))
    return getattr(line, "forecast_metadata", None)


def set_forecast_metadata(line: Line, metadata: ForecastMetadata) -> None:
    line.forecast_metadata = metadata


class ForecastStudy(Study):
    """The base of an indicator whose one input, `prices`, is a feed or a line.

    The calculation receives high, low and close. For a line, high and low are NaN.
    """

    inputs = ("prices",)
    required_columns = ("close",)
    plotinfo: Declaration = {"subplot": False}

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        prices = self.get_single_input(args, kwargs)
        if is_feed(prices):
            return [prices.high, prices.low, prices.close]
        return [nan, nan, convert_input("prices", prices)]

    def configure_plot(self) -> None:
        if "subplot" not in self.explicit_params:
            self.plotinfo.subplot = not is_plotted_over_price(self.source_lines[-1])


class ForecasterStudy(ForecastStudy):
    """A `ForecastStudy` whose calculation, a `Forecaster`, also receives each bar's time."""

    params: Declaration = (("horizon", 1), ("returns", None))

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        high, low, close = super().resolve_sources(args, kwargs)
        return [LocalTime(close), high, low, close]

    def create_forecaster(
        self, quantiles: Sequence[float], *, is_shortfall: bool = False, include_ahead: bool = True
    ) -> Forecaster:
        """Create the calculation, and set the metadata of the lines that it fills."""
        forecaster = Forecaster(
            quantiles,
            self.p.horizon,
            self.p.returns,
            is_shortfall=is_shortfall,
            include_ahead=include_ahead,
        )
        horizon, is_return = forecaster.horizon, bool(forecaster.returns)
        actual = self.source_lines[-1]
        if is_return and horizon > 1:
            actual = bt.ind.SumN(actual, period=horizon, plot=False).lines[0]
        lines = iter(self.lines)
        for age in (horizon, 0) if include_ahead else (horizon,):
            for quantile in forecaster.quantiles:
                metadata = ForecastMetadata(quantile, actual, horizon, age, is_shortfall, is_return)
                set_forecast_metadata(next(lines), metadata)
        return forecaster
