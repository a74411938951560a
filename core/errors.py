"""The exception and warning classes, and messages whose parameter names a caller can reformat."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from string.templatelib import Template, convert

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Parameter:
    """A Python parameter in a message. The command line renders it as its flag.

    >>> print(Parameter("cash"), Parameter("symbol", ...), Parameter("dayfirst", True))
    cash symbol= dayfirst=True
    """

    name: str
    value: object = None  # None gives the bare name, and ... stands for a value of the user's

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        value = "" if self.value is ... else repr(self.value).replace("Ellipsis", "...")
        return f"{self.name}={value}"


class Message:
    """Text, joined from strings and t-strings, that keeps each interpolated `Parameter`.

    >>> message = Message(t"{Parameter('cash')} must be above zero, ", f"got {-1}")
    >>> print(message.render(lambda parameter: f"--{parameter.name}"))
    --cash must be above zero, got -1
    """

    def __init__(self, *fragments: Fragment) -> None:
        self.parts = tuple(part for fragment in fragments for part in _flatten_fragment(fragment))

    def render(self, format_parameter: Callable[[Parameter], str] = str) -> str:
        return "".join(x if isinstance(x, str) else format_parameter(x) for x in self.parts)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return repr(self.render())


type Fragment = str | Template | Parameter | Message


def _flatten_fragment(fragment: Fragment) -> Iterator[str | Parameter]:
    if isinstance(fragment, Message):
        yield from fragment.parts
    elif isinstance(fragment, Template):
        for item in fragment:
            if isinstance(item, str):
                yield item
            elif isinstance(item.value, Template | Parameter | Message):
                yield from _flatten_fragment(item.value)
            else:
                yield format(convert(item.value, item.conversion), item.format_spec)
    else:
        yield fragment


class _MessageException(Exception):
    def __init__(self, *fragments: Fragment) -> None:
        self.message = Message(*fragments)
        super().__init__(str(self.message))


class BtpinballError(_MessageException, ValueError):
    """The base of every error that the user's arguments, data or files cause."""


class ParameterError(BtpinballError):
    """An argument has the right type and an invalid value."""


class UnknownParameterError(ParameterError, TypeError):
    """A keyword is not a parameter. It is also a `TypeError`, as in any Python call."""


class DataError(BtpinballError):
    """Bars or forecasts are too short, out of order, ambiguous or otherwise unusable."""


class FileFormatError(DataError):
    """A file cannot be opened or parsed, or exceeds a limit."""


class NoPricesError(FileFormatError):
    """A symbol has no close in any row."""


class TimeOrderError(DataError):
    """The rows of an input are not in ascending time order."""


class MultipleSeriesError(DataError):
    """An input that must be one series has several symbols, or repeats a time."""


class OutputError(BtpinballError):
    """An output path cannot be written, or holds a file that must not be replaced."""


class BtpinballWarning(_MessageException, UserWarning):
    """The base of every warning that the package issues."""


class DataWarning(BtpinballWarning):
    """Rows were dropped, values were missing, or prices look unadjusted."""


class OrderWarning(BtpinballWarning):
    """An order was not placed or not filled, or the account is insolvent."""


class FailedPointWarning(BtpinballWarning):
    """A point of a parameter grid raised an exception, or ended its worker."""


def issue_warning(warning: BtpinballWarning) -> None:
    """Issue `warning` against the first stack frame outside this package."""
    warnings.warn(warning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
