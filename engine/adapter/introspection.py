"""Typed access to what backtrader keeps under private names."""

import backtrader as bt

from btpinball.engine.adapter.inputs import get_feed
from btpinball.engine.feed.aliases import (
    Feed,
    Indicator,
    Line,
    LineSource,
    ParameterValue,
)


def get_owner(source: LineSource) -> LineSource:
    """Return the feed or indicator that holds a line, or whatever created an indicator."""
    return source._owner


def get_feed_name(feed: Feed) -> str:
    """Return the name given to `price_feed` or `cerebro.adddata`, or an empty string."""
    return str(feed._name)


def get_parameter_defaults(owner: object) -> dict[str, ParameterValue]:
    """Return the declared `params` of a backtrader class or instance."""
    return dict(owner.params._getitems())  # type: ignore[attr-defined]


def get_parameter_names(owner: object) -> list[str]:
    return list(get_parameter_defaults(owner))


def get_parameter_values(owner: object) -> dict[str, ParameterValue]:
    """Return the `params` of a backtrader instance."""
    return dict(owner.params._getkwargs())  # type: ignore[attr-defined]


def get_line_style(indicator: Indicator, index: int) -> dict[str, ParameterValue]:
    """Return the `plotlines` entry of a line, with keys such as "ls" and "_plotskip"."""
    name = indicator.lines._getlinealias(index)
    style = getattr(indicator.plotlines, f"_{index}", None) or getattr(
        indicator.plotlines, name, None
    )
    return {} if style is None else dict(style._getkwargs())


def get_label_values(indicator: Indicator) -> list[ParameterValue]:
    """Return the parameter values that backtrader shows in the indicator's legend."""
    return list(indicator._plotlabel())


def get_stock_guide_lines(indicator: Indicator) -> list[float]:
    """Return the levels at which backtrader draws horizontal lines for the indicator."""
    indicator._plotinit()  # This hook sets the levels from the parameters.
    return list(indicator.plotinfo.plothlines or indicator.plotinfo.plotyhlines or [])


def get_delayed_line(line: Line) -> tuple[Line, int] | None:
    """For `other(ago)`, return `other` and `ago`. For any other line, return None."""
    return (line.a, line.ago) if hasattr(line, "ago") else None


def is_plotted_over_price(line: Line) -> bool:
    """Return whether `line` is known to be on the scale of the price of its feed."""
    if isinstance(line._owner, bt.Indicator):
        return not line._owner.plotinfo.subplot
    feed = get_feed(line)
    return any(line is price for price in (feed.open, feed.high, feed.low, feed.close))
