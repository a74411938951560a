"""The engine beside stock backtrader and backtesting.py, and the cost of slippage and sizers."""

import backtesting
import backtrader as bt
import numpy as np
import pandas as pd

from btpinball import CalmTrend, Cerebro, LossRank, QuantileLoss, price_feed, run_backtest
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

CASH, COMMISSION = 100_000, 0.001


class Idle(bt.Strategy):
    def next(self):
        pass


class RankThreshold(bt.Strategy):
    """Places an order about every 10 bars."""

    def __init__(self):
        self.rank = LossRank(QuantileLoss(relative=True))

    def next(self):
        if self.rank[0] < 0.5:
            if not self.position:
                self.buy(size=10)
        elif self.position:
            self.close()


class Typical(bt.Strategy):
    """A crossover of two averages, with an RSI filter and an ATR stop."""

    params = (("size", 100),)

    def __init__(self):
        self.cross = bt.ind.CrossOver(bt.ind.SMA(period=10), bt.ind.SMA(period=30))
        self.rsi, self.atr = bt.ind.RSI(period=14), bt.ind.ATR(period=14)

    def next(self):
        close = self.data.close[0]
        if not self.position:
            if self.cross[0] > 0 and self.rsi[0] < 70:
                self.buy(size=self.p.size)
                self.stop_price = close - 3 * self.atr[0]
        elif self.cross[0] < 0 or close < self.stop_price:
            self.close()


class PeerTypical(backtesting.Strategy):
    def init(self):
        bars = self.data.df
        close, previous = bars.Close, bars.Close.shift()
        difference = close.rolling(10).mean() - close.rolling(30).mean()
        gain, loss = ((x * close.diff()).clip(lower=0).ewm(alpha=1 / 14).mean() for x in (1, -1))
        ranges = np.fmax(bars.High, previous) - np.fmin(bars.Low, previous)
        self.cross = self.I(lambda: np.sign(difference).diff())
        self.rsi = self.I(lambda: 100 * gain / (gain + loss))
        self.atr = self.I(lambda: ranges.ewm(alpha=1 / 14).mean())

    def next(self):
        close = self.data.Close[-1]
        if not self.position:
            if self.cross[-1] > 0 and self.rsi[-1] < 70:
                self.buy(size=100)
                self.stop_price = close - 3 * self.atr[-1]
        elif self.cross[-1] < 0 or close < self.stop_price:
            self.position.close()


class Rotation(bt.Strategy):
    """Each month, holds the ten symbols with the highest return over 60 bars."""

    month = None

    def next(self):
        if len(self) < 100 or (month := self.datetime.date().month) == self.month:
            return
        self.month = month
        ranked = sorted(self.datas, key=lambda feed: feed.close[0] / feed.close[-60])
        for index, feed in enumerate(ranked):
            self.order_target_percent(feed, 0.09 if index >= len(ranked) - 10 else 0)


def run_cerebro(cerebro_class, strategy_class, feeds, stdstats=False):
    cerebro = cerebro_class(stdstats=stdstats)
    for feed in feeds:
        cerebro.adddata(feed)
    cerebro.addstrategy(strategy_class)
    cerebro.broker.setcash(CASH)
    cerebro.broker.setcommission(commission=COMMISSION)
    cerebro.run()
    return cerebro.broker.getvalue(), len(cerebro.broker.orders)


def run_stock(strategy_class, *frames):
    return run_cerebro(
        bt.Cerebro, strategy_class, [bt.feeds.PandasData(dataname=x) for x in frames]
    )


def generate_daily_bars(count, seed=0):
    return generate_random_bars(count, seed).set_axis(pd.bdate_range("2001-01-01", periods=count))


def generate_universe(symbol_count, bar_count):
    """Daily bars on five calendars, each with its own holidays."""
    return {
        f"S{seed}": generate_daily_bars(bar_count, seed)
        .sample(frac=0.96, random_state=seed % 5)
        .sort_index()
        for seed in range(symbol_count)
    }


def compare_loops(case, *arguments, **options):
    jobs = {
        "ours": lambda: run_cerebro(Cerebro, *arguments, **options),
        "bt.Cerebro": lambda: run_cerebro(bt.Cerebro, *arguments, **options),
    }
    assert jobs["ours"]() == jobs["bt.Cerebro"]()
    print_comparison(case, measure_best_times(jobs, rounds=2))


def compare_backtests():
    print_heading("`run_backtest` of two averages, RSI and ATR on 5,000 bars, and a rotation")
    bars = generate_daily_bars(5_000)
    options = {"cash": CASH, "commission": COMMISSION, "finalize_trades": True}
    peer = backtesting.Backtest(bars.rename(columns=str.title), PeerTypical, **options)

    def add_sizer(cerebro):
        cerebro.addsizer(bt.sizers.PercentSizer, percents=50)

    def compare_job(case, job, peer_name, peer_job, rounds=5, **target):
        times = measure_best_times({"ours": job, peer_name: peer_job}, rounds)
        print_comparison(case, times, **target)

    def run_typical(**options):
        return run_backtest(Typical, bars, **options)

    compare_job("one backtest", run_typical, "backtrader", lambda: run_stock(Typical, bars), 2)
    compare_job("one backtest", run_typical, "backtesting.py", peer.run)
    for case, options in {
        "with slippage": {"slippage": 0.001},
        "with the default sizer": {"params": {"size": None}},
        "with a stock sizer": {"params": {"size": None}, "setup": add_sizer},
    }.items():
        compare_job(case, lambda x=options: run_typical(**x), "without", run_typical, within=1.5)
    universe = generate_universe(50, 1_250)
    compare_job(
        "monthly rotation, 50 symbols on 5 calendars, 1,250 bars",
        lambda: run_backtest(Rotation, universe),
        "backtrader",
        lambda: run_stock(Rotation, *universe.values()),
        rounds=1,
        faster=10,
    )


def main():
    print_heading("The loop alone: both run `price_feed` and btpinball's indicators")
    for bar_count in (5_000, 50_000):
        feeds = [price_feed(generate_random_bars(bar_count))]
        compare_loops(f"no orders, {bar_count:,} bars", Idle, feeds)
        compare_loops(f"an order every 10 bars, {bar_count:,} bars", RankThreshold, feeds)
        compare_loops(f"`CalmTrend`, {bar_count:,} bars", CalmTrend, feeds)
    feeds = [
        price_feed(
            generate_random_bars(5_000, seed).sample(frac=0.9, random_state=seed).sort_index()
        )
        for seed in range(5)
    ]
    compare_loops("5 feeds with gaps, 5,000 bars", RankThreshold, feeds)
    compare_loops("default observers, 5,000 bars", RankThreshold, feeds[:1], stdstats=True)
    compare_backtests()


if __name__ == "__main__":
    main()
