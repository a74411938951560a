"""Evaluation of quantile forecasts: from a table to scores, a ranking and findings."""

from btpinball.analysis.evaluation.diagnostics import Diagnostic
from btpinball.analysis.evaluation.evaluate import evaluate_forecasts
from btpinball.analysis.evaluation.loading import format_segment
from btpinball.analysis.evaluation.result import EvaluationResult
from btpinball.analysis.evaluation.verdicts import SEVERITIES, Finding

__all__ = [
    "SEVERITIES",
    "Diagnostic",
    "EvaluationResult",
    "Finding",
    "evaluate_forecasts",
    "format_segment",
]
