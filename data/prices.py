"""The `prices` argument: paths, frames and mappings of either, as adjusted bars by symbol."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
lazy from narwhals.typing import IntoFrame

from btpinball.core.columns import (
    PRICE_COLUMNS,
    convert_to_identifier,
    find_column,
    format_names,
    get_role,
    match_name,
)
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError, issue_warning
from btpinball.core.read_options import Options
from btpinball.core.read_options import ReadOptions as ReadOptions
from btpinball.core.valid_prices import is_valid_price
from btpinball.core.validation import check_flag, check_names
from btpinball.data.adjustment import SymbolBars as SymbolBars
from btpinball.data.adjustment import adjust_bars
from btpinball.data.parsing.files import list_files, remove_suffixes
from btpinball.data.sources import DEFAULT_SYMBOL as DEFAULT_SYMBOL
from btpinball.data.sources import (
    InputTable,
    PricePath,
    SymbolSource,
    collect_symbols,
    convert_to_path,
    find_file_sources,
    find_only_source,
    is_directory,
    iterate_sources,
    select_symbol,
    try_reading,
)
from btpinball.data.sources import is_path as is_path

type PriceSource = PricePath | pd.DataFrame | IntoFrame
type Prices = PriceSource | Mapping[str, PriceSource] | list[Path] | list[str]


def check_read_options(function: Callable[..., object], options: ReadOptions) -> None:
    """Reject a keyword that is neither the function's own nor an option of `read_prices`."""
    *own_names, _ = inspect.signature(function).parameters
    check_names(function.__name__, options, [*own_names, *ReadOptions.__annotations__])


def open_table(source: object, **read_options: Unpack[ReadOptions]) -> InputTable:
    """Open a file or a frame once, for `InputTable.build_frame` and for `iterate_sources`."""
    options = Options(**read_options)
    if is_directory(source):
        files = {remove_suffixes(file): file for file in list_files(convert_to_path(source))}
        source = files[select_symbol(str(source), [*files], options.symbol)]
        options = replace(options, symbol=None)
    return InputTable(source, options)


def load_bars(
    source: object,
    *,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    actual: str | None = None,
    forecasts: Sequence[str] = (),
    **read_options: Unpack[ReadOptions],
) -> SymbolBars:
    """Load one symbol from a path or a frame.

    Parameters
    ----------
    actual : str, optional
        The column that is scored. A source that has it needs no close, and its zero prices
        are missing.
    forecasts : sequence of str
        Columns in the units of `actual`. They are scaled if it is, and need no declaration.
    """
    _check_adjustment_options(adjust, price_columns)
    found = find_only_source(source, Options(actual=actual, **read_options))
    symbol, bars = found.symbol, found.read()
    _check_price_columns(price_columns, [bars])
    if actual or forecasts:
        bars = mask_zero_prices(SymbolBars(symbol, bars)).bars
    if not adjust:
        return SymbolBars(symbol, bars)
    # The caller reports a forecast that does not exist.
    known_names = [*bars.columns, *bars.attrs["source_names"]]
    forecasts = [find_column(bars, name) for name in forecasts if match_name(name, known_names)]
    actual = find_column(bars, actual) if actual and match_name(actual, known_names) else "close"
    return adjust_bars(symbol, bars, price_columns, actual, forecasts)


def load_prices(
    prices: Prices,
    *,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    **read_options: Unpack[ReadOptions],
) -> dict[str, SymbolBars]:
    """Load every symbol of `prices`. One that has no prices is omitted, with a warning."""
    results = iterate_prices(prices, adjust=adjust, price_columns=price_columns, **read_options)
    loaded: dict[str, SymbolBars] = collect_symbols(results)
    _check_price_columns(price_columns, [x.bars for x in loaded.values()])
    return loaded


def iterate_prices(
    prices: Prices,
    *,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    **read_options: Unpack[ReadOptions],
) -> Iterator[tuple[str, SymbolBars | DataError]]:
    """Yield each symbol with its bars, or with the error that prevents loading them.

    One file is in memory at a time. An error in `prices` itself, not in one symbol, is raised.
    """
    _check_adjustment_options(adjust, price_columns)

    def load_source(source: SymbolSource) -> SymbolBars:
        bars = source.read()
        if not adjust:
            return SymbolBars(source.symbol, bars)
        try:
            return adjust_bars(source.symbol, bars, price_columns)
        except DataError as error:
            raise DataError(f"{source.symbol}: ", error.message) from None

    symbols = set()
    for source in _iterate_inputs(prices, Options(**read_options)):
        if source.symbol in symbols:
            raise ParameterError(f"2 inputs have the symbol {source.symbol!r}: rename one")
        symbols.add(source.symbol)
        yield source.symbol, try_reading(partial(load_source, source))
    if not symbols:
        raise ParameterError(t"{Parameter('prices')} is empty: give at least one symbol")


def _iterate_inputs(prices: Prices, options: Options) -> Iterator[SymbolSource]:
    def read_value(symbol: str, source: object) -> pd.DataFrame:
        return find_only_source(source, options, symbol).read()

    if isinstance(prices, Mapping):
        for symbol, source in prices.items():
            yield SymbolSource(str(symbol), partial(read_value, str(symbol), source))
    elif isinstance(prices, list | tuple):
        if not all(map(is_path, prices)):
            raise TypeError(
                "prices must be a path, a frame, a list of paths, or a mapping of symbol to a path "
                f"or a frame, got {type(prices).__name__}"
            )
        for path in prices:
            if options.symbol or is_directory(path):
                yield from iterate_sources(path, options)
            else:
                yield from find_file_sources(Path(path), options)
    else:
        yield from iterate_sources(prices, options)


def _check_adjustment_options(adjust: bool, price_columns: Sequence[str] | None) -> None:
    check_flag("adjust", adjust)
    is_list = isinstance(price_columns, list | tuple | set | pd.Index)
    if price_columns is not None and not (
        is_list and all(isinstance(x, str) for x in price_columns)
    ):
        raise TypeError(f"price_columns must be a list of column names, got {price_columns!r}")


def _check_price_columns(price_columns: Sequence[str] | None, frames: list[pd.DataFrame]) -> None:
    """Require each of `price_columns` to be a column of at least one symbol."""
    if price_columns is None:
        return
    names = {convert_to_identifier(name): name for bars in frames for name in bars.columns}
    for name in price_columns:
        if convert_to_identifier(name) not in names:
            raise ParameterError(
                t"{Parameter('price_columns')} has {name!r}, which is not a column: choose from "
                t"{format_names(names.values())}"
            )


def mask_zero_prices(loaded: SymbolBars) -> SymbolBars:
    """Make zero prices missing, as vendors write them for a bar with no trades.

    Zero is a real value of a spread, and of a close whose source name is not that of a price.
    """
    bars = loaded.bars
    source_roles = {
        get_role(x) for x, role in bars.attrs["source_names"].items() if role == "close"
    }
    if "close" not in bars or source_roles.isdisjoint(["close", "adjusted_close"]):
        return loaded
    prices = {name: bars[name].to_numpy() for name in PRICE_COLUMNS if name in bars}
    is_zero = np.any([values == 0 for values in prices.values()], axis=0)
    if not is_zero.any() or any((values < 0).any() for values in prices.values()):
        return loaded
    issue_warning(
        DataWarning(
            f"{loaded.symbol}: {is_zero.sum():,} of {len(bars):,} bars have a zero price, which "
            f"counts as missing, the first at {bars.index[is_zero][0]}"
        )
    )
    masked = {name: np.where(values == 0, np.nan, values) for name, values in prices.items()}
    return replace(loaded, bars=bars.assign(**masked))


def select_tradable_bars(loaded: SymbolBars) -> SymbolBars:
    """Drop the bars whose open or close is missing or zero, which cannot fill an order."""
    symbol, bars = loaded.symbol, loaded.bars
    if "open" not in bars:
        raise DataError(
            t"orders fill at the open, and {symbol} has no open column: "
            t"name it with {Parameter('columns', {'open': ...})}"
        )
    opens, closes = bars["open"].to_numpy(), bars["close"].to_numpy()
    is_present = is_valid_price(opens) & is_valid_price(closes)
    if not is_present.any():
        raise DataError(f"{symbol} has no bar with both an open and a close")
    if is_present.all():
        return loaded
    # A wide table pads each symbol's history with empty rows, which are not gaps.
    has_value = ~(np.isnan(opens) & np.isnan(closes))
    is_listed = np.maximum.accumulate(has_value) & np.maximum.accumulate(has_value[::-1])[::-1]
    if len(missing_times := bars.index[is_listed & ~is_present]):
        issue_warning(
            DataWarning(
                f"{symbol}: skipped {len(missing_times):,} of {len(bars):,} bars for a missing or "
                f"zero open or close, the first at {missing_times[0]}"
            )
        )
    factors = None if loaded.factors is None else loaded.factors[: len(bars)][is_present]
    return replace(loaded, bars=bars.iloc[np.flatnonzero(is_present)], factors=factors)
