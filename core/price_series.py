"""One instrument's prices as arrays, in the rows of the user's frame, column or array."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from btpinball.core.adjustment import find_adjustment_factors
from btpinball.core.arrays import FloatArray, convert_to_floats
from btpinball.core.errors import DataError
from btpinball.core.frames import (
    PANDAS_TYPES,
    RowLabels,
    _get_field_level,
    check_row_labels,
    convert_to_pandas,
    find_bar_columns,
    find_row_labels,
)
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


def extract_price_series(prices: object, *, adjust: bool = True) -> PriceSeries:
    """Convert `prices`, which must be one series, oldest first. No row is moved or dropped."""
    prices, labels, factors = convert_to_pandas(prices), RowLabels(), None
    if isinstance(prices, PANDAS_TYPES):
        labels = find_row_labels(prices)
        check_row_labels(labels, prices.index)
    columns = {"close": prices}
    if isinstance(prices, pd.DataFrame):
        numeric = [
            index
            for index, dtype in enumerate(prices.dtypes)
            if dtype.kind in "fiu" and index not in labels.time_columns
        ]
        # The only numeric column is the series, whatever its name.
        indexes = {"close": numeric[0]} if len(numeric) == 1 else find_bar_columns(prices)
        columns = {role: prices.iloc[:, index] for role, index in indexes.items()}
        if adjust and len(numeric) > 1:
            factors = find_adjustment_factors(prices.set_axis(_get_field_level(prices), axis=1))
    close = convert_to_floats("prices", columns["close"])
    if close.ndim != 1:
        found = f"shape {close.shape}" if close.ndim else repr(prices)
        raise DataError(f"prices must be a DataFrame of bars or a row of closes, got {found}")
    seconds = missing = np.full(len(close), np.nan)
    high, low = (convert_to_floats(x, columns.get(x, missing)) for x in ("high", "low"))
    if isinstance(labels.times, pd.DatetimeIndex):
        times = convert_to_wall_clock(labels.times, "s")
        seconds = np.where(np.isnat(times), np.nan, times.view(np.int64))
    return PriceSeries(close, high, low, seconds, factors)
