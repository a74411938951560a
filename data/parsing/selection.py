"""The choice of a symbol among those in a file or a directory."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from btpinball.core.columns import format_names, match_name, match_roles
from btpinball.core.errors import (
    DataError,
    FileFormatError,
    MultipleSymbolsError,
    Parameter,
    ParameterError,
)
from btpinball.data.parsing.files import list_files, remove_suffixes
from btpinball.data.parsing.loading import find_tables
from btpinball.data.parsing.options import Options
from btpinball.data.parsing.pipeline import Source, find_sources, prefix_errors, run_builder
from btpinball.data.parsing.rows import build_rows


def read_one_symbol(path: Path, options: Options) -> pd.DataFrame:
    # Only the first source is kept, so that a directory's files do not stay in memory.
    sources = iterate_sources(path, options)
    first = next(sources)
    choose_symbol(path, [first.symbol, *(x.symbol for x in sources)], None, first.override)
    return first.read()


def choose_symbol(
    path: Path, symbols: Sequence[str], requested: str | None, override: Parameter | None = None
) -> str:
    """Return the one of `symbols` that is `requested`, or else the only one."""
    matches = symbols if requested is None else match_name(requested, symbols)
    if len(matches) == 1:
        return matches[0]
    if requested is not None:
        choices = f"choose from {format_names(symbols)}, or " if symbols else ""
        raise ParameterError(
            t"{path} has no symbol {requested!r}: {choices}omit {Parameter('symbol')}"
        )
    error = MultipleSymbolsError(
        t"{path} holds {len(symbols):,} symbols ({format_names(symbols)}): choose one with "
        t"{Parameter('symbol', ...)}",
        t", or pass {override} if those are not symbols" if override else "",
    )
    error.symbols = symbols
    raise error


def iterate_sources(path: Path, options: Options) -> Iterator[Source]:
    """Yield the source of each symbol, or only that of `options.symbol`."""
    is_directory = os.path.isdir(path)
    sources = iterate_directory(path, options) if is_directory else find_sources(path, options)
    if options.symbol is None:
        yield from sources
        return
    symbols, matches = [], {}
    for source in sources:
        symbols.append(source.symbol)
        if match_name(options.symbol, [source.symbol]):
            matches[source.symbol] = source
    yield matches[choose_symbol(path, symbols, options.symbol)]


def iterate_directory(directory: Path, options: Options) -> Iterator[Source]:
    with prefix_errors(directory):
        if not (files := list_files(directory)):
            raise FileFormatError("the directory has no CSV, XLSX or Parquet files")
    named = [x for x in files if match_name(options.symbol or "", [remove_suffixes(x)])]
    origins: dict[str, Path] = {}
    for file in named or files:
        try:
            sources = find_sources(file, options)
        except DataError as error:
            sources = [Source("", partial(raise_error, error))]
        for source in sources:
            symbol = source.symbol if len(sources) > 1 else remove_suffixes(file)
            if (origin := origins.setdefault(symbol, file)) == file:
                yield Source(symbol, source.read)
                continue
            repeat = FileFormatError(f"{file}: {symbol!r} is also in {origin.name}: keep one")
            if options.symbol:
                raise repeat
            yield Source(f"{symbol} ({file.name})", partial(raise_error, repeat))


def raise_error(error: DataError) -> pd.DataFrame:
    raise error


def read_typed_rows(path: Path, options: Options) -> pd.DataFrame:
    """Return the rows of a table, or only those of the sheet or symbol `options.symbol`."""
    with prefix_errors(path):
        tables = find_tables(path, options)
    symbol = options.symbol
    if len(tables) > 1:
        sheet, symbol = choose_symbol(path, [*tables], symbol), None
    else:
        (sheet,) = tables
    frame = run_builder(path, "", lambda notes: build_rows(tables[sheet](), options, notes))
    if symbol is None:
        return frame
    indexes = match_roles([*frame]).get("symbol")
    symbols = frame.iloc[:, indexes[0]].astype(str) if indexes else pd.Series(dtype=str)
    is_chosen = symbols == choose_symbol(path, symbols.unique().tolist(), symbol)
    return frame[np.asarray(is_chosen)].reset_index(drop=True)
