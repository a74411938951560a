from btpinball.indicators.history_study import HistoryStudy
from btpinball.scoring.rank import RANK_GUIDES, RollingRank


class LossRank(HistoryStudy):
    """The percentile rank of the loss among its last `history` values, itself included.

        rank = (count below + half the count equal) / history

    Near 0 is an unusually low loss and near 1 an unusually high one. A constant line ranks 0.5.

    Parameters
    ----------
    loss : feed, line or indicator, optional
        A feed stands for its relative loss, with missing bars skipped. The default is the first.
    history : int, default 250

    Raises
    ------
    ParameterError
        If a parameter is unknown or out of range.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import load_sample, price_feed
    >>> cerebro = bt.Cerebro()
    >>> feed = cerebro.adddata(price_feed(load_sample("goog")))
    >>> cerebro.addindicator(LossRank)
    >>> print(f"{cerebro.run()[0].getindicators()[0].rank[0]:.0%}")
    20%
    """

    lines = ("rank",)
    params = (("history", 250),)
    plotinfo = {"plothlines": list(RANK_GUIDES), "plotyticks": list(RANK_GUIDES)}

    def calculate(self) -> RollingRank:
        return RollingRank(self.p.history)
