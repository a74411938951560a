"""Many symbols, ranked by how unusual their latest loss is."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from math import nan
from typing import Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray, shift_values
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.core.errors import DataError, Message
from btpinball.core.times import DateLike, convert_to_wall_clock, parse_bounds
from btpinball.core.valid_prices import is_valid_price
from btpinball.core.validation import check_count, check_fraction
from btpinball.data.gaps import describe_split_gaps
from btpinball.data.prices import (
    Prices,
    ReadOptions,
    SymbolBars,
    check_read_options,
    iterate_prices,
)
from btpinball.scoring.forecaster import Forecaster
from btpinball.scoring.loss import RollingLoss
from btpinball.scoring.rank import RollingRank

STATUSES = ("ok", "stale", "short", "unreadable")  # The table lists them in this order.
FORECAST_QUANTILES = (0.05, 0.95)
RECENT_LOSS_COUNT = 60
# A symbol is stale when it lags the newest by more than both STALE_TIME and STALE_BARS.
STALE_TIME = np.timedelta64(5, "D")  # This allows for a weekend between two holidays.
STALE_BARS = 3

type Times = NDArray[np.datetime64]


@dataclass
class _Row:
    """A row of the result. The fields are its columns."""

    rank: float = nan
    previous_rank: float = nan
    loss: float = nan
    miss_side: str | None = None
    above_share: float = nan
    close: float = nan
    forecast_5: float = nan
    forecast_95: float = nan
    last_time: np.datetime64 | None = None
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
    end: DateLike | None = None,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    progress: Callable[[int], object] | None = None,
    format_message: Callable[[Message], str] = str,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Rank each symbol's latest relative loss of the close against the open in its own history.

    The rank is the last value of `LossRank()`. A symbol with no open, or whose opens only repeat
    its closes, is scored against its previous close.

    Parameters
    ----------
    prices : path, frame, mapping or list of paths
        A directory, a file or a frame with one or many symbols, or a mapping of symbol to a file
        or a frame.
    length, quantile : int, float
        As in `QuantileLoss`.
    history : int
        As in `LossRank`.
    end : str or date, optional
        The last bar to use, to repeat an earlier day's screen.
    adjust, price_columns
        As for `analyze_loss`.
    progress : callable, optional
        Called with the number of symbols done.
    format_message : callable
        Turns an error's `message` into the text of its row.
    **options
        Those of `read_prices`, for every input.

    Returns
    -------
    DataFrame
        Indexed by symbol, and ordered by `status`, then by `rank`, highest first. `previous_rank`
        is that of the bar before. `loss` is a fraction of the price. `above_share` is the share of
        the last `length` misses, by size, in which the close was above the open, and `miss_side` is
        "above", "below" or "even". `forecast_5` and `forecast_95` are the built-in 5% and 95%
        forecasts of the close after `close`. `last_time` and `bar_count` describe the data, and
        `recent_loss` has the last 60 losses. `status` is "ok", "stale", "short" or "unreadable",
        and `message` says why. The last two have no rank.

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
    quantile = check_fraction("quantile", quantile)
    check_read_options(screen_symbols, options)
    if end is not None:
        parse_bounds("end", end, None)  # An invalid date is refused before any file is read.

    def score_symbol(item: tuple[str, SymbolBars | DataError]) -> tuple[str, _Row, Times]:
        symbol, loaded = item
        if isinstance(loaded, DataError):
            row = _Row(status="unreadable", message=format_message(loaded.message))
            return symbol, row, np.empty(0, "datetime64[us]")
        loaded = loaded if end is None else _truncate_bars(loaded, end)
        return symbol, *_score_bars(loaded, length, quantile, history)

    rows, recent_times = {}, {}
    inputs = iterate_prices(prices, adjust=adjust, price_columns=price_columns, **options)
    with ThreadPoolExecutor(1) as executor:  # It scores a symbol while this thread reads the next.
        for symbol, row, times in executor.map(score_symbol, inputs, buffersize=2):
            rows[symbol], recent_times[symbol] = row, times
            if progress is not None:
                progress(len(rows))
    _mark_stale_rows(rows, recent_times)
    columns = {x.name: [getattr(row, x.name) for row in rows.values()] for x in fields(_Row)}
    table = pd.DataFrame(columns, pd.Index(rows, name="symbol"))
    table = table.astype({"miss_side": "str", "message": "str", "last_time": "datetime64[us]"})
    table = table.sort_index().sort_values("rank", ascending=False, kind="stable")
    table = table.sort_values("status", key=lambda x: x.map(STATUSES.index), kind="stable")
    table.attrs = {"kind": "screen", "length": length, "quantile": quantile, "history": history}
    return table


def _truncate_bars(loaded: SymbolBars, end: DateLike) -> SymbolBars:
    times = pd.DatetimeIndex(loaded.bars.index)
    stop = np.count_nonzero(times <= parse_bounds("end", end, times.tz)[1])
    return replace(loaded, bars=loaded.bars[:stop])


def _score_bars(
    loaded: SymbolBars, length: int, quantile: float, history: int
) -> tuple[_Row, Times]:
    """Return a symbol's row, and the wall-clock times of its last ten scored bars."""
    row = _Row()
    opens, highs, lows, closes = _get_prices(loaded.bars)
    ranked = slice(-length - history, None)
    predicted = opens
    if not (np.isnan(closes).all() or (np.abs(closes[ranked] - opens[ranked]) > 0).any()):
        predicted = shift_values(pd.Series(closes).ffill().to_numpy())
        row.add_message("no open apart from the close, so scored against the previous close")
    if negative_count := np.count_nonzero(closes[ranked] < 0):
        row.add_message(f"{negative_count:,} of the ranked closes are negative, and count as moves")
    if split_description := describe_split_gaps(loaded):
        row.add_message(split_description)

    present = np.flatnonzero(~np.isnan(closes - predicted))
    times = convert_to_wall_clock(cast(pd.DatetimeIndex, loaded.bars.index), "us")
    row.bar_count = len(present)
    _add_losses(row, closes, predicted, length, quantile, history)
    if len(present):
        last = present[-1]
        row.last_time = times[last]
        seconds = (times.view(np.int64) // 1_000_000).astype(float)
        forecaster = Forecaster(FORECAST_QUANTILES, returns=False)
        *_, lower, upper = forecaster.whole(seconds, highs, lows, closes)
        factor = 1.0 if loaded.factors is None else loaded.factors[last]
        row.close, row.forecast_5, row.forecast_95 = (
            x[last] / factor for x in (closes, lower, upper)
        )
    return row, times[present[-10:]]


def _get_prices(bars: pd.DataFrame) -> FloatArray:
    """Return a row for each of `PRICE_COLUMNS`, with NaN for a missing or zero price."""
    # Indexing one array is several times as fast as selecting the frame's columns.
    columns = dict(zip(bars.columns.tolist(), bars.to_numpy().T, strict=True))
    missing = np.full(len(bars), nan)
    prices = np.array([columns.get(name, missing) for name in PRICE_COLUMNS], float)
    prices[~is_valid_price(prices)] = nan
    return prices


def _add_losses(
    row: _Row, closes: FloatArray, predicted: FloatArray, length: int, quantile: float, history: int
) -> None:
    def compute_losses(quantile: float) -> FloatArray:
        (losses,) = RollingLoss(length, quantile, True, "skip").whole(closes, predicted)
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
        (ranks,) = RollingRank(history).whole(losses[-history - 1 :])
        row.previous_rank, row.rank = shift_values(ranks)[-1], ranks[-1]


def _mark_stale_rows(rows: dict[str, _Row], recent_times: dict[str, Times]) -> None:
    """Compare each symbol's last time with the newest one that its own previous bar confirms.

    A last bar that is far from the bar before it may be mistyped, so it makes no symbol stale.
    """
    max_lags, confirmed_times = {}, []
    for symbol, times in recent_times.items():
        if len(steps := np.diff(times)):
            max_lags[symbol] = max(STALE_TIME, STALE_BARS * steps.min())
            confirmed_times.append(times[-1] if steps[-1] <= max_lags[symbol] else times[-2])
    newest = max(confirmed_times, default=None)
    for symbol, max_lag in max_lags.items():
        row, lag = rows[symbol], newest - recent_times[symbol][-1]
        days = abs(lag) // np.timedelta64(1, "D")
        if -lag > max_lag:
            row.add_message(f"the last bar follows a gap of {days:,} days or more: check its date")
        elif lag > max_lag and row.status == "ok":
            row.add_message(f"{days:,} days behind the newest symbol")
            row.status = "stale"
