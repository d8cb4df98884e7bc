"""Serialization of a model's learned parameters as JSON and arrays.

The names in `_PARTS`, and the field names of those classes, are part of the stored format.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from nli_spark.features.blocks import BLOCK_TYPES
from nli_spark.models.calibration import Calibration
from nli_spark.models.familiarity import Familiarity, WordingProfile
from nli_spark.models.fits import Classifier
from nli_spark.models.heads import SingleHead, StackingHead, VotingHead
from nli_spark.models.held_out_predictions import HeldOutPredictions
from nli_spark.models.learners import LEARNERS
from nli_spark.models.scorers import LinearScorer, PolynomialScorer
from nli_spark.models.scoring import Parameters
from nli_spark.ngrams.vocabulary import Vocabulary

_PARTS: dict[str, Any] = {
    "learned": Parameters,
    "vocabulary": Vocabulary,
    "classifier": Classifier,
    **{name: encoder for kind in BLOCK_TYPES for name, encoder in kind.encoders.items()},
    "linear": LinearScorer,
    "polynomial": PolynomialScorer,
    **{name: scorer for learner in LEARNERS.values() for name, scorer in learner.scorers.items()},
    "calibration": Calibration,
    "single": SingleHead,
    "vote": VotingHead,
    "stack": StackingHead,
    "familiarity": Familiarity,
    "wording": WordingProfile,
    "held-out": HeldOutPredictions,
}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}


def pack(value: Any, arrays: dict[str, np.ndarray], field: str = "") -> Any:
    """Convert a value to JSON-compatible data. Each array is added to `arrays` and replaced by its file name."""
    if isinstance(value, np.ndarray):
        name = f"{len(arrays)}-{field}.npy"
        arrays[name] = value
        return {"part": "array", "file": name}
    if isinstance(value, sparse.csr_array):
        attributes = {name: getattr(value, name) for name in ("data", "indices", "indptr", "shape")}
        return {"part": "sparse"} | pack(attributes, arrays)
    if type(value) in _PART_NAMES:
        attributes = {member.name: getattr(value, member.name) for member in fields(value)}
        return {"part": _PART_NAMES[type(value)]} | pack(attributes, arrays)
    if isinstance(value, dict):
        return {name: pack(item, arrays, name) for name, item in value.items()}
    if isinstance(value, list) and value and not isinstance(value[0], str):
        return [pack(item, arrays, field) for item in value]
    return value


def unpack(packed: dict[str, Any], load_array: Callable[[str], np.ndarray]) -> Any:
    """Rebuild one packed object. This is an `object_hook` for `json.loads`, which calls it innermost first."""
    match packed.pop("part", None):
        case None:
            return packed
        case "array":
            return load_array(packed["file"])
        case "sparse":
            matrix = sparse.csr_array((packed["data"], packed["indices"], packed["indptr"]), tuple(packed["shape"]))
            matrix.check_format()
            return matrix
        case name:
            return _PARTS[name](**packed)
