from btpinball.indicators.pair_study import PairStudy
from btpinball.scoring.coverage import RollingCoverage
from btpinball.scoring.coverage_interval import compute_coverage_interval
from btpinball.scoring.forecaster import check_horizon


class Coverage(PairStudy):
    """The share of the last `length` bars whose actual fell below the predicted.

    For a calibrated forecast the line `coverage` stays near `quantile`. The chart marks that target
    and the range of chance. Missing bars are left out.

    Parameters
    ----------
    actual, predicted : feed, line, indicator or number, optional
        As for `QuantileLoss`.
    length : int, default 250
        The number of bars in the window.
    quantile : float, default 0.5 or that of a built-in forecast
        The target, above 0 and below 1.
    horizon : int, default 1 or that of a built-in forecast
        The number of bars from a forecast to its outcome. Outcomes that overlap widen the range of
        chance.

    Raises
    ------
    ParameterError
        If a parameter is out of range, or `predicted` is an `ahead` line or an expected shortfall.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import QuantileForecast, load_sample, price_feed
    >>> class Monitor(bt.Strategy):
    ...     def __init__(self):
    ...         self.coverage = Coverage(QuantileForecast(quantile=0.05), length=2000)
    >>> cerebro = bt.Cerebro(stdstats=False)
    >>> feed = cerebro.adddata(price_feed(load_sample("ibm")))
    >>> index = cerebro.addstrategy(Monitor)
    >>> print(f"{cerebro.run()[0].coverage[0]:.0%}")
    5%
    """

    lines = ("coverage",)
    params = (("length", 250), ("quantile", 0.5), ("horizon", 1))

    def calculate(self) -> RollingCoverage:
        self.p.horizon = check_horizon(self.p.horizon)
        return RollingCoverage(self.p.length, self.p.quantile)

    def get_guide_lines(self) -> list[float]:
        low, high = compute_coverage_interval(self.p.length, self.p.quantile, self.p.horizon)
        return [low, self.p.quantile, high]
