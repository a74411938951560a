import weakref

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import run_backtest, run_walk_forward
from btpinball.core.errors import BtpinballWarning, DataError, OrderWarning, ParameterError
from support import assert_close, generate_bars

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


def compute_scores(objective, start, end=None):
    results = [run_backtest(Momentum, BARS, {"period": x}, start=start, end=end) for x in PERIODS]
    return pd.Series([result.metrics[objective] for result in results], PERIODS)


@pytest.mark.parametrize("objective", ["sharpe_ratio", "max_drawdown"])
def test_each_fold_trades_the_best_point_of_its_training_window(objective):
    result = walk_forward(objective=objective)
    folds, sign = result.folds, -1 if objective == "max_drawdown" else 1
    assert folds["train_start"].tolist() == list(BARS.index[20:171:50])
    assert folds["train_end"].tolist() == list(BARS.index[79::50])
    assert folds["test_start"].tolist() == list(BARS.index[80::50])
    assert folds["test_end"].tolist() == [*BARS.index[129::50], BARS.index[-1]]
    assert folds["period"].nunique() > 1
    cash = 100_000
    for fold in folds.to_dict("records"):
        scores = compute_scores(objective, fold["train_start"], fold["train_end"])
        assert fold["period"] == (sign * scores).idxmax()
        assert fold[f"train_{objective}"] == scores[fold["period"]]
        start, end, point = fold["train_end"], fold["test_end"], {"period": fold["period"]}
        expected = run_backtest(Momentum, BARS, point, start=start, end=end, cash=cash).equity
        assert_close(result.equity[start:end][:-1], expected[:-1])
        cash = fold["final_value"]
    assert (1 + folds["total_return"]).prod() == pytest.approx(1 + result.metrics["total_return"])

    scores = compute_scores(objective, BARS.index[79])
    assert result.in_sample_params == {"period": (sign * scores).idxmax()}
    assert result.comparison.at["in sample", objective] == sign * (sign * scores).max()
    held = BARS.close.iloc[-1] / (BARS.open.iloc[80] * 1.001) - 1
    assert result.comparison.at["buy and hold", "total_return"] == pytest.approx(held)


@pytest.mark.parametrize("size", [100, -100])
def test_costs_are_paid_at_each_join(size):
    result = walk_forward(Hold, grid={"size": size}, commission=0.01)
    entries, exits = BARS.open[60::50].to_numpy(), BARS.close[109:-1:50].to_numpy()
    costs = abs(size) * 0.01 * (entries.sum() + exits.sum())
    gain = size * (exits.sum() + BARS.close.iloc[-1] - entries.sum())
    assert result.metrics["final_value"] == pytest.approx(100_000 + gain - costs)
    assert result.orders["commission"].sum() == pytest.approx(costs)
    assert result.orders["fill_size"].tolist() == [size, -size] * 3 + [size]
    closed = result.trades[:3]
    assert_close(closed["exit_price"], exits)
    assert closed["profit"].sum() == pytest.approx(result.folds["final_value"][3] - 100_000)
    assert result.metrics["win_rate"] == (closed["profit"] > 0).mean()


@pytest.mark.parametrize("index", [130, 179, 180])
def test_later_bars_change_no_earlier_fold(index):
    changed = BARS.copy()
    changed.iloc[index:, :4] = generate_bars(260, seed=5).iloc[index:, :4] + 10
    before, after = walk_forward(), walk_forward(prices=changed)
    is_earlier = before.folds["test_end"] < BARS.index[index]
    assert is_earlier.any()
    assert after.folds[is_earlier].equals(before.folds[is_earlier])
    assert after.equity[: index - 79].equals(before.equity[: index - 79])
    assert not after.equity.equals(before.equity)


def test_strategy_cannot_read_beyond_its_window():
    class Peek(Hold):
        def stop(self):
            assert self.data.buflen() == len(self.data)

    assert len(walk_forward(Peek, grid={"size": 1}).folds) == 4


def test_feeds_of_earlier_windows_are_freed():
    references = []

    class Track(Hold):
        def start(self):
            references.append(weakref.ref(self.data))
            assert len({id(feed) for x in references if (feed := x()) is not None}) == 1

    assert len(walk_forward(Track, grid={"size": 1}, test_bars=10).folds) == 20


def test_portfolio_on_workers_equals_the_serial_result():
    prices = {"a": BARS, "b": generate_bars(260, seed=1)[15:].drop(BARS.index[100:104])}
    serial, parallel = (walk_forward(prices=prices, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert parallel.folds.equals(serial.folds)
    assert parallel.equity_curves.equals(serial.equity_curves)
    assert serial.trades["exit_time"].isna().sum() == 2


def test_cash_that_a_strategy_sets_in_each_window_is_no_gain():
    class SetCash(Hold):
        def start(self):
            self.broker.add_cash(5_000)

    assert walk_forward(SetCash, grid={"size": 0}).metrics["total_return"] == 0


def test_insolvency_ends_the_folds():
    bars = BARS.copy()
    bars.iloc[:, :4] = np.outer(100 * 1.03 ** np.arange(260).clip(min=115) / 1.03**115, np.ones(4))
    with pytest.warns(OrderWarning, match="insolvent"):
        result = walk_forward(Hold, bars, {"size": -900})
    assert result.folds["insolvent"].tolist() == [False, True]
    assert result.equity[result.folds["test_end"][2] :].nunique() == 1


def test_failing_point_is_left_out_with_a_warning():
    with pytest.warns(BtpinballWarning, match=r"1 of 2 points failed.*'size': 'many'"):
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
