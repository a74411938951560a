"""Strategy classes that a worker cannot import must give the serial results there."""

import importlib.util
import subprocess
import sys

import pytest

from btpinball.engine.strategy_serialization import dumps, loads

DEFINITIONS = """
import backtrader as bt
import btpinball

def scale(value):
    return 3 * value

class Scaled(bt.Indicator):
    lines = ("scaled",)
    params = (("offset", 7),)
    plotinfo = {"subplot": False}
    plotlines = {"scaled": {"ls": "--"}}

    def __init__(self):
        self.lines.scaled = scale(self.data.close) + self.p.offset

class Base(btpinball.CalmTrend):
    params = (("trend", 11), ("extra", 1))

class Custom(Base):
    params = (("history", 22),)

    def __init__(self):
        super().__init__()
        self.scaled = Scaled()

def run(strategy):
    cerebro = btpinball.Cerebro(stdstats=False)
    cerebro.adddata(btpinball.price_feed(btpinball.load_sample("ibm")[:150]))
    cerebro.addstrategy(strategy)
    [finished] = cerebro.run()
    return repr((finished.p._getkwargs(), finished.scaled.scaled[0], cerebro.broker.getvalue()))
"""
WORKER = """
import sys
from btpinball.engine.strategy_serialization import loads
for line in sys.stdin:
    strategy, run = loads(bytes.fromhex(line))
    print(run(strategy))
"""


@pytest.mark.parametrize("source", ["notebook", "path"])
@pytest.mark.slow
def test_a_worker_runs_each_redefinition_as_the_caller_does(source, tmp_path, monkeypatch):
    payloads, expected = [], []
    for index, text in enumerate(
        [DEFINITIONS, DEFINITIONS.replace("11", "5").replace("3 *", "4 *")]
    ):
        if source == "notebook":
            namespace = {"__name__": "__main__"}
            exec(text, namespace)
        else:
            (path := tmp_path / f"version{index}.py").write_text(text)
            spec = importlib.util.spec_from_file_location("user_strategy", path)
            module = importlib.util.module_from_spec(spec)
            monkeypatch.setitem(sys.modules, "user_strategy", module)
            spec.loader.exec_module(module)
            namespace = vars(module)
        expected.append(namespace["run"](namespace["Custom"]))
        payloads.append(dumps((namespace["Custom"], namespace["run"])).hex())
    command = [sys.executable, "-c", WORKER]
    output = subprocess.check_output(command, input="\n".join(payloads), text=True, timeout=200)
    assert output.splitlines() == expected
    assert expected[0] != expected[1]


def test_a_module_that_cannot_be_copied_is_sent_by_name(tmp_path, monkeypatch):
    (tmp_path / "locked_settings.py").write_text("import threading\nlock = threading.Lock()")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("locked_settings")
    assert loads(dumps(module)) is module
