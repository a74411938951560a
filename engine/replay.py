"""One account that holds the positions of other runs in turn, through a real broker."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf, isclose
from typing import Any

import backtrader as bt
import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.engine.execution import get_pending_size
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.ledger import (
    list_deposits,
    list_fills,
    list_orders,
    list_unfilled_orders,
    sample_equity,
)

type OrderRecord = tuple[int, float, dict[str, Any]]  # A feed index, a size and further keywords.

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


@dataclass
class Segment:
    """What a run did after the close of `first_day`. It keeps no reference to the run."""

    first_day: float
    last_day: float
    initial_cash: float  # The run's equity on its own first bar.
    equity: float  # The run's equity on `first_day`.
    positions: dict[int, float]  # By feed index, once the market orders of `first_day` have filled.
    unfilled_orders: list[tuple[float, str]]
    schemes: dict[str | None, bt.CommInfoBase]
    cost_params: dict[str, Any]
    # The keys of the next two are the days before the events. A fill's size is its new position.
    fills: dict[float, list[OrderRecord]] = field(default_factory=lambda: defaultdict(list))
    deposits: dict[float, float] = field(default_factory=lambda: defaultdict(float))
    open_orders: list[OrderRecord] = field(default_factory=list)  # If the run ends on `last_day`.


def record_segments(finished: Strategy, day_ranges: list[FloatArray]) -> Iterator[Segment]:
    """Yield the segment of a run on each of `day_ranges`, whose first days must ascend."""
    feed_indexes = {id(feed): index for index, feed in enumerate(finished.datas)}
    fills = sorted(list_fills(finished), key=lambda fill: fill.day)
    fill_days, unfilled = [fill.day for fill in fills], list_unfilled_orders(finished)
    cash, *equities = sample_equity(finished, np.array([0, *(days[0] for days in day_ranges)]))
    broker, deposits, positions, fill_index = finished.broker, list_deposits(finished) or [], {}, 0
    for days, equity in zip(day_ranges, equities, strict=True):
        first_day, last_day = float(days[0]), float(days[-1])
        for fill in fills[fill_index : (fill_index := bisect_right(fill_days, first_day))]:
            positions[feed_indexes[id(fill.feed)]] = fill.position
        segment = Segment(
            first_day,
            last_day,
            float(cash),
            float(equity),
            dict(positions),
            unfilled[bisect_left(unfilled, (first_day,)) : bisect_left(unfilled, (last_day,))],
            broker.comminfo,
            {name: getattr(broker.p, name) for name in COST_PARAMETERS},
        )
        replayed_indexes = set()
        for order, feed, day, price, position, slippage, _ in fills[
            fill_index : bisect_right(fill_days, last_day)
        ]:
            index, is_market = feed_indexes[id(feed)], order.exectype == bt.Order.Market
            if is_market and order.created.dt <= first_day and index not in replayed_indexes:
                segment.positions[index] = position
            # The broker itself closes the position in a symbol that ends.
            elif order.exectype != bt.Order.Historical or day < getattr(feed, "end_day", inf):
                terms = {"price": price, "slippage": slippage, "order_type": order.getordername()}
                segment.fills[days[days.searchsorted(day) - 1]].append((index, position, terms))
                replayed_indexes.add(index)
        for day, amount in (x for x in deposits if first_day < x[0] <= last_day):
            segment.deposits[days[days.searchsorted(day) - 1]] += amount
        for order in list_orders(finished) if finished.datetime[0] == last_day else []:
            if order.alive():
                terms = {"exectype": order.exectype, "price": order.created.price}
                segment.open_orders.append(
                    (feed_indexes[id(order.p.data)], order.executed.remsize, terms)
                )
        yield segment


class Replay(bt.Strategy):
    """Holds each segment's positions, scaled by this account's equity over that of its run.

    Market orders move to a new segment's positions. Its later fills are repeated at their prices.
    The run stops if the account becomes insolvent.
    """

    params = (("segments", ()),)

    def start(self) -> None:
        self._segments = {segment.first_day: segment for segment in self.p.segments}
        self._segment: Segment | None = None
        self._scale = 1.0
        self.broker.setcash(self.p.segments[0].initial_cash)
        self.broker.set_filler(None)  # The runs' fills are already limited by it.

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
            self.broker.setcash(self.broker.getcash() + self._scale * segment.deposits[day])
        if day in segment.fills:
            self._repeat_fills(segment.fills[day])
        for index, size, terms in segment.open_orders if day == segment.last_day else []:
            self._place_order(index, self._scale * size, **terms)

    prenext = next

    def _start_segment(self, segment: Segment) -> None:
        self._segment = segment
        self._scale = self.broker.getvalue() / segment.equity if segment.equity > 0 else 0.0
        for name, scheme in segment.schemes.items():
            self.broker.addcommissioninfo(scheme, name)
        for name, value in segment.cost_params.items():
            setattr(self.broker.p, name, value)
        for index, feed in enumerate(self.datas):
            target = self._scale * segment.positions.get(index, 0)
            if not isclose(target, self._get_expected_size(index)):
                self.order_target_size(feed, target)

    def _get_expected_size(self, feed_index: int) -> float:
        feed = self.datas[feed_index]
        return float(self.getposition(feed).size + get_pending_size(self.broker, feed))

    def _repeat_fills(self, fills: list[OrderRecord]) -> None:
        planned_positions: dict[int, float] = {}
        for index, position, terms in fills:
            target, current = self._scale * position, self._get_expected_size(index)
            change = target - planned_positions.get(index, current)
            planned_positions[index] = target
            self._place_order(
                index, change, exectype=bt.Order.Historical, target_position=target, **terms
            )

    def _place_order(self, feed_index: int, size: float, **terms: object) -> None:
        if size:
            (self.buy if size > 0 else self.sell)(self.datas[feed_index], abs(size), **terms)
