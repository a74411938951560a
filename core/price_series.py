"""One instrument's prices as arrays, in the rows of the user's frame, column or array."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from btpinball.core.adjustment import find_adjustment
from btpinball.core.arrays import FloatArray, convert_to_floats
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.core.errors import DataError
from btpinball.core.frames import (
    PANDAS_TYPES,
    RowLabels,
    check_row_labels,
    check_single_symbol,
    convert_to_pandas,
    find_row_labels,
)
from btpinball.core.read_options import DEFAULT_OPTIONS
from btpinball.core.roles import Roles, assign_prices, format_columns
from btpinball.core.table import convert_frame_to_table
from btpinball.core.times import convert_to_wall_clock


class PriceSeries(NamedTuple):
    """Unadjusted prices, with NaN for what the input lacks.

    `seconds` count from 1970 on the wall clock. `factors` is None if no adjustment is stated.
    """

    close: FloatArray
    high: FloatArray
    low: FloatArray
    seconds: FloatArray
    factors: FloatArray | None
    labels: pd.Index  # The times, or else the row numbers.


def extract_price_series(prices: object, *, adjust: bool = True) -> PriceSeries:
    """Convert `prices`, which must be one series, oldest first. No row is moved or dropped."""
    prices, labels, adjustment = convert_to_pandas(prices), RowLabels(), None
    if isinstance(prices, PANDAS_TYPES):
        labels = find_row_labels(prices)
        check_row_labels(labels, prices.index)
    columns = {"close": prices}
    if isinstance(prices, pd.DataFrame):
        prices, columns = _find_prices(prices, labels)
        adjustment = find_adjustment(prices) if adjust else None
    close = convert_to_floats("prices", columns["close"])
    if close.ndim != 1:
        found = f"shape {close.shape}" if close.ndim else repr(prices)
        raise DataError(f"prices must be a DataFrame of bars or a row of closes, got {found}")
    seconds = missing = np.full(len(close), np.nan)
    high, low = (convert_to_floats(x, columns.get(x, missing)) for x in ("high", "low"))
    if isinstance(labels.times, pd.DatetimeIndex):
        times = convert_to_wall_clock(labels.times, "s")
        seconds = np.where(np.isnat(times), np.nan, times.view(np.int64))
    factors = adjustment.factors if adjustment else None
    row_labels = pd.RangeIndex(len(close)) if labels.times is None else labels.times
    return PriceSeries(close, high, low, seconds, factors, row_labels)


def _find_prices(frame: pd.DataFrame, labels: RowLabels) -> tuple[pd.DataFrame, dict[str, object]]:
    """Return `frame` with one level of column names, and its price columns by role."""
    table = convert_frame_to_table(frame)
    for row in table.label_rows:
        check_single_symbol(set(row) - {""})
    columns = [column for column in table.columns if not column.is_index]
    if (names := [column.name for column in columns]) != frame.columns.tolist():
        frame = frame.set_axis(names, axis="columns")
    others = [x for index, x in enumerate(columns) if index not in labels.time_columns]
    numeric = [column for column in others if column.dtype_kind in "fiu"]
    roles: Roles = {}
    if len(numeric) == 1:  # the only numeric column is the series, whatever its name
        roles["close"] = numeric[0]
    else:
        assign_prices(others, roles, DEFAULT_OPTIONS)
    if "close" not in roles:
        raise DataError(f"prices has no close among {format_columns(others)}: rename one to close")
    return frame, {role: frame[roles[role].name] for role in PRICE_COLUMNS if role in roles}
