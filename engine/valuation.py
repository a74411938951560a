"""The broker's value on the bars for which the loop did not call it."""

from array import array
from types import SimpleNamespace

import backtrader as bt
import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.engine.adapter.inputs import copy_values
from btpinball.engine.feed.aliases import Broker, Feed

NO_POSITION = 0, 0, 0, 0, 0  # The fields of an `AccountState` after the cash.


class _UniformArray(np.ndarray):
    """An array for which each `if` in the broker's formula has one outcome."""

    def __bool__(self) -> bool:
        return bool(np.asarray(self).all())


class AccountLog:
    """The account on each bar that the broker processed, from which the other bars follow."""

    def __init__(self, broker: Broker, feeds: list[Feed], *, needs_solvency: bool) -> None:
        self._broker, self._feed, self._needs_solvency = broker, feeds[0], needs_solvency
        closes = [copy_values(feed.close) for feed in feeds]
        self._closes = closes[0]
        # An empty position is worth NaN at a close that is not finite.
        broker.has_finite_closes = all(np.isfinite(values).all() for values in closes)
        self._can_defer = broker.has_finite_closes and len(feeds) == 1 and (closes[0] > 0).all()
        # Each row has the bar's index and the `AccountState`. Where the valuation is not deferred,
        # the value stands for the cash, with no position.
        self._rows: list[float] = [0, broker.cash, *NO_POSITION]

    def process_bar(self, index: int) -> None:
        """Run the broker on a bar, record the account, and defer later valuations if possible."""
        broker = self._broker
        broker.next()
        if self._can_defer and broker.is_idle and broker.p.shortcash:
            cash, size, _, leverage, mult, _ = state = broker.defer_valuation(self._feed)
            # With positive cash, a long position with no leverage cannot become insolvent.
            is_safe = cash > 0 and (not size or (size > 0 and leverage == mult == 1))
            if is_safe or not self._needs_solvency:
                self._rows += index, *state
                return
            broker.deferred_state = None
        self._rows += index, broker._value, *NO_POSITION

    def compute_values(self, bar_count: int) -> array[float]:
        """Return the account's value on each bar."""
        bar_indexes, *state, _ = np.reshape(array("d", self._rows), (-1, 2 + len(NO_POSITION))).T
        bar_counts = np.diff(bar_indexes, append=bar_count).astype(int)
        values = state[0].repeat(bar_counts)
        for is_selected in (state[1] > 0, state[1] < 0):
            if (counts := bar_counts[is_selected]).size:
                bars = np.flatnonzero(is_selected.repeat(bar_counts))
                inputs = [column[is_selected].repeat(counts) for column in state]
                values[bars] = _evaluate_position(self._closes[bars], *inputs)
        return array("d", values.tobytes())


def _evaluate_position(closes: FloatArray, *state: FloatArray) -> FloatArray:
    """Run the stock broker's own valuation on arrays. `sizes * closes` must have one sign."""
    broker, scheme = bt.brokers.BackBroker(), bt.CommInfoBase()
    broker.cash, sizes, prices, scheme.p.leverage, scheme.p.mult = state
    feed = type("Feed", (), {"close": [closes.view(_UniformArray)], "_name": None})
    broker.addcommissioninfo(scheme)
    broker.positions = {feed: SimpleNamespace(size=sizes, price=prices)}
    values: FloatArray = broker._get_value()
    return values
