"""The engine beside stock backtrader, and the cost of slippage and sizers."""

import backtrader as bt
import pandas as pd
from backtesting_runs import Crossover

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
    print_heading("`run_backtest` of a crossover with costs and sizers, and of a portfolio")
    bars = generate_daily_bars(5_000)

    def add_sizer(cerebro):
        cerebro.addsizer(bt.sizers.PercentSizer, percents=50)

    def compare_job(case, job, peer_name, peer_job, rounds=5, **target):
        times = measure_best_times({"ours": job, peer_name: peer_job}, rounds)
        print_comparison(case, times, **target)

    def run_crossover(**options):
        return run_backtest(Crossover, bars, **options)

    for case, options in {
        "with slippage": {"slippage": 0.001},
        "with the default sizer": {"params": {"size": None}},
        "with a stock sizer": {"params": {"size": None}, "setup": add_sizer},
    }.items():
        compare_job(
            case, lambda x=options: run_crossover(**x), "without", run_crossover, within=1.5
        )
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
