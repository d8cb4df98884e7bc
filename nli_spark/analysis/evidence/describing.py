"""Adds statistics, examples and confound checks to the selected items, so that a reader can judge them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from nli_spark.analysis.evidence import confounds
from nli_spark.analysis.evidence.choosing import SelectedItem
from nli_spark.analysis.evidence.rates import PER_WORDS, Ratios
from nli_spark.analysis.evidence.testing import TEST_FAMILIES, Shortlist
from nli_spark.analysis.search.lines import Line, lines_for_ngram
from nli_spark.corpus.catalog import factorize, first_indices
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.features.texts import Texts
from nli_spark.models.training import ExtractedCorpus
from nli_spark.text.essay import ESSAY_COLUMNS

COLUMNS = [
    "l1", "stream", "ngram", "g2", "rate", "rate_in_rest", "essays", "authors", "prompts", "use", "set_apart",
    "l1_authors", "authors_in_rest", "rest_authors", "log_odds_ratio", "low", "high", "p", "q",
    "uncontrolled_log_odds_ratio", "uncontrolled_q", "prompts_agreeing", "prompts_compared", "pieces",
    "family", "test", *Ratios._fields, "gloss",
]  # fmt: skip
SHARE_COLUMNS = ["share_of_errors", "share_of_errors_in_rest", "share_ratio", "share_q"]
# The streams whose n-grams spell out whole words.
_WORDING = ("word", "token")
_MAX_EXAMPLES = 5
_MIN_TEXTS_PER_PROMPT = 3
_MAX_ROWS, _MAX_ROWS_PER_L1 = 42, 8


@dataclass(frozen=True)
class Phrase:
    """One reported finding: an item with its statistics and example lines."""

    item: int  # an index into the shortlist
    figures: dict[str, Any]  # keyed by the names in COLUMNS
    lines: list[tuple[str, Line]]  # each with its document's id

    @property
    def name(self) -> str:
        ngram, gloss = self.figures["ngram"], self.figures["gloss"]
        return f"{gloss} ({ngram})" if gloss else ngram


class Describer:
    """Adds what needs the texts: rates, the distribution over prompts, examples, and any confound."""

    def __init__(
        self,
        extracted: ExtractedCorpus,
        block: VocabularyBlock,
        stream: str,
        rows: np.ndarray,
        shortlist: Shortlist,
        spell: Callable[[int], str],
    ) -> None:
        self.extracted, self.block, self.stream, self.rows = extracted, block, stream, rows
        self.shortlist, self.spell = shortlist, spell
        self.catalog = shortlist.catalog
        self.prompts = list(self.catalog.counts("prompt"))
        self.prompt = factorize(self.catalog["prompt"])
        self.has_prompt = self.catalog["prompt"] != ""
        all_rows = np.arange(len(rows))
        self.texts_by_prompt = cache(lambda label: self._sum_by_prompt(label, all_rows))
        self.words_by_prompt = cache(lambda label: self._sum_by_prompt(label, all_rows, self.catalog["length"]))
        self.texts_per_l1 = self.catalog.counts("l1")

    def __call__(self, by_label: list[list[SelectedItem]]) -> list[Phrase]:
        statistics = [
            row
            for index, selections in enumerate(by_label)
            if selections
            for row in self._statistics(index, selections)
        ]
        all_selected = [selected for selections in by_label for selected in selections]
        examples = [self._examples(selected) for selected in all_selected]
        texts = self._texts(sorted({row for rows in examples for row in rows.tolist()}))
        token_positions = cache(lambda row: self.block.locate_tokens(texts[row]))
        ids = dict(zip(texts, self.catalog["id"][np.array(list(texts), int)], strict=True))
        phrases = []
        for selected, row, example_rows in zip(all_selected, statistics, examples, strict=True):
            tokens = self.block.item_tokens(row["ngram"])
            # Show the middle occurrence, since a common word's first one is often in the title.
            lines = [
                occurrences[len(occurrences) // 2]
                for occurrences in (list(lines_for_ngram(tokens, token_positions(doc))) for doc in example_rows)
            ]
            example_texts = [texts[doc].documents["text"][0].as_py() for doc in example_rows]
            reason = self._confound(selected, row["ngram"], list(zip(lines, example_texts, strict=True)))
            row["set_apart"] = selected.doubt if selected.doubt == "candidate" else reason or selected.doubt
            lines_with_ids = [(ids[doc], line) for doc, line in zip(example_rows, lines, strict=True)]
            phrases.append(
                Phrase(
                    selected.item, {key: row[key] for key in [*COLUMNS, *SHARE_COLUMNS] if key in row}, lines_with_ids
                )
            )
        return sorted(phrases, key=lambda phrase: (phrase.figures["l1"], bool(phrase.figures["set_apart"])))

    def _statistics(self, label_index: int, selections: list[SelectedItem]) -> Iterator[dict[str, Any]]:
        tests = self.shortlist.tests
        items = np.array([selected.item for selected in selections])
        ratios, shares = self.shortlist.ratios(label_index, items), self.shortlist.share_ratios(label_index, items)
        for index, (selected, item_ratios) in enumerate(zip(selections, np.transpose(ratios).tolist(), strict=True)):
            item, ngram = selected.item, self.block.format_feature(self.spell(selected.item))
            as_share = []
            if shares and tests.as_share:
                share, share_in_rest, share_ratio = (values[index] for values in shares[:3])
                as_share = [
                    share / PER_WORDS,
                    share_in_rest / PER_WORDS,
                    share_ratio,
                    tests.as_share.q[label_index, item],
                ]
            yield {
                "l1": selected.label,
                "stream": self.stream,
                "ngram": ngram,
                "gloss": self.block.gloss(ngram),
                "use": selected.use,
                "pieces": " | ".join(map(self.block.format_feature, selected.merged_ngrams)),
                "family": str(TEST_FAMILIES[tests.family[item]]),
                "test": "rate" if tests.is_tested_by_rate[item] else "users",
                **self.shortlist.odds[label_index].statistics(item),
                "p": float(tests.controlled.p[label_index, item]),
                "q": float(tests.controlled.q[label_index, item]),
                "uncontrolled_q": float(tests.uncontrolled.q[label_index, item]),
                **{
                    name: None if np.isnan(value) else float(value)
                    for name, value in zip([*Ratios._fields, *SHARE_COLUMNS], [*item_ratios, *as_share], strict=False)
                },
                **self._dispersion_statistics(selected),
            }

    def _in_l1(self, label: str, rows: np.ndarray) -> np.ndarray:
        return self.shortlist.label[rows] == self.shortlist.labels.index(label)

    def _sum_by_prompt(self, label: str, rows: np.ndarray, amounts: np.ndarray | int = 1) -> np.ndarray:
        """Sum `amounts` over these texts by prompt, in one row for the L1 and one for the rest.

        Texts with no prompt are not counted.
        """
        width = 1 + len(self.prompts)
        cells = self.prompt[rows] + width * ~self._in_l1(label, rows)
        return np.bincount(cells, amounts * self.has_prompt[rows], 2 * width).astype(int).reshape(2, width)

    def _examples(self, selected: SelectedItem) -> np.ndarray:
        """Pick example texts by different authors of the group that uses the item more, spread over the corpus."""
        rows = self.shortlist.occurrences(selected.item)[0]
        in_heavier_group = self._in_l1(selected.label, rows) == (selected.use == "over")
        rows = rows[in_heavier_group] if in_heavier_group.any() else rows
        rows = rows[first_indices(self.shortlist.strata.author[rows])]
        return rows[np.unique(np.linspace(0, len(rows) - 1, _MAX_EXAMPLES).astype(int))]

    def _texts(self, rows: list[int]) -> dict[int, Texts]:
        if not rows:
            return {}
        corpus = self.extracted.corpus
        table = (
            corpus.with_catalog(corpus.catalog.take(self.rows[rows])).documents(*ESSAY_COLUMNS).collect().sort_by("doc")
        )
        documents = (table.slice(index, 1).to_batches()[0] for index in range(len(rows)))
        return {row: Texts(document, self.extracted.preparation) for row, document in zip(rows, documents, strict=True)}

    def _confound(self, selected: SelectedItem, ngram: str, examples: list[tuple[Line, str]]) -> str:
        group_order = [0, 1] if selected.use == "over" else [1, 0]
        n_with_item = self._sum_by_prompt(selected.label, self.shortlist.occurrences(selected.item)[0])
        is_topic = confounds.is_topic(self.texts_by_prompt(selected.label)[group_order], n_with_item[group_order])
        if self.block.is_running_text and confounds.is_title(ngram, examples, self.prompts, is_topic=is_topic):
            return "title"
        if confounds.is_name(ngram, examples, is_wording=self.block.is_running_text and self.stream in _WORDING):
            return "name"
        return "topic" if is_topic else ""

    def _dispersion_statistics(self, selected: SelectedItem) -> dict[str, Any]:
        label = selected.label
        rows, counts = self.shortlist.occurrences(selected.item)
        n_essays = int(self._in_l1(label, rows).sum())
        by_rate = self.shortlist.tests.is_tested_by_rate[selected.item]
        uses, uses_in_rest = self._sum_by_prompt(label, rows, counts if by_rate else 1)
        exposure, exposure_in_rest = self.words_by_prompt(label) if by_rate else self.texts_by_prompt(label)
        is_compared = self.texts_by_prompt(label).min(axis=0) >= _MIN_TEXTS_PER_PROMPT
        agrees = (uses * exposure_in_rest - uses_in_rest * exposure) * (1 if selected.use == "over" else -1) > 0
        return {
            "rate": n_essays / self.texts_per_l1[label],
            "rate_in_rest": (len(rows) - n_essays) / max(len(self.rows) - self.texts_per_l1[label], 1),
            "essays": n_essays,
            "prompts": int((uses > 0).sum()) if self.prompts else None,
            "prompts_agreeing": int((agrees & is_compared).sum()) if self.prompts else None,
            "prompts_compared": int(is_compared.sum()) if self.prompts else None,
        }


@dataclass(frozen=True)
class Overview:
    """The data of the heat map: each L1's strongest items, with their rate ratios in every L1."""

    items: list[str]
    ratios: np.ndarray  # items × L1s
    is_significant: np.ndarray  # whether each ratio is significant


def build_overview(phrases: list[Phrase], shortlist: Shortlist, max_q: float) -> Overview:
    """Select as many findings for each L1 as fit, alternating between over-use and under-use."""
    labels = shortlist.labels
    rows_per_l1 = min(max(_MAX_ROWS // len(labels), 1), _MAX_ROWS_PER_L1)
    names: dict[int, str] = {}
    for label in labels:
        findings = [phrase for phrase in phrases if phrase.figures["l1"] == label and not phrase.figures["set_apart"]]
        by_use = ([phrase for phrase in findings if phrase.figures["use"] == use] for use in ("over", "under"))
        alternating = [phrase for phrase in chain(*zip_longest(*by_use)) if phrase and phrase.item not in names]
        names |= {
            phrase.item: phrase.name
            for phrase in sorted(alternating[:rows_per_l1], key=lambda phrase: phrase.figures["use"])
        }
    items = np.array(list(names)[:_MAX_ROWS], int)
    if not len(items):
        return Overview([], np.zeros((0, len(labels))), np.zeros((0, len(labels)), bool))
    ratios = np.column_stack([shortlist.ratios(label_index, items).rate_ratio for label_index in range(len(labels))])
    return Overview([names[item] for item in items], ratios, max_q >= shortlist.tests.controlled.q[:, items].T)
