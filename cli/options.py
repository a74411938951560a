"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

from typer import Argument, Option

from btpinball.core.errors import ParameterError

File = Annotated[
    Path | None,
    Argument(help="A price file, or a sample's name: goog or ibm.", show_default="goog"),
]
Actual = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of outcomes.", show_default="close")
]
Start = Annotated[
    str | None, Option("--from", metavar="DATE", help="The first year, month, day or time.")
]
End = Annotated[
    str | None, Option("--to", metavar="DATE", help="The last year, month, day or time.")
]
Out = Annotated[Path | None, Option(help="Where to write the chart: .html, .png, .svg or .pdf.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of the text.")]
Export = Annotated[
    Path | None, Option(metavar="DIRECTORY", help="Write the result's tables there as CSV files.")
]
Force = Annotated[bool, Option("--force", help="Replace a CSV file that btpinball did not write.")]

Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="FIELD=NAME",
        help="The heading of the date, time, open, high, low, close, volume or symbol.",
    ),
]
DayFirst = Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")]
Symbol = Annotated[str | None, Option(help="One symbol of a file that has several.")]
Encoding = Annotated[str | None, Option(help="The text encoding, such as cp1250.")]
DateFormat = Annotated[
    str | None,
    Option(metavar="FORMAT", help="A strptime format, such as '%d.%m.%Y %H:%M'."),
]
Adjust = Annotated[bool, Option(help="Scale prices by Adj Close, where there is one.")]


class ReaderKeywords(TypedDict):
    """The keyword arguments that all of the reader's functions take."""

    columns: dict[str, str] | None
    dayfirst: bool | None
    decimal: str | None
    encoding: str | None
    date_format: str | None


@dataclass(frozen=True)
class ReaderOptions:
    """How a command reads its files."""

    keywords: ReaderKeywords
    symbol: str | None
    adjust: bool


def _parse_reader_options(
    *,
    symbol: Symbol = None,
    adjust: Adjust = True,
    columns: Columns = None,
    dayfirst: DayFirst = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> ReaderOptions:
    keywords = ReaderKeywords(
        columns=parse_assignments("--column", "FIELD=NAME", columns) or None,
        dayfirst=dayfirst,
        decimal=decimal,
        encoding=encoding,
        date_format=date_format,
    )
    return ReaderOptions(keywords, symbol, adjust)


def add_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's keyword `reader: ReaderOptions` with the flags that it is made from."""
    shared = inspect.signature(_parse_reader_options).parameters
    own = [x for x in inspect.signature(command).parameters.values() if x.name != "reader"]

    def run_command(**arguments: object) -> None:
        parse: Callable[..., ReaderOptions] = _parse_reader_options
        command(reader=parse(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [*own, *shared.values()]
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
