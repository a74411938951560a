"""The loss of one series against its own history, with no backtest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.analysis.warning_collection import attach_warnings
from btpinball.core.columns import (
    PRICE_COLUMNS,
    find_numeric_column,
    format_names,
    get_role,
    match_name,
)
from btpinball.core.errors import DataError, Message, Parameter, ParameterError
from btpinball.core.times import DateLike, locate_date_range
from btpinball.core.validation import check_count, check_flag, check_fraction
from btpinball.data.gaps import warn_of_split_gaps
from btpinball.data.prices import PriceSource, ReadOptions, check_read_options, is_path, load_bars
from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.loss import MissingRule, RollingLoss
from btpinball.scoring.outcomes import COLUMNS, compute_relative_atr, tabulate_outcomes
from btpinball.scoring.rank import (
    DEFAULT_HISTORY,
    EXTREME_RANK,
    HIGH_RANK,
    LOW_RANK,
    RANK_GUIDES,
    rolling_rank,
)
from btpinball.scoring.significance import SIGNIFICANCE_LEVEL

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
    outcomes : DataFrame
        For each fifth of the rank, the `count` of bars, and the mean `volatility` (per bar) and
        `return` of the `length` bars after them. `volatility_p` and `return_p` test the difference
        from the other ranges, and `is_current` marks the last bar's range. Given a high and a low,
        the same columns with the prefix `atr_` describe the rank of ATR over the close. It has no
        rows unless `actual` is a positive price.
    warnings : tuple of Message
        The warnings that the call issued, which a chart or a page shows.

    `band`, `bar_losses`, `contributions` and `outcomes` belong to the first quantile.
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
    outcomes: pd.DataFrame
    warnings: tuple[Message, ...] = ()

    @property
    def summary(self) -> list[str]:
        """Sentences on the last bar's loss, and on what has followed each range of the rank."""
        return [*_describe_latest(self), *_describe_outcomes(self.outcomes, self.length)]


@attach_warnings
def analyze_loss(
    prices: PriceSource,
    *,
    actual: str = "close",
    predicted: str = "open",
    length: int = 14,
    quantiles: float | Iterable[float] = 0.5,
    relative: bool = False,
    missing: MissingRule = "skip",
    history: int | None = None,
    relative_rank: bool | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    **read_options: Unpack[ReadOptions],
) -> LossAnalysis:
    """Compute the loss, its band, its rank and what followed: what `btpinball chart` shows.

    Parameters
    ----------
    prices : path or DataFrame
        The bars of one symbol.
    actual, predicted : str
        The columns to score. Where `actual` names another column, no close is required.
        `predicted` is in the units of `actual`, and is adjusted with it.
    length, quantiles, relative, missing
        As in `QuantileLoss`, but for several quantiles, and missing bars are skipped by default.
    history : int, optional
        The values in the rank and the band: 250, or half of a shorter series.
    relative_rank : bool, optional
        Whether to rank the relative loss, as `LossRank()` does. By default it is ranked where
        `actual` is a price column or one of `price_columns`, and never negative, because a loss in
        price units drifts with the price.
    start, end : str or date, optional
        The first and last bar of the result. Earlier bars serve as warm-up.
    adjust : bool
        Whether to apply the adjustment for splits and dividends that the input states.
    price_columns : list of str, optional
        The further columns that are in the units of the traded price.
    **read_options
        The options of `read_prices`.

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
    loaded = load_bars(
        prices,
        adjust=adjust,
        price_columns=price_columns,
        actual=actual,
        forecasts=[predicted],
        **read_options,
    )
    bars, actual, predicted = _select_columns(loaded.bars, actual, predicted)
    warn_of_split_gaps(loaded)
    selection = locate_date_range(pd.DatetimeIndex(bars.index), start, end)
    inputs = pd.DataFrame({"actual": bars[actual], "predicted": bars[predicted]}, copy=False)
    inputs = inputs[: selection.stop]
    is_price = _is_price_column(actual, price_columns) and not (inputs["actual"] < 0).any()
    if relative_rank is None:
        relative_rank = relative or is_price
    check_flag("relative_rank", relative_rank)
    history = _choose_history(inputs, len(bars), length, history, relative_rank)

    compute_losses = partial(_compute_losses, inputs, missing=missing)
    losses = compute_losses(labels, length, relative)
    ranked = losses if relative_rank == relative else compute_losses(labels, length, relative_rank)
    ranks = rolling_rank(ranked, history)
    band = _compute_band(ranked.iloc[:, 0], history)
    if relative_rank != relative:
        # Convert the band to the line's units, so that the line leaves it where the rank does.
        fallback = inputs["actual"].shift().abs() ** (1.0 if relative_rank else -1.0)
        band = band.mul((losses.iloc[:, 0] / ranked.iloc[:, 0]).fillna(fallback), axis="index")
    bar_losses = compute_losses(labels[:1], 1, relative).iloc[:, 0]
    shares = bar_losses / (losses.iloc[:, 0] * _count_present(bar_losses, length))
    latest = pd.DataFrame({"loss": losses.iloc[-1].array, "rank": ranks.iloc[-1].array}, labels)
    outcomes = pd.DataFrame(columns=COLUMNS).rename_axis("rank")
    if is_price:
        past_bars = bars[: selection.stop].assign(close=bars.get("close", bars[actual]))
        outcomes = _compute_outcomes(past_bars, ranks.iloc[:, 0], selection.start, length, history)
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
        bar_losses=pd.DataFrame({"loss": bar_losses, "share": shares}, copy=False)[selection],
        latest=latest.assign(level=latest["rank"].map(classify_rank)),
        contributions=_rank_contributions(inputs[-length:].assign(loss=bar_losses[-length:])),
        outcomes=outcomes,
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


def _select_columns(
    bars: pd.DataFrame, actual: str, predicted: str
) -> tuple[pd.DataFrame, str, str]:
    """Return the prices and the two scored columns, and the names of those columns."""
    if predicted == "open" and "open" not in bars:
        raise DataError(
            t"there is no open to score as the forecast: name a column with ",
            t"{Parameter('predicted', ...)} ({format_names(bars.columns)})",
        )
    actual, predicted = (find_numeric_column(bars, name) for name in (actual, predicted))
    return bars[[x for x in bars if x in (*PRICE_COLUMNS, actual, predicted)]], actual, predicted


def _is_price_column(name: str, price_columns: Sequence[str] | None) -> bool:
    is_declared = bool(match_name(name, price_columns or ()))
    return name in PRICE_COLUMNS or get_role(name) == "adjusted_close" or is_declared


def _choose_history(
    inputs: pd.DataFrame, total_count: int, length: int, history: int | None, is_relative: bool
) -> int:
    """Return `history`, or its default for so many bars. Refuse too few bars for one rank."""
    first_row = int(inputs.notna().to_numpy().argmax(axis=0).max())
    warmup = first_row + length - 1 + is_relative
    if history is None:
        # The default for all `total_count` bars is preferred, so that `end` changes no bar's rank.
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
    missing: MissingRule,
) -> pd.DataFrame:
    arrays = inputs["actual"].to_numpy(), inputs["predicted"].to_numpy()
    columns = {x: RollingLoss(length, x, relative, missing).whole(*arrays)[0] for x in quantiles}
    return pd.DataFrame(columns, inputs.index, copy=False).rename_axis(columns="quantile")


def _count_present(values: pd.Series[float], length: int) -> NDArray[np.int32]:
    """Count the values that are not NaN among the last `length`."""
    counts = values.notna().to_numpy().cumsum(dtype=np.int32)
    counts[length:] -= counts[:-length]
    return counts


def _compute_band(losses: pd.Series[float], history: int) -> pd.DataFrame:
    lines = RollingQuantiles(history, RANK_GUIDES).whole(np.asarray(losses, np.float64))
    columns = dict(zip(("lower", "median", "upper"), lines, strict=True))
    return pd.DataFrame(columns, losses.index, copy=False)


def _rank_contributions(window: pd.DataFrame) -> pd.DataFrame:
    window = window.assign(share=window["loss"] / window["loss"].sum()).dropna(subset="loss")
    return window.sort_values("loss", ascending=False, kind="stable")


def _compute_outcomes(
    bars: pd.DataFrame, loss_ranks: pd.Series[float], first_row: int, length: int, history: int
) -> pd.DataFrame:
    """Tabulate the ranks from `first_row` on. Bars with a missing or zero close are left out."""
    close = bars["close"].to_numpy(float)
    is_valid = (close > 0) & (close < np.inf)
    rows = slice(None) if is_valid.all() else is_valid
    close, ranks = close[rows], {"": np.asarray(loss_ranks, np.float64)[rows]}
    if "high" in bars and "low" in bars:
        high, low = (bars[name].to_numpy(float)[rows] for name in ("high", "low"))
        if ((high > 0) & (low > 0)).any():
            ranks["atr_"] = rolling_rank(compute_relative_atr(high, low, close, length), history)
    start = np.count_nonzero(is_valid[:first_row])
    return tabulate_outcomes(close[start:], {key: x[start:] for key, x in ranks.items()}, length)


def _describe_latest(analysis: LossAnalysis) -> Iterator[str]:
    time = str(analysis.bars.index[-1]).partition(" 00:00:00")[0]
    ranked_loss = "the relative loss" if analysis.is_rank_relative else "the absolute loss"
    if analysis.is_rank_relative == analysis.relative:
        ranked_loss = "it"
    for quantile, loss, rank, level in analysis.latest.itertuples():
        subject = f"On {time} the loss at quantile {quantile:g}"
        if np.isnan(rank):
            yield f"{subject} has no rank: too few bars have both values."
        else:
            yield (
                f"{subject} is {_format_amount(loss, analysis.relative)}, which is {level}: "
                f"{ranked_loss} ranks {rank:.0%} among its last {analysis.history:,} values."
            )


def _describe_outcomes(outcomes: pd.DataFrame, length: int) -> Iterator[str]:
    for label, row in outcomes.to_dict("index").items():
        if row["is_current"] and row["count"]:
            yield (
                f"A rank of {label} was followed, over the next {length:,} bars, by a mean "
                f"volatility of {_format_amount(row['volatility'], True)} a bar and a mean return "
                f"of {_format_amount(row['return'], True)} ({row['count']:,} overlapping cases)."
            )
    if outcomes["return_p"].isna().all():
        if len(outcomes):
            yield "There are too few bars to test whether the rank tells anything of what follows."
        return
    ranges = [
        " to ".join(_format_amount(x, True) for x in outcomes[name].dropna().iloc[[0, -1]])
        for name in ("volatility", "atr_volatility")
        if name in outcomes
    ]
    yield (
        f"From the lowest ranks to the highest, that volatility went from {ranges[0]}"
        + (f" (for ATR over price, from {ranges[1]})." if len(ranges) > 1 else ".")
    )
    for name in ("volatility", "return"):
        p_value = outcomes[f"{name}_p"].min()
        evidence = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
        if p_value < SIGNIFICANCE_LEVEL:
            yield (
                f"The {name} after a rank of {outcomes[f'{name}_p'].idxmin()} differed from the "
                f"rest by more than chance explains ({evidence})."
            )
        else:
            yield f"The differences in {name} between ranks could be chance."


def _format_amount(value: float, is_fraction: bool) -> str:
    """Format a fraction as a percentage of 3 significant digits, and any other number with 4."""
    number, digits, unit = (100 * value, 3, "%") if is_fraction else (value, 4, "")
    return np.format_float_positional(number, digits, fractional=False, trim="-") + unit
