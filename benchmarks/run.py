"""Run every benchmark, or those named, and print their tables as Markdown."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = [
    "indicators",
    "engine",
    "backtesting_runs",
    "arrays",
    "evaluation",
    "reading",
    "commands",
    "scalability",
    "forecasting",
]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"there is no benchmark {unknown.pop()!r}: choose from {', '.join(BENCHMARKS)}")
    for name in sys.argv[1:] or BENCHMARKS:
        # A process each, so that one's memory and threads do not slow the next.
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
