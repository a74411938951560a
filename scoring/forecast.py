"""The built-in forecasts of a user's prices or returns, without cerebro."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, TypedDict, Unpack, overload

import pandas as pd

from btpinball.core.arrays import (
    FloatArray,
    SeriesLike,
    Unlabelled,
    create_frame_like,
    restore_type,
)
from btpinball.core.errors import DataWarning, Parameter, issue_warning
from btpinball.core.price_series import extract_price_series
from btpinball.core.split_gaps import describe_gaps, find_gaps
from btpinball.core.validation import check_flag
from btpinball.scoring.forecaster import Forecaster, check_quantiles

type PandasOrUnlabelled = pd.DataFrame | pd.Series[Any] | Unlabelled
# pandas.Series is not subscriptable at run time, and an alias is not evaluated.
type FloatSeries = pd.Series[float]


class ForecastOptions(TypedDict, total=False):
    horizon: int
    ahead: bool
    returns: bool | None


@overload
def forecast_quantiles(
    prices: PandasOrUnlabelled,
    quantiles: float | Iterable[float],
    **options: Unpack[ForecastOptions],
) -> pd.DataFrame: ...
@overload
def forecast_quantiles(
    prices: SeriesLike, quantiles: float | Iterable[float], **options: Unpack[ForecastOptions]
) -> SeriesLike: ...
def forecast_quantiles(
    prices: SeriesLike | Unlabelled,
    quantiles: float | Iterable[float],
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> pd.DataFrame | SeriesLike:
    """Forecast quantiles of each close from the bars before it.

    Parameters
    ----------
    prices : DataFrame, Series or array
        The bars of one instrument, or its closes alone, oldest first, in pandas, Polars or Arrow.
        A frame's only numeric column is the series, whatever its name.
        High, low and timestamps improve the forecast. Where a column states an adjustment, splits
        and dividends do not count as moves, and each row is still in the units of its own close.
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
        input gives a frame of that library, with column names such as "0.05".

    Raises
    ------
    ParameterError
        If a quantile is out of range or repeated, or `horizon` is not a positive integer.
    DataError
        If `prices` has no close, is not oldest first, holds several series, or evidently holds
        returns while `returns` is not given.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> band = forecast_quantiles(load_sample("ibm"), [0.05, 0.95])
    >>> band.loc["2013-03-01"].round(1).to_dict()
    {0.05: 198.2, 0.95: 203.7}
    """
    forecaster = Forecaster(check_quantiles(quantiles), horizon, returns)
    columns = _run_forecaster(forecaster, prices, ahead)
    frame: SeriesLike = create_frame_like(
        dict(zip(forecaster.quantiles, columns, strict=True)), prices
    )
    return frame


@overload
def forecast_shortfall(
    prices: PandasOrUnlabelled, quantile: float = 0.025, **options: Unpack[ForecastOptions]
) -> FloatSeries: ...
@overload
def forecast_shortfall(
    prices: SeriesLike, quantile: float = 0.025, **options: Unpack[ForecastOptions]
) -> SeriesLike: ...
def forecast_shortfall(
    prices: SeriesLike | Unlabelled,
    quantile: float = 0.025,
    *,
    horizon: int = 1,
    ahead: bool = False,
    returns: bool | None = None,
) -> FloatSeries | SeriesLike:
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
    column: SeriesLike = restore_type(
        shortfall, "shortfall", prices, pd.Series(shortfall, copy=False)
    )
    return column


def _run_forecaster(forecaster: Forecaster, prices: object, ahead: bool) -> list[FloatArray]:
    check_flag("ahead", ahead)
    if isinstance(prices, str | PathLike):
        raise TypeError(f"prices must be bars or closes, got a path: pass read_prices({prices!r})")
    series = extract_price_series(prices, adjust=not forecaster.returns)
    factors, bars = series.factors, [series.high, series.low, series.close]
    if factors is not None:
        bars = [values * factors for values in bars]
    lines = forecaster.whole(series.seconds, *bars)
    if forecaster.returns is None and (gaps := find_gaps(bars[-1], bars[-1])):
        hint = t". If the values are not prices, pass {Parameter('returns', False)}"
        issue_warning(DataWarning(describe_gaps(series.labels, gaps), hint))
    quantile_count = len(forecaster.quantiles)
    forecasts = lines[quantile_count:] if ahead else lines[:quantile_count]
    return forecasts if factors is None else [values / factors for values in forecasts]
