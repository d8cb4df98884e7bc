"""Simulates the statistics of `profile`. Here `authors` is the number of authors of one L1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.simulation.tally import Tally, draw_strata, draw_text_authors, make_catalog
from nli_spark.analysis.controls import stratify
from nli_spark.analysis.profiling import MeasuredTexts

# Each distribution has a mean of 0 and a variance of 1.
_SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "even": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.exponential(size=size) - 1,
    "mostly nil": lambda random, size: ((random.random(size) < 0.2) * random.gamma(2, size=size) - 0.4) / 1.04**0.5,
}
_MEASURES_PER_SHAPE = 20
_COLUMNS_BY_SHAPE = {
    shape: slice(index * _MEASURES_PER_SHAPE, (index + 1) * _MEASURES_PER_SHAPE) for index, shape in enumerate(_SHAPES)
}
_SHIFT = 0.5


@dataclass(frozen=True)
class Measures:
    """This world draws continuous measures for the texts of two L1s.

    The other L1 has `others` more authors. `likeness` is the share of the variance that one author's texts have in
    common, and `spread` is the ratio of this L1's standard deviation to the other's.
    """

    others: int = 0
    mean_texts: float = 1
    likeness: float = 0
    spread: float = 1

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        texts = self._texts(authors, random)
        second_sample = self._texts(authors, random)
        in_l1 = texts.labels == "0"
        shifted = MeasuredTexts(texts.values + _SHIFT * in_l1[:, None], texts.labels, texts.authors)
        share = authors / (2 * authors + self.others)
        pooled_sd = np.sqrt(share * self.spread**2 + 1 - share)
        means = texts.means("0")
        intervals = {
            "A measure's mean": (*means.interval, 0),
            "Its difference between halves": (*means.minus(second_sample.means("0")).interval, 0),
            "Cohen's d": (*shifted.effects("0").interval, _SHIFT / pooled_sd),
        }
        for kind, prompt in draw_strata(in_l1, random).items():
            values = texts.values + np.linspace(0, 2, prompt.max() + 1)[prompt, None]
            strata = stratify(make_catalog(texts.labels, texts.authors, prompt), ["prompt"])
            effects = MeasuredTexts(values, texts.labels, texts.authors).controlled_effects(strata)
            intervals[f"Controlled effect, {kind}"] = effects["controlled_low"][0], effects["controlled_high"][0], 0
            tally.test(f"Any finding in a profile, {kind}", np.fmin.reduce(effects["q"], axis=None))
            for shape, columns in _COLUMNS_BY_SHAPE.items():
                tally.test(f"Controlled effect, {kind}/{shape}", effects["p"][0, columns])
        for name, (low, high, truth) in intervals.items():
            for shape, columns in _COLUMNS_BY_SHAPE.items():
                tally.interval(f"{name}/{shape}", low[columns], high[columns], truth)

    def _texts(self, authors: int, random: np.random.Generator) -> MeasuredTexts:
        n_authors = 2 * authors + self.others
        author = draw_text_authors(n_authors, self.mean_texts, random)

        def draw_values(rows: int) -> np.ndarray:
            return np.hstack([draw(random, (rows, _MEASURES_PER_SHAPE)) for draw in _SHAPES.values()])

        values = np.sqrt(self.likeness) * draw_values(n_authors)[author] + np.sqrt(1 - self.likeness) * draw_values(
            len(author)
        )
        values[author < authors] *= self.spread
        return MeasuredTexts(values, np.where(author < authors, "0", "1"), author)


WORLDS = [
    Measures(),
    Measures(others=100),
    Measures(others=100, spread=1.5),
    Measures(mean_texts=4, likeness=0.5),
    Measures(others=50, mean_texts=3, likeness=0.2),
]
