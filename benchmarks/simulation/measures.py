"""The figures of `profile`. The authors are those of one L1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.simulation.tally import Tally, authors_of_texts, catalog_of, strata_of
from nli_spark.analysis.controls import stratify
from nli_spark.analysis.profiling import MeasuredTexts

# Each has a mean of 0 and a variance of 1.
_SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "even": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.exponential(size=size) - 1,
    "mostly nil": lambda random, size: ((random.random(size) < 0.2) * random.gamma(2, size=size) - 0.4) / 1.04**0.5,
}
_OF_EACH_SHAPE = 20
_MEASURES_OF = {
    shape: slice(place * _OF_EACH_SHAPE, (place + 1) * _OF_EACH_SHAPE) for place, shape in enumerate(_SHAPES)
}
_SHIFT = 0.5


@dataclass(frozen=True)
class Measures:
    others: int = 0  # how many more authors the other L1 has
    mean_texts: float = 1
    likeness: float = 0  # the part of the variance that one author's texts share
    spread: float = 1  # of this L1's values, against the other's

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        texts = self._texts(authors, random)
        again = self._texts(authors, random)
        is_own = texts.labels == "0"
        shifted = MeasuredTexts(texts.values + _SHIFT * is_own[:, None], texts.labels, texts.authors)
        share = authors / (2 * authors + self.others)
        deviation = np.sqrt(share * self.spread**2 + 1 - share)
        means = texts.means("0")
        intervals = {
            "A measure's mean": (*means.interval, 0),
            "Its difference between halves": (*means.minus(again.means("0")).interval, 0),
            "Cohen's d": (*shifted.effects("0").interval, _SHIFT / deviation),
        }
        for kind, prompt in strata_of(is_own, random).items():
            values = texts.values + np.linspace(0, 2, prompt.max() + 1)[prompt, None]
            strata = stratify(catalog_of(texts.labels, texts.authors, prompt), ["prompt"])
            found = MeasuredTexts(values, texts.labels, texts.authors).controlled_effects(strata)
            intervals[f"Controlled effect, {kind}"] = found["controlled_low"][0], found["controlled_high"][0], 0
            tally.test(f"Any finding in a profile, {kind}", np.fmin.reduce(found["q"], axis=None))
            for shape, measures in _MEASURES_OF.items():
                tally.test(f"Controlled effect, {kind}/{shape}", found["p"][0, measures])
        for name, (low, high, truth) in intervals.items():
            for shape, measures in _MEASURES_OF.items():
                tally.interval(f"{name}/{shape}", low[measures], high[measures], truth)

    def _texts(self, authors: int, random: np.random.Generator) -> MeasuredTexts:
        everyone = 2 * authors + self.others
        author = authors_of_texts(everyone, self.mean_texts, random)

        def drawn(rows: int) -> np.ndarray:
            return np.hstack([draw(random, (rows, _OF_EACH_SHAPE)) for draw in _SHAPES.values()])

        values = np.sqrt(self.likeness) * drawn(everyone)[author] + np.sqrt(1 - self.likeness) * drawn(len(author))
        values[author < authors] *= self.spread
        return MeasuredTexts(values, np.where(author < authors, "0", "1"), author)


WORLDS = [
    Measures(),
    Measures(others=100),
    Measures(others=100, spread=1.5),
    Measures(mean_texts=4, likeness=0.5),
    Measures(others=50, mean_texts=3, likeness=0.2),
]
