"""A column's forecast across a stated split is left out, by indicators and analyses alike."""

import backtrader as bt
import numpy as np
import pytest

from btpinball import (
    Coverage,
    QuantileLoss,
    Scorecard,
    analyze_loss,
    evaluate_forecasts,
    price_feed,
    run_backtest,
)
from support import MODES, generate_bars

ADJUSTED = generate_bars(120)[["open", "high", "low", "close"]]
SPLIT_ROW = 60


def create_traded_bars(horizon=1):
    """Return bars with a 4-for-1 split, and a forecast from an earlier traded close."""
    traded = ADJUSTED.mul(np.where(np.arange(120) < SPLIT_ROW, 4, 1), axis="index")
    return traded.assign(q25=0.995 * traded.close.shift(horizon), **{"Adj Close": ADJUSTED.close})


def compute_expected_losses(horizon=1):
    errors = ADJUSTED.close - 0.995 * ADJUSTED.close.shift(horizon)
    errors.iloc[SPLIT_ROW : SPLIT_ROW + horizon] = np.nan
    return np.maximum(0.25 * errors, -0.75 * errors)


class Scored(bt.Strategy):
    params = (("horizon", 1),)

    def __init__(self):
        options = {"predicted": self.data.q25, "quantile": 0.25, "horizon": self.p.horizon}
        self.loss, self.coverage = QuantileLoss(**options), Coverage(length=10, **options)
        self.values = []

    def next(self):
        self.values.append((self.loss[0], self.coverage[0]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("horizon", [1, 3])
def test_lines_and_scorecard_leave_out_the_bars_that_span_a_split(mode, horizon):
    bars = create_traded_bars(horizon)
    cerebro = bt.Cerebro(**MODES[mode])
    cerebro.adddata(price_feed(bars, price_columns=["q25"]))
    cerebro.addstrategy(Scored, horizon=horizon)
    cerebro.addanalyzer(Scorecard)
    [strategy] = cerebro.run()
    losses = compute_expected_losses(horizon)
    is_below = (ADJUSTED.close < 0.995 * ADJUSTED.close.shift(horizon)).where(losses.notna())
    expected = np.column_stack([losses.rolling(14, 1).mean(), is_below.rolling(10, 1).mean()])
    np.testing.assert_allclose(strategy.values, expected[13 + horizon :])
    [scores] = strategy.analyzers.scorecard.get_analysis().values()
    assert scores["loss"].item() == pytest.approx(losses.mean())
    evaluated = evaluate_forecasts(bars, horizon=horizon).scores
    assert scores["loss"].item() == pytest.approx(evaluated["loss"].item())


@pytest.mark.filterwarnings("ignore:.*skipped 1 of")
def test_a_backtest_that_skips_a_bar_finds_the_split():
    bars = create_traded_bars()
    bars.iloc[20, bars.columns.get_loc("open")] = np.nan
    strategy = run_backtest(Scored, bars, price_columns=["q25"], end=bars.index[70]).strategy
    expected = analyze_loss(bars[:71], predicted="q25", quantiles=0.25).latest["loss"].item()
    assert strategy.values[-1][0] == pytest.approx(expected)


def test_a_feed_that_starts_on_the_split_leaves_its_first_bar_out():
    bars, cerebro = create_traded_bars(), bt.Cerebro()
    cerebro.adddata(price_feed(bars, price_columns=["q25"], fromdate=bars.index[SPLIT_ROW]))
    cerebro.addstrategy(Scored)
    losses = np.array(cerebro.run()[0].loss.array)
    expected = compute_expected_losses().rolling(14).mean()
    np.testing.assert_allclose(losses, expected[SPLIT_ROW:])
