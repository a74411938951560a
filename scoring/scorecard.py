"""The scores of one model's quantile forecasts, given as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btpinball.core.arrays import (
    ArrayInput,
    SeriesLike,
    align_inputs,
    check_labels,
    convert_to_floats,
)
from btpinball.core.errors import (
    DataError,
    DataWarning,
    ParameterError,
    issue_warning,
)
from btpinball.core.frames import PANDAS_TYPES, check_single_series, convert_to_pandas
from btpinball.core.validation import check_count, check_flag
from btpinball.scoring.codes import Integers
from btpinball.scoring.evaluation.evaluator import SCORECARD_COLUMNS, SKILL_COLUMNS, Evaluator
from btpinball.scoring.evaluation.grouping import Segments
from btpinball.scoring.evaluation.labels import build_labelled_panel, convert_to_horizons
from btpinball.scoring.evaluation.table import (
    Forecast,
    ForecastTable,
    check_bar_counts,
    sort_by_quantile,
)
from btpinball.scoring.quantile_columns import split_quantile_columns

type Labels = SeriesLike | np.ndarray | list[Any]


def scorecard(
    actual: ArrayInput,
    forecasts: Mapping[float, ArrayInput] | SeriesLike,
    *,
    baseline: Mapping[float, ArrayInput] | SeriesLike | None = None,
    by: Labels | None = None,
    relative: bool = False,
    horizon: int | Labels | None = None,
    series: Labels | None = None,
) -> pd.DataFrame:
    """Score one model's quantile forecasts: loss, coverage, tests, and skill against a baseline.

    Parameters
    ----------
    actual : array-like
        The outcomes. Rows are sorted by their timestamps, if they have any.
    forecasts : mapping or DataFrame
        ``{quantile: values}``, or a column per quantile. Each value sits on the bar it predicts.
    baseline : mapping or DataFrame, optional
        The forecasts to beat, in the same form.
    by : array-like, optional
        A label for each bar, which gives a row per segment and quantile.
    relative : bool, default False
        Divide each loss by the size of the last nonzero actual known at the forecast's time.
    horizon : int or array-like, optional
        How many bars before its outcome each forecast was made. By default it comes from the
        cutoff level of an index, or is 1. A forecast that appears to span several bars then gets a
        warning and no p-values.
    series : array-like, optional
        The series of each bar. It defaults to the symbol level of an index.

    Returns
    -------
    DataFrame
        Indexed by quantile, or by segment and quantile. Columns: bars, absent, loss, coverage,
        kupiec_p, christoffersen_p and crossed; with a baseline, skill, dm_p and skill_bars.
        They are the columns of `evaluate_forecasts` that have these names.

    Raises
    ------
    ParameterError
        If a quantile is invalid or repeated, or the baseline has one that the forecasts lack.
    DataError
        If the inputs are not aligned, no bar can be scored, or one series repeats a time.

    Examples
    --------
    >>> scorecard([1, 2, 3, None], {0.25: [2, 1, 1, 1]}).iloc[:, :4]
              bars  absent  loss  coverage
    quantile
    0.25         3       1   0.5  0.333333
    """
    check_flag("relative", relative)
    given = _sort_forecasts("forecasts", forecasts)
    baselines = {} if baseline is None else _sort_forecasts("baseline", baseline)
    inputs = {"actual": actual}
    inputs |= {f"the forecast at {quantile}": values for quantile, values in given.items()}
    inputs |= {f"the baseline at {quantile}": values for quantile, values in baselines.items()}
    if by is not None or series is not None or np.ndim(horizon):  # type: ignore[arg-type]
        check_labels(inputs | {"by": by, "series": series, "horizon": horizon})
    outcomes, *arrays = align_inputs(inputs)
    if outcomes.ndim != 1:
        raise DataError(f"actual must be one series of bars, got shape {outcomes.shape}")
    if not (row_count := len(outcomes)):
        raise DataError("nothing is left to score: actual is empty")

    converted = (x for x in map(convert_to_pandas, inputs.values()) if isinstance(x, PANDAS_TYPES))
    labelled = next(converted, None)
    panel, order, has_horizon = build_labelled_panel(
        pd.Series(outcomes, copy=False) if labelled is None else labelled,
        _convert_labels("series", series, row_count),
        _convert_horizon(horizon, row_count),
    )
    segment_labels = _convert_labels("by", by, row_count)
    if relative and len(panel.series_names) == 1 and isinstance(panel.times, pd.RangeIndex):
        check_single_series(labelled)

    ordered = (Forecast("the forecast", values[order], is_external=True) for values in arrays)
    predicted, reference = ({q: next(ordered) for q in keys} for keys in (given, baselines))
    table = ForecastTable(panel, outcomes[order], {"the forecast": predicted}, reference)
    table.apply_options(has_horizon=has_horizon, relative=relative)
    segments = None if segment_labels is None else Segments.from_labels([segment_labels[order]])
    return select_scorecard(table, segments, require_bars=True)


def select_scorecard(
    table: ForecastTable, segments: Segments | None = None, require_bars: bool = False
) -> pd.DataFrame:
    """Return the columns of `scorecard` for the only model of `table`."""
    ((model, forecasts),) = table.forecasts.items()
    if message := table.missing_horizons.get(model):
        issue_warning(DataWarning(f"there are no p-values, because {model} ", message))
    columns = Evaluator(table, segments).score_model(model).columns
    if require_bars:
        check_bar_counts(table, columns["bars"].reshape(len(forecasts), -1).sum(axis=1))
    index: pd.Index = pd.Index(np.array(list(forecasts)), name="quantile")
    if segments is not None:
        labels = segments.index.get_level_values(0)
        index = pd.MultiIndex.from_product([labels, index], names=["segment", "quantile"])
    names = SCORECARD_COLUMNS + SKILL_COLUMNS * bool(table.baselines)
    return pd.DataFrame({x: columns[x].reshape(len(forecasts), -1).T.ravel() for x in names}, index)


def _sort_forecasts(name: str, forecasts: object) -> dict[float, Any]:
    return sort_by_quantile(name, *split_quantile_columns(name, forecasts))


def _convert_horizon(horizon: Any, row_count: int) -> int | Integers | None:
    if not np.ndim(horizon):
        return None if horizon is None else check_count("horizon", horizon)
    labels = _convert_labels("horizon", horizon, row_count)
    return convert_to_horizons("horizon", convert_to_floats("horizon", np.asarray(labels)))


def _convert_labels(name: str, labels: Any, row_count: int) -> pd.Index | None:
    if labels is None:
        return None
    labels = convert_to_pandas(labels)
    if np.ndim(labels) != 1 or len(labels) != row_count:
        found = repr(labels) if isinstance(labels, str) else f"{np.size(labels):,}"
        raise ParameterError(
            f"{name} must give a label for each of the {row_count:,} bars, got {found}"
        )
    index: pd.Index = pd.Index(labels)
    return index
