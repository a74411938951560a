"""The base of the strategies that apply one rule to each symbol."""

from collections.abc import Callable
from dataclasses import dataclass

from btpinball.engine.adapter.columns import require_column
from btpinball.engine.execution import get_feed_warmups, read_current_values
from btpinball.engine.feed.aliases import Feed, Indicator, Line
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.strategies.base import SampleStrategy
from btpinball.strategies.indicators import mask_zeros


@dataclass(slots=True)
class _Symbol:
    feed: Feed
    close: Line
    lines: list[Line]
    warmup: int = 1
    next_length: int = 1  # The feed's length at which it is next traded.
    length_step: int = 1


class PerSymbolStrategy(SampleStrategy):
    """A `SampleStrategy` that applies one rule to every symbol, each from its own warm-up.

    A subclass defines two methods. `create_lines(feed)` returns a tuple of that feed's lines and
    indicators. `trade_symbol(feed, *values)` receives their current values, once on each of the
    feed's bars. A symbol that lists late or ends early does not delay the others.

    Examples
    --------
    >>> from btpinball import LossRank, load_sample, run_backtest
    >>> class Calm(PerSymbolStrategy):
    ...     def create_lines(self, feed):
    ...         return (LossRank(feed),)
    ...     def trade_symbol(self, feed, rank):
    ...         self.hold(1 if rank < 0.5 or not self.p.use_loss else 0, feed)
    >>> prices = {name: load_sample(name) for name in ("goog", "ibm")}
    >>> run_backtest(Calm, prices).trades["symbol"].unique().tolist()
    ['ibm', 'goog']
    """

    waits_for_all_feeds = False  # Backtests score the run from the earliest feed's warm-up.
    create_lines: Callable[[Feed], tuple[Line | Indicator, ...]]
    trade_symbol: Callable[..., None]

    def __init__(self, **unknown: object) -> None:
        super().__init__(**unknown)
        self._symbols = []
        for feed in self.symbol_feeds:
            require_column(feed, "open")
            lines = [source.lines[0] for source in self.create_lines(feed)]
            self._symbols.append(_Symbol(feed, feed.close, lines))

    def create_loss(self, feed: Feed, quantile: float, **options: object) -> QuantileLoss:
        """Create the feed's relative loss over `self.p.length` bars, without its zero prices."""
        prices = mask_zeros(feed.close), mask_zeros(feed.open)
        options |= {"length": self.p.length, "relative": True, "missing": "skip"}
        return QuantileLoss(*prices, quantile=quantile, **options)

    def start(self) -> None:
        super().start()
        warmups = dict(zip(self.datas, get_feed_warmups(self), strict=True))
        for symbol in self._symbols:
            symbol.warmup = symbol.next_length = warmups[symbol.feed]
            # A replayed feed revises its last bar, and each revision counts.
            symbol.length_step = 0 if symbol.feed.replaying else 1

    def count_warm_feeds(self) -> int:
        """Return the number of feeds that have completed their warm-up."""
        return sum(symbol.close.lencount >= symbol.warmup for symbol in self._symbols)

    def next(self) -> None:
        for symbol in self._symbols:
            if (length := symbol.close.lencount) >= symbol.next_length:
                symbol.next_length = length + symbol.length_step
                self.trade_symbol(symbol.feed, *read_current_values(symbol.lines))
