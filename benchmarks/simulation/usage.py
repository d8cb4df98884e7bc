"""Simulates the statistics of `evidence`. Here `authors` is the number of authors of one L1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, ndtri

from benchmarks.simulation.tally import Tally, World, draw_strata, draw_text_authors, make_catalog
from nli_spark.analysis.controls import q_values, stratify
from nli_spark.analysis.evidence.odds import Usage
from nli_spark.analysis.evidence.rates import Rates, is_frequent
from nli_spark.inference.means import group_sum_matrix
from nli_spark.settings.study import EvidenceSettings

_DOCUMENT_FREQUENCIES = np.geomspace(0.01, 0.7, 150)  # Each is the share of the texts that contain an item.
_LOG_ODDS_RATIO = 1.0
_RATES = np.geomspace(0.0003, 0.05, 100)  # Each is an item's expected count per word.
_RATE_RATIO = 1.5
MEDIAN_TEXT_LENGTH = 200


@dataclass(frozen=True)
class Presence:
    """This world draws whether each text contains each item. The other L1 has `others` more authors."""

    others: int = 0
    mean_texts: float = 1

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        n_authors = 2 * authors + self.others
        author = draw_text_authors(n_authors, self.mean_texts, random)
        in_l1 = author < authors
        # An odds ratio of authors has a known true value only when each author has one text.
        planted_effect = _LOG_ODDS_RATIO if self.mean_texts == 1 else 0
        author_effects = random.normal(size=(n_authors, len(_DOCUMENT_FREQUENCIES)))[author] * (self.mean_texts > 1)
        for kind, prompt in ({"no control": 0 * author} | draw_strata(in_l1, random)).items():
            strata = stratify(make_catalog(~in_l1, author, prompt), ["prompt"])
            topic_effects = np.outer(
                np.linspace(0, 1.5, prompt.max() + 1)[prompt], random.normal(size=len(_DOCUMENT_FREQUENCIES))
            )
            for effect in {0, planted_effect}:
                probabilities = expit(
                    logit(_DOCUMENT_FREQUENCIES) + author_effects + topic_effects + effect * in_l1[:, None]
                )
                present = sparse.csr_array(random.random(probabilities.shape) < probabilities, dtype=np.float32)
                users = (group_sum_matrix(strata.author) @ present > 0).sum(axis=0)
                if not (users >= EvidenceSettings().min_authors).any():
                    continue
                odds = Usage(present[:, users >= EvidenceSettings().min_authors], strata).odds(in_l1)
                margin = ndtri(0.975) * odds.standard_error
                low, high = odds.log_odds_ratio - margin, odds.log_odds_ratio + margin
                tally.interval(f"Log odds ratio, {kind}/{effect}", low, high, effect)
                if not effect:
                    tally.test(f"An n-gram's use, {kind}", odds.p)
                    tally.test(f"Any n-gram's use, {kind}", q_values(odds.p).min())


@dataclass(frozen=True)
class Frequency:
    """This world draws how often each text uses each item. The other L1 has `others` more authors.

    `length` is the ratio of this L1's text length to the other's. `variation` is the squared coefficient of variation
    of the authors' own rates.
    """

    others: int = 0
    mean_texts: float = 1
    length: float = 1
    variation: float = 0.3

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        n_authors = 2 * authors + self.others
        author = draw_text_authors(n_authors, self.mean_texts, random)
        in_l1 = author < authors
        lengths = random.lognormal(np.log(MEDIAN_TEXT_LENGTH), 0.4, len(author)) * np.where(in_l1, self.length, 1)
        variation = self.variation * np.minimum(np.sqrt(0.01 / _RATES), 3)  # Rarer words are burstier.
        author_effects = random.gamma(1 / variation, variation, (n_authors, len(_RATES)))[author]
        for kind, prompt in ({"no control": 0 * author} | draw_strata(in_l1, random)).items():
            strata = stratify(make_catalog(~in_l1, author, prompt), ["prompt"])
            topic_effects = np.outer(np.linspace(0, 1, prompt.max() + 1)[prompt], random.normal(size=len(_RATES)))
            means = lengths[:, None] * _RATES * author_effects * np.exp(topic_effects)
            # When there are strata, every tenth item occurs only in the later prompts.
            means[prompt < prompt.max() / 2, ::10] *= kind == "no control"
            for ratio in (1, _RATE_RATIO):
                counts = sparse.csr_array(random.poisson(means * np.where(in_l1, ratio, 1)[:, None]))
                users = (group_sum_matrix(strata.author) @ counts > 0).sum(axis=0)
                ratios = Rates.from_counts(counts[:, users >= EvidenceSettings().min_authors], lengths, strata).ratios(
                    in_l1
                )
                tally.interval(f"Ratio of rates, {kind}/{ratio}", ratios.rate_ratio_low, ratios.rate_ratio_high, ratio)
                if ratio == 1 and is_frequent(users, n_authors).any():
                    p = Rates.from_counts(counts[:, is_frequent(users, n_authors)], lengths, strata).test(in_l1)[0]
                    tally.test(f"An n-gram's rate, {kind}", p)
                    tally.test(f"Any n-gram's rate, {kind}", q_values(p).min())


WORLDS: list[World] = [
    Presence(),
    Presence(others=100),
    Presence(others=30, mean_texts=3),
    Frequency(length=0.5),
    Frequency(others=100, variation=0.6),
    Frequency(others=30, mean_texts=3, length=1.5),
]
