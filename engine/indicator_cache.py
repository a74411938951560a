"""The values of backtrader's own indicators, kept from one run for the next.

An indicator is reused only if everything that it refers to is known and unchanged. A user's
indicator may keep state, so it is always computed, although the stock ones inside it are reused.
"""

from array import array
from collections import OrderedDict
from collections.abc import Hashable
from functools import partial
from hashlib import sha256
from types import BuiltinFunctionType, FunctionType

import backtrader as bt
from backtrader.linebuffer import PseudoArray

from btpinball.engine.feed.aliases import Indicator, Line, Strategy
from btpinball.engine.feed.sources import iterate_indicators

MAX_BYTE_COUNT = 64 * 2**20
PURE_MODULES = {"backtrader", "builtins", "math", "_operator"}
SCALAR_TYPES = (bool, int, float, str, type(None))
# These attributes hold outputs, chart settings, methods, or other names for `datas` and `params`.
IGNORED_PREFIXES = ("data_", "line", "plot", *(f"data{digit}" for digit in range(10)))
IGNORED_NAMES = {
    *("array", "bindings", "data", "ddatas", "dnames", "l", "p", "params", "_lineiterators"),
    *("_owner", "_once", "once", "forward"),
}


class _UnknownValueError(Exception):
    """An indicator refers to something that a key cannot identify."""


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
            if isinstance(indicator, bt.Indicator) and _is_stock(type(indicator)):
                indicator._once = partial(self._compute_lines, indicator)
            else:
                self.attach_indicators(indicator)

    def _compute_lines(self, indicator: Indicator) -> None:
        nodes = [indicator, *iterate_indicators(indicator)]
        lines = [line for node in nodes for line in node.lines]
        try:
            key = _create_key(nodes, lines)
        except _UnknownValueError:
            type(indicator)._once(indicator)
            return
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


def _create_key(nodes: list[Indicator | Line], own_lines: list[Line]) -> Hashable:
    """Describe all that a tree of indicators reads: classes, parameters, constants and inputs."""
    # A line of the tree is its position. Any other is its values, which user code may have set.
    line_keys: dict[int, Hashable] = {id(line): index for index, line in enumerate(own_lines)}

    def describe_value(value: object) -> Hashable:
        if isinstance(value, bt.LineBuffer):
            if id(value) not in line_keys:
                line_keys[id(value)] = sha256(value.array).digest(), value._idx
            return line_keys[id(value)]
        if type(value) in SCALAR_TYPES:
            return repr(value)
        if isinstance(value, bt.LineSeries):
            return tuple(map(describe_value, value.lines))
        if isinstance(value, list | tuple):
            return tuple(map(describe_value, value))
        if isinstance(value, PseudoArray):  # backtrader's line for a number.
            return PseudoArray, describe_value(value.wrapped)
        if isinstance(value, type | BuiltinFunctionType | FunctionType) and _is_stock(value):
            return value
        raise _UnknownValueError

    return tuple(
        describe_value([type(node), *node.params._getvalues(), *_list_attributes(node)])
        for node in nodes
    )


def _list_attributes(node: Indicator | Line) -> list[object]:
    attributes = vars(node).items()
    return [
        x
        for name, x in attributes
        if name not in IGNORED_NAMES and not name.startswith(IGNORED_PREFIXES)
    ]


def _is_stock(function: object) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] in PURE_MODULES
