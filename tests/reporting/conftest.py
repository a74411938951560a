"""One small result of each kind. Every name in them is text that a renderer could interpret."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import btpinball
from support import generate_bars, run_strategy

MARKUP = "$$a_$</script><img src=x>&"
BARS = generate_bars(400)
PARAMS = {"history": 20, "trend": 10}
GRID = {"history": [20, 40], "trend": [10, 20, 30]}


def create_loss_analysis():
    analysis = btpinball.analyze_loss(BARS, history=20)
    return replace(analysis, bars=BARS.assign(**{MARKUP: BARS.open}), predicted=MARKUP)


def create_backtest():
    with pytest.warns(btpinball.OrderWarning, match="one unit costs"):
        return btpinball.run_backtest(btpinball.CalmTrend, {MARKUP: BARS}, PARAMS, cash=1_000)


def create_evaluation():
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(size=400)}, BARS.index)
    table = table.assign(low=-1.645, high=1.645, narrow=-0.5, wide=5)
    forecasts = {MARKUP: {0.05: "low", 0.95: "high"}, "skewed": {0.05: "narrow", 0.95: "wide"}}
    table["desk"] = [MARKUP, "other"] * 200
    return btpinball.evaluate_forecasts(table, actual="y", forecasts=forecasts, by="desk")


def create_screen():
    prices = {MARKUP: BARS, "b": generate_bars(400, 1), "c": generate_bars(400, 2)}
    problems = {"old": BARS[:-30], "new": BARS[-9:], "broken": BARS[["volume"]]}
    return btpinball.screen_symbols(prices | problems)


FACTORIES = {
    "chart": create_loss_analysis,
    "strategy": lambda: run_strategy(
        btpinball.CalmTrend, btpinball.price_feed(BARS, name=MARKUP), **PARAMS
    ),
    "backtest": create_backtest,
    "sweep": lambda: btpinball.run_sweep(btpinball.CalmTrend, {MARKUP: BARS}, GRID, n_jobs=1),
    "walk_forward": lambda: btpinball.run_walk_forward(
        btpinball.CalmTrend,
        {MARKUP: BARS},
        GRID,
        params={"calm": 0.6},
        train_bars=150,
        test_bars=100,
        n_jobs=1,
    ),
    "score": create_evaluation,
    "screen": create_screen,
}


@pytest.fixture(scope="session")
def get_result():
    return cache(lambda kind: FACTORIES[kind]())


@pytest.fixture(params=FACTORIES)
def kind(request):
    return request.param


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def million_bar_analysis():
    """A flat price, with one spike up to 130 and one down to 80."""
    close = 100 + np.random.default_rng(0).normal(0, 0.01, 1_000_000)
    close[[123_457, 765_432]] = 130, 80
    bars = pd.DataFrame(
        {"open": 100.0, "high": np.maximum(close, 100), "low": np.minimum(close, 100)},
        pd.date_range("2020", periods=len(close), freq="min"),
    )
    return btpinball.analyze_loss(bars.assign(close=close), adjust=False)
