"""Which model to use, and why."""

import pandas as pd

from btpinball.analysis.evaluation.diagnostics import Diagnostic
from btpinball.analysis.evaluation.verdicts import (
    Finding,
    ScoreTables,
    Severity,
    join_names,
    join_quantiles,
)
from btpinball.core.errors import Message, Parameter
from btpinball.scoring.evaluation.comparison import MIN_BATCH_COUNT
from btpinball.scoring.evaluation.evaluator import TOO_NARROW, UNTESTABLE
from btpinball.scoring.evaluation.ranking import TIED, UNTESTED, WORSE
from btpinball.scoring.evaluation.table import ForecastTable

_CALIBRATIONS: dict[Severity, str] = {
    "good": "is on target",
    "neutral": "is not rejected, but has too few bars to judge",
    "caution": "errs on the safe side",
    "bad": "breaks its promise",
}


def recommend_model(
    ranking: pd.DataFrame, tables: ScoreTables, diagnostics: list[Diagnostic]
) -> tuple[str | None, Finding]:
    """Return the model to use, if the evidence supports one, and the sentences that say why."""
    best = ranking.index[0]
    kinds = {x.kind for x in diagnostics if x.model == best} - {"shortfall"}
    if kinds:
        cause = "needs a horizon" if kinds == {"overlap"} else "has a probable mistake in its input"
        subject = best if len(ranking) == 1 else f"{best}, which has the lowest loss,"
        return None, Finding("", Message(f"There is no recommendation yet: {subject} {cause}."))
    if len(ranking) == 1:
        return _prefer_baseline(best, tables) or _recommend_single_model(best, tables)
    if not ranking["bars"].iloc[0]:
        text = "The models cannot be ranked: they have no quantile, or no bar, in common."
        return None, Finding("", Message(text))
    if result := _prefer_baseline(best, tables):
        return result
    if (ranking["standing"][1:] == UNTESTED).all():
        reason = f"{best} has the lowest loss on these dates, but its lead is untested"
        return None, Finding("", Message(f"There is no recommendation yet: {reason}."))

    # Among the models that are tied with the best, keeping the promise comes before the loss.
    def count_failures(model: str) -> tuple[bool, bool]:
        return TOO_NARROW in tables.get_verdicts(model), tables.get_severity(model) == "bad"

    diagnosed = {x.model for x in diagnostics if x.kind != "shortfall"}
    tied = [model for model in ranking.index[ranking["tied_with_best"]] if model not in diagnosed]
    model = min(tied, key=count_failures)
    contenders = list(ranking.index[1:][ranking["standing"][1:] != WORSE])
    if model != best:
        extent = "" if count_failures(best)[0] else " in places"
        reason = f"{best} has a lower loss, which may be chance, but breaks its promise{extent}"
    elif not contenders:
        reason = "it has the lowest loss, by more than chance"
    elif all(count_failures(other) > count_failures(best) for other in contenders):
        reason = "it has the lowest loss, and every model that may equal it breaks its promise"
    else:
        reason = f"it has the lowest loss, but {join_names(contenders)} may be as good"
    severity, hint = tables.get_severity(model), _get_hint(tables, model)
    message = Message(t"Use {model}: {reason}. It {_CALIBRATIONS[severity]}{hint}.")
    return model, Finding("", message, severity)


def _prefer_baseline(model: str, tables: ScoreTables) -> tuple[None, Finding] | None:
    """Return the advice to use the baseline, if `model` loses to it and nowhere beats it."""
    wins, defeats = (tables.find_skilled_quantiles(model, sign) for sign in (1, -1))
    if wins or not defeats:
        return None
    label, calibration = (
        tables.baseline_labels[defeats[0]],
        _CALIBRATIONS[tables.get_severity(model)],
    )
    text = f"Prefer the baseline ({label}): {model} has a higher loss, and {calibration}."
    return None, Finding("", Message(text), "bad")


def _recommend_single_model(model: str, tables: ScoreTables) -> tuple[str | None, Finding]:
    severity = tables.get_severity(model)
    calibration = _CALIBRATIONS[severity]
    if severity == "bad":
        text = t"Do not rely on {model} as it is: it {calibration}{_get_hint(tables, model)}."
        return None, Finding("", Message(text), severity)
    if UNTESTABLE in tables.get_verdicts(model):
        message = Message(f"There is no recommendation yet: {model} has {UNTESTABLE}.")
        return None, Finding("", message)
    has_skill = len(tables.find_skilled_quantiles(model, 1)) == len(tables.rows[model])
    skill = ", and beats the baseline" if has_skill else ""
    return model, Finding("", Message(f"Use {model}: it {calibration}{skill}."), severity)


def _get_hint(tables: ScoreTables, model: str) -> Message:
    """Return the end of a sentence on the calibration of `model`."""
    if TOO_NARROW not in tables.get_verdicts(model):
        return Message(" in places" * (tables.get_severity(model) == "bad"))
    if model.endswith(" recalibrated") or f"{model} recalibrated" in tables.rows:
        return Message()
    return Message(t", which {Parameter('recalibrate', True)} may correct")


def describe_ranking(
    ranking: pd.DataFrame, table: ForecastTable, has_few_cutoffs: bool
) -> list[Finding]:
    """Return sentences on how the other models compare with the best, if there are any."""
    best, others = ranking.iloc[0], ranking.iloc[1:]
    if others.empty or not best["bars"]:
        return []
    text = f"On the {best['bars']:,} bars that all models have, {best.name} has the lowest "
    text += "loss, with each series scaled" if table.ranking_scales is not None else "loss"
    if not pd.isna(best["win_share"]):
        text += f", and wins {best['win_share']:.0%} of the series"
    sentences, quantiles = [f"{text}."], table.find_common_quantiles()
    if any(len(forecasts) > len(quantiles) for forecasts in table.forecasts.values()):
        sentences.append(
            f"That is at {join_quantiles(quantiles)} alone, which all models forecast."
        )
    for standing, template in [
        (WORSE, "It beats {}."),
        (TIED, "Its lead over {} may be chance."),
        (UNTESTED, "Its lead over {} could not be tested."),
    ]:
        excesses = others["excess_loss"][others["standing"] == standing]
        if names := [f"{model} ({excess:+,.1%})" for model, excess in excesses.items()]:
            sentences.append(template.format(join_names(names)))
    if has_few_cutoffs:
        sentences.append(f"A test needs {MIN_BATCH_COUNT} or more cutoffs that do not overlap.")
    return [Finding("", Message(" ".join(sentences)))]
