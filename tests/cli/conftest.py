import sys
from dataclasses import dataclass

import pytest

from btpinball.cli import main


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    def get_row(self, label):
        line = next(line for line in self.out.splitlines() if line.strip().startswith(label + "  "))
        return line.strip().removeprefix(label).split()


@pytest.fixture(autouse=True)
def isolate_imports(monkeypatch, tmp_path):
    """Restore sys.path, and unload the modules that a command imported from the test's files."""
    monkeypatch.syspath_prepend("")
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty directory, and checks that it succeeded."""
    monkeypatch.chdir(tmp_path)

    def run_main(line, *arguments, status=0):
        result = CommandResult(main([*line.split(), *map(str, arguments)]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run_main


@pytest.fixture
def run_failing_command(run_command):
    """Runs a command line that must fail, and returns its one line."""

    def get_error_line(line, *arguments):
        result = run_command(line, *arguments, status=2)
        (message,) = result.err.splitlines()
        assert not result.out
        return message

    return get_error_line


@pytest.fixture
def figures(monkeypatch):
    """Collects the figures that would have been saved, without rendering them."""
    saved = []

    def record_figure(figure, path, **_):
        saved.append(figure)
        path.write_bytes(b"")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", record_figure)
    return saved
