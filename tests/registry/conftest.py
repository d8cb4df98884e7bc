import json
import shutil
from pathlib import Path

import pytest

from tests.registry.deliveries import FIRST

_first_registry = []


@pytest.fixture
def retrain(cli, jsonl, tmp_path, tmp_path_factory):
    """Create a registry that serves a model of FIRST, and return a function that retrains it.

    The function returns the exit status and the run's log entry.
    """

    def call(essays, *options):
        status = cli("retrain", jsonl(essays), "--registry", "registry", *options)[0]
        return status, json.loads(max(Path("registry/log").iterdir()).read_bytes())

    if not _first_registry:
        assert call(FIRST, "--recipe", "bykh2012")[0] == 0
        _first_registry.append(shutil.copytree("registry", tmp_path_factory.mktemp("first") / "registry"))
    shutil.copytree(_first_registry[0], "registry", dirs_exist_ok=True)
    return call
