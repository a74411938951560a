"""The commands, each in a new process, beside the time to start Python and read the file."""

import subprocess
import sys
import tempfile
from functools import partial
from math import inf
from pathlib import Path

from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

READ_FILE = "import pandas; pandas.read_csv('bars.csv', index_col=0, parse_dates=True)"
SCORE_BUILT_IN = "score --forecast built-in=0.05 --forecast built-in=0.95"
COMMANDS = ["chart --out c.png", "chart --out c.html", "score", "backtest --out c.png"]
# The most time that a command may take, as a multiple of reading the file.
TARGETS = {
    ("backtest --out c.png", 1_000_000): 15,
    ("score", 10_000_000): 3,
    (SCORE_BUILT_IN, 10_000_000): 3,
}
CASES = {
    2_000: COMMANDS,
    1_000_000: COMMANDS,
    10_000_000: ["score", SCORE_BUILT_IN],
}


def run_python(*arguments, directory):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, cwd=directory)


def write_bars(path, bar_count):
    from pyarrow import Table, csv  # ten times as fast as DataFrame.to_csv

    bars = generate_random_bars(bar_count)
    bars = bars.assign(q05=(bars["close"].shift() - 0.06).round(2))
    table = Table.from_pandas(bars.set_axis(bars.index.as_unit("s")).reset_index())
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def main():
    print_heading("Commands")
    with tempfile.TemporaryDirectory() as directory:
        run = partial(run_python, directory=directory)
        jobs = {
            "ours": partial(run, "-m", "btpinball", "--help"),
            "importing pandas and backtrader": partial(run, "-c", "import pandas, backtrader"),
        }
        print_comparison("--help", measure_best_times(jobs), within=0.3)
        for bar_count, commands in CASES.items():
            write_bars(Path(directory, "bars.csv"), bar_count)
            for command in commands:
                jobs = {
                    "ours": partial(run, "-m", "btpinball", *command.split(), "bars.csv"),
                    "importing pandas and read_csv": partial(run, "-c", READ_FILE),
                }
                times = measure_best_times(jobs, 2 if bar_count <= 1_000_000 else 1)
                target = TARGETS.get((command, bar_count), inf)
                print_comparison(f"{command}, {bar_count:,} bars", times, within=target)


if __name__ == "__main__":
    main()
