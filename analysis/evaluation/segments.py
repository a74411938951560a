"""The segments that `by` divides a forecast table into."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.columns import get_labels
from btpinball.analysis.evaluation.forecast_table import ForecastTable
from btpinball.core.errors import Parameter, ParameterError
from btpinball.scoring.baseline import create_move_scale
from btpinball.scoring.panel import Integers, Mask, Panel, RowSelection
from btpinball.scoring.rank import rolling_rank

DERIVED_KEYS = ("year", "weekday", "hour", "volatility", "horizon", "series")
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
VOLATILITY_BAR_COUNT = 20
MAX_FRACTIONAL_LABELS = 200
DEFAULT_PERIOD_COUNT = 6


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
            codes, _ = pd.factorize(codes * len(names) + level_codes, sort=True)
        example_rows = np.empty(codes.max() + 1, np.intp)
        example_rows[codes] = np.arange(len(codes))
        return cls(codes, pd.MultiIndex.from_arrays([level[example_rows] for level in labels]))


def format_segment(labels: tuple[Hashable, ...]) -> str:
    """Return the text of a segment, given its label for each key."""
    return ", ".join("(none)" if pd.isna([x])[0] else str(x) for x in labels)


def compute_segment_labels(
    key: str, frame: pd.DataFrame, order: RowSelection, table: ForecastTable, history: int
) -> pd.Index:
    """Return a label for each row of `table`. A column has priority over a derived key."""
    try:
        labels = get_labels(frame, key)[order]
    except ParameterError as error:
        if key.lower() not in DERIVED_KEYS:
            raise ParameterError(
                t"{Parameter('by')} takes {', '.join(DERIVED_KEYS)} or a column, "
                t"but {error.message}"
            ) from None
        if key.lower() == "volatility":
            return pd.Index(_classify_volatility(table, history), name=key)
        return _derive_labels(key.lower(), table.panel).rename(key)
    if labels.dtype.kind == "f":
        labels = pd.Index(pd.Series(labels).convert_dtypes())
        if labels.dtype.kind == "f" and (count := labels.nunique()) > MAX_FRACTIONAL_LABELS:
            raise ParameterError(
                t"{Parameter('by', key)} makes {count:,} segments of fractional values: "
                t"bin them into labels, {MAX_FRACTIONAL_LABELS} at most"
            )
    renamed: pd.Index = labels.rename(key)
    return renamed


def _derive_labels(key: str, panel: Panel) -> pd.Index:
    if key == "horizon":
        return pd.Index(panel.horizons, dtype=int)
    if key == "series":
        return pd.CategoricalIndex(
            pd.Categorical.from_codes(panel.series_codes, panel.series_names)
        )
    if not isinstance(panel.times, pd.DatetimeIndex):
        raise ParameterError(t"{Parameter('by', key)} needs timestamps, and the table has none")
    if key == "weekday":
        codes = np.asarray(panel.times.day_of_week)[panel.time_codes]
        return pd.Index(pd.Categorical.from_codes(codes, pd.Index(WEEKDAYS), ordered=True))
    return (panel.times.year if key == "year" else panel.times.hour)[panel.time_codes]


def _classify_volatility(table: ForecastTable, history: int) -> pd.Categorical:
    """Return the tercile of the recent moves' size in its own history, as known at the origin."""
    panel, actual = table.panel, table.actual
    previous = None if table.origins is None else panel.get_earlier_values(actual, 1)
    sizes = np.abs(create_move_scale(actual, previous).convert_to_moves(actual))
    ranks = np.full(len(actual) + 1, np.nan)  # a link of -1 reads the last element
    for rows in panel.iterate_sequences():
        means = (
            pd.Series(sizes[rows]).rolling(VOLATILITY_BAR_COUNT, VOLATILITY_BAR_COUNT // 2).mean()
        )
        ranks[rows] = rolling_rank(means.to_numpy(), history)
    return pd.cut(
        ranks[panel.links],
        [0, 1 / 3, 2 / 3, 1],
        labels=["low", "middle", "high"],
        include_lowest=True,
    )


def split_into_periods(panel: Panel, is_scored: Mask) -> Segments:
    """Divide the span of the scored rows into consecutive periods, named by their first time."""
    scored_codes = panel.time_codes[is_scored]
    bounds = np.linspace(scored_codes.min(), scored_codes.max() + 1, DEFAULT_PERIOD_COUNT + 1)
    starts = np.unique(bounds[:-1].astype(int))
    times = panel.times[starts]
    if isinstance(times, pd.DatetimeIndex) and times.normalize().is_unique:
        times = times.strftime("%Y-%m-%d")
    labels = pd.Categorical.from_codes(
        np.maximum(starts.searchsorted(panel.time_codes, "right") - 1, 0), times.astype(str)
    )
    return Segments.from_labels([pd.Index(labels, name="period")])
