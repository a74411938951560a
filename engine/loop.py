"""A faster equivalent of `bt.Cerebro._runonce`.

It sets the lines' indexes directly, and calls the strategy's hooks only where they do something.
"""

import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any

import backtrader as bt
from backtrader.lineseries import LineSeries

from btpinball.engine.adapter.study import Study
from btpinball.engine.broker import BackBroker, calls_user_code
from btpinball.engine.equity_recorder import PROGRESS_INTERVAL_BARS, Recorder
from btpinball.engine.execution import MonitoredStrategy
from btpinball.engine.feed import PriceFeed
from btpinball.engine.feed.aliases import Feed, Indicator, Line, Strategy
from btpinball.engine.feed.coordination import Coordinator
from btpinball.engine.feed.indicator_guard import advance_indicators, iterate_readable_indicators
from btpinball.engine.garbage import collect_garbage_rarely
from btpinball.engine.line_arithmetic import compute_indicators
from btpinball.engine.orders import add_notification
from btpinball.engine.stepping import iterate_days
from btpinball.engine.ticks import read_ticks_on_demand
from btpinball.engine.valuation import AccountLog


def _inherits_methods(instance: object, names: str, *bases: type) -> bool:
    """Return whether each of the space-separated method `names` is that of one of `bases`."""
    return all(
        any(getattr(getattr(instance, name), "__func__", None) is getattr(x, name) for x in bases)
        for name in names.split()
    )


def _find_coordinator(cerebro: Any) -> Coordinator | None:
    return next((feed.coordinator for feed in cerebro.datas if isinstance(feed, PriceFeed)), None)


def is_supported(cerebro: Any, strategies: list[Strategy]) -> bool:
    """Return whether `run_loop` gives exactly what the stock loop would."""
    strategy = strategies[0]
    return (
        len(strategies) == 1
        and not (cerebro._timers or cerebro._timerscheat or cerebro.runwriters)
        and not (cerebro.p.cheat_on_open or cerebro.p.quicknotify or cerebro._event_stop)
        and isinstance(cerebro.broker, BackBroker)
        and strategy.broker is cerebro.broker
        and strategy.lines.fullsize() == 1
        and _inherits_methods(cerebro, "_brokernotify _check_timers _next_writers", bt.Cerebro)
        and _inherits_methods(strategy, "_oncepost _getminperstatus forward clear", bt.Strategy)
        and _inherits_methods(strategy, "_addnotification _next_analyzers", bt.Strategy)
        and _inherits_methods(strategy, "_next_observers", bt.Strategy)
        and not ((coordinator := _find_coordinator(cerebro)) and coordinator.timeframe_checks)
        and len(set(map(id, cerebro.datas))) == len(cerebro.datas)
        and all(
            _inherits_methods(feed, "advance advance_peek _tick_fill", bt.DataBase, PriceFeed)
            for feed in cerebro.datas
        )
    )


def _group_lines(
    feeds: list[Feed], indicators: list[Indicator]
) -> tuple[list[list[Line]], list[Indicator]]:
    """List the indicator lines that advance with each feed, and the other indicators."""
    groups: list[list[Line]] = [[] for _ in feeds]
    groups_by_line = {
        id(x): group for feed, group in zip(feeds, groups, strict=True) for x in feed.lines
    }
    other_indicators = []
    for indicator in indicators:
        group = groups_by_line.get(id(indicator._clock.lines[0]))
        if group is not None and _inherits_methods(
            indicator, "advance", bt.Indicator, bt.LineBuffer, Study
        ):
            group.extend(indicator.lines)
            groups_by_line.update((id(line), group) for line in indicator.lines)
        else:
            other_indicators.append(indicator)
    return groups, other_indicators


def _bind_lines(series: LineSeries) -> None:
    """Store named lines as attributes, which are found sooner than through `__getattr__`."""
    for name in series.getlinealiases():
        if not hasattr(type(series), name) and name not in vars(series):
            setattr(series, name, getattr(series.lines, name))


def _has_listeners(strategy: Strategy) -> bool:
    """Return whether anything but the recorder receives the account's value on each bar."""
    return bool(
        len(strategy.analyzers)
        or strategy.getobservers()
        or len(strategy._slave_analyzers) > 1
        or not _inherits_methods(strategy, "_notify notify_fund", bt.Strategy)
        or not _inherits_methods(strategy, "notify_cashvalue", bt.Strategy, MonitoredStrategy)
    )


@collect_garbage_rarely()
def run_loop(cerebro: Any, strategy: Strategy, recorder: Recorder) -> None:
    """Run a strategy for which `is_supported` holds, on preloaded feeds."""
    compute_indicators(strategy)
    strategy.reset()
    feeds, cerebro.broker.can_idle = cerebro.datas, True
    cerebro.broker.coordinator = coordinator = _find_coordinator(cerebro)
    indicators = strategy.getindicators()
    if coordinator is not None:
        coordinator.begin_run()
        indicators = list(iterate_readable_indicators(strategy))
    groups, other_indicators = _group_lines(feeds, indicators)
    for series in chain(feeds, strategy.getindicators_lines()):
        _bind_lines(series)
    if calls_user_code(cerebro.broker):  # The indicators must advance after the broker has run.
        groups = [[] for _ in feeds]
    days = iterate_days(feeds, groups)
    with read_ticks_on_demand(feeds):
        if calls_user_code(cerebro.broker) or _has_listeners(strategy):
            _run_all_hooks(cerebro, strategy, days)
        else:
            days = _advance_indicators(days, other_indicators) if other_indicators else days
            _run_strategy_hooks(cerebro, strategy, recorder, days)


def _advance_indicators(days: Iterator[float], indicators: list[Indicator]) -> Iterator[float]:
    for day in days:
        advance_indicators(indicators)
        yield day


def _run_all_hooks(cerebro: Any, strategy: Strategy, days: Iterator[float]) -> None:
    """Run the stock broker's and the strategy's part of each bar."""
    for day in days:
        cerebro._brokernotify()
        strategy._oncepost(day)
        if cerebro._event_stop:
            break


def _run_strategy_hooks(
    cerebro: Any, strategy: Strategy, recorder: Recorder, days: Iterator[float]
) -> None:
    """Do the same with no listener, and call the broker only on bars on which it has work."""
    broker, clock, progress = cerebro.broker, strategy.lines.datetime, recorder.p.progress
    is_monitored = isinstance(strategy, MonitoredStrategy)
    broker.is_observed = not _inherits_methods(
        strategy, "notify_order", bt.Strategy, MonitoredStrategy
    )
    has_order_hooks = not _inherits_methods(strategy, "notify_order notify_trade", bt.Strategy)
    log = AccountLog(broker, cerebro.datas, needs_solvency=is_monitored)
    progress_index = PROGRESS_INTERVAL_BARS if progress else sys.maxsize
    index, status, has_orders = 0, 1, False
    for day in days:
        state = broker.deferred_state
        if state is None or not broker.is_idle or state != broker.get_state():
            log.process_bar(index)
            has_orders = bool(broker.notifs)
            while broker.notifs:
                add_notification(strategy, broker.notifs.popleft())
        clock.array.append(day)
        clock._idx = index
        clock.lencount = index = index + 1
        if has_orders and has_order_hooks:
            _notify_orders(strategy)
        if is_monitored and broker.deferred_state is None:
            strategy.notify_cashvalue(broker.cash, broker.getvalue())
        if index >= progress_index:
            progress(index)
            progress_index = index + PROGRESS_INTERVAL_BARS
        if status >= 0:
            recorder.update_warmup(day)
            status = strategy._getminperstatus()
        if status < 0:
            strategy.next()
        elif status == 0:
            strategy.nextstart()
        else:
            strategy.prenext()
        if has_orders:
            strategy.clear()
            has_orders = False
        if cerebro._event_stop:
            break
    recorder.days, recorder.values = clock.array, log.compute_values(index)


def _notify_orders(strategy: Strategy) -> None:
    """Run the part of `bt.Strategy._notify` that remains with no analyzer."""
    for order in strategy._orderspending:
        if order.exectype != bt.Order.Historical or order.histnotify:
            strategy.notify_order(order)
    for trade in strategy._tradespending:
        strategy.notify_trade(trade)
