"""Where `backtest`, `sweep` and `screen` send a result."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from btpinball.analysis.simulation import Progress
from btpinball.reporting.chart_output import check_chart_path, write_chart
from btpinball.reporting.data_export import check_export_directory, export_tables, print_json
from btpinball.reporting.terminal import print_message, show_progress
lazy from btpinball.reporting.builders.dispatch import Reportable

PROGRESS_STEP_COUNT = 1_000


@dataclass(frozen=True)
class Outputs:
    """The values of `--json`, `--export`, `--out` and `--force`."""

    json: bool
    export_directory: Path | None
    chart_path: Path | None
    force: bool

    def check_paths(self, table_names: Iterable[str], inputs: Sequence[Path]) -> None:
        """Refuse a path that cannot be written, before any work."""
        if self.chart_path is not None:
            check_chart_path(self.chart_path, inputs)
        if self.export_directory is not None:
            directory, force = self.export_directory, self.force
            check_export_directory(directory, table_names, inputs=inputs, force=force)

    def write_result[Result: Reportable](
        self,
        result: Result,
        print_text: Callable[[Result], None],
        build_json: Callable[[Result], object],
        build_tables: Callable[[Result], Mapping[str, pd.DataFrame]],
    ) -> None:
        if self.json:
            print_json(build_json(result))
        else:
            print_text(result)
        if self.export_directory is not None:
            paths = export_tables(build_tables(result), self.export_directory, force=self.force)
            print_message(f"Wrote {', '.join(map(str, paths))}", stderr=self.json)
        if self.chart_path is not None:
            write_chart(result, self.chart_path)
            print_message(f"Wrote {self.chart_path}", stderr=self.json)


@contextmanager
def track_progress(task: str) -> Iterator[Progress]:
    """Show a progress bar for work whose total only its callback is told."""
    with show_progress(task, PROGRESS_STEP_COUNT) as set_done_count:
        yield lambda done_count, total: set_done_count(PROGRESS_STEP_COUNT * done_count // total)
