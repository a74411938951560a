from btpinball.core.validation import check_count
from btpinball.indicators.pair_study import PairStudy
from btpinball.scoring.loss import RollingLoss


class QuantileLoss(PairStudy):
    """The mean pinball loss of the last `length` bars, in price units. Lower is better.

        d    = actual - predicted
        loss = quantile * d           where d >= 0
               (1 - quantile) * -d    where d < 0

    Parameters
    ----------
    actual, predicted : feed, line, indicator or number, optional
        The default is the feed's close and open. A built-in forecast brings its own actual,
        `quantile` and `horizon`.
    length : int, default 14
    quantile : float, default 0.5
    relative : bool, default False
        Divide each bar's loss by the size of the previous actual.
    missing : {"zero", "skip"}, default "zero"
        Read a missing value as zero, or leave its bar out.
    horizon : int, default 1
        How many bars earlier `predicted` was made. It decides which bars span a split, and tells
        the `Scorecard` analyzer how far the outcomes overlap.

    Raises
    ------
    ParameterError
        If a parameter is unknown or out of range.
    DataError
        If the feed has no open or close that the study needs.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import load_sample, price_feed
    >>> cerebro = bt.Cerebro()
    >>> feed = cerebro.adddata(price_feed(load_sample("goog")))
    >>> cerebro.addindicator(QuantileLoss, length=14, relative=True)
    >>> print(f"{cerebro.run()[0].getindicators()[0].loss[0]:.3%}")
    0.350%
    """

    lines = ("loss",)
    params = (
        ("length", 14),
        ("quantile", 0.5),
        ("relative", False),
        ("missing", "zero"),
        ("horizon", 1),
    )
    plotinfo = {"subplot": True}

    def calculate(self) -> RollingLoss:
        check_count("horizon", self.p.horizon)
        return RollingLoss(self.p.length, self.p.quantile, self.p.relative, self.p.missing)


PinballLoss = QuantileLoss
