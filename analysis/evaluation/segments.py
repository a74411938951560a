"""The segments that `by` divides a forecast table into."""

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.assembly import choose_history
from btpinball.analysis.evaluation.loading import get_labels
from btpinball.analysis.evaluation.outcomes import Outcomes
from btpinball.core.errors import Parameter, ParameterError
from btpinball.scoring.codes import RowSelection
from btpinball.scoring.evaluation.grouping import Segments
from btpinball.scoring.evaluation.panel import Panel
from btpinball.scoring.evaluation.table import ForecastTable
from btpinball.scoring.rank import rolling_rank

DERIVED_KEYS = ("year", "weekday", "hour", "volatility", "horizon", "series")
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
VOLATILITY_BAR_COUNT = 20
MAX_FRACTIONAL_LABELS = 200
DEFAULT_PERIOD_COUNT = 6


def compute_segment_labels(
    key: str, frame: pd.DataFrame, order: RowSelection, outcomes: Outcomes
) -> pd.Index:
    """Return a label for each row of `outcomes`. A column has priority over a derived key."""
    try:
        labels = get_labels(frame, key)[order]
    except ParameterError as error:
        if key.lower() not in DERIVED_KEYS:
            raise ParameterError(
                t"{Parameter('by')} takes {', '.join(DERIVED_KEYS)} or a column, "
                t"but {error.message}"
            ) from None
        if key.lower() == "volatility":
            return pd.Index(_classify_volatility(outcomes), name=key)
        return _derive_labels(key.lower(), outcomes.panel).rename(key)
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


def _classify_volatility(outcomes: Outcomes) -> pd.Categorical:
    """Return the tercile of the recent moves' size in its own history, as known at the origin."""
    panel, actual, history = outcomes.panel, outcomes.values, choose_history(outcomes.panel)
    # A move is from one time to the next that has a row, across any gap between windows.
    known = panel.find_known_rows(1)
    previous = np.where(panel.time_codes[known] < panel.time_codes, actual[known], np.nan)
    sizes = np.abs(outcomes.create_move_scale("the volatility", previous).convert_to_moves(actual))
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


def split_into_periods(table: ForecastTable) -> tuple[Segments, list[str]]:
    """Divide the scored times into consecutive periods, named by their first time.

    The second result is the last time of each period.
    """
    panel = table.panel
    is_scored = np.logical_or.reduce(
        [table.find_scored_rows(x[min(x)]) for x in table.forecasts.values()]
    )
    time_codes = np.flatnonzero(np.bincount(panel.time_codes[is_scored]))
    periods = np.array_split(time_codes, min(DEFAULT_PERIOD_COUNT, len(time_codes)))
    starts, ends = (np.array([x[index] for x in periods]) for index in (0, -1))
    times = panel.times[np.r_[starts, ends]]
    if isinstance(times, pd.DatetimeIndex) and times[: len(starts)].normalize().is_unique:
        times = times.strftime("%Y-%m-%d")
    names = times.astype(str).tolist()
    labels = pd.CategoricalIndex(names[: len(starts)], names[: len(starts)], True, name="period")
    codes = starts[1:].searchsorted(panel.time_codes, "right")
    return Segments(codes, pd.MultiIndex.from_arrays([labels])), names[len(starts) :]


def is_ordered(segments: pd.Index) -> bool:
    """Return whether one key has labels with a natural order, as horizons and years do."""
    dtype = segments.get_level_values(0).dtype
    return segments.nlevels == 1 and (dtype.kind in "iufM" or getattr(dtype, "ordered", False))
