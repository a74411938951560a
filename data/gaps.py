"""Opening gaps that look like splits that no column states."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from btpinball.core.adjustment import compute_gaps
from btpinball.core.errors import DataError, DataWarning, Parameter, issue_warning
from btpinball.core.wording import format_list
from btpinball.data.adjustment import SymbolBars

MIN_RATIO = 1.4  # no smaller gap is examined
# A gap matches a split ratio if it is within this share of it.
RATIO_TOLERANCE = 0.03
# Any other gap is suspicious if it is a fall near 3-for-2, or exceeds MIN_SUSPICIOUS_RATIO in
# either direction, and is at least MIN_MEDIAN_MULTIPLE times the median change of the close.
MIN_SUSPICIOUS_RATIO = 1.7
MIN_MEDIAN_MULTIPLE = 10
MAX_LISTED_GAPS = 3


class Gap(NamedTuple):
    row: int
    ratio: float  # the previous close over the open
    is_whole: bool  # whether the ratio or its inverse matches a whole number of two or more


def check_split_gaps(loaded: SymbolBars, rows: slice = slice(None)) -> None:
    """Refuse a backtest of `rows` across a gap of a whole ratio. Warn of other suspicious gaps."""
    first, stop, _ = rows.indices(len(loaded.bars))
    gaps = [gap for gap in _find_gaps(loaded) if gap.row < stop]
    splits = [gap for gap in gaps if gap.is_whole and gap.row > first]
    if splits and loaded.gap_policy == "refuse":
        raise DataError(
            t"{loaded.symbol}: a price gap looks like a split ({_format_gaps(loaded, splits)}), "
            t"which would count as a real move: use adjusted prices, state it in an 'Adj Close' "
            t"or a 'Split Ratio' column, or pass {Parameter('adjust', False)} if the move is real"
        )
    if gaps:
        issue_warning(DataWarning(f"{loaded.symbol}: {_describe_gaps(loaded, gaps)}"))


def warn_of_split_gaps(loaded: SymbolBars) -> None:
    """Issue a `DataWarning` if any gap looks like a split."""
    if description := describe_split_gaps(loaded):
        issue_warning(DataWarning(f"{loaded.symbol}: {description}"))


def describe_split_gaps(loaded: SymbolBars) -> str | None:
    """Describe the gaps that look like splits, or return None if there are none."""
    gaps = _find_gaps(loaded)
    return _describe_gaps(loaded, gaps) if gaps else None


def _find_gaps(loaded: SymbolBars) -> list[Gap]:
    bars, names = loaded.bars, loaded.bars.columns.tolist()
    if loaded.gap_policy == "ignore" or "close" not in names:
        return []
    # Indexing one array is several times as fast as selecting the frame's columns.
    indexes = [names.index(name) for name in ("close", "open" if "open" in names else "close")]
    close, opens = bars.to_numpy().T[indexes].astype(float, copy=False)
    is_steady = (close[:-1] < MIN_RATIO * opens[1:]) & (opens[1:] < MIN_RATIO * close[:-1])
    if is_steady.all() or (close < 0).any():  # returns and spreads do not split
        return []
    log_gaps = compute_gaps(close, opens)
    rows = np.flatnonzero(np.abs(log_gaps) > np.log(MIN_RATIO))
    ratios, sizes = np.exp(log_gaps[rows]), np.exp(np.abs(log_gaps[rows]))
    is_whole = np.abs(sizes / np.maximum(sizes.round(), 2) - 1) <= RATIO_TOLERANCE
    is_suspicious = (sizes > MIN_SUSPICIOUS_RATIO) | (np.abs(ratios / 1.5 - 1) <= RATIO_TOLERANCE)
    changes = np.abs(np.diff(np.log(close[(close > 0) & (close < np.inf)])))
    if len(changes):
        is_suspicious &= np.log(sizes) > MIN_MEDIAN_MULTIPLE * np.median(changes)
    return [Gap(rows[i], ratios[i], is_whole[i]) for i in np.flatnonzero(is_whole | is_suspicious)]


def _describe_gaps(loaded: SymbolBars, gaps: list[Gap]) -> str:
    return (
        f"a price gap looks like a split ({_format_gaps(loaded, gaps)}), and counts as a real "
        "move: use adjusted prices, or state it in an 'Adj Close' column"
    )


def _format_gaps(loaded: SymbolBars, gaps: list[Gap]) -> str:
    descriptions = []
    for row, ratio, is_whole in gaps:
        size = round(max(ratio, 1 / ratio), 0 if is_whole else 1)
        split = f"{size:g}-for-1" if ratio > 1 else f"1-for-{size:g}"
        time = loaded.bars.index[row]
        is_date = isinstance(time, pd.Timestamp) and time == time.normalize()
        label = f"{time:%Y-%m-%d}" if is_date else time
        descriptions.append(f"{'3-for-2' if size == 1.5 else split} on {label}")
    return format_list(descriptions, MAX_LISTED_GAPS)
