from btpinball.core.validation import check_band
from btpinball.indicators.history_study import HistoryStudy
from btpinball.scoring.bands import RollingQuantiles


class LossBands(HistoryStudy):
    """The `lower`, median and `upper` quantiles of the loss's last `history` values.

    The window includes the current value, and the bands are drawn in the loss's own panel.

    Parameters
    ----------
    loss : feed, line or indicator, optional
        A feed stands for its relative loss, with missing bars skipped. The default is the first.
    history : int, default 250
    lower, upper : float, default 0.2 and 0.8

    Raises
    ------
    ParameterError
        If a parameter is invalid, or `lower` and `upper` are not on either side of 0.5.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import load_sample, price_feed
    >>> cerebro = bt.Cerebro()
    >>> feed = cerebro.adddata(price_feed(load_sample("goog"), name="GOOG"))
    >>> cerebro.addindicator(LossBands, lower=0.1, upper=0.9)
    >>> bands = cerebro.run()[0].getindicators()[0]
    >>> print(f"{bands.median[0]:.3%}")
    0.411%
    """

    lines = ("lower", "median", "upper")
    params = (("history", 250), ("lower", 0.2), ("upper", 0.8))
    plotlines = {
        "lower": {"ls": "--", "lw": 0.8},
        "median": {"_samecolor": True, "ls": ":", "lw": 0.8},
        "upper": {"_samecolor": True, "ls": "--", "lw": 0.8},
    }

    def calculate(self) -> RollingQuantiles:
        return RollingQuantiles(self.p.history, check_band(self.p.lower, self.p.upper))

    def configure_plot(self) -> None:
        if self.plotinfo.plotmaster is None:
            self.plotinfo.plotmaster = self.find_loss_panel()
