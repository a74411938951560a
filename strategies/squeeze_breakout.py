"""A range breakout that follows a period of low loss."""

from btpinball.core.validation import check_count, check_fraction
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.strategies.base import SampleStrategy
from btpinball.strategies.prices import mask_zeros
from btpinball.strategies.windows import MovingRange


class SqueezeBreakout(SampleStrategy):
    """After the loss has ranked among its lowest, trade the break of the recent range.

    It enters on a close outside the range, and exits on a close back past the range's midpoint.

    Parameters
    ----------
    length, quantile : int and float, default 14 and 0.5
        Those of the relative `QuantileLoss`.
    history : int, default 250
        That of its `LossRank`.
    squeeze, memory : float and int, default 0.2 and 10
        An entry needs a rank below `squeeze` on any of the last `memory` bars.
    breakout : int, default 20
        The number of earlier closes in the range.
    use_loss, fractional : bool, default True and False
        Whether to apply the rank's condition, and to trade fractions of a unit.
    """

    params = (
        ("length", 14),
        ("quantile", 0.5),
        ("history", 250),
        ("squeeze", 0.2),
        ("memory", 10),
        ("breakout", 20),
    )

    def __init__(self, **unknown: object) -> None:
        super().__init__(**unknown)
        check_fraction("squeeze", self.p.squeeze)
        memory = check_count("memory", self.p.memory)
        breakout = check_count("breakout", self.p.breakout)
        close, open_ = mask_zeros(self.data.close), mask_zeros(self.data.open)
        options = {"length": self.p.length, "relative": True, "missing": "skip"}
        self.loss = QuantileLoss(close, open_, quantile=self.p.quantile, **options)
        self.rank = LossRank(self.loss, history=self.p.history)
        self.lowest_rank = MovingRange(self.rank, period=memory).lowest
        self.bottom, self.top = MovingRange(close(-1), period=breakout).lines

    def next(self) -> None:
        close, top, bottom = self.data.close[0], self.top[0], self.bottom[0]
        is_squeezed = self.lowest_rank[0] < self.p.squeeze or not self.p.use_loss
        if is_squeezed and (close > top or close < bottom):
            self.hold(1 if close > top else -1)
        elif self.position.size * (close - (top + bottom) / 2) < 0:
            self.hold(0)
