"""The panel that the labels of a pandas object describe."""

from typing import Any

import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import match_name
from btpinball.core.errors import DataError, MultipleSeriesError, Parameter, ParameterError
from btpinball.core.frames import RowLabels, find_row_labels
from btpinball.scoring.codes import Integers, RowSelection
from btpinball.scoring.evaluation.panel import Panel, build_panel

CUTOFF_NAME = "cutoff"


def find_optional_column(frame: pd.DataFrame | pd.Series[Any], name: str) -> str | None:
    """Return the column or index level called `name` in any letter case, if there is just one."""
    columns = frame.columns if isinstance(frame, pd.DataFrame) else ()
    matches = match_name(name, dict.fromkeys([*columns, *frame.index.names]))
    return matches[0] if len(matches) == 1 else None


def convert_to_horizons(name: str, values: FloatArray) -> Integers:
    """Validate a horizon for each row. `name` describes `values` in the error."""
    if (is_invalid := ~((values >= 1) & (values < 2**31) & (values % 1 == 0))).any():
        raise DataError(
            f"{name} must hold horizons of one or more whole bars, got {values[is_invalid][0]:g}"
        )
    return values.astype(int)


def build_labelled_panel(
    frame: pd.DataFrame | pd.Series[Any], series: pd.Index | None, horizon: int | Integers | None
) -> tuple[Panel, RowSelection, bool]:
    """Return the panel of `frame`, its row order, and whether the horizon is known.

    `series` has priority over the symbols of `frame`, and `horizon` over a count from its cutoffs.
    """
    cutoffs = None
    if name := find_optional_column(frame, CUTOFF_NAME):
        frame = pd.DataFrame(frame)
        if name in frame.index.names:
            frame = frame.reset_index(name, drop=name in frame)
        cutoffs, frame = pd.Index(frame[name], name="date"), frame.drop(columns=name)
    labels = find_row_labels(frame)
    times = _require_ordered_times(labels)
    series = labels.symbols if series is None else series
    if cutoffs is not None and times is not None:
        cutoffs = _require_ordered_times(find_row_labels(pd.DataFrame(index=cutoffs)))
    else:
        cutoffs = None
    try:
        panel, order = build_panel(len(frame), times, series, horizon, cutoffs)
    except MultipleSeriesError:
        if cutoffs is None or not isinstance(horizon, int):
            raise
        message = t"the cutoffs give each row its own horizon: omit {Parameter('horizon')}"
        raise ParameterError(message) from None
    return panel, order, horizon is not None or cutoffs is not None


def _require_ordered_times(labels: RowLabels) -> pd.Index | None:
    times = labels.times
    if times is not None and times.dtype.kind not in "Miuf":
        raise DataError(
            f"times such as {times[0]!r} are ambiguous or invalid: convert them to timestamps"
        )
    return times
