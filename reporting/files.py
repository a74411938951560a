"""Validating output paths, and replacing a file atomically."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from btpinball.core.errors import OutputError

type OutputPath = str | os.PathLike[str]


def check_output_path(
    path: OutputPath, inputs: Sequence[Path] = (), suffixes: Sequence[str] = ()
) -> Path:
    """Refuse a path that is not writable, is one of `inputs`, or has none of `suffixes`."""
    path = Path(path).expanduser()
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise OutputError(f"{path} is the input file: choose another output path")
    if suffixes and path.suffix.lower() not in suffixes:
        raise OutputError(f"the file name must end in {', '.join(suffixes)}, got {path.name!r}")
    if path.exists() and not path.is_file():
        raise OutputError(f"cannot write {path}: it is a directory or a device, not a file")
    if not path.parent.is_dir():
        raise OutputError(f"cannot write {path}: there is no directory {path.parent}")
    return path


def check_export_directory(directory: Path, inputs: Sequence[Path]) -> Path:
    """Refuse a `directory` that cannot be created or written, or that is one of `inputs`."""
    directory = directory.expanduser()
    existing = next(x for x in (directory, *directory.absolute().parents) if os.path.lexists(x))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise OutputError(f"cannot export to {directory}: {existing} is not a writable directory")
    if existing == directory and any(x.is_dir() and x.samefile(directory) for x in inputs):
        raise OutputError(f"{directory} is the input directory: export to another one")
    return directory


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block raises no exception."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".btpinball-") as directory:
            temporary = Path(directory, target.name)
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error
