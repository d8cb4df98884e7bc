"""Spark NLP as the annotator. It runs in the JVM, so it works on DataFrames only."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nli_spark.annotation.fingerprint import folder_fingerprint
from nli_spark.annotation.in_process import ANNOTATED_SCHEMA
from nli_spark.annotation.spark_nlp_jar import require_jar
from nli_spark.errors import InputError
from nli_spark.runners.interface import Rows, Runner
from nli_spark.runners.spark.cluster import require_visible_to_executors
from nli_spark.storage.locations import locate
from nli_spark.text.annotator import Annotator
from nli_spark.text.conllu import NONE, Token, to_conllu

if TYPE_CHECKING:
    from nli_spark.runners.spark.runner import SparkRunner

# The typed parser is never run: it takes 2 GiB for each task, and its labels are poor.
_LAYER_BY_TYPE = {"pos": "tags", "dependency": "heads"}
_COARSE_TAGS = {
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ",
    "SYM", "VERB", "X",
}  # fmt: skip

Annotations = list[dict[str, Any]]


@dataclass(frozen=True)
class SparkNlpPipeline:
    """The stages of a loaded Spark NLP pipeline, and the runner on which they annotate texts."""

    annotator: Annotator
    stages: list[Any]
    runner: SparkRunner

    @staticmethod
    def load(runner: Runner, model: str, language: str, pretokenized: bool) -> SparkNlpPipeline:
        """Load a pipeline. `model` is the folder of a saved pipeline, or else the name of a pretrained one."""
        spark = runner.require_spark("Spark NLP")
        require_jar(spark.session)
        from pyspark.ml import PipelineModel
        from sparknlp.pretrained import PretrainedPipeline

        folder = locate(model, spark.connection.locate)
        if not folder.is_dir() and "/" in model:
            raise InputError(f"There is no Spark NLP pipeline at {model}. Make one with `nli-spark train-annotator`.")
        if folder.is_dir():
            require_visible_to_executors(spark.session, folder, "the pipeline")
        try:
            if folder.is_dir():
                model = folder.uri
                version = f"pipeline+{folder_fingerprint(folder)}"
                stages = PipelineModel.load(folder.uri).stages
            else:
                version = f"{model}-{language}"
                stages = PretrainedPipeline(model, language).model.stages
        except Exception as error:
            cause = (str(getattr(error, "java_exception", error)).splitlines() or [""])[0]
            raise InputError(f"Spark NLP could not load the pipeline {model!r} ({cause}). Check its name.") from None
        layers = frozenset(filter(None, map(_output_layer, stages)))
        return SparkNlpPipeline(Annotator("spark-nlp", model, version, language, pretokenized, layers), stages, spark)

    def annotate(self, layers: frozenset[str], texts: Rows) -> Rows:
        """Turn rows of (hash, text) into rows of (hash, conllu)."""
        from pyspark.sql import functions as F

        layer_stages = [stage for stage in self.stages if _output_layer(stage) in layers | {"tags"}]
        needed_cols = {stage.getOutputCol() for stage in layer_stages}
        for stage in reversed(self.stages):
            if stage.hasParam("inputCols") and stage.getOutputCol() in needed_cols:
                needed_cols |= set(stage.getInputCols())
        stages = [stage for stage in self.stages if stage.hasParam("outputCol") and stage.getOutputCol() in needed_cols]
        partitioned = self.runner.distribute(texts)
        frame = partitioned.frame.withColumnRenamed("text", stages[0].getInputCol())
        for stage in stages:
            frame = (_pretokenized_stage(stage) if self.annotator.pretokenized else stage).transform(frame)

        tokenizer = next(stage for stage in stages if _output_type(stage) == "token")
        layer_names = list(map(_output_layer, layer_stages))
        without_embeddings = [
            F.transform(stage.getOutputCol(), lambda struct: struct.dropFields("embeddings")).alias(f"layer_{index}")
            for index, stage in enumerate([tokenizer, *layer_stages])
        ]

        def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                rows = zip(*(column.to_pylist() for column in batch.columns[1:]), strict=True)
                conllu = [as_conllu(words, list(zip(layer_names, cells, strict=True))) for words, *cells in rows]
                yield pa.record_batch({"hash": batch["hash"], "conllu": pa.array(conllu, pa.string())})

        return partitioned.with_frame(frame.select("hash", *without_embeddings)).with_step(convert, ANNOTATED_SCHEMA)


def as_conllu(tokens: Annotations, layers: list[tuple[str | None, Annotations]]) -> str:
    """Convert Spark NLP annotations to CoNLL-U, matching each to the token that begins at the same character."""
    fields_by_offset: dict[int, dict[str, str]] = {token["begin"]: {} for token in tokens}
    for layer, layer_annotations in layers:
        # A pipeline does not say which tag set a tagger has.
        is_coarse = all(annotation["result"] in _COARSE_TAGS for annotation in layer_annotations)
        field = {"lemmas": "lemma", "heads": "head"}.get(layer or "", "coarse" if is_coarse else "fine")
        for annotation in layer_annotations:
            value = dict(annotation["metadata"]).get("head", NONE) if layer == "heads" else annotation["result"]
            fields_by_offset.get(annotation["begin"], {})[field] = "_".join(value.split())

    def to_token(token: dict[str, Any]) -> Token:
        form = "_".join(token["result"].split())
        return Token(form, **fields_by_offset[token["begin"]], space_after=token["end"] + 1 not in fields_by_offset)

    by_sentence = groupby(tokens, lambda token: dict(token["metadata"]).get("sentence"))
    return to_conllu(list(map(to_token, sentence)) for _, sentence in by_sentence)


def _output_type(stage: Any) -> str | None:
    return getattr(stage, "outputAnnotatorType", None)


def _output_layer(stage: Any) -> str | None:
    return "lemmas" if type(stage).__name__ == "LemmatizerModel" else _LAYER_BY_TYPE.get(_output_type(stage) or "")


def _pretokenized_stage(stage: Any) -> Any:
    """Replace a sentence detector or tokeniser with one that splits only at line ends or only at spaces."""
    from sparknlp.annotator import RegexTokenizer, SentenceDetector
    from sparknlp.base import DocumentAssembler

    if isinstance(stage, DocumentAssembler):  # its cleaning could remove the line ends
        return DocumentAssembler().setInputCol(stage.getInputCol()).setOutputCol(stage.getOutputCol())
    if type(stage).__name__.startswith("SentenceDetector"):
        replacement = SentenceDetector().setCustomBounds(["\n"]).setUseCustomBoundsOnly(True)
    elif "Tokenizer" in type(stage).__name__:
        replacement = RegexTokenizer().setPattern(r"\s+")
    else:
        return stage
    return replacement.setInputCols(stage.getInputCols()).setOutputCol(stage.getOutputCol())
