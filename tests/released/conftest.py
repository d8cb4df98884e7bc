import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def released(tmp_path):
    """Unpacks what release 9cdc7b9 wrote from synthetic essays, and gives its flags, calls, settings and recipes.

    The models `linear`, `best` and `ensemble`, and `registry`, were trained on essays.jsonl. NAME.jsonl holds their
    answers for new.jsonl, and `annotated` is that file as `annotate` stored it.
    """
    shutil.unpack_archive(Path(__file__).with_name("9cdc7b9.zip"), tmp_path)
    return json.loads((tmp_path / "interface.json").read_bytes())
