"""Turns the items that were chosen into phrases that a reader can judge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from nli_spark.analysis.concordance import Line, lines_of
from nli_spark.analysis.controls import firsts, numbered
from nli_spark.analysis.evidence import confounds
from nli_spark.analysis.evidence.choosing import Chosen
from nli_spark.analysis.evidence.rates import Ratios
from nli_spark.analysis.evidence.testing import Tested
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.features.texts import Texts
from nli_spark.models.training import Extracted
from nli_spark.text.essay import ESSAY_COLUMNS

COLUMNS = [
    "l1", "stream", "ngram", "g2", "rate", "rate_in_rest", "essays", "authors", "prompts", "use", "set_apart",
    "l1_authors", "authors_in_rest", "rest_authors", "log_odds_ratio", "low", "high", "p", "q",
    "uncontrolled_log_odds_ratio", "uncontrolled_q", "prompts_agreeing", "prompts_compared", "pieces",
    "family", "test", *Ratios._fields, "gloss",
]  # fmt: skip
_EXAMPLES = 5
_FEWEST_IN_A_PROMPT = 3


@dataclass(frozen=True)
class Phrase:
    item: int
    figures: dict[str, Any]  # by the names of COLUMNS
    lines: list[tuple[str, Line]]  # each with its document's id

    @property
    def name(self) -> str:
        ngram, gloss = self.figures["ngram"], self.figures["gloss"]
        return f"{gloss} ({ngram})" if gloss else ngram


class Describer:
    """Adds what takes the texts: rates, the spread over prompts, examples, and any reason to set a phrase apart."""

    def __init__(
        self,
        extracted: Extracted,
        block: VocabularyBlock,
        stream: str,
        rows: np.ndarray,
        tested: Tested,
        spell: Callable[[int], str],
    ) -> None:
        self.extracted, self.block, self.stream, self.rows = extracted, block, stream, rows
        self.tested, self.spell = tested, spell
        self.catalog = tested.catalog
        self.prompts = list(self.catalog.counts("prompt"))
        self.prompt = numbered(self.catalog["prompt"])
        self.is_own = cache(lambda label: self.catalog["l1"] == label)
        self.has_prompt = self.catalog["prompt"] != ""

    def __call__(self, by_label: list[list[Chosen]]) -> list[Phrase]:
        figures = [row for number, chosen in enumerate(by_label) if chosen for row in self._figures(number, chosen)]
        everything = [each for chosen in by_label for each in chosen]
        examples = [self._examples(chosen) for chosen in everything]
        texts = self._texts(sorted({row for rows in examples for row in rows.tolist()}))
        located = cache(lambda row: self.block.located(texts[row]))
        phrases = []
        for chosen, row, shown in zip(everything, figures, examples, strict=True):
            tokens = row["ngram"].split(self.block.separator)
            # The middle use, since the first of a common word is often in the title.
            lines = [found[len(found) // 2] for found in (list(lines_of(tokens, located(each))) for each in shown)]
            written = [texts[each].documents["text"][0].as_py() for each in shown]
            reason = self._reason(chosen, row["ngram"], list(zip(lines, written, strict=True)))
            row["set_apart"] = chosen.doubt if chosen.doubt == "candidate" else reason or chosen.doubt
            named = list(zip(self.catalog["id"][shown], lines, strict=True))
            phrases.append(Phrase(chosen.item, {key: row[key] for key in COLUMNS}, named))
        return sorted(phrases, key=lambda phrase: (phrase.figures["l1"], bool(phrase.figures["set_apart"])))

    def _figures(self, number: int, of_l1: list[Chosen]) -> Iterator[dict[str, Any]]:
        tested = self.tested
        ratios = tested.ratios(of_l1[0].label, np.array([chosen.item for chosen in of_l1]))
        for chosen, figures in zip(of_l1, np.transpose(ratios).tolist(), strict=True):
            item, ngram = chosen.item, self.spell(chosen.item)
            yield {
                "l1": chosen.label,
                "stream": self.stream,
                "ngram": ngram,
                "gloss": self.block.gloss(ngram),
                "use": chosen.use,
                "pieces": " | ".join(chosen.pieces),
                "family": str(tested.family[item]),
                "test": "rate" if tested.by_rate[item] else "users",
                **tested.odds[number].figures(item),
                "p": float(tested.controlled.p[number, item]),
                "q": float(tested.controlled.q[number, item]),
                "uncontrolled_q": float(tested.uncontrolled.q[number, item]),
                **{
                    name: None if np.isnan(value) else value
                    for name, value in zip(Ratios._fields, figures, strict=True)
                },
                **self._spread(chosen),
            }

    def _counts(self, item: int) -> np.ndarray:
        counts = self.tested.counts
        cells = slice(counts.indptr[item], counts.indptr[item + 1])
        return np.bincount(counts.indices[cells], counts.data[cells], len(self.rows))

    def _side(self, chosen: Chosen) -> np.ndarray:
        """The texts of those who use it more."""
        return self.is_own(chosen.label) == (chosen.use == "over")

    def _examples(self, chosen: Chosen) -> np.ndarray:
        """By different authors, spread over the corpus."""
        uses = self._counts(chosen.item) > 0
        rows = np.flatnonzero(uses & self._side(chosen) if (uses & self._side(chosen)).any() else uses)
        rows = rows[firsts(self.tested.strata.author[rows])]
        return rows[np.unique(np.linspace(0, len(rows) - 1, _EXAMPLES).astype(int))]

    def _texts(self, rows: list[int]) -> dict[int, Texts]:
        if not rows:
            return {}
        corpus = self.extracted.corpus
        table = corpus.only(corpus.catalog.take(self.rows[rows])).documents(*ESSAY_COLUMNS).collect().sort_by("doc")
        documents = (table.slice(place, 1).to_batches()[0] for place in range(len(rows)))
        return {row: Texts(document, self.extracted.preparation) for row, document in zip(rows, documents, strict=True)}

    def _reason(self, chosen: Chosen, ngram: str, examples: list[tuple[Line, str]]) -> str:
        known = self.has_prompt
        is_topic = confounds.is_topic(
            self.prompt[known], self._counts(chosen.item)[known] > 0, self._side(chosen)[known]
        )
        if self.block.is_running_text and confounds.is_title(ngram, examples, self.prompts, is_topic=is_topic):
            return "title"
        if self.block.is_running_text and confounds.is_name(ngram, examples):
            return "name"
        return "topic" if is_topic else ""

    def _spread(self, chosen: Chosen) -> dict[str, Any]:
        counts, is_own = self._counts(chosen.item), self.is_own(chosen.label)
        uses = counts > 0

        def by_prompt(values: Any) -> tuple[np.ndarray, np.ndarray]:
            weights = values * self.has_prompt
            return np.bincount(self.prompt, weights * is_own), np.bincount(self.prompt, weights * ~is_own)

        by_rate = self.tested.by_rate[chosen.item]
        used, used_in_rest = by_prompt(counts if by_rate else uses)
        size, size_of_rest = by_prompt(self.catalog["length"] if by_rate else 1)
        compared = np.minimum(*by_prompt(1)) >= _FEWEST_IN_A_PROMPT
        leans = (used * size_of_rest - used_in_rest * size) * (1 if chosen.use == "over" else -1) > 0
        return {
            "rate": float(uses[is_own].mean()),
            "rate_in_rest": float(uses[~is_own].mean()),
            "essays": int((uses & is_own).sum()),
            "prompts": int((used > 0).sum()) if self.prompts else None,
            "prompts_agreeing": int((leans & compared).sum()) if self.prompts else None,
            "prompts_compared": int(compared.sum()) if self.prompts else None,
        }
