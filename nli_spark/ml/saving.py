"""Keeps a model folder's files as rows of Parquet, so that a stage is saved wherever Spark can write."""

from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter

from nli_spark.api import load_model
from nli_spark.errors import InputError
from nli_spark.features.blocks.own import OwnBlock
from nli_spark.models.model_files import MARKER, write_model
from nli_spark.runners.spark.versions import from_arrow, to_arrow
from nli_spark.storage.locations import LocalLocation, as_pattern
from nli_spark.storage.publish import publish_folder

_FILES = "files"
_BYTES_PER_ROW = 2**20


class ModelWriter(DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        stage: Any = self.instance
        if any(block.own for block in stage.model.recipe.blocks_of(OwnBlock).values()):
            raise InputError("A stage cannot store a Python function. Save the model with nli_spark.train(out=...).")
        with TemporaryDirectory() as name:
            folder = LocalLocation(Path(name))
            with publish_folder(folder, MARKER, overwrite=False) as draft:
                write_model(stage.model, draft)
            files = {file: (folder / file).read_bytes() for file in folder.files()}
        rows = [
            {"file": file, "start": start, "data": data[start : start + _BYTES_PER_ROW]}
            for file, data in files.items()
            for start in range(0, len(data), _BYTES_PER_ROW)
        ]
        table = pa.Table.from_batches(pa.Table.from_pylist(rows).to_batches(16))
        from_arrow(self.sparkSession, table).write.parquet(f"{path}/{_FILES}")
        super().saveImpl(path)


class ModelReader(DefaultParamsReader):
    def load(self, path: str) -> Any:
        stage = super().load(path)
        rows = to_arrow(self.sparkSession.read.parquet(as_pattern(f"{path}/{_FILES}"))).sort_by("start").to_pylist()
        with TemporaryDirectory() as folder:
            for row in rows:
                name = PurePosixPath(row["file"])
                if name.is_absolute() or ".." in name.parts:
                    raise InputError(f"The stage at {path} is damaged: it names the file {name}. Save it again.")
                file = Path(folder, name)
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("ab") as output:
                    output.write(row["data"])
            stage.model = load_model(folder)
        return stage
