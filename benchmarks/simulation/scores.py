"""Simulates the statistics of `evaluate` and `retrain` on synthetic predictions. `authors` counts all test authors."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from benchmarks.simulation.tally import Tally, draw_strata, draw_text_authors, make_catalog
from nli_spark.analysis.audit import cross_validate_shortcuts
from nli_spark.evaluation.significance import LabelledPredictions, paired_tests
from nli_spark.inference.shares import estimate_proportions
from nli_spark.registry.gate import GroundTruth

_POPULATION = 300_000
_SYSTEM_CORRELATION = 0.8  # This is the correlation between two systems' noise.
_ACCURACY_GAP = 0.07


@dataclass(frozen=True)
class Scores:
    """This world draws the predictions of systems whose accuracy is known.

    `shares` gives the relative sizes of the L1s. `likeness` is the share of the noise variance that one author's texts
    have in common.
    """

    accuracy: float
    shares: tuple[int, ...]
    mean_texts: float = 1
    likeness: float = 0

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        system, equal, worse = self._systems(self._labels(authors), random)
        true_scores, true_scores_of_worse = self._population(authors)
        for key, (low, high) in system.headline_scores().intervals.items():
            tally.interval(
                {"accuracy": "Accuracy, and top-2", "macro_f1": "Macro-F1"}[key], low, high, true_scores[key]
            )
        for label, truth in enumerate(true_scores["f1"]):
            tally.interval(f"An L1's F1/{label}", system.f1.low[label], system.f1.high[label], truth)
        for strata, prompt in draw_strata(np.zeros(len(system.truth)), random).items():
            by_prompt = estimate_proportions(system.truth == system.predictions, system.authors, prompt)
            tally.interval(f"Accuracy by prompt, {strata}", by_prompt.low, by_prompt.high, true_scores["accuracy"])
            findings = cross_validate_shortcuts(make_catalog(system.truth, system.authors, prompt), 0, {})[1]
            tally.test(f"The audit's prompt alone, {strata}", 0 if findings else 1)
        for key, test in paired_tests(system, worse).items():
            tally.interval(
                f"Difference of two systems/{key}", *test.interval, true_scores[key] - true_scores_of_worse[key]
            )
        for key, test in paired_tests(system, equal).items():
            tally.test(f"Paired test/{key}", test.p)
        gate = GroundTruth.from_catalog(make_catalog(system.truth, system.authors))
        ours, theirs = system.predictions.astype(str), equal.predictions.astype(str)
        is_rejected = round(gate.macro_f1(theirs) - gate.macro_f1(ours), 12) > gate.margin(ours, theirs, 0)
        tally.test("The gate, with a margin of 0", int(not is_rejected) if gate.can_reach_significance else np.nan)

    def _labels(self, authors: int) -> np.ndarray:
        """Return each author's L1. Every L1 gets at least one author, if there are enough authors."""
        n_labels = min(authors, len(self.shares))
        ends = np.cumsum(self.shares[:n_labels]) / sum(self.shares[:n_labels])
        return np.append(np.arange(n_labels), ends.searchsorted(np.linspace(0, 1, authors - n_labels, endpoint=False)))

    def _systems(self, labels: np.ndarray, random: np.random.Generator) -> list[LabelledPredictions]:
        """Return the predictions of two equally accurate systems and of a less accurate one."""
        author = draw_text_authors(len(labels), self.mean_texts, random)
        n_labels = labels.max() + 1
        wrong_labels = (labels + random.integers(1, n_labels, len(labels))) % n_labels

        def draw_noise() -> np.ndarray:
            author_noise, text_noise = random.normal(size=len(labels))[author], random.normal(size=len(author))
            return np.sqrt(self.likeness) * author_noise + np.sqrt(1 - self.likeness) * text_noise

        shared_noise = draw_noise()
        systems = []
        for accuracy in (self.accuracy, self.accuracy, self.accuracy - _ACCURACY_GAP):
            is_correct = np.sqrt(_SYSTEM_CORRELATION) * shared_noise + np.sqrt(
                1 - _SYSTEM_CORRELATION
            ) * draw_noise() < ndtri(accuracy)
            systems.append(
                LabelledPredictions(
                    labels[author], np.where(is_correct, labels[author], wrong_labels[author]), author, n_labels
                )
            )
        return systems

    @cache  # noqa: B019 - The worlds last as long as the program.
    def _population(self, authors: int) -> list[dict]:
        labels = np.tile(self._labels(authors), int(_POPULATION / authors / np.sqrt(self.mean_texts)))
        system, _, worse = self._systems(labels, np.random.default_rng(0))
        return [
            predictions.headline_scores().as_json() | {"f1": predictions.f1.value} for predictions in (system, worse)
        ]


WORLDS = [
    Scores(0.6, (1, 1)),
    Scores(0.95, (8, 4, 2, 1, 1)),
    Scores(0.45, (3, 2, 2, 1, 1, 1, 1, 1), mean_texts=2, likeness=0.4),
    Scores(0.6, (6, 3, 1), mean_texts=8, likeness=0.3),
    Scores(0.85, (2, 1), mean_texts=5, likeness=0.8),
]
