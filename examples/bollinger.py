"""Test Bollinger bands as 5% and 95% forecasts. Nothing is fitted, so every bar is out of sample,
provided that each band is scored on the bar after the one it was made from."""

import backtrader as bt

from btpinball import Coverage, QuantileLoss, Scorecard, load_sample, price_feed


class ScoreBands(bt.Strategy):
    def __init__(self):
        bands = bt.ind.BollingerBands(period=20, devfactor=1.645)
        # bands.bot already holds this bar's close. (-1) is the band as it stood a bar earlier.
        for quantile, line in [(0.05, bands.bot(-1)), (0.95, bands.top(-1))]:
            QuantileLoss(predicted=line, quantile=quantile)
            Coverage(predicted=line, quantile=quantile)


cerebro = bt.Cerebro()
cerebro.adddata(price_feed(load_sample("goog")))
cerebro.addstrategy(ScoreBands)
cerebro.addanalyzer(Scorecard)
for name, table in cerebro.run()[0].analyzers.scorecard.get_analysis().items():
    print(name, table.round(3).to_string(), sep="\n")
