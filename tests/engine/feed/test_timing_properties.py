"""The rule of time and fills, over random mixes of calendars, zones, labels and bar sizes.

Each feed is built from half-hour prices, so the test knows when each of its bars really starts
and ends. `BTPINBALL_MIX_COUNT=3000` runs more mixes.
"""

import datetime as dt
import os
import random
from dataclasses import dataclass
from functools import cache

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import BtpinballError, Cerebro, QuantileLoss, price_feed
from btpinball.engine.runner_cerebro import RunnerCerebro

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::btpinball.DataWarning")]
# Seed 837 places an order on a replayed feed that cerebro has moved back before its first bar.
SEEDS = sorted({*range(int(os.environ.get("BTPINBALL_MIX_COUNT", "40"))), 837})
HALF_HOUR = pd.Timedelta("30min")
# The zone, the first and last half hour of the session, and the number of trading weekdays.
MARKETS = [
    ("Asia/Tokyo", "09:00", "14:30", 5),
    ("Europe/London", "08:00", "16:00", 5),
    ("America/New_York", "09:30", "15:30", 5),
    ("UTC", "00:00", "23:30", 7),
]
# The upper bound of each size's duration, and its labels.
SIZES = {
    "hour": ("1h", ["start", "close", "start in UTC"]),
    "4 hours": ("4h", ["start", "close"]),
    "day": ("24h", ["date", "zoned date", "open", "open in UTC", "close"]),
    "week": ("168h", ["first date", "last date"]),
    "month": ("744h", ["first date", "last date"]),
}
# The sizes of a mix, and its number of days. Every mix crosses a change of daylight saving.
MIXES = [
    (["hour", "hour", "4 hours", "day"], 9),
    (["4 hours", "day", "week"], 25),
    (["day"], 40),
    (["day", "day", "week", "month"], 70),
    (["week", "week", "month"], 150),
]
CEREBROS = [
    (bt.Cerebro, {}),
    (bt.Cerebro, {"preload": False}),
    (Cerebro, {"runonce": False}),
    (Cerebro, {}),
    (RunnerCerebro, {}),
]


@cache
def list_half_hours(market, day_count):
    zone, first, last, weekday_count = market
    times = pd.date_range("2024-03-05", periods=48 * day_count, freq=HALF_HOUR, tz=zone)
    times = times[times.indexer_between_time(first, last)]
    return times[times.day_of_week < weekday_count]


@dataclass
class Symbol:
    size: str
    label: str
    times: pd.DatetimeIndex
    seed: int

    @classmethod
    def draw(cls, generator, sizes, day_count):
        size, times = generator.choice(sizes), list_half_hours(generator.choice(MARKETS), day_count)
        dates = times.normalize().unique()
        first = generator.choice([0, 0, generator.randrange(len(dates) // 3)])
        stop = len(dates) - generator.choice([0, 0, generator.randrange(len(dates) // 2)])
        holiday_rate = generator.choice([0, 0.1])
        dates = [x for x in dates[first:stop] if generator.random() >= holiday_rate] or dates
        times = times[times.normalize().isin(dates)]
        return cls(size, generator.choice(SIZES[size][1]), times, generator.randrange(2**32))

    @property
    def duration(self):
        return pd.Timedelta(SIZES[self.size][0])

    def build_bars(self, change_time=None):
        """Return the bars with their real `start` and `end`. Prices change after `change_time`."""
        rng, times = np.random.default_rng(self.seed), self.times
        prices = 100 * np.exp(rng.normal(0, 0.002, 2 * len(times)).cumsum()).reshape(-1, 2)
        if change_time is not None:
            prices[times >= change_time] *= 1.07
        rows = pd.DataFrame(prices, columns=["open", "close"])
        rows = rows.assign(high=prices.max(axis=1), low=prices.min(axis=1), start=times)
        rows["end"], local_times = times + HALF_HOUR, times.tz_localize(None)
        if self.size in ("week", "month"):
            keys = local_times.to_period(self.size[0].upper())
        elif self.size == "day":
            keys = local_times.normalize()
        else:
            opening = local_times[0] - local_times[0].normalize()
            keys = (local_times - opening).floor(self.duration)
        functions = {"high": "max", "low": "min", "close": "last", "end": "last"}
        return rows.groupby(keys).agg(functions | {"open": "first", "start": "first"})

    def create_feed(self, bars):
        starts, ends = pd.DatetimeIndex(bars["start"]), pd.DatetimeIndex(bars["end"])
        options = {"stamped_at": "close"} if self.label == "close" else {}
        if self.label in ("first date", "last date"):
            labels = bars.index.start_time
            if self.label == "last date":
                is_friday = self.size == "week" and self.times.day_of_week.max() < 5
                labels = bars.index.end_time.normalize() - pd.Timedelta(days=2 * is_friday)
                options = {} if is_friday or self.size == "month" else {"stamped_at": "close"}
        elif "date" in self.label:
            labels = starts.normalize() if self.label == "zoned date" else bars.index
        elif self.label == "close":
            labels = ends - pd.Timedelta(seconds=int(self.size == "day"))  # It keeps its date.
        else:
            labels = starts.tz_convert("UTC") if "UTC" in self.label else starts
        timeframe, compression = {
            "hour": (bt.TimeFrame.Minutes, 60),
            "4 hours": (bt.TimeFrame.Minutes, 240),
            "day": (bt.TimeFrame.Days, 1),
            "week": (bt.TimeFrame.Weeks, 1),
            "month": (bt.TimeFrame.Months, 1),
        }[self.size]
        frame = bars[["open", "high", "low", "close"]].set_axis(labels)
        return price_feed(frame, timeframe=timeframe, compression=compression, **options)


class RandomOrders(bt.Strategy):
    """Places orders of every type, and logs what it sees and the prices that fill them."""

    params = (("seed", 0), ("trades_first_feed", False))

    def __init__(self):
        self.random, self.length = random.Random(self.p.seed), 0
        self.steps, self.fills, self.orders, self.indicators = [], [], [], []
        self.early_values = []
        if not self.p.trades_first_feed:
            self.indicators = [bt.ind.SMA(feed, period=2) for feed in self.datas]
            loss = QuantileLoss(self.data, self.datas[-1], length=1, missing="skip")
            self.indicators.append(loss)
            if self.random.random() < 0.2:
                self.indicators.append(self.data.close - self.datas[-1].close)
            if self.random.random() < 0.3:
                self.add_timer(when=bt.timer.SESSION_START)

    def read_indicators(self, *_):
        self.early_values = [x[ago] for x in self.indicators for ago in (0, -3)]

    notify_timer = read_indicators

    def next(self):
        closes = [feed.close[0] for feed in self.datas]
        values = [x[0] for x in self.indicators] + [feed.close[-1] for feed in self.datas]
        seen = repr((closes, values, self.early_values, self.broker.getvalue(), self.fills[-3:]))
        self.steps.append((pd.Timestamp(bt.num2date(self.datetime[0]), tz="UTC"), closes, seen))
        if not self.p.trades_first_feed:
            self.place_order(self.random.choice(self.datas))
        elif len(self.data) > self.length:
            self.length = len(self.data)
            self.place_order(self.data)

    prenext = next

    def place_order(self, feed):
        choose, close = self.random.choice, feed.close[0]
        options = {"data": feed, "step": len(self.steps)}
        action = choose(["typed", "typed", "typed", "bracket", "target", "close", "cancel"])
        if action == "typed":
            order = choose([self.buy, self.sell])(
                size=1,
                exectype=choose([bt.Order.Market, *range(bt.Order.Historical)]),
                price=close * self.random.uniform(0.995, 1.005),
                plimit=close * self.random.uniform(0.995, 1.005),
                trailpercent=0.002,
                valid=choose([None, bt.Order.DAY, dt.timedelta(days=3)]),
                **options,
            )
            self.orders.append(order)
        elif action == "bracket":
            prices = {"stopprice": 0.997 * close, "limitprice": 1.003 * close}
            self.buy_bracket(size=1, price=close, **prices, **options)
        elif action == "target":
            self.order_target_size(target=choose([-2, 0, 2]), **options)
        elif action == "close":
            self.close(**options)
        elif self.orders:
            self.cancel(self.orders[-1])

    def notify_order(self, order):
        if order.status == order.Completed and order.exectype != order.Historical:
            feed, price = order.data, order.executed.price
            # This price identifies the half hour with which the fill's bar starts, or ends.
            key = price if order.exectype == order.Close else feed.tick_open or feed.open[0]
            self.fills.append((order.info.step, key, len(feed), order.size, price))


class OpenReader(RandomOrders):
    prenext_open = next_open = RandomOrders.read_indicators


def run_mix(seed, symbols, change_time=None, **params):
    generator = random.Random(seed)
    cerebro_class, options = generator.choice(CEREBROS)
    cerebro = cerebro_class(stdstats=False, **options)
    cerebro.broker.setcash(1e6)
    if generator.random() < 0.3:
        cerebro.broker.set_slippage_perc(0.0005)
    tables = [symbol.build_bars(change_time) for symbol in symbols]
    for symbol, bars in zip(symbols, tables, strict=True):
        cerebro.adddata(symbol.create_feed(bars))
    if generator.random() < 0.25 and (size := symbols[0].size) != "month":
        timeframe = {"day": bt.TimeFrame.Weeks, "week": bt.TimeFrame.Months}
        add_clone = generator.choice([cerebro.resampledata, cerebro.replaydata])
        add_clone(cerebro.datas[0], timeframe=timeframe.get(size, bt.TimeFrame.Days))
    cerebro.p.cheat_on_open = reads_at_open = generator.random() < 0.2
    cerebro.addstrategy(OpenReader if reads_at_open else RandomOrders, seed=seed, **params)
    try:
        return cerebro.run()[0], pd.concat(tables, ignore_index=True)
    except BtpinballError as error:
        if "stamped_at" not in str(error):
            raise
        pytest.skip(f"refused with a remedy: {error}")


@pytest.mark.parametrize("seed", SEEDS)
def test_later_prices_change_nothing_earlier_and_no_fill_is_in_the_past(seed):
    generator = random.Random(f"prices {seed}")
    sizes, day_count = generator.choice(MIXES)
    symbols = [Symbol.draw(generator, sizes, day_count) for _ in range(generator.choice([2, 3]))]
    strategy, bars = run_mix(seed, symbols)

    ends = dict(zip(bars["close"], bars["end"], strict=True))
    starts = dict(zip([*bars["open"], *bars["close"]], [*bars["start"]] * 2, strict=True))
    latest_ends = [max(ends[x] for x in closes if x == x) for _, closes, _ in strategy.steps]
    for step, key, *_ in strategy.fills:
        assert starts[key] >= max(latest_ends[:step])

    # The clock shows a label of the finest bars, and a plain date is a day in its market's zone.
    has_dates = any("date" in symbol.label for symbol in symbols)
    label_margin = min(x.duration for x in symbols) + pd.Timedelta(hours=9 * has_dates)
    change_time = generator.choice(symbols[0].times)
    changed, _ = run_mix(seed, symbols, change_time)
    step_count = sum(time + label_margin <= change_time for time, *_ in strategy.steps)
    assert [x[2] for x in changed.steps[:step_count]] == [x[2] for x in strategy.steps[:step_count]]
    assert [len(x) for x in strategy.datas[: len(symbols)]] == [
        len(x.build_bars()) for x in symbols
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_symbol_that_is_never_traded_changes_no_fill(seed):
    generator = random.Random(f"symbols {seed}")
    sizes, day_count = generator.choice(MIXES)
    # A finer symbol can delay a fill: its bar may show a price after the coarse bar's next open.
    traded, *others = sorted(
        (Symbol.draw(generator, sizes, day_count) for _ in range(generator.choice([2, 3]))),
        key=lambda symbol: symbol.duration,
    )
    alone, beside = (
        [fill[1:] for fill in run_mix(seed, x, trades_first_feed=True)[0].fills]
        for x in ([traded], [traded, *others])
    )
    assert beside == alone
