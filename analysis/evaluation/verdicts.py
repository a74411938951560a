"""Sentences on where each model and each forecast fails."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.loading import format_segment
from btpinball.analysis.evaluation.segments import is_ordered
from btpinball.core.errors import Message
from btpinball.scoring.evaluation.calibration import MIN_BREACH_COUNT
from btpinball.scoring.evaluation.evaluator import (
    NEEDS_HORIZON,
    ON_TARGET,
    TOO_NARROW,
    TOO_WIDE,
    UNTESTABLE,
)
from btpinball.scoring.evaluation.ranking import BEST, TIED, UNTESTED, WORSE
from btpinball.scoring.significance import SIGNIFICANCE_LEVEL

type Severity = Literal["good", "neutral", "caution", "bad"]
type Row = Mapping[Hashable, Any]

# The severity of each verdict, Basel zone and standing. "caution" errs on the safe side.
SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys([ON_TARGET, "green", BEST], "good"),
    **dict.fromkeys([UNTESTABLE, NEEDS_HORIZON, TIED, WORSE, UNTESTED], "neutral"),
    **dict.fromkeys([TOO_WIDE, "yellow"], "caution"),
    **dict.fromkeys([TOO_NARROW, "red"], "bad"),
}
REJECTIONS = (TOO_NARROW, TOO_WIDE)
PREDICATES = {
    TOO_NARROW: f"is {TOO_NARROW}",
    TOO_WIDE: f"is {TOO_WIDE}",
    ON_TARGET: f"is {ON_TARGET}",
    UNTESTABLE: f"has {UNTESTABLE}",
    NEEDS_HORIZON: NEEDS_HORIZON,
}
MIN_REPORTED_TIE_SHARE = 0.01
MAX_RED_SHARE = 0.01  # among hundreds of calibrated series, one is red by chance
MAX_LISTED_NAMES = 12


@dataclass(frozen=True)
class Finding:
    """Sentences on a model, a forecast or, with an empty `subject`, the whole evaluation."""

    subject: str
    message: Message
    severity: Severity = "neutral"

    def __str__(self) -> str:
        return str(self.message)


@dataclass(frozen=True, eq=False)
class SegmentVerdicts:
    """The `scores` of each forecast in the segments `labels`. Periods have `end_names`."""

    scores: pd.DataFrame
    labels: pd.MultiIndex
    end_names: list[str] | None = None

    @cached_property
    def rejections(self) -> dict[tuple[str, float, str], list[int]]:
        """The positions in `labels` of the rejected segments, by model, quantile and verdict."""
        verdicts = self.scores["verdict"][lambda x: x.isin(REJECTIONS)]
        positions = {format_segment(key): index for index, key in enumerate(self.labels)}
        rejections = defaultdict(list)
        for key, verdict in zip(verdicts.index, verdicts, strict=True):
            rejections[*key[:2], verdict].append(positions[format_segment(key[2:])])
        return dict(rejections)

    def describe_positions(self, positions: list[int]) -> str:
        """Name the segments at the ascending `positions`, with ranges where they are ordered."""
        keys, names = ", ".join(map(str, self.labels.names)), list(map(format_segment, self.labels))
        if len(positions) == len(names) > 1:
            return f"in every segment of {keys}" if self.end_names is None else "in every period"
        if not is_ordered(self.labels):
            listed = [f"({names[x]})" if self.labels.nlevels > 1 else names[x] for x in positions]
            return f"for {keys} {join_names(listed)}"
        runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
        if self.end_names:
            return join_names([f"from {names[x[0]]} to {self.end_names[x[-1]]}" for x in runs])
        ranges = [" to ".join(dict.fromkeys([names[x[0]], names[x[-1]]])) for x in runs]
        return f"for {keys} {join_names(ranges)}"


@dataclass(frozen=True, eq=False)
class ScoreTables:
    """The scores that the sentences rest on."""

    overall: pd.DataFrame
    shortfalls: pd.DataFrame
    traffic_lights: pd.DataFrame
    segmentations: list[SegmentVerdicts]
    baseline_labels: dict[float, str]

    @cached_property
    def rows(self) -> dict[str, dict[float, Row]]:
        """The rows of `overall`, by model and quantile."""
        rows: dict[str, dict[float, Row]] = defaultdict(dict)
        for key, row in zip(self.overall.index, self.overall.to_dict("records"), strict=True):
            rows[key[0]][key[1]] = row
        return rows

    @cached_property
    def shortfall_rows(self) -> dict[Hashable, Row]:
        return dict(zip(self.shortfalls.index, self.shortfalls.to_dict("records"), strict=True))

    def is_significant(self, model: str, p: float) -> bool:
        """Return whether `p` is small, given one such test for each quantile of `model`."""
        return p * len(self.rows[model]) < SIGNIFICANCE_LEVEL

    def find_skilled_quantiles(self, model: str, sign: int) -> list[float]:
        """Return the quantiles at which `model` beats the baseline or, for -1, loses to it."""
        rows = self.rows[model].items()
        return [
            q for q, x in rows if sign * x["skill"] > 0 and self.is_significant(model, x["dm_p"])
        ]

    @cached_property
    def lights(self) -> dict[Hashable, pd.DataFrame]:
        """The traffic lights of each series, by model and quantile."""
        return dict(iter(self.traffic_lights.groupby(level=[0, 1])))

    def get_verdicts(self, model: str) -> list[str]:
        return [row["verdict"] for row in self.rows[model].values()]

    def get_severity(self, model: str, *quantiles: float) -> Severity:
        """Return the worst severity, in segments and shortfalls too, at `quantiles` or at all."""
        verdicts = set()
        for quantile in quantiles or self.rows[model]:
            verdicts.add(self.rows[model][quantile]["verdict"])
            for segments in self.segmentations:
                verdicts |= {x for x in REJECTIONS if (model, quantile, x) in segments.rejections}
            verdicts |= {self.shortfall_rows.get((model, quantile), {}).get("verdict")} & {
                *REJECTIONS
            }
            lights = self.lights.get((model, quantile))
            if lights is not None and (lights["zone"] == "red").mean() > MAX_RED_SHARE:
                verdicts.add("red")
        order: list[Severity] = ["bad", "caution", "neutral", "good"]
        return min((SEVERITIES[verdict] for verdict in verdicts), key=order.index)


def describe_model(tables: ScoreTables, model: str) -> Finding:
    """Return the verdicts of `model`, and every way in which it fails."""
    rows = tables.rows[model]
    clauses = [
        f"{predicate} at {join_quantiles(quantiles)}"
        for verdict, predicate in PREDICATES.items()
        if (quantiles := [q for q, row in rows.items() if row["verdict"] == verdict])
    ]
    sentences = [
        f"{model} {'; it '.join(clauses)}.",
        *_describe_segments(tables, model, list(rows)),
    ]
    shortfalls = {q: tables.shortfall_rows.get((model, q), {}).get("verdict") for q in rows}
    failures = {
        f"Its shortfall {PREDICATES[x]}": [q for q in rows if shortfalls[q] == x]
        for x in REJECTIONS
    } | {
        "Its breaches cluster": [
            q for q in rows if tables.is_significant(model, rows[q]["cluster_p"])
        ],
        "It loses to the baseline": tables.find_skilled_quantiles(model, -1),
    }
    sentences += [f"{text} at {join_quantiles(x)}." for text, x in failures.items() if x]
    for quantile in rows:
        sentences += _describe_lights(tables.lights.get((model, quantile)), quantile)
    return Finding(model, Message(" ".join(sentences)), tables.get_severity(model))


def _describe_segments(tables: ScoreTables, model: str, quantiles: list[float]) -> list[str]:
    sentences = []
    for verdict, noun in zip(REJECTIONS, ["failure", "padding"], strict=True):
        locations, rejected = [], set[float]()
        for segments in tables.segmentations:
            found = {q: x for q in quantiles if (x := segments.rejections.get((model, q, verdict)))}
            if found:
                locations.append(segments.describe_positions(sorted(set().union(*found.values()))))
                rejected |= found.keys()
        if all(tables.rows[model][quantile]["verdict"] == verdict for quantile in rejected):
            sentences += [f"The {noun} shows {', and '.join(locations)}."] if locations else []
        else:
            suffix = f", at {join_quantiles(sorted(rejected), 'or')}" if len(quantiles) > 1 else ""
            sentences.append(f"It is {verdict} {', and '.join(locations)}{suffix}.")
    return sentences


def _describe_lights(lights: pd.DataFrame | None, quantile: float) -> list[str]:
    """Return sentences on the zones that are not green, and on missing forecasts."""
    if lights is None:
        return []
    clauses = [
        f"{zone} {window}" + f" in {count:,} of {len(lights):,} series" * (len(lights) > 1)
        for name, zone, window in [
            ("zone", "red", "now"),
            ("zone", "yellow", "now"),
            ("worst_zone", "red", "at its worst"),
        ]
        if (count := (lights[name] == zone).sum())
    ]
    sentences = [f"Its Basel zone at {quantile:g} is {join_names(clauses)}."] if clauses else []
    if count := lights["missing_count"].sum():
        sentences.append(
            f"It has no forecast for {count:,} recent outcomes, which count as breaches."
        )
    return sentences


def describe_forecast(tables: ScoreTables, model: str, quantile: float) -> list[str]:
    """Return sentences on one forecast's coverage, clustering, skill, segments and shortfall."""
    row = tables.rows[model][quantile]
    side, nominal_rate = ("above", 1 - quantile) if quantile > 0.5 else ("below", quantile)
    sentences = [
        f"{row['verdict'].capitalize()}: the actual was {side} it on "
        f"{row['breach_count'] / row['bars']:.1%} of bars, "
        f"against {nominal_rate * 100:.4g}% promised."
    ]
    if (tie_share := row["tied"] / row["bars"]) >= MIN_REPORTED_TIE_SHARE:
        sentences.append(
            f"It equalled the actual on {tie_share:.1%} of bars, which count either way: the "
            f"actual was below it on {row['coverage']:.1%}, and at or below it on "
            f"{row['coverage_inclusive']:.1%}."
        )
    if row["verdict"] == UNTESTABLE and row["bars"] * nominal_rate >= 4 * MIN_BREACH_COUNT:
        sentences.append(
            f"Its {row['bars']:,} bars overlap or move together: a test needs more cutoffs."
        )
    if tables.is_significant(model, row["cluster_p"]):
        sentences.append("Its breaches cluster: one makes the next few more likely.")
    elif row["breach_count"] and row["cluster_p"] >= SIGNIFICANCE_LEVEL:
        sentences.append("Its breaches show no clustering.")
    if quantile in tables.baseline_labels and row["verdict"] != NEEDS_HORIZON:
        sentences.append(_describe_skill(row, tables.is_significant(model, row["dm_p"])))
    if row["crossed"]:
        sentences.append(f"It crosses another quantile's forecast on {row['crossed']:,} bars.")
    sentences += _describe_segments(tables, model, [quantile])
    sentences += _describe_lights(tables.lights.get((model, quantile)), quantile)
    if shortfall := tables.shortfall_rows.get((model, quantile)):
        sentences.append(_describe_shortfall(shortfall, nominal_rate))
    return sentences


def _describe_skill(row: Row, is_significant: bool) -> str:
    skill = row["skill"]
    if not np.isfinite(skill):
        return "There is too little to compare it with a baseline."
    gap = f"its loss is {abs(skill):,.1%} {'lower' if skill > 0 else 'higher'}"
    if row["skill_bars"] < row["bars"]:
        gap += f" on the {row['skill_bars']:,} bars that both have"
    if np.isnan(row["dm_p"]):
        return f"There are too few breaches to test it against the baseline: {gap}."
    if not is_significant:
        return f"It cannot be told from the baseline: {gap}, which may be chance."
    return f"It {'beats' if skill > 0 else 'loses to'} the baseline: {gap}."


def _describe_shortfall(row: Row, nominal_rate: float) -> str:
    if not row["bars"]:
        return "Its shortfall has no bar to score."
    text = (
        f"Its shortfall {PREDICATES[row['verdict']]}: there were {row['breach_count']:,} breaches "
        f"against {row['bars'] * nominal_rate:,.1f} expected"
    )
    if np.isnan(ratio := row["breach_loss_ratio"]):
        return f"{text}."
    return f"{text}, and their mean loss was {ratio:.2f} times the forecast shortfall."


def join_quantiles(quantiles: Iterable[float], conjunction: str = "and") -> str:
    return join_names([f"{quantile:g}" for quantile in quantiles], conjunction)


def join_names(names: Sequence[str], conjunction: str = "and") -> str:
    """Join `names` as a list in a sentence.

    >>> join_names(["a", "b", "c"])
    'a, b and c'
    """
    if len(names) > MAX_LISTED_NAMES + 1:
        names = [*names[:MAX_LISTED_NAMES], f"{len(names) - MAX_LISTED_NAMES:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
