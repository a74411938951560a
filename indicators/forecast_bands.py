from btpinball.core.validation import check_band
from btpinball.indicators.forecast_study import ForecasterStudy
from btpinball.scoring.forecaster import Forecaster


class ForecastBands(ForecasterStudy):
    """Three quantiles of this bar's close, computed `horizon` bars earlier. They never cross.

    The lines are `lower`, `median` and `upper`.

    Parameters
    ----------
    lower, upper : float, default 0.05 and 0.95
        The quantiles of the outer lines, on either side of 0.5.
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
    >>> cerebro.addindicator(ForecastBands)
    >>> (bands,) = cerebro.run()[0].getindicators()
    >>> print(f"{bands.lower[0]:.1f} {bands.upper[0]:.1f}")
    198.2 203.7
    """

    lines = ("lower", "median", "upper")
    params = (("lower", 0.05), ("upper", 0.95))
    plotlines = {
        "median": {"_samecolor": True, "ls": ":", "lw": 0.8},
        "upper": {"_samecolor": True},
    }

    def calculate(self) -> Forecaster:
        quantiles = check_band(self.p.lower, self.p.upper, inclusive=False)
        return self.create_forecaster(quantiles, include_ahead=False)
