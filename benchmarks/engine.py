"""The loop of `btpinball.Cerebro` beside that of `bt.Cerebro`, on one feed and strategy."""

import backtrader as bt

from btpinball import CalmTrend, Cerebro, LossRank, QuantileLoss, price_feed
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading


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


def run_strategy(cerebro_class, strategy_class, feeds, stdstats=False):
    cerebro = cerebro_class(stdstats=stdstats)
    for feed in feeds:
        cerebro.adddata(feed)
    cerebro.addstrategy(strategy_class)
    cerebro.broker.setcommission(commission=0.001)
    cerebro.run()
    return cerebro.broker.getvalue(), len(cerebro.broker.orders)


def compare_loops(case, *arguments, **options):
    jobs = {
        "ours": lambda: run_strategy(Cerebro, *arguments, **options),
        "bt.Cerebro": lambda: run_strategy(bt.Cerebro, *arguments, **options),
    }
    assert jobs["ours"]() == jobs["bt.Cerebro"]()
    print_comparison(case, measure_best_times(jobs, rounds=2))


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


if __name__ == "__main__":
    main()
