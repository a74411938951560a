import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import (
    BtpinballWarning,
    CalmTrend,
    LossRank,
    QuantileForecast,
    QuantileLoss,
    Scorecard,
    forecast_quantiles,
    price_feed,
    scorecard,
)
from support import MODES, generate_bars, run_optimization, run_strategy

BARS = generate_bars(300)
BARS["model"] = BARS.open.mask(np.arange(300) % 50 == 20)


class ScoreColumns(bt.Strategy):
    params = (("stop_at", None),)

    def __init__(self):
        QuantileLoss(predicted=self.data.model, quantile=0.9, missing="skip")
        QuantileLoss(predicted=self.data.low(-1), quantile=0.1, relative=True)
        LossRank(history=5)

    def next(self):
        if len(self) == self.p.stop_at:
            self.env.runstop()


def add_analyzer(cerebro):
    cerebro.addanalyzer(Scorecard)


def assert_matches_scorecard(analysis, bars):
    forecasts = pd.DataFrame({0.9: bars.model, 0.1: bars.low.shift()})
    assert list(analysis) == [
        "QuantileLoss (14, 0.9, missing=skip)",
        "QuantileLoss (14, 0.1, relative)",
    ]
    high, low = analysis.values()
    pd.testing.assert_frame_equal(high, scorecard(bars.close, forecasts).loc[[0.9]])
    expected = scorecard(bars.close[1:], forecasts[1:], relative=True).loc[[0.1]]
    pd.testing.assert_frame_equal(low, expected)
    assert high.crossed.item() > 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("stop_at", [None, 200])
@pytest.mark.slow
def test_the_same_table_as_the_function(mode, stop_at):
    strategy = run_strategy(ScoreColumns, BARS, mode=mode, prepare=add_analyzer, stop_at=stop_at)
    assert_matches_scorecard(strategy.analyzers.scorecard.get_analysis(), BARS[:stop_at])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_optstrategy(method, monkeypatch):
    cerebro = bt.Cerebro()
    cerebro.adddata(price_feed(BARS))
    cerebro.optstrategy(ScoreColumns, stop_at=[None, None])
    add_analyzer(cerebro)
    for (strategy,) in run_optimization(cerebro, method, monkeypatch):
        assert_matches_scorecard(strategy.analyzers.scorecard.get_analysis(), BARS)


class ScoreEarlierClose(bt.Strategy):
    params = (("options", {}),)

    def __init__(self):
        QuantileLoss(predicted=self.data.close(-3), quantile=0.5, **self.p.options)


def test_overlap_needs_the_horizon():
    def get_p_value(**options):
        bars = generate_bars(1000)
        strategy = run_strategy(ScoreEarlierClose, bars, prepare=add_analyzer, options=options)
        (table,) = strategy.analyzers.scorecard.get_analysis().values()
        return table["kupiec_p"].item()

    with pytest.warns(BtpinballWarning, match="horizon=3"):
        assert np.isnan(get_p_value())
    assert get_p_value(horizon=1) < get_p_value(horizon=3) <= 1


class TwoLosses(bt.Strategy):
    params = (("quantile", 0.5),)

    def __init__(self):
        QuantileLoss(quantile=self.p.quantile)
        QuantileLoss(predicted=self.data.low)


def test_replay_scores_each_completed_bar_once():
    def prepare(cerebro):
        cerebro.replaydata(price_feed(BARS), timeframe=bt.TimeFrame.Weeks)
        add_analyzer(cerebro)

    weeks = BARS.resample("W").agg({"open": "first", "close": "last", "low": "min"})
    analysis = run_strategy(TwoLosses, prepare=prepare).analyzers.scorecard.get_analysis()
    for label, name in [("QuantileLoss (14, 0.5)", "open"), ("QuantileLoss (14, 0.5) #2", "low")]:
        pd.testing.assert_frame_equal(analysis[label], scorecard(weeks.close, {0.5: weeks[name]}))


def test_it_changes_nothing_in_the_run():
    def get_orders(prepare):
        strategy = run_strategy(CalmTrend, BARS, history=20, trend=10, prepare=prepare)
        return [(order.executed.dt, order.executed.size) for order in strategy.broker.orders]

    assert get_orders(add_analyzer) == get_orders(None) != []


def test_no_bars_or_a_quantile_with_no_coverage_to_test_does_not_stop_the_run():
    for bars, quantile, count in [(BARS[:0], 0.5, 0), (BARS, 1, 300), (BARS, 0, 300)]:
        analysis = (
            run_strategy(TwoLosses, bars, prepare=add_analyzer, quantile=quantile)
            .analyzers[0]
            .get_analysis()
        )
        assert [table.bars.item() for table in analysis.values()] == [count] * 2


def test_crossing_counts_every_forecast_but_the_open(capsys):
    class FourLosses(bt.Strategy):
        def __init__(self):
            QuantileLoss()
            QuantileLoss(predicted=self.data.high(-1), quantile=0.9)
            QuantileLoss(predicted=self.data.low, quantile=0.1)
            QuantileLoss(predicted=self.data.low(-2), quantile=0.1, horizon=1)

    strategy = run_strategy(FourLosses, price_feed(BARS, name="A"), BARS, prepare=add_analyzer)
    analysis = strategy.analyzers.scorecard.get_analysis()
    first, second = (low > BARS.high.shift() for low in (BARS.low, BARS.low.shift(2)))
    crossed = [0, (first | second).sum(), first.sum(), second.sum()]
    assert [table.crossed.item() for table in analysis.values()] == crossed
    assert list(analysis)[-1] == "QuantileLoss (14, 0.1) on A #2"
    strategy.analyzers.scorecard.print()
    assert " 298 " in capsys.readouterr().out


def test_a_strategy_with_no_loss_gets_a_warning():
    with pytest.warns(UserWarning, match="no QuantileLoss"):
        run_strategy(bt.Strategy, BARS, prepare=add_analyzer)


def test_the_horizon_of_a_built_in_forecast_is_used():
    class ScoreForecast(bt.Strategy):
        def __init__(self):
            QuantileLoss(predicted=QuantileForecast(quantile=0.25, horizon=5).forecast)

    strategy = run_strategy(ScoreForecast, BARS, prepare=add_analyzer)
    (table,) = strategy.analyzers.scorecard.get_analysis().values()
    forecasts = forecast_quantiles(BARS, [0.25], horizon=5).dropna()
    expected, one_bar = (
        scorecard(BARS.close[forecasts.index], forecasts, horizon=x) for x in (5, 1)
    )
    pd.testing.assert_frame_equal(table, expected)
    assert table["christoffersen_p"].item() > 1e3 * one_bar["christoffersen_p"].item()
