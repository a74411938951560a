"""One account that holds the positions of other runs in turn, through a real broker."""

from collections import defaultdict
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, Self

import backtrader as bt

from btpinball.core.arrays import FloatArray
from btpinball.engine.execution import get_pending_size
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.ledger import Fill, list_deposits, sample_equity

# The broker's parameters that decide what a fill costs, besides its commission schemes.
COST_PARAMETERS = (
    "slip_perc",
    "slip_fixed",
    "slip_open",
    "slip_match",
    "slip_out",
    "coc",
    "shortcash",
    "int2pnl",
)


class ReplayedFill(NamedTuple):
    feed_index: int
    position: float
    price: float
    slippage: float
    order_type: str


@dataclass(frozen=True)
class Segment:
    """What a run did after the close of `first_day`. It keeps no reference to the run.

    `fills` and `deposits` are by the day of the bar before the one that records them.
    """

    first_day: float
    equity: float  # The run's equity on `first_day`.
    positions: dict[int, float]  # By feed index, with the market orders of `first_day`.
    fills: dict[float, list[ReplayedFill]]
    deposits: dict[float, float]
    schemes: dict[str | None, bt.CommInfoBase]
    cost_params: dict[str, Any]

    @classmethod
    def from_strategy(cls, finished: Strategy, fills: list[Fill], days: FloatArray) -> Self:
        """Return the segment of a run on `days`, given all of its `fills`."""

        def find_previous_day(day: float) -> float:
            return float(days[days.searchsorted(day) - 1])

        feed_indexes = {id(feed): index for index, feed in enumerate(finished.datas)}
        first_day, last_day = float(days[0]), float(days[-1])
        positions, replayed_fills, replayed_feeds = {}, defaultdict(list), set()
        for fill in fills:
            order, index = fill.order, feed_indexes[id(fill.feed)]
            if fill.day > last_day:
                continue
            is_placed = order.exectype == bt.Order.Market and order.created.dt <= first_day
            if fill.day <= first_day or (is_placed and index not in replayed_feeds):
                positions[index] = fill.position
            elif order.exectype != bt.Order.Historical or fill.day < getattr(
                fill.feed, "end_day", inf
            ):
                # The broker itself closes the position in a symbol that ends.
                terms = fill.position, fill.price, fill.slippage, order.getordername()
                replayed_fills[find_previous_day(fill.day)].append(ReplayedFill(index, *terms))
                replayed_feeds.add(index)
        deposits: dict[float, float] = defaultdict(float)
        for day, amount in list_deposits(finished) or []:
            if first_day < day <= last_day:
                deposits[find_previous_day(day)] += amount
        broker, equity = finished.broker, float(sample_equity(finished, days[:1])[0])
        cost_params = {name: getattr(broker.p, name) for name in COST_PARAMETERS}
        return cls(
            first_day, equity, positions, replayed_fills, deposits, broker.comminfo, cost_params
        )


class Replay(bt.Strategy):
    """Holds each segment's positions, scaled by this account's equity over that of its run.

    Market orders move to a new segment's positions. Its later fills are repeated at their prices.
    The run stops if the account becomes insolvent.
    """

    params = (("segments", ()), ("cash", 0.0))

    def start(self) -> None:
        self._segments = {segment.first_day: segment for segment in self.p.segments}
        self._segment: Segment | None = None
        self.scale = 1.0
        self.broker.setcash(self.p.cash)
        self.broker.set_filler(None)  # The runs' fills are already limited by it.

    def scale_size(self, size: float) -> float:
        """Convert a size of the current segment's run. A whole number of units stays whole."""
        return round(size * self.scale) if float(size).is_integer() else size * self.scale

    def next(self) -> None:
        day = self.datetime[0]
        if self.broker.getvalue() <= 0:
            self.cerebro.runstop()
            return
        if day in self._segments:
            self._start_segment(self._segments[day])
        if (segment := self._segment) is None:
            return
        if day in segment.deposits:
            self.broker.setcash(self.broker.getcash() + self.scale * segment.deposits[day])
        if day in segment.fills:
            self._repeat_fills(segment.fills[day])

    prenext = next

    def _start_segment(self, segment: Segment) -> None:
        self._segment = segment
        self.scale = self.broker.getvalue() / segment.equity if segment.equity > 0 else 0.0
        for name, scheme in segment.schemes.items():
            self.broker.addcommissioninfo(scheme, name)
        for name, value in segment.cost_params.items():
            setattr(self.broker.p, name, value)
        for index, feed in enumerate(self.datas):
            if len(feed):
                self.order_target_size(feed, self.scale_size(segment.positions.get(index, 0)))

    def _repeat_fills(self, fills: list[ReplayedFill]) -> None:
        planned_positions: dict[int, float] = {}
        for index, position, price, slippage, order_type in fills:
            feed, target = self.datas[index], self.scale_size(position)
            current = self.getposition(feed).size + get_pending_size(self.broker, feed)
            change = target - planned_positions.get(index, current)
            planned_positions[index] = target
            if change:
                (self.buy if change > 0 else self.sell)(
                    feed,
                    abs(change),
                    price,
                    exectype=bt.Order.Historical,
                    target_position=target,
                    slippage=slippage,
                    order_type=order_type,
                )
