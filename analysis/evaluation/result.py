"""The result of `evaluate_forecasts`."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.diagnostics import Diagnostic, diagnose_forecasts
from btpinball.analysis.evaluation.loading import format_segment
from btpinball.analysis.evaluation.recommendation import describe_ranking, recommend_model
from btpinball.analysis.evaluation.segments import is_ordered, split_into_periods
from btpinball.analysis.evaluation.verdicts import (
    Finding,
    ScoreTables,
    SegmentVerdicts,
    describe_forecast,
    describe_model,
)
from btpinball.core.errors import Message
from btpinball.scoring.evaluation.comparison import MIN_BATCH_COUNT
from btpinball.scoring.evaluation.evaluator import SKILL_COLUMNS, Evaluator
from btpinball.scoring.evaluation.grouping import Segments
from btpinball.scoring.evaluation.ranking import score_and_rank_models
from btpinball.scoring.evaluation.table import ForecastTable, check_bar_counts
from btpinball.scoring.evaluation.traffic_light import compute_traffic_lights


class EvaluationResult:
    """Scores, a ranking and verdicts for quantile forecasts.

    A breach is an actual beyond its forecast: below it for a quantile up to 0.5, otherwise above
    it. A p-value is NaN where there are too few breaches for its test.

    Attributes
    ----------
    scores : DataFrame
        Indexed by model, quantile and each key of `by`. Columns: bars, absent, loss, coverage,
        kupiec_p, christoffersen_p, crossed, skill, dm_p, skill_bars, tied, coverage_inclusive,
        breach_count, coverage_p (adjusted for the model's quantiles and segments), cluster_p,
        coverage_low and coverage_high (the verdict is a rejection outside them), verdict.
    overall : DataFrame
        The same columns over all bars, indexed by model and quantile. Without `by` it is `scores`.
    ranking : DataFrame
        Indexed by model, best first. Columns: rank, loss, scaled_loss (which is ranked), bars,
        excess_loss (a fraction of the best scaled loss), win_share (of the series), dm_p (the
        p-value in the model confidence set), tied_with_best, and standing: "best", "tied", "worse"
        or "untested".
    name : str
        The name of the file, or "" for a frame.
    actual : str
        The name of the column that was forecast.
    by : tuple of str
        The segment keys.
    relative : bool
        Whether each loss is divided by the size of the last known actual.
    is_scaled : bool
        Whether the ranking divides each loss by the scale of its series.
    labels, baseline_labels : dict
        The name of each forecast's column by (model, quantile), and of its baseline by quantile.
    next_bar : dict
        The built-in forecast of the bar `horizon` after the last, by (model, quantile), if it
        was scored on one series.
    warnings : tuple of Message
        The warnings that the call issued, which a chart or a page shows.
    """

    warnings: tuple[Message, ...] = ()

    def __init__(self, table: ForecastTable, name: str, actual: str, note: Message | None) -> None:
        self._table, self.name, self.actual, self._note = table, name, actual, note
        forecasts = {(model, quantile): x for model, quantile, x in table.iterate_forecasts()}
        self.labels = {key: forecast.label for key, forecast in forecasts.items()}
        self.baseline_labels = {quantile: x.label for quantile, x in table.baselines.items()}
        self.next_bar = {k: x.next_value for k, x in forecasts.items() if x.next_value is not None}
        self.by = tuple(str(labels.name) for labels in table.segment_labels)
        self.relative = table.divisors is not None
        self.is_scaled = table.ranking_scales is not None
        self._evaluator = self._overall_evaluator = Evaluator(table)
        self.overall, self.ranking = score_and_rank_models(self._evaluator)
        check_bar_counts(table, self.overall["bars"])
        self.scores = self.overall
        if self.by:
            self._evaluator = Evaluator(table, Segments.from_labels(table.segment_labels))
            self.scores = self._evaluator.compute_scores()

    def __repr__(self) -> str:
        # A model's quantiles often share one mistake, which is shown once.
        mistakes = {(x.model, x.kind): str(x) for x in reversed(self.diagnostics)}
        return "\n".join([*self.summary, *reversed(mistakes.values())])

    @property
    def row_count(self) -> int:
        """The number of rows in the date range."""
        return len(self._table.panel)

    @property
    def series_count(self) -> int:
        """The number of series in the date range."""
        panel = self._table.panel
        return len(np.unique(panel.series_codes[panel.sequence_starts[:-1]]))

    @cached_property
    def times(self) -> pd.Index:
        """The distinct times from the first row to the last."""
        panel = self._table.panel
        return panel.times[panel.time_codes.min() : panel.time_codes.max() + 1]

    @cached_property
    def horizon(self) -> int:
        """The longest horizon, in bars."""
        return int(self._table.panel.horizons.max())

    @cached_property
    def min_horizon(self) -> int:
        """The shortest horizon, in bars."""
        return int(self._table.panel.horizons.min())

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """A row per model, level (0.9 for quantiles 0.05 and 0.95) and segment.

        Columns: bars, coverage, width, winkler_score.
        """
        return self._evaluator.score_intervals()

    @cached_property
    def overall_intervals(self) -> pd.DataFrame:
        """`intervals` over all bars."""
        return self._overall_evaluator.score_intervals()

    @cached_property
    def shortfalls(self) -> pd.DataFrame:
        """A row per model, quantile and segment that has an expected shortfall.

        Columns: bars, breach_count, fz0_loss, tail_ratio (the total loss beyond the quantile over
        the forecast one), breach_loss_ratio (the mean loss on breaches over their mean forecast
        shortfall), calibration_p, verdict.
        """
        return self._evaluator.score_shortfalls()

    @cached_property
    def overall_shortfalls(self) -> pd.DataFrame:
        """`shortfalls` over all bars."""
        return self._overall_evaluator.score_shortfalls()

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """Probable mistakes in the input: each has a kind, model, quantile and message."""
        return diagnose_forecasts(self._table)

    def get_diagnostics(self, model: str, quantile: float) -> list[Diagnostic]:
        """Return the `diagnostics` of one forecast and of its baseline."""
        return [x for x in self.diagnostics if x.model in (model, None) and x.quantile == quantile]

    @cached_property
    def worst_segments(self) -> pd.DataFrame:
        """The rows of `scores`, the strongest evidence against coverage first."""
        distances = (self.scores["coverage"] - self.scores.index.get_level_values(1)).abs()
        return self.scores.iloc[np.lexsort((-distances, self.scores["coverage_p"]))]

    @property
    def has_ordered_segments(self) -> bool:
        """Whether the segments of `compute_coverage_by_segment` have a natural order."""
        segments = self._evaluator.segments
        return segments is None or is_ordered(segments.index)

    @property
    def periods(self) -> pd.DataFrame:
        """`scores` without the skill, in up to six periods, each named by its first time."""
        return self._period_verdicts.scores

    @cached_property
    def _period_verdicts(self) -> SegmentVerdicts:
        return self._judge_segments(*split_into_periods(self._table))

    def _judge_segments(
        self, segments: Segments, end_names: list[str] | None = None
    ) -> SegmentVerdicts:
        scores = Evaluator(replace(self._table, baselines={}), segments).compute_scores()
        return SegmentVerdicts(scores.drop(columns=SKILL_COLUMNS), segments.index, end_names)

    @cached_property
    def _score_tables(self) -> ScoreTables:
        segmentations = [self._period_verdicts]
        if (segments := self._evaluator.segments) is not None:
            segmentations.insert(0, SegmentVerdicts(self.scores, segments.index))
        elif self.min_horizon < self.horizon:
            horizons = pd.Index(self._table.panel.horizons, name="horizon")
            segmentations.insert(0, self._judge_segments(Segments.from_labels([horizons])))
        return ScoreTables(
            self.overall,
            self.overall_shortfalls,
            self.traffic_lights,
            segmentations,
            self.baseline_labels,
        )

    @cached_property
    def _recommendation(self) -> tuple[str | None, Finding]:
        return recommend_model(self.ranking, self._score_tables, self.diagnostics)

    @property
    def recommended(self) -> str | None:
        """The model to use, or None if the evidence supports none."""
        return self._recommendation[0]

    @cached_property
    def findings(self) -> list[Finding]:
        """Which model to use and why, how the others rank, and where each one fails.

        Each has a subject, a message and a severity: "good", "neutral", "caution" or "bad".
        """
        notes = [Finding("", self._note)] if self._note and not self._table.missing_horizons else []
        grouping = self._overall_evaluator.grouping
        has_few_cutoffs = (
            not grouping.is_independent and round(grouping.block_counts[0]) < MIN_BATCH_COUNT
        )
        ranking = describe_ranking(self.ranking, self._table, has_few_cutoffs)
        models = [describe_model(self._score_tables, model) for model in self.ranking.index]
        return [self._recommendation[1], *ranking, *models, *notes]

    @property
    def summary(self) -> list[str]:
        """The text of `findings`."""
        return list(map(str, self.findings))

    @cached_property
    def verdicts(self) -> dict[tuple[str, float], list[str]]:
        """Sentences on each forecast, by (model, quantile)."""
        return {key: describe_forecast(self._score_tables, *key) for key in self.labels}

    @cached_property
    def forecast_findings(self) -> dict[tuple[str, float], Finding]:
        """`verdicts`, each with the forecast's name and its worst severity."""
        findings = {}
        for (model, quantile), sentences in self.verdicts.items():
            name = model if len(self.ranking) > 1 else self.labels[model, quantile]
            findings[model, quantile] = Finding(
                f"{name} at {quantile:g}",
                Message(" ".join(sentences)),
                self._score_tables.get_severity(model, quantile),
            )
        return findings

    @cached_property
    def observations(self) -> pd.DataFrame:
        """A row per input row, sorted by series, horizon and time.

        Columns: time (timestamps, or integers where the table has none), series (categorical;
        "" for a single unnamed series), horizon, actual.
        """
        panel = self._table.panel
        columns = {
            "time": panel.times[panel.time_codes],
            "series": pd.Categorical.from_codes(
                panel.series_codes, pd.Index(panel.series_names.tolist())
            ),
            "horizon": panel.horizons,
            "actual": self._table.actual,
        }
        return pd.DataFrame(columns)

    def get_forecasts(self, model: str) -> pd.DataFrame:
        """Return a model's forecasts, a column per quantile, aligned with `observations`."""
        return pd.DataFrame({q: x.values for q, x in self._table.forecasts[model].items()})

    def get_baselines(self) -> pd.DataFrame:
        """Return the baseline's forecasts, a column per quantile, aligned with `observations`."""
        columns = {quantile: x.values for quantile, x in self._table.baselines.items()}
        return pd.DataFrame(columns, range(self.row_count))

    @cached_property
    def breaches(self) -> pd.DataFrame:
        """A row per breach, in time order within each model and quantile. A median has none.

        Columns: model, quantile, time, series, horizon, actual, forecast, excess (above zero).
        """
        parts = []
        for model, quantile, forecast in self._table.iterate_forecasts():
            rows = np.flatnonzero(self._table.find_breaches(forecast, quantile) & (quantile != 0.5))
            rows = rows[self._table.panel.time_codes[rows].argsort(kind="stable")]
            part = self.observations.iloc[rows].assign(forecast=forecast.values[rows])
            part.insert(0, "model", model)
            part.insert(1, "quantile", quantile)
            parts.append(part.assign(excess=(part["actual"] - part["forecast"]).abs()))
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def traffic_lights(self) -> pd.DataFrame:
        """The Basel zones of each one-bar forecast at 0.01 or 0.99, by model, quantile and series.

        Columns for the last 250 bars: breach_count, missing_count (outcomes with no forecast, which
        count toward the zone), zone. For the worst 250: worst_count (breaches and missing
        forecasts), worst_zone, worst_end. A series with fewer bars has no row.
        """
        return compute_traffic_lights(self._table)

    def compute_cumulative_loss_difference(self) -> pd.DataFrame:
        """Return each model's running total of loss minus the reference's, indexed by time.

        The reference is the best model or, for a single model, the baseline. `columns.name` is
        its name, and the losses are those of the ranking. With nothing to compare, it is empty.
        """
        table, reference = self._table, self.ranking.index[0]
        models, quantiles = dict(table.forecasts), table.find_common_quantiles()
        if len(models) == 1 and table.baselines:
            quantiles, reference = list(table.baselines), "the baseline"
            models[reference] = table.baselines
        losses = pd.DataFrame(
            {
                model: sum(table.compute_losses(x[q], q) for q in quantiles)
                for model, x in models.items()
            },
            range(len(table.panel) if quantiles else 0),
        )
        scales = 1 if table.ranking_scales is None or not quantiles else table.ranking_scales
        losses = losses.div(len(quantiles) * scales, axis="index").dropna()
        differences = losses.drop(columns=reference).sub(losses[reference], axis="index")
        totals = differences.groupby(table.panel.time_codes[differences.index]).sum().cumsum()
        times = table.panel.times[totals.index].rename("time")
        return totals.set_axis(times).rename_axis(columns=reference)

    def compute_cumulative_excess_breaches(self) -> pd.DataFrame:
        """Return the running total of breaches minus those expected, indexed by time.

        There is a column per model and quantile, except the median.
        """
        table, columns = self._table, {}
        codes = table.panel.time_codes - table.panel.time_codes.min()
        for model, quantile, forecast in table.iterate_forecasts():
            if quantile != 0.5:
                expected = table.find_scored_rows(forecast) * min(quantile, 1 - quantile)
                excesses = table.find_breaches(forecast, quantile) - expected
                columns[model, quantile] = np.bincount(codes, excesses).cumsum()
        names = pd.MultiIndex.from_tuples(list(columns), names=["model", "quantile"])
        return pd.DataFrame(columns, self.times.rename("time"), names)

    def compute_coverage_by_segment(self) -> pd.DataFrame:
        """Return coverage by the segments of `by` or, without `by`, by `periods`.

        Indexed by model, quantile and segment (text). Columns: bars, coverage, coverage_low,
        coverage_high, verdict. Segments with no bars are left out.
        """
        scores = self.scores if self.by else self.periods
        keys = [(*key[:2], format_segment(key[2:])) for key in scores.index]
        index = pd.MultiIndex.from_tuples(keys, names=["model", "quantile", "segment"])
        names = ["bars", "coverage", "coverage_low", "coverage_high", "verdict"]
        return scores[names].set_axis(index)
