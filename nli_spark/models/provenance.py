"""The provenance of predictions: which model made them, and how they compare with its training texts."""

from collections.abc import Mapping
from typing import Any

from scipy.special import softmax

from nli_spark.models.model import Model
from nli_spark.models.scoring import FLAGS


def training_label_shares(model: Model) -> dict[str, float]:
    """Return each label's share of the training texts."""
    return dict(zip(model.labels, model.learned.shares.tolist(), strict=True))


def training_flag_shares(model: Model) -> dict[str, float]:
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
    model: Model, n_texts: int, label_counts: Mapping[str, int], flag_counts: Mapping[str, int]
) -> dict[str, Any]:
    """Identify the model, and compare the shares of predicted labels and of flags with those in training.

    There may be fewer predictions than texts, as when predicting by author.
    """
    n_predicted = sum(label_counts.values())
    by_label = {
        label: {
            "count": label_counts.get(label, 0),
            "share": label_counts.get(label, 0) / max(n_predicted, 1),
            "training_share": share,
        }
        for label, share in training_label_shares(model).items()
    }
    expected_shares = training_flag_shares(model)
    by_flag = {
        flag: {
            "count": flag_counts[flag],
            "share": flag_counts[flag] / n_texts,
            "training_share": expected_shares.get(flag),
        }
        for flag in FLAGS
    }
    distance = sum(abs(label["share"] - label["training_share"]) for label in by_label.values()) / 2
    model_info = {"version": model.version, "recipe": model.recipe.name, "created": model.record["created"]}
    return {
        "model": model_info | {"training_fingerprint": model.record["data"]["fingerprint"]},
        "texts": n_texts,
        "answered": n_predicted,
        "labels": by_label,
        "label_distance": distance if n_predicted else None,
        "flags": by_flag,
    }
