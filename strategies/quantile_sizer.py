"""A sizer that limits the loss at a forecast quantile or expected shortfall."""

from math import isnan, nan

import backtrader as bt

from btpinball.core.errors import (
    Fragment,
    OrderWarning,
    Parameter,
    ParameterError,
    issue_warning,
)
from btpinball.core.validation import check_flag, check_fraction, check_names
from btpinball.engine.adapter.inputs import get_feed
from btpinball.engine.adapter.introspection import get_parameter_names
from btpinball.engine.execution import get_pending_size, is_tradable
from btpinball.engine.feed.aliases import Feed, Indicator, Line
from btpinball.engine.feed.targets import get_open_orders
from btpinball.indicators.forecast_study import get_forecast_metadata
from btpinball.strategies.sizing import (
    FRACTIONAL_HINT,
    compute_max_position,
    round_size,
)


class QuantileSizer(bt.Sizer):
    """Size a position to lose `budget` of the equity if the next close equals the forecast.

        units = budget * equity / |close - forecast|, capped at what the cash allows

    A long needs a forecast below the close, and a short one above it. An order against a position
    closes it, and an order on its side increases it to the budget.

    Parameters
    ----------
    forecast : line, QuantileForecast or ShortfallForecast, optional
        A forecast of the next close. The default is the strategy's own `QuantileForecast` or
        `ShortfallForecast` of that close: the lowest for a long, and the highest for a short.
    budget : float, default 0.01
        A fraction of the equity.
    fractional : bool, default False
        Whether to trade fractions of a unit.

    Raises
    ------
    ParameterError
        If `forecast` is of the current bar, of returns or of another feed.

    Warns
    -----
    OrderWarning
        If no forecast bounds the loss, or the size rounds to zero. No order is placed.

    Examples
    --------
    >>> from btpinball import Cerebro, QuantileForecast, load_sample, price_feed
    >>> class BuyOnce(bt.Strategy):
    ...     def __init__(self):
    ...         self.sizer = QuantileSizer(forecast=QuantileForecast(quantile=0.05), budget=0.01)
    ...     def nextstart(self):
    ...         self.buy()
    >>> cerebro = Cerebro()
    >>> _ = cerebro.adddata(price_feed(load_sample("ibm")))
    >>> _ = cerebro.addstrategy(BuyOnce)
    >>> cerebro.run()[0].position.size
    17.0
    """

    params = (("forecast", None), ("budget", 0.01), ("fractional", False))

    def __init__(self, **unknown: object) -> None:
        check_names("QuantileSizer", unknown, get_parameter_names(self))
        check_fraction("budget", self.p.budget, inclusive=False)
        check_flag("fractional", self.p.fractional)
        self._line = None if self.p.forecast is None else _resolve_forecast(self.p.forecast)
        self._forecast_feed: Feed = None  # The feed that `_line` forecasts.
        self._lines_by_side: dict[tuple[Feed, int], list[Line]] = {}
        self._issued_warnings: set[str] = set()

    def compute_position(self, data: Feed, side: int = 1, weight: float = 1) -> float | None:
        """Return the unrounded size that risks the budget, or None if no forecast bounds the loss.

        `side` is 1 for a long and -1 for a short. `weight` is the position's share of the equity.
        """
        unit_loss = self._compute_unit_loss(data, side)
        equity = self.broker.getvalue()
        if not unit_loss > 0 or isnan(equity):
            return None
        size: float = max(self.p.budget * weight * equity / unit_loss, 0)
        return min(size, compute_max_position(self.broker, data, weight))

    def _getsizing(self, comminfo: bt.CommInfoBase, cash: float, data: Feed, isbuy: bool) -> float:
        broker, side = self.broker, 1 if isbuy else -1
        # A signal strategy closes and reverses on one bar, so open market orders count as held.
        held_size = broker.getposition(data).size + get_pending_size(broker, data)
        if side * held_size < 0:
            return float(abs(held_size))
        exact_size = self.compute_position(data, side)
        if exact_size is None:
            if self._compute_unit_loss(data, side) <= 0:
                self._warn_once(
                    f"QuantileSizer has no forecast {'below' if isbuy else 'above'} the close, so ",
                    f"it opens no {'long' if isbuy else 'short'} position: pass ",
                    Parameter("forecast", ...),
                    f" with a quantile such as {0.05 if isbuy else 0.95}",
                )
            return 0.0
        size = round_size(exact_size, self.p.fractional)
        if exact_size and not size and not held_size:
            self._warn_once("QuantileSizer's size rounds to zero units", FRACTIONAL_HINT)
        # Limit and stop orders on the other side are exits, and may never fill.
        orders = [x for x in get_open_orders(broker) if x.exectype != bt.Order.Market]
        remainders = [x.executed.remsize for x in orders if x.data is data]
        committed_size = side * held_size + sum(max(side * x, 0) for x in remainders)
        return float(max(size - committed_size, 0))

    def _compute_unit_loss(self, feed: Feed, side: int) -> float:
        """Return one unit's loss at the farthest forecast: NaN if one is missing, 0 with none."""
        if (lines := self._lines_by_side.get((feed, side))) is None:
            lines = [line for line in self._find_lines(feed) if _can_bound_loss(line, side)]
            self._lines_by_side[feed, side] = lines
        if not is_tradable(feed):
            return nan
        max_distance = 0.0
        for line in lines:
            if not len(line) or isnan(distance := side * (feed.close[0] - line[0])):
                return nan
            max_distance = max(distance, max_distance)
        return float(max_distance * self.broker.getcommissioninfo(feed).p.mult)

    def _find_lines(self, feed: Feed) -> list[Line]:
        if self._line is None:
            # An indicator created here would delay the strategy's first bar.
            lines = map(_get_ahead_line, self.strategy.getindicators_lines())
            return [
                line
                for line in lines
                if (metadata := get_forecast_metadata(line))
                and metadata.is_ahead
                and metadata.actual is feed.close
            ]
        if self._forecast_feed is None:  # A user's line may be on a separate feed of forecasts.
            self._forecast_feed = (
                get_feed(self._line) if get_forecast_metadata(self._line) else feed
            )
        if feed is not self._forecast_feed:
            raise ParameterError(
                t"QuantileSizer's forecast is of another feed: omit {Parameter('forecast', ...)}, "
                t"and give the strategy a QuantileForecast for each feed"
            )
        return [self._line]

    def _warn_once(self, *fragments: Fragment) -> None:
        warning = OrderWarning(*fragments)
        if str(warning) not in self._issued_warnings:
            self._issued_warnings.add(str(warning))
            issue_warning(warning)


def _get_ahead_line(source: Indicator | Line) -> Line:
    """Return the line named `ahead`, or else the first."""
    return getattr(source.lines, "ahead", source.lines[0])


def _can_bound_loss(line: Line, side: int) -> bool:
    """Return False for a built-in forecast of the median, or of the tail in which `side` gains."""
    metadata = get_forecast_metadata(line)
    return metadata is None or side * (0.5 - metadata.quantile) > 0


def _resolve_forecast(forecast: Indicator | Line) -> Line:
    if not isinstance(forecast, bt.LineRoot):
        raise TypeError(f"forecast must be a line or an indicator, got {type(forecast).__name__}")
    line = _get_ahead_line(forecast)
    metadata = get_forecast_metadata(line)
    if metadata and metadata.is_return:
        raise ParameterError(t"{Parameter('forecast')} predicts returns: pass one of the close")
    if metadata and not metadata.is_ahead:
        raise ParameterError(
            t"{Parameter('forecast')} predicts a bar that has closed: pass the `ahead` line of a "
            t"QuantileForecast or a ShortfallForecast"
        )
    return line
