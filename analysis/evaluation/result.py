"""The result of `evaluate_forecasts`."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.diagnostics import Diagnostic, diagnose_forecasts
from btpinball.analysis.evaluation.forecast_table import ForecastTable, get_values
from btpinball.analysis.evaluation.score_tables import TableScorer
from btpinball.analysis.evaluation.segments import format_segment, split_into_periods
from btpinball.analysis.evaluation.verdicts import (
    describe_calibration,
    describe_forecast,
    describe_ranking,
    describe_segments,
    describe_shortfall,
    select_worst_segments,
)
from btpinball.scoring.model_ranking import restrict_to_common_rows
from btpinball.scoring.traffic_light import BASEL_QUANTILES, classify_zones, count_recent_breaches


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationResult:
    """Scores, a ranking and verdicts for quantile forecasts.

    A breach is an actual beyond its forecast: below it for a quantile up to 0.5, otherwise above
    it. A p-value is NaN where there are too few breaches for its test.

    Attributes
    ----------
    scores : DataFrame
        Indexed by model, quantile and each key of `by`. Columns: bars, absent, loss, coverage,
        kupiec_p, christoffersen_p, crossed, tied, breach_count, coverage_p, cluster_p,
        coverage_low and coverage_high (the acceptance interval), skill, dm_p, skill_bars, verdict.
    overall : DataFrame
        The same columns over all bars, indexed by model and quantile. Without `by` it is `scores`.
    ranking : DataFrame
        Indexed by model, best first. Columns: rank, loss, bars, excess_loss (a fraction of the
        best model's loss), dm_p (against the best, corrected for multiple comparisons),
        tied_with_best.
    name : str
        The name of the file, or "" for a frame.
    actual : str
        The name of the column that was forecast.
    by : tuple of str
        The segment keys.
    relative : bool
        Whether each loss is divided by the size of the previous actual.
    labels, baseline_labels : dict
        The name of each forecast's column by (model, quantile), and of its baseline by quantile.
    next_bar : dict
        The built-in forecast of the bar `horizon` after the last, by (model, quantile), if it
        was scored on one series.
    """

    scores: pd.DataFrame
    overall: pd.DataFrame
    ranking: pd.DataFrame
    name: str
    actual: str
    by: tuple[str, ...]
    relative: bool
    labels: dict[tuple[str, float], str]
    baseline_labels: dict[float, str]
    next_bar: dict[tuple[str, float], float]
    _table: ForecastTable = field(kw_only=True)
    _overlaps: dict[str, int] = field(kw_only=True)
    _scorer: TableScorer = field(kw_only=True)
    _overall_scorer: TableScorer = field(kw_only=True)

    def __repr__(self) -> str:
        return "\n".join([*self.summary, *map(str, self.diagnostics)])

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
        return self._scorer.score_intervals()

    @cached_property
    def overall_intervals(self) -> pd.DataFrame:
        """`intervals` over all bars."""
        return self._overall_scorer.score_intervals()

    @cached_property
    def shortfalls(self) -> pd.DataFrame:
        """A row per model, quantile and segment that has an expected shortfall.

        Columns: bars, breach_count, fz0_loss, tail_ratio (the realized loss beyond the quantile
        over the forecast one), calibration_p, verdict.
        """
        return self._scorer.score_shortfalls()

    @cached_property
    def overall_shortfalls(self) -> pd.DataFrame:
        """`shortfalls` over all bars."""
        return self._overall_scorer.score_shortfalls()

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """Probable mistakes in the input: each has a kind, model, quantile and message."""
        return diagnose_forecasts(self._table, self._overlaps)

    def get_diagnostics(self, model: str, quantile: float) -> list[Diagnostic]:
        """Return the `diagnostics` of one forecast and of its baseline."""
        return [x for x in self.diagnostics if x.model in (model, None) and x.quantile == quantile]

    @cached_property
    def worst_segments(self) -> pd.DataFrame:
        """The rows of `scores`, the strongest evidence against coverage first."""
        return select_worst_segments(self.scores)

    @cached_property
    def verdicts(self) -> dict[tuple[str, float], list[str]]:
        """Plain-language sentences on each forecast, by (model, quantile)."""
        segments = dict(iter(self.worst_segments.groupby(level=[0, 1]))) if self.by else {}
        rows, shortfalls = self.overall.to_dict("index"), self.overall_shortfalls.to_dict("index")
        return {
            key: describe_forecast(
                rows[key], key[1], segments.get(key), key[1] in self.baseline_labels
            )
            + ([describe_shortfall(shortfalls[key])] if key in shortfalls else [])
            for key in self.labels
        }

    @cached_property
    def summary(self) -> list[str]:
        """Plain-language sentences on the ranking, the worst segments and the calibration."""
        sentences = describe_ranking(self.ranking)
        if self.by:
            sentences.append(describe_segments(self.worst_segments))
        verdicts = self.overall["verdict"]
        return sentences + [describe_calibration(x, verdicts[x]) for x in self.ranking.index]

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
        return pd.DataFrame(get_values(self._table.forecasts[model]))

    def get_baselines(self) -> pd.DataFrame:
        """Return the baseline's forecasts, a column per quantile, aligned with `observations`."""
        return pd.DataFrame(get_values(self._table.baselines), range(len(self._table.panel)))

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
        """The Basel zone of each one-bar forecast at 0.01 or 0.99, over its last 250 scored bars.

        Indexed by model, quantile and series. Columns: breach_count, zone. A series with fewer
        bars has no row.
        """
        table, rows = self._table, []
        for model, quantile, forecast in table.iterate_forecasts():
            if quantile in BASEL_QUANTILES and model not in self._overlaps:
                codes, counts = count_recent_breaches(
                    table.panel,
                    table.find_breaches(forecast, quantile),
                    table.find_scored_rows(forecast),
                )
                lights = zip(
                    table.panel.series_names[codes], counts, classify_zones(counts), strict=True
                )
                rows += [(model, quantile, *light) for light in lights]
        names = ["model", "quantile", "series", "breach_count", "zone"]
        return pd.DataFrame(rows, columns=names).set_index(names[:3])

    def compute_cumulative_loss_difference(self) -> pd.DataFrame:
        """Return each model's running total of loss minus the reference's, indexed by time.

        The reference is the best model or, for a single model, the baseline. `columns.name` is
        its name. A rising line is losing to it. With nothing to compare, the frame is empty.
        """
        table, reference = self._table, self.ranking.index[0]
        models, quantiles = dict(table.forecasts), table.find_common_quantiles()
        if len(models) == 1 and table.baselines:
            quantiles, reference = list(table.baselines), "the baseline"
            models[reference] = table.baselines
        losses = restrict_to_common_rows(
            {
                model: table.compute_mean_losses(forecasts, quantiles)
                for model, forecasts in models.items()
            }
        )
        reference_losses = losses.pop(reference)
        differences = pd.DataFrame({model: x - reference_losses for model, x in losses.items()})
        differences = differences.dropna()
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
        headings = pd.MultiIndex.from_tuples(list(columns), names=["model", "quantile"])
        return pd.DataFrame(columns, self.times.rename("time"), headings)

    def compute_coverage_by_segment(self) -> pd.DataFrame:
        """Return coverage by the segments of `by` or, without `by`, by six consecutive periods.

        Indexed by model, quantile and segment (text). Columns: bars, coverage, coverage_low,
        coverage_high. Segments with no bars are left out.
        """
        table, scores = self._table, self.scores
        if not self.by:
            masks = [table.find_scored_rows(x) for _, _, x in table.iterate_forecasts()]
            periods = split_into_periods(table.panel, np.logical_or.reduce(masks))
            scores = TableScorer(table, periods, self._overlaps).score_forecasts()
        keys = [(*key[:2], format_segment(key[2:])) for key in scores.index]
        index = pd.MultiIndex.from_tuples(keys, names=["model", "quantile", "segment"])
        return scores[["bars", "coverage", "coverage_low", "coverage_high"]].set_axis(index)
