"""Which model to use, and why."""

import pandas as pd

from btpinball.analysis.evaluation.diagnostics import Diagnostic
from btpinball.analysis.evaluation.verdicts import Evidence, Finding, Severity, join_names
from btpinball.core.errors import Message, Parameter
from btpinball.scoring.evaluation.evaluator import ON_TARGET, TOO_NARROW, UNTESTABLE
from btpinball.scoring.evaluation.grouping import MIN_COMPARISON_BLOCK_COUNT
from btpinball.scoring.evaluation.ranking import TIED, UNTESTED, WORSE

_CALIBRATIONS: dict[Severity, str] = {
    "good": "is on target",
    "neutral": "is not rejected, but has too few bars to judge",
    "caution": "errs on the safe side",
    "bad": "breaks its promise",
}


def recommend_model(
    ranking: pd.DataFrame, evidence: Evidence, diagnostics: list[Diagnostic]
) -> tuple[str | None, Finding]:
    """Return the model to use, if the evidence supports one, and the sentences that say why."""
    best = ranking.index[0]
    kinds = {x.kind for x in diagnostics if x.model == best} - {"shortfall"}
    if kinds:
        cause = "needs a horizon" if kinds == {"overlap"} else "has a probable mistake in its input"
        subject = best if len(ranking) == 1 else f"{best}, which has the lowest loss,"
        return None, Finding("", Message(f"There is no recommendation yet: {subject} {cause}."))
    if len(ranking) == 1:
        return _judge_single_model(best, evidence)
    if not ranking["bars"].iloc[0]:
        text = "The models cannot be ranked: they have no quantile, or no bar, in common."
        return None, Finding("", Message(text))
    if (ranking["standing"][1:] == UNTESTED).all():
        text = (
            f"There is no recommendation yet: {best} has the lowest loss, but its lead is untested."
        )
        return None, Finding("", Message(text))

    # Among the models that are tied with the best, keeping the promise comes before the loss.
    def count_failures(model: str) -> tuple[bool, bool]:
        return TOO_NARROW in evidence.get_verdicts(model), evidence.get_severity(model) == "bad"

    suspects = {x.model for x in diagnostics if x.kind != "shortfall"}
    tied = [model for model in ranking.index[ranking["tied_with_best"]] if model not in suspects]
    model = min(tied, key=count_failures)
    rivals = list(ranking.index[1:][ranking["standing"][1:] != WORSE])
    if model != best:
        extent = "" if count_failures(best)[0] else " in places"
        reason = f"{best} has a lower loss, which may be chance, but breaks its promise{extent}"
    elif not rivals:
        reason = "it has the lowest loss, by more than chance"
    elif all(count_failures(rival) > count_failures(best) for rival in rivals):
        reason = "it has the lowest loss, and every model that may equal it breaks its promise"
    else:
        reason = f"it has the lowest loss, but {join_names(rivals)} may be as good"
    severity, hint = evidence.get_severity(model), _get_hint(evidence, model)
    message = Message(t"Use {model}: {reason}. It {_CALIBRATIONS[severity]}{hint}.")
    return model, Finding("", message, severity)


def _judge_single_model(model: str, evidence: Evidence) -> tuple[str | None, Finding]:
    wins, defeats = (evidence.find_skilled_quantiles(model, sign) for sign in (1, -1))
    severity = evidence.get_severity(model)
    calibration = _CALIBRATIONS[severity]
    if defeats and not wins:
        label = evidence.baseline_labels[defeats[0]]
        text = t"Prefer the baseline ({label}): {model} has a higher loss, and {calibration}."
        return None, Finding("", Message(text), "bad")
    if severity == "bad":
        text = t"Do not rely on {model} as it is: it {calibration}{_get_hint(evidence, model)}."
        return None, Finding("", Message(text), severity)
    if severity == "neutral" and ON_TARGET not in evidence.get_verdicts(model):
        return None, Finding(
            "", Message(f"There is no recommendation yet: {model} has {UNTESTABLE}.")
        )
    skill = ", and beats the baseline" if len(wins) == len(evidence.rows[model]) else ""
    return model, Finding("", Message(f"Use {model}: it {calibration}{skill}."), severity)


def _get_hint(evidence: Evidence, model: str) -> Message:
    """Return the end of a sentence on the calibration of `model`."""
    if TOO_NARROW not in evidence.get_verdicts(model):
        return Message(" in places" * (evidence.get_severity(model) == "bad"))
    if model.endswith(" recalibrated") or f"{model} recalibrated" in evidence.rows:
        return Message()
    return Message(t", which {Parameter('recalibrate', True)} may correct")


def describe_ranking(
    ranking: pd.DataFrame, is_scaled: bool, has_few_cutoffs: bool
) -> list[Finding]:
    """Return sentences on how the other models compare with the best, if there are any."""
    best, others = ranking.iloc[0], ranking.iloc[1:]
    if others.empty or not best["bars"]:
        return []
    text = f"On the {best['bars']:,} bars that all models have, {best.name} has the lowest "
    text += "loss, with each series scaled" if is_scaled else "loss"
    if not pd.isna(best["win_share"]):
        text += f", and wins {best['win_share']:.0%} of the series"
    sentences = [f"{text}."]
    for standing, template in [
        (WORSE, "It beats {}."),
        (TIED, "Its lead over {} may be chance."),
        (UNTESTED, "Its lead over {} could not be tested."),
    ]:
        excesses = others["excess_loss"][others["standing"] == standing]
        if names := [f"{model} ({excess:+,.1%})" for model, excess in excesses.items()]:
            sentences.append(template.format(join_names(names)))
    if has_few_cutoffs and (others["standing"] == WORSE).any():
        sentences.append(
            f"That holds across the series on these dates: other dates need "
            f"{MIN_COMPARISON_BLOCK_COUNT} or more cutoffs that do not overlap."
        )
    return [Finding("", Message(" ".join(sentences)))]
