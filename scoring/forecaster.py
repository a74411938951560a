"""The built-in forecaster as a `Calculation`, for whole arrays and bar by bar."""

from collections import deque
from collections.abc import Iterable
from functools import cached_property
from math import nan
from statistics import mode

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.core.validation import check_count, check_flag, check_fraction
from btpinball.scoring.kernels import forecaster as kernels
from btpinball.scoring.kernels.compilation import prepare_input
from btpinball.scoring.kernels.volatility import WARMUP_BARS

__all__ = ["WARMUP_BARS", "Forecaster", "check_horizon", "check_quantiles"]

MAX_HORIZON = 100_000  # The state holds one forecast per bar of the horizon.
# Only the first nonzero values are tested for being returns, so a long run is never interrupted.
SAMPLE_SIZE = 250
MIN_PAIR_COUNT = 20  # Fewer pairs are not tested: a level that starts at zero crosses it at first.


def check_horizon(value: object) -> int:
    horizon = check_count("horizon", value)
    if horizon > MAX_HORIZON:
        raise ParameterError(
            t"{Parameter('horizon')} must be at most {MAX_HORIZON:,} bars, got {horizon:,}"
        )
    return horizon


def check_quantiles(values: object) -> list[float]:
    """Require one quantile, or several distinct ones."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    quantiles = [check_fraction("quantile", value, inclusive=False) for value in values]
    if not quantiles:
        raise ParameterError("no quantile was given: give at least one, such as 0.05")
    if len(set(quantiles)) < len(quantiles):
        raise ParameterError(f"quantile {mode(quantiles)} is repeated: give each one once")
    return quantiles


def _check_not_returns(values: FloatArray) -> None:
    """Reject `values` if they change sign as often as returns do.

    Every prefix of the sample is tested, so a bar-by-bar run reaches the same decision.
    """
    if not (values < 0).any():
        return
    is_positive = (values[np.abs(values) > 0] > 0)[:SAMPLE_SIZE]
    # Returns change sign on half of all bars, and a level that crosses zero on few. The threshold
    # is a rate of one in four, plus three standard deviations.
    change_counts = np.cumsum(is_positive[1:] != is_positive[:-1])
    pair_counts = np.arange(1, len(is_positive))
    if (change_counts > pair_counts / 4 + 1.5 * np.sqrt(pair_counts))[MIN_PAIR_COUNT - 1 :].any():
        raise DataError(
            t"the values change sign so often that they look like returns, not prices: pass "
            t"{Parameter('returns', True)}, or {Parameter('returns', False)} if they are levels"
        )


class Forecaster:
    """Each quantile's forecast of this bar, then, with `include_ahead`, each one made at this bar.

    The quantiles keep the order given, and never cross. With `is_shortfall`, each forecast is the
    expected outcome beyond its quantile. Times are seconds since 1970 on the data's wall clock, or
    NaN.
    """

    def __init__(
        self,
        quantiles: Iterable[object],
        horizon: int = 1,
        returns: bool | None = None,
        *,
        is_shortfall: bool = False,
        include_ahead: bool = True,
    ) -> None:
        self.quantiles = [check_fraction("quantile", q, inclusive=False) for q in quantiles]
        for quantile in self.quantiles:
            if is_shortfall and not 0.01 <= round(min(quantile, 1 - quantile), 9) <= 0.1:
                raise ParameterError(
                    t"{Parameter('quantile')} of an expected shortfall must be from 0.01 to 0.1, "
                    t"or from 0.9 to 0.99, got {quantile:g}"
                )
        self.horizon = check_horizon(horizon)
        self.returns = None if returns is None else check_flag("returns", returns)
        self.is_shortfall = is_shortfall
        # The first price has no move, whereas the first return is one.
        self.warmup = WARMUP_BARS + self.horizon + (not self.returns)
        self._include_ahead = include_ahead
        self._ranks: list[int] = np.argsort(np.argsort(self.quantiles)).tolist()
        self._step_output = np.full((len(self.quantiles), 2), nan)
        self._recent_outputs = deque([[nan] * len(self.quantiles)], self.horizon + 1)
        self._first_values: list[float] = []
        self._is_last_value_sampled = False

    def _create_arrays(self, copy_count: int) -> kernels.ForecasterArrays:
        return kernels.create_forecaster_arrays(
            sorted(self.quantiles),
            self.horizon,
            is_return=bool(self.returns),
            is_shortfall=self.is_shortfall,
            copy_count=copy_count,
        )

    @cached_property
    def _step_arrays(self) -> kernels.ForecasterArrays:
        return self._create_arrays(copy_count=2)

    def whole(
        self, seconds: FloatArray, high: FloatArray, low: FloatArray, close: FloatArray
    ) -> list[FloatArray]:
        if self.returns is None:
            _check_not_returns(close)
        bar_count = len(close)
        delay = min(self.horizon, bar_count + 1)
        output = np.empty((len(self.quantiles), delay + bar_count))
        output[:, :delay] = nan
        seconds, high, low, close = map(prepare_input, (seconds, high, low, close))
        kernels.forecast_bars(*self._create_arrays(copy_count=1), output, seconds, high, low, close)
        forecasts = [output[rank, :bar_count] for rank in self._ranks]
        ahead = [output[rank, delay:] for rank in self._ranks]
        return forecasts + ahead if self._include_ahead else forecasts

    def step(
        self, new_bar: bool, seconds: float, high: float, low: float, close: float
    ) -> list[float]:
        if self.returns is None and len(self._first_values) <= SAMPLE_SIZE:
            self._sample_value(new_bar, close)
        output = self._step_output
        kernels.forecast_bar(*self._step_arrays, output, seconds, high, low, close, new_bar)
        ahead = [output.item(rank, 1) for rank in self._ranks]
        if not new_bar:
            self._recent_outputs.pop()
        self._recent_outputs.append(ahead)
        # Until the deque is full, its oldest element is the initial row of NaN.
        forecasts = self._recent_outputs[0]
        return forecasts + ahead if self._include_ahead else forecasts

    def _sample_value(self, new_bar: bool, close: float) -> None:
        """Collect the first nonzero closes, and test them once a bar is final."""
        values = self._first_values
        if self._is_last_value_sampled:
            if not new_bar:
                values.pop()
            elif min(values) < 0:
                _check_not_returns(np.array(values))
        self._is_last_value_sampled = abs(close) > 0
        if self._is_last_value_sampled:
            values.append(close)
