"""Price files, as they were downloaded, as DataFrames of bars."""

from collections.abc import Mapping
from typing import Unpack

import pandas as pd

from btpinball.core.read_options import Options, ReadOptions
from btpinball.core.validation import check_names
from btpinball.data.sources import (
    PricePath,
    collect_symbols,
    convert_to_path,
    find_only_source,
    iterate_sources,
    try_reading,
)


def read_prices(
    path: PricePath,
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
        Column names by role, such as `{"close": "Bid"}`. The roles are date, time, open, high,
        low, close, volume and symbol. "column 5" names the fifth column. `{"symbol": "none"}`
        reads all rows as one series, and `{"symbol": "header"}` each column as a symbol's closes.
    dayfirst
        Whether 01/02/2024 is 1 February. Needed only where every date reads both ways.
    decimal
        The decimal mark, "." or ",". Needed only where every number reads both ways.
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
    return find_only_source(convert_to_path(path), options).read()


def read_symbols(path: PricePath, **options: Unpack[ReadOptions]) -> dict[str, pd.DataFrame]:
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
    check_names("read_symbols", options, ReadOptions.__annotations__)
    sources = iterate_sources(convert_to_path(path), Options(prefers_stated_symbol=True, **options))
    return collect_symbols((source.symbol, try_reading(source.read)) for source in sources)
