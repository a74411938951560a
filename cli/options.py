"""The options that several commands share, and the groups in which a command declares them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any

from typer import Option

from btpinball.core.errors import ParameterError

Actual = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of outcomes.", show_default="close")
]
Start = Annotated[
    str | None, Option("--from", metavar="DATE", help="The first year, month, day or time.")
]
End = Annotated[
    str | None, Option("--to", metavar="DATE", help="The last year, month, day or time.")
]
Relative = Annotated[bool, Option("--relative", help="Divide each loss by the previous actual.")]


@dataclass(frozen=True, kw_only=True)
class ReaderOptions:
    """How a command reads its files."""

    symbol: Annotated[str | None, Option(help="One symbol of a file that has several.")] = None
    adjust: Annotated[bool, Option(help="Apply the file's splits and dividends.")] = True
    price_columns: Annotated[
        str | None,
        Option(metavar="NAME,...", help="The further columns to adjust as prices, or none."),
    ] = None
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="FIELD=NAME",
            help="The column of the date, time, open, high, low, close, volume or symbol.",
        ),
    ] = None
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")
    ] = None
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="A strptime format, such as '%d.%m.%Y %H:%M'.")
    ] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(help="The text encoding, such as cp1250.")] = None

    def build_keywords(self) -> dict[str, Any]:
        """Return the keyword arguments that every function that loads prices takes."""
        columns = parse_assignments("--column", "FIELD=NAME", self.columns) or None
        return vars(self) | {"columns": columns, "price_columns": _split_names(self.price_columns)}


def _split_names(text: str | None) -> list[str] | None:
    if text is None:
        return None
    return [] if text in ("", "none") else [name.strip() for name in text.split(",")]


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each dataclass parameter replaced by that class's fields."""
    groups: dict[str, Callable[..., object]] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[parameter.name] = group
            parameters += inspect.signature(group).parameters.values()
        else:
            parameters.append(parameter)

    def run_command(**arguments: object) -> None:
        for name, group in groups.items():
            fields = inspect.signature(group).parameters
            arguments[name] = group(**{field: arguments.pop(field) for field in fields})
        command(**arguments)

    run_command.__doc__ = command.__doc__
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {x.name: x.annotation for x in parameters}
    return run_command


def parse_assignments(option: str, form: str, texts: list[str] | None) -> dict[str, str]:
    mapping = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise ParameterError(f"{option} takes {form}, got {text!r}")
        if name in mapping:
            raise ParameterError(f"{name} is given twice: keep one")
        mapping[name] = value
    return mapping
