import gc
import json
import os
import subprocess
import sys
import threading
import weakref
from importlib import import_module
from itertools import product

import backtrader as bt
import joblib
import nbformat
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from nbclient import NotebookClient

from btpinball import run_backtest, run_sweep, run_walk_forward
from btpinball.analysis.grid import find_best_point, rank_points
from btpinball.core.errors import BtpinballError, ParameterError
from support import generate_bars

BARS = generate_bars(200)
GRID = {"period": [5, 30, 10], "size": [100, 200]}
JOB_COUNTS = [1, pytest.param(2, marks=pytest.mark.slow)]

# The subclass overrides a default, which plain joblib loses on the way to a worker.
USER_CODE = """
import backtrader as bt
import btpinball

class Gap(bt.Indicator):
    lines = ("gap",)
    params = (("period", 5),)

    def __init__(self):
        self.lines.gap = self.data.close - bt.ind.SMA(period=self.p.period)

class Mine(btpinball.CalmTrend):
    params = (("trend", 20), ("history", 30), ("fractional", True))

    def __init__(self):
        super().__init__()
        self.gap = Gap()

    def next(self):
        if self.gap[0] > 0:
            super().next()

def setup(cerebro):
    cerebro.broker.set_slippage_perc(0.001)

bars = btpinball.load_sample()[:300]
grid = {"length": [5, 9]}
serial, parallel = (btpinball.run_sweep(Mine, bars, grid, setup=setup, n_jobs=n) for n in (1, 2))
print(serial.equals(parallel), serial["trade_count"].gt(0).all())
"""


class Crossover(bt.Strategy):
    params = (("period", 10), ("size", 100))

    def __init__(self):
        self.average = bt.ind.SMA(period=self.p.period)

    def next(self):
        self.order_target_size(target=self.p.size if self.data.close[0] > self.average[0] else 0)


class ReportProcess(bt.Strategy):
    """Fails at each point but 0, with the process and a number that identifies the bars."""

    params = (("index", 0),)

    def stop(self):
        feed_id = vars(self.data.p.timing).setdefault("first_index", self.p.index)
        if self.p.index:
            raise RuntimeError(f"{os.getpid()} {feed_id}")


def get_feed_ids_by_process(table):
    fields = table["error"].dropna().str.split(expand=True)
    return fields.groupby(fields[1].astype(int))[2].unique()


@pytest.mark.parametrize("n_jobs", JOB_COUNTS)
def test_each_point_equals_a_backtest_over_the_same_bars(n_jobs):
    calls = []
    table = run_sweep(Crossover, BARS, GRID, n_jobs=n_jobs, progress=lambda *x: calls.append(x))
    assert table[list(GRID)].to_numpy().tolist() == [list(x) for x in product(*GRID.values())]
    assert pd.Timestamp(table.attrs["start"]) == BARS.index[29]
    for index, point in table[list(GRID)].to_dict("index").items():
        expected = run_backtest(Crossover, BARS, point, start=BARS.index[29]).metrics
        assert table.loc[index, expected.index].astype(float).equals(expected)
    assert calls == [(count, 6) for count in range(1, 7)]


@pytest.mark.parametrize("n_jobs", JOB_COUNTS)
def test_failing_point_is_reported_in_its_row(n_jobs):
    grid = {"period": [500, 10], "size": ["many", 100]}
    table = run_sweep(Crossover, BARS, grid, n_jobs=n_jobs)
    assert table["error"].str.split(":").str[0][:3].tolist() == ["DataError"] * 2 + ["TypeError"]
    assert table["final_value"][:3].isna().all()
    assert table["final_value"][3] == run_backtest(Crossover, BARS).metrics["final_value"]
    assert rank_points(table, "sharpe_ratio").index.tolist() == [3]


@pytest.mark.parametrize("failing_method", ["start", "next", None])
def test_a_point_leaves_no_state_on_the_feed(failing_method):
    class Stateful(bt.Strategy):
        params = (("size", 1),)

        def __init__(self):
            self.is_rising = self.data.close > self.data.open

        def check_size(self, method):
            assert self.p.size > 1 or method != failing_method

        def start(self):
            self.check_size("start")

        def next(self):
            self.check_size("next")
            if self.is_rising[0] and not hasattr(self.data, "order"):
                self.data.order = self.buy(size=self.p.size)

    table = run_sweep(Stateful, BARS, {"size": [1, 2]}, n_jobs=1)
    assert table["error"].notna().tolist() == [failing_method is not None, False]
    expected = run_backtest(Stateful, BARS, {"size": 2}).metrics["final_value"]
    assert table["final_value"][1] == expected != 100_000


@pytest.mark.slow
def test_exception_is_raised_if_every_point_fails():
    with pytest.raises(RuntimeError):
        run_sweep(ReportProcess, BARS, {"index": [1, 2]}, n_jobs=2)


@pytest.mark.slow
def test_each_worker_loads_the_feed_once():
    table = run_sweep(ReportProcess, BARS, {"index": range(40)}, n_jobs=2)
    feed_ids = get_feed_ids_by_process(table)
    assert os.getpid() not in feed_ids
    assert feed_ids.map(len).eq(1).all()


def test_finished_runs_are_freed():
    instances, live_counts = weakref.WeakSet(), []

    class Track(Crossover):
        def start(self):
            instances.add(self)
            live_counts.append(len(instances))

    run_sweep(Track, BARS, {"size": range(1, 21)}, n_jobs=1)
    assert max(live_counts) <= 2
    assert not gc.get_freeze_count()


@pytest.mark.slow
def test_class_from_a_script_gives_the_serial_result(tmp_path):
    (script := tmp_path / "script.py").write_text(USER_CODE)
    process = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert process.stdout == "True True\n", process.stderr


@pytest.mark.slow
def test_workers_see_the_current_state_of_an_imported_module(tmp_path, monkeypatch):
    source = (
        "import functools\nsize = scale = 1\n"
        "@functools.cache\ndef count_down(n): return n and 1 + count_down(n - 1)\n"
        "def get_size(): return size * count_down(scale)\n"
    )
    (tmp_path / "sweep_settings.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    settings = import_module("sweep_settings")

    class Configured(Crossover):
        def nextstart(self):
            settings.scale = self.p.size
            self.buy(size=settings.get_size())

    for settings.size in (1, 50):
        serial, parallel = (run_sweep(Configured, BARS, {"size": [1, 2]}, n_jobs=n) for n in (1, 2))
        assert parallel.equals(serial)
        assert serial["final_value"].is_unique


@pytest.mark.slow
def test_class_from_a_notebook_gives_the_serial_result(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(USER_CODE)])
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[0].outputs[-1].text == "True True\n"


@pytest.mark.slow
def test_dask_cluster_gives_the_serial_result():
    with (
        LocalCluster(
            host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        table = run_sweep(Crossover, BARS, GRID)
        feed_ids = get_feed_ids_by_process(run_sweep(ReportProcess, BARS, {"index": range(12)}))
        assert set(feed_ids.index) <= set(client.run(os.getpid).values())
    assert table.equals(run_sweep(Crossover, BARS, GRID, n_jobs=1))
    assert feed_ids.map(len).eq(1).all()


def test_grid_takes_scalars_none_and_names_of_metrics():
    class Exposed(Crossover):
        params = (("exposure", 1),)

    table = run_sweep(Exposed, BARS, {"period": np.int64(5), "exposure": [3, None]}, n_jobs=1)
    assert table[["period", "param_exposure"]].to_numpy().tolist() == [[5, 3], [5, None]]
    assert table["exposure"].between(0, 1).all()


def test_prefixed_column_does_not_replace_another_parameter():
    class Exposed(Crossover):
        params = (("exposure", 1), ("param_exposure", 1))

    table = run_sweep(Exposed, BARS, {"exposure": 2, "param_exposure": 3}, n_jobs=1)
    assert table[["param_param_exposure", "param_exposure"]].to_numpy().tolist() == [[2, 3]]


def test_list_of_points_with_fixed_parameters_and_a_function_objective():
    table = run_sweep(
        Crossover,
        BARS,
        [{"period": 5}, {}],
        params={"size": 30},
        objective=lambda metrics: -metrics["costs"],
        benchmark=generate_bars(200, seed=1),
        n_jobs=1,
    )
    expected = run_sweep(Crossover, BARS, {"period": [5, 10], "size": 30}, n_jobs=1)
    assert table.drop(columns="objective").equals(expected.drop(columns="size"))
    assert table["objective"].equals(-table["costs"])
    assert "period=10 ranks first by the objective" in table.attrs["summary"]
    assert list(table.attrs["baselines"]) == ["benchmark", "buy and hold"]
    assert json.loads(json.dumps(table.attrs))["params"] == {"size": 30}


def test_large_integer_keeps_its_precision():
    class Seeded(Crossover):
        params = (("seed", 0),)

    seeds = [2**60 + 1, 0.5]
    assert run_sweep(Seeded, BARS, {"seed": seeds}, n_jobs=1)["seed"].tolist() == seeds


@pytest.mark.filterwarnings("ignore:Early never traded")
def test_point_that_trades_before_a_listing_is_scored_as_its_backtest():
    class Early(Crossover):
        prenext = Crossover.next

    prices = {"old": BARS, "new": generate_bars(200, seed=1)[150:]}
    table = run_sweep(Early, prices, {"size": [0, 100]}, n_jobs=1)
    expected = run_backtest(Early, prices)
    assert pd.Timestamp(table.attrs["start"]) == expected.equity.index[0] == BARS.index[9]
    assert table.loc[1, expected.metrics.index].astype(float).equals(expected.metrics)
    held = expected.comparison.at["buy and hold", "final_value"]
    assert table.attrs["baselines"]["buy and hold"]["final_value"] == held


def test_resampling_in_setup_gives_the_backtests_result():
    class Weekly(Crossover):
        def __init__(self):
            self.average = bt.ind.SMA(self.data1, period=self.p.period)

    def setup(cerebro):
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)

    table = run_sweep(Weekly, BARS, {"period": [2, 4]}, setup=setup, n_jobs=1)
    expected = run_backtest(Weekly, BARS, {"period": 4}, setup=setup).metrics
    assert table.loc[1, expected.index].astype(float).equals(expected)


@pytest.mark.filterwarnings("ignore:Stop stopped the run")
def test_point_that_stops_its_run_equals_its_backtest_and_is_not_tested():
    class Stop(Crossover):
        def next(self):
            super().next()
            if len(self) == self.p.size:
                self.cerebro.runstop()

    table = run_sweep(Stop, BARS, {"size": [150, 500]}, n_jobs=1)
    expected = run_backtest(Stop, BARS, {"size": 150}).metrics
    assert table.loc[0, expected.index].astype(float).equals(expected)
    assert table["selection_p"].isna().tolist() == [True, False]
    with pytest.raises(ParameterError, match="calls runstop"):
        run_walk_forward(Stop, BARS, {"size": 150}, train_bars=50, test_bars=50, n_jobs=1)


class Exit(Crossover):
    def nextstart(self):
        if self.p.size == 1:
            sys.exit("\x1b[31mstop")
        if self.p.size == 2:
            os._exit(1)


def test_exit_in_one_point_is_its_error_as_plain_text():
    table = run_sweep(Exit, BARS, {"size": [1, 100]}, n_jobs=1)
    assert table["error"].fillna("").tolist() == [r"SystemExit: \x1b[31mstop", ""]
    assert "\x1b" not in table.attrs["traceback"]
    assert "1 of 2 points failed. The first is size=1" in table.attrs["warnings"][0]
    with pytest.raises(BtpinballError, match="1 of 1 points failed.*SystemExit"):
        run_sweep(Exit, BARS, {"size": [1]}, n_jobs=1)


@pytest.mark.slow
def test_dead_worker_loses_only_its_point():
    table = run_sweep(Exit, BARS, {"size": [10, 20, 2, 30, 40]}, n_jobs=2)
    assert "worker process died" in table["error"][2]
    expected = run_sweep(Exit, BARS, {"size": [10, 20, 30, 40]}, n_jobs=1)
    assert table["final_value"].dropna().tolist() == expected["final_value"].tolist()


@pytest.mark.parametrize(
    ("objective", "expected"), [("sharpe_ratio", [1, 2, 0, 3]), ("max_drawdown", [2, 1, 3, 0])]
)
def test_insolvent_and_idle_points_are_never_the_best(objective, expected):
    columns = {"sharpe_ratio": [9, 2, 1, np.nan], "max_drawdown": [1, 0.3, 0.2, 0]}
    table = pd.DataFrame(columns).assign(
        insolvent=[1, 0, 0, 0], trade_count=[1, 1, 1, 0], total_return=0, error=None
    )
    assert rank_points(table, objective).index.tolist() == expected
    assert find_best_point(table, objective) == expected[0]
    assert find_best_point(table.loc[[0, 3]], objective) is None


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"grid": {}}, "grid is empty"),
        ({"grid": {"period": []}}, "no value for period"),
        ({"grid": {"perod": [1]}}, "Did you mean period="),
        ({"grid": {"period": range(2_000), "size": range(2_000)}}, "limit is 1,000,000"),
        ({"grid": {"size": threading.Lock()}, "n_jobs": 2}, "cannot send.*n_jobs=1"),
        ({"params": {"size": 1}}, "size is in both grid and params"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"objective": "luck"}, "objective must be one of"),
    ],
)
def test_invalid_argument_is_named(arguments, pattern):
    with pytest.raises(ParameterError, match=pattern):
        run_sweep(Crossover, BARS, **{"grid": GRID} | arguments)
