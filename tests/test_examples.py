import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
EXPECTED_OUTPUTS = {
    "bollinger": r"QuantileLoss \(14, 0.95\)\n.*coverage",
    "sklearn_model": r"(?s)skill.*0\.95 .*strategy [+-]\d+%",
    "sweep": r"(length .* a year\n){9}",
    "torch_model": r"(?s)crossed.*0\.95 ",
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_script(script, tmp_path):
    if script.stem == "torch_model" and not importlib.util.find_spec("torch"):
        pytest.skip("needs the torch extra")
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert re.search(EXPECTED_OUTPUTS[script.stem], process.stdout)


def test_notebook_shows_both_charts(tmp_path):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", 4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
