"""Where date ticks fall on an axis that counts bars."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.times import SECONDS_PER_DAY, convert_to_wall_clock

type Precision = Literal["year", "month", "day", "minute", "second", "millisecond"]

# From coarse to fine: a NumPy unit, its round multiples, and the precision of their labels.
_CALENDAR_UNITS: list[tuple[str, tuple[int, ...], Precision]] = [
    ("Y", (50, 20, 10, 5, 2, 1), "year"),
    ("M", (6, 3, 2, 1), "month"),
    ("D", (14, 7, 2, 1), "day"),
    ("m", (720, 360, 180, 60, 30, 15, 5, 1), "minute"),
    ("s", (30, 15, 5, 1), "second"),
]
# Trading hours space some levels' ticks unevenly. A level is used only if each gap between its
# ticks is at least this fraction of the gap between the most labels that fit.
MIN_RELATIVE_TICK_GAP = 0.9
# These start periods on a round year and on a Monday, and not at the Unix epoch.
_EPOCH_OFFSETS = {"Y": 1970, "D": 3}


def iterate_tick_levels(times: pd.Index) -> Iterator[tuple[NDArray[np.intp], Precision]]:
    """Yield the indexes of the bars that start a calendar period, from decades to seconds.

    An axis uses the finest level whose labels fit, or else every nth bar.
    """
    if not isinstance(times, pd.DatetimeIndex):
        return
    local_times, finest_precision = convert_to_wall_clock(times), get_precision(times)
    dates = local_times.astype("datetime64[D]")
    day_starts = np.flatnonzero(np.append(True, dates[1:] != dates[:-1])[: len(dates)])
    for unit, multiples, precision in _CALENDAR_UNITS:
        # Converting to months is slow, and only a day's first bar can start one.
        indexes = day_starts if unit in "YMD" else np.arange(len(times))
        periods = local_times[indexes].astype(f"datetime64[{unit}]").view(np.int64)
        periods = periods + _EPOCH_OFFSETS.get(unit, 0)
        for multiple in multiples:
            yield indexes[np.flatnonzero(np.diff(periods // multiple)) + 1], precision
        if precision == finest_precision:
            return


def get_precision(times: pd.DatetimeIndex) -> Precision:
    """Return the precision that a label needs to identify a bar."""
    milliseconds = convert_to_wall_clock(times.dropna(), "ms").view(np.int64)
    # A daily bar is stamped at the start of its day or, by backtrader, in its last second.
    if ((milliseconds // 1_000 + 1) % SECONDS_PER_DAY <= 1).all():
        return "day"
    milliseconds = milliseconds % 60_000
    # A bar that is stamped at the end of its period, such as 23:59:59.999, needs no seconds.
    milliseconds = milliseconds[milliseconds < 59_000]
    if (milliseconds % 1_000).any():
        return "millisecond"
    return "second" if milliseconds.any() else "minute"
