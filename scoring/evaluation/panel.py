"""The structure of a forecast table: the series, time and horizon of each row.

An *observation* is a series at one time, and a *row* is a forecast of it at one horizon. A cutoff
is an observation too, and may have no row. A *sequence* is the rows of one series at one horizon. A
*period* is a time at which forecasts were made.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError, MultipleSeriesError, Parameter
from btpinball.core.times import convert_to_wall_clock
from btpinball.scoring.codes import Codes, Integers, Mask, RowSelection
from btpinball.scoring.evaluation.cutoffs import (
    build_calendar,
    find_open_days,
    has_window_across_weekend,
    omits_steps,
)
lazy from btpinball.scoring.kernels import evaluation as kernels
lazy from btpinball.scoring.kernels.compilation import prepare_input

UNNAMED_SERIES = pd.Index([""])
MAX_SAMPLED_STEPS = 10_000
MAX_KEYS_PER_ROW = 16  # bounds the memory of a lookup table


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows sorted by series, horizon and time. Each array has an element per row."""

    times: pd.Index  # distinct and ascending
    series_names: pd.Index
    time_codes: Codes
    series_codes: Codes
    horizons: Codes
    observation_codes: Codes  # ascending by series, then by time
    period_codes: Codes
    lag_counts: Codes  # the number of later periods that begin before the outcome is known
    distances: Codes  # in observations from the cutoff; less than the horizon if bars are omitted

    def __len__(self) -> int:
        return len(self.horizons)

    @cached_property
    def sequence_starts(self) -> NDArray[np.intp]:
        """The first row of each sequence, then the row count."""
        changes = _find_changes(self.series_codes) | _find_changes(self.horizons)
        return np.append(np.flatnonzero(changes), len(self))

    @cached_property
    def has_several_horizons(self) -> bool:
        return len(np.unique(self.horizons[self.sequence_starts[:-1]])) > 1

    def iterate_sequences(self) -> Iterator[slice]:
        return (slice(*bounds) for bounds in pairwise(self.sequence_starts.tolist()))

    def repeat_by_sequence(self, values: Integers) -> Integers:
        """Expand a value per sequence to a value per row."""
        return np.repeat(values, np.diff(self.sequence_starts))

    @cached_property
    def links(self) -> Codes:
        """For each row, its sequence's latest row whose outcome is known at its origin, or -1."""
        if self.distances.max(initial=1) > 1:
            return self.link_rows(np.arange(len(self), dtype=np.int32), self.series_codes)
        links = np.arange(-1, len(self) - 1, dtype=np.int32)
        links[self.sequence_starts[:-1]] = -1
        return links

    @cached_property
    def nearest_rows(self) -> NDArray[np.intp]:
        """The row of each observation that has the shortest horizon, by series and time."""
        rows = np.full(self.observation_codes.max(initial=0) + 1, len(self))
        np.minimum.at(rows, self.observation_codes, np.arange(len(self)))
        return rows[rows < len(self)]

    def link_rows(self, order: Integers, segment_codes: Integers) -> Codes:
        """Return `links` within each segment. `order` lists the rows by segment."""
        groups = self.series_codes, self.horizons, segment_codes
        arrays = order, *groups, self.observation_codes, self.distances
        return kernels.link_rows(*map(convert_to_codes, arrays))

    def find_known_rows(self, distances: int | Integers) -> NDArray[np.intp]:
        """Return each series' last row at least `distances` observations earlier, or its first."""
        rows, origins = self.nearest_rows, self.observation_codes - distances
        indexes = self.observation_codes[rows].searchsorted(origins, "right") - 1
        return rows[np.maximum(indexes, self.series_codes[rows].searchsorted(self.series_codes))]

    def get_earlier_values(self, values: FloatArray, distances: int | Codes) -> FloatArray:
        """Return the value of each row's series `distances` observations earlier, or NaN."""
        counts = _expand_codes(np.asarray(distances), len(self))
        return kernels.find_earlier_values(
            prepare_input(values), self.series_codes, self.observation_codes, counts
        )

    def shift_sequences(self, values: FloatArray, row_count: int) -> FloatArray:
        """Move each value `row_count` rows later within its sequence."""
        sources = np.arange(len(values)) - min(row_count, len(values))
        starts = self.repeat_by_sequence(self.sequence_starts[:-1])
        return np.where(sources >= starts, values.take(sources, mode="clip"), np.nan)

    def select_rows(self, rows: NDArray[np.intp]) -> Self:
        names = Panel.__annotations__.keys() - {"times", "series_names"}
        return replace(self, **{name: getattr(self, name).take(rows) for name in names})


def build_panel(
    row_count: int,
    times: pd.Index | None = None,
    series: pd.Index | None = None,
    horizon: int | Integers | None = None,
    cutoffs: pd.Index | None = None,
) -> tuple[Panel, RowSelection]:
    """Return the panel of a table, and the selection that sorts the table's rows into it.

    Without `times`, each series' rows are consecutive bars. `cutoffs` are the times at which the
    forecasts were made. They give the overlap, and the default `horizon`, which is otherwise 1.
    """
    series_codes, series_names = np.zeros(row_count, np.int32), UNNAMED_SERIES
    if series is not None:
        series_codes, series_names = _factorize_labels("series", series)
        if times is None:
            times = pd.Index(pd.Series(series_codes).groupby(series_codes).cumcount())
    time_codes, times = _factorize_labels(
        "time", pd.RangeIndex(row_count) if times is None else times
    )

    keys: Integers = time_codes
    if len(series_names) > 1:
        keys = series_codes * np.int64(len(times)) + time_codes
    is_sorted = bool((keys[1:] > keys[:-1]).all())
    ranks: Integers = np.arange(row_count, dtype=np.int32)
    if not is_sorted:
        keys, ranks = rank_keys(keys)

    if cutoffs is None:
        distances: Integers = convert_to_codes(
            np.minimum(1 if horizon is None else horizon, max(row_count, 1))
        )
        # Where series have different timestamps, one bar of a series spans several time codes.
        steps = np.diff(keys[:MAX_SAMPLED_STEPS])
        spans = distances * (int(np.median(steps)) if len(series_names) > 1 and len(steps) else 1)
        period_codes, lag_counts = time_codes + (spans.max() - spans), spans - 1
        observations = ranks
    else:
        period_codes, lag_counts, observations, distances = _locate_cutoffs(
            cutoffs, times, time_codes, series_codes, has_horizon=horizon is not None
        )

    horizons = distances if horizon is None else np.minimum(horizon, np.iinfo(np.int32).max)
    if horizons.size and horizons.min() < horizons.max():
        sequence_keys = series_codes * np.int64(horizons.max() + 1) + horizons
        ranks, is_sorted = rank_keys(sequence_keys * len(times) + time_codes)[1], False
    order: RowSelection = slice(None)
    if not is_sorted:
        if ranks.max() + 1 < row_count:
            row = (ranks == (np.bincount(ranks) > 1).argmax()).argmax()
            name = series_names[series_codes[row]]
            raise MultipleSeriesError(
                f"the table has several rows for {times[time_codes[row]]}",
                f" in series {name}" if name != "" else "",
                t" at one horizon: identify each row's series with {Parameter('series', ...)}, "
                t"add a cutoff column, or keep one row",
            )
        order = np.empty(row_count, np.intp)
        order[ranks] = np.arange(row_count)
    arrays = time_codes, series_codes, horizons, observations, period_codes, lag_counts, distances
    expanded = (_expand_codes(x[order] if x.size > 1 else x, row_count) for x in arrays)
    return Panel(times, series_names, *expanded), order


def _locate_cutoffs(
    cutoffs: pd.Index, times: pd.Index, time_codes: Codes, series_codes: Codes, has_horizon: bool
) -> tuple[Codes, Integers, Integers, Integers]:
    """Return each row's period, lag count, observation and distance."""
    period_codes, cutoffs = _factorize_labels("cutoff", cutoffs)
    merged_times, time_ranks, cutoff_ranks = _merge_times(times, cutoffs)
    lag_counts = cutoff_ranks.searchsorted(time_ranks)[time_codes] - 1 - period_codes
    if lag_counts.min() < 0:
        row = lag_counts.argmin()
        raise DataError(
            f"the forecast of {times[time_codes[row]]} has the cutoff "
            f"{cutoffs[period_codes[row]]}: a cutoff must be earlier than the time it forecasts"
        )
    calendar = build_calendar(merged_times, time_ranks)
    # Only such a window shows that a weekend has no bars, and not just no forecasts.
    if not has_window_across_weekend(calendar, time_ranks[time_codes], period_codes):
        calendar = build_calendar(merged_times, time_ranks, cutoffs_are_bars=True)
    # A cutoff on a weekend, or later on a row's date, is the same observation as that last bar.
    cutoff_ranks = calendar.positions.searchsorted(calendar.positions[cutoff_ranks])
    ranks = np.array([time_ranks[time_codes], cutoff_ranks[period_codes]])
    keys, codes = rank_keys((series_codes * np.int64(len(merged_times)) + ranks).ravel())
    targets, origins = codes.reshape(2, -1)
    if not has_horizon and omits_steps(calendar, keys, targets, origins):
        _check_calendars_apart(cutoffs[period_codes], times[time_codes], series_codes)
    return period_codes, lag_counts, targets, targets - origins


def _check_calendars_apart(cutoffs: pd.Index, times: pd.Index, series_codes: Codes) -> None:
    """Refuse a table that omits steps, unless that is only as its series' weekends differ."""
    calendar_codes = np.zeros(1, int)
    if isinstance(times, pd.DatetimeIndex):
        open_days = find_open_days(convert_to_wall_clock(times), series_codes)
        calendar_codes = np.unique(open_days, axis=0, return_inverse=True)[1]
    if not calendar_codes.any():
        raise DataError(
            t"the table appears to omit steps after its cutoffs, so its horizons cannot be "
            t"counted: add a column called horizon, or give their number of bars with "
            t"{Parameter('horizon', ...)}"
        )
    for code in range(calendar_codes.max() + 1):
        rows = calendar_codes[series_codes] == code
        build_panel(int(rows.sum()), times[rows], pd.Index(series_codes[rows]), None, cutoffs[rows])


def rank_keys(keys: Integers) -> tuple[Integers, Integers]:
    """Return the distinct nonnegative `keys` in ascending order, and each key's index in them."""
    key_limit = keys.max(initial=0) + 1
    if key_limit > MAX_KEYS_PER_ROW * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.zeros(key_limit, bool)  # a lookup table is several times as fast as a sort
    is_used[keys] = True
    distinct, ranks = np.flatnonzero(is_used), np.empty(key_limit, np.int32)
    ranks[distinct] = np.arange(len(distinct), dtype=np.int32)
    return distinct, ranks[keys]


def _merge_times(times: pd.Index, cutoffs: pd.Index) -> tuple[pd.Index, Integers, Integers]:
    """Return the sorted union of `times` and `cutoffs`, and the index of each in it."""
    if isinstance(times, pd.DatetimeIndex) and getattr(cutoffs, "tz", None) and times.tz:
        cutoffs = pd.DatetimeIndex(cutoffs).tz_convert(times.tz)
    try:
        ranks, merged = times.append(cutoffs).factorize(sort=True)
        if (times.dtype.kind == "M") != (cutoffs.dtype.kind == "M"):
            raise TypeError
    except TypeError:
        raise DataError(
            f"cannot compare cutoffs such as {cutoffs[0]} with times such as {times[0]}"
        ) from None
    return pd.Index(merged), ranks[: len(times)], ranks[len(times) :]


def _factorize_labels(description: str, labels: pd.Index) -> tuple[Codes, pd.Index]:
    if labels.dtype.kind in "iuM" and labels.is_monotonic_increasing and labels.is_unique:
        return np.arange(len(labels), dtype=np.int32), labels
    codes, distinct = labels.factorize(sort=True)
    if codes.min(initial=0) < 0:
        raise DataError(f"row {codes.argmin()} of the table has no {description}: drop or fill it")
    return convert_to_codes(codes), pd.Index(distinct)


def convert_to_codes(values: Integers) -> Codes:
    return np.require(values, np.int32, ["C_CONTIGUOUS", "WRITEABLE"])


def _expand_codes(values: Integers, row_count: int) -> Codes:
    """Convert a code for each row, or repeat a single code."""
    return convert_to_codes(values) if values.size > 1 else np.full(row_count, values, np.int32)


def _find_changes(values: Integers) -> Mask:
    """Mark the first value, and each value that differs from the one before."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes
