"""Why a model gave its answer: what each feature, and each chunk of the text, adds to a linear score."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nli_spark.errors import InputError
from nli_spark.features.encoding import Counts
from nli_spark.features.sources import raw_features
from nli_spark.models.model import Model, ranked
from nli_spark.models.scorers import Linear
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.text.spans import chunks, located
from nli_spark.text.streams import STREAMS, TOKENS

MOST_NGRAMS = 8


@dataclass(frozen=True)
class Case:
    """The case for one L1. Its chunks, other features and constant add up to `linear_score`."""

    label: str
    score: float  # as `predict` gives it
    linear_score: float
    by_chunk: np.ndarray
    other_features: float
    constant: float
    ngrams: list[tuple[str, float]]  # those of words or tags that add most


@dataclass(frozen=True)
class Explanation:
    id: str
    chunks: list[str]
    flags: list[str]
    cases: list[Case]  # for the top L1 and the runner-up


def require_linear(model: Model) -> None:
    if not any(isinstance(classifier.scorer, Linear) for classifier in model.learned.classifiers):
        raise InputError("--explain needs a model with a linear learner, such as one trained with the recipe best.")


def explain(model: Model, name: str, document: pa.RecordBatch) -> Explanation:
    """An ensemble is explained by the mean of its linear components."""
    scored, document = model.score(document), model.as_seen(document)
    text, conllu, vocabularies = document["text"][0].as_py(), document["conllu"][0].as_py(), model.learned.vocabularies
    sources = (block.source for block in model.recipe.features.values())
    raw = raw_features(sources, vocabularies, document, STREAMS["word"].tokens(document))
    lines = [(one, one.scorer) for one in model.learned.classifiers if isinstance(one.scorer, Linear)]
    linear_scores = np.mean([classifier.scores(raw)[0] for classifier, _ in lines], axis=0)
    constants = np.mean([line.intercepts for _, line in lines], axis=0)

    by_ngram: dict[str, dict[int, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(len(constants))))
    others = np.zeros(len(constants))
    for classifier, line in lines:
        first = 0
        for encoder in classifier.encoders:
            values = encoder.encode(raw[encoder.source])
            added = values.data[:, None].astype(float) * line.weights[first + values.indices] / len(lines)
            first += encoder.width
            if isinstance(encoder, Counts) and encoder.source in STREAMS:
                for gram, row in zip(encoder.columns[values.indices].tolist(), added, strict=True):
                    by_ngram[encoder.source][gram] += row
            else:
                others += added.sum(axis=0)

    by_chunk = np.zeros((len(chunks(text)), len(constants)))
    for stream, grams in by_ngram.items():
        _spread(grams, vocabularies[stream], *located(stream, text, conllu), by_chunk)

    def case(one: int) -> Case:
        readable = [(stream, gram) for stream, grams in by_ngram.items() if stream != "char" for gram in grams]
        top = sorted(readable, key=lambda key: -by_ngram[key[0]][key[1]][one])[:MOST_NGRAMS]
        ngrams = [(vocabularies[stream].spell(gram), float(by_ngram[stream][gram][one])) for stream, gram in top]
        parts = by_chunk[:, one], others[one], constants[one]
        return Case(model.labels[one], scored.scores[0, one], linear_scores[one], *parts, ngrams)

    return Explanation(name, chunks(text), scored.flags[0], list(map(case, ranked(scored.scores[0])[:2])))


def _spread(
    added: dict[int, np.ndarray], vocabulary: Vocabulary, tokens: list[str], chunk_of: np.ndarray, by_chunk: np.ndarray
) -> None:
    """Shares out what each n-gram adds evenly among its occurrences, and then among their tokens."""
    for n, (starts, grams) in enumerate(vocabulary.occurrences(pa.array([tokens], TOKENS)), start=1):
        distinct, which, counts = np.unique(grams, return_inverse=True, return_counts=True)
        rows = np.array([added.get(gram, np.zeros(by_chunk.shape[1])) for gram in distinct.tolist()])
        for step in range(n if len(distinct) else 0):
            np.add.at(by_chunk, chunk_of[starts + step], (rows / counts[:, None] / n)[which])
