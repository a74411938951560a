"""The base of the indicators that run the built-in forecaster."""

from collections.abc import Sequence

import backtrader as bt

from btpinball.engine.adapter.study import Source
from btpinball.engine.adapter.timestamps import LocalTime
from btpinball.engine.feed.aliases import Declaration, Input
from btpinball.indicators.forecast_study import (
    ForecastMetadata,
    ForecastStudy,
    set_forecast_metadata,
)
from btpinball.scoring.forecaster import Forecaster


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
