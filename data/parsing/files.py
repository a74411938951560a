"""The bytes of a local file, decompressed within the limits on size."""

import io
import lzma
import os
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO
lazy import bz2
lazy import gzip
lazy from compression import zstd

from btpinball.core.errors import FileFormatError

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 20_000
# Price files compress by a factor of 3 to 30. Small files may exceed the ratio.
MAX_COMPRESSION_RATIO = 100
MIN_EXPANSION_LIMIT = 16 * 2**20
ZIP_SIGNATURE = b"PK\x03\x04"
SUFFIXES = re.compile(r"(?i)(?<=.)(?:\.(?:csv|tsv|txt|prn|xls[xm]|parquet|pq|gz|bz2|xz|zst|zip))+$")
# zipfile raises RuntimeError for a password and for an unknown compression method.
DECOMPRESSION_ERRORS = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


def list_files(directory: Path) -> list[Path]:
    """Return the tables and archives in `directory`, without hidden, lock and README files."""
    try:
        files = sorted(filter(is_table_file, directory.iterdir()), key=str)
    except OSError as error:
        raise FileFormatError(f"{directory}: cannot be read: {error.strerror}") from None
    if not files:
        raise FileFormatError(f"{directory}: the directory has no CSV, XLSX or Parquet files")
    return files


def is_table_file(path: Path) -> bool:
    is_ignored = path.name.lower().startswith((".", "~$", "readme."))
    return bool(SUFFIXES.search(path.name)) and not is_ignored and not path.info.is_dir()


def remove_suffixes(path: Path) -> str:
    """Return the file's name without the suffixes of its format.

    >>> remove_suffixes(Path("BRK.B.csv.gz"))
    'BRK.B'
    """
    return SUFFIXES.sub("", path.name)


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, or of the one file that is compressed in it."""
    with path.open("rb", buffering=0) as stream:
        check_size(size := os.fstat(stream.fileno()).st_size)
        content = stream.read() if size else read_stream(stream, MAX_BYTES)  # a pipe has no size
    check_size(len(content))
    try:
        if (member := open_archive(content)) is None:
            return content
        with member:
            expanded = read_stream(member, get_expansion_limit(len(content)))
    except FileFormatError:
        raise
    except (*DECOMPRESSION_ERRORS, zstd.ZstdError) as error:
        raise FileFormatError(
            f"the archive is damaged ({error}): download or create it again"
        ) from None
    check_expansion(len(expanded), len(content))
    return expanded


def read_stream(stream: IO[bytes] | io.BufferedIOBase, limit: int) -> bytes:
    """Read to the end of `stream`, or until more than `limit` bytes are read."""
    buffer = io.BytesIO()
    while buffer.tell() <= limit and buffer.write(stream.read(2**20)):
        pass
    return buffer.getvalue()


def open_archive(content: bytes) -> IO[bytes] | io.BufferedIOBase | None:
    """Open the file that is compressed in `content`. Return None for any other content."""
    stream = io.BytesIO(content)
    if content.startswith(b"\x1f\x8b"):
        return gzip.open(stream)
    if content.startswith(b"BZh"):
        return bz2.open(stream)
    if content.startswith(b"\xfd7zXZ"):
        return lzma.open(stream)
    if content.startswith(b"\x28\xb5\x2f\xfd"):
        return zstd.open(stream)
    if not content.startswith(ZIP_SIGNATURE):
        return None
    archive = zipfile.ZipFile(stream)
    if "[Content_Types].xml" in archive.namelist():
        return None  # a workbook
    # macOS adds hidden files to the archives that it creates.
    members = [
        name
        for name in archive.namelist()
        if not (name.endswith("/") or PurePosixPath(name).name.startswith("."))
    ]
    if len(members) != 1:
        raise FileFormatError(
            f"the archive holds {len(members)} files: extract it, and pass one file or the "
            "directory"
        )
    return archive.open(members[0])


def get_expansion_limit(compressed_size: int) -> int:
    return min(MAX_BYTES, max(MIN_EXPANSION_LIMIT, MAX_COMPRESSION_RATIO * compressed_size))


def check_expansion(size: int, compressed_size: int) -> None:
    check_size(size)
    if size > get_expansion_limit(compressed_size):
        raise FileFormatError(
            f"the file is over the limit of {MAX_COMPRESSION_RATIO} times its size when "
            "decompressed: save it as uncompressed CSV"
        )


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FileFormatError("the file is over the limit of 2 GiB, decompressed: split it")


def check_cell_count(cell_count: int, limit: int) -> None:
    if cell_count > limit:
        raise FileFormatError(f"the table is over the limit of {limit:,} cells: split it")


def check_width(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise FileFormatError(f"the file is over the limit of {MAX_COLUMNS:,} columns: split it")
