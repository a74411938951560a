"""The loss of one series against its own history, with no backtest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Unpack, cast

import numpy as np
import pandas as pd

from btpinball.analysis.prices import PriceSource, check_read_options, is_path
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import (
    BAR_COLUMNS,
    PRICE_COLUMNS,
    find_numeric_column,
    format_names,
    get_role,
    match_name,
    match_roles,
)
from btpinball.core.date_range import DateLike, locate_date_range
from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.core.frames import convert_to_bars, convert_to_pandas
from btpinball.core.validation import check_count, check_flag, check_fraction
from btpinball.data.adjustment import adjust_prices, warn_of_split_gaps
from btpinball.data.reader import ReadOptions, read_table
from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.baseline import is_price_level
from btpinball.scoring.loss import RollingLoss
from btpinball.scoring.rank import (
    DEFAULT_HISTORY,
    EXTREME_RANK,
    HIGH_RANK,
    LOW_RANK,
    RANK_GUIDES,
    rolling_rank,
)

MIN_HISTORY = 10


@dataclass(frozen=True)
class LossAnalysis:
    """What `analyze_loss` returns. Its tables have a row per bar, unless stated otherwise.

    Attributes
    ----------
    name : str
        The file's name, or "" for a frame.
    bars : DataFrame
        The prices, with the `actual` and `predicted` columns.
    actual, predicted : str
        The columns that were scored.
    length, history : int
        The bars in the mean, and the values in the rank and the band.
    relative : bool
        Whether `losses`, `band` and `bar_losses` are fractions of the previous actual.
    is_rank_relative : bool
        Whether `ranks` ranks the relative loss.
    losses, ranks : DataFrame
        A column per quantile.
    band : DataFrame
        `lower`, `median` and `upper`: the losses that would rank 20%, 50% and 80%.
    bar_losses : DataFrame
        Each bar's own `loss`, and its `share` of the window that it ends.
    latest : DataFrame
        For each quantile, the last bar's `loss`, `rank` and `level` (such as "unusually high").
    contributions : DataFrame
        The last window's bars, largest first: `actual`, `predicted`, `loss` and `share`.

    `band`, `bar_losses` and `contributions` belong to the first quantile.
    """

    name: str
    bars: pd.DataFrame
    actual: str
    predicted: str
    length: int
    history: int
    relative: bool
    is_rank_relative: bool
    losses: pd.DataFrame
    ranks: pd.DataFrame
    band: pd.DataFrame
    bar_losses: pd.DataFrame
    latest: pd.DataFrame
    contributions: pd.DataFrame


def analyze_loss(
    prices: PriceSource,
    *,
    actual: str = "close",
    predicted: str = "open",
    length: int = 14,
    quantiles: float | Iterable[float] = 0.5,
    relative: bool = False,
    missing: Literal["skip", "zero"] = "skip",
    history: int | None = None,
    relative_rank: bool | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    adjust: bool = True,
    **read_options: Unpack[ReadOptions],
) -> LossAnalysis:
    """Compute the loss, its band and its rank: what `btpinball chart` shows.

    Parameters
    ----------
    prices : path or DataFrame
        The bars of one symbol.
    actual, predicted : str
        The columns to score. Where `actual` names another column, no close is required.
    length, quantiles, relative, missing
        As in `QuantileLoss`, but for several quantiles, and absent bars are skipped by default.
    history : int, optional
        The values in the rank and the band: 250, or half of a shorter series.
    relative_rank : bool, optional
        Whether to rank the relative loss, as `LossRank()` does. By default it is ranked wherever
        `actual` is a positive price, because a loss in price units drifts with the price.
    start, end : str or date, optional
        The first and last bar of the result. Earlier bars serve as warm-up.
    adjust : bool
        Whether to scale prices by `Adj Close`, where there is such a column.
    **read_options
        For a path, the options of `read_prices`.

    Returns
    -------
    LossAnalysis

    Raises
    ------
    DataError
        If a column is missing, or there are too few bars for `length` and `history`.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> analyze_loss(load_sample("goog")).latest.round(2)
              loss  rank     level
    quantile
    0.5       2.78   0.2  ordinary
    """
    check_read_options(analyze_loss, read_options)
    labels = _check_quantiles(quantiles)
    length = RollingLoss(length, labels[0], relative, missing).length
    history = None if history is None else check_count("history", history)
    check_flag("adjust", adjust)
    bars = _load_bars(prices, actual, read_options)
    bars, actual, predicted = _select_columns(bars, actual, predicted, adjust)
    selection = locate_date_range(pd.DatetimeIndex(bars.index), start, end)
    inputs = pd.DataFrame({"actual": bars[actual], "predicted": bars[predicted]})[: selection.stop]
    if relative_rank is None:
        relative_rank = relative or _is_positive_price(actual, inputs["actual"].to_numpy())
    check_flag("relative_rank", relative_rank)
    history = _choose_history(inputs, len(bars), length, history, relative_rank)

    compute_losses = partial(_compute_losses, inputs, missing=missing)
    losses = compute_losses(labels, length, relative)
    ranked = losses if relative_rank == relative else compute_losses(labels, length, relative_rank)
    ranks = rolling_rank(ranked, history)
    band = _compute_band(ranked.iloc[:, 0], history)
    if relative_rank != relative:
        # In the line's units, so that the line leaves the band just where the rank does.
        fallback = inputs["actual"].shift().abs() ** (1.0 if relative_rank else -1.0)
        band = band.mul((losses.iloc[:, 0] / ranked.iloc[:, 0]).fillna(fallback), axis="index")
    bar_losses = compute_losses(labels[:1], 1, relative).iloc[:, 0]
    window_sums = losses.iloc[:, 0] * bar_losses.notna().rolling(length).sum()
    latest = pd.DataFrame({"loss": losses.iloc[-1].array, "rank": ranks.iloc[-1].array}, labels)
    return LossAnalysis(
        name=Path(prices).name if is_path(prices) else "",
        bars=bars[selection],
        actual=actual,
        predicted=predicted,
        length=length,
        history=history,
        relative=relative,
        is_rank_relative=relative_rank,
        losses=losses[selection],
        ranks=ranks[selection],
        band=band[selection],
        bar_losses=pd.DataFrame({"loss": bar_losses, "share": bar_losses / window_sums})[selection],
        latest=latest.assign(level=latest["rank"].map(classify_rank)),
        contributions=_rank_contributions(inputs.assign(loss=bar_losses)[-length:]),
    )


def classify_rank(rank: float) -> str:
    """Return "ordinary", "low" or "high", with "unusually" in the outer tenths."""
    if np.isnan(rank):
        return "absent"
    level = "high" if rank > HIGH_RANK else "low" if rank < LOW_RANK else "ordinary"
    return f"unusually {level}" if max(rank, 1 - rank) > EXTREME_RANK else level


def _check_quantiles(quantiles: float | Iterable[float]) -> pd.Index[float]:
    is_single = isinstance(quantiles, str) or not isinstance(quantiles, Iterable)
    values = cast(Iterable[float], [quantiles] if is_single else quantiles)
    fractions: list[float] = [check_fraction("quantile", value) for value in values]
    labels = pd.Index(fractions, dtype=float, name="quantile").unique()
    if labels.empty:
        raise ParameterError(t"{Parameter('quantiles')} is empty: give at least one, such as 0.5")
    return labels


def _load_bars(prices: PriceSource, actual: str, read_options: ReadOptions) -> pd.DataFrame:
    """Return a file's or a frame's bars. Other columns keep their headings."""
    if is_path(prices):
        return read_table(prices, actual=actual, **read_options)
    if read_options:
        raise TypeError(f"{next(iter(read_options))} applies to a file, and prices is a frame")
    frame = convert_to_pandas(prices)
    if isinstance(frame, pd.DataFrame) and (heading := _find_close_substitute(frame, actual)):
        bars = convert_to_bars(frame.assign(close=frame[heading])).drop(columns="close")
    else:
        bars = convert_to_bars(frame)
    headings = bars.attrs["headings"].items()
    return bars.rename(columns={name: x for x, name in headings if name not in BAR_COLUMNS})


def _find_close_substitute(frame: pd.DataFrame, actual: str) -> str | None:
    """Return the heading that `actual` names, if `frame` has no closing price."""
    closes = frame.columns[match_roles(list(frame.columns)).get("close", [])]
    has_close = any(get_role(str(heading)) != "actual" for heading in closes)
    return None if has_close else next(iter(match_name(str(actual), frame.columns)), None)


def _select_columns(
    bars: pd.DataFrame, actual: str, predicted: str, adjust: bool
) -> tuple[pd.DataFrame, str, str]:
    """Return the prices and the two scored columns, and the names of those columns."""
    if predicted == "open" and "open" not in bars:
        raise DataError(
            t"there is no open to score as the forecast: name a column with ",
            t"{Parameter('predicted', ...)} ({format_names(bars.columns)})",
        )
    actual, predicted = (find_numeric_column(bars, name) for name in (actual, predicted))
    if adjust:
        adjusted_close = bars.columns[match_roles(list(bars.columns)).get("adjusted_close", [])]
        required = {*PRICE_COLUMNS, *adjusted_close, actual, predicted}
        bars = adjust_prices(bars[[name for name in bars.columns if name in required]])
        warn_of_split_gaps(bars)
    return bars, actual, predicted


def _is_positive_price(name: str, values: FloatArray) -> bool:
    return (name in PRICE_COLUMNS or is_price_level(values)) and not (values < 0).any()


def _choose_history(
    inputs: pd.DataFrame, total_count: int, length: int, history: int | None, is_relative: bool
) -> int:
    """Return `history`, or its default for so many bars. Refuse too few bars for one rank."""
    first_row = int(inputs.notna().to_numpy().argmax(axis=0).max())
    warmup = first_row + length - 1 + is_relative
    if history is None:
        # That of all `total_count` bars comes first, so that `end` does not change a bar's rank.
        whole, truncated = (
            min(DEFAULT_HISTORY, max(MIN_HISTORY, (count - warmup) // 2))
            for count in (total_count, len(inputs))
        )
        history = whole if len(inputs) >= warmup + whole else truncated
    if len(inputs) < warmup + history:
        raise DataError(
            f"a length of {length} and a history of {history} need at least {warmup + history:,} ",
            t"bars, and there are {len(inputs):,}: lower {Parameter('length')} or ",
            Parameter("history"),
        )
    return history


def _compute_losses(
    inputs: pd.DataFrame,
    quantiles: Iterable[float],
    length: int,
    relative: bool,
    missing: Literal["skip", "zero"],
) -> pd.DataFrame:
    arrays = inputs["actual"].to_numpy(), inputs["predicted"].to_numpy()
    columns = {x: RollingLoss(length, x, relative, missing).whole(*arrays)[0] for x in quantiles}
    return pd.DataFrame(columns, inputs.index, copy=False).rename_axis(columns="quantile")


def _compute_band(losses: pd.Series[float], history: int) -> pd.DataFrame:
    lines = RollingQuantiles(history, RANK_GUIDES).whole(np.asarray(losses, np.float64))
    return pd.DataFrame(dict(zip(("lower", "median", "upper"), lines, strict=True)), losses.index)


def _rank_contributions(window: pd.DataFrame) -> pd.DataFrame:
    window = window.assign(share=window["loss"] / window["loss"].sum()).dropna(subset="loss")
    return window.sort_values("loss", ascending=False, kind="stable")
