"""The reports of a finished strategy, a backtest and a walk-forward test."""

import calendar
import warnings

import numpy as np
import pandas as pd

from btpinball.analysis.backtest import analyze_backtest
from btpinball.analysis.results import BacktestResult, TradingResult, WalkForwardResult
from btpinball.analysis.significance import CONTROL_LABEL
from btpinball.core.errors import BtpinballWarning, DataError
from btpinball.engine.adapter.introspection import get_feed_name
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.recording import get_equity, get_trades
from btpinball.reporting.builders.panels import build_drawdown_panel, build_equity_panel
from btpinball.reporting.builders.strategy import StrategyChart
from btpinball.reporting.builders.tables import (
    MAX_ROW_COUNT,
    ColumnFormat,
    ColumnFormats,
    build_table,
    get_parameter_format,
    get_sign_status,
    link_rows,
)
from btpinball.reporting.builders.trading import (
    METRIC_FORMATS,
    RUN_LABELS,
    add_status,
    describe_run,
    get_objective_format,
    select_metric_formats,
)
from btpinball.reporting.formatting import (
    describe_period,
    format_number,
    format_numbers,
    format_params,
    format_times,
    format_value,
)
from btpinball.reporting.model import (
    Block,
    Callout,
    DotPlot,
    DotSeries,
    HeatMap,
    Report,
    Section,
    Shading,
    Subplot,
    TextTable,
    TimeChart,
)
from btpinball.reporting.palette import BLUE, GRAY, ORANGE

TRADE_FORMATS: ColumnFormats = {
    "trade": ColumnFormat("trade", ",.0f"),
    "symbol": ColumnFormat("symbol"),
    "profit": ColumnFormat("profit", "+,.2f", get_sign_status),
    "return": ColumnFormat("return", "+,.2%", get_sign_status),
    "unrealized_profit": ColumnFormat("unrealized", "+,.2f", get_sign_status),
    "entry_time": ColumnFormat("entry"),
    "exit_time": ColumnFormat("exit"),
    "size": ColumnFormat("size", format_numbers),
    "entry_price": ColumnFormat("entry price", format_numbers),
    "exit_price": ColumnFormat("exit price", format_numbers),
    "bar_count": ColumnFormat("bars", ",.0f"),
    "commission": ColumnFormat("commission", ",.2f"),
}
ORDER_FORMATS: ColumnFormats = {
    "symbol": ColumnFormat("symbol"),
    "side": ColumnFormat("side"),
    "size": ColumnFormat("size", format_numbers),
    "type": ColumnFormat("type"),
    "created_time": ColumnFormat("placed"),
}


def build_strategy_report(strategy: Strategy) -> Report:
    """Return a backtest's report or, where the run recorded too little, the chart and trades."""
    try:
        # The report shows the result's warnings.
        with warnings.catch_warnings(action="ignore", category=BtpinballWarning):
            return build_backtest_report(analyze_backtest(strategy), shows_warmup=True)
    except DataError as error:
        finding = Callout(error.message, "neutral", "No metrics")
    chart, equity = StrategyChart(strategy), get_equity(strategy)
    panels = [] if equity is None else [build_equity_panel(chart.times, equity.to_frame())]
    return Report(
        describe_run(type(strategy).__name__, [*filter(None, map(get_feed_name, strategy.datas))]),
        [describe_period(chart.times)],
        [finding],
        [
            Section("", build_graphics=lambda: [chart.build_timeline(panels)]),
            _build_trade_section(get_trades(strategy), chart.times[-1]),
        ],
    )


def build_backtest_report(result: BacktestResult, *, shows_warmup: bool = False) -> Report:
    def build_timeline() -> list[TimeChart]:
        chart = StrategyChart(result.strategy)
        timeline = chart.build_timeline(_build_account_panels(result, chart.times))
        if not shows_warmup:
            timeline.default_start = int(chart.times.searchsorted(result.equity.index[0]))
        return [timeline]

    captions = []
    if CONTROL_LABEL in result.comparison.index:
        captions.append(f"“{RUN_LABELS[CONTROL_LABEL]}” is the same strategy with use_loss=False.")
    if "breach_share" in result.comparison:
        budget = format_number(100 * result.strategy.loss_budget)
        captions.append(f"Breached is the share of bars that lost over {budget}% of the equity.")
    title = describe_run(result.strategy_name, result.symbols)
    sections = [Section("", build_graphics=build_timeline)]
    return _build_trading_report(result, title, [format_params(result.params)], captions, sections)


def build_walk_forward_report(result: WalkForwardResult) -> Report:
    def build_timeline() -> list[TimeChart]:
        times = result.equity.index
        drawdown, equity = _build_account_panels(result, times)
        equity.height = 2.2
        fold_numbers = pd.Index(result.folds["test_start"]).searchsorted(times, side="right")
        is_even_fold = ((fold_numbers % 2 == 0) & (fold_numbers > 0)).astype(float)
        equity.layers.append(Shading("every second fold", is_even_fold, GRAY))
        drawdown.layers.append(Shading("", is_even_fold, GRAY))
        return [TimeChart(times, [equity, drawdown])]

    objective_name = get_objective_format(result.objective).name
    settings = [
        f"each fold is chosen by {objective_name} on {result.train_bars:,} bars and tested on the "
        f"next {result.test_bars:,}",
        f"fixed: {format_params(result.params)}" if result.params else "",
    ]
    captions = [
        f"In sample is {format_params(result.in_sample_params)}, chosen with hindsight on the "
        "same bars."
    ]
    title = f"Walk-forward test of {describe_run(result.strategy_name, result.symbols)}"
    sections = [Section("", build_graphics=build_timeline), _build_fold_section(result)]
    return _build_trading_report(result, title, settings, captions, sections)


def _build_trading_report(
    result: TradingResult,
    title: str,
    settings: list[str],
    captions: list[str],
    sections: list[Section],
) -> Report:
    times, costs = result.equity.index, format_value(result.metrics["costs"], ",.2f")
    return Report(
        title + (": insolvent" if result.insolvency_time is not None else ""),
        [
            describe_period(times),
            f"starting cash {format_number(result.cash)}, costs paid {costs}",
            *settings,
        ],
        [*map(Callout, result.summary.splitlines())],
        [
            _build_comparison_section(result, captions),
            *sections,
            _build_order_section(result.open_orders),
            Section("Monthly returns", build_details=lambda: _build_monthly_heat_map(result)),
            _build_trade_section(result.trades, times[-1]),
        ],
        result.warnings,
    )


def _build_account_panels(result: TradingResult, times: pd.Index) -> list[Subplot]:
    curves = result.equity_curves.rename(columns=RUN_LABELS)
    return [build_drawdown_panel(times, result.drawdown), build_equity_panel(times, curves)]


def _build_comparison_section(result: TradingResult, captions: list[str]) -> Section:
    runs = add_status(result.comparison).rename(RUN_LABELS).reset_index(names="run")
    formats = {"run": ColumnFormat("run")} | select_metric_formats(runs)
    p_caption = (
        "Sharpe p tests a row's Sharpe ratio against the first row's: below 0.05, luck is an "
        "unlikely cause of the difference."
    )
    table = build_table(runs, formats, " ".join([*captions, p_caption]))
    return Section("", blocks=[table])


def _build_order_section(orders: pd.DataFrame) -> Section:
    unfilled_sizes = orders["size"] - orders["fill_size"]
    orders = orders.assign(
        side=np.where(unfilled_sizes > 0, "buy", "sell"), size=unfilled_sizes.abs()
    )
    tables: list[Block] = [build_table(orders, ORDER_FORMATS)] if len(orders) else []
    return Section("Orders for the next bar", "They were open when the data ended.", tables)


def _build_monthly_heat_map(result: TradingResult) -> list[HeatMap]:
    returns = result.monthly_returns
    years, months = [str(year) for year in returns.index], list(calendar.month_abbr[1:])
    values = returns.to_numpy(float)
    extent = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    return [HeatMap("", "", "", years, months, values, "+,.1%", 0, extent)] if years else []


def _build_trade_section(trades: pd.DataFrame, last_time: pd.Timestamp) -> Section:
    def build_trade_table() -> list[TextTable]:
        rows = trades.assign(trade=np.arange(1, len(trades) + 1))
        caption = (
            "A short trade has a negative size, and an open one has no exit. Profit is realized, "
            "after commission."
        )
        if len(rows) > MAX_ROW_COUNT:
            rows = rows.sort_values("profit", key=np.abs, ascending=False)
            caption = f"They have the largest gains and losses. {caption}"
        formats = dict(TRADE_FORMATS)
        if rows["symbol"].nunique() == 1:
            del formats["symbol"]
        if rows["exit_time"].notna().all():
            del formats["unrealized_profit"]
        table, exit_times = build_table(rows, formats, caption), rows["exit_time"].fillna(last_time)
        return [link_rows(table, rows["entry_time"], exit_times, rows["symbol"])]

    return Section("Trades", build_details=build_trade_table if len(trades) else list)


def _build_fold_section(result: WalkForwardResult) -> Section:
    folds, objective = result.folds.reset_index(), result.objective
    objective_format = get_objective_format(objective)
    formats = {
        "fold": ColumnFormat("fold", ".0f"),
        objective: objective_format._replace(name=f"test {objective_format.name}"),
        f"train_{objective}": objective_format._replace(name=f"train {objective_format.name}"),
    }
    for name in ("total_return", "max_drawdown", "trade_count"):
        formats.setdefault(name, METRIC_FORMATS[name]._replace(is_page_only=name == "max_drawdown"))
    formats |= {name: get_parameter_format(name, folds[name]) for name in result.parameters}
    formats |= {
        "test_start": ColumnFormat("test from"),
        "test_end": ColumnFormat("test to", is_page_only=True),
        "train_start": ColumnFormat("train from", is_page_only=True),
    }
    caption = (
        "Each fold holds the positions of the point that was best in its training window, and pays "
        "costs where the choice changes. Return, drawdown and trades are out of sample."
    )
    table = build_table(folds, formats, caption, brief_row_count=MAX_ROW_COUNT)
    starts = format_times(pd.DatetimeIndex(folds["test_start"]))
    plot = DotPlot(
        f"{objective_format.name} by fold",
        [f"{fold}: {start}" for fold, start in zip(result.folds.index, starts, strict=True)],
        [
            DotSeries("training window", folds[f"train_{objective}"].to_numpy(float), BLUE),
            DotSeries("test window", folds[objective].to_numpy(float), ORANGE),
        ],
        axis_label="",
        guide=0,
        is_percent=str(objective_format.number_format).endswith("%"),
    )
    description = (
        "Parameters that do well in training and badly in the test were probably fitted to "
        "chance, especially if they change from fold to fold."
    )
    table = link_rows(table, folds["test_start"], folds["test_end"])
    return Section("Folds", description, [table], build_graphics=lambda: [plot])
