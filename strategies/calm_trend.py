"""A trend filter that the loss's rank switches off."""

from math import isnan

from btpinball.core.validation import check_count, check_fraction
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.indicators.loss_rank import LossRank
from btpinball.strategies.indicators import MovingAverage, mask_zeros
from btpinball.strategies.per_symbol import PerSymbolStrategy


class CalmTrend(PerSymbolStrategy):
    """Hold an uptrend only while the loss ranks low in its own history.

    Parameters
    ----------
    length, quantile : int and float, default 14 and 0.5
        Those of the relative `QuantileLoss`.
    history : int, default 250
        That of its `LossRank`.
    trend : int, default 100
        The close must be above its average over this many bars.
    calm : float, default 0.5
        The rank must be below this.
    use_loss, fractional : bool, default True and False
        Whether to apply the rank's condition, and to trade fractions of a unit.
    """

    params = (("length", 14), ("quantile", 0.5), ("history", 250), ("trend", 100), ("calm", 0.5))

    def create_lines(self, feed: Feed) -> tuple[Line, ...]:
        check_fraction("calm", self.p.calm)
        close = mask_zeros(feed.close)
        average = MovingAverage(close, period=check_count("trend", self.p.trend))
        rank = LossRank(self.create_loss(feed, self.p.quantile), history=self.p.history)
        return close, average, rank

    def trade_symbol(self, feed: Feed, close: float, average: float, rank: float) -> None:
        if not isnan(rank):
            is_calm = rank < self.p.calm or not self.p.use_loss
            self.hold(1 if is_calm and close > average else 0, feed)
