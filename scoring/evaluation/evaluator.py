"""The scores, tests and verdicts of each model of a forecast table."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.scoring.codes import Integers, Mask
from btpinball.scoring.evaluation.calibration import (
    CoverageTest,
    compute_christoffersen_p,
    compute_cluster_p,
    compute_shortfall_p,
)
from btpinball.scoring.evaluation.comparison import (
    compute_dm_p,
    count_degrees,
    sum_batches,
)
from btpinball.scoring.evaluation.dependence import (
    MAX_CORRELATED_BREACH_COUNT,
    Dependence,
    SeriesCorrelation,
    estimate_series_correlation,
    measure_dependence,
)
from btpinball.scoring.evaluation.grouping import Grouping, Segments
from btpinball.scoring.evaluation.table import (
    ForecastTable,
    compute_center,
    get_sources,
    normalize_quantile,
)
from btpinball.scoring.significance import SIGNIFICANCE_LEVEL
lazy from btpinball.scoring.kernels.compilation import prepare_input
lazy from btpinball.scoring.kernels.evaluation import HISTORY_COUNT, sum_forecast_rows

type Columns = dict[str, NDArray[Any]]

ON_TARGET = "on target"
TOO_WIDE = "needlessly padded"
TOO_NARROW = "breaking its promise"
UNTESTABLE = "too few bars to judge"
NEEDS_HORIZON = "needs a horizon"

SCORECARD_COLUMNS = [
    *("bars", "absent", "loss", "coverage"),
    *("kupiec_p", "christoffersen_p", "crossed"),
]
SKILL_COLUMNS = ["skill", "dm_p", "skill_bars"]
SCORE_COLUMNS = [
    *SCORECARD_COLUMNS,
    *SKILL_COLUMNS,
    *("tied", "coverage_inclusive", "breach_count", "coverage_p", "cluster_p"),
    *("coverage_low", "coverage_high", "verdict"),
]
INTERVAL_COLUMNS = ["bars", "coverage", "width", "winkler_score"]
SHORTFALL_COLUMNS = [
    *("bars", "breach_count", "fz0_loss", "tail_ratio"),
    *("breach_loss_ratio", "calibration_p", "verdict"),
]
# A model's overall verdicts share SIGNIFICANCE_LEVEL. Its verdicts in one set of segments share
# this fraction of it, so that the total over all rows, the segments and the periods is 7.5%.
SEGMENT_LEVEL_SHARE = 0.25
MAX_TIE_RATIO = 0.5  # of the ties to the expected breaches, for the tests of clustering

_OMITTED = np.empty(0)


class ModelScores(NamedTuple):
    """Columns with a value for each quantile and segment, in that order."""

    columns: Columns
    test: CoverageTest


class Evaluator:
    """Scores the models of `table` over all rows, or in each of `segments`."""

    def __init__(self, table: ForecastTable, segments: Segments | None = None) -> None:
        self.table, self.segments = table, segments
        self.grouping = Grouping(table.panel, segments)

    @cached_property
    def correlations(self) -> dict[str, SeriesCorrelation]:
        table, grouping = self.table, self.grouping
        rate = min(min(q, 1 - q) for _, q, _ in table.iterate_forecasts())
        if (
            grouping.is_independent
            or len(table.panel.series_names) == 1
            or grouping.block_counts.min() * rate >= MAX_CORRELATED_BREACH_COUNT
        ):
            return dict.fromkeys(table.forecasts, SeriesCorrelation())
        # A tail's widening after a cutoff is common to all series, and the center has none.
        errors = (
            (m, table.actual - compute_center(x, slice(None))) for m, x in table.forecasts.items()
        )
        return {model: estimate_series_correlation(table.panel, x) for model, x in errors}

    @np.errstate(all="ignore")
    def score_model(self, model: str, row_losses: FloatArray | None = None) -> ModelScores:
        """Return the figures that need no verdict.

        Each row's loss at the quantiles that all models have is added to `row_losses`.
        """
        forecasts = self.table.forecasts[model]
        common_quantiles = [] if row_losses is None else self.table.find_common_quantiles()
        columns = _concatenate_columns(
            [
                self._sum_forecast(model, q, row_losses if q in common_quantiles else None)
                for q in forecasts
            ]
        )
        dependence = Dependence(*map(columns.pop, Dependence._fields))
        rates, bar_counts, breach_counts = columns["rate"], columns["bars"], columns["breach_count"]
        # On coarse ticks a true quantile often equals the actual, so a tie counts either way.
        hits = np.clip(bar_counts * rates, breach_counts, breach_counts + columns["tied"])
        test = CoverageTest(hits, bar_counts.astype(float), rates, dependence)
        transitions = columns.pop("transitions")
        kupiec_p = test.compute_kupiec_p()
        christoffersen_p = compute_christoffersen_p(transitions, kupiec_p, dependence)
        cluster_p = compute_cluster_p(transitions, dependence)
        # Ties leave each row its own chance of a breach, which these tests would take for clusters.
        has_ties = columns["tied"] > MAX_TIE_RATIO * bar_counts * rates
        # So do horizons, where the forecast is off target at only some of them.
        has_mixed_rates = (kupiec_p < SIGNIFICANCE_LEVEL) & self.table.panel.has_several_horizons
        has_no_pair = np.isnan(kupiec_p) & (breach_counts < 2)
        columns |= {
            "kupiec_p": kupiec_p,
            "christoffersen_p": np.where(has_ties, np.nan, christoffersen_p),
            "cluster_p": np.where(has_ties | has_mixed_rates | has_no_pair, np.nan, cluster_p),
            "crossed": self._count_crossed_rows(model),
        }
        return ModelScores(self._withhold_invalid_tests(model, columns), test)

    def _sum_forecast(self, model: str, quantile: float, row_losses: FloatArray | None) -> Columns:
        table, grouping = self.table, self.grouping
        forecast, baseline = table.forecasts[model][quantile], table.baselines.get(quantile)
        # Independent rows need no sums by cell, except for the comparison.
        codes, code_count = grouping.segment_codes, grouping.segment_count
        if not grouping.is_independent:
            codes, code_count = grouping.cells.codes, len(grouping.cells.periods)
        transitions = np.zeros((grouping.segment_count, 2 * HISTORY_COUNT), np.int32)
        sums = np.zeros((code_count, 5))
        differences = np.zeros((len(grouping.cells.periods) if baseline else 0, 2))
        sum_forecast_rows(
            prepare_input(table.actual),
            prepare_input(forecast.source),
            prepare_input(baseline.values if baseline else _OMITTED),
            prepare_input(_OMITTED if table.divisors is None else table.divisors),
            quantile,
            np.empty(0, np.intp) if forecast.order is None else forecast.order,
            grouping.links,
            grouping.segment_codes,
            codes,
            grouping.cells.codes if baseline else codes,
            transitions.ravel(),
            sums.ravel(),
            differences.ravel(),
            _OMITTED if row_losses is None else row_losses,
        )
        totals = sums if grouping.is_independent else grouping.cells.sum_segments(sums)
        other_count, breach_count, tie_count = totals[:, :3].T.astype(int)
        loss, baseline_loss = totals[:, 3:].T
        bar_count, rate = other_count + breach_count + tie_count, min(quantile, 1 - quantile)
        dependence = measure_dependence(
            grouping,
            self.correlations[model],
            rate,
            sums[:, 0] + sums[:, 1] + sums[:, 2],
            sums[:, 1] + sums[:, 2] / 2,  # a tie counts as half a breach
            breach_count + tie_count / 4 - (breach_count + tie_count / 2) ** 2 / bar_count,
            np.maximum(bar_count * rate, breach_count),
        )
        # The larger of the nominal and the observed rate of the rarer outcome, per independent row.
        effective_rate = np.clip(breach_count / bar_count, rate, 0.5) / dependence.design_effect
        below_count = other_count if quantile > 0.5 else breach_count
        skill = dm_p = np.full(len(bar_count), np.nan)
        shared_count = np.zeros(len(bar_count))
        if baseline:
            shared_count, difference = grouping.cells.sum_segments(differences).T
            skill = 0 - difference / baseline_loss  # never -0.0
            batches, batch_count = sum_batches(grouping, differences)
            degrees = count_degrees(batch_count, shared_count * effective_rate)
            dm_p = compute_dm_p(batches, batch_count, degrees)
        return dependence._asdict() | {
            "transitions": transitions,
            "rate": np.full(len(bar_count), rate),
            "effective_rate": effective_rate,
            "bars": bar_count,
            "absent": grouping.row_counts - bar_count,
            "loss": loss / bar_count,
            "coverage": below_count / bar_count,
            "coverage_inclusive": (below_count + tie_count) / bar_count,
            "tied": tie_count,
            "breach_count": breach_count,
            "skill": skill,
            "dm_p": dm_p,
            "skill_bars": shared_count.astype(int),
        }

    def _count_crossed_rows(self, model: str) -> Integers:
        grouping = self.grouping
        values, order = get_sources(list(self.table.forecasts[model].values()))
        counts = []
        for rows in find_crossed_rows(values):
            rows = np.flatnonzero(np.isin(order, rows)) if order is not None and len(rows) else rows
            counts.append(
                np.bincount(grouping.segment_codes[rows], minlength=grouping.segment_count)
            )
        return np.concatenate(counts)

    def compute_scores(self, scores: dict[str, ModelScores] | None = None) -> pd.DataFrame:
        """Return `SCORE_COLUMNS` for each model, quantile and segment."""
        scores = scores or {model: self.score_model(model) for model in self.table.forecasts}
        keys = [(model, quantile) for model, quantile, _ in self.table.iterate_forecasts()]
        parts = [self._add_verdicts(model, *x) for model, x in scores.items()]
        return self._build_frame(keys, "quantile", parts, SCORE_COLUMNS)

    @np.errstate(all="ignore")
    def _add_verdicts(self, model: str, columns: Columns, test: CoverageTest) -> Columns:
        quantiles = np.repeat(list(self.table.forecasts[model]), self.grouping.segment_count)
        bar_counts, tie_counts = columns["bars"], columns["tied"]
        level, p = self._compute_level(model), test.compute_binomial_p(test.hits)
        # A median has no safe side.
        is_too_wide = (test.hits < bar_counts * test.rate) & (quantiles != 0.5)
        least, most = test.find_accepted_counts(level)
        is_bounded = (least > 0) | (most < bar_counts)
        least = np.maximum(least - tie_counts, 0)
        if (is_upper := quantiles > 0.5).any():  # its coverage counts neither breaches nor ties
            mirrored = np.maximum(bar_counts - tie_counts - [most, least], 0)
            least, most = np.where(is_upper, mirrored, [least, most])
        verdict_columns = {
            "coverage_p": np.minimum(p * SIGNIFICANCE_LEVEL / level, 1),
            "coverage_low": np.where(is_bounded, least / bar_counts, np.nan),
            "coverage_high": np.where(is_bounded, most / bar_counts, np.nan),
            "verdict": _select_verdicts(p < level, is_too_wide, test.has_power(level)),
        }
        return self._withhold_invalid_tests(model, columns | verdict_columns)

    def _compute_level(self, model: str) -> float:
        """Return the significance level of each of a model's verdicts, after Bonferroni."""
        test_count = len(self.table.forecasts[model]) + len(self.table.shortfalls.get(model, ()))
        share = 1 if self.segments is None else SEGMENT_LEVEL_SHARE / self.grouping.segment_count
        return SIGNIFICANCE_LEVEL * share / test_count

    def score_intervals(self) -> pd.DataFrame:
        """Return `INTERVAL_COLUMNS` for each model, central interval and segment."""
        parts = {}
        for model, forecasts in self.table.forecasts.items():
            for lower in sorted((q for q in forecasts if q < 0.5), reverse=True):
                if (upper := normalize_quantile(1 - lower)) in forecasts:
                    parts[model, round(upper - lower, 14)] = self._score_interval(
                        model, lower, upper
                    )
        return self._build_frame(parts, "level", list(parts.values()), INTERVAL_COLUMNS)

    @np.errstate(all="ignore")
    def _score_interval(self, model: str, *quantiles: float) -> Columns:
        table, grouping, forecasts = self.table, self.grouping, self.table.forecasts[model]
        lower, upper = (forecasts[q].values for q in quantiles)
        losses = np.add(*(table.compute_losses(forecasts[q], q) for q in quantiles))
        is_scored = ~np.isnan(losses)
        widths = upper - lower if table.divisors is None else (upper - lower) / table.divisors
        bar_count = grouping.count_rows(is_scored)
        is_inside = (lower <= table.actual) & (table.actual <= upper) & is_scored
        return {
            "bars": bar_count,
            "coverage": grouping.count_rows(is_inside) / bar_count,
            "width": grouping.sum_rows(widths, is_scored) / bar_count,
            "winkler_score": grouping.sum_rows(losses, is_scored) / quantiles[0] / bar_count,
        }

    def score_shortfalls(self) -> pd.DataFrame:
        """Return `SHORTFALL_COLUMNS` for each model, quantile with a shortfall, and segment."""
        parts = {
            (model, quantile): self._score_shortfall(model, quantile)
            for model, shortfalls in self.table.shortfalls.items()
            for quantile in shortfalls
        }
        return self._build_frame(parts, "quantile", list(parts.values()), SHORTFALL_COLUMNS)

    @np.errstate(all="ignore")
    def _score_shortfall(self, model: str, quantile: float) -> Columns:
        table, grouping = self.table, self.grouping
        rate, sign = (quantile, 1) if quantile <= 0.5 else (1 - quantile, -1)
        lines = (
            table.actual,
            *(x[model][quantile].values for x in (table.forecasts, table.shortfalls)),
        )
        actual, forecast, shortfall = (sign * x for x in lines)
        depths = np.maximum(forecast - actual, 0)
        excesses = depths / np.where(shortfall < forecast, forecast - shortfall, np.nan)
        is_scored, is_breach = ~np.isnan(excesses), excesses > 0
        bar_count, breach_count = grouping.count_rows(is_scored), grouping.count_rows(is_breach)
        total, square_sum = (grouping.sum_rows(x, is_breach) for x in (excesses, excesses**2))
        expected = bar_count.astype(np.float64) * rate
        # Ties take the place of breaches, so fewer and larger excesses make up the expected total.
        tie_count = grouping.count_rows(is_scored & (actual == forecast))
        effective_count = np.maximum(expected - tie_count, breach_count)
        cell_counts, cell_sums = grouping.cells.sum_rows(excesses).T
        variance = square_sum - total**2 / bar_count
        dependence = measure_dependence(
            grouping,
            self.correlations[model],
            rate,
            cell_counts,
            cell_sums,
            variance,
            effective_count / 2,
        )
        p = compute_shortfall_p(total, square_sum, expected, effective_count, rate, dependence)
        # The remaining figures measure moves, which need the actual at the cutoff.
        actual, forecast, shortfall = (sign * table.move_scale.convert_to_moves(x) for x in lines)
        depths = np.maximum(forecast - actual, 0)
        fz0_losses = (forecast - depths / rate) / shortfall + np.log(-shortfall) - 1
        has_fz0, has_move = is_scored & (shortfall < 0), is_breach & ~np.isnan(actual)
        realized, predicted = (grouping.sum_rows(x, has_move) for x in (actual, shortfall))
        columns = {
            "bars": bar_count,
            "breach_count": breach_count,
            "fz0_loss": grouping.sum_rows(fz0_losses, has_fz0) / grouping.count_rows(has_fz0),
            "tail_ratio": total / expected,
            "breach_loss_ratio": np.where(predicted < 0, realized / predicted, np.nan),
            "calibration_p": p,
            "verdict": _select_verdicts(p < self._compute_level(model), total < expected, p >= 0),
        }
        return self._withhold_invalid_tests(model, columns)

    def _withhold_invalid_tests(self, model: str, columns: Columns) -> Columns:
        """Remove the p-values, ranges and verdicts of a model whose horizon is unknown."""
        if model not in self.table.missing_horizons:
            return columns
        row_count = len(columns["bars"])
        names = [name for name in columns if name.endswith(("_p", "_low", "_high"))]
        withheld: Columns = {name: np.full(row_count, np.nan) for name in names}
        return columns | withheld | {"verdict": np.full(row_count, NEEDS_HORIZON)}

    def _build_frame(
        self,
        keys: Iterable[tuple[str, float]],
        key_name: str,
        parts: list[Columns],
        column_names: list[str],
    ) -> pd.DataFrame:
        """Join `parts`, which have a row for each of `keys` and each segment, in that order."""
        index = pd.MultiIndex.from_tuples(list(keys), names=["model", key_name])
        if self.segments is not None:
            segments = self.segments.index
            labels = segments[np.tile(np.arange(len(segments)), len(index))]
            levels = [
                x.get_level_values(level)
                for x in (index.repeat(len(segments)), labels)
                for level in range(x.nlevels)
            ]
            index = pd.MultiIndex.from_arrays(levels)
        frame = pd.DataFrame(_concatenate_columns(parts) if parts else None, index, column_names)
        return frame if self.segments is None else frame[frame["bars"] > 0]


def _concatenate_columns(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _select_verdicts(is_rejected: Mask, is_too_wide: Mask, has_power: Mask) -> NDArray[np.str_]:
    conditions = [is_rejected & is_too_wide, is_rejected, has_power]
    return np.select(conditions, [TOO_WIDE, TOO_NARROW, ON_TARGET], UNTESTABLE)


def find_crossed_rows(forecasts: Sequence[FloatArray]) -> list[Integers]:
    """Return the rows on which each of `forecasts`, by ascending quantile, is out of order."""
    is_ordered = np.ones(len(forecasts[0]), bool)
    for lower, upper in pairwise(forecasts):
        is_ordered &= lower <= upper
    rows = np.flatnonzero(~is_ordered)  # crossed, or with a missing value that may hide a crossing
    values = np.array([forecast[rows] for forecast in forecasts])
    is_crossed = values < np.fmax.accumulate(values)
    is_crossed |= values > np.fmin.accumulate(values[::-1])[::-1]
    return [rows[mask] for mask in is_crossed]
