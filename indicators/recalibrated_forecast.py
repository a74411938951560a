from btpinball.engine.adapter.introspection import is_plotted_over_price
from btpinball.indicators.forecast_study import ForecastMetadata, set_forecast_metadata
from btpinball.indicators.pair_study import PairStudy
from btpinball.scoring.recalibration import Recalibrator


class RecalibratedForecast(PairStudy):
    """Any model's forecast of a quantile, corrected for its past breach rate.

    The line `forecast` uses outcomes up to `horizon` bars before its own.

    Parameters
    ----------
    actual, predicted : feed, line, indicator or number, optional
        As for `QuantileLoss`. Each predicted value is on the bar that it predicts.
    quantile : float, default 0.5
        The quantile that `predicted` is meant to be, above 0 and below 1.
    horizon : int, default 1
        The number of bars from a forecast to its outcome.

    Raises
    ------
    ParameterError
        If `quantile` or `horizon` is out of range.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import Coverage, load_sample, price_feed
    >>> class Recalibrate(bt.Strategy):
    ...     def __init__(self):
    ...         floor = self.data.close(-1) * 0.995
    ...         corrected = RecalibratedForecast(predicted=floor, quantile=0.05)
    ...         self.before = Coverage(predicted=floor, length=2000)
    ...         self.after = Coverage(corrected, length=2000)
    >>> cerebro = bt.Cerebro(stdstats=False)
    >>> feed = cerebro.adddata(price_feed(load_sample("ibm")))
    >>> index = cerebro.addstrategy(Recalibrate)
    >>> (strategy,) = cerebro.run()
    >>> print(f"{strategy.before[0]:.0%} {strategy.after[0]:.0%}")
    28% 5%
    """

    lines = ("forecast",)
    params = (("quantile", 0.5), ("horizon", 1))

    def calculate(self) -> Recalibrator:
        recalibrator = Recalibrator(self.p.quantile, self.p.horizon)
        horizon = recalibrator.horizon
        metadata = ForecastMetadata(recalibrator.quantile, self.source_lines[0], horizon, horizon)
        set_forecast_metadata(self.forecast, metadata)
        return recalibrator

    def configure_plot(self) -> None:
        actual = self.source_lines[0]
        if "subplot" not in self.explicit_params and not isinstance(actual, float):
            self.plotinfo.subplot = not is_plotted_over_price(actual)
