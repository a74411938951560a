"""The charts of an `EvaluationResult`."""

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation import EvaluationResult
from btpinball.reporting.builders.panels import align_values, scatter_values
from btpinball.reporting.geometry import pad_limits
from btpinball.reporting.model import (
    Curve,
    DotPlot,
    DotSeries,
    Markers,
    Subplot,
    TimeChart,
)
from btpinball.reporting.palette import (
    BLUE,
    DARK_GRAY,
    ORANGE,
    SERIES_COLORS,
    SKY_BLUE,
    VERMILION,
)

MAX_MODEL_COUNT = len(SERIES_COLORS)
MAX_FORECAST_PANELS = 3
WORST_SEGMENT_COUNT = 16
MAX_ORDERED_SEGMENT_COUNT = 400
MIN_SCALING_BARS = 100  # A smaller segment's coverage is too noisy to set the axis limits.
CHANCE_LABEL = "range of chance"


def get_forecast_label(result: EvaluationResult, model: str, quantile: float) -> str:
    """Name a forecast as the ranking does or, where there is no ranking, by its column."""
    return f"{model if len(result.ranking) > 1 else result.labels[model, quantile]} at {quantile:g}"


def build_score_timeline(result: EvaluationResult) -> list[TimeChart]:
    times, panels = result.times, []
    if result.series_count == 1:
        models = result.ranking.index[:MAX_FORECAST_PANELS]
        panels += [_build_forecast_panel(result, model, times) for model in models]
        for model, panel in zip(models, panels, strict=True):
            panel.group, panel.height = model, 2.2 if len(panels) == 1 else 1.3
    panels += [_build_excess_breach_panel(result, times), _build_difference_panel(result, times)]
    panels = [panel for panel in panels if panel.layers]
    # A model is often scored on the last part of a file alone.
    has_forecast = [
        result.get_forecasts(x).notna().any(axis="columns") for x in result.ranking.index
    ]
    first_time = result.observations["time"][np.logical_or.reduce(has_forecast)].min()
    return [TimeChart(times, panels, int(times.searchsorted(first_time)))] if panels else []


def build_calibration_plot(result: EvaluationResult) -> DotPlot:
    scores = result.overall[["coverage", "coverage_low", "coverage_high"]]
    errors = scores.sub(scores.index.get_level_values("quantile").to_numpy(), axis="index")
    quantiles = errors.index.unique("quantile").sort_values()
    has_more_models = len(result.ranking) > MAX_MODEL_COUNT
    return DotPlot(
        "coverage error" + f" of the best {MAX_MODEL_COUNT} models" * has_more_models,
        [f"quantile {quantile:g}" for quantile in quantiles],
        _build_coverage_series(result, errors, quantiles),
        axis_label="share of outcomes below the forecast, minus the share promised",
        guide=0,
        is_percent=True,
        range_label=CHANCE_LABEL,
    )


def build_segment_plots(result: EvaluationResult, key: str) -> list[DotPlot]:
    """Return a plot of the coverage by `key` for the lowest and for the highest quantile."""
    coverage, plots = result.compute_coverage_by_segment(), []
    max_count = MAX_ORDERED_SEGMENT_COUNT if result.has_ordered_segments else WORST_SEGMENT_COUNT
    for quantile in _select_outer_quantiles(coverage.index.get_level_values("quantile")):
        scores = pd.DataFrame(coverage.xs(quantile, level="quantile"))
        segments, title = scores.index.unique("segment"), f"quantile {quantile:g}, by {key}"
        if len(segments) > max_count:
            title += f": the worst {WORST_SEGMENT_COUNT} of {len(segments):,}"
            segments = _select_worst_segments(scores, quantile)
        scores = scores[scores.index.isin(segments, level="segment")]
        is_large = scores["bars"] >= min(MIN_SCALING_BARS, scores["bars"].max() / 4)
        scaled_values = scores.loc[is_large, ["coverage", "coverage_low", "coverage_high"]]
        plot = DotPlot(
            title,
            list(segments),
            _build_coverage_series(result, scores, segments),
            axis_label="share of outcomes below the forecast",
            guide=quantile,
            is_percent=True,
            range_label=CHANCE_LABEL,
            limits=pad_limits(np.append(scaled_values, quantile)),
        )
        plots += [plot] if plot.series else []
    return plots


def _get_model_colors(result: EvaluationResult) -> dict[str, str]:
    models = result.ranking.index[:MAX_MODEL_COUNT]
    return dict(zip(models, SERIES_COLORS, strict=False))


def _select_outer_quantiles(quantiles: pd.Index) -> list[float]:
    return sorted({quantiles.min(), quantiles.max()}) if len(quantiles) else []


def _get_quantile_colors(quantile: float, quantiles: pd.Index) -> tuple[str, str]:
    """Return a light and a dark color, which differ between the two outer `quantiles`."""
    is_upper = quantile == quantiles.max() if len(quantiles) > 1 else quantile >= 0.5
    return (SKY_BLUE, BLUE) if is_upper else (ORANGE, VERMILION)


def _build_forecast_panel(result: EvaluationResult, model: str, times: pd.Index) -> Subplot:
    """Return the actual, between the outer forecasts of `model` at their shortest horizon."""
    rows = result.observations.drop_duplicates("time").sort_values("time")
    forecasts = result.get_forecasts(model).loc[rows.index]
    title = model if len(result.ranking) > 1 else result.actual
    panel = Subplot(title, [Curve(result.actual, rows["actual"].to_numpy(float), DARK_GRAY)])
    breaches = result.breaches[result.breaches["model"] == model].merge(rows[["time", "horizon"]])
    quantiles = _select_outer_quantiles(forecasts.columns)
    # Of two quantiles in one tail, the outer one's breaches are drawn last.
    for quantile in sorted(quantiles, key=lambda x: round(abs(x - 0.5), 9)):
        line_color, marker_color = _get_quantile_colors(quantile, forecasts.columns)
        selected = breaches[breaches["quantile"] == quantile]
        indexes = times.get_indexer(pd.Index(selected["time"]))
        panel.layers += [
            Curve(
                get_forecast_label(result, model, quantile),
                forecasts[quantile].to_numpy(float),
                line_color,
            ),
            Markers(
                f"breach of {quantile:g}",
                scatter_values(selected["actual"], indexes, len(times)),
                marker_color,
                "up" if quantile >= 0.5 else "down",
            ),
        ]
    return panel


def _build_excess_breach_panel(result: EvaluationResult, times: pd.Index) -> Subplot:
    excess = result.compute_cumulative_excess_breaches()
    panel = Subplot("excess breaches", guides=[0], height=1.2)
    for model, color in _get_model_colors(result).items():
        quantiles = excess.columns[excess.columns.get_level_values(0) == model].get_level_values(-1)
        for index, quantile in enumerate(_select_outer_quantiles(quantiles)):
            curve = Curve(
                f"{model} at {quantile:g}", align_values(excess[model, quantile], times), color
            )
            if len(result.ranking) == 1:
                curve.color = _get_quantile_colors(quantile, quantiles)[1]
            curve.style = "dashed" if index else "solid"
            panel.layers.append(curve)
    return panel


def _build_difference_panel(result: EvaluationResult, times: pd.Index) -> Subplot:
    differences = result.compute_cumulative_loss_difference()
    reference = differences.columns.name
    return Subplot(
        "cumulative loss difference" + ", scaled" * result.is_scaled,
        [
            Curve(f"{model} minus {reference}", align_values(differences[model], times), color)
            for model, color in _get_model_colors(result).items()
            if model in differences and len(differences)
        ],
        guides=[0],
        is_percent=result.relative and not result.is_scaled,
        height=1.2,
    )


def _select_worst_segments(scores: pd.DataFrame, quantile: float) -> pd.Index:
    """Return the segments that are furthest from `quantile` for their size, in their own order."""
    distances: pd.Series[float] = (scores["coverage"] - quantile).abs() * np.sqrt(scores["bars"])
    distances = distances.groupby("segment", sort=False).max()
    is_selected = distances.rank(ascending=False, method="first") <= WORST_SEGMENT_COUNT
    return distances.index.take(np.flatnonzero(is_selected))


def _build_coverage_series(
    result: EvaluationResult, scores: pd.DataFrame, categories: pd.Index
) -> list[DotSeries]:
    """Return a series for each model. `scores` is indexed by model and category."""
    all_series = []
    for model, color in _get_model_colors(result).items():
        if model in scores.index:
            rows = pd.DataFrame(scores.loc[model]).reindex(categories)
            values, low, high = (
                rows[["coverage", "coverage_low", "coverage_high"]].to_numpy(float).T
            )
            all_series.append(DotSeries(model, values, color, (low, high)))
    return all_series
