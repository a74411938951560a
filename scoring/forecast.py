"""The built-in forecasts of a user's prices or returns, without cerebro."""

from collections.abc import Iterable
from math import nan
from typing import Any, overload

import numpy as np
import pandas as pd

from btpinball.core.adjustment_factors import compute_adjustment_factors
from btpinball.core.arrays import (
    Columnar,
    FloatArray,
    Unlabelled,
    convert_to_floats,
    create_frame_like,
    restore_type,
)
from btpinball.core.columns import match_roles
from btpinball.core.errors import DataError
from btpinball.core.frames import (
    PANDAS_TYPES,
    check_single_series,
    convert_to_pandas,
    find_bar_columns,
    find_row_labels,
)
from btpinball.core.validation import check_flag
from btpinball.scoring.forecaster import Forecaster, check_quantiles

type PandasOrUnlabelled = pd.DataFrame | pd.Series[Any] | Unlabelled


@overload
def forecast_quantiles(
    prices: PandasOrUnlabelled,
    quantiles: float | Iterable[float],
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> pd.DataFrame: ...
@overload
def forecast_quantiles(
    prices: Columnar,
    quantiles: float | Iterable[float],
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> Columnar: ...
def forecast_quantiles(
    prices: Columnar | Unlabelled,
    quantiles: float | Iterable[float],
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> pd.DataFrame | Columnar:
    """Forecast quantiles of each close from the bars before it.

    Parameters
    ----------
    prices : DataFrame, Series or array
        The bars of one instrument, or its closes alone, oldest first, in pandas, Polars or Arrow.
        A frame's only numeric column is the series, whatever its heading.
        High, low and timestamps improve the forecast. With an adjusted close, splits and dividends
        do not count as moves, and each row is still in the units of its own close.
    quantiles : float or iterable of float
        Each above 0 and below 1.
    horizon : int, default 1
        Row t forecasts close t from bar t - `horizon`.
    ahead : bool, default False
        If true, row t is the forecast made at bar t, of close t + `horizon`.
    returns : bool, optional
        If true, `prices` holds each bar's return or profit, and the sum of `horizon` of them is
        forecast. By default, values that are evidently returns are refused. False accepts them as
        levels.

    Returns
    -------
    DataFrame
        A column per quantile, never crossing, and NaN until 20 bars have moved. Polars or Arrow
        input gives a frame of that library, with headings such as "0.05".

    Raises
    ------
    ParameterError
        If a quantile is out of range or repeated, or `horizon` is not a positive integer.
    DataError
        If `prices` has no close, is not oldest first, holds several series, or contradicts
        `returns`.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> band = forecast_quantiles(load_sample("ibm"), [0.05, 0.95])
    >>> band.loc["2013-03-01"].round(1).to_dict()
    {0.05: 198.2, 0.95: 203.7}
    """
    forecaster = Forecaster(check_quantiles(quantiles), horizon, returns)
    columns = _run_forecaster(forecaster, prices, ahead)
    frame: Columnar = create_frame_like(
        dict(zip(forecaster.quantiles, columns, strict=True)), prices
    )
    return frame


@overload
def forecast_shortfall(
    prices: PandasOrUnlabelled,
    quantile: float = 0.025,
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> pd.Series[float]: ...
@overload
def forecast_shortfall(
    prices: Columnar,
    quantile: float = 0.025,
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> Columnar: ...
def forecast_shortfall(
    prices: Columnar | Unlabelled,
    quantile: float = 0.025,
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> pd.Series[float] | Columnar:
    """Forecast the expected close, given that it falls beyond its `quantile`.

    Parameters
    ----------
    prices : DataFrame, Series or array
        As for `forecast_quantiles`.
    quantile : float, default 0.025
        From 0.01 to 0.1 for the mean close below that quantile, or from 0.9 to 0.99 for the mean
        close above it.
    horizon, ahead, returns
        As for `forecast_quantiles`.

    Returns
    -------
    Series
        Named "shortfall", in the units of `prices`. Polars or Arrow input gives a column of that
        library.

    Raises
    ------
    ParameterError
        If `quantile` is out of range, or `horizon` is not a positive integer.
    DataError
        As for `forecast_quantiles`.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> print(f"{forecast_shortfall(load_sample('ibm'))['2013-03-01']:.1f}")
    196.1
    """
    forecaster = Forecaster([quantile], horizon, returns, is_shortfall=True)
    (shortfall,) = _run_forecaster(forecaster, prices, ahead)
    column: Columnar = restore_type(
        shortfall, "shortfall", prices, pd.Series(shortfall, copy=False)
    )
    return column


def _run_forecaster(forecaster: Forecaster, prices: object, ahead: bool) -> list[FloatArray]:
    check_flag("ahead", ahead)
    prices = convert_to_pandas(prices)
    check_single_series(prices)
    columns = _extract_columns(prices)
    close = columns["close"]
    absent = np.full(len(close), nan)
    high, low = columns.get("high", absent), columns.get("low", absent)
    factors = None
    if "adjusted_close" in columns and not forecaster.returns:
        factors = compute_adjustment_factors(close, columns["adjusted_close"])
        high, low, close = high * factors, low * factors, close * factors
    seconds = _extract_seconds(prices)
    lines = forecaster.whole(absent if seconds is None else seconds, high, low, close)
    quantile_count = len(forecaster.quantiles)
    forecasts = lines[quantile_count:] if ahead else lines[:quantile_count]
    return forecasts if factors is None else [values / factors for values in forecasts]


def _extract_columns(prices: object) -> dict[str, FloatArray]:
    """Return the close, and whichever of high, low and adjusted close `prices` has."""
    if not isinstance(prices, pd.DataFrame):
        close = convert_to_floats("prices", prices)
        if close.ndim != 1:
            found = f"shape {close.shape}" if close.ndim else repr(prices)
            raise DataError(f"prices must be a DataFrame of bars or a row of closes, got {found}")
        return {"close": close}
    numeric = [index for index, dtype in enumerate(prices.dtypes) if dtype.kind in "fiu"]
    if len(numeric) <= 2:  # one series may have any heading, and numeric times beside it
        time_columns = find_row_labels(prices).time_columns
        if len(numeric := [index for index in numeric if index not in time_columns]) == 1:
            return _extract_columns(prices.iloc[:, numeric[0]])
    indexes = find_bar_columns(prices)
    for level in range(prices.columns.nlevels):
        roles = match_roles(list(prices.columns.get_level_values(level)))
        if "adjusted_close" in roles:
            indexes["adjusted_close"] = roles["adjusted_close"][0]
    return {
        role: convert_to_floats(role, prices.iloc[:, index])
        for role, index in indexes.items()
        if role not in ("open", "volume")
    }


def _extract_seconds(prices: object) -> FloatArray | None:
    """Return each row's time in seconds since 1970 on its wall clock, with NaN for NaT."""
    if not isinstance(prices, PANDAS_TYPES):
        return None
    # Where day-first and month-first dates both parse, their order selects the interpretation.
    candidates = find_row_labels(prices).interpretations
    if len(candidates) > 1:
        candidates = [times for times in candidates if times.dropna().is_monotonic_increasing]
    if not candidates:
        return None
    times = candidates[-1]
    wall_times = (times if times.tz is None else times.tz_localize(None)).to_numpy()
    seconds: FloatArray = wall_times.astype("datetime64[s]").view(np.int64).astype(np.float64)
    seconds[np.isnat(wall_times)] = nan
    return seconds
