"""A mapping or a frame of one model's forecasts, as values by quantile."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from btpinball.core.errors import DataError
from btpinball.core.frames import convert_to_pandas, find_row_labels


def split_quantile_columns(name: str, forecasts: object) -> tuple[list[Any], list[Any]]:
    """Return the quantile and the values of each forecast in the argument called `name`."""
    if isinstance(forecasts, Mapping):
        return list(forecasts), list(forecasts.values())
    frame = convert_to_pandas(forecasts)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"{name} must map each quantile to its values, as in {{0.05: values}}, "
            f"got {type(forecasts).__name__}"
        )
    time_columns = find_row_labels(frame).time_columns
    columns = [frame.iloc[:, x] for x in range(frame.shape[1]) if x not in time_columns]
    quantiles = [_parse_column_name(name, column.name) for column in columns]
    # The RangeIndex of a converted frame is not the user's, and must not be compared.
    return quantiles, [x if frame is forecasts else x.to_numpy() for x in columns]


def _parse_column_name(name: str, column_name: object) -> float:
    with suppress(ValueError):
        return float(str(column_name))
    raise DataError(
        f"column {column_name!r} of {name} is not a quantile: use names such as 0.05, or pass "
        "a mapping such as {0.05: column}"
    )
