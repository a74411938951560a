"""Quantiles of the last `history` present values, interpolated as pandas does."""

from collections.abc import Sequence
from math import nan

import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.validation import check_count, check_fraction
from btpinball.scoring.windows import RingBuffer, compute_over_windows
lazy from btpinball.scoring.kernels.bands import fill_quantiles, update_quantiles


class RollingQuantiles:
    """The `Calculation` of a line per quantile."""

    def __init__(self, history: int, quantiles: Sequence[float]) -> None:
        self.warmup = self.history = check_count("history", history)
        self._quantiles = np.array([check_fraction("quantile", q) for q in quantiles])
        self._window = RingBuffer(self.history)
        self._sorted_window: FloatArray | None = None
        self._results = np.empty(len(self._quantiles))

    def whole(self, values: FloatArray) -> list[FloatArray]:
        return list(compute_over_windows(self._fill, values, self.history, len(self._quantiles)))

    def _fill(self, lines: FloatArray, values: FloatArray) -> None:
        fill_quantiles(lines, np.sort(values[: self.history]), values, self._quantiles)

    def step(self, new_bar: bool, value: float) -> list[float]:
        replaced = self._window.step(new_bar, value)
        if replaced != replaced:
            return [nan] * len(self._results)
        if self._sorted_window is None:
            self._sorted_window = np.sort(self._window.values)
        update_quantiles(
            self._results, self._sorted_window, replaced, float(value), self._quantiles
        )
        return self._results.tolist()
