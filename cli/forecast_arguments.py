"""The COLUMN=QUANTILE arguments of `btpinball score`, as the mappings that the library takes."""

import re
from functools import partial
from typing import NamedTuple

from btpinball.core.errors import ParameterError

COLUMN_FORM = "COLUMN=QUANTILE"

type Models = dict[str, dict[float, str]]


class _ColumnArgument(NamedTuple):
    column: str
    quantile: float
    model: str  # Empty if the argument names no model.


def _parse_column_argument(option: str, text: str) -> _ColumnArgument:
    column, _, suffix = text.rpartition("=")
    number, _, model = suffix.partition(":")
    try:
        return _ColumnArgument(column, float(number if column else ""), model)
    except ValueError:
        message = f"{option} takes {COLUMN_FORM}, as in q05=0.05, got {text!r}"
        raise ParameterError(message) from None


def _add_column(option: str, columns: dict[float, str], argument: _ColumnArgument) -> None:
    if argument.quantile in columns:
        raise ParameterError(f"{option} has quantile {argument.quantile:g} twice for one model")
    columns[argument.quantile] = argument.column


def parse_forecasts(texts: list[str]) -> Models:
    """Group columns into models. Without a name, a repeated quantile goes to the next model."""
    named: Models = {}
    unnamed: list[dict[float, str]] = []
    for argument in map(partial(_parse_column_argument, "--forecast"), texts):
        if argument.model:
            columns = named.setdefault(argument.model, {})
        elif not (columns := next((x for x in unnamed if argument.quantile not in x), {})):
            unnamed.append(columns)
        _add_column("--forecast", columns, argument)
    for columns in unnamed:
        names = list(dict.fromkeys(columns.values()))
        # garch_q01 and garch_q05 give garch.
        prefixes = {re.sub(r"[-_ ][^-_ ]*$", "", name) for name in names} if names[1:] else {*names}
        name = prefixes.pop() if len(prefixes) == 1 else ""
        name = "/".join(names) if not name or name in named else name
        if named.setdefault(name, columns) is not columns:
            raise ParameterError(f"--forecast has {name} twice: keep one")
    return named


def parse_shortfalls(texts: list[str], models: Models) -> Models:
    """Without a name, a column goes to the next model that has its quantile."""
    shortfalls: Models = {}
    for argument in map(partial(_parse_column_argument, "--shortfall"), texts):
        candidates = (
            model
            for model, columns in models.items()
            if argument.quantile in columns and argument.quantile not in shortfalls.get(model, {})
        )
        model = argument.model or next(candidates, argument.column)
        _add_column("--shortfall", shortfalls.setdefault(model, {}), argument)
    return shortfalls


def parse_baseline(texts: list[str]) -> dict[float, str] | str | None:
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    columns: dict[float, str] = {}
    for text in texts:
        _add_column("--baseline", columns, _parse_column_argument("--baseline", text))
    return columns or None
