"""Price files, as they were downloaded, as DataFrames of bars."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypedDict, Unpack

import pandas as pd

from btpinball.core.columns import format_names
from btpinball.core.errors import DataError, DataWarning, issue_warning
from btpinball.core.errors import MultipleSymbolsError as MultipleSymbolsError
from btpinball.data.parsing.bars import NoPricesError
from btpinball.data.parsing.options import Options
from btpinball.data.parsing.selection import iterate_sources, read_one_symbol, read_typed_rows

type FilePath = str | os.PathLike[str]


class ReadOptions(TypedDict, total=False):
    """The keyword options that every reading function shares. See `read_prices`."""

    columns: Mapping[str, str] | None
    dayfirst: bool | None
    decimal: str | None
    symbol: str | None
    encoding: str | None
    date_format: str | None


def read_prices(
    path: FilePath,
    *,
    columns: Mapping[str, str] | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    symbol: str | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
) -> pd.DataFrame:
    """Read one symbol's bars from a CSV, XLSX or Parquet file, which may be compressed.

    Parameters
    ----------
    path
        A local file, or a directory with `symbol`.
    columns
        Headings by role, such as `{"close": "Bid"}`. The roles are date, time, open, high, low,
        close, volume and symbol. "column 5" names the fifth column, and `{"symbol": "none"}`
        reads all rows as one series.
    dayfirst
        Whether 01/02/2024 is 1 February. Needed only where no date settles it.
    decimal
        The decimal mark, "." or ",". Needed only where no number settles it.
    symbol
        The symbol or sheet to read, where there are several.
    encoding
        The text encoding. By default it is detected.
    date_format
        A `strptime` format, for times that are not recognised.

    Returns
    -------
    DataFrame
        Floats as the file has them, oldest first, indexed by `date`. The columns are those of
        open, high, low, close and volume that the file has, then its other numeric columns.

    Raises
    ------
    DataError
        If the file cannot be read, is ambiguous, or holds several symbols and `symbol` is None.
    ParameterError
        If an option is invalid.

    Examples
    --------
    >>> from btpinball.data.samples import get_sample_path
    >>> read_prices(get_sample_path("ibm")).columns.tolist()
    ['open', 'high', 'low', 'close', 'volume']
    """
    options = Options(
        columns=columns,
        dayfirst=dayfirst,
        decimal=decimal,
        symbol=symbol,
        encoding=encoding,
        date_format=date_format,
    )
    return read_one_symbol(_convert_to_path(path), options)


def read_table(
    path: FilePath, *, actual: str | None = None, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Read as `read_prices` does, with the columns of text. A file with `actual` needs no close."""
    settings = Options(actual=actual, keep_text=True, **options)
    return read_one_symbol(_convert_to_path(path), settings)


def read_symbols(path: FilePath, **options: Unpack[ReadOptions]) -> dict[str, pd.DataFrame]:
    """Read the bars of every symbol in a file or a directory.

    Parameters
    ----------
    path
        A file with a column of symbols, with columns for each symbol or with a sheet for each,
        or a directory of files. A file that names no symbol is keyed by its own name.
    **options
        The keywords of `read_prices`. They apply to every file.

    Returns
    -------
    dict of str to DataFrame
        Each symbol's bars, as `read_prices` returns them. A symbol with no prices, such as a
        failed download, is omitted with a warning.

    Raises
    ------
    DataError
        If any symbol cannot be read, or two files hold the same one.
    ParameterError
        If an option is invalid.

    Examples
    --------
    >>> from btpinball.data.samples import get_sample_path
    >>> list(read_symbols(get_sample_path("ibm").parent))
    ['goog', 'ibm']
    """
    frames, empty = {}, {}
    for symbol, result in iterate_symbols(path, **options):
        if isinstance(result, NoPricesError):
            empty[symbol] = result
        elif isinstance(result, DataError):
            raise result
        else:
            frames[symbol] = result
    if not frames:
        raise next(iter(empty.values()))
    if empty:
        issue_warning(DataWarning(f"{path}: omitted symbols with no prices: {format_names(empty)}"))
    return frames


def iterate_symbols(
    path: FilePath, **options: Unpack[ReadOptions]
) -> Iterator[tuple[str, pd.DataFrame | DataError]]:
    """Yield each symbol with its bars, or with the error that prevents reading them.

    One file is in memory at a time. An error in `path` itself, and not in one symbol, is raised.
    """
    for source in iterate_sources(_convert_to_path(path), Options(**options)):
        try:
            yield source.symbol, source.read()
        except DataError as error:
            yield source.symbol, error


def read_rows(path: FilePath, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read a file's rows in its own order and under its own headings, with typed columns."""
    return read_typed_rows(_convert_to_path(path), Options(**options))


def _convert_to_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, got {type(path).__name__}")
    return Path(os.path.expanduser(path))
