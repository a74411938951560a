"""Time and memory as the input grows tenfold. Linux only."""

import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import backtrader as bt

from btpinball import (
    Coverage,
    LossBands,
    LossRank,
    QuantileForecast,
    QuantileLoss,
    rolling_quantile_loss,
    rolling_rank,
)

MEMORY_LIMIT = 6 * 2**30
LIVE_BAR_COUNT = 1_000_000
COMMANDS = {
    "chart --out c.png": 10_000_000,
    "score --forecast q05=0.05 --by volatility --out c.png": 10_000_000,
    "backtest --out c.png": 1_000_000,
}


def measure_command(command, path):
    """Return the wall time and peak memory of a command, run under the memory limit."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "btpinball", *command.split(), path.name],
        cwd=path.parent,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT)),
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, f"{command} failed"
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def benchmark_commands():
    print(f"\n### Commands under a {MEMORY_LIMIT >> 30} GiB memory limit\n")
    print("| command | bars | a tenth of them | all |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        paths = {count: Path(directory, f"{count}.csv") for count in (10**5, 10**6, 10**7)}
        for count, path in paths.items():
            # In another process, since a child's peak memory starts from its parent's.
            code = f"import commands; commands.write_bars({str(path)!r}, {count})"
            subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)
        for command, count in COMMANDS.items():
            small, large = (measure_command(command, paths[size]) for size in (count // 10, count))
            print(f"| {command} | {count:,} | {small} | {large} |", flush=True)


def compute_prices(bar):
    """Return a bar's open and close from its index alone, so that nothing is stored."""
    return 100 + 5 * math.sin(bar / 977), 100 + 5 * math.sin(bar / 977) + math.sin(bar**1.3)


class SyntheticLiveFeed(bt.DataBase):
    def islive(self):
        return True

    def _load(self):
        if len(self) > LIVE_BAR_COUNT:
            return False
        self.lines.datetime[0] = 730_000 + len(self) / 1_440
        self.lines.open[0], self.lines.close[0] = compute_prices(len(self))
        return True


class MemoryRecorder(bt.Strategy):
    def __init__(self):
        self.loss = QuantileLoss()
        self.rank = LossRank(self.loss)
        LossBands(self.loss)
        Coverage(predicted=QuantileForecast())
        self.memory = []

    def next(self):
        if len(self) % (LIVE_BAR_COUNT // 5) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            self.memory.append(f"{pages * resource.getpagesize() / 2**20:.1f}")
            self.last = self.loss[0], self.rank[0]


def benchmark_live_feed():
    cerebro = bt.Cerebro(stdstats=False, exactbars=1)
    cerebro.adddata(SyntheticLiveFeed())
    cerebro.addstrategy(MemoryRecorder)
    (strategy,) = cerebro.run()
    opens, closes = zip(
        *map(compute_prices, range(LIVE_BAR_COUNT - 300, LIVE_BAR_COUNT + 1)), strict=True
    )
    expected = rolling_quantile_loss(closes, opens)
    assert strategy.last == (expected[-1], rolling_rank(expected)[-1])
    print(
        f"\nA live feed of {LIVE_BAR_COUNT:,} bars with exactbars=1 and five indicators held "
        f"{', '.join(strategy.memory)} MB at each fifth of the way. Its last loss and rank equal "
        "a fresh calculation to the bit."
    )


def main():
    benchmark_commands()
    benchmark_live_feed()


if __name__ == "__main__":
    main()
