"""The reports of a finished strategy, a backtest and a walk-forward test."""

import calendar

import numpy as np
import pandas as pd

from btpinball.analysis.metrics import compute_drawdown, compute_growth
from btpinball.analysis.prices import DEFAULT_SYMBOL
from btpinball.analysis.results import BacktestResult, TradingResult, WalkForwardResult
from btpinball.engine.feed.aliases import Strategy
from btpinball.engine.recording import get_trades
from btpinball.reporting.builders.panels import build_account_panels
from btpinball.reporting.builders.strategy import build_strategy_panels
from btpinball.reporting.builders.tables import (
    MAX_ROW_COUNT,
    ColumnFormat,
    build_table,
    describe_period,
    format_amounts,
    format_label,
    get_label_format,
    mark_signs,
)
from btpinball.reporting.formatting import format_number, format_value
from btpinball.reporting.palette import BLUE, GRAY, ORANGE
from btpinball.reporting.snapshot import take_snapshot
from btpinball.reporting.specification import (
    Block,
    DotPlot,
    DotSeries,
    Finding,
    HeatMap,
    Report,
    Section,
    Shading,
    Statistic,
    Timeline,
)
from btpinball.reporting.text.metrics import METRIC_FORMATS

MAX_NAMED_SYMBOLS = 5
MAX_PLOTTED_FOLDS = 30
HEADLINE_METRICS = ("total_return", "annual_return", "max_drawdown", "sharpe_ratio", "exposure")
TRADE_FORMATS: dict[str, ColumnFormat] = {
    "symbol": ("symbol", None),
    "entry_time": ("entry", None),
    "exit_time": ("exit", None),
    "profit": ("profit", "+,.2f"),
    "size": ("size", format_amounts),
    "entry_price": ("entry price", format_amounts),
    "exit_price": ("exit price", format_amounts),
    "bar_count": ("bars", ",.0f"),
    "commission": ("commission", ",.2f"),
}


def build_strategy_report(strategy: Strategy) -> Report:
    snapshot = take_snapshot(strategy)
    subtitle, account_panels = describe_period(snapshot.times), []
    if (equity := snapshot.equity) is not None:
        drawdown = None
        if snapshot.deposits is None:
            subtitle += (
                " · no drawdown: the strategy changed its cash, which needs btpinball.Cerebro"
            )
        else:
            drawdown = _compute_net_drawdown(equity, snapshot.deposits)
        account_panels = build_account_panels(snapshot.times, equity.to_frame(), drawdown)
    timeline = Timeline(snapshot.times, build_strategy_panels(snapshot, account_panels))
    return Report(
        describe_run(snapshot.name, [feed.name for feed in snapshot.feeds if feed.name]),
        subtitle,
        [Section("", "", [timeline]), _build_trade_section(get_trades(strategy))],
    )


def _compute_net_drawdown(equity: pd.Series[float], deposits: pd.Series[float]) -> pd.Series[float]:
    """Return the drawdown, in which a deposit is no gain and a withdrawal no loss."""
    equity = equity[(equity > 0).cummax()]
    if equity.empty:
        return equity
    amounts = np.asarray(deposits.reindex(equity.index, fill_value=0.0), np.float64)
    growth = compute_growth(np.asarray(equity, np.float64), amounts)
    return compute_drawdown(pd.Series(growth, equity.index))


def build_backtest_report(result: BacktestResult) -> Report:
    snapshot = take_snapshot(result.strategy)
    account_panels = build_account_panels(snapshot.times, result.equity_curves, result.drawdown)
    panels = build_strategy_panels(snapshot, account_panels)
    first_index = int(snapshot.times.searchsorted(result.equity.index[0]))
    return _build_trading_report(
        result,
        describe_run(result.strategy_name, result.symbols),
        result.params,
        [Section("", "", [Timeline(snapshot.times, panels, default_start=first_index)])],
    )


def build_walk_forward_report(result: WalkForwardResult) -> Report:
    times = result.equity.index
    drawdown, equity = build_account_panels(times, result.equity_curves, result.drawdown)
    equity.height = 2.2
    fold_numbers = pd.Index(result.folds["test_start"]).searchsorted(times, side="right")
    is_even_fold = ((fold_numbers % 2 == 0) & (fold_numbers > 0)).astype(float)
    equity.layers.append(Shading("every second fold", 0.6 * is_even_fold, GRAY))
    drawdown.layers.append(Shading("", 0.6 * is_even_fold, GRAY))
    description = (
        "Each fold trades with the parameters that were best in the window before it, so the "
        "out-of-sample line uses no hindsight. The in-sample line trades the parameters that were "
        "best over the whole period, which nobody could have known."
    )
    title = f"Walk-forward test of {describe_run(result.strategy_name, result.symbols)}"
    chart = Section("", description, [Timeline(times, [equity, drawdown])])
    return _build_trading_report(result, title, {}, [chart, _build_fold_section(result)])


def describe_run(strategy_name: str, symbols: list[str] | tuple[str, ...]) -> str:
    if len(symbols) > MAX_NAMED_SYMBOLS:
        return f"{strategy_name} on {len(symbols):,} symbols"
    names = ", ".join(symbols)
    return strategy_name if names in ("", DEFAULT_SYMBOL) else f"{strategy_name} on {names}"


def _build_trading_report(
    result: TradingResult, title: str, params: dict[str, object], sections: list[Section]
) -> Report:
    times = result.equity.index
    settings = [
        describe_period(times),
        f"cash {format_number(result.cash)}, commission {format_number(result.commission * 100)}%",
        ", ".join(f"{name}={format_label(value, times)}" for name, value in params.items()),
    ]
    formats: dict[str, ColumnFormat] = {"run": ("run", None), **METRIC_FORMATS}
    if not result.comparison["unfilled_count"].any():
        del formats["unfilled_count"]
    comparison = build_table(result.comparison.reset_index(names="run"), formats)
    warnings: list[Block] = []
    if (time := result.insolvency_time) is not None:
        text = f"The equity was zero or negative on {format_label(time, times)}."
        warnings.append(Finding("Insolvent.", text, "bad"))
        title += ": insolvent"  # since a figure has no findings
    return Report(
        title,
        " · ".join(filter(None, settings)),
        [
            Section("", "", warnings),
            sections[0],
            Section("Comparison", "Each run has the same bars, cash and costs.", [comparison]),
            *sections[1:],
            _build_monthly_section(result.monthly_returns),
            _build_trade_section(result.trades),
        ],
        _build_statistics(result),
    )


def _build_statistics(result: TradingResult) -> list[Statistic]:
    benchmark, statistics = result.comparison.iloc[-1], []
    for name in HEADLINE_METRICS:
        heading, format_spec = METRIC_FORMATS[name]
        detail = f"{benchmark.name}: {format_value(benchmark[name], format_spec)}"
        statistics.append(
            Statistic(heading, format_value(result.metrics[name], format_spec), detail)
        )
    win_rate = f"win rate: {format_value(result.metrics['win_rate'], '.0%')}"
    return [*statistics, Statistic("trades", f"{result.metrics['trade_count']:,.0f}", win_rate)]


def _build_monthly_section(returns: pd.DataFrame) -> Section:
    years, months = [str(year) for year in returns.index], list(calendar.month_abbr[1:])
    heat_map = HeatMap("", "", "", years, months, returns.to_numpy(float), "+.1%")
    return Section("Monthly returns", "", [heat_map] if years else [], is_page_only=True)


def _build_trade_section(trades: pd.DataFrame) -> Section:
    if trades.empty:
        return Section("Trades", "", [Finding("", "The strategy made no trades.")])
    remark = ""
    if len(trades) > MAX_ROW_COUNT:
        trades = trades.sort_values("profit", key=np.abs, ascending=False)
        remark = "They are the trades with the largest gains and losses."
    if trades["symbol"].nunique() == 1:
        trades = trades.drop(columns="symbol")
    table = build_table(trades, TRADE_FORMATS, remark)
    mark_signs(table, "profit")
    description = (
        "Select a heading to sort. A short trade has a negative size, and an open one has no exit. "
        "Profit is realized, after commission."
    )
    return Section("Trades", description, [table])


def _build_fold_section(result: WalkForwardResult) -> Section:
    folds, training_name = result.folds, f"train_{result.objective}"
    heading, format_spec = METRIC_FORMATS[result.objective]
    metric_names = dict.fromkeys([result.objective, "total_return", "max_drawdown", "trade_count"])
    formats: dict[str, ColumnFormat] = {
        "fold": ("fold", ".0f"),
        "train_start": ("training from", None),
        "test_start": ("test from", None),
        "test_end": ("test to", None),
        **{name: get_label_format(name, folds[name]) for name in result.parameters},
        training_name: (f"training {heading}", format_spec),
        **{x: (f"test {METRIC_FORMATS[x][0]}", METRIC_FORMATS[x][1]) for x in metric_names},
    }
    latest = folds.tail(MAX_PLOTTED_FOLDS)
    starts = pd.Index(latest["test_start"])
    plot = DotPlot(
        f"{heading} by fold" + (f", the last {len(latest)}" if len(latest) < len(folds) else ""),
        [f"{fold}: {format_label(x, starts)}" for fold, x in latest["test_start"].items()],
        [
            DotSeries("training window", latest[training_name].to_numpy(float), BLUE),
            DotSeries("test window", latest[result.objective].to_numpy(float), ORANGE),
        ],
        axis_label="",
        guide=0,
        is_percent=format_spec.endswith("%"),
    )
    description = (
        "Parameters that do well in training and badly in the test were probably fitted to "
        "chance, especially if they change from fold to fold."
    )
    return Section("Folds", description, [build_table(folds.reset_index(), formats), plot])
