"""The forecaster's recursion: a plain reference, the two ways to run it, and irregular data."""

import math
import pickle
from collections import defaultdict
from statistics import fmean, median

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from btpinball import load_sample
from btpinball.scoring.forecaster import Forecaster

NAN, INF = math.nan, math.inf
SECONDS, HIGH, LOW, CLOSE = range(4)  # The columns of an array of bars.
QUANTILES = [0.05, 0.5, 0.95]


def clip(value, bound):
    return min(max(value, -bound), bound)


class ReferenceClock:
    """The slots of docs/forecaster.md, with its correction for daylight saving."""

    def __init__(self):
        self.minutes, self.shift, self.votes, self.usual_open = [], 0, 0, None
        self.is_intraday = False
        self.slots = {"hour": 0, "day": 0, "week": 0}

    def add_time(self, seconds):
        minute = int(seconds // 60)
        self.minutes.append(minute)
        gaps = np.diff(self.minutes[-3:]).tolist()
        if gaps:
            self.is_intraday |= gaps[-1] < 1200
            if gaps[-1] >= 1200 or (len(gaps) == 2 and gaps[1] > max(180, 4 * gaps[0])):
                self.add_open(minute)
        minute -= self.shift
        self.slots = {"hour": minute // 60 % 24, "day": minute % 1440, "week": minute % 10080}

    def add_open(self, minute):
        if not self.votes:
            self.usual_open = minute - self.shift
        for shift in (-60, 0, 60):
            if (minute - shift - self.usual_open + 10) % 1440 <= 20:
                self.shift, self.votes = shift, min(self.votes + 1, 10)
                return
        self.votes -= 1


class ReferenceWidth:
    """The width of docs/forecaster.md. The attributes are its symbols."""

    def __init__(self, returns):
        self.returns, self.clock, self.moved_bars, self.wait = returns, ReferenceClock(), [], 0
        self.g, self.k, self.H, self.j = (defaultdict(float) for _ in range(4))
        self.U = defaultdict(lambda: 1.0)
        self.w, self.D, self.G, self.B = [0.6, 0.2, -0.2], 0.0, 1.0, 0.1
        self.K, self.factor, self.base = 1.0, 1.0, NAN

    def get_unit(self, price):
        return 1.0 if self.returns else max(abs(price), 10 * self.R)

    def add_bar(self, close, size, move):
        self.wait += 1
        is_trading = len(self.moved_bars) >= 20 and self.wait <= 50
        if is_trading and self.clock.is_intraday:
            hour = self.clock.slots["hour"]
            error = (abs(move) > 2.06 * self.base * self.factor) - self.B
            self.j[hour] += 1
            self.B += max(0.002, 1 / (sum(self.j.values()) + 100)) * error
            self.H[hour] = clip(self.H[hour] + max(0.003, 5 / (self.j[hour] + 300)) * error, 1)
        if size:
            self.moved_bars.append((abs(close), size, abs(move)))
            if len(self.moved_bars) == 20:
                self.initialize_averages()
            elif len(self.moved_bars) > 20:
                x, r = size / self.unit / self.K, move / self.unit / self.K
                self.update_slots(x, r)
                self.update_averages(size, x, r)
            if len(self.moved_bars) >= 20:
                self.update_base(close)
            self.wait = 0
        return is_trading

    def initialize_averages(self):
        prices, sizes, moves = zip(*self.moved_bars, strict=True)
        scales = [min(1, 6 * median(sizes) / size) for size in sizes]
        self.R = math.sumprod(sizes, scales) / 20
        unit = self.get_unit(median(prices))
        self.F = self.M = self.S = self.R / unit
        self.A = math.sumprod(moves, scales) / 20 / unit

    def update_slots(self, x, r):
        if not self.clock.minutes:
            return
        tables = [("week", 50, 0.005), ("day", 10, 0.02), ("hour", 3, 0.002)]
        for table, prior, floor in tables if self.clock.is_intraday else tables[:1]:
            slot = table, self.clock.slots[table]
            self.k[slot] += 1
            z = min(x / self.E, 6) - 1
            self.g[slot] += max(floor, 1 / (self.k[slot] + prior)) * (z - 0.05 * self.g[slot])
            if table == "day":
                ratio = min(abs(r) / x * self.S / self.A, 6)
                self.U[slot] += max(0.005, 1 / (self.k[slot] + 60)) * (ratio - self.U[slot])

    def update_averages(self, size, x, r):
        self.R = 0.94 * self.R + 0.06 * min(size, 6 * self.R)
        scale = min(1, 6 * self.M / x)
        x, r, a = x * scale, r * scale, max(0.002, 1 / len(self.moved_bars))
        self.w = [w + 0.03 * (x / self.E - 1) * s for w, s in zip(self.w, self.s, strict=True)]
        self.F, self.M = 0.3 * self.F + 0.7 * x, 0.94 * self.M + 0.06 * x
        self.S, self.A = (1 - a) * self.S + a * x, (1 - a) * self.A + a * abs(r)
        self.D = 0.85 * self.D + 0.15 * r
        if self.wait <= 50:
            self.G = (1 - a) * self.G + a * self.wait

    def update_base(self, close):
        self.s = [(mean - self.M) / (mean + self.M) for mean in (self.F, self.S)]
        self.s.append(self.D / self.M)
        self.E = self.M * math.exp(clip(math.sumprod(self.w, self.s), 1))
        self.unit = self.get_unit(close)
        self.base = self.unit * self.E * self.A / self.S / self.G**0.5

    def add_time(self, seconds):
        self.clock.add_time(seconds)
        slots = self.clock.slots
        self.K = math.exp(clip(sum(self.g[slot] for slot in slots.items()), 3))
        self.factor = self.K * self.U["day", slots["day"]] * math.exp(self.H[slots["hour"]])


def measure_reference_bar(bar, previous):
    """Return the size and the move of a row of high, low and close."""
    if previous is None or bar == previous:
        return 0, 0
    high, low, close = bar
    move = close - previous[-1]
    top = max(price for price in (high, close, previous[-1]) if math.isfinite(price))
    bottom = min(price for price in (low, close, previous[-1]) if math.isfinite(price))
    return top - bottom - 0.3 * abs(move), move


def compute_reference(bars, q, horizon=1, returns=False, is_shortfall=False):
    """Return the forecast made at each bar, before sorting."""
    model, P = ReferenceWidth(returns), defaultdict(lambda: 1.0)
    m, e, i, p, side = 0.7 * math.log(q / (1 - q)), 1.0, 0, min(q, 1 - q), 1 if q > 0.5 else -1
    previous, values, factors, issued, output = None, [], [], [], [NAN]
    for seconds, high, low, close in bars.tolist():
        if not math.isfinite(close):
            output.append(output[-1])
            continue
        size, move = measure_reference_bar((high, low, close), previous)
        if returns:
            size, move = 0.7 * abs(close), close
        previous = high, low, close
        values.append(close)
        factors.append(model.factor)
        is_trading = model.add_bar(close, size, move)
        if len(issued) >= horizon and issued[-horizon][1] > 0:
            forecast, width, day = issued[-horizon]
            P[day] = (P[day] + fmean(x * x for x in factors[-horizon:]) ** 0.5) / 2
            if is_trading:
                actual, rate = sum(values[-horizon:]) if returns else close, 0.0005 / horizon**0.5
                m += rate * (q - (actual < forecast)) / max(q - q * q, 0.001)
                i += 1
                excess = min(max(side * (actual - forecast), 0) / width, 10)
                e += max(rate, 1 / (i + 50 * horizon**0.5 / p)) * (excess / p - e)
        if not math.isnan(seconds):
            model.add_time(seconds)
        day, width = model.clock.slots["day"], model.base * model.factor
        if horizon > 1 and not math.isnan(width):
            reversion = (model.S / model.E) ** ((1 - horizon**-0.5) / 3)
            width = model.base * P[day] * horizon**0.5 * reversion
        forecast = (0 if returns else close) + m * width
        issued.append((forecast, width, day))
        output.append(forecast + side * e * width if is_shortfall else forecast)
    return output[1:]


def generate_walk(bar_count=1200, seed=0, volatility=0.01):
    """Generate bars with no time, whose volatility is periodic."""
    scales = volatility * np.exp(0.5 * np.sin(np.arange(bar_count) / 40))
    trades = np.random.default_rng(seed).normal(size=(bar_count, 16)) * scales[:, None] / 4
    path = 100 * np.exp(trades.cumsum()).reshape(trades.shape)
    return np.column_stack([np.full(bar_count, NAN), path.max(1), path.min(1), path[:, -1]])


def replace_values(bars, index, value):
    bars = bars.copy()
    bars[index] = value
    return bars


def remove_ranges(bars):
    return replace_values(bars, np.s_[:, HIGH:CLOSE], NAN)


def insert_bars(bars, index, bar, bar_count=200):
    return np.insert(bars, [index] * bar_count, bar, axis=0)


def create_flat_bar(price):
    return [NAN, price, price, price]


def set_times(bars, times):
    return replace_values(bars, np.s_[:, SECONDS], times.as_unit("s").asi8[: len(bars)])


def compute_ahead(bars, quantiles=QUANTILES, returns=False, **options):
    lines = Forecaster(quantiles, returns=returns, **options).whole(*np.reshape(bars, (-1, 4)).T)
    return np.column_stack(lines[len(quantiles) :])


def compute_errors(bars, quantiles=QUANTILES):
    """Return each close minus its forecast, from the second bar."""
    return bars[1:, CLOSE:] - compute_ahead(bars, quantiles)[:-1]


def compute_loss(errors):
    return np.mean(errors * (QUANTILES - 1.0 * (errors < 0)), axis=0)


BARS = generate_walk()
GOOG = load_sample("goog").assign(seconds=lambda bars: bars.index.as_unit("s").asi8)
# New York's sessions across both changes of daylight saving time. `asi8` is in UTC.
HOURS = pd.date_range("2021-03-01", "2021-12-01", freq="h", tz="America/New_York")
SESSION_HOURS = HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 10) & (HOURS.hour < 16)]
INTRADAY = set_times(BARS[: len(SESSION_HOURS)], SESSION_HOURS)
CASES = {
    "daily sample": GOOG[["seconds", "high", "low", "close"]].to_numpy(float)[:1200],
    "intraday": INTRADAY,
    "intraday with dropped bars": INTRADAY[np.random.default_rng(0).random(len(INTRADAY)) > 0.3],
    "intraday with missing closes": replace_values(INTRADAY, np.s_[::7, CLOSE], NAN),
    "intraday with missing times": replace_values(INTRADAY, np.s_[::11, SECONDS], NAN),
    "intraday on coarse ticks": np.round(INTRADAY / [1, 2, 2, 2]),
    "before 1970": set_times(BARS, pd.date_range("1969-12-20", periods=1200, freq="20min")),
    "closes only": remove_ranges(BARS),
    "coarse closes": remove_ranges(BARS / 2).round(),
    "flat start": insert_bars(BARS, 0, create_flat_bar(BARS[0, CLOSE])),
    "flat halt": insert_bars(BARS, 300, create_flat_bar(BARS[299, CLOSE])),
    "filled halt": insert_bars(BARS, 300, BARS[299]),
    "infinite prices": replace_values(
        replace_values(BARS, np.s_[::5, HIGH], INF), np.s_[::11, HIGH:], -INF
    ),
    "bad ticks": replace_values(BARS, np.s_[[5, 400, 600], HIGH:], [[1e4], [1e4], [0]]),
    "through zero": BARS - np.median(BARS[:, CLOSE]),
    "negative": -BARS[:, [SECONDS, LOW, HIGH, CLOSE]],
    "alternating sizes": remove_ranges(
        100 + np.tile([0, 3, 3.01, 0.01], 200)[:, None] + [NAN, 0, 0, 0]
    ),
}
RETURNS = replace_values(INTRADAY[1:], np.s_[:, CLOSE], np.diff(np.log(INTRADAY[:, CLOSE])))
RETURNS[::13, CLOSE] = NAN
every_case = pytest.mark.parametrize("bars", CASES.values(), ids=CASES)
any_price = st.floats(99, 101) | st.sampled_from([100.0, 0.0, NAN]) | st.floats()
any_time = st.floats(-1e10, 1e10) | st.just(NAN)
any_bars = st.lists(st.tuples(any_time, any_price, any_price, any_price), max_size=40)


@every_case
@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.slow
def test_every_quantile_matches_the_reference(bars, horizon):
    quantiles = [0.0001, 0.05, 0.95]
    expected = np.sort([compute_reference(bars, q, horizon) for q in quantiles], axis=0).T
    assert_allclose(compute_ahead(bars, quantiles, horizon=horizon), expected, 1e-9, 1e-9)


@every_case
@pytest.mark.parametrize(("quantile", "horizon"), [(0.025, 1), (0.9, 3)])
@pytest.mark.slow
def test_every_shortfall_matches_the_reference(bars, quantile, horizon):
    options = {"horizon": horizon, "is_shortfall": True}
    expected = compute_reference(bars, quantile, **options)
    assert_allclose(compute_ahead(bars, [quantile], **options)[:, 0], expected, 1e-9, 1e-9)


@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.parametrize("is_shortfall", [False, True])
def test_every_forecast_of_returns_matches_the_reference(horizon, is_shortfall):
    options = {"horizon": horizon, "is_shortfall": is_shortfall, "returns": True}
    expected = compute_reference(RETURNS, 0.05, **options)
    assert_allclose(compute_ahead(RETURNS, [0.05], **options)[:, 0], expected, 1e-9)


def assert_step_equals_whole(forecaster, bars):
    expected, rows = np.column_stack(forecaster.whole(*bars.T)), []
    for index, bar in enumerate(bars.tolist()):
        drafts = [[bar[SECONDS] - 7000, *(2 * price for price in bar[HIGH:])], [NAN] * 4]
        for revision, values in enumerate([*drafts[: index % 3], bar]):
            if index % 250 == 10:
                forecaster = pickle.loads(pickle.dumps(forecaster))
            row = forecaster.step(revision == 0, *values)
        rows.append(row)
    assert_array_equal(rows, expected)


@every_case
@pytest.mark.parametrize("horizon", [1, 6])
@pytest.mark.slow
def test_step_equals_whole_despite_revisions_and_pickling(bars, horizon):
    assert_step_equals_whole(Forecaster([0.051, 0.95, 0.05], horizon), bars)


def test_step_equals_whole_for_the_shortfall_of_returns():
    assert_step_equals_whole(Forecaster([0.975], 4, True, is_shortfall=True), RETURNS)


@given(any_bars, any_bars, st.sampled_from([1, 3]))
@pytest.mark.slow
def test_any_floats_give_finite_ordered_forecasts(before, after, horizon):
    bars = [*before, *BARS[:25].tolist(), *after]
    forecaster = Forecaster(QUANTILES, horizon, returns=False)
    forecasts = compute_ahead(bars, horizon=horizon)
    assert_array_equal([forecaster.step(True, *bar)[3:] for bar in bars], forecasts)
    after_warmup = forecasts[len(before) + 24 :]
    assert np.isfinite(after_warmup).all()
    assert (np.diff(after_warmup) >= 0).all()


@pytest.mark.parametrize("bar_count", [0, 1, 21, 22, 30])
@pytest.mark.parametrize("horizon", [1, 5, 40])
@pytest.mark.parametrize(("bars", "returns"), [(BARS, None), (RETURNS[1::13], True)])
def test_the_first_forecast_is_at_the_warmup(bars, returns, horizon, bar_count):
    forecaster = Forecaster([0.05], horizon, returns)
    forecast, _ = forecaster.whole(*bars[:bar_count].T)
    assert_array_equal(np.isfinite(forecast), np.arange(1, bar_count + 1) >= forecaster.warmup)


def test_whole_keeps_no_state_and_step_keeps_a_bounded_one():
    forecaster = Forecaster(QUANTILES, horizon=5)
    initial_state = pickle.dumps(forecaster)
    forecaster.whole(*INTRADAY.T)
    assert pickle.dumps(forecaster) == initial_state
    sizes = []
    for bars in np.array_split(INTRADAY, 2):
        for bar in bars.tolist():
            forecaster.step(True, *bar)
        sizes.append(len(pickle.dumps(forecaster)))
    assert sizes[0] == sizes[1] < 500_000


def test_near_quantiles_never_cross_and_keep_the_order_given():
    quantiles = [0.051, 0.5, 0.05, 0.049, 0.5]
    forecasts = compute_ahead(BARS, quantiles)[20:]
    assert (np.diff(forecasts[:, np.argsort(quantiles, kind="stable")]) >= 0).all()


def test_distant_quantiles_do_not_affect_each_other():
    assert_array_equal(compute_ahead(BARS, [0.05])[:, 0], compute_ahead(BARS)[:, 0])


@pytest.mark.parametrize("scale", [1e-9, 0.37, 1e12])
@pytest.mark.parametrize("case", ["daily sample", "intraday", "coarse closes", "through zero"])
def test_the_scale_of_prices_does_not_matter(case, scale):
    scaled = compute_ahead(CASES[case] * [1, scale, scale, scale], [0.05, 0.95])
    assert_allclose(scaled / scale, compute_ahead(CASES[case], [0.05, 0.95]), atol=1e-8)


@pytest.mark.parametrize(
    "transform",
    [np.copy, remove_ranges, lambda bars: bars - np.nanmedian(bars), lambda bars: bars - 1000],
    ids=["bars", "closes only", "through zero", "negative"],
)
def test_coverage_is_within_a_point(transform):
    quantiles = [0.01, *QUANTILES]
    breaches = compute_errors(transform(generate_walk(6000)), quantiles)[1000:] < 0
    assert_allclose(breaches.mean(axis=0), quantiles, atol=0.01)


def test_tails_beat_the_best_constant_and_the_median_matches_it():
    bars = generate_walk(6000)
    previous_closes = bars[20:-1, CLOSE:]
    returns = bars[21:, CLOSE:] / previous_closes - 1
    constant_loss = compute_loss(returns - np.quantile(returns, QUANTILES))
    ratios = compute_loss(compute_errors(bars)[20:] / previous_closes) / constant_loss
    assert (ratios < [0.95, 1.01, 0.95]).all()


@pytest.mark.parametrize("transform", [np.copy, remove_ranges])
def test_mostly_unchanged_closes_keep_their_coverage(transform):
    bars = transform((generate_walk(6000, volatility=0.002) / 0.7).round())
    assert np.mean(np.diff(bars[:, CLOSE]) == 0) > 0.7
    breaches = compute_errors(bars, [0.01, 0.05, 0.95])[1000:] < 0
    assert_allclose(breaches.mean(axis=0), [0.01, 0.05, 0.95], atol=0.015)


def test_a_flat_start_only_delays_the_forecast():
    assert np.isnan(compute_ahead(np.full((300, 4), 5.0))).all()
    assert_array_equal(compute_ahead(insert_bars(BARS, 0, BARS[0]))[200:], compute_ahead(BARS))


@pytest.mark.parametrize("missing", [NAN, INF, -INF])
@pytest.mark.parametrize("horizon", [1, 5])
def test_a_missing_close_repeats_the_forecast_and_changes_no_state(missing, horizon):
    bars = insert_bars(INTRADAY, 300, [INTRADAY[299, SECONDS] + 60, 2, 0, missing])
    expected = compute_ahead(INTRADAY, horizon=horizon)
    expected = insert_bars(expected, 300, expected[299])
    assert_array_equal(compute_ahead(bars, horizon=horizon), expected)


@pytest.mark.parametrize("bar_count", [10, 200, 5000])
@pytest.mark.parametrize(
    "bar", [create_flat_bar(BARS[599, CLOSE]), BARS[599]], ids=["flat", "forward-filled"]
)
def test_a_halt_adds_little_loss_afterwards(bar, bar_count):
    errors = compute_errors(insert_bars(BARS, 600, bar, bar_count))[599 + bar_count :][:250]
    assert_allclose(compute_loss(errors), compute_loss(compute_errors(BARS)[599:][:250]), 0.02)


@pytest.mark.parametrize("tick", [0, -50, 1e50])
@pytest.mark.parametrize("index", [0, 10, 20, 600])
@pytest.mark.parametrize("columns", [np.s_[HIGH:], HIGH, LOW, CLOSE], ids=str)
@pytest.mark.parametrize(("clean_bars", "max_ratio"), [(BARS, 1.15), (INTRADAY, 1.25)])
def test_one_bad_tick_adds_little_loss_afterwards(clean_bars, max_ratio, columns, index, tick):
    later_rows = np.s_[max(index + 1, 21) :]
    clean_loss, loss = (
        compute_loss(compute_errors(bars)[later_rows][:250])
        for bars in (clean_bars, replace_values(clean_bars, (index, columns), tick))
    )
    assert (loss < max_ratio * clean_loss).all()


def test_crossing_zero_adds_little_loss():
    bars = 100 * np.log(generate_walk(3000))
    bars -= np.nanmedian(bars)
    assert_allclose(*(compute_loss(compute_errors(bars + x)[20:]) for x in (0, 1e4)), rtol=0.03)


def test_the_width_follows_a_hundredfold_rise_in_volatility():
    before = generate_walk(600, volatility=0.0001)
    after = generate_walk(600, seed=1) * before[-1, CLOSE] / 100
    loss = compute_loss(compute_errors(np.vstack([before, after]))[650:])
    assert (loss < 1.15 * compute_loss(compute_errors(after)[50:])).all()
