"""The scores of one model's quantile forecasts, given as arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from btpinball.core.arrays import Columnar, FloatArray, Values, align_inputs, check_labels
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError, issue_warning
from btpinball.core.frames import (
    PANDAS_TYPES,
    MultipleSeriesError,
    RowLabels,
    check_single_series,
    convert_to_pandas,
    find_row_labels,
)
from btpinball.core.validation import check_count, check_flag
from btpinball.scoring.panel import (
    Grouping,
    Panel,
    RowSelection,
    build_panel,
    number_rows_by_label,
)
from btpinball.scoring.quantile_columns import split_quantile_columns
from btpinball.scoring.quantile_scores import (
    ArraysByQuantile,
    compute_divisors,
    normalize_quantile,
    remove_test_results,
    score_quantiles,
)
from btpinball.scoring.series_effect import add_series_effect, compute_central_forecast
from btpinball.scoring.timing_checks import MAX_EXAMINED_ROWS, detect_overlap

type Labels = Columnar | np.ndarray | list[Any]

SCORECARD_COLUMNS = [
    "bars",
    "absent",
    "loss",
    "coverage",
    "kupiec_p",
    "christoffersen_p",
    "crossed",
]
# Labels mark separate series if the value jumps this many typical moves where they change.
MIN_SERIES_JUMP = 20
MAX_OVERLAP_CLUSTER_P = 0.01


def scorecard(
    actual: Values,
    forecasts: Mapping[float, Values] | Columnar,
    *,
    baseline: Mapping[float, Values] | Columnar | None = None,
    by: Labels | None = None,
    relative: bool = False,
    horizon: int | None = None,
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
        Divide each loss by the size of the same series' previous actual.
    horizon : int, optional
        How many bars before its outcome each forecast was made. By default it is 1, but outcomes
        that plainly overlap then get a warning and no p-values.
    series : array-like, optional
        The series of each bar. It defaults to the symbol level of an index.

    Returns
    -------
    DataFrame
        Indexed by quantile, or by segment and quantile. Columns: bars, absent, loss, coverage,
        kupiec_p, christoffersen_p and crossed; with a baseline, skill, dm_p and skill_bars.
        The p-values allow for bars that overlap or share a time.

    Raises
    ------
    ParameterError
        If a quantile is invalid or repeated, or the baseline has one that the forecasts lack.
    DataError
        If the inputs are not aligned, no bar can be scored, or `relative` would mix series.

    Examples
    --------
    >>> scorecard([1, 2, 3, None], {0.25: [2, 1, 1, 1]}).iloc[:, :4]
              bars  absent  loss  coverage
    quantile
    0.25         3       1   0.5  0.333333
    """
    relative = check_flag("relative", relative)
    bar_horizon = 1 if horizon is None else check_count("horizon", horizon)
    given = _sort_by_quantile("forecasts", forecasts)
    baselines = {} if baseline is None else _sort_by_quantile("baseline", baseline)
    check_baseline_quantiles(set(baselines), set(given))
    inputs = {"actual": actual}
    inputs |= {f"the forecast at {quantile}": values for quantile, values in given.items()}
    inputs |= {f"the baseline at {quantile}": values for quantile, values in baselines.items()}
    if by is not None or series is not None:
        check_labels(inputs | {"by": by, "series": series})
    arrays = align_inputs(inputs)
    if arrays[0].ndim != 1:
        raise DataError(f"actual must be one series of bars, got shape {arrays[0].shape}")
    if not len(arrays[0]):
        raise create_nothing_to_score_error("the forecast", next(iter(given)))

    segments = _convert_labels("by", by, len(arrays[0]))
    labels = _find_input_labels(
        inputs.values(), _convert_labels("series", series, len(arrays[0])), relative
    )
    panel, order = _build_scorecard_panel(arrays[0], labels, segments, bar_horizon, relative)

    index: pd.Index = pd.Index(list(given), name="quantile")
    if segments is None:
        grouping = panel.group_rows()
    else:
        codes, names = segments.factorize(sort=True, use_na_sentinel=False)
        grouping = panel.group_rows(codes[order], len(names))
        index = pd.MultiIndex.from_product([names, index], names=["segment", "quantile"])
    ordered = (values[order] for values in arrays)
    outcomes = next(ordered)
    predicted, reference = ({q: next(ordered) for q in keys} for keys in (given, baselines))
    table = build_scorecard(
        panel,
        grouping,
        outcomes,
        predicted,
        reference,
        index,
        relative=relative,
        has_horizon=horizon is not None,
    )
    bar_counts = table["bars"].to_numpy().reshape(-1, len(given)).sum(axis=0)
    if not bar_counts.all():
        raise create_nothing_to_score_error("the forecast", list(given)[bar_counts.argmin()])
    return table


def build_scorecard(
    panel: Panel,
    grouping: Grouping,
    actual: FloatArray,
    forecasts: ArraysByQuantile,
    baseline: ArraysByQuantile,
    index: pd.Index,
    *,
    relative: bool,
    has_horizon: bool,
) -> pd.DataFrame:
    """Return `scorecard`'s table for arrays in the panel's order. A row may have no bars."""
    divisors = compute_divisors(panel, actual) if relative else None
    grouping = add_series_effect(grouping, panel, actual, forecasts)
    columns = score_quantiles(grouping, actual, forecasts, baseline, divisors)
    # Overlap makes breaches cluster, so the slower search for it is skipped where they do not.
    is_suspect = not has_horizon and (columns["cluster_p"] < MAX_OVERLAP_CLUSTER_P).any()
    if is_suspect and (overlap := _estimate_overlap(panel, actual, forecasts)):
        message = (
            t"the outcomes overlap, as those of a {overlap}-bar forecast do, so there are no "
            t"p-values: pass {Parameter('horizon', overlap)}"
        )
        issue_warning(DataWarning(message))
        columns = remove_test_results(columns)
    names = SCORECARD_COLUMNS + ["skill", "dm_p", "skill_bars"] * bool(baseline)
    return pd.DataFrame({x: columns[x].reshape(len(forecasts), -1).T.ravel() for x in names}, index)


def _estimate_overlap(panel: Panel, actual: FloatArray, forecasts: ArraysByQuantile) -> int | None:
    rows = slice(-MAX_EXAMINED_ROWS, None)
    errors = actual[rows] - compute_central_forecast({q: x[rows] for q, x in forecasts.items()})
    is_present = np.isfinite(errors)
    return detect_overlap(errors[is_present], panel.series_codes[rows][is_present])


def check_baseline_quantiles(baseline: set[float], forecasts: set[float]) -> None:
    if unmatched := baseline - forecasts:
        raise ParameterError(
            t"{Parameter('baseline')} has quantile {min(unmatched):g}, which the forecasts lack: "
            t"drop it"
        )


def create_nothing_to_score_error(name: str, quantile: float) -> DataError:
    return DataError(
        f"nothing is left to score for {name} at quantile {quantile:g}: "
        "no bar has both an actual and a forecast"
    )


def _sort_by_quantile(name: str, given: object) -> dict[float, Any]:
    quantiles, columns = split_quantile_columns(name, given)
    by_quantile = dict(zip(map(normalize_quantile, quantiles), columns, strict=True))
    if not quantiles or len(by_quantile) < len(quantiles):
        raise ParameterError(f"{name} must have one or more quantiles, each once, got {quantiles}")
    return {quantile: by_quantile[quantile] for quantile in sorted(by_quantile)}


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


def _find_input_labels(
    inputs: Iterable[object], series: pd.Index | None, relative: bool
) -> RowLabels:
    labelled = next(
        (x for x in map(convert_to_pandas, inputs) if isinstance(x, PANDAS_TYPES)), None
    )
    labels = RowLabels() if labelled is None else find_row_labels(labelled)
    if series is not None:
        labels.symbols = series
    if relative and labels.symbols is None and len(labels.interpretations) != 1:
        check_single_series(labelled)  # these rows cannot be sorted by time
    return labels


def _build_scorecard_panel(
    actual: FloatArray, labels: RowLabels, segments: pd.Index | None, horizon: int, relative: bool
) -> tuple[Panel, RowSelection]:
    times = labels.interpretations[0] if len(labels.interpretations) == 1 else None
    series = labels.symbols
    if series is None and times is not None and not times.is_unique:
        if segments is not None and pd.MultiIndex.from_arrays([times, segments]).is_unique:
            series = segments
        elif relative or horizon > 1:
            raise _create_mixed_series_error("several rows share a time")
        else:  # pooling needs only the rows that share a time
            series = number_rows_by_label(times)
    elif relative and series is None and times is None and _are_separate_series(actual, segments):
        raise _create_mixed_series_error("the labels of by have values of different sizes")
    return build_panel(len(actual), times, series, horizon)


def _are_separate_series(actual: FloatArray, segments: pd.Index | None) -> bool:
    if segments is None:
        return False
    codes, _ = segments.factorize(use_na_sentinel=False)
    jumps = pd.Series(actual).diff().abs()[1:][codes[1:] != codes[:-1]]
    moves = pd.Series(actual).groupby(codes).diff().abs()
    return bool(jumps.median() > MIN_SERIES_JUMP * moves.mean())


def _create_mixed_series_error(evidence: str) -> MultipleSeriesError:
    return MultipleSeriesError(
        t"{evidence}, so the previous row may belong to another series: "
        t"pass each row's series as {Parameter('series', ...)}"
    )
