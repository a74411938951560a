"""The report of an `EvaluationResult`: its findings and tables."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from btpinball.analysis.evaluation import SEVERITIES, Diagnostic, EvaluationResult, format_segment
from btpinball.core.errors import Message
from btpinball.core.wording import format_count, format_list
from btpinball.reporting.builders.score_charts import (
    build_calibration_plot,
    build_score_timeline,
    build_segment_plots,
    get_forecast_label,
)
from btpinball.reporting.builders.tables import (
    MAX_ROW_COUNT,
    ColumnFormat,
    ColumnFormats,
    build_table,
    link_rows,
)
from btpinball.reporting.formatting import (
    describe_period,
    format_losses,
    format_number,
    format_numbers,
    format_p_values,
    format_shares,
    format_time,
)
from btpinball.reporting.model import Block, Callout, Report, Section, TextTable

MAX_BRIEF_FINDING_COUNT = 4  # With more forecasts, only a page has the sentences on each.
BRIEF_ROW_COUNT = 8
BRIEF_FORECAST_COUNT = 30
LARGEST_BREACH_COUNT = 500
CAUTION = "Until that is settled, do not rely on what follows."


def build_score_report(result: EvaluationResult) -> Report:
    horizons = " to ".join(map(str, dict.fromkeys([result.min_horizon, result.horizon])))
    return Report(
        f"Forecasts of {result.actual}" + (f" in {result.name}" if result.name else ""),
        [
            describe_period(result.times, result.row_count),
            f"{result.series_count:,} series" if result.series_count > 1 else "",
            f"{horizons} bars ahead" if result.horizon > 1 else "",
            "relative losses" if result.relative else "",
        ],
        [
            *_build_diagnostic_findings(result),
            *(Callout(finding.message, finding.severity) for finding in result.findings),
            *_build_next_bar_findings(result),
        ],
        [
            _build_ranking_section(result),
            _build_forecast_section(result),
            Section(
                "Breaches over time",
                "Excess breaches is the running count of breaches minus the count promised: it "
                "stays near zero for a forecast on target, and jumps where breaches cluster. The "
                "loss difference rises while the first model that it names does worse.",
                build_graphics=partial(build_score_timeline, result),
            ),
            Section(
                "Calibration",
                "A dot on the dashed line keeps its promise exactly, and chance can explain any "
                "dot in the gray range. To the right of that the forecast is too high, and to the "
                "left too low.",
                build_graphics=lambda: [build_calibration_plot(result)],
            ),
            _build_segment_section(result),
            *_build_risk_sections(result),
            Section("The largest breaches", build_details=partial(_build_breach_tables, result)),
        ],
        result.warnings,
        loss_definition="“The loss” is the quantile (pinball) loss, which charges a forecast both "
        "for the outcomes beyond it and for needless distance from the rest, so lower is better.",
    )


def _get_formats(result: EvaluationResult, *names: str, **titles: str) -> ColumnFormats:
    """Return the formats of the columns `names`. `titles` renames some of them."""
    loss_format = partial(format_losses, is_relative=result.relative)
    amount_format = partial(format_numbers, digits=4)
    formats = {
        "bars": ColumnFormat("bars", ",.0f"),
        "absent": ColumnFormat("missing", ",.0f", is_page_only=True),
        "crossed": ColumnFormat("crossed", ",.0f", is_page_only=True),
        "breach_count": ColumnFormat("breaches", ",.0f"),
        "loss": ColumnFormat("loss", loss_format),
        "scaled_loss": ColumnFormat("scaled loss", amount_format),
        "excess_loss": ColumnFormat("over the best", "+,.1%"),
        "win_share": ColumnFormat("series won", partial(format_shares, decimals=0)),
        "coverage": ColumnFormat("coverage", format_shares),
        "coverage_inclusive": ColumnFormat("at or below", format_shares),
        "coverage_p": ColumnFormat("coverage p", format_p_values),
        "cluster_p": ColumnFormat("cluster p", format_p_values, is_page_only=True),
        "skill": ColumnFormat("skill", "+,.1%"),
        "dm_p": ColumnFormat("p", format_p_values),
        "level": ColumnFormat("promised", _format_levels),
        "width": ColumnFormat("mean width", amount_format),
        "winkler_score": ColumnFormat("Winkler score", amount_format),
        "breach_loss_ratio": ColumnFormat("loss over forecast", ".2f"),
        "fz0_loss": ColumnFormat("FZ0 loss", amount_format),
        "calibration_p": ColumnFormat("p", format_p_values),
        "missing_count": ColumnFormat("missing", ",.0f"),
        "worst_count": ColumnFormat("worst count", ",.0f"),
        "worst_end": ColumnFormat("worst to"),
        "excess": ColumnFormat("beyond by", amount_format),
        "actual": ColumnFormat(result.actual, format_numbers),
        "forecast": ColumnFormat("forecast value", format_numbers),
        "label": ColumnFormat("forecast"),
    }
    for name in ("verdict", "standing", "zone", "worst_zone"):
        formats[name] = ColumnFormat(name.replace("_", " "), None, SEVERITIES.get)
    omitted = {
        "scaled_loss": not result.is_scaled,
        "series": result.series_count == 1,
        "win_share": result.series_count == 1,
        "horizon": result.horizon == result.min_horizon,
        "skill": not result.baseline_labels,
        "coverage_inclusive": not result.overall["tied"].any(),
    }
    selected = {x: formats.get(x, ColumnFormat(x)) for x in names if not omitted.get(x)}
    return {name: x._replace(name=titles.get(name, x.name)) for name, x in selected.items()}


def _format_levels(levels: Sequence[float]) -> list[str]:
    return [f"{format_number(100 * level)}%" for level in levels]


def _build_forecast_table(
    result: EvaluationResult,
    scores: pd.DataFrame,
    formats: ColumnFormats,
    caption: str = "",
    brief_row_count: int = BRIEF_FORECAST_COUNT,
) -> TextTable:
    """Return a table of `scores`, whose index gives the columns `label` and `segment`."""
    keys = scores.index[:MAX_ROW_COUNT]
    rows = scores.head(MAX_ROW_COUNT).assign(
        label=[get_forecast_label(result, *key[:2]) for key in keys],
        segment=[format_segment(key[2:]) for key in keys],
    )
    table = build_table(rows, formats, caption, brief_row_count=brief_row_count)
    table.total_row_count = len(scores)
    return table


def _build_diagnostic_findings(result: EvaluationResult) -> list[Callout]:
    """Return one finding for each kind of mistake, which names all the forecasts that have it."""
    groups: dict[tuple[str, bool], list[Diagnostic]] = {}
    for diagnostic in result.diagnostics:
        groups.setdefault((diagnostic.kind, diagnostic.model is None), []).append(diagnostic)
    findings = []
    for (_, is_baseline), group in groups.items():
        first_name, *other_names = (f"{x.label} at {x.quantile:g}" for x in group)
        message = Message(
            f"{'the baseline ' * is_baseline}{first_name} ",
            group[0].message,
            f" The same goes for {format_list(other_names)}." if other_names else "",
        )
        findings.append(Callout(message, "bad", "Check the input"))
    return [*findings, Callout(CAUTION, "bad")] if findings else []


def _build_next_bar_findings(result: EvaluationResult) -> list[Callout]:
    values = format_numbers(list(result.next_bar.values()), 5)
    chances = ", ".join(
        f"below {value} with probability {format_number(quantile * 100)}%"
        for (_, quantile), value in zip(result.next_bar, values, strict=True)
    )
    last_time = format_time(result.times[-1], result.times)
    subject = f"The {result.actual} {format_count(result.horizon, 'bar')} after {last_time}"
    return [Callout(f"{subject} is forecast to be {chances}.")] if chances else []


def _build_ranking_section(result: EvaluationResult) -> Section:
    names = "model", "standing", "scaled_loss", "loss", "excess_loss", "win_share", "dm_p"
    caption = "Below a p of 0.05, a model is worse than the best by more than chance explains."
    if result.is_scaled:
        caption += " The ranking scales each series, so that the largest does not decide it."
    table = build_table(
        result.ranking.reset_index(names="model"),
        _get_formats(result, *names),
        caption,
        brief_row_count=BRIEF_FORECAST_COUNT,
    )
    description = "Every model is scored on the same bars and quantiles."
    return Section("Model ranking", description, [table] if len(result.ranking) > 1 else [])


def _build_forecast_section(result: EvaluationResult) -> Section:
    names = "label", "verdict", "coverage", "coverage_inclusive", "coverage_p", "cluster_p"
    formats = _get_formats(result, *names, "loss", "skill", "bars", "absent", "crossed")
    caption = "Coverage is the share of outcomes below the forecast, and should equal its quantile."
    if "coverage_inclusive" in formats:
        caption += " At or below also counts the outcomes that equal the forecast."
    if baselines := dict.fromkeys(result.baseline_labels.values()):
        caption += f" Skill is how much lower the loss is than that of {format_list(baselines)}."
    findings = [
        Callout(finding.message, finding.severity, finding.subject)
        for finding in result.forecast_findings.values()
    ]
    description = (
        "A forecast at quantile 0.05 promises that 5% of outcomes fall below it, and one at 0.95 "
        "that 5% rise above it. Such an outcome is a breach. A forecast is on target if its count "
        "of breaches is as near to the promise as chance allows."
    )
    table = _build_forecast_table(result, result.overall, formats, caption)
    if len(findings) <= MAX_BRIEF_FINDING_COUNT:
        return Section("Each forecast", description, [table, *findings])
    return Section("Each forecast", description, [table], build_details=lambda: findings)


def _get_segments(scores: pd.DataFrame) -> pd.Index:
    return scores.droplevel([0, 1]).index


def _build_segment_section(result: EvaluationResult) -> Section:
    key = ", ".join(result.by) or "period"
    section = Section(
        f"Coverage by {key}",
        "A forecast can be right on average, and wrong in each part. A dot outside its gray range "
        "is off target. An arrow is a dot beyond the axis.",
        build_graphics=partial(build_segment_plots, result, key),
    )
    if not result.by:
        return section
    names = "segment", "verdict", "label", "coverage", "coverage_inclusive", "coverage_p", "skill"
    formats = _get_formats(result, *names, "bars", segment=key)
    worst = result.worst_segments
    worst = worst[~_get_segments(worst).duplicated()]
    if result.has_ordered_segments:
        order = _get_segments(result.scores).unique()
        worst = worst.iloc[order.get_indexer(_get_segments(worst)).argsort()]
    row_count = MAX_ROW_COUNT if result.has_ordered_segments else BRIEF_ROW_COUNT
    if len(result.labels) == 1:
        section.blocks = [_build_forecast_table(result, worst, formats, "", row_count)]
    else:
        caption = "Each row is the forecast that is furthest off target in its segment."
        section.blocks = [_build_forecast_table(result, worst, formats, caption, row_count)]
        caption = "Every forecast in every segment, the furthest off target first."
        section.build_details = lambda: [
            _build_forecast_table(result, result.worst_segments, formats, caption)
        ]
    return section


def _build_risk_sections(result: EvaluationResult) -> list[Section]:
    """Return the intervals, the shortfalls and the traffic lights, where there are any."""
    names = "model", "level", "coverage", "width", "winkler_score"
    intervals = build_table(
        result.overall_intervals.reset_index(),
        _get_formats(result, *names, coverage="were inside"),
        "The Winkler score is the width plus a penalty for each breach. Lower is better.",
        brief_row_count=BRIEF_FORECAST_COUNT,
    )
    shortfalls = _build_forecast_table(
        result,
        result.overall_shortfalls,
        _get_formats(
            result,
            "label",
            "verdict",
            "breach_loss_ratio",
            "calibration_p",
            "breach_count",
            "fz0_loss",
        ),
        "Loss over forecast is the mean loss on breaches over their forecast shortfall. The FZ0 "
        "loss scores the quantile and the shortfall together, and lower is better.",
    )
    series = ["segment"] if result.series_count > 1 else []
    light_names = "zone", "breach_count", "missing_count", "worst_zone", "worst_count"
    lights = _build_forecast_table(
        result,
        result.traffic_lights.sort_values(["breach_count", "worst_count"], ascending=False),
        _get_formats(result, "label", *series, *light_names, "worst_end", segment="series"),
        "Breaches of the 1% value-at-risk in its last 250 bars, and in its worst 250: up to 4 is "
        "green, 5 to 9 is yellow, and more is red. A missing forecast counts as a breach.",
        BRIEF_ROW_COUNT,
    )
    tables = {
        "Intervals": intervals,
        "Expected shortfall": shortfalls,
        "Basel traffic light": lights,
    }
    return [Section(title, "", [table]) for title, table in tables.items() if table.total_row_count]


def _build_breach_tables(result: EvaluationResult) -> list[Block]:
    if result.breaches.empty:
        return []
    rows = result.breaches.nlargest(LARGEST_BREACH_COUNT, "excess")
    formats = _get_formats(
        result, "label", "excess", "series", "horizon", "time", "actual", "forecast"
    )
    table = _build_forecast_table(result, rows.set_index(["model", "quantile"]), formats)
    table.total_row_count = len(result.breaches)
    return [link_rows(table, rows["time"], rows["time"], rows["model"])]
