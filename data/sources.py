"""The symbols in a file, a frame or a directory, each with a function that builds its bars."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeIs

import numpy as np
import pandas as pd

from btpinball.core.columns import format_names, match_name, match_roles
from btpinball.core.errors import (
    DataError,
    DataWarning,
    FileFormatError,
    MultipleSeriesError,
    NoPricesError,
    Parameter,
    ParameterError,
    issue_warning,
)
from btpinball.core.frames import convert_to_pandas
from btpinball.core.read_options import Options, suggest_column
from btpinball.core.table import Column, Integers, Table, convert_frame_to_table
from btpinball.core.times.columns import join_date_parts
from btpinball.core.times.parsing import ParsedTimes, parse_times
from btpinball.data.bars import build_bars, describe_dropped_rows
from btpinball.data.parsing.files import list_files, remove_suffixes
from btpinball.data.parsing.loading import find_tables
from btpinball.data.rows import build_rows, convert_frame_times
from btpinball.data.splicing import (
    NO_SYMBOLS_OPTION,
    check_identifiers,
    check_label_columns,
    check_sections,
)
from btpinball.data.symbols import split_columns, split_rows
from btpinball.data.values import parse_table

type PricePath = str | os.PathLike[str]
# Builds a frame, and appends notes for a warning to its argument.
type Builder = Callable[[list[str]], pd.DataFrame]

DEFAULT_SYMBOL = "prices"


@dataclass
class SymbolSource:
    """One symbol's bars, not yet built. `override` reads its table as having no symbols."""

    symbol: str
    read: Callable[[], pd.DataFrame]
    origin: str = ""  # the name of the input, for messages
    override: Parameter | None = None


class InputTable:
    """An open file or a frame, which can be read both as typed rows and as bars.

    Messages about a frame start with `name`, and those about a file with its path.
    """

    def __init__(self, source: object, options: Options, name: str = "") -> None:
        self.options, self.name = options, name
        self.path = convert_to_path(source) if is_path(source) else None
        if self.path:
            self.name = str(self.path)
            with self._prefix_errors():
                self.sheets = find_tables(self.path, options)
        elif isinstance(frame := convert_to_pandas(source), pd.DataFrame):
            table = convert_frame_to_table(frame)
            self.frame, self.sheets = frame, {"": lambda: table}
        else:
            raise TypeError(f"expected a path or a DataFrame, got {type(source).__name__}")

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self._load_table().get_used_columns()]

    def build_frame(self) -> pd.DataFrame:
        """Return the rows in their own order, with typed columns, or only those of `symbol`."""
        table, options = self._load_table(), self.options
        if self.path:
            frame = self._build("", partial(build_rows, join_date_parts(table), options))
        else:
            frame = convert_frame_times(self.frame, table, options)
        if options.symbol is None or len(self.sheets) > 1:
            return frame
        indexes = match_roles([*frame]).get("symbol")
        symbols = frame.iloc[:, indexes[0]].astype(str) if indexes else pd.Series(dtype=str)
        symbol = select_symbol(self.name, symbols.unique().tolist(), options.symbol)
        frame = frame[np.asarray(symbols == symbol)]
        return frame.reset_index(drop=True) if self.path else frame

    def find_sources(self, options: Options) -> list[SymbolSource]:
        """Return a source for each symbol of each sheet."""
        builders: dict[str, Builder] = {}
        default_symbol = remove_suffixes(self.path) if self.path else DEFAULT_SYMBOL
        with self._prefix_errors():
            for sheet in match_name(options.symbol or "", self.sheets) or self.sheets:
                found, override = _find_builders(join_date_parts(self.sheets[sheet]()), options)
                for symbol, build in found.items():
                    if len(self.sheets) > 1 and (len(found) == 1 or symbol in builders):
                        symbol = sheet if len(found) == 1 else f"{sheet} {symbol}"
                    builders[symbol or default_symbol] = build
        override = override if len(self.sheets) == 1 else None
        if len(builders) > 1:
            readers = {x: partial(self._build, x, build) for x, build in builders.items()}
            return [SymbolSource(x, read, self.name, override) for x, read in readers.items()]
        ((symbol, build),) = builders.items()
        is_selected = match_name(options.symbol or "", [symbol])
        is_stated = options.prefers_stated_symbol and options.symbol is None
        if self.path and not (is_selected or is_stated):
            symbol = default_symbol
        return [SymbolSource(symbol, partial(self._build, "", build), self.name)]

    def _load_table(self) -> Table:
        symbol = self.options.symbol if len(self.sheets) > 1 else None
        sheet = select_symbol(self.name, [*self.sheets], symbol)
        with self._prefix_errors():
            return self.sheets[sheet]()

    def _build(self, symbol: str, build: Builder) -> pd.DataFrame:
        notes: list[str] = []
        with self._prefix_errors(symbol) as prefix:
            frame = build(notes)
        if notes:
            issue_warning(DataWarning(prefix + "; ".join(notes)))
        return frame

    @contextmanager
    def _prefix_errors(self, symbol: str = "") -> Iterator[str]:
        """Start each message with the source, and make a file's errors `FileFormatError`s."""
        name = f"{self.name} ({symbol})" if self.name and symbol else self.name or symbol
        prefix = f"{name}: " if name else ""
        try:
            yield prefix
        except DataError as error:
            is_file_error = self.path and type(error) in (DataError, MultipleSeriesError)
            raise (FileFormatError if is_file_error else type(error))(
                prefix, error.message
            ) from None
        except FileNotFoundError:
            raise FileFormatError(f"{prefix}no such file: pass the path of a local file") from None
        except OSError as error:
            raise FileFormatError(f"{prefix}cannot be read: {error.strerror or error}") from None


def is_path(value: object) -> TypeIs[PricePath]:
    return isinstance(value, str | os.PathLike)


def convert_to_path(path: object) -> Path:
    if not is_path(path):
        raise TypeError(f"path must be the name of a file, got {type(path).__name__}")
    return Path(os.path.expanduser(path))


def is_directory(source: object) -> TypeIs[PricePath]:
    return is_path(source) and os.path.isdir(os.path.expanduser(source))


def _find_builders(table: Table, options: Options) -> tuple[dict[str, Builder], Parameter | None]:
    """Parse as much as is needed to know the symbols, and their `SymbolSource.override`."""
    groups = split_columns(table, options)
    parsed_times: dict[tuple[int, int], ParsedTimes] = {}

    def parse_times_once(date: Column, time: Column | None) -> ParsedTimes:
        if (key := (id(date.source), id(time and time.source))) not in parsed_times:
            parsed_times[key] = parse_times(date, time, options)
        return parsed_times[key]

    def build_group(columns: list[Column], notes: list[str]) -> pd.DataFrame:
        parsed = parse_table(table, columns, options, parse_times_once)
        check_sections(table, parsed)
        # A wide table pads each symbol's history with empty rows, which need no note.
        if not parsed.is_bar.any():
            raise NoPricesError("there are no rows of prices")
        return build_bars(parsed, np.flatnonzero(parsed.is_bar), options, notes)

    if len(groups) > 1:
        builders: dict[str, Builder] = {x: partial(build_group, y) for x, y in groups.items()}
        return builders, suggest_column("close") if groups.keys() <= {*table.header} else None
    ((name, columns),) = groups.items()
    parsed = parse_table(table, columns, options, parse_times_once)
    if not parsed.is_file:  # a frame's row with a time and no prices is a bar of missing values
        parsed.is_bar |= ~np.isnat(parsed.times.local)
    check_sections(table, parsed)
    if "symbol" not in parsed.roles and options.symbol_layout is None:
        check_label_columns(parsed)
    table_notes = describe_dropped_rows(parsed)

    def build_symbol(rows: Integers, notes: list[str]) -> pd.DataFrame:
        if "symbol" in parsed.roles and "symbol" not in options.column_names:
            check_identifiers(parsed, rows)
        while table_notes:  # they are reported once, with the first symbol that is read
            notes.append(table_notes.pop())
        return build_bars(parsed, rows, options, notes)

    builders = {x or name: partial(build_symbol, rows) for x, rows in split_rows(parsed).items()}
    return builders, NO_SYMBOLS_OPTION


def iterate_sources(source: object, options: Options, name: str = "") -> Iterator[SymbolSource]:
    """Yield the source of each symbol, or only that of `options.symbol`."""
    sources: Iterable[SymbolSource]
    if is_directory(source):
        name, sources = os.fspath(source), _iterate_directory(convert_to_path(source), options)
    else:
        table = source if isinstance(source, InputTable) else InputTable(source, options, name)
        name, sources = table.name, table.find_sources(options)
    if options.symbol is None:
        yield from sources
        return
    symbols, matches = [], {}
    for candidate in sources:
        symbols.append(candidate.symbol)
        if match_name(options.symbol, [candidate.symbol]):
            matches[candidate.symbol] = candidate
    yield matches[select_symbol(name, symbols, options.symbol)]


def find_only_source(source: object, options: Options, name: str = "") -> SymbolSource:
    """Return the source of `options.symbol`, or of the only symbol."""
    # Only the first source is kept, so that a directory's files do not stay in memory.
    sources = iterate_sources(source, options, name)
    first = next(sources)
    select_symbol(first.origin, [first.symbol, *(x.symbol for x in sources)], None, first.override)
    return first


def select_symbol(
    name: str, symbols: Sequence[str], requested: str | None, override: Parameter | None = None
) -> str:
    """Return the one of `symbols` that is `requested`, or else the only one, in `name`."""
    matches = symbols if requested is None else match_name(requested, symbols)
    if len(matches) == 1:
        return matches[0]
    name = name or "the frame"
    if requested is not None:
        choices = f"choose from {format_names(symbols)}, or " if symbols else ""
        raise ParameterError(
            t"{name} has no symbol {requested!r}: {choices}omit {Parameter('symbol')}"
        )
    raise MultipleSeriesError(
        t"{name} holds {len(symbols):,} symbols ({format_names(symbols)}): choose one with "
        t"{Parameter('symbol', ...)}",
        t", or pass {override} if those are not symbols" if override else "",
    )


def _iterate_directory(directory: Path, options: Options) -> Iterator[SymbolSource]:
    files = list_files(directory)
    named = [x for x in files if match_name(options.symbol or "", [remove_suffixes(x)])]
    options = replace(options, prefers_stated_symbol=False)
    first_files: dict[str, Path] = {}
    for file in named or files:
        for source in find_file_sources(file, options):
            symbol, read = source.symbol, source.read
            if (first_file := first_files.setdefault(symbol, file)) != file:
                error = FileFormatError(
                    f"{file}: {symbol!r} is also in {first_file.name}: keep one"
                )
                if options.symbol:
                    raise error
                symbol, read = f"{symbol} ({file.name})", partial(_raise_error, error)
            yield SymbolSource(symbol, read, str(directory))


def find_file_sources(file: Path, options: Options) -> list[SymbolSource]:
    """Return the sources in one of several files. Its error is raised only when it is read."""
    try:
        return InputTable(file, options).find_sources(options)
    except DataError as error:
        return [SymbolSource(remove_suffixes(file), partial(_raise_error, error))]


def _raise_error(error: DataError) -> pd.DataFrame:
    raise error


def collect_symbols[T](results: Iterable[tuple[str, T | DataError]]) -> dict[str, T]:
    """Raise the first error in `results`, but omit a symbol with no prices, with a warning."""
    values, empty = {}, {}
    for symbol, result in results:
        if isinstance(result, NoPricesError):
            empty[symbol] = result
        elif isinstance(result, DataError):
            raise result
        else:
            values[symbol] = result
    if not values:
        raise next(iter(empty.values()))
    if empty:
        issue_warning(DataWarning(f"omitted symbols with no prices: {format_names(empty)}"))
    return values


def try_reading[T](read: Callable[[], T]) -> T | DataError:
    try:
        return read()
    except DataError as error:
        return error
