"""Selecting a range of a panel's bars, and reducing many bars to few without losing an extreme."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.reporting.specification import (
    Band,
    Candles,
    Curve,
    HoverValues,
    Layer,
    Markers,
    Panel,
    Shading,
)


def slice_panel(panel: Panel, start: int, stop: int) -> Panel:
    """Return the panel of the bars from `start` up to `stop`."""
    return replace(panel, layers=[_slice_layer(layer, start, stop) for layer in panel.layers])


def compute_step(bar_count: int, max_point_count: int) -> int:
    """Return how many bars each point must stand for."""
    return max(1, -(-bar_count // max_point_count))


def compute_point_starts(bar_count: int, step: int) -> NDArray[np.intp]:
    """Return the index of the first bar of each point of `downsample_panel`."""
    padded_count = bar_count if step == 1 else bar_count + -bar_count % (2 * step)
    return np.minimum(np.arange(0, padded_count, step), bar_count - 1)


def downsample_panel(panel: Panel, step: int) -> Panel:
    """Return the panel with one point for each `step` bars. Infinite values become NaN."""
    layers = [_map_arrays(layer, _replace_infinities) for layer in panel.layers]
    if step > 1:
        layers = [_downsample_layer(layer, step) for layer in layers]
    return replace(panel, layers=layers)


def _map_arrays[L: Layer](layer: L, function: Callable[[FloatArray], FloatArray]) -> L:
    attributes = {field.name: getattr(layer, field.name) for field in fields(layer)}
    arrays = {name: function(x) for name, x in attributes.items() if isinstance(x, np.ndarray)}
    return replace(layer, **arrays)  # type: ignore[arg-type]


def _replace_infinities(values: FloatArray) -> FloatArray:
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def _slice_layer(layer: Layer, start: int, stop: int) -> Layer:
    if isinstance(layer, Markers):
        selected = slice(*layer.indexes.searchsorted([start, stop]))
        return replace(
            layer, indexes=layer.indexes[selected] - start, values=layer.values[selected]
        )
    return _map_arrays(layer, lambda values: values[start:stop])


def _downsample_layer(layer: Layer, step: int) -> Layer:
    match layer:
        case Curve() | HoverValues():
            return replace(layer, values=_select_extremes(layer.values, step))
        case Shading():
            return replace(layer, values=_split_rows(layer.values, step).mean(axis=1))
        case Band():
            return replace(
                layer,
                lower=np.fmin.reduce(_split_rows(layer.lower, step), axis=1),
                median=_select_first(_split_rows(layer.median, step)),
                upper=np.fmax.reduce(_split_rows(layer.upper, step), axis=1),
            )
        case Candles():
            return replace(
                layer,
                open=_select_first(_split_rows(layer.open, step)),
                high=np.fmax.reduce(_split_rows(np.fmax(layer.high, layer.close), step), axis=1),
                low=np.fmin.reduce(_split_rows(np.fmin(layer.low, layer.close), step), axis=1),
                close=_select_first(_split_rows(layer.close, step)[:, ::-1]),
            )
        case Markers():
            extremes = pd.Series(layer.values).groupby(layer.indexes // step).agg(["min", "max"])
            indexes, values = extremes.index.to_numpy().repeat(2), extremes.to_numpy().ravel()
            is_distinct = np.ones(len(values), dtype=bool)
            is_distinct[1::2] = values[1::2] != values[::2]
            return replace(layer, indexes=indexes[is_distinct], values=values[is_distinct])


def _split_rows(values: FloatArray, step: int) -> FloatArray:
    """Return an even number of rows of `step` values, padded with the last value."""
    return np.pad(values, (0, -len(values) % (2 * step)), mode="edge").reshape(-1, step)


def _select_first(rows: FloatArray) -> FloatArray:
    """Return each row's first value that is not NaN."""
    return rows[np.arange(len(rows)), np.isnan(rows).argmin(axis=1)]


def _select_extremes(values: FloatArray, step: int) -> FloatArray:
    """Return the minimum and the maximum of each `2 * step` values, in their order of time."""
    rows = _split_rows(values, step).reshape(-1, 2 * step)
    is_absent = np.isnan(rows)
    lowest = np.where(is_absent, np.inf, rows).argmin(axis=1)
    highest = np.where(is_absent, -np.inf, rows).argmax(axis=1)
    return np.take_along_axis(rows, np.sort(np.c_[lowest, highest]), axis=1).ravel()
