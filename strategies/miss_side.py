"""A strategy on the difference between the losses at two opposite quantiles."""

from math import isnan

from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.validation import check_fraction
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.indicators.loss_rank import LossRank
from btpinball.strategies.per_symbol import PerSymbolStrategy


class MissSide(PerSymbolStrategy):
    """Trade the side that the misses fall on, when their gap is extreme in its own history.

    The gap is the loss at `quantile` minus the loss at `1 - quantile`. That equals
    (2 * quantile - 1) * mean(close - open), so it is momentum within the bars.

    Parameters
    ----------
    length, quantile : int and float, default 14 and 0.9
        Those of the relative `QuantileLoss`. `quantile` must be above 0.5.
    history : int, default 250
        That of the gap's `LossRank`.
    unusual : float, default 0.8
        Long while the gap is positive and ranks above this. Short while it is negative and ranks
        below `1 - unusual`.
    use_loss, fractional : bool, default True and False
        Whether to apply the rank's condition, and to trade fractions of a unit. The control
        follows the gap's sign alone, which needs no loss.
    """

    params = (("length", 14), ("quantile", 0.9), ("history", 250), ("unusual", 0.8))

    def create_lines(self, feed: Feed) -> tuple[Line, ...]:
        check_fraction("unusual", self.p.unusual)
        quantile = check_fraction("quantile", self.p.quantile)
        if quantile <= 0.5:
            raise ParameterError(
                t"MissSide needs a {Parameter('quantile')} above 0.5, such as 0.9, got {quantile:g}"
            )
        above = self.create_loss(feed, quantile)
        gap = above - self.create_loss(feed, 1 - quantile, plotmaster=above)
        return gap, LossRank(gap, history=self.p.history)

    def trade_symbol(self, feed: Feed, gap: float, rank: float) -> None:
        if not isnan(rank):
            side = (gap > 0) - (gap < 0)
            is_unusual = (rank if side > 0 else 1 - rank) > self.p.unusual or not self.p.use_loss
            self.hold(side if is_unusual else 0, feed)
