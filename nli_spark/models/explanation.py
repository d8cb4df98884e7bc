"""Explanations of predictions: what each feature, and each chunk of the text, contributes to a linear score."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.errors import InputError
from nli_spark.features.blocks.block import blocks_by_source
from nli_spark.features.encoding import CountEncoder, encode
from nli_spark.features.matrix import split_by_width
from nli_spark.features.texts import Texts
from nli_spark.models.heads import SingleHead
from nli_spark.models.model import Model
from nli_spark.models.scorers import LinearScorer
from nli_spark.models.scoring import ABSTENTION_CAUSES, argsort_descending
from nli_spark.text.spans import chunks

MAX_NGRAMS_SHOWN = 8
WEIGHT_COLUMNS = ["l1", "block", "feature", "weight"]


@dataclass(frozen=True)
class ScoreBreakdown:
    """The breakdown of one L1's score. `by_chunk`, `other_features` and `constant` add up to `linear_score`."""

    label: str
    score: float  # as `predict` gives it
    linear_score: float
    by_chunk: np.ndarray
    other_features: float
    constant: float
    ngrams: list[tuple[str, float]]  # the word or tag n-grams that most favour this L1 over the other one


@dataclass(frozen=True)
class Margin:
    """The top L1's lead over another L1, split into parts that add up to `total`."""

    unit: str  # "log odds" or "linear score"
    by_chunk: np.ndarray
    other_features: float
    constant: float

    @property
    def total(self) -> float:
        return float(self.by_chunk.sum() + self.other_features + self.constant)


@dataclass(frozen=True)
class Explanation:
    """One text's prediction, broken down by chunk and by feature."""

    id: str
    chunks: list[str]
    flags: list[str]
    has_prediction: bool
    breakdowns: list[ScoreBreakdown]  # for the top L1 and the L1 that it is compared with
    margin: Margin
    abstention_cause: str  # why the model cannot classify the text, or empty if it can
    is_against_runner_up: bool


def is_linear(model: Model) -> bool:
    return any(isinstance(classifier.scorer, LinearScorer) for classifier in model.learned.classifiers)


def require_linear(model: Model, option: str = "--explain") -> None:
    if not is_linear(model):
        raise InputError(f"{option} needs a model with a linear classifier, such as one trained with the recipe best.")


def explain(
    model: Model, text_id: str, document: pa.RecordBatch, against: str | None = None, answer: str | None = None
) -> Explanation:
    """Explain why one document favours `answer`, by default the top L1, over `against`, by default the next best.

    An ensemble is explained by the mean of its linear components.
    """
    text = Texts(document, model.preparation)
    text_chunks = chunks(document["text"][0].as_py())
    values = model.extract_features(text)
    blocks = blocks_by_source(model.recipe.blocks)
    linear_components = [
        (classifier.encoders, classifier.scorer)
        for classifier in model.learned.classifiers
        if isinstance(classifier.scorer, LinearScorer)
    ]
    constants = np.mean([scorer.intercepts for _, scorer in linear_components], axis=0)
    linear_scores = np.mean(
        [scorer.scores(encode(encoders, values))[0] for encoders, scorer in linear_components], axis=0
    )

    by_chunk = np.zeros((len(text_chunks), len(constants)))
    other_features = np.zeros(len(constants))
    by_ngram: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(constants)))
    for encoders, scorer in linear_components:
        by_block = split_by_width(scorer.weights, [encoder.width for encoder in encoders])
        for encoder, weights in zip(encoders, by_block, strict=True):
            source = encoder.source
            vocabulary = model.learned.vocabularies.get(source)
            attribution = blocks[source].attribute(text, values[source], encoder, weights, vocabulary)
            by_chunk += attribution.by_chunk / len(linear_components)
            other_features += attribution.without_position / len(linear_components)
            for ngram, contribution in attribution.by_ngram.items():
                by_ngram[ngram] += contribution / len(linear_components)

    scored = model.score(document)

    def breakdown(label_index: int, other_index: int) -> ScoreBreakdown:
        leads = [(ngram, float(by_label[label_index] - by_label[other_index])) for ngram, by_label in by_ngram.items()]
        return ScoreBreakdown(
            label=model.labels[label_index],
            score=scored.scores[0, label_index],
            linear_score=linear_scores[label_index],
            by_chunk=by_chunk[:, label_index],
            other_features=other_features[label_index],
            constant=constants[label_index],
            ngrams=sorted((pair for pair in leads if pair[1] > 0), key=lambda pair: -pair[1])[:MAX_NGRAMS_SHOWN],
        )

    ranking = argsort_descending(scored.scores[0]).tolist()
    top = model.labels.index(answer) if answer else ranking[0]
    runner_up = next(index for index in ranking if index != top)
    rival = model.labels.index(against) if against and against != model.labels[top] else runner_up
    head = model.learned.head
    calibration = head.calibration if isinstance(head, SingleHead) else None
    scale, offsets = 1.0, constants
    if calibration:
        scale = calibration.scale * model.discount.evidence_shares(scored.lengths).item()
        (offsets,) = model.discount.logits(calibration.logits(constants), scored.lengths)
    margin = Margin(
        unit="log odds" if calibration else "linear score",
        by_chunk=scale * (by_chunk[:, top] - by_chunk[:, rival]),
        other_features=float(scale * (other_features[top] - other_features[rival])),
        constant=offsets[top] - offsets[rival],
    )
    cause = (
        ""
        if model.is_classifiable(scored.lengths, scored.flag_masks)[0]
        else ABSTENTION_CAUSES[bool(scored.flag_masks["foreign"][0])]
    )
    has_prediction = scored.predicted[0] is not None
    return Explanation(
        text_id,
        text_chunks,
        scored.flags[0],
        has_prediction,
        [breakdown(top, rival), breakdown(rival, top)],
        margin,
        cause,
        rival == runner_up,
    )


def top_weighted_features(model: Model, max_features: int) -> list[dict[str, Any]]:
    """Return up to `max_features` top features for each L1 and each block of n-grams or items.

    Features are ranked by how far their weight for that L1 exceeds their mean weight over all L1s.
    """
    require_linear(model, "`weights`")
    by_block: dict[str, list[np.ndarray]] = defaultdict(list)
    encoders: dict[str, CountEncoder] = {}
    for component, classifier in zip(model.recipe.components, model.learned.classifiers, strict=True):
        if not isinstance(classifier.scorer, LinearScorer):
            continue
        block_weights = split_by_width(classifier.scorer.weights, [encoder.width for encoder in classifier.encoders])
        for name, encoder, weights in zip(component.features, classifier.encoders, block_weights, strict=True):
            if isinstance(encoder, CountEncoder):
                encoders[name] = encoder
                by_block[name].append(weights * encoder.idf[:, None] if len(encoder.idf) else weights)
    rows: list[dict[str, Any]] = []
    for name, encoder in encoders.items():
        weights = np.mean(by_block[name], axis=0) * np.sqrt(encoder.weight)
        centred_weights = weights - weights.mean(axis=1, keepdims=True)
        ngram_text = model.learned.vocabularies[encoder.source].spell
        for label, l1_weights in zip(model.labels, centred_weights.T, strict=True):
            for column in np.argsort(-l1_weights, kind="stable")[:max_features]:
                feature = model.recipe.features[name].format_feature(ngram_text(encoder.columns[column]))
                rows.append({"l1": label, "block": name, "feature": feature, "weight": float(l1_weights[column])})
    return sorted((row for row in rows if row["weight"] > 0), key=lambda row: row["l1"])
