"""Models ranked by their mean pinball loss, on the rows and quantiles that all of them have."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.scoring.evaluation.comparison import (
    MIN_COMPARISON_BREACH_COUNT,
    compute_confidence_set_p,
    count_degrees,
    sum_batches,
)
from btpinball.scoring.evaluation.evaluator import Evaluator, ModelScores
from btpinball.scoring.significance import SIGNIFICANCE_LEVEL

BEST, TIED, WORSE, UNTESTED = "best", "tied", "worse", "untested"


@np.errstate(all="ignore")
def score_and_rank_models(evaluator: Evaluator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores and the ranking over all rows, from one pass over each forecast."""
    table, quantile_count = evaluator.table, len(evaluator.table.find_common_quantiles())
    models = pd.Index(table.forecasts, name="model")
    losses = np.full((len(models), len(table.panel)), 0.0 if quantile_count else np.nan)
    scores = {m: evaluator.score_model(m, x) for m, x in zip(models, losses, strict=True)}
    is_missing = np.isnan(losses).any(axis=0)
    missing_rows = np.flatnonzero(is_missing)
    losses[:, missing_rows] = 0
    bar_count = len(is_missing) - len(missing_rows)
    means = losses.sum(axis=1) / (bar_count * quantile_count)
    if table.ranking_scales is not None:
        losses /= table.ranking_scales
    scaled = pd.Series(losses.sum(axis=1) / (bar_count * quantile_count), models)

    win_shares = p_values = np.full(len(models), np.nan)
    if len(models) > 1 and bar_count:
        starts = table.panel.sequence_starts[:-1]
        series_starts = starts[np.diff(table.panel.series_codes[starts], prepend=-1) > 0]
        has_rows = np.logical_or.reduceat(~is_missing, series_starts)
        if np.count_nonzero(has_rows) > 1:
            totals = np.add.reduceat(losses, series_starts, axis=1)[:, has_rows]
            is_winner = totals == totals.min(axis=0)
            win_shares = (is_winner / is_winner.sum(axis=0)).mean(axis=1)
        losses[:, missing_rows] = np.nan
        p_values = _test_models(evaluator, scores, losses, bar_count, int(scaled.argmin()))
    is_best = np.arange(len(models)) == np.argsort(scaled.to_numpy(), kind="stable")[0]
    standings = np.select(
        [is_best & (bar_count > 0), np.isnan(p_values), p_values < SIGNIFICANCE_LEVEL],
        [BEST, UNTESTED, WORSE],
        TIED,
    )
    columns = {
        "rank": scaled.rank(method="min", na_option="bottom").astype(int),
        "loss": means,
        "scaled_loss": scaled,
        "bars": bar_count,
        "excess_loss": (scaled / scaled.min() - 1).mask(scaled == scaled.min(), 0),
        "win_share": win_shares,
        "dm_p": np.where(is_best, np.nan, p_values),
        "tied_with_best": np.isin(standings, [BEST, TIED]),
        "standing": standings,
    }
    ranking = pd.DataFrame(columns, models).sort_values("rank", kind="stable")
    return evaluator.compute_scores(scores), ranking


def _test_models(
    evaluator: Evaluator,
    scores: Mapping[str, ModelScores],
    losses: FloatArray,
    bar_count: int,
    best: int,
) -> FloatArray:
    """Return each model's p-value in the confidence set, or NaN if it cannot be tested."""
    table, grouping, models = evaluator.table, evaluator.grouping, list(scores)
    quantiles = table.find_common_quantiles()
    breach_counts = bar_count * np.array(
        [
            x.columns["effective_rate"][np.isin(list(table.forecasts[model]), quantiles)].sum()
            for model, x in scores.items()
        ]
    )
    is_tested = np.maximum(breach_counts, breach_counts[best]) >= MIN_COMPARISON_BREACH_COUNT - 1e-9
    is_tested &= [model not in table.missing_horizons for model in models]
    is_infinite = np.isinf(losses).any(axis=1)
    is_tested &= ~is_infinite
    p_values = np.where(is_infinite & ~is_infinite[best], 0, np.nan)
    if models[best] in table.missing_horizons or not is_tested.any():
        return p_values
    is_tested[best] = True
    batches = []
    for index in np.flatnonzero(is_tested):
        cell_sums = grouping.cells.sum_rows(losses[index])
        totals, batch_counts = sum_batches(grouping, cell_sums)
        batches.append(totals[0, : int(batch_counts[0])])
    degrees = count_degrees(batch_counts, breach_counts[is_tested].max())
    if degrees[0] >= 1:
        p_values[is_tested] = compute_confidence_set_p(np.array(batches), degrees)
    return p_values
