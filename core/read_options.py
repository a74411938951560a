"""The options that state what a file or a frame leaves ambiguous."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

import numpy as np
import pandas as pd

from btpinball.core.columns import BAR_COLUMNS
from btpinball.core.errors import Parameter, ParameterError

ROLES = ("date", "time", *BAR_COLUMNS, "symbol")
# The values of `columns["symbol"]` that name no column.
NO_SYMBOLS = "none"
HEADER_SYMBOLS = "header"


class ReadOptions(TypedDict, total=False):
    """The keyword options that every reading function shares. See `read_prices`."""

    columns: Mapping[str, str] | None
    dayfirst: bool | None
    decimal: str | None
    symbol: str | None
    encoding: str | None
    date_format: str | None


@dataclass(kw_only=True, eq=False)
class Options:
    """Validated `ReadOptions`, and what the caller needs beyond prices.

    Attributes
    ----------
    actual : the column that replaces a missing close.
    keep_text : whether the bars keep the columns of text.
    prefers_stated_symbol : whether a file's only symbol keeps its stated name, not the file's.
    column_names : `columns`, without a symbol that is `NO_SYMBOLS` or `HEADER_SYMBOLS`.
    symbol_layout : `NO_SYMBOLS`, `HEADER_SYMBOLS`, or None to go by the column names.
    """

    columns: Mapping[str, str] | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    symbol: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    actual: str | None = None
    keep_text: bool = False
    prefers_stated_symbol: bool = False

    def __post_init__(self) -> None:
        self._check_types()
        if self.actual and self.actual.strip().lower() == "close":  # the role, under any name
            self.actual = None
        self.column_names = {
            str(role).strip().lower(): name for role, name in (self.columns or {}).items()
        }
        is_layout = self.column_names.get("symbol") in (NO_SYMBOLS, HEADER_SYMBOLS)
        self.symbol_layout = self.column_names.pop("symbol") if is_layout else None
        for role in self.column_names.keys() - ROLES:
            raise ParameterError(
                t"{Parameter('columns')} has no role {role!r}: choose from {', '.join(ROLES)}"
            )
        if self.decimal not in (None, ".", ","):
            raise ParameterError(t"{Parameter('decimal')} must be '.' or ',', got {self.decimal!r}")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ParameterError(
                t"{Parameter('encoding')} must name a text encoding such as 'cp1252', "
                t"got {self.encoding!r}"
            ) from None
        if self.date_format is not None and not _is_date_format(self.date_format):
            raise ParameterError(
                t"{Parameter('date_format')} must be a strptime format with a year, such as "
                t"'%d/%m/%Y', got {self.date_format!r}"
            )

    def _check_types(self) -> None:
        columns = {} if self.columns is None else self.columns
        if not (isinstance(columns, Mapping) and all(isinstance(x, str) for x in columns.values())):
            raise TypeError(
                f"columns must map roles to names, as in {{'close': 'Last'}}, got {columns!r}"
            )
        if not isinstance(self.dayfirst, bool | np.bool_ | None):
            raise TypeError(f"dayfirst must be True or False, got {self.dayfirst!r}")
        for name in ("decimal", "symbol", "encoding", "date_format", "actual"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a string, got {value!r}")

    def get_expected_names(self) -> list[str]:
        """Return the names that the user expects in the header."""
        return [*self.column_names.values(), *filter(None, [self.actual, self.symbol])]


DEFAULT_OPTIONS = Options()


def lacks_weekday(date_format: str) -> bool:
    """Return whether `date_format` has a week number and no weekday, which then is Monday."""
    return bool(re.search("%[UVW]", date_format)) and not re.search("%[aAuw]", date_format)


def _is_date_format(date_format: str) -> bool:
    """Return whether pandas accepts `date_format`, and the format keeps the year."""
    date_format += " %u" * lacks_weekday(date_format)
    example = datetime(2001, 1, 1).astimezone().strftime(date_format.replace("%Z", "UTC"))
    try:
        return pd.to_datetime(example, format=date_format).year == 2001
    except ValueError, re.PatternError:
        return False


def suggest_column(role: str) -> Parameter:
    """Return the parameter that names the column for `role`, for a message."""
    return Parameter("columns", {role: ...})
