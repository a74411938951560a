"""The `prices` argument: paths, frames and mappings of either, as adjusted bars by symbol."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeIs, Unpack

import numpy as np
import pandas as pd
lazy from narwhals.typing import IntoFrame

from btpinball.core.columns import BAR_COLUMNS, find_numeric_column, match_name, match_roles
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError, issue_warning
from btpinball.core.frames import convert_to_bars, convert_to_pandas, find_row_labels
from btpinball.core.validation import check_flag, check_names
from btpinball.data.adjustment import SymbolBars as SymbolBars
from btpinball.data.adjustment import adjust_bars
from btpinball.data.parsing.files import remove_suffixes
from btpinball.data.reader import ReadOptions as ReadOptions
from btpinball.data.reader import iterate_symbols, read_rows, read_table

type PricePath = str | os.PathLike[str]
type PriceSource = PricePath | pd.DataFrame | IntoFrame
type Prices = PriceSource | Mapping[str, PriceSource] | list[Path] | list[str]

DEFAULT_SYMBOL = "prices"


def is_path(value: object) -> TypeIs[PricePath]:
    return isinstance(value, str | os.PathLike)


def check_read_options(function: Callable[..., object], options: ReadOptions) -> None:
    """Reject a keyword that is neither the function's own nor an option of `read_prices`."""
    *own_names, _ = inspect.signature(function).parameters
    check_names(function.__name__, options, [*own_names, *ReadOptions.__annotations__])


@dataclass
class InputTable:
    source: Any
    options: ReadOptions

    @cached_property
    def column_names(self) -> list[str]:
        return list(map(str, self.build_frame().columns))

    def build_frame(self) -> pd.DataFrame:
        if is_path(self.source):
            return read_rows(self.source, **self.options)
        frame = _convert_frame(self.source)
        if frame.columns.nlevels > 1:
            names = ["_".join(filter(None, map(str, x))) for x in frame.columns]
            frame = frame.set_axis(names, axis=1)
        return frame


def open_table(source: object, **options: Unpack[ReadOptions]) -> InputTable:
    return InputTable(source, options)


def _convert_frame(source: object) -> pd.DataFrame:
    frame = convert_to_pandas(source)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"prices must be a path or a frame, got {type(source).__name__}")
    return frame


def _read_bars(source: object, actual: str | None, options: ReadOptions) -> pd.DataFrame:
    if is_path(source):
        return read_table(source, actual=actual, **options)
    frame = _convert_frame(source)
    if actual and "close" not in map(str.lower, map(str, frame)) and match_name(actual, frame):
        bars = convert_to_bars(frame.assign(close=frame[match_name(actual, frame)[0]]))
        bars = bars.drop(columns="close")
    else:
        bars = convert_to_bars(frame)
    headings = bars.attrs["headings"].items()
    return bars.rename(columns={name: x for x, name in headings if name not in BAR_COLUMNS})


def load_bars(
    source: object,
    *,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    actual: str | None = None,
    forecasts: Sequence[str] = (),
    keep_text: bool = False,
    **options: Unpack[ReadOptions],
) -> SymbolBars:
    if isinstance(source, SymbolBars):
        return source
    if isinstance(source, InputTable):
        source, options = source.source, source.options
    bars = _read_bars(source, actual, options)
    bars = bars if keep_text else bars.select_dtypes("number")
    symbol = remove_suffixes(Path(source)) if is_path(source) else DEFAULT_SYMBOL
    symbol = options.get("symbol") or symbol
    if not check_flag("adjust", adjust):
        return SymbolBars(symbol, bars)
    names = [find_numeric_column(bars, x) for x in forecasts if x not in BAR_COLUMNS]
    actual = find_numeric_column(bars, actual) if actual else "close"
    return adjust_bars(symbol, bars, price_columns, actual, names)


def _iterate_frames(prices: Any, options: ReadOptions) -> Iterator[tuple[str, Any]]:
    if is_path(prices):
        yield from iterate_symbols(prices, **options)
    elif isinstance(prices, list) and all(map(is_path, prices)):
        for path in prices:
            try:
                yield from iterate_symbols(path, **options)
            except DataError as error:
                yield remove_suffixes(Path(path)), error
    else:
        sources = prices if isinstance(prices, Mapping) else _split_symbols(prices)
        for symbol, source in sources.items():
            try:
                yield str(symbol), _read_bars(source, None, options).select_dtypes("number")
            except DataError as error:
                yield str(symbol), error


def _split_symbols(source: object) -> Mapping[str, pd.DataFrame]:
    frame = _convert_frame(source)
    if frame.columns.nlevels == 2:
        level = int("close" in frame.columns.get_level_values(0).astype(str).str.lower())
        names = frame.columns.unique(level)
        return {name: pd.DataFrame(frame.xs(name, axis="columns", level=level)) for name in names}
    labels = find_row_labels(frame)
    if labels.symbols is not None:
        return {str(name): rows for name, rows in frame.groupby(labels.symbols.to_numpy())}
    has_prices = {"open", "close"} <= match_roles(list(frame)).keys()
    if has_prices or "close" in (str(heading).lower() for heading in frame):
        return {DEFAULT_SYMBOL: frame}
    time_columns = list(frame.columns[labels.time_columns])
    return {
        name: frame[[*time_columns, name]].rename(columns={name: "close"})
        for name in frame.select_dtypes("number").columns.difference(time_columns)
    }


def iterate_prices(
    prices: Prices,
    *,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    **options: Unpack[ReadOptions],
) -> Iterator[tuple[str, SymbolBars | DataError]]:
    check_flag("adjust", adjust)
    symbols = set()
    for symbol, bars in _iterate_frames(prices, options):
        if symbol in symbols:
            raise ParameterError(f"2 inputs have the symbol {symbol!r}: rename all but one")
        symbols.add(symbol)
        try:
            if isinstance(bars, DataError):
                raise bars
            result = (
                adjust_bars(symbol, bars, price_columns) if adjust else SymbolBars(symbol, bars)
            )
        except DataError as error:
            yield symbol, error
        else:
            yield symbol, result
    if not symbols:
        raise ParameterError(t"{Parameter('prices')} is empty: give at least one symbol")


def load_prices(
    prices: Prices,
    *,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    **options: Unpack[ReadOptions],
) -> dict[str, SymbolBars]:
    loaded = {}
    for symbol, x in iterate_prices(prices, adjust=adjust, price_columns=price_columns, **options):
        if isinstance(x, DataError):
            raise x
        loaded[symbol] = x
    return loaded


def select_tradable_bars(loaded: SymbolBars) -> SymbolBars:
    """Drop the bars whose open or close is missing or zero, as vendors mark a bar with no trades."""
    symbol, bars = loaded.symbol, loaded.bars
    if "open" not in bars:
        raise DataError(
            t"orders fill at the open, and {symbol} has no open column: "
            t"name it with {Parameter('columns', {'open': ...})}"
        )
    opens, closes = bars["open"].to_numpy(), bars["close"].to_numpy()
    is_present = np.isfinite(opens) & np.isfinite(closes) & (opens != 0) & (closes != 0)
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
    return replace(loaded, bars=bars.iloc[np.flatnonzero(is_present)])
