from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

FOLDER = Path(__file__).parents[2] / "notebooks"


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("compare", ["cost: MORE", "looped: MORE (7% to 40%", "stalled: no clear change", "vega"]),
        ("explore", ["repeated_share", "vega"]),
        ("train", ["12/12", "Fitted model-1", "[detect]"]),
    ],
)
def test_a_notebook_runs_and_shows_its_results(home, monkeypatch, name, shown):
    monkeypatch.setenv("TMPDIR", str(home.path.parent))
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    no_ports = Config({"KernelManager": {"transport": "ipc", "ip": str(home.path.parent / "k")}})
    NotebookClient(notebook, config=no_ports, resources={"metadata": {"path": FOLDER}}).execute()
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert [text for text in shown if text not in outputs] == []
