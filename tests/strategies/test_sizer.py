import backtrader as bt
import numpy as np
import pytest

from btpinball import (
    ForecastBands,
    OrderWarning,
    QuantileForecast,
    QuantileSizer,
    RiskBudget,
    ShortfallForecast,
    forecast_quantiles,
    forecast_shortfall,
)
from support import compute_reference_loss, compute_reference_rank, generate_bars, run_strategy

CONSTANT_BARS = generate_bars(6).assign(open=100.0, high=100.0, low=100.0, close=100.0)
BARS = generate_bars(200)


class Scripted(bt.Strategy):
    """On each bar, calls the methods named in the script's next entry, on every feed."""

    params = (("script", ()), ("forecast", 97), ("options", {}))

    def __init__(self):
        self.sizer = QuantileSizer(forecast=self.data.close * 0 + self.p.forecast, **self.p.options)

    def next(self):
        for method in [*self.p.script, *[""] * 9][len(self) - 1].split():
            for data in self.datas:
                getattr(self, method)(data)


@pytest.mark.parametrize(
    ("script", "forecast", "options", "size"),
    [
        (["buy"], 97, {}, 333),
        (["sell"], 103, {}, -333),
        (["buy"], 97, {"fractional": True}, 1000 / 3),
        (["buy"], 96, {"budget": 0.02}, 500),
        (["buy"], 99.999, {}, 950),
        (["sell"], 100.001, {}, -950),
        (["buy", "buy"], 97, {}, 333),
        (["buy buy"], 97, {}, 333),
        (["buy", "sell"], 97, {}, 0),
        (["buy"], np.nan, {}, 0),
    ],
)
def test_sizes(script, forecast, options, size):
    finished = run_strategy(
        Scripted, CONSTANT_BARS, script=script, forecast=forecast, options=options
    )
    assert finished.position.size == pytest.approx(size)
    assert all(order.status == order.Completed for order in finished.broker.orders)


@pytest.mark.parametrize(
    ("script", "forecast"),
    [(["sell"], 97), (["buy"], 103), (["buy"], 100), (["buy", "close sell"], 97)],
)
def test_a_forecast_on_the_profitable_side_opens_nothing(script, forecast):
    with pytest.warns(OrderWarning, match="no forecast (below|above) the close"):
        finished = run_strategy(Scripted, CONSTANT_BARS, script=script, forecast=forecast)
    assert not finished.position


def test_a_size_that_rounds_to_zero_warns_once():
    with pytest.warns(OrderWarning, match="fractional=True") as caught:
        finished = run_strategy(
            Scripted, CONSTANT_BARS, script=["buy", "buy"], options={"budget": 1e-5}
        )
    assert len(caught) == 1
    assert not finished.broker.orders


def test_futures_lose_their_multiplier():
    def prepare(cerebro):
        cerebro.broker.setcommission(commission=1, margin=999, mult=50)

    assert run_strategy(Scripted, CONSTANT_BARS, script=["buy"], prepare=prepare).position.size == 6
    assert (
        run_strategy(
            Scripted, CONSTANT_BARS, script=["buy"], forecast=99.99, prepare=prepare
        ).position.size
        == 95
    )


def test_orders_on_several_feeds_share_the_cash():
    class TwoFeeds(bt.Strategy):
        def nextstart(self):
            for data in self.datas:
                self.sizer = QuantileSizer(forecast=self.forecast)
                self.buy(data)

        def __init__(self):
            self.forecast = self.data.close - 0.001

    finished = run_strategy(TwoFeeds, CONSTANT_BARS, CONSTANT_BARS)
    assert [finished.getposition(data).size for data in finished.datas] == [950, 47]


def test_one_line_does_not_size_two_feeds():
    with pytest.raises(ValueError, match="another feed"):
        run_strategy(Scripted, CONSTANT_BARS, CONSTANT_BARS, script=["buy"])


def test_pending_orders_count_toward_the_budget_and_stops_do_not():
    class LimitOrders(Scripted):
        def next(self):
            self.buy(exectype=bt.Order.Limit, price=90)

    class StopOrders(Scripted):
        def next(self):
            self.buy()
            if len(self) == 2:
                self.sell(exectype=bt.Order.Stop, price=90)

    assert [order.size for order in run_strategy(LimitOrders, CONSTANT_BARS).broker.orders] == [333]
    assert [order.size for order in run_strategy(StopOrders, CONSTANT_BARS).broker.orders] == [
        333,
        -333,
    ]


@pytest.mark.parametrize(("method", "quantile"), [("buy", 0.05), ("sell", 0.9)])
def test_it_finds_the_strategys_own_forecast(method, quantile):
    class FirstBar(bt.Strategy):
        def __init__(self):
            QuantileForecast(self.data1, quantile=0.01)
            QuantileForecast(self.data.volume, quantile=0.01)
            QuantileForecast(quantile=0.9)
            QuantileForecast()

        def nextstart(self):
            getattr(self, method)()

    finished = run_strategy(
        FirstBar, BARS, BARS * 2, prepare=lambda cerebro: cerebro.addsizer(QuantileSizer)
    )
    risk = BARS.close.iloc[21] - forecast_quantiles(BARS, quantile)[quantile].iloc[22]
    assert finished.position.size == int(1000 / risk)


@pytest.mark.parametrize("is_passed", [True, False])
def test_it_sizes_from_the_expected_shortfall(is_passed):
    class BuyOnce(bt.Strategy):
        def __init__(self):
            QuantileForecast(quantile=0.025)
            shortfall = ShortfallForecast(quantile=0.025)
            self.sizer = QuantileSizer(forecast=shortfall if is_passed else None)

        def nextstart(self):
            self.buy()

    unit_loss = BARS.close.iloc[21] - forecast_shortfall(BARS, 0.025).iloc[22]
    assert run_strategy(BuyOnce, BARS).position.size == int(1000 / unit_loss)


class BuyAlways(bt.Strategy):
    params = (("make", lambda s: QuantileSizer()),)

    def __init__(self):
        self.sizer = self.p.make(self)

    def next(self):
        self.buy()


@pytest.mark.parametrize("quantile", [None, 0.5, 0.95])
def test_no_forecast_of_the_lower_tail_opens_no_long(quantile):
    def make(strategy):
        return QuantileSizer(forecast=quantile and QuantileForecast(quantile=quantile))

    with pytest.warns(OrderWarning, match="no forecast below"):
        assert not run_strategy(BuyAlways, BARS, make=make).broker.orders


def test_a_reversal_is_sized_from_the_other_tail():
    class Reversal(bt.Strategy):
        def __init__(self):
            QuantileForecast(quantile=0.05)
            self.upper = QuantileForecast(quantile=0.95)
            self.sizer = QuantileSizer(budget=0.005)

        def next(self):
            if len(self) == 100:
                self.buy()
            elif len(self) == 101:
                unit_loss = self.upper.ahead[0] - self.data.close[0]
                self.expected = -int(0.005 * self.broker.getvalue() / unit_loss)
                self.close()
                self.sell()

    finished = run_strategy(Reversal, BARS)
    assert finished.position.size == finished.expected < 0


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda s: QuantileSizer(budget=1), ValueError, "budget must be above 0 and below 1"),
        (lambda s: QuantileSizer(budgt=0.1), TypeError, "Did you mean budget="),
        (lambda s: QuantileSizer(forecast=95), TypeError, "must be a line"),
        (lambda s: QuantileSizer(forecast=QuantileForecast().forecast), ValueError, "`ahead`"),
        (lambda s: QuantileSizer(forecast=ForecastBands()), ValueError, "`ahead`"),
        (lambda s: QuantileSizer(forecast=QuantileForecast(s.data1)), ValueError, "another feed"),
        (lambda s: QuantileSizer(forecast=QuantileForecast(returns=True)), ValueError, "returns"),
    ],
)
def test_invalid_arguments_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        run_strategy(BuyAlways, BARS, BARS, make=make)


def test_risk_budget_risks_the_budget_and_half_of_it_while_the_loss_ranks_high():
    risk_shares = {}

    class RiskRecorder(RiskBudget):
        def next(self):
            super().next()
            size = self.position.size + self.broker.submitted[-1].created.size
            risk = size * (self.data.close[0] - self.sizers[self.data].p.forecast.ahead[0])
            risk_shares[len(self) - 1] = risk / self.broker.getvalue()

    run_strategy(RiskRecorder, BARS, history=30, tolerance=0, fractional=True, budget=0.005)
    forecast = forecast_quantiles(BARS, 0.05)[0.05]
    ranks = compute_reference_rank(
        compute_reference_loss(BARS.close[21:], forecast[21:], 14, 0.05, True), 30
    )
    expected = {
        bar + 21: 0.0025 if rank > 0.9 else 0.005 for bar, rank in enumerate(ranks) if rank > 0
    }
    assert risk_shares == pytest.approx(expected)
    assert set(expected.values()) == {0.0025, 0.005}
