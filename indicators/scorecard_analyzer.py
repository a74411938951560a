"""The analyzer that scores each `QuantileLoss` of a strategy."""

from array import array
from collections import Counter
from collections.abc import Sequence

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataWarning, issue_warning
from btpinball.engine.adapter.inputs import get_feed
from btpinball.engine.adapter.introspection import get_feed_name
from btpinball.indicators.quantile_loss import QuantileLoss
from btpinball.scoring.calculation import Calculation
from btpinball.scoring.evaluation.evaluator import find_crossed_rows
from btpinball.scoring.evaluation.panel import build_panel
from btpinball.scoring.evaluation.table import Forecast, ForecastTable
from btpinball.scoring.scorecard import select_scorecard


class Scorecard(bt.Analyzer):
    """Compute `scorecard`'s row for each `QuantileLoss` of the strategy, at that loss's horizon.

    `get_analysis()` maps each one's legend, such as "QuantileLoss (14, 0.05)", to a DataFrame.
    Forecasts of one actual at one horizon are checked for crossing, except the default, the open.

    Examples
    --------
    >>> import backtrader as bt
    >>> from btpinball import QuantileLoss, load_sample, price_feed
    >>> class ScoreLow(bt.Strategy):
    ...     def __init__(self):
    ...         QuantileLoss(predicted=self.data.low(-1), quantile=0.25)
    >>> cerebro = bt.Cerebro()
    >>> _ = cerebro.adddata(price_feed(load_sample("ibm")[:101]))
    >>> _ = cerebro.addstrategy(ScoreLow)
    >>> cerebro.addanalyzer(Scorecard)
    >>> analysis = cerebro.run()[0].analyzers.scorecard.get_analysis()
    >>> analysis["QuantileLoss (14, 0.25)"]["bars"].item()
    100
    """

    def start(self) -> None:
        losses = self._find_losses()
        if not losses:
            issue_warning(DataWarning("Scorecard found no QuantileLoss in the strategy to score"))
        for loss in losses:
            loss.calculation = InputRecorder(loss.calculation)

    def stop(self) -> None:
        losses = self._find_losses()
        label_counts: Counter[str] = Counter()
        for loss in losses:
            label = loss.plotlabel()
            if len(self.datas) > 1 and (name := get_feed_name(get_feed(loss))):
                label += f" on {name}"
            label_counts[label] += 1
            suffix = f" #{label_counts[label]}" if label_counts[label] > 1 else ""
            self.rets[label + suffix] = _score_loss(label + suffix, loss, losses)

    def print(self, *_: object, **__: object) -> None:
        # backtrader's implementation prints the tables' column names and none of their values.
        if self.rets:
            print(pd.concat(self.rets).to_string())

    def _find_losses(self) -> list[QuantileLoss]:
        return [x for x in self.strategy.getindicators() if isinstance(x, QuantileLoss)]


class InputRecorder:
    """A `Calculation` that stores the inputs of another, because exactbars discards the lines."""

    def __init__(self, inner: Calculation) -> None:
        self.warmup = inner.warmup
        self.pairs = array("d")
        self._inner = inner

    def whole(self, actual: FloatArray, predicted: FloatArray) -> Sequence[FloatArray]:
        self.pairs = array("d", np.column_stack([actual, predicted]).tobytes())
        return self._inner.whole(actual, predicted)

    def step(self, new_bar: bool, actual: float, predicted: float) -> Sequence[float]:
        if not new_bar:
            del self.pairs[-2:]
        self.pairs.extend((actual, predicted))
        return self._inner.step(new_bar, actual, predicted)


def _get_recorded_inputs(loss: QuantileLoss) -> FloatArray:
    """Return the actual and the predicted, up to the last bar that the run reached."""
    assert isinstance(loss.calculation, InputRecorder)
    pairs = np.reshape(loss.calculation.pairs, (-1, 2))
    unreached_count = max(loss.buflen() - len(loss), 0)
    return pairs[: max(len(pairs) - unreached_count, 0)].T


def _has_explicit_forecast(loss: QuantileLoss) -> bool:
    predicted = loss.source_lines[1]
    return isinstance(predicted, float) or predicted is not get_feed(predicted).open


def _count_crossed_bars(loss: QuantileLoss, losses: list[QuantileLoss], bar_count: int) -> int:
    others = [
        other
        for other in filter(_has_explicit_forecast, losses)
        if other.source_lines[0] is loss.source_lines[0] and other.p.horizon == loss.p.horizon
    ]
    ordered = [loss, *(x for x in others if x.p.quantile != loss.p.quantile)]
    ordered.sort(key=lambda other: other.p.quantile)
    padded = (np.r_[np.full(bar_count, np.nan), _get_recorded_inputs(x)[1]] for x in ordered)
    crossed_rows = find_crossed_rows([x[len(x) - bar_count :] for x in padded])
    return len(crossed_rows[sum(x.p.quantile < loss.p.quantile for x in ordered)])


def _score_loss(label: str, loss: QuantileLoss, losses: list[QuantileLoss]) -> pd.DataFrame:
    actual, predicted = _get_recorded_inputs(loss)
    panel, _ = build_panel(len(actual), horizon=loss.p.horizon)
    forecast = Forecast(label, predicted, is_external=True)
    table = ForecastTable(panel, actual, {label: {float(loss.p.quantile): forecast}})
    has_horizon = loss.p.horizon > 1 or "horizon" in loss.explicit_params
    table.apply_options(has_horizon=has_horizon, relative=loss.p.relative)
    scores = select_scorecard(table)
    if _has_explicit_forecast(loss):
        scores["crossed"] = _count_crossed_bars(loss, losses, len(actual))
    return scores
