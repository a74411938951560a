"""A range breakout that follows a period of low loss."""

from btpinball.core.validation import check_count, check_fraction
from btpinball.engine.feed.aliases import Feed, Line
from btpinball.indicators.loss_rank import LossRank
from btpinball.strategies.indicators import MovingRange, mask_zeros
from btpinball.strategies.per_symbol import PerSymbolStrategy


class SqueezeBreakout(PerSymbolStrategy):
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

    def create_lines(self, feed: Feed) -> tuple[Line, ...]:
        check_fraction("squeeze", self.p.squeeze)
        rank = LossRank(self.create_loss(feed, self.p.quantile), history=self.p.history)
        ranks = MovingRange(rank, period=check_count("memory", self.p.memory))
        close = mask_zeros(feed.close)
        closes = MovingRange(close(-1), period=check_count("breakout", self.p.breakout))
        return close, closes.lowest, closes.highest, ranks.lowest

    def trade_symbol(
        self, feed: Feed, close: float, bottom: float, top: float, lowest_rank: float
    ) -> None:
        is_squeezed = lowest_rank < self.p.squeeze or not self.p.use_loss
        if is_squeezed and (close > top or close < bottom):
            self.hold(1 if close > top else -1, feed)
        elif self.broker.getposition(feed).size * (close - (top + bottom) / 2) < 0:
            self.hold(0, feed)
