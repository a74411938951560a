"""A strategy on the difference between the losses at two opposite quantiles."""

from math import isnan

from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.validation import check_fraction
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.strategies.base import SampleStrategy
from btpinball.strategies.prices import mask_zeros


class MissSide(SampleStrategy):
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

    def __init__(self, **unknown: object) -> None:
        super().__init__(**unknown)
        check_fraction("unusual", self.p.unusual)
        quantile = check_fraction("quantile", self.p.quantile)
        if quantile <= 0.5:
            raise ParameterError(
                t"MissSide needs a {Parameter('quantile')} above 0.5, such as 0.9, got {quantile:g}"
            )
        close, open_ = mask_zeros(self.data.close), mask_zeros(self.data.open)
        options = {"length": self.p.length, "relative": True, "missing": "skip"}
        self.above = QuantileLoss(close, open_, quantile=quantile, **options)
        self.below = QuantileLoss(
            close, open_, quantile=1 - quantile, plotmaster=self.above, **options
        )
        self.gap = self.above - self.below
        self.rank = LossRank(self.gap, history=self.p.history)

    def next(self) -> None:
        gap, rank = self.gap[0], self.rank[0]
        if isnan(rank):
            return
        side = (gap > 0) - (gap < 0)
        is_unusual = (rank if side > 0 else 1 - rank) > self.p.unusual or not self.p.use_loss
        self.hold(side if is_unusual else 0)
