"""The base of the indicators that compare a loss with its own history."""

from btpinball.engine.adapter.inputs import convert_input, is_feed
from btpinball.engine.adapter.introspection import get_owner
from btpinball.engine.adapter.study import Source, Study
from btpinball.engine.feed.aliases import Indicator, Input
from btpinball.indicators.quantile_loss import QuantileLoss


class HistoryStudy(Study):
    """Takes `loss`: any line or, given a feed or nothing, that feed's relative loss."""

    inputs = ("loss",)

    def resolve_sources(self, args: tuple[Input, ...], kwargs: dict[str, Input]) -> list[Source]:
        loss = self.get_single_input(args, kwargs)
        if is_feed(loss):
            # A loss in price units drifts with the price level, which would skew its history.
            loss = QuantileLoss(loss, relative=True, missing="skip")
        return [convert_input("loss", loss)]

    def find_loss_panel(self) -> Indicator | None:
        """Return the indicator whose panel shows the loss, or None if no chart shows it."""
        loss = get_owner(self.source_lines[0])
        if any(loss is other for other in get_owner(self).getindicators()) and loss.plotinfo.plot:
            return loss if loss.plotinfo.plotmaster is None else loss.plotinfo.plotmaster
        return None
