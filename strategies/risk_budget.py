"""A long position that a quantile forecast sizes."""

from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.validation import check_fraction
from btpinball.engine.adapter.introspection import get_parameter_names
from btpinball.engine.execution import is_tradable
from btpinball.engine.feed.aliases import Declaration, Feed, Line
from btpinball.indicators.loss_rank import LossRank
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.strategies.indicators import PriceForecast
from btpinball.strategies.per_symbol import PerSymbolStrategy
from btpinball.strategies.quantile_sizer import QuantileSizer
from btpinball.strategies.sizing import compute_max_position, round_size


class RiskBudget(PerSymbolStrategy):
    """Stay long, sized so that a close at the forecast `quantile` loses `budget` of the equity.

    Parameters
    ----------
    length, history : int, default 14 and 250
        Those of the forecast's relative `QuantileLoss`, and of its `LossRank`.
    quantile : float, default 0.05
        That of the `QuantileForecast`. It must be below 0.5.
    budget : float, default 0.01
        A fraction of the equity. Several symbols each get an equal share of it.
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
        for name in ("unusual", "keep", "tolerance"):
            check_fraction(name, getattr(self.p, name))
        self.loss_budget = self.p.budget  # A backtest reports how often a bar lost more.
        self.sizers: dict[Feed, QuantileSizer] = {}
        super().__init__(**unknown)

    def create_lines(self, feed: Feed) -> tuple[Line, ...]:
        forecast = PriceForecast(feed, quantile=self.p.quantile)
        if self.p.quantile >= 0.5:
            raise ParameterError(
                t"RiskBudget needs a {Parameter('quantile')} below 0.5, got {self.p.quantile:g}"
            )
        self.sizers[feed] = QuantileSizer(forecast=forecast, budget=self.p.budget)
        self.sizers[feed].set(self, self.broker)
        loss = QuantileLoss(predicted=forecast, length=self.p.length, relative=True)
        return (LossRank(loss, history=self.p.history),)

    def compute_size(self, feed: Feed, rank: float) -> float | None:
        """Return the unrounded number of units to hold, or None with no usable forecast."""
        size = self.sizers[feed].compute_position(feed, weight=1 / len(self.symbol_feeds))
        if size and self.p.use_loss and rank > self.p.unusual:
            size *= self.p.keep
        return size

    def trade_symbol(self, feed: Feed, rank: float) -> None:
        if (size := self.compute_size(feed, rank)) is None:
            return
        target, held_size = round_size(size, self.p.fractional), self.broker.getposition(feed).size
        if abs(held_size - target) > self.p.tolerance * target:
            self.trade_to(target, feed)
        elif size and not target:
            self.record_zero_size(feed)

    def get_extra_controls(self, mean_exposure: float) -> dict[str, tuple[type, dict[str, object]]]:
        """Return the runs that a backtest compares with this one: a class and params by label."""
        names = [name for name in get_parameter_names(RiskBudget) if name != "tolerance"]
        params = {name: getattr(self.p, name) for name in names} | {"exposure": mean_exposure}
        return {"fixed exposure": (FixedExposure, params)}


class FixedExposure(RiskBudget):
    """The control of `RiskBudget`'s sizing: `exposure` of the equity on every bar."""

    # The small tolerance keeps the exposure from drifting with the price.
    params = (("exposure", 0.0), ("tolerance", 0.02))

    def compute_size(self, feed: Feed, rank: float) -> float | None:
        if not is_tradable(feed):
            return None
        weight = self.p.exposure / self.count_warm_feeds()
        size: float = weight * self.broker.getvalue() / feed.close[0]
        return min(size, compute_max_position(self.broker, feed))
