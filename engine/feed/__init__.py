"""A backtrader feed over a frame or a file, and the rule for when its bars are seen and filled."""

from btpinball.engine.feed.factory import price_feed
from btpinball.engine.feed.frame_feed import PriceFeed

__all__ = ["PriceFeed", "price_feed"]
