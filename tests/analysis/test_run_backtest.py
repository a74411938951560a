import backtrader as bt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from btpinball import CalmTrend, Cerebro, RiskBudget, load_sample, price_feed, run_backtest
from btpinball.analysis.backtest import analyze_backtest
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
        for feed in self.datas:
            self.order_target_size(feed, self.p.size)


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
    bars_per_year = len(returns) / years
    annual_return = (equity.iloc[-1] / 100_000) ** (1 / years) - 1
    downside_deviation = (returns.clip(upper=0) ** 2).mean() ** 0.5
    is_long = (bars.close > bars.close.rolling(20).mean()).shift()[20:]
    assert result.equity.to_dict() == stock.values
    assert result.metrics.to_dict() == pytest.approx(
        {
            "total_return": equity.iloc[-1] / 100_000 - 1,
            "annual_return": annual_return,
            "max_drawdown": drawdown.max.drawdown / 100,
            "sharpe_ratio": returns.mean() / returns.std() * bars_per_year**0.5,
            "trade_count": trades.total.total,
            "win_rate": trades.won.total / trades.total.closed,
            "exposure": (is_long * 100 * bars.close / equity).mean(),
            "final_value": stock.broker.getvalue(),
            "volatility": returns.std() * bars_per_year**0.5,
            "sortino_ratio": returns.mean() / downside_deviation * bars_per_year**0.5,
            "calmar_ratio": annual_return / (drawdown.max.drawdown / 100),
            "profit_factor": -trades.won.pnl.total / trades.lost.pnl.total,
            "costs": sum(order.executed.comm for order in stock.broker.orders),
        }
    )
    assert result.trades.dropna()["profit"].sum() == pytest.approx(trades.pnl.net.total)
    assert len(result.orders) == len(stock.broker.orders)
    np.testing.assert_allclose(result.returns, returns, atol=1e-15)
    closed = result.trades.dropna()
    assert_close(closed["return"], closed["profit"] / (closed["size"] * closed["entry_price"]))
    assert result.drawdown.max() == result.metrics["max_drawdown"]
    assert (1 + result.monthly_returns).prod(axis=None) == pytest.approx(result.growth.iloc[-1])
    assert list(result.comparison.index) == ["Crossover", "buy and hold"]
    assert result.params == {"period": 20}


def test_portfolio_with_two_calendars_equals_stock_and_splits_buy_and_hold():
    frames = {"a": generate_bars(200), "b": generate_bars(200, seed=1)[30:]}
    frames["b"] = frames["b"].drop(frames["b"].index[50:55])
    with pytest.warns(DataWarning, match="waits for b, .* loses 30 bars.*start to 2020-02-28"):
        result = run_backtest(Crossover, frames)
    assert "waits for b" in str(result.warnings[0])
    assert run_backtest(Crossover, frames, start="2020-02-28").equity.equals(result.equity)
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


def test_table_of_several_symbols_is_a_portfolio(tmp_path):
    frames = {"a": generate_bars(), "b": generate_bars(seed=1)}
    stacked = pd.concat(frames, names=["symbol"]).reset_index()
    stacked.to_csv(tmp_path / "long.csv", index=False)
    for prices in (stacked, tmp_path / "long.csv"):
        assert run_backtest(Crossover, prices).equity.equals(run_backtest(Crossover, frames).equity)
    selected = run_backtest(Crossover, tmp_path / "long.csv", symbol="b")
    assert selected.equity.equals(run_backtest(Crossover, frames["b"]).equity)


def test_control_is_the_same_strategy_without_the_loss():
    bars = load_sample("ibm")[:600]
    comparison = run_backtest(CalmTrend, bars).comparison.drop(columns="sharpe_p")
    control = run_backtest(CalmTrend, bars, {"use_loss": False}).comparison.iloc[0][:-1]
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
    class Early(Crossover):
        def prenext(self):
            self.buy()

    bars = generate_bars(300)
    result = run_backtest(Early, bars, {"period": 50}, start="2020-06", end="2020-09")
    assert result.equity.index.equals(bars["2020-06":"2020-09"].index)
    assert result.equity.iloc[0] == 100_000
    assert result.orders["created_time"].min() >= pd.Timestamp("2020-06-01")
    assert result.comparison["unfilled_count"].sum() == 0
    expected = run_stock_cerebro(Crossover, bars[:"2020-09"][-len(result.equity) - 49 :], period=50)
    assert result.equity.to_dict() == expected.values


def test_buy_and_hold_starts_with_the_cash_that_the_strategy_sets():
    class SetCash(BuyOnce):
        def __init__(self):
            self.broker.setcash(50_000)

    result = run_backtest(SetCash, generate_bars(30))
    assert [result.cash, *result.equity_curves.iloc[0]] == [50_000] * 3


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
    assert result.orders["fill_time"].tolist() == list(bars.index[[24, 23]])


class Eager(Crossover):
    """Trades each symbol from its own warm-up."""

    prenext = Crossover.next


def test_strategy_that_trades_in_prenext_is_scored_from_the_first_warmup():
    frames = {"a": generate_bars(), "b": generate_bars(seed=1)[60:]}
    result = run_backtest(Eager, frames)
    assert result.equity.index[0] == frames["a"].index[9]
    assert result.equity.iloc[0] == 100_000


def test_spread_that_waits_for_a_late_symbol_names_it():
    class Spread(bt.Strategy):
        def __init__(self):
            self.spread = bt.ind.EMA(self.data0.close - self.data1.close, period=10)

    with pytest.warns(DataWarning, match="waits for b, .* loses 60 bars"):
        run_backtest(Spread, {"a": generate_bars(), "b": generate_bars(seed=1)[60:]})


@pytest.mark.parametrize("symbols", ["ab", "ba"])
def test_end_may_precede_a_listing(symbols):
    frames = {"a": generate_bars(), "b": generate_bars(seed=1)[60:]}
    frames = {symbol: frames[symbol] for symbol in symbols}
    expected = run_backtest(Crossover, frames["a"], end="2020-02").equity_curves.to_numpy()
    assert_close(run_backtest(Eager, frames, end="2020-02").equity_curves, expected)
    with pytest.warns(DataWarning, match="left out b, with no bar up to end"):
        assert_close(run_backtest(Crossover, frames, end="2020-02").equity_curves, expected)


def create_bars(closes, first_index=0):
    """Return bars that open at the previous close."""
    closes = np.array(closes, float)
    times = pd.bdate_range("2020-01-06", periods=first_index + len(closes))[first_index:]
    return pd.DataFrame({"open": np.r_[closes[0], closes[:-1]], "close": closes}, times)


@pytest.mark.parametrize("commission", [0, 0.01])
def test_buy_and_hold_funds_a_listing_and_reinvests_an_ending(commission):
    class Early(bt.Strategy):
        def prenext(self):
            if len(self) == 1:
                self.buy(size=1)

        def nextstart(self):
            self.buy(self.data1, size=1)

    prices = {
        "old": create_bars([100] * 5 + [110] * 50 + [121] * 5),
        "new": create_bars([10] * 10 + [13] * 20, first_index=10),
    }
    with pytest.warns(DataWarning, match="new ends"):
        result = run_backtest(Early, prices, commission=commission)
    half, switch_factor = 55_000 / (1 + commission), (1 - commission) / (1 + commission)
    expected = half * (1 + 1.3 * switch_factor**2) * 1.1
    held = result.comparison.loc["buy and hold"]
    assert held["final_value"] == pytest.approx(expected)
    assert held["exposure"] > 0.99


def test_benchmark_is_bought_and_held_on_the_same_bars():
    bars, index = generate_bars(), generate_bars(200, seed=1, start="2019-12-02")
    curves = run_backtest(Crossover, bars, benchmark=bars).equity_curves
    assert list(curves) == ["Crossover", "benchmark", "buy and hold"]
    assert_close(curves["benchmark"], curves["buy and hold"])
    closes = index[["close"]].drop(index.index[50]).shift(freq="16h").tz_localize("Asia/Tokyo")
    curve = run_backtest(Crossover, bars, benchmark=closes, commission=0).equity_curves["benchmark"]
    expected = index.close.drop(index.index[50]).reindex(curve.index).ffill()
    assert_close(curve, 100_000 * expected / expected.iloc[0])
    with pytest.raises(DataError, match="benchmark must cover .* 2020-01-17 to 2020-06-19"):
        run_backtest(Crossover, bars, benchmark=bars[:60])


def test_setup_configures_the_strategy_and_its_control():
    class Unsized(bt.Strategy):
        params = (("use_loss", True),)

        def nextstart(self):
            self.buy()

    def setup(cerebro):
        assert cerebro.broker.getcash() == 100_000
        cerebro.addsizer(bt.sizers.FixedSize, stake=7)
        cerebro.broker.setcommission(2, commtype=bt.CommInfoBase.COMM_FIXED, stocklike=True)
        cerebro.addanalyzer(bt.analyzers.DrawDown)
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)

    result = run_backtest(Unsized, bars := generate_bars(), setup=setup)
    held_size = 100_000 / (bars.open[result.equity.index[1]] + 2)
    assert result.comparison["costs"].tolist() == pytest.approx([14, 14, 2 * held_size])
    assert result.equity.index[1:].isin(bars.index).all()
    assert result.symbols == ("prices",)
    assert result.strategy.analyzers.drawdown.get_analysis().max.drawdown > 0


def test_argument_slippage_is_paid_in_full_by_the_strategy_and_buy_and_hold():
    class Hold(bt.Strategy):
        def nextstart(self):
            self.buy()

    result = run_backtest(Hold, create_bars([100] * 5), commission=0, slippage=0.01)
    assert result.comparison["total_return"].tolist() == pytest.approx([-0.0099] * 2, abs=1e-4)


def test_feed_from_setup_is_an_input_and_an_untraded_symbol_is_named():
    class Hold(bt.Strategy):
        def nextstart(self):
            self.buy()

    bars, index = generate_bars(), generate_bars(seed=1)
    with pytest.warns(DataWarning, match="never traded VIX, .*adddata.* in setup"):
        run_backtest(Hold, {"A": bars, "VIX": index})
    result = run_backtest(Hold, bars, setup=lambda cerebro: cerebro.adddata(price_feed(index)))
    assert result.comparison.equals(run_backtest(Hold, bars).comparison)


def test_stock_broker_from_setup_gives_its_settings():
    def setup(cerebro):
        cerebro.broker = bt.brokers.BackBroker(cash=50_000)
        cerebro.broker.set_slippage_perc(0.002, slip_out=True)
        cerebro.broker.setcommission(0.003)

    bars, costs = generate_bars(), {"cash": 50_000, "slippage": 0.002, "commission": 0.003}
    expected = run_backtest(Crossover, bars, start="2020-03", **costs).comparison
    assert run_backtest(Crossover, bars, start="2020-03", setup=setup).comparison.equals(expected)


@pytest.mark.parametrize(
    ("order_type", "price", "exact_price"),
    [("Market", None, 100), ("Limit", 105, 100), ("Stop", 103, 103), ("Stop", 90, 100)],
)
def test_costs_include_the_slippage_that_was_paid(order_type, price, exact_price):
    class Once(bt.Strategy):
        def nextstart(self):
            self.buy(size=10, price=price, exectype=getattr(bt.Order, order_type))

    bars = create_bars([100] * 5).assign(high=103.0, low=100.0)
    result = run_backtest(Once, bars, commission=0, slippage=0.01)
    assert result.orders["fill_price"].item() == pytest.approx(1.01 * exact_price)
    assert result.metrics["costs"] == pytest.approx(0.1 * exact_price)


def test_exposure_of_futures_is_notional_and_costs_include_interest():
    def setup(cerebro):
        cerebro.broker.setcommission(commission=2, margin=1_500, mult=500, interest=0.1)

    result = run_backtest(BuyOnce, create_bars([100] * 11), {"size": -1}, setup=setup)
    assert result.metrics["exposure"] == pytest.approx(0.5, rel=1e-4)
    assert result.metrics["costs"] == pytest.approx(2 + 13 * 100 * 0.1 / 365)
    assert result.metrics["costs"] == pytest.approx(100_000 - result.metrics["final_value"])


def test_orders_of_the_last_bar_are_open_orders():
    class Daily(bt.Strategy):
        def next(self):
            self.buy(size=len(self))

    result = run_backtest(Daily, generate_bars(5))
    assert result.orders["size"].tolist() == [1, 2, 3, 4, 5]
    assert result.open_orders[["size", "status"]].to_numpy().tolist() == [[5, "Submitted"]]


@pytest.mark.parametrize("cerebro_class", [bt.Cerebro, Cerebro])
@pytest.mark.parametrize("create_feed", [create_stock_feed, price_feed])
def test_analysis_of_a_users_own_run_equals_the_backtest(cerebro_class, create_feed):
    bars, cerebro = generate_bars(200), cerebro_class()
    cerebro.adddata(create_feed(bars), name="prices")
    cerebro.addstrategy(Crossover)
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(0.001)
    cerebro.broker.set_slippage_perc(0.002, slip_out=True)
    result = analyze_backtest(cerebro.run()[0])
    expected = run_backtest(Crossover, bars, slippage=0.002)
    assert result.summary == expected.summary
    for name in ("comparison", "equity_curves", "trades", "orders"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name))


def test_analysis_refuses_a_run_that_recorded_too_little():
    class Deposit(bt.Strategy):
        def next(self):
            self.broker.add_cash(10)

    with pytest.raises(DataError, match="nothing recorded the equity"):
        analyze_backtest(run_strategy(BuyOnce, generate_bars()))
    finished = run_strategy(
        Deposit, generate_bars(), prepare=lambda x: x.addobserver(bt.observers.Broker)
    )
    with pytest.raises(DataError, match="as when cash is added"):
        analyze_backtest(finished)
    with pytest.raises(DataError, match="several strategies"):
        analyze_backtest(
            run_strategy(BuyOnce, generate_bars(), prepare=lambda x: x.addstrategy(Deposit))
        )
    with pytest.raises(TypeError, match="one finished strategy"):
        analyze_backtest([finished])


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
    with pytest.raises(DataError, match=f"b: .*4-for-1 on {bars.index[60]:%Y-%m-%d}"):
        run_backtest(Crossover, {"b": unadjusted})
    expected = run_backtest(Crossover, unadjusted, adjust=False).equity_curves
    assert_close(run_backtest(Crossover, with_column, adjust=False).equity_curves, expected)


@pytest.mark.parametrize(("column", "value"), [("open", 0), ("open", np.nan), ("close", np.nan)])
def test_missing_bars_are_skipped(column, value):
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
    assert result.metrics[["sharpe_ratio", "sortino_ratio"]].isna().all()


@pytest.mark.parametrize(
    ("place_order", "reason"),
    [
        (lambda x: x.buy(size=10_000), "not enough cash"),
        (lambda x: x.order_target_percent(target=1e-4), "the size is less than one unit"),
    ],
)
def test_unfilled_order_is_reported_with_its_time_and_reason(place_order, reason):
    class Once(bt.Strategy):
        params = (("use_loss", True),)

        def nextstart(self):
            place_order(self)

    pattern = rf"Once: 1 of its orders went unfilled, the first on 2020-01-06 \({reason}\)"
    with pytest.warns(OrderWarning, match=pattern) as issued:
        result = run_backtest(Once, generate_bars())
    own, control = map(str, result.warnings)
    assert [(str(x.message), x.filename) for x in issued] == [(own, __file__)]
    assert control.startswith("Once (the same rules without the loss signal): 1 of")
    assert result.comparison["unfilled_count"].tolist() == [1, 1, 0]


def test_sample_strategy_that_cannot_afford_a_unit_names_its_parameter():
    with pytest.warns(OrderWarning, match="less than one unit.*'fractional': True"):
        run_backtest(CalmTrend, load_sample("ibm")[:500], cash=20)


def test_symbol_that_is_too_expensive_is_named_once():
    class Both(bt.Strategy):
        def nextstart(self):
            for feed in self.datas:
                self.buy(feed)

    prices = {"A": create_bars([100] * 5), "BTC": create_bars([90_000] * 5)}
    with pytest.warns(OrderWarning, match=r"\(BTC: the size is less than one unit\): raise cash"):
        assert len(run_backtest(Both, prices).warnings) == 1


def test_coarse_units_are_reported_unless_the_size_is_explicit():
    class Once(BuyOnce):
        def nextstart(self):
            self.buy(size=self.p.size)

    bars = create_bars([55_000] * 5)
    with pytest.warns(OrderWarning, match="one unit costs up to 55% of the cash.*sizer in setup"):
        run_backtest(Once, bars, {"size": None})
    assert not run_backtest(Once, bars, {"size": 1}).warnings


@pytest.mark.parametrize(
    "add_cash",
    [
        lambda broker: broker.add_cash(10_000.1),
        lambda broker: broker.setcash(broker.getcash() + 10_000.1),
        lambda broker: setattr(broker, "cash", broker.cash + 10_000.1),
    ],
)
def test_deposit_is_not_a_return(add_cash):
    class Deposit(bt.Strategy):
        def next(self):
            if len(self) == 50:
                add_cash(self.broker)

    result = run_backtest(Deposit, generate_bars())
    assert result.metrics[["total_return", "final_value"]].tolist() == [0, 110_000.1]
    assert np.isnan(result.metrics["sharpe_ratio"])
    assert result.monthly_returns.sum(axis=None) == 0


def test_strategy_that_stops_the_run_is_scored_up_to_there():
    class Stop(Crossover):
        params = (("use_loss", True),)

        def next(self):
            super().next()
            if len(self) == 50 and self.p.use_loss:
                self.cerebro.runstop()

    bars = generate_bars()
    with pytest.warns(BtpinballWarning, match="Stop stopped the run on 2020-03-13"):
        result = run_backtest(Stop, bars)
    assert result.comparison.equals(run_backtest(Stop, bars[:50]).comparison)


@pytest.mark.parametrize("create_feed", [create_stock_feed, price_feed])
def test_feed_from_setup_does_not_extend_the_run(create_feed):
    class First(bt.Strategy):
        def nextstart(self):
            self.buy(size=10)

    def setup(cerebro):
        cerebro.adddata(create_feed(generate_bars(seed=1)))

    result = run_backtest(First, generate_bars(), setup=setup, end="2020-02-12")
    assert result.comparison.equals(
        run_backtest(First, generate_bars(), end="2020-02-12").comparison
    )
    assert len(result.strategy.data1) == len(result.strategy.data0)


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


def test_strategy_with_kwargs_takes_any_parameter():
    class Open(bt.Strategy):
        def __init__(self, **options):
            self.options = options

    assert run_backtest(Open, generate_bars(), {"size": 3}).strategy.options == {"size": 3}
    for strategy in (BuyOnce, CalmTrend):
        with pytest.raises(ParameterError, match="no parameter 'sise'"):
            run_backtest(strategy, generate_bars(), {"sise": 3})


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
        ({"slippage": -0.1}, ParameterError, "slippage must be a fraction"),
        ({"setup": "costs.py"}, TypeError, "setup must be a function"),
        ({"setup": lambda x: x.addstrategy(BuyOnce)}, ParameterError, "must not add a strategy"),
        ({"setup": lambda x: x.setbroker(bt.BrokerBase())}, ParameterError, "not replace it"),
        ({"start": "2030"}, DataError, "no bars between"),
        ({"start": "2020-03-02", "end": "2020-03-02"}, DataError, "one bar"),
        ({"prices": {}}, ParameterError, "prices is empty"),
        ({"prices": generate_bars().drop(columns="open")}, DataError, "no open column"),
        ({"strategy": BuyOnce, "prices": generate_bars(1)}, DataError, "needs at least 2 bars"),
        ({"prices": generate_bars()[:0]}, DataError, "no (bar|row)"),
        ({"prices": generate_bars() - 1_000}, DataError, "negative price"),
    ],
)
def test_invalid_argument_is_named(arguments, error_class, pattern):
    with pytest.raises(error_class, match=pattern):
        run_backtest(**{"strategy": Crossover, "prices": generate_bars()} | arguments)


def test_buy_and_hold_leaves_out_a_symbol_that_ends_before_trading_starts():
    early, late = generate_bars(300), generate_bars(300, seed=1, start="2023-01-02")
    with pytest.warns(DataWarning, match="EARLY ends|waits for LATE"):
        result = run_backtest(Crossover, {"EARLY": early, "LATE": late}, commission=0)
    expected = late.close.iloc[-1] / late.open.iloc[10] - 1
    assert result.comparison.loc["buy and hold", "total_return"] == pytest.approx(expected)
