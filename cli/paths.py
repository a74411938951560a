"""The files that a command reads and writes when the user names none, or names a sample."""

from itertools import count
from pathlib import Path

from btpinball.data.samples import SAMPLE_NAMES, get_sample_path


def resolve_input_path(argument: Path | None) -> Path:
    """Return the file that `argument` names. An existing file shadows a sample of that name."""
    if argument is None:
        return get_sample_path(SAMPLE_NAMES[0])
    path = argument.expanduser()
    is_sample = str(path).lower() in SAMPLE_NAMES and not path.is_file()
    return get_sample_path(str(path)) if is_sample else path


def resolve_input_paths(arguments: list[Path] | None) -> list[Path]:
    return [*map(resolve_input_path, arguments)] if arguments else [resolve_input_path(None)]


def find_unused_chart_path(input_path: Path, subject: str) -> Path:
    """Return a PNG path in the working directory that overwrites nothing."""
    suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
    paths = (Path(f"{input_path.stem}-{subject}{suffix}.png") for suffix in suffixes)
    return next(path for path in paths if not path.exists(follow_symlinks=False))
