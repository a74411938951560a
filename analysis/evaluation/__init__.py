"""Evaluation of quantile forecasts: table, aligned forecasts, scores, verdicts."""

from btpinball.analysis.evaluation.evaluate import evaluate_forecasts
from btpinball.analysis.evaluation.result import EvaluationResult

__all__ = ["EvaluationResult", "evaluate_forecasts"]
