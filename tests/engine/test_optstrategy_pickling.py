"""`optstrategy` in worker processes that do not fork."""

import copy
import itertools
import os
import pickle
import subprocess
import sys

import backtrader as bt
import pytest

from btpinball import CalmTrend, Cerebro, price_feed
from btpinball.engine.recording import get_equity, get_orders
from support import generate_bars, run_optimization


class UserCerebro(bt.Cerebro):
    params = (("label", "sweep"),)


def create_cerebro(cerebro_class, **options):
    cerebro = cerebro_class(**options)
    cerebro.adddata(price_feed(generate_bars(200)))
    cerebro.optstrategy(CalmTrend, calm=[0.3, 0.6, 0.9], history=20, trend=10)
    cerebro.addanalyzer(bt.analyzers.Returns)
    # Its child analyzer keeps the strategy, so that each result holds the cerebro.
    cerebro.addanalyzer(bt.analyzers.SharpeRatio)
    return cerebro


def list_returns(runs):
    return [(run.p.calm, run.analyzers.returns.get_analysis()["rtot"]) for (run,) in runs]


@pytest.mark.parametrize(
    ("cerebro_class", "method", "options"),
    [
        (bt.Cerebro, "forkserver", {"writer": True}),
        (bt.Cerebro, "spawn", {"optreturn": False}),
        (UserCerebro, "forkserver", {"optdatas": False}),
        (Cerebro, "forkserver", {"optreturn": False, "stdstats": False}),
    ],
)
@pytest.mark.slow
def test_workers_give_the_serial_results(cerebro_class, method, options, monkeypatch):
    expected = create_cerebro(bt.Cerebro, optreturn=False).run(maxcpus=1)
    runs = run_optimization(create_cerebro(cerebro_class, **options), method, monkeypatch)
    assert list_returns(runs) == list_returns(expected)
    assert len({total_return for _, total_return in list_returns(runs)}) == 3
    if "optreturn" in options:
        for (run,), (expected_run,) in zip(runs, expected, strict=True):
            assert get_equity(run).equals(get_equity(expected_run))
            assert get_orders(run).equals(get_orders(expected_run))


SCRIPT = """
import {}, {}, multiprocessing, backtrader as bt

class Stake(bt.Strategy):
    params = (("size", 1), ("factor", 2))
    def nextstart(self):
        self.buy(size=self.p.size * self.p.factor)

if __name__ == "__main__":
    multiprocessing.set_start_method("{}")
    cerebro = bt.Cerebro(maxcpus=2, optreturn=False, stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=btpinball.load_sample("ibm")[:9]))
    cerebro.optstrategy(Stake, size=[1, 3])
    print([run.position.size for (run,) in cerebro.run()])
"""


@pytest.mark.parametrize(
    "fields", [("btpinball", "backtrader", "spawn"), ("backtrader", "btpinball", "forkserver")]
)
@pytest.mark.slow
def test_a_script_runs_with_either_import_order(fields, tmp_path):
    (path := tmp_path / "sweep.py").write_text(SCRIPT.format(*fields))
    output = subprocess.check_output([sys.executable, os.fspath(path)], text=True, timeout=200)
    assert output == "[2, 6]\n"


def test_a_copy_of_a_cerebro_keeps_its_grid():
    cerebro = create_cerebro(bt.Cerebro, maxcpus=1)
    duplicate = copy.deepcopy(cerebro)
    assert list_returns(duplicate.run()) == list_returns(cerebro.run()) != []


@pytest.mark.parametrize("inputs", [("ab", "cd"), ([int], "ab", "cd"), ()])
def test_other_products_still_fail_to_pickle(inputs):
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(itertools.product(*inputs))


def test_a_counter_keeps_its_position():
    counter = itertools.count(5, 0.5)
    next(counter)
    duplicate = pickle.loads(pickle.dumps(counter))
    assert [next(duplicate), next(duplicate), next(counter)] == [5.5, 6, 5.5]
