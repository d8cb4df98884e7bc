"""Annotates a batch of documents in this process, with no JVM and no cache."""

import pyarrow as pa

from nli_spark.annotation import spacy_pipeline
from nli_spark.errors import InputError
from nli_spark.text.annotator import Annotator
from nli_spark.text.conllu import to_pretokenized_text
from nli_spark.text.preparation import Preparation

ANNOTATED_SCHEMA = pa.schema([("hash", pa.string()), ("conllu", pa.string())])
NEEDS_CONLLU_MESSAGE = (
    "This job needs annotation from your own parser, and some texts have none. Give every input as CoNLL-U from that "
    "parser, or train with --set annotator.kind=spacy."
)


def annotator_inputs(documents: pa.RecordBatch, *, pretokenized: bool) -> list[str]:
    """Return the texts to annotate. With `pretokenized`, keep the tokenisation of any CoNLL-U that a document has."""
    pairs = zip(documents["text"].to_pylist(), documents["conllu"].to_pylist(), strict=True)
    return [to_pretokenized_text(conllu) if pretokenized and conllu else text for text, conllu in pairs]


def annotate_batch(annotator: Annotator, preparation: Preparation, documents: pa.RecordBatch) -> pa.RecordBatch:
    if annotator.kind == "conllu":
        raise InputError(NEEDS_CONLLU_MESSAGE)
    if annotator.kind != "spacy":
        raise InputError(
            "This model's annotator, Spark NLP, runs only inside Spark. Pass a Spark session to nli_spark.predict."
        )
    texts = annotator_inputs(preparation.prepare_for_annotation(documents), pretokenized=annotator.pretokenized)
    conllu = pa.array(spacy_pipeline.annotate(annotator, texts), pa.string())
    return documents.set_column(documents.schema.get_field_index("conllu"), "conllu", conllu)
