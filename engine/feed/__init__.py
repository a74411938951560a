"""A backtrader feed over a frame or a file, which preloads in bulk and shows no bar early."""

from btpinball.engine.feed.day_numbers import convert_to_day_numbers, convert_to_timestamps
from btpinball.engine.feed.factory import price_feed
from btpinball.engine.feed.frame_feed import PriceFeed

__all__ = ["PriceFeed", "convert_to_day_numbers", "convert_to_timestamps", "price_feed"]
