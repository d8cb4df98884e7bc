"""Persistence of the model stage. Its files are stored as Parquet rows, so it can be saved wherever Spark writes."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter

from nli_spark.api.calls import log_warnings
from nli_spark.errors import InputError
from nli_spark.features.blocks.custom import CustomBlock
from nli_spark.feedback.journal import Journal
from nli_spark.models.model_files import model_as_files, model_from_files, warn_if_name_list_differs
from nli_spark.runners.spark.versions import from_arrow, to_arrow
from nli_spark.storage.locations import escape_glob

_FILES = "files"
_BYTES_PER_ROW = 2**20


class ModelWriter(DefaultParamsWriter):
    """A writer of the stage's parameters and its model's files."""

    def saveImpl(self, path: str) -> None:
        stage: Any = self.instance
        if any(block.own for block in stage.model.recipe.blocks_of_type(CustomBlock).values()):
            raise InputError("A stage cannot store a Python function. Save the model with nli_spark.train(out=...).")
        rows = [
            {"file": file, "start": start, "data": data[start : start + _BYTES_PER_ROW]}
            for file, data in model_as_files(stage.model).items()
            for start in range(0, len(data), _BYTES_PER_ROW)
        ]
        table = pa.Table.from_batches(pa.Table.from_pylist(rows).to_batches(16))
        from_arrow(self.sparkSession, table).write.parquet(f"{path}/{_FILES}")
        super().saveImpl(path)


class ModelReader(DefaultParamsReader):
    """A reader of what `ModelWriter` saved."""

    def load(self, path: str) -> Any:
        stage = super().load(path)
        rows = to_arrow(self.sparkSession.read.parquet(escape_glob(f"{path}/{_FILES}"))).sort_by("start").to_pylist()
        files: dict[str, bytearray] = defaultdict(bytearray)
        for row in rows:
            files[row["file"]] += row["data"]
        stage.model = model_from_files({name: bytes(data) for name, data in files.items()})
        warn_if_name_list_differs(stage.model.record, journal := Journal())
        log_warnings(journal)
        return stage
