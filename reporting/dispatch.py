"""Choosing the builder of a result's report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
lazy import backtrader as bt

from btpinball.core.errors import Message, Parameter
from btpinball.core.times import DateLike
from btpinball.reporting.model import Report, build_notes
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
    result: Reportable,
    *,
    source: str = "",
    start: DateLike | None = None,
    end: DateLike | None = None,
    warnings: Sequence[Message] = (),
    format_parameter: Callable[[Parameter], str] = str,
) -> Report:
    """Lay out `result`.

    `source` names the input files, and `start` and `end` limit the bars that are drawn. `warnings`
    are those that a command caught, and `format_parameter` spells a parameter as its flag.
    """
    report, caught_texts = _call_builder(result), set(map(str, warnings))
    return replace(
        report,
        settings=report.settings if source in report.title else [source, *report.settings],
        findings=[finding for finding in report.findings if str(finding.text) not in caught_texts],
        warnings=build_notes(warnings),
        start=start,
        end=end,
        format_parameter=format_parameter,
    )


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
