"""The base of indicators that compare a predicted line with an actual one."""

from collections.abc import Set
from numbers import Real

import backtrader as bt

from btpinball.core.errors import ParameterError
from btpinball.core.validation import check_count
from btpinball.engine.adapter.inputs import convert_input, get_feed, is_feed
from btpinball.engine.adapter.introspection import get_owner, get_parameter_values
from btpinball.engine.adapter.splits import SplitMaskReader, find_split_days
from btpinball.engine.adapter.study import Source, Study
from btpinball.engine.feed.aliases import Input, Line
from btpinball.indicators.forecast_study import ForecastMetadata, get_forecast_metadata


class PairStudy(Study):
    """The base of an indicator whose inputs, `actual` and `predicted`, default to close and open.

    A built-in forecast supplies its own `actual`, and the parameters `quantile` and `horizon`.
    """

    inputs = ("actual", "predicted")
    required_columns = ("open", "close")
    _split_days: Set[float] = frozenset()

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        name = type(self).__name__
        if len(args) == 2 and is_feed(args[0]) and isinstance(args[1], Real):
            raise TypeError(f"{name}(feed, {args[1]}) is ambiguous: write length= or predicted=")
        feed = get_feed(get_owner(self))
        if len(args) == 1 and is_feed(args[0]):
            feed, args = args[0], ()
            kwargs = {"actual": feed} | kwargs
        elif len(args) == 1 and not kwargs and _is_forecast(args[0]):
            args = (None, *args)  # A single forecast is `predicted`, not `actual`.
        for key, value in zip(self.inputs, args, strict=False):
            if key in kwargs:
                raise TypeError(f"{name} got {key} both by position and by name")
            if value is not None:
                kwargs = kwargs | {key: value}
        lines = {key: convert_input(key, value) for key, value in kwargs.items()}
        actual = lines.get("actual", feed.close)
        if metadata := get_forecast_metadata(lines.get("predicted")):
            self._apply_metadata(metadata)
            actual = lines.get("actual", metadata.actual)
        if "predicted" in lines:
            self._find_splits(actual, lines["predicted"])
            return [actual, lines["predicted"]]
        if isinstance(actual, float):
            raise TypeError(
                f"{name} got only the number {actual:g}: give it as length= or predicted="
            )
        return [actual, get_feed(actual).open]

    def _find_splits(self, actual: Source, predicted: Source) -> None:
        """Leave out the bars on which a column's forecast spans a split, as every analysis does."""
        if isinstance(actual, bt.LineRoot):
            horizon = check_count("horizon", getattr(self.p, "horizon", 1))
            self._split_days = find_split_days(actual, predicted, horizon)
        if (
            self._split_days
            and hasattr(self.p, "missing")
            and "missing" not in self.explicit_params
        ):
            self.p.missing = "skip"

    def create_reader(self, source: Source) -> Line:
        if self._split_days and source is self.source_lines[1]:
            return SplitMaskReader(source, self._split_days)
        return super().create_reader(source)

    def _apply_metadata(self, metadata: ForecastMetadata) -> None:
        """Take from a forecast's `metadata` each parameter that still has its usual default."""
        if metadata.is_ahead:
            raise ParameterError(
                "`ahead` has seen the bar that it would be scored on, or predicts a later one: "
                "pass the `forecast` line"
            )
        values = get_parameter_values(self)
        defaults = {name: values[name] for name in values.keys() - self.explicit_params}
        if metadata.is_shortfall and "quantile" in values:
            raise ParameterError(
                f"{type(self).__name__} takes a quantile, and an expected shortfall is not one: "
                "pass a QuantileForecast, or score it with evaluate_forecasts"
            )
        if defaults.get("quantile") == 0.5:
            self.p.quantile = metadata.quantile
        if defaults.get("horizon") == 1:
            self.p.horizon = metadata.horizon
        if "missing" in defaults:  # A missing forecast is not a forecast of zero.
            self.p.missing = "skip"


def _is_forecast(value: Input) -> bool:
    return isinstance(value, bt.LineRoot) and get_forecast_metadata(value.lines[0]) is not None
