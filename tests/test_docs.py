"""The manual's code runs, and prints what the manual says."""

import annotationlib
import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import btpinball
from btpinball.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(btpinball.__path__, "btpinball.")
    if not module.name.endswith("__main__")
]


def find_all(pattern, page):
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [x for x in PAGES if find_all("```python", x)],
    ids=lambda x: f"{x.parent.name}/{x.stem}",
)
def test_python_blocks(page, tmp_path):
    blocks = find_all(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page)
    script = tmp_path / "page.py"
    script.write_text("".join(f"{code}\nprint('<end>')\n" for code, _ in blocks), "utf-8")
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    outputs = process.stdout.split("<end>")[:-1]
    assert [text.split() for text in outputs] == [expected.split() for _, expected in blocks]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        pytest.param(*block, id=block[0].split()[0])
        for page in PAGES
        for block in find_all(r"```console\n\$ btpinball (.*?)\n(.*?)```", page)
    ],
)
def test_console_blocks(line, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(line)) == 0
    assert capsys.readouterr().out.split() == expected.split()


def test_links_resolve():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in find_all(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = find_all(r"\n#+ ([^\n]*)", target)
                headings = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
                assert anchor in headings, (page.name, anchor)


@pytest.mark.slow
def test_docstring_examples():
    results = [
        doctest.testmod(importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE)
        for name in MODULES
    ]
    assert sum(result.attempted for result in results) >= 5
    assert not any(result.failed for result in results)


def test_the_api_reference_is_current():
    generate_page = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))["generate_page"]
    page = (ROOT / "docs" / "reference" / "api.md").read_text("utf-8")
    assert page == generate_page(), "run python docs/generate_api.py"
    assert set(re.findall(r"^### (\w+)", page, re.MULTILINE)) == set(btpinball.__all__)


@pytest.mark.parametrize("name", [x for x in btpinball.__all__ if x.islower()])
def test_a_public_function_is_documented_and_typed(name):
    function = getattr(btpinball, name)
    sections = re.findall(r"(\w+)\n *-{3,}", function.__doc__)
    assert {"Parameters", "Returns", "Raises", "Examples"} <= set(sections)
    annotations = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
    assert "return" in annotations
    assert "Any" not in annotations.values()
