"""Many symbols, ranked by how unusual their latest loss is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from math import nan
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from btpinball.analysis.prices import (
    DEFAULT_SYMBOL,
    Prices,
    check_read_options,
    check_symbols,
    is_path,
)
from btpinball.core.adjustment_factors import compute_adjustment_factors
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import match_roles
from btpinball.core.errors import DataError, Message
from btpinball.core.frames import convert_to_bars, convert_to_pandas, find_row_labels
from btpinball.core.validation import check_count, check_flag, check_fraction
from btpinball.data.adjustment import describe_split_gaps
from btpinball.data.parsing.files import remove_suffixes
from btpinball.data.reader import ReadOptions, iterate_symbols, read_prices
from btpinball.scoring.loss import rolling_quantile_loss
from btpinball.scoring.rank import rolling_rank

RECENT_LOSS_COUNT = 60
# A symbol is stale if it is behind the newest by more than both of these.
MAX_LAG = pd.Timedelta(days=5)  # a weekend between two holidays
MAX_LAG_BARS = 3

type Outcome = pd.DataFrame | DataError


@dataclass
class _Row:
    """A row of the result. The fields are its columns."""

    rank: float = nan
    loss: float = nan
    miss_side: str | None = None
    above_share: float = nan
    last_time: pd.Timestamp | None = None
    bar_count: int = 0
    status: str = "ok"
    message: str | None = None
    recent_loss: tuple[float, ...] = ()

    def add_message(self, text: str) -> None:
        self.message = text if self.message is None else f"{self.message}; {text}"


def screen_symbols(
    prices: Prices,
    *,
    length: int = 14,
    quantile: float = 0.5,
    history: int = 250,
    adjust: bool = True,
    progress: Callable[[int], object] | None = None,
    format_message: Callable[[Message], str] = str,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Rank each symbol's latest relative loss of the close against the open in its own history.

    The rank is the last value of `LossRank()`. A symbol with no open is scored against its
    previous close.

    Parameters
    ----------
    prices : path, frame, mapping or list of paths
        A directory, a file or a frame with one or many symbols, or a mapping of symbol to a file
        or a frame.
    length, quantile : int, float
        As in `QuantileLoss`.
    history : int
        As in `LossRank`.
    adjust : bool
        Scale prices by `Adj Close` over `Close`, where there is such a column.
    progress : callable, optional
        Called with the number of symbols done.
    format_message : callable
        Turns an error's `message` into the text of its row.
    **options
        Those of `read_prices`, for every file.

    Returns
    -------
    DataFrame
        Indexed by symbol, highest `rank` first. `loss` is a fraction of the price. `above_share` is
        the share of the last `length` misses, by size, in which the close was above the open, and
        `miss_side` is "above", "below" or "even". `last_time` and `bar_count` describe the data,
        and `recent_loss` has the last 60 losses. `status` is "ok", "stale", "short" or
        "unreadable", and `message` says why. The last two have no rank.

    Raises
    ------
    ParameterError
        If an argument is invalid, or two inputs have the same symbol.
    FileFormatError
        If `prices` is a path that does not exist, or an empty directory.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> table = screen_symbols({name: load_sample(name) for name in ("goog", "ibm")})
    >>> table[["rank", "miss_side", "status"]]
             rank miss_side status
    symbol
    ibm     0.710     above     ok
    goog    0.202     above     ok
    """
    length, history = check_count("length", length), check_count("history", history)
    quantile, adjust = check_fraction("quantile", quantile), check_flag("adjust", adjust)
    check_read_options(screen_symbols, options)
    symbols, rows, max_lags = [], [], []
    for symbol, outcome in _iterate_bars(prices, options):
        if isinstance(outcome, DataError):
            row = _Row(status="unreadable", message=format_message(outcome.message))
            max_lags.append(MAX_LAG)
        else:
            row = _score_bars(outcome, length, quantile, history, adjust)
            max_lags.append(_compute_max_lag(outcome.index))
        symbols.append(symbol)
        rows.append(row)
        if progress is not None:
            progress(len(rows))
    check_symbols(symbols)
    _mark_stale_rows(rows, max_lags)
    columns = {field.name: [getattr(row, field.name) for row in rows] for field in fields(_Row)}
    table = pd.DataFrame(columns, pd.Index(symbols, name="symbol"))
    table = table.astype({"miss_side": "str", "message": "str", "last_time": "datetime64[us]"})
    table = table.sort_index().sort_values("rank", ascending=False, kind="stable")
    table.attrs = {"kind": "screen", "length": length, "quantile": quantile, "history": history}
    return table


def _iterate_bars(prices: Prices, options: ReadOptions) -> Iterator[tuple[str, Outcome]]:
    """Yield each symbol with its bars or its error. Only one file is in memory at a time."""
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
                bars = (
                    read_prices(source, **options) if is_path(source) else convert_to_bars(source)
                )
                yield str(symbol), bars
            except DataError as error:
                yield str(symbol), error


def _split_symbols(frame: object) -> Mapping[str, pd.DataFrame]:
    """Split a long frame, a frame with yfinance's two header levels, or a column of closes each."""
    frame = convert_to_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"prices must be a path, a frame or a mapping, got {type(frame).__name__}")
    if frame.columns.nlevels == 2:
        level = int("close" in frame.columns.get_level_values(0).astype(str).str.lower())
        names = frame.columns.unique(level)
        return {name: pd.DataFrame(frame.xs(name, axis="columns", level=level)) for name in names}
    labels = find_row_labels(frame)
    if labels.symbols is not None:
        return {str(name): rows for name, rows in frame.groupby(labels.symbols.to_numpy())}
    # C is a ticker as well as a heading for the close.
    has_prices = {"open", "close"} <= match_roles(list(frame)).keys()
    if has_prices or "close" in (str(heading).lower() for heading in frame):
        return {DEFAULT_SYMBOL: frame}
    time_columns = list(frame.columns[labels.time_columns])
    return {
        name: frame[[*time_columns, name]].rename(columns={name: "close"})
        for name in frame.select_dtypes("number").columns.difference(time_columns)
    }


def _score_bars(
    bars: pd.DataFrame, length: int, quantile: float, history: int, adjust: bool
) -> _Row:
    row = _Row()
    closes, predicted = _get_closes_and_opens(bars, adjust)
    if np.isnan(predicted).all():
        predicted = pd.Series(closes).ffill().shift().to_numpy()
        row.add_message("no open, so scored against the previous close")
    present = np.flatnonzero(~np.isnan(closes - predicted))
    row.bar_count = len(present)
    if len(present):
        row.last_time = bars.index[present[-1]].tz_localize(None)

    def compute_losses(quantile: float) -> FloatArray:
        losses = rolling_quantile_loss(
            closes, predicted, length, quantile, relative=True, missing="skip"
        )
        return np.compress(~np.isnan(losses), losses)

    if len(losses := compute_losses(quantile)):
        row.loss = float(losses[-1])
        row.recent_loss = tuple(losses[-RECENT_LOSS_COUNT:].tolist())
        # At quantile 1 only misses above the open count, and at quantile 0 only those below.
        above, below = compute_losses(1)[-1], compute_losses(0)[-1]
        row.miss_side = "above" if above > below else "below" if above < below else "even"
        row.above_share = above / (above + below) if above + below else nan
    if len(losses) < history:
        row.status = "short"
        row.add_message(f"needs {length + history:,} bars, and has {row.bar_count:,}")
    else:
        row.rank = float(rolling_rank(losses[-history:], history)[-1])
    if split_description := describe_split_gaps(bars):
        row.add_message(split_description)
    return row


def _get_closes_and_opens(bars: pd.DataFrame, adjust: bool) -> FloatArray:
    """Return two rows, with NaN for an absent or zero price."""
    # Indexing one array is several times as fast as selecting the frame's columns.
    names, columns = bars.columns.tolist(), bars.to_numpy().T
    closes = columns[names.index("close")]
    opens = columns[names.index("open")] if "open" in names else np.full(len(bars), nan)
    prices = np.array([closes, opens])
    if adjust and (indexes := match_roles(names).get("adjusted_close")):
        prices *= compute_adjustment_factors(closes, columns[indexes[0]])
    prices[np.isinf(prices) | (prices == 0)] = nan
    return prices


def _compute_max_lag(times: pd.Index) -> pd.Timedelta:
    """Return how far a symbol may be behind the newest, given the size of its bars."""
    steps = np.diff(times.values[-10:])
    return max(MAX_LAG, MAX_LAG_BARS * pd.Timedelta(steps.min())) if len(steps) else MAX_LAG


def _mark_stale_rows(rows: list[_Row], max_lags: list[pd.Timedelta]) -> None:
    newest = max((row.last_time for row in rows if row.last_time is not None), default=None)
    for row, max_lag in zip(rows, max_lags, strict=True):
        if row.status == "ok" and newest and row.last_time and newest - row.last_time > max_lag:
            row.add_message(f"{(newest - row.last_time).days:,} days behind the newest symbol")
            row.status = "stale"
