"""What the reports of backtests, walk-forward tests and sweeps have in common."""

from collections.abc import Sequence

import pandas as pd

from btpinball.analysis.significance import CONTROL_LABEL
from btpinball.data.prices import DEFAULT_SYMBOL
from btpinball.reporting.builders.tables import ColumnFormat, ColumnFormats
from btpinball.reporting.formatting import format_numbers, format_p_values

MAX_NAMED_SYMBOLS = 5
STATUS_COLUMN = "run status"  # The space keeps it distinct from any parameter's name.
# Beside a return, "without the loss" would read as money that was not lost.
RUN_LABELS = {CONTROL_LABEL: "without the loss signal"}
METRIC_FORMATS: ColumnFormats = {
    "total_return": ColumnFormat("return", "+,.1%"),
    "annual_return": ColumnFormat("annual return", "+,.1%", is_page_only=True),
    "max_drawdown": ColumnFormat("max drawdown", ",.1%"),
    "sharpe_ratio": ColumnFormat("Sharpe", ".2f"),
    "sharpe_p": ColumnFormat("Sharpe p", format_p_values),
    "selection_p": ColumnFormat("selection p", format_p_values),
    "trade_count": ColumnFormat("trades", ",.0f"),
    "exposure": ColumnFormat("exposure", ",.0%"),
    "breach_share": ColumnFormat("breached", ".1%"),
    "unfilled_count": ColumnFormat("unfilled", ",.0f", lambda x: "caution" if x > 0 else None),
    "volatility": ColumnFormat("volatility", ",.1%", is_page_only=True),
    "sortino_ratio": ColumnFormat("Sortino", ",.2f", is_page_only=True),
    "calmar_ratio": ColumnFormat("Calmar", ",.2f", is_page_only=True),
    "win_rate": ColumnFormat("win rate", ".0%", is_page_only=True),
    "profit_factor": ColumnFormat("profit factor", ",.2f", is_page_only=True),
    "costs": ColumnFormat("costs paid", ",.2f", is_page_only=True),
    "final_value": ColumnFormat("final value", ",.2f", is_page_only=True),
}


def get_objective_format(objective: str) -> ColumnFormat:
    """Return the format of a metric, or of the values of a user's function, for every output."""
    default = ColumnFormat(objective, lambda values: format_numbers(values, 4))
    return METRIC_FORMATS.get(objective, default)._replace(is_page_only=False)


def select_metric_formats(metrics: pd.DataFrame, objective: str | None = None) -> ColumnFormats:
    """Return the formats of `metrics`, `objective` first. Columns that flag no row are omitted."""
    formats = {STATUS_COLUMN: ColumnFormat("status", None, lambda text: "bad" if text else None)}
    if objective is not None:
        formats[objective] = get_objective_format(objective)
    formats |= {name: x for name, x in METRIC_FORMATS.items() if name != objective}
    for name in (STATUS_COLUMN, "unfilled_count"):
        if name in metrics and not metrics[name].any():
            del formats[name]
    return formats


def add_status(metrics: pd.DataFrame) -> pd.DataFrame:
    """Add `STATUS_COLUMN`: "failed", "insolvent" or empty."""
    flags = metrics.reindex(columns=["insolvent", "error"])
    status = pd.Series("", metrics.index, dtype=object)
    status = status.mask(flags["insolvent"].eq(True), "insolvent")
    return metrics.assign(**{STATUS_COLUMN: status.mask(flags["error"].notna(), "failed")})


def describe_run(strategy_name: str, symbols: Sequence[str]) -> str:
    if len(symbols) > MAX_NAMED_SYMBOLS:
        return f"{strategy_name} on {len(symbols):,} symbols"
    names = ", ".join(symbols)
    return strategy_name if names in ("", DEFAULT_SYMBOL) else f"{strategy_name} on {names}"
