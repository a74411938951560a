"""Results as JSON, and as tables for CSV files."""

import datetime as dt
import json
from collections.abc import Callable, Hashable, Mapping
from math import isfinite

import numpy as np
import pandas as pd

from btpinball.core.errors import Message, Parameter
from btpinball.reporting.csv_output import reset_named_index
lazy from btpinball.analysis.evaluation import EvaluationResult, format_segment
lazy from btpinball.analysis.grid import find_best_point
lazy from btpinball.analysis.loss import LossAnalysis
lazy from btpinball.analysis.results import TradingResult, WalkForwardResult

EVALUATION_TABLES = ("scores", "ranking", "intervals", "shortfalls", "traffic_lights", "breaches")

type JsonValue = bool | int | float | str | list[JsonValue] | dict[str, JsonValue] | None
type Fields = dict[str, object]


def build_json(result: object, format_parameter: Callable[[Parameter], str] = str) -> JsonValue:
    """Return what `--json` prints. `format_parameter` spells the parameters that messages name."""
    fields: Fields
    match result:
        case pd.DataFrame(attrs={"kind": "screen"}):
            fields = {key: result.attrs[key] for key in ("length", "quantile", "history")}
            fields["symbols"] = result
        case pd.DataFrame(attrs={"kind": "sweep"}):
            fields = _collect_sweep_fields(result)
        case LossAnalysis():
            fields = _collect_loss_fields(result)
        case EvaluationResult():
            fields = _collect_evaluation_fields(result)
        case TradingResult():
            fields = _collect_trading_fields(result)
        case _:
            raise TypeError(f"result must be a result of btpinball, got {type(result).__name__}")
    return _convert_to_json(fields, format_parameter)


def print_json(value: JsonValue) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def build_export_tables(result: object) -> dict[str, pd.DataFrame]:
    """Return the tables that `--export` writes, by the stem of their file names."""
    match result:
        case pd.DataFrame(attrs={"kind": "screen"}):
            return {"screen": result.drop(columns="recent_loss")}
        case pd.DataFrame(attrs={"kind": "sweep"}):
            return {"sweep": result}
        case LossAnalysis():
            return {"loss": _build_loss_table(result), "outcomes": result.outcomes}
        case EvaluationResult():
            return {name: getattr(result, name) for name in EVALUATION_TABLES}
        case TradingResult():
            folds = {"folds": result.folds} if isinstance(result, WalkForwardResult) else {}
            return {
                "comparison": result.comparison,
                "equity": result.equity_curves,
                "trades": result.trades,
                "orders": result.orders,
                **folds,
            }
    raise TypeError(f"result must be a result of btpinball, got {type(result).__name__}")


def _convert_to_json(value: object, format_parameter: Callable[[Parameter], str]) -> JsonValue:
    """Convert `value` to the types of strict JSON.

    A DataFrame becomes a list of rows, which include its index if that has a name. A Series becomes
    an object, a time ISO 8601 text, and a missing or infinite number null.
    """
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(value) if isfinite(value) else None
        case _ if value is pd.NA or value is pd.NaT:
            return None
        case np.generic():
            return _convert_to_json(value.item(), format_parameter)
        case dt.date():
            return value.isoformat()
        case Message():
            return value.render(format_parameter)
        case pd.DataFrame():
            return _convert_to_json(reset_named_index(value).to_dict("records"), format_parameter)
        case Mapping() | pd.Series():
            return {str(key): _convert_to_json(x, format_parameter) for key, x in value.items()}
        case list() | tuple() | np.ndarray() | pd.Index():
            return [_convert_to_json(item, format_parameter) for item in value]
    return str(value)


def _select_attributes(result: object, *names: str) -> Fields:
    return {name: getattr(result, name) for name in names}


def _collect_loss_fields(analysis: LossAnalysis) -> Fields:
    settings = "actual", "predicted", "length", "history", "relative", "is_rank_relative"
    return _select_attributes(analysis, "summary", *settings) | {
        "start": analysis.bars.index[0],
        "end": analysis.bars.index[-1],
        **_select_attributes(analysis, "latest", "outcomes"),
        "contributions": analysis.contributions.rename_axis("time"),
    }


def _collect_trading_fields(result: TradingResult) -> Fields:
    fields = {
        "summary": result.summary.splitlines(),
        "strategy": result.strategy_name,
        **_select_attributes(result, "warnings", "symbols", "params", "cash", "commission"),
        "start": result.equity.index[0],
        "end": result.equity.index[-1],
        "metrics": result.comparison.iloc[0],
        **_select_attributes(result, "insolvency_time", "comparison", "trades", "open_orders"),
    }
    if isinstance(result, WalkForwardResult):
        names = "parameters", "objective", "train_bars", "test_bars", "in_sample_params", "folds"
        fields |= _select_attributes(result, *names)
    return fields


def _collect_sweep_fields(table: pd.DataFrame) -> Fields:
    attrs = {str(key): x for key, x in table.attrs.items() if key not in ("kind", "traceback")}
    index = find_best_point(table, attrs["objective"])
    best = None if index is None else table[table.index == index].to_dict("records")[0]
    summary = attrs.pop("summary").splitlines()
    return {"summary": summary, **attrs, "in_sample": True, "best": best, "points": table}


def _collect_evaluation_fields(result: EvaluationResult) -> Fields:
    segments: dict[tuple[Hashable, ...], list[dict[Hashable, object]]] = {}
    if result.by:
        for key, row in zip(result.scores.index, _list_score_rows(result.scores), strict=True):
            segments.setdefault(key[:2], []).append({"segment": format_segment(key[2:])} | row)
    entries, rows = [], _list_score_rows(result.overall)
    for (key, label), row in zip(result.labels.items(), rows, strict=True):
        model, quantile = key
        entry = {
            "model": model,
            "forecast": label,
            "quantile": quantile,
            "baseline": result.baseline_labels.get(quantile),
            **row,
            "verdict": result.verdicts[key],
            "mistakes": [Message(f"{x.subject} ", x.message) for x in result.get_diagnostics(*key)],
        }
        if key in result.next_bar:
            entry["next_bar"] = result.next_bar[key]
        if result.by:
            entry["segments"] = segments[key]
        entries.append(entry)
    return {
        "summary": [finding.message for finding in result.findings],
        **_select_attributes(result, "recommended", "actual", "horizon", "by", "ranking"),
        "forecasts": entries,
        "intervals": result.overall_intervals,
        "shortfalls": result.overall_shortfalls,
        "traffic_lights": result.traffic_lights,
    }


def _list_score_rows(scores: pd.DataFrame) -> list[dict[Hashable, object]]:
    return scores.rename(columns={"verdict": "standing"}).to_dict("records")


def _build_loss_table(analysis: LossAnalysis) -> pd.DataFrame:
    """Return a row per bar: the scored columns, each quantile's loss and rank, and the band."""
    lines = {}
    for quantile in analysis.losses:
        suffix = f"_{quantile:g}" if analysis.losses.shape[1] > 1 else ""
        lines[f"loss{suffix}"] = analysis.losses[quantile]
        lines[f"rank{suffix}"] = analysis.ranks[quantile]
    inputs = analysis.bars[[analysis.actual, analysis.predicted]]
    return pd.concat([inputs, pd.DataFrame(lines), analysis.band], axis="columns", sort=False)
