"""A long position that a quantile forecast sizes."""

from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.validation import check_fraction
from btpinball.engine.feed.aliases import Declaration
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.strategies.base import SampleStrategy
from btpinball.strategies.prices import PriceForecast
from btpinball.strategies.quantile_sizer import QuantileSizer
from btpinball.strategies.sizing import round_size


class RiskBudget(SampleStrategy):
    """Stay long, sized so that a close at the forecast `quantile` loses `budget` of the equity.

    Parameters
    ----------
    length, history : int, default 14 and 250
        Those of the forecast's relative `QuantileLoss`, and of its `LossRank`.
    quantile : float, default 0.05
        That of the `QuantileForecast`. It must be below 0.5.
    budget : float, default 0.01
        A fraction of the equity.
    unusual, keep : float, default 0.9 and 0.5
        While the rank is above `unusual`, hold only `keep` of the size.
    tolerance : float, default 0.2
        To save commission, trade only when the position is off its target by this fraction.
    use_loss, fractional : bool, default True and False
        Whether to apply the rank's condition, and to trade fractions of a unit.
    """

    params: Declaration = (
        ("length", 14),
        ("quantile", 0.05),
        ("history", 250),
        ("budget", 0.01),
        ("unusual", 0.9),
        ("keep", 0.5),
        ("tolerance", 0.2),
    )

    def __init__(self, **unknown: object) -> None:
        super().__init__(**unknown)
        for name in ("unusual", "keep", "tolerance"):
            check_fraction(name, getattr(self.p, name))
        self.forecast = PriceForecast(quantile=self.p.quantile)
        if self.p.quantile >= 0.5:
            raise ParameterError(
                t"RiskBudget needs a {Parameter('quantile')} below 0.5, got {self.p.quantile:g}"
            )
        self.loss = QuantileLoss(
            predicted=self.forecast, length=self.p.length, relative=True, missing="skip"
        )
        self.rank = LossRank(self.loss, history=self.p.history)
        self.sizer = QuantileSizer(
            forecast=self.forecast, budget=self.p.budget, fractional=self.p.fractional
        )

    def compute_target(self) -> float | None:
        """Return the number of units to hold, or None on a bar with no usable forecast."""
        size = self.sizer.compute_position(self.data)
        if size is None:
            return None
        if self.p.use_loss and self.rank[0] > self.p.unusual:
            size *= self.p.keep
        target = round_size(size, self.p.fractional)
        if size and not target and not self.position:
            self.record_zero_size()
        return target

    def next(self) -> None:
        target = self.compute_target()
        if target is not None and abs(self.position.size - target) > self.p.tolerance * target:
            self.trade_to(target)
