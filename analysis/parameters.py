"""A strategy's parameters, and grids of their values."""

import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from math import prod

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.analysis.metrics import METRIC_NAMES
from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.validation import check_names
from btpinball.engine.adapter.introspection import get_parameter_defaults

type Params = Mapping[str, object]
type GridValues = Params | Sequence[Params]

MAX_POINT_COUNT = 1_000_000
FOLD_COLUMNS = ("train_start", "train_end", "test_start", "test_end")
RESULT_COLUMNS = ("unfilled_count", "insolvent", "error", "objective", "selection_p")
RESERVED_COLUMNS = {*METRIC_NAMES, *FOLD_COLUMNS, *RESULT_COLUMNS}


def _list_arguments(strategy: type[bt.Strategy]) -> list[inspect.Parameter]:
    if not (isinstance(strategy, type) and issubclass(strategy, bt.Strategy)):
        raise TypeError(f"strategy must be a subclass of bt.Strategy, got {strategy!r}")
    return list(inspect.signature(strategy.__init__).parameters.values())[1:]


def get_strategy_defaults(strategy: type[bt.Strategy]) -> dict[str, object]:
    """Return the defaults of a strategy's `params`, and of the keywords of its `__init__`."""
    arguments = _list_arguments(strategy)
    keywords = [x for x in arguments if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    return get_parameter_defaults(strategy) | {x.name: x.default for x in keywords}


def check_parameter_names(strategy: type[bt.Strategy], names: Collection[str]) -> None:
    """Reject a name that `strategy` does not take. Its own `**kwargs` take any name."""
    # backtrader's `__init__` ignores its keywords, and `**unknown` takes them only to reject them.
    has_kwargs = any(
        x.kind == x.VAR_KEYWORD and x.name != "unknown" for x in _list_arguments(strategy)
    )
    if not has_kwargs or strategy.__init__ is bt.Strategy.__init__:
        check_names(strategy.__name__, names, get_strategy_defaults(strategy))


def check_params(strategy: type[bt.Strategy], params: Params | None) -> dict[str, object]:
    """Validate the `params` argument, and return it as a dictionary."""
    if not isinstance(params := {} if params is None else params, Mapping):
        raise TypeError(f"params must map names to values, got {params!r}")
    check_parameter_names(strategy, params)
    return dict(params)


class Grid:
    """The points of a sweep: a list of them, or every combination of the parameters' values.

    Attributes
    ----------
    names, columns : the parameters that vary, and their columns in a table of results.
    fixed_params : the parameters that every point shares.
    """

    def __init__(
        self,
        strategy: type[bt.Strategy],
        grid: GridValues,
        params: Params | None,
        reserved_columns: Iterable[str] = (),
    ) -> None:
        self.fixed_params = check_params(strategy, params)
        self._values: list[list[object]] = []
        self._points: Sequence[Params] = []
        if isinstance(grid, Mapping):
            self.names = list(grid)
            self._values = [_list_values(name, values) for name, values in grid.items()]
            self.point_count = prod(map(len, self._values))
        elif isinstance(grid, Sequence) and all(isinstance(x, Mapping) for x in grid):
            self.names = list(dict.fromkeys(name for point in grid for name in point))
            self._points, self.point_count = grid, len(grid)
        else:
            raise TypeError(
                f"grid must map parameter names to lists of values, or list points, got {grid!r}"
            )
        check_parameter_names(strategy, self.names)
        if not self.names:
            raise ParameterError(t"{Parameter('grid')} is empty: give a parameter's values")
        for name in self.fixed_params.keys() & self.names:
            raise ParameterError(t"{name} is in both {Parameter('grid')} and {Parameter('params')}")
        if self.point_count > MAX_POINT_COUNT:
            raise ParameterError(
                t"{Parameter('grid')} has {self.point_count:,} points, "
                t"and the limit is {MAX_POINT_COUNT:,}"
            )
        self.columns = _name_columns(self.names, {*RESERVED_COLUMNS, *reserved_columns})
        defaults = get_strategy_defaults(strategy)
        self._defaults = {name: defaults[name] for name in self.names if name in defaults}

    def get_point(self, index: int) -> dict[str, object]:
        """Return the values of `names`. In a mapping, the last parameter varies fastest."""
        if self._points:
            point = self._defaults | dict(self._points[index])
            return {name: _convert_scalar(point[name]) for name in self.names if name in point}
        positions = np.unravel_index(index, [len(values) for values in self._values])
        items = zip(self.names, self._values, positions, strict=True)
        return {name: values[position] for name, values, position in items}

    def get_params(self, index: int) -> dict[str, object]:
        """Return a point with the fixed parameters."""
        return self.fixed_params | self.get_point(index)

    def describe_point(self, index: int) -> str:
        items = self.get_point(index).items()
        return ", ".join(f"{name}={getattr(x, '__name__', None) or repr(x)}" for name, x in items)

    def tabulate_points(self, indexes: Iterable[int]) -> pd.DataFrame:
        points, table = [self.get_point(index) for index in indexes], {}
        for name, column in zip(self.names, self.columns, strict=True):
            values = [point.get(name) for point in points]
            # In a column of mixed types, pandas would turn an integer into a float, or None to NaN.
            table[column] = pd.Series(
                values, dtype=object if len({*map(type, values)}) > 1 else None
            )
        return pd.DataFrame(table)


def _name_columns(names: list[str], reserved_columns: set[str]) -> list[str]:
    """Return each parameter's column, prefixed with "param_" until it is distinct."""
    columns = []
    for name in names:
        column = name
        while column in reserved_columns or (column != name and column in names):
            column = f"param_{column}"
        columns.append(column)
    return columns


def _convert_scalar(value: object) -> object:
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _list_values(name: str, values: object) -> list[object]:
    if isinstance(values, str | type) or not isinstance(values, Iterable):
        return [_convert_scalar(values)]
    items = sorted(values, key=str) if isinstance(values, Set) else values
    if not (listed := list(map(_convert_scalar, items))):
        raise ParameterError(t"{Parameter('grid')} has no value for {name}")
    return listed
