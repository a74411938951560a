"""Where a command sends its result: the terminal, JSON, a chart, and CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from btpinball.cli.messages import MessageLog
lazy from btpinball.reporting.charts import FIGURE_SUFFIXES, PAGE_SUFFIXES, write_chart
lazy from btpinball.reporting.csv_output import write_tables
lazy from btpinball.reporting.dispatch import Reportable, build_report
lazy from btpinball.reporting.export import build_export_tables, build_json, print_json
lazy from btpinball.reporting.files import check_export_directory, check_output_path
lazy from btpinball.reporting.model import Report
lazy from btpinball.reporting.terminal import print_message, print_report


@dataclass(kw_only=True)
class Outputs:
    """The output options, which every command has."""

    context: Context
    out: Annotated[
        Path | None, Option(help="Where to write the chart: .html, .png, .svg or .pdf.")
    ] = None
    json: Annotated[bool, Option("--json", help="Print JSON instead of the text.")] = False
    export: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Write the result's tables there as CSV.")
    ] = None
    force: Annotated[
        bool, Option("--force", help="Replace a CSV file whose header row differs.")
    ] = False
    input_paths: Sequence[Path] = field(init=False, default=())

    @property
    def log(self) -> MessageLog:
        return self.context.obj  # type: ignore[no-any-return]

    def check_paths(self, inputs: Sequence[Path]) -> None:
        """Refuse a path that cannot be written, before any work. No output replaces `inputs`."""
        self.input_paths = inputs
        if self.out is not None:
            self.out = check_output_path(self.out, inputs, FIGURE_SUFFIXES + PAGE_SUFFIXES)
        if self.export is not None:
            self.export = check_export_directory(self.export, inputs)

    def write_result(
        self, result: Reportable, sources: Sequence[Path], *, stderr: bool = False
    ) -> Report:
        """Print `result` and write its files. `stderr` keeps the text out of stdout."""
        report, source = build_report(result), ", ".join(path.name for path in sources)
        if source not in report.title:
            report.settings.insert(0, source)
        for warning in report.warnings:  # A result also holds warnings that it did not issue.
            self.log.print_warning(warning)
        report.warnings = list(self.log.warnings.values())
        report.format_parameter = self.log.format_parameter
        if self.json:
            print_json(build_json(result, self.log.format_parameter))
        else:
            print_report(report, stderr=stderr)
        if self.out is not None:
            write_chart(report, self.out)
            print_message(f"Wrote {self.out}", stderr=stderr or self.json)
        # This comes last, since the header rule can refuse a file only once its table exists.
        if self.export is not None:
            self.export.mkdir(parents=True, exist_ok=True)
            tables = {self.export / f"{x}.csv": y for x, y in build_export_tables(result).items()}
            write_tables(tables, self.input_paths, force=self.force)
            print_message(f"Wrote {', '.join(map(str, tables))}", stderr=stderr or self.json)
        return report
