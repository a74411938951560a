"""The report of an `EvaluationResult`: its verdicts and tables."""

from functools import partial

import pandas as pd

from btpinball.analysis.evaluation.result import EvaluationResult
from btpinball.analysis.evaluation.verdicts import (
    ON_TARGET,
    TOO_NARROW,
    TOO_WIDE,
    describe_calibration,
    describe_ranking,
    describe_segments,
)
from btpinball.reporting.builders.score_charts import (
    build_calibration_section,
    build_history_section,
    build_segment_section,
    get_forecast_label,
)
from btpinball.reporting.builders.tables import (
    ColumnFormat,
    build_table,
    describe_period,
    format_amounts,
    format_count,
    format_losses,
    mark_statuses,
)
from btpinball.reporting.formatting import format_loss
from btpinball.reporting.specification import (
    Block,
    Finding,
    Report,
    Section,
    Statistic,
    Status,
    Table,
)

MAX_DESCRIBED_FORECASTS = 6  # with more, each model gets one sentence
MAX_DIAGNOSTIC_COUNT = 10
STATUSES: dict[str, Status] = {
    ON_TARGET: "good",
    TOO_NARROW: "bad",
    TOO_WIDE: "bad",
    "green": "good",
    "yellow": "bad",
    "red": "bad",
    "best": "good",
    "worse than the best": "bad",
}
KEY_FORMATS: dict[str, ColumnFormat] = {"model": ("model", None), "quantile": ("quantile", "g")}


def build_score_report(result: EvaluationResult) -> Report:
    times, series_count = result.times, result.series_count
    settings = [
        describe_period(times),
        f"{series_count:,} series" if series_count > 1 else "",
        f"up to {result.horizon:,} bars ahead" if result.horizon > 1 else "",
    ]
    return Report(
        f"Forecasts of {result.actual}" + (f" in {result.name}" if result.name else ""),
        " · ".join(filter(None, settings)),
        [
            _build_verdict_section(result),
            _build_ranking_section(result),
            build_history_section(result, times),
            build_calibration_section(result),
            build_segment_section(result),
            _build_forecast_section(result),
            *_build_risk_sections(result),
        ],
        _build_statistics(result),
    )


def _build_statistics(result: EvaluationResult) -> list[Statistic]:
    best, verdicts = result.ranking.iloc[0], result.overall["verdict"]
    off_target_count = verdicts.isin([TOO_NARROW, TOO_WIDE]).sum()
    fewest, most = result.overall["bars"].min(), result.overall["bars"].max()
    bar_counts = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    loss_label = "its mean loss" if len(result.ranking) > 1 else "mean loss"
    statistics = [
        Statistic(loss_label, format_loss(best["loss"], result.relative), "lower is better"),
        Statistic(
            "forecasts on target",
            f"{(verdicts == ON_TARGET).sum():,} of {len(verdicts):,}",
            f"{off_target_count:,} off target",
        ),
        Statistic("values scored", bar_counts, "for each forecast"),
    ]
    if len(result.ranking) > 1 and best["bars"]:
        detail = f"of {format_count(len(result.ranking), 'model')}"
        statistics.insert(0, Statistic("lowest loss", str(best.name), detail))
    return statistics


def _build_verdict_section(result: EvaluationResult) -> Section:
    diagnostics = result.diagnostics[:MAX_DIAGNOSTIC_COUNT]
    findings: list[Block] = [Finding("Check the input:", str(x), "bad") for x in diagnostics]
    if sentences := describe_ranking(result.ranking):
        findings.append(Finding("Ranking.", " ".join(sentences)))
    if result.by:
        subject = f"By {', '.join(result.by)}."
        findings.append(Finding(subject, describe_segments(result.worst_segments)))
    verdicts = result.overall["verdict"]
    if len(verdicts) <= MAX_DESCRIBED_FORECASTS:
        for key, sentences in result.verdicts.items():
            subject = f"{get_forecast_label(result, *key)}."
            findings.append(
                Finding(subject, " ".join(sentences), _get_forecast_status(result, key))
            )
    else:
        for model in result.ranking.index:
            text = describe_calibration(model, verdicts[model])
            findings.append(Finding("", text, _get_status(verdicts[model])))
    description = (
        "A forecast at quantile 0.05 promises that 5% of outcomes fall below it, and one at 0.95 "
        "that 5% rise above it. Such an outcome is a breach. A forecast is on target if its count "
        "of breaches is as near to the promise as chance allows."
    )
    return Section("Verdicts", description, findings)


def _get_forecast_status(result: EvaluationResult, key: tuple[str, float]) -> Status:
    """Return the overall status, which is not good if a segment or the shortfall is off target."""
    status = _get_status(result.overall["verdict"][[key]])
    for scores in (result.scores, result.overall_shortfalls):
        if status == "good" and key in scores.index:
            verdicts = scores["verdict"].loc[[key[0]], [key[1]]]
            status = "neutral" if _get_status(verdicts) == "bad" else status
    return status


def _build_status_table(frame: pd.DataFrame, formats: dict[str, ColumnFormat]) -> Table:
    table = build_table(frame, formats)
    for heading in {"reading", "verdict", "zone"}.intersection(table.headings):
        mark_statuses(table, heading, STATUSES)
    return table


def _get_status(verdicts: pd.Series[str]) -> Status:
    statuses = set(verdicts.map(STATUSES))
    return "bad" if "bad" in statuses else "good" if statuses == {"good"} else "neutral"


def _build_ranking_section(result: EvaluationResult) -> Section:
    ranking = result.ranking.reset_index(names="model")
    readings = {True: "cannot be told from the best", False: "worse than the best"}
    ranking["reading"] = ranking["tied_with_best"].map(readings)
    ranking.loc[0, "reading"] = "best" if ranking["bars"][0] else readings[True]
    formats: dict[str, ColumnFormat] = {
        "model": ("model", None),
        "loss": ("loss", partial(format_losses, is_relative=result.relative)),
        "reading": ("reading", None),
        "excess_loss": ("against the best", "+,.1%"),
    }
    table = _build_status_table(ranking, formats)
    description = (
        "The pinball loss charges a forecast both for its breaches and for needless width, so the "
        "lowest is best. Every model is scored on the same bars and quantiles."
    )
    return Section("Model ranking", description, [table] if len(ranking) > 1 else [])


def _build_forecast_section(result: EvaluationResult) -> Section:
    formats: dict[str, ColumnFormat] = KEY_FORMATS | {
        "verdict": ("verdict", None),
        "coverage": ("coverage", ".1%"),
        "breach_count": ("breaches", ",.0f"),
        "bars": ("bars", ",.0f"),
        "loss": ("loss", partial(format_losses, is_relative=result.relative)),
    }
    description = (
        "Coverage is the share of outcomes below the forecast, and should equal its quantile."
    )
    if result.baseline_labels:
        formats["skill"] = ("skill", "+,.1%")
        description += " Skill is how much lower the loss is than the baseline's."
    table = _build_status_table(result.overall.reset_index(), formats)
    return Section("Every forecast", description, [table])


def _build_risk_sections(result: EvaluationResult) -> list[Section]:
    """Return the intervals, the shortfalls and the traffic lights, where there are any."""
    formats: dict[str, ColumnFormat] = KEY_FORMATS | {
        "series": ("series", None),
        "verdict": ("verdict", None),
        "zone": ("zone", None),
        "level": ("promised inside", ".0%"),
        "coverage": ("were inside", ".1%"),
        "width": ("mean width", format_amounts),
        "winkler_score": ("Winkler score", format_amounts),
        "breach_count": ("breaches", ",.0f"),
        "tail_ratio": ("realized over forecast", ".2f"),
        "fz0_loss": ("FZ0 loss", format_amounts),
    }
    lights = result.traffic_lights.sort_values("breach_count", ascending=False, kind="stable")
    if result.series_count == 1:
        del formats["series"]
    contents = [
        (
            "Intervals",
            "The Winkler score is the width plus a penalty for each breach. Lower is better.",
            result.overall_intervals,
        ),
        (
            "Expected shortfall",
            "A ratio above 1 means that breaches were deeper than forecast. The FZ0 loss scores "
            "the quantile and the shortfall together, and lower is better.",
            result.overall_shortfalls,
        ),
        (
            "Basel traffic light",
            "Breaches of the 1% value-at-risk in its last 250 bars: up to 4 is green, 5 to 9 is "
            "yellow, and more is red.",
            lights,
        ),
    ]
    return [
        Section(title, text, [_build_status_table(frame.reset_index(), formats)])
        for title, text, frame in contents
        if len(frame)
    ]
