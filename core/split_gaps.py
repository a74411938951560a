"""Opening gaps that look like splits."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from btpinball.core.adjustment import compute_gaps
from btpinball.core.arrays import FloatArray
from btpinball.core.wording import format_list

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


@np.errstate(all="ignore")  # A ratio of extreme prices may overflow.
def find_gaps(close: FloatArray, opens: FloatArray) -> list[Gap]:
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


def describe_gaps(labels: pd.Index, gaps: list[Gap]) -> str:
    return (
        f"a price gap looks like a split ({format_gaps(labels, gaps)}), and counts as a real "
        "move: use adjusted prices, or state it in an 'Adj Close' column"
    )


@np.errstate(all="ignore")
def format_gaps(labels: pd.Index, gaps: list[Gap]) -> str:
    descriptions = []
    for row, ratio, is_whole in gaps:
        size = round(max(ratio, 1 / ratio), 0 if is_whole else 1)
        split = f"{size:g}-for-1" if ratio > 1 else f"1-for-{size:g}"
        time = labels[row]
        is_date = isinstance(time, pd.Timestamp) and time == time.normalize()
        label = f"{time:%Y-%m-%d}" if is_date else time
        descriptions.append(f"{'3-for-2' if size == 1.5 else split} on {label}")
    return format_list(descriptions, MAX_LISTED_GAPS)
