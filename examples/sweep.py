"""Try CalmTrend's parameters on all cores. The best of a sweep is mostly luck."""

import backtrader as bt

from btpinball import CalmTrend, load_sample, price_feed

if __name__ == "__main__":  # workers import this file again
    cerebro = bt.Cerebro(stdstats=False, maxcpus=None)
    cerebro.adddata(price_feed(load_sample("ibm")))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=0.001)
    cerebro.optstrategy(CalmTrend, length=[7, 14, 28], calm=[0.3, 0.5, 0.7])
    cerebro.addanalyzer(bt.analyzers.Returns, _name="returns")
    for (run,) in cerebro.run():
        annual_return = run.analyzers.returns.get_analysis()["rnorm"]
        print(f"length {run.p.length:2}, calm {run.p.calm}: {annual_return:+.1%} a year")
