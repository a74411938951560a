"""Importing a user's Python file, and reporting the exceptions that its code raises."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
lazy import traceback
lazy from importlib import import_module
lazy from importlib.util import find_spec, module_from_spec, spec_from_file_location

import typer

from btpinball.core.errors import BtpinballError, ParameterError

USER_CODE_ERROR_STATUS = 1


@dataclass(frozen=True)
class CodeReference:
    """An argument of the form FILE.py:NAME. `name` is empty if the argument has only the file."""

    path: Path
    name: str


def parse_code_reference(argument: str) -> CodeReference | None:
    """Return None if `argument` does not have the form FILE.py or FILE.py:NAME."""
    file, name = (argument, "") if argument.endswith(".py") else argument.rpartition(":")[::2]
    if not file.endswith(".py"):
        return None
    if not (path := Path(file).expanduser()).is_file():
        raise ParameterError(f"there is no file {file}")
    return CodeReference(path.resolve(), name)


def import_file(path: Path) -> ModuleType:
    """Import `path` by name, as part of its package, so that worker processes can do the same."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    # As for a script, the modules beside the file take precedence over installed ones.
    sys.path[:0] = dict.fromkeys([str(root), str(path.parent)])
    parts = path.relative_to(root).with_suffix("").parts
    if "." not in path.stem and _is_found_in(parts[0], root):
        return import_module(".".join(parts).removesuffix(".__init__"))
    # The name is invalid, or belongs to a loaded module, as that of signal.py does.
    name = f"{path.stem.replace('.', '_')}_file"
    if getattr(sys.modules.get(name), "__file__", None) != str(path):
        spec = spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None  # noqa: PT018
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _is_found_in(module_name: str, directory: Path) -> bool:
    """Return whether importing the top-level `module_name` gives the module in `directory`."""
    spec = None if module_name == "__main__" else find_spec(module_name)
    origins = (directory / f"{module_name}.py", directory / module_name / "__init__.py")
    return spec is not None and spec.origin is not None and Path(spec.origin) in origins


@contextmanager
def report_user_exceptions(paths: Sequence[Path]) -> Iterator[None]:
    """Print the traceback of an exception from the first frame in one of `paths`, and exit.

    A `BtpinballError` that did not pass through those files is left to the one-line handler.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        frame = error.__traceback__
        while frame and Path(frame.tb_frame.f_code.co_filename) not in paths:
            frame = frame.tb_next
        if not paths or (frame is None and isinstance(error, BtpinballError)):
            raise
        if frame is None and not isinstance(error, SyntaxError):
            frame = error.__traceback__
        traceback.print_exception(type(error), error, frame)
        raise typer.Exit(USER_CODE_ERROR_STATUS) from None


@contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect the file descriptor too, since worker processes inherit it."""
    saved_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)
