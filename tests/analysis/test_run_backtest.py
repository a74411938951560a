import backtrader as bt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from btpinball import CalmTrend, RiskBudget, load_sample, run_backtest
from btpinball.core.errors import (
    BtpinballWarning,
    DataError,
    DataWarning,
    OrderWarning,
    ParameterError,
)
from support import assert_close, create_stock_feed, generate_bars, run_strategy


class Crossover(bt.Strategy):
    """Holds 100 units of each feed whose close is above its average."""

    params = (("period", 10),)

    def __init__(self):
        self.averages = [bt.ind.SMA(feed, period=self.p.period) for feed in self.datas]
        self.values = {}

    def next(self):
        self.values[self.datetime.datetime()] = self.broker.getvalue()
        for feed, average in zip(self.datas, self.averages, strict=True):
            self.order_target_size(feed, 100 if feed.close[0] > average[0] else 0)


class BuyOnce(bt.Strategy):
    params = (("size", 100),)

    def nextstart(self):
        self.order_target_size(target=self.p.size)


def run_stock_cerebro(strategy, *frames, **params):
    def prepare(cerebro):
        cerebro.broker.setcommission(0.001)
        cerebro.addanalyzer(bt.analyzers.DrawDown)
        cerebro.addanalyzer(bt.analyzers.TradeAnalyzer)

    return run_strategy(strategy, *map(create_stock_feed, frames), prepare=prepare, **params)


def test_metrics_equal_stock_backtraders():
    bars = generate_bars(400)
    result = run_backtest(Crossover, bars, {"period": 20})
    stock = run_stock_cerebro(Crossover, bars, period=20)
    drawdown, trades = (analyzer.get_analysis() for analyzer in stock.analyzers)
    equity = pd.Series(stock.values)
    returns = equity.pct_change().dropna()
    years = (equity.index[-1] - equity.index[0]).days / 365.25
    is_long = (bars.close > bars.close.rolling(20).mean()).shift()[20:]
    assert result.equity.to_dict() == stock.values
    assert result.metrics.to_dict() == pytest.approx(
        {
            "total_return": equity.iloc[-1] / 100_000 - 1,
            "annual_return": (equity.iloc[-1] / 100_000) ** (1 / years) - 1,
            "max_drawdown": drawdown.max.drawdown / 100,
            "sharpe_ratio": returns.mean() / returns.std() * (len(returns) / years) ** 0.5,
            "trade_count": trades.total.total,
            "win_rate": trades.won.total / trades.total.closed,
            "exposure": (is_long * 100 * bars.close / equity).mean(),
            "final_value": stock.broker.getvalue(),
        }
    )
    assert result.trades.dropna()["profit"].sum() == pytest.approx(trades.pnl.net.total)
    assert len(result.orders) == len(stock.broker.orders) - stock.broker.orders[-1].alive()
    assert result.drawdown.max() == result.metrics["max_drawdown"]
    assert (1 + result.monthly_returns).prod(axis=None) == pytest.approx(result.growth.iloc[-1])
    assert list(result.comparison.index) == ["Crossover", "buy and hold"]
    assert result.params == {"period": 20}


def test_portfolio_with_two_calendars_equals_stock_and_splits_buy_and_hold():
    frames = {"a": generate_bars(200), "b": generate_bars(200, seed=1)[30:]}
    frames["b"] = frames["b"].drop(frames["b"].index[50:55])
    result = run_backtest(Crossover, frames)
    assert result.equity.to_dict() == run_stock_cerebro(Crossover, *frames.values()).values
    assert set(result.trades["symbol"]) == {"a", "b"}
    times = result.equity.index[1:]
    expected = sum(
        50_000 / (bars.open[times[0]] * 1.001) * bars.close.reindex(times).ffill()
        for bars in frames.values()
    )
    assert_close(result.equity_curves["buy and hold"][1:], expected)


def test_every_kind_of_prices_gives_the_same_equity(tmp_path):
    bars, path = generate_bars(), tmp_path / "BRK.B.csv"
    bars.to_csv(path)
    table = pa.Table.from_pandas(bars.reset_index())
    expected = run_backtest(Crossover, bars).equity
    for prices in (bars[::-1], table, pl.from_arrow(table), str(path), {"x": path}, tmp_path):
        assert run_backtest(Crossover, prices).equity.equals(expected)
    assert run_backtest(Crossover, path).symbols == ("BRK.B",)


def test_several_series_never_run_as_one(tmp_path):
    frames = {"a": generate_bars(), "b": generate_bars(seed=1, start="2021-01-04")}
    stacked = pd.concat(frames, names=["symbol"]).reset_index()
    stacked.to_csv(tmp_path / "long.csv", index=False)
    for prices in (stacked, tmp_path / "long.csv"):
        with pytest.raises(DataError, match="a.*, .*b"):
            run_backtest(Crossover, prices)
    selected = run_backtest(Crossover, tmp_path / "long.csv", symbol="b")
    assert selected.equity.equals(run_backtest(Crossover, frames["b"]).equity)


def test_control_is_the_same_strategy_without_the_loss():
    bars = load_sample("ibm")[:600]
    comparison = run_backtest(CalmTrend, bars).comparison
    control = run_backtest(CalmTrend, bars, {"use_loss": False}).comparison.iloc[0]
    assert comparison.loc["without the loss"].equals(control)
    assert not comparison.loc["CalmTrend"].equals(control)


def test_risk_budget_has_a_fixed_exposure_and_a_breach_share():
    result = run_backtest(RiskBudget, load_sample("goog")[:800], {"budget": 0.02})
    exposures = result.comparison["exposure"]
    assert exposures["fixed exposure"] == pytest.approx(exposures["RiskBudget"], abs=0.02)
    expected = (result.equity_curves.pct_change()[1:] < -0.02).mean()
    assert_close(result.comparison["breach_share"], expected)
    assert expected.nunique() == 4


def test_bars_before_start_are_warmup_and_place_no_order():
    class Eager(Crossover):
        def prenext(self):
            self.buy()

    bars = generate_bars(300)
    result = run_backtest(Eager, bars, {"period": 50}, start="2020-06", end="2020-09")
    assert result.equity.index.equals(bars["2020-06":"2020-09"].index)
    assert result.equity.iloc[0] == 100_000
    assert result.orders["created_time"].min() >= pd.Timestamp("2020-06-01")
    assert result.comparison["unfilled_count"].sum() == 0
    expected = run_stock_cerebro(Crossover, bars[:"2020-09"][-len(result.equity) - 49 :], period=50)
    assert result.equity.to_dict() == expected.values


class Spread(bt.Strategy):
    def __init__(self):
        self.spread = bt.ind.SMA(self.data0.close - self.data1.close, period=3)


def test_line_arithmetic_pairs_two_calendars_by_time():
    first, second = generate_bars(60)[5:], generate_bars(60, seed=1)
    second = second.drop(second.index[[20, 21, 40]])
    spread = run_backtest(Spread, {"a": first, "b": second}).strategy.spread
    expected = (first.close - second.close.reindex(first.index).ffill()).rolling(3).mean()
    assert_close(np.array(spread.array), expected)
    with pytest.raises(DataError, match="bars of b reads a, which starts later"):
        run_backtest(Spread, {"b": second, "a": first})
    assert run_backtest(Spread, {"b": second[5:], "a": first}).orders.empty


def test_buy_and_hold_starts_with_the_cash_that_the_strategy_sets():
    class SetCash(BuyOnce):
        def __init__(self):
            self.broker.setcash(50_000)

    result = run_backtest(SetCash, generate_bars(30))
    assert [result.cash, *result.equity_curves.iloc[0]] == [50_000] * 3


def test_list_of_frames_is_refused():
    with pytest.raises(TypeError, match="mapping of symbol"):
        run_backtest(BuyOnce, [generate_bars(30)] * 2)


def test_timer_can_order_on_the_start_bar():
    class Monthly(bt.Strategy):
        def __init__(self):
            self.add_timer(bt.timer.SESSION_START, monthdays=[1])

        def notify_timer(self, timer, when):
            self.buy()

    orders = run_backtest(Monthly, generate_bars(70), start="2020-04-01").orders
    assert orders[["created_time", "status"]].to_numpy().tolist() == [
        [pd.Timestamp("2020-04-01"), "Completed"]
    ]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_finer_than_a_millisecond_are_kept(zone):
    bars = generate_bars(60, freq="250us", start="2020-01-06 09:00").tz_localize(zone)
    result = run_backtest(BuyOnce, {"a": bars[::2], "b": bars[1::2]}, start=bars.index[22])
    assert result.equity.index.tolist() == bars.index[22:].tolist()
    assert result.orders["fill_time"].tolist() == [bars.index[24]]


def test_buy_and_hold_of_a_sample_strategy_has_only_the_symbol_that_it_trades():
    bars = generate_bars(400)
    with pytest.warns(BtpinballWarning, match="only the first symbol, a"):
        result = run_backtest(CalmTrend, {"a": bars, "b": generate_bars(400, seed=1)})
    assert result.comparison.equals(run_backtest(CalmTrend, bars).comparison)


def test_orders_in_prenext_count_from_the_first_one():
    class Eager(Crossover):
        prenext = Crossover.next

    frames = {"a": generate_bars(), "b": generate_bars(seed=1)[60:]}
    result = run_backtest(Eager, frames)
    assert result.equity.index[0] == result.orders["created_time"].min() < frames["b"].index[0]
    assert result.equity.iloc[0] == 100_000


@pytest.mark.parametrize("symbols", ["a", "ab"])
@pytest.mark.parametrize(
    ("start", "end"),
    [("2020-01-08", "2020-01-09"), ("2020-01-07T15:00Z", "2020-01-09T09:00-05:00")],
)
def test_start_and_end_follow_the_datas_zone(symbols, start, end):
    bars = generate_bars(freq="h").tz_localize("Asia/Tokyo")
    result = run_backtest(BuyOnce, dict.fromkeys(symbols, bars), start=start, end=end)
    assert list(result.equity.index) == list(bars["2020-01-08":"2020-01-09"].index)
    assert result.orders["created_time"][0] == pd.Timestamp("2020-01-08", tz="Asia/Tokyo")


def test_offset_selects_among_zoned_dates():
    prices = dict.fromkeys("ab", generate_bars().tz_localize("Asia/Tokyo"))
    result = run_backtest(BuyOnce, prices, start="2020-02-03T15:00Z")
    assert result.times[0] == pd.Timestamp("2020-02-04")


def test_prices_are_adjusted_unless_opted_out():
    bars = generate_bars()
    unadjusted = bars.copy()
    unadjusted.iloc[:60, :4] *= 4
    with_column = unadjusted.assign(**{"Adj Close": bars.close})
    expected = run_backtest(Crossover, bars).equity_curves
    assert_close(run_backtest(Crossover, with_column).equity_curves, expected)
    with pytest.warns(DataWarning, match=f"b: .*4-for-1 on {bars.index[60]:%Y-%m-%d}"):
        expected = run_backtest(Crossover, {"b": unadjusted}).equity_curves
    assert_close(run_backtest(Crossover, with_column, adjust=False).equity_curves, expected)


@pytest.mark.parametrize(("column", "value"), [("open", 0), ("open", np.nan), ("close", np.nan)])
def test_absent_bars_are_skipped(column, value):
    bars = generate_bars()
    expected = run_backtest(Crossover, bars.drop(bars.index[[10, 50]])).equity_curves
    bars.loc[bars.index[[10, 50]], column] = value
    with pytest.warns(DataWarning, match="skipped 2 of 120 bars.*2020-01-20"):
        assert run_backtest(Crossover, bars).equity_curves.equals(expected)


def test_insolvency_of_a_users_strategy_is_reported():
    bars = generate_bars(200)
    bars.iloc[:, :4] = np.outer(np.linspace(100, 500, 200), np.ones(4))
    with pytest.warns(OrderWarning, match="BuyOnce is insolvent"):
        result = run_backtest(BuyOnce, bars, {"size": -900}, commission=0)
    assert result.insolvency_time == bars.index[bars.close > bars.open.iloc[1] + 100_000 / 900][0]
    assert result.comparison["insolvent"].tolist() == [True, False]
    assert result.metrics["annual_return"] == -1
    assert result.metrics["sharpe_ratio"] < 0


def test_unfilled_order_of_a_users_strategy_is_reported():
    with pytest.warns(OrderWarning, match="1 of its orders went unfilled"):
        result = run_backtest(BuyOnce, generate_bars(), {"size": 10_000})
    assert result.first_unfilled_orders == {"BuyOnce": (result.times[0], "not enough cash")}


def test_deposit_is_not_a_return():
    class Deposit(bt.Strategy):
        def next(self):
            if len(self) == 50:
                self.broker.add_cash(10_000)

    result = run_backtest(Deposit, generate_bars())
    assert result.metrics[["total_return", "final_value"]].tolist() == [0, 110_000]
    assert result.monthly_returns.sum(axis=None) == 0


def test_strategy_that_stops_the_run_keeps_its_last_value():
    class Stop(BuyOnce):
        def next(self):
            if len(self) == 50:
                self.cerebro.runstop()

    equity = run_backtest(Stop, generate_bars()).equity
    assert equity[49:].tolist() == [equity.iloc[49]] * 71 != [100_000] * 71


def test_short_span_has_no_annual_return():
    metrics = run_backtest(BuyOnce, generate_bars(20)).metrics
    assert np.isnan(metrics["annual_return"])
    assert np.isfinite(metrics["sharpe_ratio"])


def test_strategy_is_built_once_and_may_take_keywords():
    calls = []

    class Keywords(bt.Strategy):
        def __init__(self, label="none"):
            calls.append(label)

    assert run_backtest(Keywords, generate_bars(), {"label": "x"}).params == {"label": "x"}
    assert calls == ["x"]


@pytest.mark.parametrize("error_class", [ValueError, OSError, IndexError])
def test_strategys_exception_is_not_wrapped(error_class):
    class Failing(bt.Strategy):
        def next(self):
            raise error_class("mine")

    with pytest.raises(error_class, match=r"^mine$"):
        run_backtest(Failing, generate_bars())


def test_progress_rises_over_all_runs():
    calls = []
    run_backtest(CalmTrend, load_sample("goog"), progress=lambda *call: calls.append(call))
    assert calls == [(count, 4_296) for count in (1_000, 2_000, 3_148, 4_148)]


@pytest.mark.parametrize(
    ("arguments", "error_class", "pattern"),
    [
        ({"strategy": "CalmTrend"}, TypeError, "subclass of bt.Strategy"),
        ({"params": [1]}, TypeError, "params must map"),
        ({"params": {"perod": 3}}, ParameterError, "Did you mean period="),
        ({"comission": 0}, ParameterError, "Did you mean commission="),
        ({"params": {"period": 500}}, DataError, "needs at least 501 bars.*has 120"),
        ({"params": {"period": 120}}, DataError, "needs at least 121 bars"),
        ({"cash": 0}, ParameterError, "cash must be above zero"),
        ({"commission": 1}, ParameterError, "0.001 is 0.1%"),
        ({"start": "2030"}, DataError, "no bars between"),
        ({"start": "2020-03-02", "end": "2020-03-02"}, DataError, "one bar"),
        ({"prices": {}}, ParameterError, "prices is empty"),
        ({"prices": generate_bars().drop(columns="open")}, DataError, "no open column"),
        ({"strategy": BuyOnce, "prices": generate_bars(1)}, DataError, "needs at least 2 bars"),
        ({"prices": generate_bars()[:0]}, DataError, "no bar"),
        ({"prices": generate_bars() - 1_000}, DataError, "negative price"),
    ],
)
def test_invalid_argument_is_named(arguments, error_class, pattern):
    with pytest.raises(error_class, match=pattern):
        run_backtest(**{"strategy": Crossover, "prices": generate_bars()} | arguments)


def test_a_symbol_that_ends_before_trading_starts_is_named():
    early, late = generate_bars(300), generate_bars(300, seed=1, start="2023-01-02")
    with pytest.warns(DataWarning, match="EARLY has no bar after 2023-01-13"):
        result = run_backtest(Crossover, {"EARLY": early, "LATE": late}, commission=0)
    expected = late.close.iloc[-1] / late.open.iloc[10] - 1
    assert result.comparison.loc["buy and hold", "total_return"] == pytest.approx(expected)
    with pytest.warns(BtpinballWarning), pytest.raises(DataError, match="EARLY has no bar after"):
        run_backtest(CalmTrend, {"EARLY": early, "LATE": late})
