"""The provenance of predictions: which model made them, and how they compare with its training texts."""

from collections.abc import Mapping
from typing import Any

from scipy.special import softmax

from nli_spark.models.model import Model
from nli_spark.models.scoring import FLAGS


def training_labels(model: Model) -> dict[str, float]:
    """Return each label's share of the training texts."""
    return dict(zip(model.labels, model.learned.shares.tolist(), strict=True))


def training_flags(model: Model) -> dict[str, float]:
    """Return the share of the training texts that would raise each flag, for the flags where it is known."""
    shares = dict(model.record.get("flag_shares", {}))
    familiarity, held_out = model.learned.familiarity, model.learned.held_out
    if familiarity and familiarity.unfamiliar_share is not None:
        shares["unfamiliar"] = familiarity.unfamiliar_share
    if not model.decision.min_confidence:
        shares["unsure"] = 0.0
    elif held_out:
        confidence = softmax(held_out.logits + model.prior_shift, axis=1).max(axis=1)
        shares["unsure"] = float((confidence < model.decision.min_confidence).mean())
    return shares


def prediction_summary(
    model: Model, texts: int, answers: Mapping[str, int], flags: Mapping[str, int]
) -> dict[str, Any]:
    """Identify the model, and compare the shares of predicted labels and of flags with those in training.

    `answers` and `flags` are counts. There may be fewer answers than texts, as when predicting by author.
    """
    answered = sum(answers.values())
    by_label = {
        label: {
            "count": answers.get(label, 0),
            "share": answers.get(label, 0) / max(answered, 1),
            "training_share": share,
        }
        for label, share in training_labels(model).items()
    }
    expected = training_flags(model)
    by_flag = {
        flag: {"count": flags[flag], "share": flags[flag] / texts, "training_share": expected.get(flag)}
        for flag in FLAGS
    }
    distance = sum(abs(label["share"] - label["training_share"]) for label in by_label.values()) / 2
    about = {"version": model.version, "recipe": model.recipe.name, "created": model.record["created"]}
    return {
        "model": about | {"training_fingerprint": model.record["data"]["fingerprint"]},
        "texts": texts,
        "answered": answered,
        "labels": by_label,
        "label_distance": distance if answered else None,
        "flags": by_flag,
    }
