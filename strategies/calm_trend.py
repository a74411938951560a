"""A trend filter that the loss's rank switches off."""

from math import isnan

from btpinball.core.validation import check_count, check_fraction
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.strategies.base import SampleStrategy
from btpinball.strategies.prices import mask_zeros
from btpinball.strategies.windows import MovingAverage


class CalmTrend(SampleStrategy):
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

    def __init__(self, **unknown: object) -> None:
        super().__init__(**unknown)
        check_fraction("calm", self.p.calm)
        close, open_ = mask_zeros(self.data.close), mask_zeros(self.data.open)
        self.average = MovingAverage(close, period=check_count("trend", self.p.trend))
        options = {"length": self.p.length, "relative": True, "missing": "skip"}
        self.loss = QuantileLoss(close, open_, quantile=self.p.quantile, **options)
        self.rank = LossRank(self.loss, history=self.p.history)

    def next(self) -> None:
        if isnan(rank := self.rank[0]):
            return
        is_calm = rank < self.p.calm or not self.p.use_loss
        self.hold(1 if is_calm and self.data.close[0] > self.average[0] else 0)
