"""The arrays of a timeline, limited and compressed to fit in a page."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.times import convert_to_wall_clock
from btpinball.reporting.downsampling import IndexArray, find_extreme_bars
from btpinball.reporting.ticks import Precision, get_precision, iterate_tick_levels

MAX_BAR_COUNT = 100_000
MAX_VALUE_COUNT = 8_000_000  # More values than this would exceed MAX_TEXT_LENGTH.
MAX_TEXT_LENGTH = 16_000_000  # With Bokeh and the tables, a page stays under 20 MB.
MIN_BUCKET_COUNT = 100
MAX_NEIGHBOR_COUNT = (
    20  # On each side of a required bar. They fill the view when a row is selected.
)
MAX_FLOAT32_VALUE = 10_000  # Up to this value, float32 has every digit that a tooltip shows.


@dataclass
class BarData:
    """What `connectTimeline` in timeline.js decodes.

    `text` has the stored bars' indexes, their times, a bit mask of the tick levels that tick each,
    and then the layers' arrays.
    """

    bar_count: int
    item_sizes: list[int]
    text: str
    precision: Precision | None  # None where the times are step numbers.
    level_precisions: list[Precision]


def encode_bars(
    times: pd.Index,
    arrays: Sequence[FloatArray],
    ranked_arrays: Sequence[FloatArray],
    required_bars: Sequence[int],
) -> BarData:
    """Encode `arrays` on every bar or, if they are too large, on some of the bars.

    Those are `required_bars`, their neighbors, and the extremes of `ranked_arrays`, which has the
    most important arrays first.
    """
    max_count = min(MAX_BAR_COUNT, MAX_VALUE_COUNT // len(arrays))
    while True:
        array_count = max(1, max_count // (2 * MIN_BUCKET_COUNT))
        bars = find_extreme_bars(ranked_arrays[:array_count], max_count)
        if len(bars) < len(times) and len(required_bars) < max_count:
            radius = min(MAX_NEIGHBOR_COUNT, max_count // (4 * len(required_bars) + 1))
            neighbors = np.array(required_bars, np.intp)[:, None] + np.arange(-radius, radius + 1)
            bars = np.union1d(bars, neighbors.clip(0, len(times) - 1))
        data = _encode_selection(times[bars], [values[bars] for values in arrays], bars)
        if len(data.text) <= MAX_TEXT_LENGTH:
            return data
        max_count = int(0.9 * min(max_count, len(bars)) * MAX_TEXT_LENGTH / len(data.text))


def _encode_selection(times: pd.Index, arrays: list[FloatArray], bars: IndexArray) -> BarData:
    levels, level_precisions = np.zeros(len(bars)), []
    for bit, (indexes, level_precision) in enumerate(iterate_tick_levels(times)):
        levels[indexes] += 2**bit
        level_precisions.append(level_precision)
    if isinstance(times, pd.DatetimeIndex):
        time_values, precision = convert_to_wall_clock(times, "ms"), get_precision(times)
    else:
        time_values, precision = times.to_numpy(), None
    narrowed = [
        values.astype("<f8" if (np.abs(values) > MAX_FLOAT32_VALUE).any() else "<f4")
        for values in [bars, time_values.astype(float), levels, *arrays]
    ]
    # Grouping the values' first bytes, then their second bytes and so on compresses better.
    planes = b"".join(x.view(np.uint8).reshape(-1, x.itemsize).T.tobytes() for x in narrowed)
    text = base64.b64encode(zlib.compress(planes, level=1)).decode()
    return BarData(len(bars), [x.itemsize for x in narrowed], text, precision, level_precisions)
