"""Writing tables as CSV files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from btpinball.core.errors import OutputError, Parameter
from btpinball.reporting.files import check_output_path, write_atomically
from btpinball.reporting.formatting import sanitize_text


def reset_named_index(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the index into columns if it has a name, and drop it otherwise."""
    has_name = any(name is not None for name in table.index.names)
    return table.reset_index(drop=not has_name, allow_duplicates=True)


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, with its index if that has a name. No cell is read as a formula."""
    table = reset_named_index(table)
    escaped_columns = [
        column if column.dtype.kind in "biufMm" else column.astype(object).map(_escape_formula)
        for _, column in table.items()
    ]
    return pd.concat(escaped_columns, axis="columns").to_csv(
        header=[str(_escape_formula(str(name))) for name in table.columns],
        index=False,
        lineterminator="\n",
    )


def write_tables(
    tables: Mapping[Path, pd.DataFrame], inputs: Sequence[Path] = (), *, force: bool = False
) -> None:
    """Write every table to its path or, if any path is refused, none.

    Replacing a file with another header row needs `force`. None of `inputs` is ever replaced.
    """
    tables = {check_output_path(path, inputs): table for path, table in tables.items()}
    for path, table in tables.items():
        if path.exists() and not force and not _has_same_header(path, table):
            raise OutputError(
                t"{path} exists, and its header row differs: choose another path, or pass "
                t"{Parameter('force', True)} to replace it"
            )
    for path, table in tables.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(format_csv(table).encode())


def _has_same_header(path: Path, table: pd.DataFrame) -> bool:
    header = format_csv(table.head(0))
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(len(header)).rstrip("\n") == header.rstrip("\n")


def _escape_formula(cell: object) -> object:
    """Prefix text that a spreadsheet would evaluate as a formula."""
    if not isinstance(cell, str):
        return cell
    text = sanitize_text(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
