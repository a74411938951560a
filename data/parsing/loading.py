"""The tables in a file, whose format is known by its first bytes."""

from collections.abc import Callable
from pathlib import Path

from btpinball.core.errors import FileFormatError
from btpinball.core.read_options import Options
from btpinball.core.table import Table
from btpinball.data.parsing.delimited import load_text
from btpinball.data.parsing.files import ZIP_SIGNATURE, read_bytes
lazy from btpinball.data.parsing.parquet import load_parquet
lazy from btpinball.data.parsing.workbook import find_sheets

PARQUET_SIGNATURE = b"PAR1"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def find_tables(path: Path, options: Options) -> dict[str, Callable[[], Table]]:
    """Map each sheet's name to a function that loads it. Other formats have one table, named ""."""
    if is_parquet_file(path):
        return {"": lambda: load_parquet(path)}
    content = read_bytes(path)
    if content.startswith(ZIP_SIGNATURE):
        return find_sheets(content, options)
    if content.startswith(PARQUET_SIGNATURE):
        return {"": lambda: load_parquet(content)}
    if content.startswith(XLS_SIGNATURE):
        raise FileFormatError(
            "the file is an XLS workbook, or has a password: save it as plain XLSX"
        )
    table = load_text(content, options)
    return {"": lambda: table}


def is_parquet_file(path: Path) -> bool:
    """Return whether Arrow can read `path` directly, with no copy of its bytes in memory."""
    if path.suffix != ".parquet":
        return False
    with path.open("rb") as stream:
        return stream.read(4) == PARQUET_SIGNATURE
