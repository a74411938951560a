from btpinball.indicators.forecast_study import ForecasterStudy
from btpinball.scoring.forecaster import Forecaster


class QuantileForecast(ForecasterStudy):
    """The price that the close should fall below on a share `quantile` of bars.

    The line `forecast` is this bar's, computed `horizon` bars earlier: the line to score. The line
    `ahead` is that of the bar `horizon` later: the line to trade on.

    Parameters
    ----------
    prices : feed, line or indicator, optional
        The first feed by default. A feed's high and low improve the forecast.
    quantile : float, default 0.05
        Above 0 and below 1.
    horizon : int, default 1
        The number of bars from a forecast to the close that it predicts.
    returns : bool, optional
        If true, `prices` is a line of returns, and the sum of `horizon` of them is forecast. By
        default, a line that evidently holds returns is refused. False accepts it as levels.

    Raises
    ------
    ParameterError
        If `quantile` or `horizon` is out of range.
    DataError
        During the run, if the values are evidently returns and `returns` is not given.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import load_sample, price_feed
    >>> cerebro = bt.Cerebro(stdstats=False)
    >>> feed = cerebro.adddata(price_feed(load_sample("ibm")))
    >>> cerebro.addindicator(QuantileForecast, quantile=0.05)
    >>> (indicator,) = cerebro.run()[0].getindicators()
    >>> print(f"{indicator.forecast[0]:.1f}")
    198.2
    """

    lines = ("forecast", "ahead")
    params = (("quantile", 0.05),)
    plotlines = {"ahead": {"_plotskip": True}}

    def calculate(self) -> Forecaster:
        return self.create_forecaster([self.p.quantile])
