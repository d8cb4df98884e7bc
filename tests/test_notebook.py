"""Tests that the example notebook runs."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.process
def test_the_example_notebook_runs_and_shows_its_results(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "examples/own-feature.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()  # its kernel binds to loopback
    displayed = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in data for data in displayed)
    assert any("with-openings" in data.get("text/html", "") for data in displayed)
