from btpinball.indicators.forecast_study import ForecasterStudy
from btpinball.scoring.forecaster import Forecaster


class ShortfallForecast(ForecasterStudy):
    """The expected close, given that it falls beyond its `quantile`.

    The lines `forecast` and `ahead` are timed as those of `QuantileForecast`.

    Parameters
    ----------
    quantile : float, default 0.025
        From 0.01 to 0.1 for the mean close below that quantile, or from 0.9 to 0.99 for the mean
        close above it.
    prices, horizon, returns
        As for `QuantileForecast`.

    Raises
    ------
    ParameterError, DataError
        As for `QuantileForecast`.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import load_sample, price_feed
    >>> cerebro = bt.Cerebro(stdstats=False)
    >>> feed = cerebro.adddata(price_feed(load_sample("ibm")))
    >>> cerebro.addindicator(ShortfallForecast)
    >>> (indicator,) = cerebro.run()[0].getindicators()
    >>> print(f"{indicator.forecast[0]:.1f}")
    196.1
    """

    lines = ("forecast", "ahead")
    params = (("quantile", 0.025),)
    plotlines = {"ahead": {"_plotskip": True}}

    def calculate(self) -> Forecaster:
        return self.create_forecaster([self.p.quantile], is_shortfall=True)
