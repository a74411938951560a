import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import run_backtest, run_walk_forward
from btpinball.core.errors import (
    BtpinballWarning,
    DataError,
    FailedPointWarning,
    OrderWarning,
    ParameterError,
)
from support import generate_bars

BARS = generate_bars(260)
PERIODS = [3, 8, 20]


class Momentum(bt.Strategy):
    params = (("period", 10),)

    def __init__(self):
        self.changes = [bt.ind.Momentum(feed, period=self.p.period) for feed in self.datas]

    def next(self):
        for feed, change in zip(self.datas, self.changes, strict=True):
            self.order_target_size(feed, 100 if change[0] > 0 else -100)


class Hold(bt.Strategy):
    params = (("size", 100),)

    def next(self):
        self.order_target_size(target=self.p.size)


def walk_forward(strategy=Momentum, prices=BARS, grid=None, **options):
    options = {"train_bars": 60, "test_bars": 50, "n_jobs": 1} | options
    return run_walk_forward(strategy, prices, grid or {"period": PERIODS}, **options)


def compute_score(equity, objective):
    if objective == "max_drawdown":
        return (1 - equity / equity.cummax()).max()
    return equity.iloc[-1] / equity.iloc[0] - 1


@pytest.mark.parametrize("objective", ["total_return", "max_drawdown"])
def test_each_fold_holds_the_best_point_of_its_training_window(objective):
    result = walk_forward(objective=objective)
    folds, sign = result.folds, -1 if objective == "max_drawdown" else 1
    assert folds["train_start"].tolist() == list(BARS.index[20:171:50])
    assert folds["train_end"].tolist() == list(BARS.index[79::50])
    assert folds["test_start"].tolist() == list(BARS.index[80::50])
    assert folds["test_end"].tolist() == [*BARS.index[129::50], BARS.index[-1]]
    assert folds["period"].nunique() > 1
    runs = {x: run_backtest(Momentum, BARS, {"period": x}, start=BARS.index[20]) for x in PERIODS}
    curves = pd.DataFrame({period: run.equity for period, run in runs.items()})
    for fold in folds.to_dict("records"):
        scores = curves[fold["train_start"] : fold["train_end"]].apply(
            compute_score, args=[objective]
        )
        assert fold["period"] == (sign * scores).idxmax()
        assert fold[f"train_{objective}"] == pytest.approx(scores[fold["period"]])
        window = slice(fold["test_start"], fold["test_end"])
        expected = runs[fold["period"]].returns[window][1:]
        np.testing.assert_allclose(result.returns[window][1:], expected, rtol=0.005)
    assert (1 + folds["total_return"]).prod() == pytest.approx(1 + result.metrics["total_return"])
    assert folds["costs"].sum() == pytest.approx(result.orders["commission"].sum())

    scores = curves[79 - 20 :].apply(compute_score, args=[objective])
    assert result.in_sample_params == {"period": (sign * scores).idxmax()}
    in_sample = result.comparison.at["in sample", objective]
    assert in_sample == pytest.approx(sign * (sign * scores).max(), abs=5e-4)
    held = BARS.close.iloc[-1] / (BARS.open.iloc[80] * 1.001) - 1
    assert result.comparison.at["buy and hold", "total_return"] == pytest.approx(held)


def test_the_strategys_own_costs_are_paid_only_where_the_choice_changes():
    class Costly(Hold):
        def __init__(self):
            self.broker.setcommission(2, commtype=bt.CommInfoBase.COMM_FIXED, stocklike=True)
            self.broker.set_slippage_fixed(0.5)

    # The price rises for 130 bars, and then falls. The large account keeps the scale near 1.
    closes = 200 - 0.1 * np.abs(np.arange(260.0) - 130)
    bars = BARS.assign(open=closes, close=closes, high=closes + 1, low=closes - 1)
    result = walk_forward(Costly, bars, {"size": [-10, 10]}, objective="total_return", cash=1e7)
    assert result.folds["size"].tolist() == [10, 10, 10, -10]
    assert result.orders["fill_time"].tolist() == list(bars.index[[60, 210]])
    assert result.orders["fill_size"].tolist() == pytest.approx([10, -20], rel=1e-4)
    assert result.orders["fill_price"].tolist() == [closes[60] + 0.5, closes[210] - 0.5]
    assert result.folds["costs"].tolist() == pytest.approx([25, 0, 0, 50], rel=1e-4)


def test_positions_are_scaled_to_the_account():
    class AllIn(Hold):
        def nextstart(self):
            self.buy()

        def next(self):
            pass

    bars = BARS.copy()
    bars.iloc[:, :4] = bars.iloc[:, :4].mul(1.01 ** np.arange(260), axis=0)
    result = walk_forward(AllIn, bars, {"size": 1})
    assert result.metrics["exposure"] == pytest.approx(1, abs=0.01)
    expected = 100_000 / (bars.open.iloc[60] * 1.001)
    assert result.orders["fill_size"].item() == pytest.approx(expected, rel=0.01)


def test_one_contract_is_held_as_a_fraction():
    def setup(cerebro):
        cerebro.broker.setcommission(margin=2_000, mult=500)

    bars, options = BARS.copy(), {"setup": setup, "cash": 10_000}
    bars.iloc[:, :4] = np.outer(100 + np.arange(260.0), np.ones(4))
    result = walk_forward(Hold, bars, {"size": 1}, **options)
    expected = run_backtest(Hold, bars, {"size": 1}, **options).returns
    assert 0 < result.orders["fill_size"].item() < 0.5
    np.testing.assert_allclose(result.returns[1:], expected[60:], rtol=0.02)


def test_shortfall_of_a_scaled_position_is_not_an_unfilled_order():
    class AllIn(Momentum):
        def next(self):
            if (self.changes[0][0] > 0) != bool(self.position):
                self.close() if self.position else self.buy()

    result = walk_forward(AllIn, test_bars=5, cash=5_000)
    assert result.comparison["unfilled_count"].sum() == 0
    assert "Margin" not in result.orders["status"].tolist()


def test_folds_lie_between_start_and_end():
    result = walk_forward(start="2020-04", end="2020-11")
    assert result.folds["train_start"].iloc[0] == result.times[0] == pd.Timestamp("2020-04-01")
    assert result.folds["test_end"].iloc[-1] == result.times[-1] == pd.Timestamp("2020-11-30")


def test_state_that_next_builds_is_warm_and_each_point_runs_once():
    next_counts = []

    class OwnMean(bt.Strategy):
        params = (("period", 40),)

        def start(self):
            self.closes = []

        def next(self):
            self.closes.append(self.data.close[0])
            if len(self.closes) >= self.p.period:
                is_up = self.closes[-1] > np.mean(self.closes[-self.p.period :])
                self.order_target_size(target=100 if is_up else -100)

        def stop(self):
            next_counts.append(len(self.closes))

    result = walk_forward(OwnMean, grid={"period": [40, 50]}, test_bars=10)
    assert (result.folds["trade_count"] > 0).all()
    assert next_counts == [260] * 4  # Each is chosen somewhere, and so runs a second time.


def test_stop_orders_fill_at_their_prices_and_the_last_stay_open():
    class Stops(Hold):
        def next(self):
            for order in self.broker.get_orders_open():
                self.cancel(order)
            place_order, side = (self.sell, -1) if self.position else (self.buy, 1)
            place_order(size=10, price=self.data.close[0] + side, exectype=bt.Order.Stop)

    orders = walk_forward(Stops, grid={"size": 1}, cash=1e7).orders
    expected = run_backtest(Stops, BARS, cash=1e7).orders.query("status != 'Canceled'")
    assert orders["size"][-20:].tolist() == pytest.approx(expected["size"][-20:].tolist(), rel=1e-3)
    options = {"index": False, "float_format": "%.6f"}
    columns = ["type", "status", "fill_time", "fill_price"]
    assert orders[columns][-20:].to_csv(**options) == expected[columns][-20:].to_csv(**options)
    assert orders["status"].iloc[-1] == "Submitted"


def test_symbol_that_ends_is_closed_once():
    prices = {"a": BARS, "b": generate_bars(150, seed=1)}
    with pytest.warns(BtpinballWarning, match="b ends"):
        result = walk_forward(prices=prices)
    last_trade = result.trades.query("symbol == 'b'").iloc[-1]
    assert last_trade["exit_time"] == prices["b"].index[-1]
    assert result.orders.query("symbol == 'b'")["fill_size"].sum() == pytest.approx(0, abs=1e-9)
    assert result.comparison["unfilled_count"].sum() == 0


def test_point_that_never_holds_a_position_is_not_chosen():
    result = walk_forward(Hold, grid={"size": [0, 100]}, objective="max_drawdown")
    assert result.folds["size"].eq(100).all()
    with pytest.warns(BtpinballWarning, match="no point held a position .* in 4 of 4"):
        assert walk_forward(Hold, grid={"size": 0}).orders.empty


def test_function_objective_and_fixed_parameters():
    class Labelled(Hold):
        params = (("label", None),)

    options = {"params": {"label": "x"}, "objective": lambda metrics: -metrics["exposure"]}
    result = walk_forward(Labelled, grid=[{"size": 200}, {"size": 100}], **options)
    assert result.folds["size"].eq(100).all()
    assert result.folds["objective"].equals(-result.folds["exposure"])
    assert (result.folds["train_objective"] < 0).all()
    assert (result.params, result.train_bars, result.test_bars) == ({"label": "x"}, 60, 50)


@pytest.mark.parametrize("index", [130, 179, 180])
@pytest.mark.slow
def test_later_bars_change_no_earlier_fold(index):
    changed = BARS.copy()
    changed.iloc[index:, :4] = generate_bars(260, seed=5).iloc[index:, :4] + 10
    before, after = walk_forward(), walk_forward(prices=changed)
    is_earlier = before.folds["test_end"] < BARS.index[index]
    assert is_earlier.any()
    assert after.folds[is_earlier].equals(before.folds[is_earlier])
    assert after.equity[: index - 79].equals(before.equity[: index - 79])
    assert not after.equity.equals(before.equity)


def test_later_failure_changes_no_earlier_fold():
    class Fragile(Momentum):
        def next(self):
            assert self.p.period != failing_period or len(self) <= 235
            super().next()

    before = walk_forward()
    chosen = before.folds["period"].tolist()
    failing_period = next(x for x in chosen[:3] if x != chosen[3])
    with pytest.warns(FailedPointWarning, match="1 of 3 points failed"):
        assert walk_forward(Fragile).folds.equals(before.folds)


@pytest.mark.slow
def test_portfolio_on_workers_equals_the_serial_result():
    prices = {"a": BARS, "b": generate_bars(260, seed=1).drop(BARS.index[100:104])}
    serial, parallel = (walk_forward(prices=prices, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert parallel.folds.equals(serial.folds)
    assert parallel.equity_curves.equals(serial.equity_curves)
    assert serial.trades["exit_time"].isna().sum() == 2


def test_insolvency_ends_the_folds():
    bars = BARS.copy()
    bars.iloc[:, :4] = np.outer(100 * 1.03 ** np.arange(260).clip(min=115) / 1.03**115, np.ones(4))
    with pytest.warns(OrderWarning, match="insolvent"), pytest.warns(match="no point held"):
        result = walk_forward(Hold, bars, {"size": -900})
    assert result.folds["insolvent"].tolist() == [False, True]
    assert result.equity[result.folds["test_end"][2] :].nunique() == 1


def test_failing_point_is_left_out_with_a_warning():
    with pytest.warns(FailedPointWarning, match=r"1 of 2 points failed.*size='many'"):
        result = walk_forward(Hold, grid={"size": ["many", 100]})
    assert result.folds["size"].eq(100).all()
    assert "in next" in result.traceback


@pytest.mark.parametrize(
    ("options", "error_class", "pattern"),
    [
        ({"train_bars": 2}, ParameterError, "train_bars must be at least 3"),
        ({"test_bars": 0}, ParameterError, "test_bars must be a positive"),
        ({"train_bars": 240}, DataError, "only 240 bars follow the warm-up"),
    ],
)
def test_invalid_window_is_named(options, error_class, pattern):
    with pytest.raises(error_class, match=pattern):
        walk_forward(**options)
