import ast
import configparser
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import backtrader as bt
import pytest

import btpinball

ROOT = Path(__file__).parents[1]
# Each layer imports only from those before it.
LAYERS = [
    "core",
    "scoring",
    "data",
    "engine",
    "indicators",
    "strategies",
    "analysis",
    "reporting",
    "cli",
]


def run_python(*arguments, cwd=None):
    return subprocess.check_output([sys.executable, *arguments], cwd=cwd, text=True)


def list_imported_modules(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    modules = [name.split(".") for name in list_imported_modules(layer)]
    allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - ({"scoring"} if layer == "data" else set())
    imported = {".".join(parts[1:2]) for parts in modules if parts[0] == "btpinball"}
    assert imported
    assert imported <= allowed
    if layer in ("core", "scoring"):
        assert "backtrader" not in {parts[0] for parts in modules}


def test_backtraders_private_names_stay_in_the_engine():
    source = "".join(path.read_text("utf-8") for path in Path(bt.__file__).parent.glob("*.py"))
    private_names = set(re.findall(r"(?:\.|def )(_[a-z]\w*)", source))
    assert {"_minperiod", "_owner", "_getkeys"} <= private_names
    uses = [
        f"{path.relative_to(ROOT)}: {name}"
        for layer in LAYERS[LAYERS.index("indicators") :]
        for path in (ROOT / layer).rglob("*.py")
        for name in set(re.findall(r"(?:\.|def )(_\w+)", path.read_text("utf-8"))) & private_names
    ]
    assert uses == ["strategies/quantile_sizer.py: _getsizing"]  # the documented hook of a sizer


def test_every_package_is_listed_for_the_wheel():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    directories = {x.parent for layer in LAYERS for x in (ROOT / layer).rglob("*.py")}
    expected = {".".join(("btpinball", *x.relative_to(ROOT).parts)) for x in directories}
    assert set(config["options"]["packages"].split()) == expected | {"btpinball"}


def test_importing_loads_no_heavy_library():
    loaded = run_python("-c", "import sys, btpinball; print(*sys.modules)").split()
    assert not {"matplotlib", "numba", "pandas", "scipy", "torch", "typer"} & set(loaded)


@pytest.mark.parametrize("name", btpinball.__all__)
def test_every_public_name_has_a_signature(name):
    assert isinstance(inspect.signature(getattr(btpinball, name)), inspect.Signature)


def test_every_warning_class_is_public():
    names = {x.__name__ for x in btpinball.BtpinballWarning.__subclasses__()}
    assert names
    assert names <= set(btpinball.__all__)


def test_the_analyses_import_no_sample_strategy():
    assert not [x for x in list_imported_modules("analysis") if "btpinball.strategies" in x]


@pytest.mark.slow
def test_the_wheel_runs_beside_a_users_own_modules(tmp_path):
    source, site, project = (tmp_path / name for name in ("source", "site", "project"))
    for directory in [*LAYERS, "app"]:
        shutil.copytree(ROOT / directory, source / directory)
    for name in ("pyproject.toml", "setup.cfg", "README.md"):
        shutil.copy(ROOT / name, source)
    run_python(
        "-c", "from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=source
    )
    shutil.unpack_archive(next(source.glob("dist/*.whl")), site, "zip")
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["btpinball"]

    (project / "data").mkdir(parents=True)
    for name in ("indicators.py", "strategies.py", "data/__init__.py"):
        (project / name).write_text("raise SystemExit('a module of the user was imported')")
    code = (
        f"import sys; sys.path.insert(1, {str(site)!r}); from btpinball import cli; "
        "print(cli.__file__); sys.exit(cli.main(['backtest', '--out', 'b.html']))"
    )
    output = run_python("-c", code, cwd=project)
    assert output.startswith(str(site))
    assert "buy and hold" in output
    assert (project / "b.html").exists()
