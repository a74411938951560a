"""`run_backtest`, `run_sweep` and `screen_symbols` beside backtrader, backtesting.py and pandas."""

import tempfile
import warnings
from functools import partial
from math import isclose
from pathlib import Path

import backtesting
import backtrader as bt
import numpy as np
import pandas as pd

from btpinball import LossRank, QuantileLoss, run_backtest, run_sweep, screen_symbols
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

CASH, COMMISSION, SIZE, HISTORY = 1_000_000, 0.001, 10, 250
LENGTH = 14  # which gives an order about every 10 bars
GRID = {"length": list(range(5, 25)), "calm": [x / 20 for x in range(5, 15)]}
FILE_COUNT, FILE_BAR_COUNT = 500, 2_500


class CalmRule(bt.Strategy):
    """Long while the relative loss ranks below `calm`."""

    params = (("length", LENGTH), ("calm", 0.5))

    def __init__(self):
        self.rank = LossRank(QuantileLoss(length=self.p.length, relative=True), history=HISTORY)

    def next(self):
        if self.rank[0] < self.p.calm:
            if not self.position:
                self.buy(size=SIZE)
        elif self.position:
            self.close()


def compute_midrank(window):
    """`PercentRank`'s own function, but counting ties as half."""
    return (sum(x < window[-1] for x in window) + window.count(window[-1]) / 2) / len(window)


class StockCalmRule(CalmRule):
    def __init__(self):
        losses = abs(self.data.close - self.data.open) / 2 / self.data.close(-1)
        loss = bt.ind.SMA(losses, period=self.p.length)
        self.rank = bt.ind.PercentRank(loss, period=HISTORY, func=compute_midrank)


class PeerCalmRule(backtesting.Strategy):
    length, calm, max_length = LENGTH, 0.5, LENGTH

    def init(self):
        close, open_ = self.data.Close.s, self.data.Open.s
        loss = ((close - open_).abs() / 2 / close.shift()).rolling(self.length).mean()
        rank = (loss.rolling(HISTORY).rank().to_numpy() - 0.5) / HISTORY
        # backtesting.py first calls next on the bar after the first value.
        first_index = self.max_length + HISTORY - 1
        rank[:first_index], rank[first_index - 1] = np.nan, 1
        self.rank = self.I(lambda: rank)

    def next(self):
        if self.rank[-1] < self.calm:
            if not self.position:
                self.buy(size=SIZE)
        elif self.position:
            self.position.close()


def run_ours(bars):
    return run_backtest(CalmRule, bars, cash=CASH, commission=COMMISSION)


def run_stock(bars):
    cerebro = bt.Cerebro()
    cerebro.adddata(bt.feeds.PandasData(dataname=bars))
    cerebro.addstrategy(StockCalmRule)
    cerebro.broker.setcash(CASH)
    cerebro.broker.setcommission(commission=COMMISSION)
    for analyzer in (bt.analyzers.SharpeRatio, bt.analyzers.DrawDown, bt.analyzers.TradeAnalyzer):
        cerebro.addanalyzer(analyzer)
    cerebro.run()
    return cerebro.broker.getvalue()


def create_peer(bars):
    bars = bars.rename(columns=str.capitalize)
    return backtesting.Backtest(bars, PeerCalmRule, cash=CASH, commission=COMMISSION)


def run_peer(bars):
    return create_peer(bars).run()["Equity Final [$]"]


def compare_backtests(bar_count, rounds):
    bars = generate_random_bars(bar_count)
    result = run_ours(bars)
    case = f"`run_backtest`, {bar_count:,} bars, {len(result.orders):,} orders"
    final_value = result.metrics["final_value"]

    def run_checked(run):
        assert isclose(run(bars), final_value)

    ours = {"ours": partial(run_ours, bars)}
    times = measure_best_times(
        ours | {"backtesting.py": partial(run_checked, run_peer)}, 3 * rounds
    )
    print_comparison(case, times, faster=2)
    stock_times = measure_best_times({"stock backtrader": partial(run_checked, run_stock)}, rounds)
    print_comparison(case, {"ours": times["ours"]} | stock_times, faster=15)


def compare_sweeps():
    bars = generate_random_bars(5_000)

    def sweep_ours():
        return run_sweep(CalmRule, bars, GRID, cash=CASH, commission=COMMISSION)["final_value"]

    def sweep_peer():
        return create_peer(bars).optimize(
            maximize="Equity Final [$]", return_heatmap=True, max_length=GRID["length"][-1], **GRID
        )[1]

    values = {}
    jobs = {
        "`Backtest.optimize`": lambda: values.update(peer=sweep_peer()),
        "ours": lambda: values.update(ours=sweep_ours()),
    }
    first_times = measure_best_times(jobs, 1)
    np.testing.assert_allclose(values["ours"], values["peer"], rtol=1e-9)
    case = f"`run_sweep`, {len(values['ours'])} points, {len(bars):,} bars"
    print_comparison(f"{case}, starting the workers", first_times, faster=1)
    print_comparison(f"{case}, workers running", measure_best_times(jobs, 1), faster=2)


def compare_screens():
    dates = pd.bdate_range("2010-01-01", periods=FILE_BAR_COUNT, name="date")
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"S{index}.csv") for index in range(FILE_COUNT)]
        for seed, path in enumerate(paths):
            generate_random_bars(FILE_BAR_COUNT, seed).set_axis(dates).to_csv(path)

        def read_files():
            return [pd.read_csv(path, index_col=0, parse_dates=True) for path in paths]

        assert screen_symbols(directory)["rank"].count() == FILE_COUNT
        jobs = {"ours": partial(screen_symbols, directory), "`pandas.read_csv` alone": read_files}
        case = f"`screen_symbols`, {FILE_COUNT} files of {FILE_BAR_COUNT:,} bars"
        print_comparison(case, measure_best_times(jobs, 2), faster=1)


def main():
    warnings.filterwarnings("ignore", module="backtesting|__main__")  # trades that are still open
    print_heading("Backtests, sweeps and screens")
    compare_backtests(5_000, rounds=3)
    compare_backtests(100_000, rounds=1)
    compare_sweeps()
    compare_screens()


if __name__ == "__main__":
    main()
