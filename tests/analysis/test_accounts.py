"""Properties of every runner, over seeded random strategies and cost models."""

from functools import partial

import backtrader as bt
import numpy as np
import pytest

from btpinball import run_backtest, run_sweep, run_walk_forward
from support import create_stock_feed, generate_bars

# Random orders are often refused, and a training window may have no trade.
pytestmark = pytest.mark.filterwarnings("ignore::btpinball.core.errors.BtpinballWarning")
ORDER_TYPES = [bt.Order.Market] * 3 + [bt.Order.Limit, bt.Order.Stop, bt.Order.Close]
COST_MODELS = ["percent", "fixed fee", "slippage", "interest", "futures", "leverage", "close"]
SEEDS = [*range(7), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(7, 14))]


class FixedFee(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED))

    def _getcommission(self, size, price, pseudoexec):
        return 7.0


def set_costs(model, cerebro):
    broker = cerebro.broker
    broker.setcommission(0.001)
    match model:
        case "fixed fee":
            broker.addcommissioninfo(FixedFee())
        case "slippage":
            broker.set_slippage_perc(0.002)
        case "interest":
            broker.setcommission(0.001, interest=0.1, interest_long=True)
        case "futures":
            broker.setcommission(2.0, margin=100, mult=5)
        case "leverage":
            broker.setcommission(0.001, leverage=2)
        case "close":
            broker.set_coc(True)


class RandomOrders(bt.Strategy):
    params = (("seed", 0), ("unit", 1), ("deposit", 0), ("is_explicit", True))

    def __init__(self):
        self.generator = np.random.default_rng(self.p.seed)

    def next(self):
        if self.p.deposit and len(self) % 40 == 0:
            self.broker.add_cash(self.p.deposit)
        for feed in self.datas:
            action, side, kind, count = self.generator.integers([12, 2, len(ORDER_TYPES), 60])
            place_order = self.buy if side else self.sell
            if action == 0:
                self.close(feed)
            elif action == 1 and not self.p.is_explicit:
                self.order_target_percent(feed, count / 59 / len(self.datas))
            elif action == 2 and not self.p.is_explicit:
                place_order(feed)
            elif action < 4:
                size, order_type = (count + 1) * self.p.unit, ORDER_TYPES[kind]
                place_order(feed, size, price=feed.close[0], exectype=order_type)


def create_case(seed):
    """Return prices, fixed parameters and a `setup`."""
    generator = np.random.default_rng(seed)
    prices = {f"S{x}": generate_bars(130, 10 * seed + x) for x in range(generator.integers(1, 4))}
    params = {
        "unit": [1, 0.1][generator.integers(2)],
        "deposit": 5_000 * int(generator.integers(2)),
    }
    return prices, params, partial(set_costs, COST_MODELS[seed % len(COST_MODELS)])


def assert_trades_explain_equity(result, deposits):
    profit = result.trades[["profit", "unrealized_profit"]].sum(axis=None)
    assert len(result.trades)
    assert profit == pytest.approx(result.metrics["final_value"] - 100_000 - deposits, abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_backtest_adds_up_and_equals_stock_backtrader(seed):
    prices, params, setup = create_case(seed)
    # Stock backtrader keeps the rounding residue of fractions, and charges a fixed fee on it.
    params["unit"] = 1 if params["unit"] == 1 else 0.125
    result = run_backtest(RandomOrders, prices, params | {"seed": seed}, setup=setup)
    assert_trades_explain_equity(result, 3 * params["deposit"])
    cerebro = bt.Cerebro(stdstats=False)
    for bars in prices.values():
        cerebro.adddata(create_stock_feed(bars))
    cerebro.broker.setcash(100_000)
    setup(cerebro)
    cerebro.addstrategy(RandomOrders, seed=seed, **params)
    cerebro.run()
    assert result.metrics["final_value"] == pytest.approx(cerebro.broker.getvalue(), rel=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_sweep_point_equals_its_backtest(seed):
    prices, params, setup = create_case(seed)
    params["is_explicit"] = False
    options = {"setup": setup, "slippage": 0.001 * (seed % 2)}
    options |= [{}, {"start": "2020-02"}, {"start": "2020-02-10", "end": "2020-06-14"}][seed % 3]
    table = run_sweep(
        RandomOrders, prices, {"seed": [99, seed]}, params=params, n_jobs=1, **options
    )
    result = run_backtest(RandomOrders, prices, params | {"seed": seed}, **options)
    assert table.attrs["start"] == result.equity.index[0].isoformat()
    assert_trades_explain_equity(result, params["deposit"] * (len(result.strategy) // 40))
    np.testing.assert_array_equal(table[result.metrics.index].iloc[1], result.metrics)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_walk_forward_adds_up_and_ignores_later_prices(seed):
    prices, params, setup = create_case(seed)
    params["is_explicit"] = bool(seed % 2)
    options = {"params": params, "setup": setup, "train_bars": 30, "test_bars": 20, "n_jobs": 1}
    grid = {"seed": [seed, seed + 1, seed + 2]}
    result = run_walk_forward(RandomOrders, prices, grid, **options)
    deposits = (result.equity.diff() - result.returns * result.equity.shift()).sum()
    assert deposits == pytest.approx(3 * params["deposit"], rel=0.5, abs=1e-6)
    assert_trades_explain_equity(result, deposits)
    for bars in prices.values():
        bars.iloc[90:, :4] *= 1.1
    changed = run_walk_forward(RandomOrders, prices, grid, **options)
    assert changed.folds[:3].equals(result.folds[:3])
    assert not changed.folds[3:].equals(result.folds[3:])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_walk_forward_of_one_point_has_its_returns(seed):
    prices, params, setup = create_case(seed)
    options = {"params": params, "setup": setup, "train_bars": 30, "test_bars": 20, "n_jobs": 1}
    returns = run_walk_forward(RandomOrders, prices, {"seed": seed}, **options).returns
    expected = run_backtest(RandomOrders, prices, params | {"seed": seed}, setup=setup).returns
    # The entry changes the equity a little, and a fixed fee or interest is not in proportion.
    np.testing.assert_allclose(returns[1:], expected[30:], rtol=0.01, atol=2e-5)
