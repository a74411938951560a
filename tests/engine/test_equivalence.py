"""`Cerebro` beside `bt.Cerebro`: everything that a strategy can observe must be equal."""

import datetime as dt
import inspect
import io
import itertools
import random

import backtrader as bt
import numpy as np
import pytest

from btpinball import Cerebro, LossRank, QuantileLoss, price_feed
from btpinball.engine import cerebro as cerebro_module
from btpinball.engine.execution import MonitoredStrategy
from btpinball.engine.recording import get_equity, get_trades
from support import MODES, create_stock_feed, generate_bars

pytestmark = pytest.mark.filterwarnings("ignore::btpinball.DataWarning")
STOCK_ORDER = bt.SellOrder(size=1, price=1, simulated=True)
ORDER_FIELDS = sorted(
    {*vars(STOCK_ORDER), *bt.Order.params._getkeys(), "plen", "pannotated"}
    - {"p", "params", "owner", "data", "parent", "oco", "created", "executed", "comminfo"}
)
STATE_FIELDS = sorted(vars(bt.OrderData()).keys() - {"exbits"})
ANALYZERS = [
    bt.analyzers.SharpeRatio,
    bt.analyzers.DrawDown,
    bt.analyzers.TradeAnalyzer,
    bt.analyzers.Transactions,
    bt.analyzers.GrossLeverage,
]


def describe_order(order):
    fields = [getattr(order, name, None) for name in ORDER_FIELDS]
    fields.append(type(order.comminfo))
    params = [x for x in order.p._getvalues() if not isinstance(x, bt.LineRoot | bt.Order)]
    states = [getattr(x, name) for x in (order.created, order.executed) for name in STATE_FIELDS]
    fills = [vars(fill) for fill in order.executed.exbits]
    return repr((order.data._name, order.isbuy(), dict(order.info), fields, params, states, fills))


def describe_final_orders(strategy):
    return {order.ref: describe_order(order) for order in strategy._orders}


class TieredCommission(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED))

    def _getcommission(self, size, price, pseudoexec):
        return max(1.0, 0.05 * abs(size))

    def cashadjust(self, size, price, newprice):
        return -0.01


class Doubled(bt.Indicator):
    lines = ("doubled",)

    def next(self):
        self.lines.doubled[0] = 2 * self.data[0]


class RandomTrader(MonitoredStrategy):
    """Acts at random, and logs what it sees. `repr` makes NaN equal, and 1 differ from 1.0."""

    params = (("seed", 0), ("activity", 0.2), ("market_only", False), ("log_rate", 1))

    def __init__(self):
        self.random, self.log, self.orders = random.Random(self.p.seed), [], []
        feed = self.datas[-1]
        average = bt.ind.SMA(feed.close, period=3)
        self.indicators = [
            average,
            bt.ind.CrossOver(feed.close, average),
            self.data.high - self.data.low(-1),
            Doubled(self.data),
            LossRank(QuantileLoss(feed, length=2, missing="skip"), history=3),
        ]
        if len(self.datas) == 1:  # Its clock is the strategy, which may outlast its buffer.
            self.indicators.append(bt.LineNum(2))

    def notify_insolvency(self):
        self.log.append(("insolvent", len(self)))

    def notify_trade(self, trade):
        self.log.append(repr(vars(trade) | {"data": trade.data._name, "history": None}))

    def prenext(self):
        self.step("prenext")

    def nextstart(self):
        self.step("nextstart")

    def next(self):
        self.step("next")

    def stop(self):
        self.log.extend(map(describe_order, self.broker.orders))

    def step(self, phase):
        while True:
            if self.random.random() < self.p.log_rate:
                self.log_state(phase)
            if self.random.random() >= self.p.activity:
                break
            self.act()

    def log_state(self, phase):
        broker = self.broker
        account = [broker.getcash(), broker.fundvalue, broker.fundshares, broker.get_leverage()]
        account += [broker.get_value(mkt=x, lever=y) for x in (0, 1) for y in (0, 1)]
        state = [phase, len(self), self.datetime[0], [float(x) for x in account]]
        for feed, position in broker.positions.items():
            state += [feed._name, position.size, position.price, position.adjbase]
            state.append(getattr(position, "datetime", None))
        for feed in self.datas:
            names = [*feed.getlinealiases(), "last"]
            state += [len(feed), [getattr(feed, f"tick_{name}", "unset") for name in names]]
            state.append([line[0] for line in feed.lines] if len(feed) else None)
        state += [(len(line), line[0] if len(line) else None) for line in self.indicators]
        self.log.append(repr(state))

    def act(self):
        choose, uniform = self.random.choice, self.random.uniform
        feed = choose([feed for feed in self.datas if len(feed)])
        close, size = feed.close[0], choose([1, 5, 20, 2.5, 400])
        side = choose([1, -1])
        place_order = self.buy if side > 0 else self.sell
        action = choose(["market", "close", "close", "cash"])
        if not self.p.market_only:
            action = choose([action, "typed", "typed", "bracket", "cancel", "target", "rare"])
        if action == "market":
            self.orders.append(place_order(feed, size))
        elif action == "close":
            self.close(feed)
        elif action == "cash":
            self.broker.add_cash(choose([500, -200.5]))
        elif action == "typed":
            options = {
                "exectype": choose(range(bt.Order.Historical)),
                "price": close * uniform(0.98, 1.02),
                "plimit": close * uniform(0.98, 1.02),
                "valid": choose([None, bt.Order.DAY, dt.timedelta(days=3)]),
                "tradeid": choose([0, 0, 1]),
                "oco": choose([None, *self.orders[-1:]]),
                choose(["trailamount", "trailpercent", "label"]): 0.02,
            }
            self.orders.append(place_order(feed, size, **options))
        elif action == "bracket":
            place_order = self.buy_bracket if side > 0 else self.sell_bracket
            prices = {"stopprice": close - 2 * side, "limitprice": close + 2 * side}
            self.orders += place_order(feed, size, close, valid=dt.timedelta(days=5), **prices)
        elif action == "cancel":
            for order in self.orders[-3:]:
                self.cancel(order)
        elif action == "target" and np.isfinite(close + self.broker.getvalue()):
            self.order_target_percent(feed, uniform(-1, 1))
        elif action == "rare":
            self.change_account(choose(range(8)))

    def change_account(self, choice):
        if choice == 0:
            self.broker.cash += 100
        elif choice == 1 and not self._orderspending:  # Observers would record another value.
            self.broker.setcash(20_000.0)
        elif choice == 2:
            self.broker.setcommission(0.002, interest=0.2, interest_long=True)
        elif choice == 3:
            self.broker.setcommission(0.001)
        elif choice == 4:
            params = self.broker.getcommissioninfo(self.data).p
            setattr(params, self.random.choice(["leverage", "mult"]), self.random.choice([1, 2]))
        elif choice == 5 and self.position:  # This simulates a split.
            self.position.size *= 2
            self.position.price /= 2
        elif choice == 6:
            self.broker.p.shortcash = not self.broker.p.shortcash
        elif len(self) > 70:
            self.cerebro.runstop()


class UnmonitoredTrader(bt.Strategy):
    """The same, with no hook but `notify_trade`, so that shorts are valued on demand too."""

    params = RandomTrader.params._gettuple()
    vars().update({k: v for k, v in vars(RandomTrader).items() if inspect.isfunction(v)})


class OrderListener(RandomTrader):
    def notify_order(self, order):
        self.log.append(describe_order(order))
        if order.status == order.Completed and self.random.random() < 0.1:
            self.act()


class CashListener(OrderListener):
    def notify_cashvalue(self, cash, value):
        self.log.append((float(cash).hex(), float(value).hex()))


class AccountRecord(bt.Analyzer):
    """Records the value before the strategy acts on it."""

    def start(self):
        self.rows, hook = [], self.strategy._notify
        self.strategy._notify = lambda: (self.record_account(), hook())

    def record_account(self):
        self.rows.append(self.strategy.broker.getvalue())


def build_feeds(generator):
    feeds = []
    for index in range(generator.choice([1, 1, 1, 2, 3])):
        frequency = generator.choice(["B", "B", "D", "6h", "W"])
        start = generator.choice(["2020-01-06", "2020-01-06", "2020-01-20"])
        bars = generate_bars(90, generator.randrange(100), frequency, start)
        bars = bars[[generator.random() > 0.1 for _ in bars.index]].copy()
        if generator.random() < 0.1:
            bars.iloc[40, bars.columns.get_loc("close")] = np.nan
        if generator.random() < 0.5:
            feeds.append(price_feed(bars.assign(model=bars["open"]), name=f"feed{index}"))
        else:
            timeframe = {"6h": bt.TimeFrame.Minutes, "W": bt.TimeFrame.Weeks}.get(frequency)
            options = {"timeframe": timeframe or bt.TimeFrame.Days, "name": f"feed{index}"}
            session_end = generator.choice([None, dt.time(16)])
            feeds.append(create_stock_feed(bars, sessionend=session_end, **options))
    return feeds


def configure_broker(broker, generator):
    settings = [
        lambda: broker.setcommission(0.001),
        lambda: broker.setcommission(0.001, leverage=3),
        lambda: broker.setcommission(0.001, interest=0.1),
        lambda: broker.setcommission(2, margin=300, mult=10, name="feed0"),
        lambda: broker.addcommissioninfo(TieredCommission(), name="feed1"),
        lambda: broker.set_slippage_perc(0.003),
        lambda: broker.set_slippage_fixed(0.4, slip_match=False),
        lambda: broker.set_filler(bt.broker.fillers.FixedSize(size=7)),
        lambda: broker.set_shortcash(False),
        lambda: broker.set_checksubmit(False),
        lambda: broker.set_coc(True),
        lambda: broker.set_fundmode(True),
        lambda: broker.setcash(2_000),
    ]
    for configure in generator.sample(settings, generator.randrange(4)):
        configure()


def run_scenario(cerebro_class, seed, monkeypatch, prepare=None, **options):
    monkeypatch.setattr(bt.OrderBase, "refbasis", itertools.count(1))
    monkeypatch.setattr(bt.Trade, "refbasis", itertools.count(1))
    generator = random.Random(seed)
    cerebro = cerebro_class(stdstats=generator.random() < 0.15, **options)
    cerebro.broker.setcommission()  # All brokers share the default scheme.
    for feed in build_feeds(generator):
        cerebro.adddata(feed)
    configure_broker(cerebro.broker, generator)
    cerebro.addstrategy(
        generator.choice([CashListener, *[OrderListener, RandomTrader, UnmonitoredTrader] * 2]),
        log_rate=generator.choice([0, 0.2, 1]),
        seed=seed,
        activity=generator.choice([0.05, 0.2, 0.5]),
        market_only=generator.random() < 0.4,
    )
    if generator.random() < 0.2:
        for analyzer in ANALYZERS:
            cerebro.addanalyzer(analyzer)
    if prepare:
        prepare(cerebro)
    return cerebro.run()[0]


def assert_equal_runs(seed, monkeypatch, prepare=None, **options):
    expected = run_scenario(bt.Cerebro, seed, monkeypatch, prepare, **options)
    actual = run_scenario(Cerebro, seed, monkeypatch, prepare, **options)
    for actual_entry, expected_entry in zip(actual.log, expected.log, strict=True):
        assert actual_entry == expected_entry
    for describe in (
        lambda run: [(name, x.get_analysis()) for name, x in run.analyzers.getitems()],
        lambda run: [list(line.array) for x in run.getobservers() for line in x.lines],
    ):
        assert repr(describe(actual)) == repr(describe(expected))
    assert describe_final_orders(actual) == describe_final_orders(expected)
    assert get_trades(actual).equals(get_trades(expected))
    return actual, expected


@pytest.fixture
def fast_runs(monkeypatch):
    """Collect the arguments of each run of the fast loop."""
    calls, run_loop = [], cerebro_module.run_loop
    monkeypatch.setattr(cerebro_module, "run_loop", lambda *x: (calls.append(x), run_loop(*x)))
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(80))
def test_random_strategies_match_stock(seed, monkeypatch, fast_runs):
    actual, _ = assert_equal_runs(seed, monkeypatch)
    assert len(fast_runs) == 1
    reference = run_scenario(bt.Cerebro, seed, monkeypatch, lambda x: x.addanalyzer(AccountRecord))
    np.testing.assert_array_equal(get_equity(actual), reference.analyzers[-1].rows)


@pytest.mark.slow
def test_the_scenarios_reach_every_order_type_and_status(monkeypatch):
    orders = [x for seed in range(40) for x in run_scenario(Cerebro, seed, monkeypatch)._orders]
    filled_types = {order.exectype for order in orders if order.executed.size}
    assert filled_types >= set(range(bt.Order.Historical))
    assert {order.status for order in orders} >= set(range(bt.Order.Submitted, bt.Order.Rejected))


FALLBACKS = {
    "timer": (lambda x: x.add_timer(dt.time(0)), {}),
    "writer": (lambda x: x.addwriter(bt.WriterFile, out=io.StringIO()), {}),
    "two strategies": (lambda x: x.addstrategy(RandomTrader, seed=7), {}),
    "stock broker": (lambda x: x.setbroker(bt.brokers.BackBroker()), {}),
    "resampling": (lambda x: x.resampledata(x.datas[0], timeframe=bt.TimeFrame.Weeks), {}),
    "cheat_on_open": (None, {"cheat_on_open": True}),
    "quicknotify": (None, {"quicknotify": True}),
    "runonce=False": (None, MODES["next"]),
    "preload=False": (None, MODES["no-preload"]),
    "exactbars=-1": (None, MODES["exactbars=-1"]),
}


@pytest.mark.parametrize("name", FALLBACKS)
@pytest.mark.slow
def test_other_settings_fall_back_to_the_stock_loop(name, monkeypatch, fast_runs):
    prepare, options = FALLBACKS[name]
    assert_equal_runs(1, monkeypatch, prepare, **options)
    assert not fast_runs


@pytest.mark.parametrize("notify", [True, False])
def test_order_history_matches_stock(notify, monkeypatch):
    history = [("2020-02-03", 4, 100.0), ("2020-03-02", -4, 101.0)]
    actual, _ = assert_equal_runs(1, monkeypatch, lambda x: x.add_order_history(history, notify))
    assert any(order.exectype == order.Historical for order in actual._orders)


def run_with_both_cerebros(strategy, *frames, **options):
    runs = []
    for cerebro_class in (Cerebro, bt.Cerebro):
        cerebro = cerebro_class(stdstats=False, **options)
        for create_feed, bars in zip([create_stock_feed, price_feed], frames, strict=False):
            cerebro.adddata(create_feed(bars))
        cerebro.addstrategy(strategy)
        cerebro.broker.setcommission(0.001)
        runs += cerebro.run()
    return runs


@pytest.mark.parametrize("name", ["size", "price", "leverage", "mult", "shortcash"])
@pytest.mark.parametrize("size", [10, -10])
def test_assigning_to_the_account_changes_only_later_bars(name, size):
    class Assigning(bt.Strategy):
        def nextstart(self):
            self.values = [self.broker.getvalue()]
            self.order_target_size(target=size)

        def next(self):
            if len(self) == 20:
                owners = (self.position, self.broker.getcommissioninfo(self.data).p, self.broker.p)
                owner = next(x for x in owners if hasattr(x, name))
                setattr(owner, name, False if name == "shortcash" else 3)
            self.values.append(self.broker.getvalue())

    actual, expected = run_with_both_cerebros(Assigning, generate_bars(40))
    assert get_equity(actual).tolist() == actual.values == expected.values


def test_a_filler_reads_the_indicators_of_the_previous_bar():
    class Filled(bt.Strategy):
        def __init__(self):
            average = bt.ind.SMA(period=3)
            self.broker.set_filler(lambda *_: average[0] / 100)

        def nextstart(self):
            self.buy(size=80)

    actual, expected = run_with_both_cerebros(Filled, generate_bars(20))
    assert actual.position.size == expected.position.size > 0


def test_runstop_before_the_first_bar():
    class Stopped(bt.Strategy):
        def start(self):
            self.cerebro.runstop()

    assert list(map(len, run_with_both_cerebros(Stopped, generate_bars(20)))) == [0, 0]


def test_a_position_outlasts_its_bounded_feed():
    class Holding(bt.Strategy):
        def nextstart(self):
            self.buy()

    frames = generate_bars(20), generate_bars(20, seed=1)
    actual, expected = run_with_both_cerebros(Holding, *frames, exactbars=1)
    assert vars(actual.position).items() >= vars(expected.position).items()


def test_signals_match_stock(fast_runs):
    def run_signals(cerebro):
        cerebro.adddata(price_feed(generate_bars(200)))
        cerebro.add_signal(bt.SIGNAL_LONGSHORT, bt.ind.Momentum)
        return get_equity(cerebro.run()[0])

    expected = run_signals(bt.Cerebro())
    assert run_signals(Cerebro(stdstats=False)).equals(expected)
    assert expected.nunique() > 100
    assert fast_runs
