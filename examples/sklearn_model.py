"""Fit a quantile model on early bars, score it on later ones, and trade it through price_feed."""

import backtrader as bt
import pandas as pd
from sklearn.linear_model import QuantileRegressor

from btpinball import Coverage, load_sample, price_feed, scorecard

bars = load_sample("ibm")
previous = bars["close"].shift()
returns = bars["close"] / previous - 1
spread = (bars["high"] - bars["low"]) / previous
# shift() leaves each row only what was known before its bar.
features = pd.DataFrame({f"spread{n}": spread.rolling(n).mean() for n in (5, 20, 60)})
features = features.shift().dropna()
early, late = features[:"2006"], features["2007":]

held_out, baseline = bars.loc[late.index].copy(), {}
for quantile, name in [(0.05, "q05"), (0.95, "q95")]:
    model = QuantileRegressor(quantile=quantile, alpha=0).fit(early, returns[early.index])
    held_out[name] = previous[late.index] * (1 + model.predict(late))
    baseline[quantile] = previous[late.index] * (1 + returns[early.index].quantile(quantile))

forecasts = {0.05: held_out["q05"], 0.95: held_out["q95"]}
print(scorecard(held_out["close"], forecasts, baseline=baseline).round(3).to_string())


class BuyTheMiss(bt.Strategy):
    """Buy a close below q05 while its recent coverage is under 10%, and sell one above q95."""

    def __init__(self):
        self.coverage = Coverage(predicted=self.data.q05, quantile=0.05, length=100)

    def next(self):
        if not self.position and self.data.close < self.data.q05 and self.coverage < 0.1:
            self.order_target_percent(target=0.9)
        elif self.position and self.data.close > self.data.q95:
            self.close()


cerebro = bt.Cerebro()
cerebro.adddata(price_feed(held_out))
cerebro.addstrategy(BuyTheMiss)
cerebro.broker.setcommission(commission=0.001)
cerebro.run()
buy_and_hold = held_out["close"].iloc[-1] / held_out["open"].iloc[100] - 1
print(f"strategy {cerebro.broker.getvalue() / 10_000 - 1:+.0%}, buy and hold {buy_and_hold:+.0%}")
