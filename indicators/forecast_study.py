"""The base of indicators that forecast prices, and the metadata of a forecast line."""

from dataclasses import dataclass, replace
from math import nan

from btpinball.engine.adapter.inputs import convert_input, is_feed
from btpinball.engine.adapter.introspection import get_delayed_line, is_plotted_over_price
from btpinball.engine.adapter.study import Source, Study
from btpinball.engine.feed.aliases import Declaration, Input, Line


@dataclass(frozen=True, eq=False)
class ForecastMetadata:
    """What a line forecasts. Indicators that score it, and the sizer, take defaults from this."""

    quantile: float
    actual: Line | float
    horizon: int  # bars from the one at which a value was computed to the one that it predicts
    age: int  # bars from the one at which a value was computed to the one that holds it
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
