import pytest

from tests.helpers import running


@pytest.fixture
def folder(tmp_path):
    """Writes files, given by name, into a folder whose own name is awkward."""

    def write(files):
        root = tmp_path / "my corpus [v2] 100%"
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write


@pytest.fixture
def read(shared_session):
    """Loads a corpus as every job does. Gives its documents, without empty fields, and sets `read.journal`."""

    def load(corpus, settings=None, on_executors=False):
        given = {"corpus": corpus if isinstance(corpus, list) else str(corpus)}
        given |= {"runner": "spark", "read.driver_mb": 0} if on_executors else {}
        with running("inspect", given | (settings or {})) as run:
            loaded = run.corpus(labelled=False)
            texts = {
                (name, row["key"]): row["text"]
                for name, rows in loaded.rows.items()
                for row in rows.collect().to_pylist()
            }
        load.journal, load.corpus, catalog = run.journal, loaded, loaded.catalog
        fields = ["id", "l1", "author", "prompt", "level", "split", "fold", "l2"]
        documents = [
            {name: catalog[name][row] for name in fields if catalog[name][row]}
            | {"text": texts[catalog["source"][row], catalog["key"][row]]}
            for row in range(len(catalog))
        ]
        return sorted(documents, key=lambda document: document["id"])

    return load
