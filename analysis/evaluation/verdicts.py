"""Scores as verdicts, and as plain-language sentences."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.analysis.evaluation.segments import format_segment
from btpinball.core.arrays import FloatArray
from btpinball.scoring.quantile_scores import Columns
from btpinball.scoring.significance import MIN_BREACH_COUNT, SIGNIFICANCE_LEVEL

type Row = Mapping[Hashable, Any]

ON_TARGET = "on target"
TOO_WIDE = "needlessly padded"
TOO_NARROW = "breaking its promise"
UNTESTABLE = "too few bars to judge"
NEEDS_HORIZON = "needs a horizon"
MIN_REPORTED_TIE_SHARE = 0.01
MAX_LISTED_NAMES = 8


def classify_coverage(columns: Columns, quantiles: FloatArray, level: float) -> NDArray[np.str_]:
    """Return the verdict on each row of scores, at the significance `level`."""
    expected_counts = columns["effective_bars"] * np.minimum(quantiles, 1 - quantiles)
    is_testable = ~np.isnan(columns["coverage_p"]) & (expected_counts + 1e-9 >= MIN_BREACH_COUNT)
    # A median has no safe side.
    is_too_wide = (columns["coverage"] - quantiles) * (quantiles - 0.5) > 0
    return _select_verdicts(columns["coverage_p"] < level, is_too_wide, is_testable)


def classify_shortfall(columns: Columns, level: float) -> NDArray[np.str_]:
    """Return the verdict on each row of shortfall scores, at the significance `level`."""
    p = columns["calibration_p"]
    return _select_verdicts(p < level, columns["tail_ratio"] < 1, ~np.isnan(p))


def _select_verdicts(
    is_rejected: NDArray[np.bool_], is_too_wide: NDArray[np.bool_], is_testable: NDArray[np.bool_]
) -> NDArray[np.str_]:
    conditions = [is_rejected & is_too_wide, is_rejected, is_testable]
    return np.select(conditions, [TOO_WIDE, TOO_NARROW, ON_TARGET], UNTESTABLE)


def select_worst_segments(scores: pd.DataFrame) -> pd.DataFrame:
    """Sort segment rows by the evidence against their coverage, the strongest first."""
    quantiles = scores.index.get_level_values(1).to_numpy()
    distances = (scores["coverage"] - quantiles).abs()
    return scores.iloc[np.lexsort((-distances, scores["coverage_p"]))]


def describe_forecast(
    row: Row, quantile: float, segments: pd.DataFrame | None, has_baseline: bool
) -> list[str]:
    """Return sentences on the coverage, the clustering, the baseline and the segments."""
    side, nominal_rate = ("above", 1 - quantile) if quantile > 0.5 else ("below", quantile)
    sentences = [
        f"{row['verdict'].capitalize()}: the actual was {side} it on "
        f"{row['breach_count'] / row['bars']:.1%} of bars, "
        f"against {nominal_rate * 100:.4g}% promised."
    ]
    if (tie_share := row["tied"] / row["bars"]) >= MIN_REPORTED_TIE_SHARE:
        sentences.append(
            f"It equalled the actual on {tie_share:.1%} of bars, which count either way."
        )
    if row["verdict"] == UNTESTABLE and row["bars"] * nominal_rate >= MIN_BREACH_COUNT:
        sentences.append(
            f"Its {row['bars']:,} bars overlap or move together: a test needs more cutoffs."
        )
    if row["cluster_p"] < SIGNIFICANCE_LEVEL:
        sentences.append("Its misses cluster: one makes the next more likely.")
    elif row["breach_count"] and not np.isnan(row["cluster_p"]):
        sentences.append("Its misses show no clustering.")
    if has_baseline and row["verdict"] != NEEDS_HORIZON:
        sentences.append(_describe_skill(row))
    if row["crossed"]:
        sentences.append(f"It crosses another quantile's forecast on {row['crossed']:,} bars.")
    if segments is not None:
        for verdict in (TOO_NARROW, TOO_WIDE):
            rejected = segments.index[segments["verdict"] == verdict]
            if len(rejected):
                names = _join_names(
                    [format_segment(key[2:]) for key in rejected], segments.index.nlevels > 3
                )
                sentences.append(f"It is {verdict} in these segments: {names}.")
    return sentences


def _describe_skill(row: Row) -> str:
    skill, p = row["skill"], row["dm_p"]
    if not np.isfinite(skill):
        return "There is too little to compare it with a baseline."
    gap = f"its loss is {abs(skill):,.1%} {'lower' if skill > 0 else 'higher'}"
    if row["skill_bars"] < row["bars"]:
        gap += f" on the {row['skill_bars']:,} bars that both have"
    if np.isnan(p):
        return f"There are too few breaches to test it against the baseline: {gap}."
    if p >= SIGNIFICANCE_LEVEL:
        return f"It cannot be told from the baseline: {gap}, which may be chance."
    return f"It {'beats' if skill > 0 else 'loses to'} the baseline: {gap}."


def describe_shortfall(row: Row) -> str:
    if np.isnan(row["tail_ratio"]):
        return "Its shortfall has no bar to score."
    return (
        f"Shortfall: {row['verdict']}. Losses beyond the quantile were "
        f"{row['tail_ratio']:.2f} times those forecast."
    )


def describe_ranking(ranking: pd.DataFrame) -> list[str]:
    """Return sentences on the best model, and on which others differ from it."""
    best, others = ranking.index[0], ranking.iloc[1:]
    if others.empty:
        return []
    if not ranking["bars"].iloc[0]:
        return ["The models cannot be ranked: they have no quantile, or no bar, in common."]
    sentences = [
        f"{best} has the lowest loss, on the {ranking['bars'].iloc[0]:,} bars that all have."
    ]
    is_untested = others["dm_p"].isna()
    for template, is_selected in [
        ("It beats {}.", ~others["tied_with_best"]),
        ("Its lead over {} may be chance.", others["tied_with_best"] & ~is_untested),
        ("Its lead over {} could not be tested.", is_untested),
    ]:
        if is_selected.any():
            sentences.append(template.format(_join_names(list(others.index[is_selected]))))
    return sentences


def describe_calibration(model: str, verdicts: pd.Series[str]) -> str:
    """Return one sentence on a model, given its verdict at each quantile."""
    parts = [
        f"{verdict} at {_join_names([f'{quantile:g}' for quantile in group.index])}"
        for verdict, group in verdicts.groupby(verdicts, sort=False)
    ]
    return f"{model}: {'; '.join(parts)}."


def describe_segments(worst_segments: pd.DataFrame) -> str:
    """Return one sentence on the segment rows, which `select_worst_segments` has sorted."""
    rejected = worst_segments[worst_segments["verdict"].isin([TOO_NARROW, TOO_WIDE])]
    total_count = _count_segments(worst_segments)
    if rejected.empty:
        return f"None of the {total_count:,} segments is shown to be off target."
    model, quantile, *labels = rejected.index[0]
    return (
        f"A forecast is off target in {_count_segments(rejected):,} of "
        f"{total_count:,} segments. The worst is {format_segment(tuple(labels))}, where {model} at "
        f"{quantile:g} covers {rejected['coverage'].iloc[0]:.1%}."
    )


def _count_segments(scores: pd.DataFrame) -> int:
    return len(scores.droplevel([0, 1]).index.unique())  # nunique omits the unlabelled segment


def _join_names(names: Sequence[str], has_commas: bool = False) -> str:
    text = ("; " if has_commas else ", ").join(names[:MAX_LISTED_NAMES])
    return text + (
        f" and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else ""
    )
