"""Online recalibration of any model's quantile forecasts."""

from collections.abc import Mapping
from math import nan
from typing import Any, overload

import numpy as np
import pandas as pd

from btpinball.core.arrays import (
    FloatArray,
    Number,
    SeriesLike,
    Unlabelled,
    align_inputs,
    check_series,
    create_frame_like,
)
from btpinball.core.errors import DataError
from btpinball.core.frames import (
    PANDAS_TYPES,
    check_single_series,
    convert_to_pandas,
)
from btpinball.core.validation import check_fraction
from btpinball.scoring.forecaster import check_horizon, check_quantiles
from btpinball.scoring.kernels import recalibration as kernels
from btpinball.scoring.kernels.compilation import prepare_input
from btpinball.scoring.quantile_columns import split_quantile_columns

type PandasOrUnlabelled = pd.Series[Any] | Unlabelled


class Recalibrator:
    """The `Calculation` of one quantile's recalibrated forecast."""

    warmup = 1

    def __init__(self, quantile: float, horizon: int = 1) -> None:
        self.quantile = check_fraction("quantile", quantile, inclusive=False)
        self.horizon = check_horizon(horizon)
        self._arrays = kernels.create_recalibration_arrays([self.quantile], self.horizon)
        self._last_bar = (nan, nan)
        self._correction = 0.0

    def whole(self, actual: FloatArray, predicted: FloatArray) -> list[FloatArray]:
        return [_recalibrate_rows(actual, {self.quantile: predicted}, self.horizon)[0]]

    def step(self, new_bar: bool, actual: float, predicted: float) -> tuple[float]:
        # A bar is learned only when the next one starts, so a revision has nothing to undo.
        if new_bar:
            self._correction = kernels.recalibrate_bar(*self._arrays, *self._last_bar)
        self._last_bar = (actual, predicted)
        return (predicted + self._correction,)


@overload
def recalibrate_forecasts(
    actual: PandasOrUnlabelled,
    forecasts: Mapping[float, PandasOrUnlabelled | Number] | pd.DataFrame,
    *,
    horizon: int = 1,
) -> pd.DataFrame: ...
@overload
def recalibrate_forecasts(
    actual: SeriesLike | Unlabelled,
    forecasts: Mapping[float, SeriesLike | Unlabelled | Number] | SeriesLike,
    *,
    horizon: int = 1,
) -> SeriesLike: ...
def recalibrate_forecasts(
    actual: SeriesLike | Unlabelled,
    forecasts: Mapping[float, SeriesLike | Unlabelled | Number] | SeriesLike,
    *,
    horizon: int = 1,
) -> pd.DataFrame | SeriesLike:
    """Correct quantile forecasts for their past breach rate, and remove crossing.

    Parameters
    ----------
    actual : Series or array
        The outcomes of one series, oldest first. A row with a missing outcome updates no state,
        and its forecasts are still corrected.
    forecasts : mapping of quantile to values, or DataFrame with quantiles as column names
        Each value is on the row of the outcome that it predicts.
    horizon : int, default 1
        How many rows before its outcome each forecast was made. The correction of row t uses
        outcomes up to row t - `horizon`.

    Returns
    -------
    DataFrame
        A column per quantile, never crossing. Polars or Arrow input gives a frame of that library,
        with column names such as "0.05".

    Raises
    ------
    ParameterError
        If a quantile is out of range or repeated, or `horizon` is not a positive integer.
    DataError
        If the inputs differ in length or labels, are not oldest first, or hold several series.

    Examples
    --------
    >>> actual = np.random.default_rng(0).normal(size=3000)
    >>> corrected = recalibrate_forecasts(actual, {0.05: -1.0})
    >>> print(f"{np.mean(actual < -1.0):.0%} {np.mean(actual < corrected[0.05]):.0%}")
    17% 6%
    """
    horizon = check_horizon(horizon)
    names, columns = split_quantile_columns("forecasts", forecasts)
    quantiles = check_quantiles(names)
    sources = [actual, forecasts, *columns]
    check_single_series(*sources)
    named = {f"the {q:g} forecast": values for q, values in zip(quantiles, columns, strict=True)}
    outcomes, *predictions = align_inputs({"actual": actual} | named)
    check_series("actual", outcomes)
    if outcomes.ndim != 1:
        raise DataError(f"actual and each forecast must be one series, got shape {outcomes.shape}")

    by_quantile = dict(zip(quantiles, predictions, strict=True))
    ascending = sorted(quantiles)
    output = _recalibrate_rows(outcomes, {q: by_quantile[q] for q in ascending}, horizon)
    labelled = next((x for x in sources if isinstance(convert_to_pandas(x), PANDAS_TYPES)), None)
    corrected: SeriesLike = create_frame_like(
        {q: output[ascending.index(q)] for q in quantiles}, labelled
    )
    return corrected


def _recalibrate_rows(
    actual: FloatArray, forecasts: Mapping[float, FloatArray], horizon: int
) -> FloatArray:
    """Return a row for each of `forecasts`, whose quantiles ascend."""
    output = np.array(list(forecasts.values()), np.float64)
    arrays = kernels.create_recalibration_arrays(list(forecasts), horizon)
    kernels.recalibrate_bars(*arrays, prepare_input(actual), output)
    return output
