import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer

from btpinball.cli.application import app
from btpinball.cli.messages import MessageLog
from btpinball.core.errors import Message, Parameter
from support import generate_bars


def test_version(run_command):
    assert run_command("--version").out == f"btpinball {version('btpinball')}\n"


@pytest.mark.parametrize("command", ["", "chart", "backtest", "sweep", "screen", "score"])
@pytest.mark.slow
def test_help_loads_no_heavy_library(command):
    code = f"import sys, btpinball.cli; btpinball.cli.main({[*command.split(), '--help']}); "
    output = subprocess.check_output(
        [sys.executable, "-c", code + "print(*sys.modules)"], text=True
    )
    assert "Usage" in output
    heavy_libraries = {"backtrader", "matplotlib", "numba", "numpy", "pandas", "scipy"}
    assert not heavy_libraries & set(output.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (Parameter("lag"), "--lag"),
        (Parameter("start"), "--from"),
        (Parameter("symbol", ...), "--symbol"),
        (Parameter("dayfirst", True), "--dayfirst"),
        (Parameter("dayfirst", False), "--monthfirst"),
        (Parameter("adjust", False), "--no-adjust"),
        (Parameter("horizon", 3), "--horizon 3"),
        (Parameter("columns", {"close": ...}), "--column close=NAME"),
        (Parameter("price_columns", []), "--price-columns none"),
        (Parameter("price_columns", ["atr", "vwap"]), "--price-columns atr,vwap"),
        (Parameter("forecasts", {0.05: ...}), "--forecast COLUMN=0.05"),
        (Parameter("forecasts", {0.1: "q1"}), "--forecast q1=0.1"),
        (Parameter("calm", 0.5), "calm=0.5"),
    ],
)
def test_a_parameter_is_shown_as_its_flag(parameter, expected):
    command = typer.main.get_group(app).commands["score"]
    assert MessageLog(command).format_message(Message(t"use {parameter}")) == f"use {expected}"


@pytest.mark.parametrize("error", [TypeError, ValueError])
def test_a_bug_keeps_its_traceback(run_command, monkeypatch, error):
    def raise_error(*_, **__):
        raise error("a bug")

    monkeypatch.setattr("btpinball.cli.chart.analyze_loss", raise_error)
    with pytest.raises(error, match="a bug"):
        run_command("chart")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_a_terminal_shows_progress_and_ctrl_c_ends_cleanly(tmp_path):
    generate_bars(100_000, freq="min").abs().add(1).to_csv(tmp_path / "long.csv")
    controller, terminal = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "btpinball", "backtest", "long.csv"],
        stderr=terminal,
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    output = b""
    while b"Backtesting" not in output:
        output += os.read(controller, 4096)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert b"Traceback" not in os.read(controller, 65536)
    os.close(controller)
    assert os.listdir(tmp_path) == ["long.csv"]
