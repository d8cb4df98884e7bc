"""Each zip file holds what one release wrote from synthetic essays, and its interface, in `interface.json`.

Models were trained on essays.jsonl, and NAME.jsonl holds the answers of the model NAME for new.jsonl. In 9cdc7b9,
`annotated` is new.jsonl as `annotate` stored it. In 263b74e it is essays.jsonl, and `network` is a tiny BERT with
random weights. In 4da5567 it is essays.jsonl too, and the answers are for varied.jsonl, whose texts differ in length.
There `best` was trained on many.jsonl, and the registry on essays.jsonl and then on grown.jsonl.
"""

import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def into_the_working_folder(release):
        monkeypatch.chdir(tmp_path)
        shutil.unpack_archive(Path(__file__).with_name(f"{release}.zip"), tmp_path)
        return json.loads((tmp_path / "interface.json").read_bytes())

    return into_the_working_folder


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
