"""The runners and `screen_symbols` beside backtrader, backtesting.py and pandas."""

import tempfile
import warnings
from functools import partial
from math import isclose
from pathlib import Path

import backtesting
import backtrader as bt
import numpy as np
import pandas as pd
import talib

from btpinball import (
    LossRank,
    QuantileLoss,
    run_backtest,
    run_sweep,
    run_walk_forward,
    screen_symbols,
)
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

CASH, COMMISSION, SIZE, HISTORY = 1_000_000, 0.001, 10, 250
LENGTH = 14  # This gives an order about every 10 bars.
CALM_GRID = {"length": list(range(5, 25)), "calm": [x / 20 for x in range(5, 15)]}
CROSSOVER_GRID = {"fast": list(range(5, 55, 5)), "slow": list(range(60, 160, 10))}
WALK_FORWARD_GRID = {"fast": [10, 20, 30, 40], "slow": [60, 90, 120, 150]}
TRAIN_BARS, TEST_BARS, FOLD_COUNT = 500, 110, 40
PEER_FOLD_COUNT = 4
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


class Crossover(bt.Strategy):
    """A typical strategy: two averages, a filter on RSI, and a stop that ATR sets."""

    params = (("fast", 10), ("slow", 60), ("size", SIZE))

    def __init__(self):
        fast, slow = bt.ind.SMA(period=self.p.fast), bt.ind.SMA(period=self.p.slow)
        self.cross = bt.ind.CrossOver(fast, slow)
        self.rsi, self.atr = bt.ind.RSI(), bt.ind.ATR()

    def next(self):
        if not self.position:
            if self.cross[0] > 0 and self.rsi[0] < 70:
                self.buy(size=self.p.size)
                self.stop_price = self.data.close[0] - 3 * self.atr[0]
        elif self.cross[0] < 0 or self.data.close[0] < self.stop_price:
            self.close()


class PeerCrossover(backtesting.Strategy):
    fast, slow, max_slow = 10, 60, 60

    def init(self):
        high, low, close = map(np.asarray, (self.data.High, self.data.Low, self.data.Close))
        gaps = (talib.SMA(close, self.fast) - talib.SMA(close, self.slow)).round(10)
        sides = pd.Series(np.sign(gaps)).replace(0, np.nan).ffill()
        crosses = np.array(sides.diff() / 2)
        crosses[: self.max_slow] = np.nan
        crosses[self.max_slow - 1] = 0  # backtesting.py first calls next on the following bar.
        self.cross = self.I(lambda: crosses)
        self.rsi, self.atr = self.I(talib.RSI, close), self.I(talib.ATR, high, low, close)

    def next(self):
        if not self.position:
            if self.cross[-1] > 0 and self.rsi[-1] < 70:
                self.buy(size=SIZE)
                self.stop_price = self.data.Close[-1] - 3 * self.atr[-1]
        elif self.cross[-1] < 0 or self.data.Close[-1] < self.stop_price:
            self.position.close()


def generate_bars(bar_count):
    """Return random bars on which two averages never tie, since each library rounds a tie."""
    bars = generate_random_bars(bar_count)
    return bars.assign(close=bars["close"] + np.random.default_rng(0).normal(0, 1e-4, bar_count))


def run_stock(strategy, bars):
    cerebro = bt.Cerebro()
    cerebro.adddata(bt.feeds.PandasData(dataname=bars))
    cerebro.addstrategy(strategy)
    cerebro.broker.setcash(CASH)
    cerebro.broker.setcommission(commission=COMMISSION)
    for analyzer in (bt.analyzers.SharpeRatio, bt.analyzers.DrawDown, bt.analyzers.TradeAnalyzer):
        cerebro.addanalyzer(analyzer)
    cerebro.run()
    return cerebro.broker.getvalue()


def create_peer(strategy, bars):
    bars = bars.rename(columns=str.capitalize)
    return backtesting.Backtest(bars, strategy, cash=CASH, commission=COMMISSION)


def compare_backtests(name, strategies, bar_count, *, rounds, targets):
    """`strategies` are ours, backtesting.py's and stock backtrader's."""
    ours, peer, stock = strategies
    bars = generate_bars(bar_count)
    run_ours = partial(run_backtest, ours, bars, cash=CASH, commission=COMMISSION)
    result = run_ours()
    case = f"`run_backtest`, {name}, {bar_count:,} bars, {len(result.orders):,} orders"

    def check_value(value):
        assert isclose(value, result.metrics["final_value"])

    jobs = {
        "ours": run_ours,
        "backtesting.py": lambda: check_value(create_peer(peer, bars).run()["Equity Final [$]"]),
    }
    times = measure_best_times(jobs, 3 * rounds)
    print_comparison(case, times, faster=targets[0])
    jobs = {"stock backtrader": lambda: check_value(run_stock(stock, bars))}
    print_comparison(case, {"ours": times["ours"]} | measure_best_times(jobs, 1), faster=targets[1])


def compare_sweeps(name, strategies, grid, peer_params, *, is_first=False):
    (ours, peer), bars, values = strategies, generate_bars(5_000), {}

    def sweep_ours():
        values["ours"] = run_sweep(ours, bars, grid, cash=CASH, commission=COMMISSION).final_value

    def sweep_peer():
        options = {"maximize": "Equity Final [$]", "return_heatmap": True}
        values["peer"] = create_peer(peer, bars).optimize(**options, **peer_params, **grid)[1]

    jobs = {"`Backtest.optimize`": sweep_peer, "ours": sweep_ours}
    times = measure_best_times(jobs, 1)
    np.testing.assert_allclose(values["ours"], values["peer"], rtol=1e-9)
    case = f"`run_sweep`, {name}, {len(values['ours'])} points, {len(bars):,} bars"
    if is_first:
        print_comparison(f"{case}, starting the workers", times, faster=1)
        times = measure_best_times(jobs, 1)
    print_comparison(f"{case}, workers running", times, faster=2)


def compare_walk_forward():
    warmup = WALK_FORWARD_GRID["slow"][-1]

    def walk_ours(bars):
        options = {"train_bars": TRAIN_BARS, "test_bars": TEST_BARS, "objective": "total_return"}
        run_walk_forward(Crossover, bars, WALK_FORWARD_GRID, cash=CASH, **options)

    def walk_peer(bars):
        for index in range(warmup + TRAIN_BARS, len(bars), TEST_BARS):
            training = create_peer(PeerCrossover, bars[index - TRAIN_BARS - warmup : index])
            best = training.optimize(maximize="Return [%]", max_slow=warmup, **WALK_FORWARD_GRID)
            point = {name: getattr(best["_strategy"], name) for name in WALK_FORWARD_GRID}
            test = create_peer(PeerCrossover, bars[index - warmup : index + TEST_BARS])
            test.run(max_slow=warmup, **point)

    bars = generate_bars(warmup + TRAIN_BARS + FOLD_COUNT * TEST_BARS)
    times = measure_best_times({"ours": partial(walk_ours, bars)}, 1)
    # Every fold of the loop is the same work, and all of them would take minutes.
    peer_job = partial(walk_peer, bars[: warmup + TRAIN_BARS + PEER_FOLD_COUNT * TEST_BARS])
    [peer_time] = measure_best_times({"peer": peer_job}, 1).values()
    peer_name = f"a loop of `optimize`, scaled from {PEER_FOLD_COUNT} folds"
    times[peer_name] = peer_time * FOLD_COUNT / PEER_FOLD_COUNT
    case = f"`run_walk_forward`, crossover, 16 points, {FOLD_COUNT} folds, {len(bars):,} bars"
    print_comparison(case, times, faster=2)
    longer = measure_best_times({"ours": partial(walk_ours, generate_bars(4 * len(bars)))}, 1)
    print_comparison(
        "the same with 4 times the bars", longer | {"the row above": times["ours"]}, within=4
    )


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
    warnings.filterwarnings("ignore", module="backtesting|__main__")  # They are of open trades.
    print_heading("Backtests, sweeps and screens")
    calm = CalmRule, PeerCalmRule, StockCalmRule
    crossover = Crossover, PeerCrossover, Crossover
    compare_backtests("loss rule", calm, 5_000, rounds=3, targets=(2, 15))
    compare_backtests("loss rule", calm, 100_000, rounds=1, targets=(2, 15))
    compare_backtests("crossover", crossover, 5_000, rounds=3, targets=(1, None))
    compare_sweeps(
        "loss rule", calm[:2], CALM_GRID, {"max_length": CALM_GRID["length"][-1]}, is_first=True
    )
    compare_sweeps(
        "crossover", crossover[:2], CROSSOVER_GRID, {"max_slow": CROSSOVER_GRID["slow"][-1]}
    )
    compare_walk_forward()
    compare_screens()


if __name__ == "__main__":
    main()
