"""Annotation with spaCy, and the installation of its small English pipeline, which conda-forge has and PyPI lacks."""

import gc
import re
import shutil
import sysconfig
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nli_spark.annotation.fingerprint import folder_fingerprint
from nli_spark.errors import InputError
from nli_spark.storage import conda
from nli_spark.storage.locations import LocalLocation
from nli_spark.text.annotator import LAYERS, Annotator, needs_parser
from nli_spark.text.conllu import NONE, Token, to_conllu

DEFAULT_MODEL = "en_core_web_sm"

_LAYERS_BY_FACTORY = {
    "tagger": {"tags"},
    "morphologizer": {"tags"},
    "lemmatizer": {"lemmas"},
    "trainable_lemmatizer": {"lemmas"},
    "parser": {"heads", "relations"},
}
_UNUSED_FACTORIES = {"ner", "beam_ner", "entity_ruler", "entity_linker", "textcat", "textcat_multilabel", "spancat"}
# Small batches fit in the CPU cache, so they are faster than spaCy's default and also use less memory.
PARAGRAPHS_PER_BATCH = 8
# The parser's memory grows with paragraph length, so a very long one is split, at a sentence end if possible.
_PARAGRAPH_PIECE = re.compile(r".{1,20000}(?:$|(?<=[.!?]) )|.{1,20000} |.{1,20000}")
_INSTALL_HINT = f"Install it with `python -m spacy download {DEFAULT_MODEL}`."


def installed_models() -> list[str]:
    from spacy.util import get_installed_models

    return sorted(get_installed_models())


def describe(model: str, *, pretokenized: bool) -> Annotator:
    """Describe a pipeline from its metadata, without loading its weights."""
    from spacy import util

    folder = _data_folder(model)
    meta = util.load_meta(folder / "meta.json")
    version = f"{meta['lang']}_{meta['name']}-{meta['version']}"
    if not util.is_package(model):  # a pipeline in a folder can be retrained under the same version
        model = str(folder)
        version += f"+{folder_fingerprint(LocalLocation(folder))}"
    layers = {layer for factory in _factories(folder).values() for layer in _LAYERS_BY_FACTORY.get(factory, ())}
    return Annotator("spacy", model, version, meta["lang"], pretokenized, frozenset(layers))


def dependency_labels(model: str) -> list[str]:
    """Return the dependency labels that a pipeline's parser can assign."""
    from spacy import util

    folder = _data_folder(model)
    labels = util.load_meta(folder / "meta.json").get("labels", {})
    return [
        label for name, factory in _factories(folder).items() if factory == "parser" for label in labels.get(name, [])
    ]


def layers_to_compute(layers: frozenset[str]) -> frozenset[str]:
    """Return the layers to compute in order to provide these ones.

    Tags are always included, since the lemmatiser reads them. If the parser runs, all layers are: the others add little
    cost, and one cached parse then serves every job.
    """
    return LAYERS if needs_parser(layers) else layers | {"tags"}


def annotate(annotator: Annotator, texts: list[str]) -> list[str]:
    """Turn texts into CoNLL-U, running only the components that the annotator's layers need."""
    nlp = _load(replace(annotator, layers=layers_to_compute(annotator.layers)))
    sentences_by_text: list[list[list[Token]]] = [[] for _ in texts]
    # Otherwise the vocabulary keeps every new word for as long as the worker lives.
    with nlp.memory_zone():
        split = partial(_pretokenized_docs, nlp) if annotator.pretokenized else _paragraphs
        pieces = ((piece, index) for index, text in enumerate(texts) for piece in split(text))
        for doc, index in nlp.pipe(pieces, as_tuples=True, batch_size=PARAGRAPHS_PER_BATCH):
            spans = doc.sents if doc.has_annotation("SENT_START") else [doc[:]]
            sentences_by_text[index] += [[_convert_token(token, span.start) for token in span] for span in spans]
    return list(map(to_conllu, sentences_by_text))


def _pretokenized_docs(nlp: Any, text: str) -> Iterator[Any]:
    from spacy.tokens import Doc

    for tokens in filter(None, map(str.split, text.split("\n"))):
        yield Doc(nlp.vocab, tokens, sent_starts=[position == 0 for position in range(len(tokens))])


def _paragraphs(text: str) -> Iterator[str]:
    """Yield paragraphs with white space collapsed, since spaCy makes a token of any but a single space."""
    for paragraph in re.split(r"\n\s*\n", text):
        yield from _PARAGRAPH_PIECE.findall(" ".join(paragraph.split()))


def _convert_token(token: Any, sentence_start: int) -> Token:
    head = NONE if not token.dep_ else "0" if token.head.i == token.i else str(token.head.i - sentence_start + 1)
    has_space_after = bool(token.whitespace_) or token.i == len(token.doc) - 1
    return Token(
        token.text, token.lemma_, token.pos_, token.tag_, head, "root" if head == "0" else token.dep_, has_space_after
    )


@cache
def _load(annotator: Annotator) -> Any:
    """Load a pipeline without its unneeded components, once for each worker process."""
    import spacy

    annotator.require_same(describe(annotator.model, pretokenized=annotator.pretokenized))
    unneeded = [
        name
        for name, factory in _factories(_data_folder(annotator.model)).items()
        if factory in _UNUSED_FACTORIES
        or (factory in _LAYERS_BY_FACTORY and not _LAYERS_BY_FACTORY[factory] & annotator.layers)
    ]
    nlp = spacy.load(annotator.model, exclude=unneeded)
    nlp("Lookup tables that load on first use must do so outside a memory zone.")
    gc.freeze()  # a worker collects garbage after every task
    return nlp


def _data_folder(model: str) -> Path:
    from spacy import util

    if util.is_package(model):
        config_file = next(util.get_package_path(model.replace("-", "_")).glob("*/config.cfg"), None)
        if config_file:
            return config_file.parent
    elif Path(model, "config.cfg").exists():
        return Path(model).resolve()
    remedy = "Run `nli-spark setup`" if model == DEFAULT_MODEL else f"Run `python -m spacy download {model}`"
    raise InputError(f"The spaCy pipeline {model!r} is not installed. {remedy}, or give the folder of one.")


def _factories(folder: Path) -> dict[str, str]:
    from spacy import util

    config = util.load_config(folder / "config.cfg")
    enabled = [name for name in config["nlp"]["pipeline"] if name not in config["nlp"].get("disabled", [])]
    return {name: config["components"][name].get("factory", name) for name in enabled}


def ensure_default_model() -> None:
    if find_spec(DEFAULT_MODEL):
        return
    site = Path(sysconfig.get_path("purelib"))
    try:
        # Unpack next to the destination, so that each folder can be moved into place atomically.
        with TemporaryDirectory(dir=site, prefix=".nli-spark-") as folder:
            conda.unpack(f"spacy-model-{DEFAULT_MODEL} 3.8.*", Path(folder), _INSTALL_HINT)
            for entry in sorted(Path(folder, "site-packages").iterdir(), key=lambda path: path.name == DEFAULT_MODEL):
                shutil.rmtree(site / entry.name, ignore_errors=True)
                entry.rename(site / entry.name)
    except OSError as error:
        raise InputError(
            f"Cannot install {DEFAULT_MODEL} in {site} ({error.strerror}). Use a virtual environment."
        ) from None
