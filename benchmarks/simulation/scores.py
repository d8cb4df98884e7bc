"""The figures of `evaluate` and `retrain`, from made-up answers. The authors are all that were tested."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from benchmarks.simulation.tally import Tally, authors_of_texts, catalog_of, strata_of
from nli_spark.analysis.audit import cross_validate_shortcuts
from nli_spark.evaluation.significance import LabelledPredictions, paired_tests
from nli_spark.inference.shares import estimate_proportions
from nli_spark.registry.gate import GroundTruth

_POPULATION = 300_000
_AGREEMENT = 0.8  # the correlation of two systems' luck
_HANDICAP = 0.07


@dataclass(frozen=True)
class Scores:
    accuracy: float
    shares: tuple[int, ...]  # of the L1s
    mean_texts: float = 1
    likeness: float = 0  # the part of the luck that one author's texts share

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        system, equal, worse = self._systems(self._labels(authors), random)
        true, true_worse = self._population(authors)
        for key, (low, high) in system.headline_scores().intervals.items():
            tally.interval({"accuracy": "Accuracy, and top-2", "macro_f1": "Macro-F1"}[key], low, high, true[key])
        for label, truth in enumerate(true["f1"]):
            tally.interval(f"An L1's F1/{label}", system.f1.low[label], system.f1.high[label], truth)
        for strata, prompt in strata_of(np.zeros(len(system.truth)), random).items():
            by_prompt = estimate_proportions(system.truth == system.predictions, system.authors, prompt)
            tally.interval(f"Accuracy by prompt, {strata}", by_prompt.low, by_prompt.high, true["accuracy"])
            findings = cross_validate_shortcuts(catalog_of(system.truth, system.authors, prompt), 0, {})[1]
            tally.test(f"The audit's prompt alone, {strata}", 0 if findings else 1)
        for key, test in paired_tests(system, worse).items():
            tally.interval(f"Difference of two systems/{key}", *test.interval, true[key] - true_worse[key])
        for key, test in paired_tests(system, equal).items():
            tally.test(f"Paired test/{key}", test.p)
        gate = GroundTruth.from_catalog(catalog_of(system.truth, system.authors))
        ours, theirs = system.predictions.astype(str), equal.predictions.astype(str)
        is_rejected = round(gate.macro_f1(theirs) - gate.macro_f1(ours), 12) > gate.margin(ours, theirs, 0)
        tally.test("The gate, with a margin of 0", int(not is_rejected) if gate.can_reach_significance else np.nan)

    def _labels(self, authors: int) -> np.ndarray:
        """Each author's L1. Every L1 has one, as far as they reach."""
        count = min(authors, len(self.shares))
        ends = np.cumsum(self.shares[:count]) / sum(self.shares[:count])
        return np.append(np.arange(count), ends.searchsorted(np.linspace(0, 1, authors - count, endpoint=False)))

    def _systems(self, labels: np.ndarray, random: np.random.Generator) -> list[LabelledPredictions]:
        """Two that are equally good, and a worse one."""
        author = authors_of_texts(len(labels), self.mean_texts, random)
        count = labels.max() + 1
        mistaken = (labels + random.integers(1, count, len(labels))) % count

        def luck() -> np.ndarray:
            of_author, of_text = random.normal(size=len(labels))[author], random.normal(size=len(author))
            return np.sqrt(self.likeness) * of_author + np.sqrt(1 - self.likeness) * of_text

        shared = luck()
        systems = []
        for accuracy in (self.accuracy, self.accuracy, self.accuracy - _HANDICAP):
            is_right = np.sqrt(_AGREEMENT) * shared + np.sqrt(1 - _AGREEMENT) * luck() < ndtri(accuracy)
            systems.append(
                LabelledPredictions(labels[author], np.where(is_right, labels[author], mistaken[author]), author, count)
            )
        return systems

    @cache  # noqa: B019 - the worlds last as long as the program
    def _population(self, authors: int) -> list[dict]:
        labels = np.tile(self._labels(authors), int(_POPULATION / authors / np.sqrt(self.mean_texts)))
        system, _, worse = self._systems(labels, np.random.default_rng(0))
        return [each.headline_scores().as_json() | {"f1": each.f1.value} for each in (system, worse)]


WORLDS = [
    Scores(0.6, (1, 1)),
    Scores(0.95, (8, 4, 2, 1, 1)),
    Scores(0.45, (3, 2, 2, 1, 1, 1, 1, 1), mean_texts=2, likeness=0.4),
    Scores(0.6, (6, 3, 1), mean_texts=8, likeness=0.3),
    Scores(0.85, (2, 1), mean_texts=5, likeness=0.8),
]
