"""The largest position that the broker will accept."""

from math import floor, isfinite

from btpinball.core.errors import Parameter
from btpinball.engine.feed.aliases import Broker, Feed
from btpinball.engine.feed.targets import get_open_orders

# Orders are sized at the close and filled at the next open. The remainder covers a price gap.
MAX_INVESTED_FRACTION = 0.95
FRACTIONAL_HINT = t": pass {Parameter('fractional', True)} to trade fractions of a unit"


def compute_unit_cost(broker: Broker, feed: Feed) -> float:
    """Return the cash that one unit requires, commission included."""
    scheme, price = broker.getcommissioninfo(feed), abs(feed.close[0])
    cost = scheme.getoperationcost(1, price) / scheme.get_leverage()
    return float(cost + scheme.getcommission(1, price))


def compute_max_position(broker: Broker, feed: Feed, weight: float = 1) -> float:
    """Return the most units to hold, long or short, with at most `weight` of the equity.

    It is 0 on a bar with no price.
    """
    unit_cost, equity = compute_unit_cost(broker, feed), broker.getvalue()
    # The proceeds of short sales increase the cash, so the equity caps it.
    funds = min(equity, broker.getcash() + abs(broker.getposition(feed).size) * unit_cost)
    for order in get_open_orders(broker):
        if order.data is not feed and order.isbuy():
            funds -= order.executed.remsize * compute_unit_cost(broker, order.data)
    size = MAX_INVESTED_FRACTION * min(funds, weight * equity) / unit_cost if unit_cost > 0 else 0.0
    return size if isfinite(size) and size > 0 else 0.0


def round_size(size: float, fractional: bool) -> float:
    return size if fractional else floor(size)
