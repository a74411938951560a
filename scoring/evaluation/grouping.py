"""A panel's rows by segment and by cell.

A *cell* is the rows of one segment and period. A *window* is the rows that share a period with one
row or overlap it. A segment's *block count* is its row count over its mean window size, which is
the number of independent periods.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.scoring.codes import Codes, Integers, Mask
from btpinball.scoring.evaluation.panel import Panel, convert_to_codes, rank_keys
lazy from btpinball.scoring.kernels import evaluation as kernels
lazy from btpinball.scoring.kernels.compilation import prepare_input


@dataclass(frozen=True, eq=False)
class Segments:
    """Each row's segment, as a position in `index`, which has a level for each key."""

    codes: Integers
    index: pd.MultiIndex

    @classmethod
    def from_labels(cls, labels: Sequence[pd.Index]) -> Self:
        """Create a segment for each combination of labels that occurs, NaN labels included."""
        codes = np.zeros(len(labels[0]), np.int64)
        for level in labels:
            level_codes, names = level.factorize(sort=True, use_na_sentinel=False)
            codes = rank_keys(codes * len(names) + level_codes)[1].astype(np.int64)
        example_rows = np.empty(codes.max() + 1, np.intp)
        example_rows[codes] = np.arange(len(codes))
        return cls(codes, pd.MultiIndex.from_arrays([level[example_rows] for level in labels]))


class Cells(NamedTuple):
    """Cells sorted by segment, then by period."""

    codes: Codes  # for each row
    periods: Codes  # for each cell
    starts: Codes  # the first cell of each segment, then the cell count
    lag_counts: Codes  # for each segment, the number of later periods that a cell overlaps

    def sum_rows(self, values: FloatArray) -> FloatArray:
        """Return the count and the sum of each cell's `values` that are not NaN."""
        sums = np.zeros((len(self.periods), 2))
        kernels.sum_present_values(prepare_input(values), self.codes, sums)
        return sums

    def sum_segments(self, values: NDArray[Any]) -> FloatArray:
        """Add the `values` of each segment's cells."""
        return np.add.reduceat(values, self.starts[:-1], dtype=np.float64)

    def measure_windows(
        self, counts: FloatArray, sums: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each segment's variance of the total of `sums`, window size and block count."""
        variances, pair_counts = kernels.sum_window_products(
            prepare_input(sums), prepare_input(counts), self.periods, self.starts, self.lag_counts
        ).T
        row_counts = self.sum_segments(counts)
        return variances, pair_counts / row_counts, row_counts**2 / pair_counts


class Grouping:
    """The rows of `panel`, divided into `segments` or all in one."""

    def __init__(self, panel: Panel, segments: Segments | None = None) -> None:
        self.panel = panel
        if segments is None:
            self.segment_count, self.segment_codes = 1, np.zeros(len(panel), np.int32)
            self.links = panel.links
        else:
            self.segment_count = len(segments.index)
            self.segment_codes = convert_to_codes(segments.codes)
            # A stable sort of a narrow integer type is a radix sort.
            narrow_codes = segments.codes.astype(np.min_scalar_type(self.segment_count))
            self.links = panel.link_rows(narrow_codes.argsort(kind="stable"), self.segment_codes)

    @cached_property
    def is_independent(self) -> bool:
        """Whether no two rows of a segment share a period or overlap."""
        if self.panel.lag_counts.any():
            return False
        return len(self.panel.sequence_starts) <= 2 or bool(self._cell_sizes.max() <= 1)

    @cached_property
    def block_counts(self) -> FloatArray:
        return self.cells.measure_windows(self._cell_sizes, self._cell_sizes)[2]

    @cached_property
    def series_per_cell(self) -> FloatArray:
        """The mean number of series that share a row's cell, in each segment."""
        series_count, cells = len(self.panel.series_names), self.cells
        if series_count == 1:
            return np.ones(self.segment_count)
        keys, _ = rank_keys(cells.codes * np.int64(series_count) + self.panel.series_codes)
        counts = np.bincount(keys // series_count, minlength=len(cells.periods))
        return cells.sum_segments(counts * self._cell_sizes) / self.row_counts

    @cached_property
    def row_counts(self) -> Integers:
        return self.count_rows(np.ones(len(self.panel), bool))

    def sum_rows(self, values: FloatArray, is_included: Mask) -> FloatArray:
        """Add the `values` of each segment's included rows."""
        if self.segment_count == 1:
            return np.array([(values if is_included.all() else values[is_included]).sum()])
        codes = self.segment_codes[is_included]
        return np.bincount(codes, values[is_included], self.segment_count).astype(np.float64)

    def count_rows(self, is_included: Mask) -> Integers:
        """Count each segment's included rows."""
        if self.segment_count == 1:
            return np.array([np.count_nonzero(is_included)])
        return np.bincount(self.segment_codes[is_included], minlength=self.segment_count)

    @cached_property
    def _cell_sizes(self) -> FloatArray:
        return np.bincount(self.cells.codes, minlength=len(self.cells.periods)).astype(np.float64)

    @cached_property
    def cells(self) -> Cells:
        row_periods, row_lag_counts = self.panel.period_codes, self.panel.lag_counts
        period_count = int(row_periods.max(initial=0)) + 1
        codes: Integers
        periods: Integers
        if self.segment_count == 1:
            codes, periods = row_periods, np.arange(period_count, dtype=np.int32)
            starts = np.array([0, period_count])
            lag_counts = row_lag_counts.max(initial=0, keepdims=True)
        else:
            keys, codes = rank_keys(self.segment_codes * np.int64(period_count) + row_periods)
            starts = keys.searchsorted(np.arange(self.segment_count + 1) * period_count)
            periods, lag_counts = keys % period_count, np.zeros(self.segment_count, np.int32)
            np.maximum.at(lag_counts, self.segment_codes, row_lag_counts)
        return Cells(*map(convert_to_codes, (codes, periods, starts, lag_counts)))
