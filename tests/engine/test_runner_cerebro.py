"""The runners' defaults: the sizer, orders that are reduced to the cash, and rounding residue."""

import backtrader as bt
import pandas as pd
import pytest

from btpinball import DataWarning, ParameterError, price_feed
from btpinball.engine.runner_cerebro import RunnerCerebro


def create_bars(*prices):
    """Return ten flat bars at `prices`, of which the last one repeats."""
    values = [*prices, *[prices[-1]] * (10 - len(prices))]
    columns = dict.fromkeys(["open", "high", "low", "close"], values)
    return pd.DataFrame(columns, pd.bdate_range("2024-01-01", periods=10), dtype=float)


FLAT, RISING = create_bars(100), create_bars(100, 125)


class Scripted(bt.Strategy):
    """Calls the nth of `actions` on the nth bar, and logs each order's final status and fill."""

    params = (("actions", ()),)

    def start(self):
        self.orders, self.closed_trade_count = [], 0

    def next(self):
        if len(self) <= len(self.p.actions):
            self.p.actions[len(self) - 1](self)

    def notify_order(self, order):
        if not order.alive():
            self.orders.append((order.getstatusname(), order.executed.size))

    def notify_trade(self, trade):
        self.closed_trade_count += trade.isclosed


class EarlyScripted(Scripted):
    prenext = Scripted.next


def run_actions(*actions, frames=(FLAT,), setup=id, strategy=Scripted):
    cerebro = RunnerCerebro(stdstats=False)
    for bars in frames:
        cerebro.adddata(price_feed(bars))
    setup(cerebro)
    cerebro.addstrategy(strategy, actions=actions)
    return cerebro.run()[0]


def get_fills(*actions, **options):
    orders = run_actions(*actions, **options).orders
    assert {status for status, _ in orders} <= {"Completed"}
    return [size for _, size in orders]


def buy(strategy):
    strategy.buy()


def sell(strategy):
    strategy.sell()


def test_unsized_order_closes_an_opposite_position_or_takes_an_equal_share():
    assert get_fills(buy, sell, sell, buy) == [100, -100, -100, 100]
    assert get_fills(buy, lambda s: s.sell(s.data1), frames=[FLAT, create_bars(50)]) == [50, -100]


def test_unsized_order_counts_pending_orders():
    assert get_fills(buy, lambda s: (s.close(), s.sell())) == [100, -100, -100]


def test_unsized_order_is_not_repeated_during_a_holiday():
    frames = [FLAT.drop(FLAT.index[2:4]), FLAT]
    assert get_fills(buy, sell, sell, sell, frames=frames) == [50, -50]


def create_target(weight):
    return lambda strategy: strategy.order_target_percent(target=weight)


@pytest.mark.parametrize(
    ("costs", "weights", "expected"),
    [
        ({"margin": 100, "mult": 10}, [-0.3, 0.1], [-30, 40]),
        ({"leverage": 2}, [1.51, 1.51, 1], [151, -51]),
        ({}, [0.505, 0.999, 0.5, -0.255], [50, 49, -49, -75]),
    ],
)
def test_target_value_is_signed_and_ignores_leverage(costs, weights, expected):
    actions = map(create_target, weights)
    assert get_fills(*actions, setup=lambda x: x.broker.setcommission(**costs)) == expected


def test_target_value_uses_a_schemes_own_getsize():
    class Fractional(bt.CommissionInfo):
        def getsize(self, price, cash):
            return cash / price

    def setup(cerebro):
        cerebro.broker.addcommissioninfo(Fractional())

    assert get_fills(create_target(0.125), setup=setup) == [12.5]


def test_unsized_order_never_exceeds_the_share():
    strategy = run_actions(sell, sell, lambda s: s.sell_bracket(stopprice=200, limitprice=1))
    assert (strategy.orders, strategy.broker.zero_size_orders) == ([("Completed", -100)], [])


def test_unsized_order_leaves_room_for_the_commission():
    assert get_fills(sell, setup=lambda x: x.broker.setcommission(0.01)) == [-99]


def test_share_of_a_future_is_its_notional_value():
    def setup(cerebro):
        cerebro.broker.setcommission(margin=100, mult=20)

    assert get_fills(buy, setup=setup) == [5]


def test_users_sizer_replaces_the_default():
    class OwnSizer(Scripted):
        def __init__(self):
            self.sizer = bt.sizers.FixedSize()

    class OwnStake(Scripted):
        def __init__(self):
            self.sizer.setsizing(7)

    assert get_fills(buy, setup=lambda x: x.addsizer(bt.sizers.FixedSize)) == [1]
    assert get_fills(buy, strategy=OwnSizer) == [1]
    assert get_fills(buy, strategy=OwnStake) == [7]


class FixedFee(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED))

    def _getcommission(self, size, price, pseudoexec):
        return 2_600


@pytest.mark.parametrize(
    "action",
    [buy, lambda s: s.order_target_percent(target=1), lambda s: s.order_target_size(None, 100)],
)
@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        (id, 80),
        (lambda x: x.broker.setcommission(0.01), 79),
        (lambda x: x.broker.set_slippage_fixed(75, slip_out=True), 50),
        (lambda x: x.broker.addcommissioninfo(FixedFee()), 59),
    ],
)
def test_order_is_reduced_to_the_cash_at_its_fill(action, setup, expected):
    assert get_fills(action, frames=[RISING], setup=setup) == [expected]


def test_fractional_order_is_reduced_to_a_fraction():
    fills = get_fills(lambda s: s.order_target_size(target=99.5), frames=[create_bars(100, 130)])
    assert fills == [pytest.approx(10_000 / 130)]


def test_reversal_is_reduced_to_the_cash_after_closing():
    actions = sell, lambda s: s.order_target_size(target=100)
    assert get_fills(*actions, frames=[create_bars(100, 100, 125)]) == [-100, 160]


def test_order_with_a_size_is_not_reduced():
    assert run_actions(lambda s: s.buy(size=100), frames=[RISING]).orders == [("Margin", 0)]


def test_sale_funds_a_purchase_that_was_placed_before_it():
    def rotate(strategy):
        strategy.order_target_percent(strategy.data0, 1)
        strategy.order_target_percent(strategy.data1, 0)

    actions = lambda s: s.order_target_percent(s.data1, 1), rotate
    assert get_fills(*actions, frames=[FLAT, FLAT]) == [100, -100, 100]


@pytest.mark.parametrize(
    "action",
    [
        lambda s: s.buy_bracket(exectype=bt.Order.Market, stopprice=90, limitprice=200),
        lambda s: (s.buy(), s.sell(exectype=bt.Order.Stop, price=90)),
        lambda s: s.sell(size=s.buy().size, exectype=bt.Order.Stop, price=90),
        lambda s: s.sell(exectype=bt.Order.Stop, price=90, parent=s.buy(transmit=False)),
    ],
)
def test_exit_of_a_reduced_entry_leaves_no_position(action):
    strategy = run_actions(action, frames=[create_bars(100, 125, 100, 85)])
    assert strategy.orders[:2] == [("Completed", 80), ("Completed", -80)]


def test_later_exit_of_the_original_size_is_reduced_too():
    assert get_fills(buy, id, lambda s: s.sell(size=100), frames=[RISING]) == [80, -80]


def test_close_of_a_losing_short_is_not_rejected_for_cash():
    actions = (
        lambda s: (s.sell(s.data0, 100), s.buy(s.data1, 150)),
        id,
        lambda s: (s.close(s.data0), s.close(s.data1)),
    )
    assert sorted(get_fills(*actions, frames=[create_bars(100, 100, 120), FLAT])) == [
        -150,
        -100,
        100,
        150,
    ]


def test_symbol_that_has_ended_has_no_share():
    frames = [FLAT, FLAT.shift(freq="-30D")]
    with pytest.warns(DataWarning, match="ends on"):
        assert get_fills(*[id] * 11, buy, frames=frames, strategy=EarlyScripted) == [100]


def test_reduced_order_has_its_new_size_and_is_counted_if_it_lost_much():
    for price, size, count in [(102, 98, 0), (125, 80, 1)]:
        broker = run_actions(buy, frames=[create_bars(100, price)]).broker
        assert (broker.orders[0].size, broker.orders[0].created.size) == (size, size)
        assert len(broker.reduced_orders) == count


@pytest.mark.parametrize("step", [1, -1])
def test_long_and_short_targets_do_not_depend_on_their_sequence(step):
    def create_action(weight):
        return lambda s: [
            s.order_target_percent(s.datas[i], weight * (1 - 2 * i)) for i in (0, 1)[::step]
        ]

    strategy = run_actions(create_action(-0.8), create_action(0.8), frames=[FLAT, FLAT])
    assert [strategy.getposition(feed).size for feed in strategy.datas] == [80, -80]


def test_order_that_rounds_to_no_units_is_counted():
    frames = [create_bars(20_000)]
    strategy = run_actions(lambda s: s.order_target_percent(target=1), buy, frames=frames)
    assert [day for day, _ in strategy.broker.zero_size_orders] == [
        *map(bt.date2num, FLAT.index[:2])
    ]
    assert strategy.orders == []
    rebalancing = [lambda s: s.order_target_percent(target=0.505)] * 3
    assert run_actions(*rebalancing).broker.zero_size_orders == []


@pytest.mark.parametrize("sizes", [(0.1, 0.2, 0.3), (0.7, 0.1, 0.8)])
def test_rounding_residue_is_a_flat_position(sizes):
    first, second, total = sizes
    strategy = run_actions(
        lambda s: s.buy(size=first), lambda s: s.buy(size=second), lambda s: s.sell(size=total)
    )
    assert (strategy.position.size, strategy.closed_trade_count) == (0, 1)


@pytest.mark.parametrize("action", [sell, create_target(-1)])
def test_next_open_is_called_and_sizes_at_the_open(action):
    class AtOpen(Scripted):
        def next_open(self):
            if len(self) == 2:
                action(self)

    bars = FLAT.assign(close=[100, 100, 90, *[100] * 7])
    assert get_fills(strategy=AtOpen, frames=[bars]) == [-100]


def test_missing_observer_names_setup():
    def read_value(strategy):
        return strategy.stats.broker.value[0]

    with pytest.raises(ParameterError, match=r"self\.stats\.broker.*setup"):
        run_actions(id, read_value)
    strategy = run_actions(id, read_value, setup=lambda x: x.addobserver(bt.observers.Broker))
    assert read_value(strategy) == 10_000


def test_resampled_feed_is_not_a_symbol_with_a_share():
    def setup(cerebro):
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)

    assert get_fills(*[id] * 6, buy, setup=setup) == [100]


@pytest.mark.parametrize("symbol_count", [1, 2])
def test_cash_added_in_any_way_is_a_deposit(symbol_count):
    def assign_cash(strategy):
        strategy.broker.cash += 3

    actions = [
        lambda s: s.broker.add_cash(1),
        id,
        lambda s: s.broker.setcash(10_003),
        id,
        assign_cash,
    ]
    broker = run_actions(*actions, frames=[FLAT] * symbol_count).broker
    expected = [(bt.date2num(FLAT.index[row]), amount) for row, amount in [(1, 1), (3, 2), (5, 3)]]
    assert broker.deposits == expected


def test_slippage_and_sizers_keep_the_fast_loop():
    def setup(cerebro):
        cerebro.broker.set_slippage_perc(0.001)
        cerebro.addsizer(bt.sizers.PercentSizer)

    assert run_actions(buy, frames=[FLAT, FLAT[2:]], setup=setup).broker.can_idle
