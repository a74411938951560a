import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from btpinball import CalmTrend, load_sample, run_sweep, run_walk_forward

GRID = {"length": [7, 14], "calm": [0.3, 0.5]}
SWEEP = "sweep ibm --to 2003 --param length=7,14 --param calm=0.3,0.5 --jobs 1"
STRATEGY_CODE = """
import os, pathlib, time
import backtrader as bt
from sizes import get_lot_size

class Mine(bt.Strategy):
    params = (("lots", 1), ("seconds", 0))

    def nextstart(self):
        print("started")
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(self.p.seconds)
        if self.p.lots == 2:
            raise OSError("no model file")
        self.buy(size=get_lot_size() * self.p.lots)
"""
TIMEOUT_SECONDS = 120


@pytest.fixture
def start_sweep(tmp_path):
    """Start a sweep of a user's class, whose file imports a module beside it, on two workers."""
    (tmp_path / "code").mkdir()
    (tmp_path / "code/mine.py").write_text(STRATEGY_CODE)
    (tmp_path / "code/sizes.py").write_text(
        "from functools import cache\n@cache\ndef get_lot_size(): return 10\n"
    )
    line = "-m btpinball sweep --to 2004 --strategy code/mine.py:Mine --jobs 2"
    return lambda arguments: subprocess.Popen(
        [sys.executable, *line.split(), *arguments.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=tmp_path,
        start_new_session=True,
    )


@pytest.mark.slow
def test_text_has_the_best_point_first_and_calls_it_in_sample(run_command):
    table = run_sweep(CalmTrend, load_sample("ibm"), GRID, end="2003", n_jobs=1)
    output = run_command(f"{SWEEP} --objective total_return").out
    rows = [x.split() for x in output.splitlines() if x.split()[:1] in (["7"], ["14"])]
    assert [row[:3] for row in rows] == [
        [str(row.length), str(row.calm), f"{row.total_return:+.1%}"]
        for row in table.sort_values("total_return", ascending=False).itertuples()
    ]
    assert all(phrase in output for phrase in ["in sample", "--train-bars"])
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_json_export_and_page_have_every_point(run_command):
    table = run_sweep(CalmTrend, load_sample("ibm"), GRID, end="2003", n_jobs=1)
    report = json.loads(run_command(f"{SWEEP} --json --export . --out sweep.html").out)
    assert [point["final_value"] for point in report["points"]] == table["final_value"].tolist()
    assert report["best"] == report["points"][table["sharpe_ratio"].idxmax()]
    assert report["in_sample"] is True
    assert pd.read_csv("sweep.csv")["final_value"].tolist() == pytest.approx(table["final_value"])
    assert "Sweep of CalmTrend" in Path("sweep.html").read_text()


@pytest.mark.slow
def test_walk_forward_reports_folds_and_the_joined_result(run_command):
    windows = {"train_bars": 300, "test_bars": 200}
    expected = run_walk_forward(
        CalmTrend, load_sample("ibm"), GRID, **windows, end="2003", n_jobs=1
    )
    line = f"{SWEEP} --train-bars 300 --test-bars 200"
    result = run_command(f"{line} --export . --out folds.svg")
    for label, total_return in expected.comparison["total_return"].items():
        assert result.get_row(label)[0] == f"{total_return:+.1%}"
    for fold in expected.folds.itertuples():
        assert {f"{fold.test_start:%F}", str(fold.length)} <= set(result.get_row(str(fold.Index)))
    assert pd.read_csv("folds.csv")["calm"].tolist() == expected.folds["calm"].tolist()
    assert "<svg" in Path("folds.svg").read_text()
    report = json.loads(run_command(f"{line} --json").out)
    assert [x["final_value"] for x in report["folds"]] == expected.folds["final_value"].tolist()


def test_failing_point_is_printed_and_the_rest_are_kept(run_command):
    result = run_command("sweep --to 2006 --param calm=0.5,2 --jobs 1")
    assert all(phrase in result.err for phrase in ["calm=2", "ParameterError: calm must be"])
    assert result.get_row("0.5")


@pytest.mark.slow
def test_workers_run_a_users_file_and_its_failure_shows_its_traceback(start_sweep):
    process = start_sweep("--param lots=1,2,3 --json")
    output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    first, failed, last = json.loads(output)["points"]
    assert last["total_return"] == pytest.approx(3 * first["total_return"]) != 0
    assert failed["error"] == "OSError: no model file"
    assert 'mine.py", line 14, in nextstart' in errors
    assert process.returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.slow
def test_interrupt_stops_the_workers(start_sweep, tmp_path):
    process = start_sweep("--param seconds=100,101,102,103")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while len(paths := list(tmp_path.glob("*.pid"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, len(paths)) == (130, 2)
    assert "Traceback" not in errors
    for path in paths:
        with pytest.raises(ProcessLookupError):
            os.kill(int(path.stem), 0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "--param"),
        ("--param lenght=1,2", "Did you mean length="),
        ("--param length=7,x", "length must be a number, got 'x'"),
        ("--param length=0,-1 --jobs 1", "positive whole number"),
        ("--param length=7 --train-bars 100", "both --train-bars and --test-bars"),
        ("--param length=7 --train-bars 9000 --test-bars 9 --jobs 1", "--train-bars is 9,000"),
        ("--param length=7 --objective luck", "--objective must be one of"),
        ("--param length=7 --jobs 0", "--jobs must be"),
    ],
)
def test_invalid_option_is_one_line(run_failing_command, options, expected):
    assert expected in run_failing_command(f"sweep {options}")


def test_a_comma_inside_a_tuple_or_a_list_separates_no_values(run_command):
    source = "import backtrader as bt\nclass Mine(bt.Strategy): params = {'pair': None}"
    Path("pairs.py").write_text(source)
    line = "sweep ibm --to 2001 --strategy pairs.py --param pair=(1,2),[3,4],5 --jobs 1 --json"
    points = json.loads(run_command(line).out)["points"]
    assert [point["pair"] for point in points] == [[1, 2], [3, 4], 5]
