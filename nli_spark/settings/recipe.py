"""A pickle of 0.2's scikit-learn classifier names these classes. Each opens as a dict, which `Model` validates."""

from typing import Any


class _Keys(dict):
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state["__dict__"])


AnnotatorChoice = Block = Component = Ensemble = Learner = Recipe = _Keys
