"""Each zip file holds the files that one release wrote from synthetic essays, and its interface in `interface.json`.

The models were trained on essays.jsonl, and NAME.jsonl holds the predictions of the model NAME for new.jsonl.

- In 9cdc7b9, `annotated` is new.jsonl as `annotate` stored it.
- In 263b74e, `annotated` is essays.jsonl, and `network` is a tiny BERT with random weights.
- In 4da5567, `annotated` is also essays.jsonl, and the predictions are for varied.jsonl, whose texts differ in length.
  The model `best` was trained on many.jsonl, and the registry on essays.jsonl and then on grown.jsonl.
"""

import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def unpack_into_working_folder(release):
        monkeypatch.chdir(tmp_path)
        shutil.unpack_archive(Path(__file__).with_name(f"{release}.zip"), tmp_path)
        return json.loads((tmp_path / "interface.json").read_bytes())

    return unpack_into_working_folder


@pytest.fixture(params=["9cdc7b9", "263b74e", "4da5567"])
def released(unpack, request):
    return unpack(request.param)


@pytest.fixture
def first(unpack):
    return unpack("9cdc7b9")


@pytest.fixture
def second(unpack):
    return unpack("263b74e")


@pytest.fixture
def third(unpack):
    return unpack("4da5567")
