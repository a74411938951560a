"""The values of backtrader's own indicators, kept from one run for the next.

They depend only on the indicator's class, parameters and inputs. A user's indicator may keep state,
so it is always computed, although the stock indicators inside it are reused.
"""

from array import array
from collections import OrderedDict
from collections.abc import Hashable
from functools import partial

import backtrader as bt

from btpinball.engine.feed.aliases import Indicator, Line, Strategy
from btpinball.engine.feed.sources import iterate_indicators

MAX_BYTE_COUNT = 64 * 2**20
PURE_MODULE_PREFIXES = ("backtrader.", "builtins", "math", "_operator")


class IndicatorCache:
    """Keeps the most recently used values, up to `MAX_BYTE_COUNT`."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, list[bytes]] = OrderedDict()
        self._byte_count = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A worker fills its own cache."""
        return IndicatorCache, ()

    def attach_indicators(self, owner: Strategy | Indicator) -> None:
        """Make the pure indicators under `owner` use the cache when they run in `runonce` mode."""
        for indicator in owner.getindicators():
            nodes = [indicator, *iterate_indicators(indicator)]
            if isinstance(indicator, bt.Indicator) and all(map(_is_pure, nodes)):
                indicator._once = partial(self._compute_lines, indicator, nodes)
            else:
                self.attach_indicators(indicator)

    def _compute_lines(self, indicator: Indicator, nodes: list[Indicator | Line]) -> None:
        # Inputs are compared by their values, since a user's code may have produced them.
        inputs = [hash(line.array.tobytes()) for data in indicator.datas for line in data.lines]
        key = *inputs, *((type(x), x._minperiod, *_list_params(x)) for x in nodes)
        lines = [line for node in nodes for line in node.lines]
        if (entry := self._entries.get(key)) is None:
            type(indicator)._once(indicator)
            self._add_entry(key, [line.array.tobytes() for line in lines])
            return
        self._entries.move_to_end(key)
        for line, content in zip(lines, entry, strict=True):
            line.array = array("d", content)
            line.home()
        for line in indicator.lines:  # The user's indicator that holds this one may be bound to it.
            line.oncebinding()

    def _add_entry(self, key: Hashable, entry: list[bytes]) -> None:
        self._entries[key] = entry
        self._byte_count += sum(map(len, entry))
        while self._byte_count > MAX_BYTE_COUNT:
            self._byte_count -= sum(map(len, self._entries.popitem(last=False)[1]))


def _list_params(node: Indicator | Line) -> list[object]:
    return list(node.params._getvalues())


def _is_pure(node: Indicator | Line) -> bool:
    """Return whether `node` runs only backtrader's code, and reads only its inputs."""
    return all(
        isinstance(value, int | float | str | None)
        or (callable(value) and not isinstance(value, bt.LineRoot) and _is_stock(value))
        for value in [type(node), *_list_params(node)]
    )


def _is_stock(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith(PURE_MODULE_PREFIXES)
