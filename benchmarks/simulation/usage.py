"""The figures of `evidence`. The authors are those of one L1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, ndtri

from benchmarks.simulation.tally import Tally, World, authors_of_texts, catalog_of, strata_of
from nli_spark.analysis.controls import q_values, stratify
from nli_spark.analysis.evidence.odds import Usage
from nli_spark.analysis.evidence.rates import Rates, is_frequent
from nli_spark.inference.means import group_sum_matrix
from nli_spark.settings.study import EvidenceSettings

_SHARES = np.geomspace(0.01, 0.7, 150)  # of the texts that have each item
_LOG_ODDS_RATIO = 1.0
_RATES = np.geomspace(0.0003, 0.05, 100)  # for each word
_RATE_RATIO = 1.5
WORDS = 200


@dataclass(frozen=True)
class Presence:
    others: int = 0  # how many more authors the other L1 has
    mean_texts: float = 1

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        everyone = 2 * authors + self.others
        author = authors_of_texts(everyone, self.mean_texts, random)
        is_own = author < authors
        # An odds ratio of authors has a plain true value only where each has one text.
        planted = _LOG_ODDS_RATIO if self.mean_texts == 1 else 0
        habits = random.normal(size=(everyone, len(_SHARES)))[author] * (self.mean_texts > 1)
        for kind, prompt in ({"no control": 0 * author} | strata_of(is_own, random)).items():
            strata = stratify(catalog_of(~is_own, author, prompt), ["prompt"])
            topics = np.outer(np.linspace(0, 1.5, prompt.max() + 1)[prompt], random.normal(size=len(_SHARES)))
            for effect in {0, planted}:
                chances = expit(logit(_SHARES) + habits + topics + effect * is_own[:, None])
                present = sparse.csr_array(random.random(chances.shape) < chances, dtype=np.float32)
                users = (group_sum_matrix(strata.author) @ present > 0).sum(axis=0)
                if not (users >= EvidenceSettings().min_authors).any():
                    continue
                odds = Usage(present[:, users >= EvidenceSettings().min_authors], strata).odds(is_own)
                reach = ndtri(0.975) * odds.standard_error
                low, high = odds.log_odds_ratio - reach, odds.log_odds_ratio + reach
                tally.interval(f"Log odds ratio, {kind}/{effect}", low, high, effect)
                if not effect:
                    tally.test(f"An n-gram's use, {kind}", odds.p)
                    tally.test(f"Any n-gram's use, {kind}", q_values(odds.p).min())


@dataclass(frozen=True)
class Frequency:
    others: int = 0  # how many more authors the other L1 has
    mean_texts: float = 1
    length: float = 1  # of this L1's texts, against the other's
    variation: float = 0.3  # the squared coefficient of variation of the authors' own rates

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        everyone = 2 * authors + self.others
        author = authors_of_texts(everyone, self.mean_texts, random)
        is_own = author < authors
        lengths = random.lognormal(np.log(WORDS), 0.4, len(author)) * np.where(is_own, self.length, 1)
        variation = self.variation * np.minimum(np.sqrt(0.01 / _RATES), 3)  # rarer words are burstier
        habits = random.gamma(1 / variation, variation, (everyone, len(_RATES)))[author]
        for kind, prompt in ({"no control": 0 * author} | strata_of(is_own, random)).items():
            strata = stratify(catalog_of(~is_own, author, prompt), ["prompt"])
            topics = np.outer(np.linspace(0, 1, prompt.max() + 1)[prompt], random.normal(size=len(_RATES)))
            means = lengths[:, None] * _RATES * habits * np.exp(topics)
            means[prompt < prompt.max() / 2, ::10] *= kind == "no control"  # words of the later prompts alone
            for ratio in (1, _RATE_RATIO):
                counts = sparse.csr_array(random.poisson(means * np.where(is_own, ratio, 1)[:, None]))
                users = (group_sum_matrix(strata.author) @ counts > 0).sum(axis=0)
                found = Rates.from_counts(counts[:, users >= EvidenceSettings().min_authors], lengths, strata).ratios(
                    is_own
                )
                tally.interval(f"Ratio of rates, {kind}/{ratio}", found.rate_ratio_low, found.rate_ratio_high, ratio)
                if ratio == 1 and is_frequent(users, everyone).any():
                    p = Rates.from_counts(counts[:, is_frequent(users, everyone)], lengths, strata).test(is_own)[0]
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
