"""Choosing the builder of a result's report."""

from dataclasses import replace
from typing import Any

import pandas as pd
lazy import backtrader as bt

from btpinball.core.times import DateLike
from btpinball.reporting.model import Report
lazy from btpinball.analysis.evaluation import EvaluationResult
lazy from btpinball.analysis.loss import LossAnalysis
lazy from btpinball.analysis.results import BacktestResult, WalkForwardResult
lazy from btpinball.reporting.builders.backtest import (
    build_backtest_report,
    build_strategy_report,
    build_walk_forward_report,
)
lazy from btpinball.reporting.builders.loss import build_loss_report
lazy from btpinball.reporting.builders.score import build_score_report
lazy from btpinball.reporting.builders.screen import build_screen_report
lazy from btpinball.reporting.builders.sweep import build_sweep_report

type Reportable = (
    bt.Strategy
    | LossAnalysis
    | BacktestResult
    | WalkForwardResult
    | EvaluationResult
    | pd.DataFrame
)


def build_report(
    result: Reportable, *, start: DateLike | None = None, end: DateLike | None = None
) -> Report:
    """Lay out `result`. `start` and `end` limit the bars that are drawn."""
    return replace(_call_builder(result), start=start, end=end)


def _call_builder(result: Any) -> Report:
    # Comparing class names avoids importing every other kind of result, which takes 0.1 s.
    match result.attrs.get("kind") if isinstance(result, pd.DataFrame) else type(result).__name__:
        case "sweep":
            return build_sweep_report(result)
        case "screen":
            return build_screen_report(result)
        case "LossAnalysis":
            return build_loss_report(result)
        case "EvaluationResult":
            return build_score_report(result)
        case "BacktestResult":
            return build_backtest_report(result)
        case "WalkForwardResult":
            return build_walk_forward_report(result)
        case _ if isinstance(result, bt.Strategy):
            return build_strategy_report(result)
    raise TypeError(
        "expected one finished strategy, such as cerebro.run()[0] (under optstrategy, that needs "
        "optreturn=False), or the result of analyze_loss, run_backtest, run_sweep, "
        f"run_walk_forward, screen_symbols or evaluate_forecasts, got {type(result).__name__}"
    )
