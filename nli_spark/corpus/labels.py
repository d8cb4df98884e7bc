"""Gives each L1 one name, however its sources spell it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from nli_spark.errors import plural, quote_list
from nli_spark.feedback.journal import Journal
from nli_spark.readers.languages import is_no_single_language, language_from_code, language_from_name, lookup_language
from nli_spark.readers.numbers import comparison_key
from nli_spark.settings.study import L1

_CODE = re.compile(r"[A-Za-z]{2,3}")
_ONE_ITEM_LIST = re.compile(r"""\[?\s*(["']?)([^\[\]"']*)\1\s*\]?""")


def _strip_label(label: str) -> str:
    """Strip final punctuation and the brackets and quotes of a one-item list, and normalise full-width letters."""
    label = unicodedata.normalize("NFKC", label)
    wrapped = _ONE_ITEM_LIST.fullmatch(label)
    return (wrapped[2] if wrapped else label).rstrip(".,;!。 ").strip()


@dataclass
class LabelNormaliser:
    """Maps the L1 labels of each source to standard names, and records the mappings."""

    settings: L1
    journal: Journal
    has_label_filter: bool = False  # whether --labels names the L1s to keep
    mappings: dict[str, dict[str, str]] = field(default_factory=dict)  # by source, from typed label to name used
    merged: dict[str, dict[str, str]] = field(default_factory=dict)  # the same, for what `l1.merge` changed
    _named_corpus_labels: set[str] = field(default_factory=set)  # the L1s in the code tables of named corpora
    _spellings: dict[str, str] = field(default_factory=dict)  # the spelling to use, by comparison key

    def map_labels(
        self, source: str, origin: str, counts: Mapping[str, int], codes: Mapping[str, str] | None
    ) -> dict[str, str]:
        """Map each of a source's labels to the name to use, or to the empty string if it means a missing L1.

        `codes` is a named corpus's own table of codes. If it is empty, the corpus uses ISO codes or names. If it is
        None, short labels are read as ISO codes only if most labels are well-known languages.
        """
        names = {label: label for label in counts}
        if self.settings.map:
            names = {label: stripped for label in counts if (stripped := _strip_label(label))}
            names = {
                label: stripped for label, stripped in names.items() if not self._is_missing(label, set(names.values()))
            }
            if missing := [label for label in counts if label not in names]:
                self.journal.note(
                    f"In {origin}, the L1 of {plural(sum(map(counts.__getitem__, missing)), 'document')} is given as "
                    f"{quote_list(missing)}, which was taken to mean no L1. To keep such labels as L1s, pass --set "
                    "l1.missing= with no value."
                )
            stripped_counts: Counter[str] = Counter()
            for label, stripped in names.items():
                stripped_counts[stripped] += counts[label]
            languages = self._recognise_languages(origin, stripped_counts, codes)
            # Labels that differ only in case, or are the same number, all take the most frequent spelling.
            for stripped in sorted(stripped_counts, key=lambda stripped: (-stripped_counts[stripped], stripped)):
                self._spellings.setdefault(comparison_key(stripped), stripped)
            names = {
                label: languages.get(stripped) or self._spellings[comparison_key(stripped)]
                for label, stripped in names.items()
            }
            unrecognised = Counter(
                {stripped: count for stripped, count in stripped_counts.items() if stripped not in languages}
            )
            if unrecognised and unrecognised.total() < sum(counts.values()) / 2:
                self._report_unrecognised(origin, unrecognised)
        merges = {self.normalise(old): self._standard_name(new) for old, new in self.settings.merge.items()}
        merged = {name: merges.get(self.normalise(name), name) for name in names.values()}
        names = {label: merged[name] for label, name in names.items()}
        self.merged[source] = {old: new for old, new in sorted(merged.items()) if old != new}
        self.mappings[source] = {label: name for label, name in names.items() if label != name}
        return dict.fromkeys(counts, "") | names

    def _report_unrecognised(self, origin: str, unrecognised: Counter[str]) -> None:
        examples = quote_list(
            (f"{label} ({count:,})" for label, count in unrecognised.most_common()), 3 if self.has_label_filter else 20
        )
        self.journal.note(
            f"In {origin}, the L1 of {plural(unrecognised.total(), 'document')} is not a well-known language: "
            f"{examples}."
        )

    def non_languages(self, counts: Mapping[str, int]) -> list[str]:
        """Return the labels, such as `Other`, that name no language in a corpus whose other labels do."""
        if not self.settings.map or self.has_label_filter or "odd-labels" in self.journal.allowed:
            return []
        languages = [label for label in counts if language_from_name(label)]
        are_languages = len(languages) > 1 and 2 * sum(map(counts.__getitem__, languages)) >= sum(counts.values())
        trusted_labels = {*self._named_corpus_labels, *map(self._standard_name, self.settings.merge.values())}
        suspect_labels = [
            label
            for label in counts
            if label not in trusted_labels
            and (is_no_single_language(label) or (are_languages and _is_implausible_name(label)))
        ]
        # With fewer than two left, the task is something else, such as native against non-native.
        return suspect_labels if len(counts) - len(suspect_labels) > 1 else []

    def resolve(self, alias: str, corpus_labels: Collection[str]) -> str | None:
        """Return the L1 that a name or code from the user refers to, or None if it matches none."""
        aliases = {self.normalise(name): name for name in corpus_labels}
        for mapping in self.mappings.values():
            aliases = {self.normalise(spelling): name for spelling, name in mapping.items()} | aliases
            aliases |= {spelling.casefold(): name for spelling, name in mapping.items()}
        aliases |= {name.casefold(): name for name in corpus_labels}
        forms = (
            form
            for spelling in (alias, _strip_label(alias))
            for form in (spelling.casefold(), self.normalise(spelling))
        )
        return alias if alias in corpus_labels else next(filter(None, map(aliases.get, forms)), None)

    def _is_missing(self, label: str, labels: set[str]) -> bool:
        are_signed_classes = set(map(comparison_key, labels)) <= {"-1", "1", "+1"}  # two classes, as for an SVM
        spellings = {comparison_key(label), comparison_key(_strip_label(label))}
        return not are_signed_classes and any(comparison_key(word) in spellings for word in self.settings.missing)

    def _recognise_languages(
        self, origin: str, counts: Mapping[str, int], codes: Mapping[str, str] | None
    ) -> dict[str, str]:
        languages = {label: name for label in counts if (name := language_from_name(label))}
        possible_codes = [label for label in counts if label not in languages and _CODE.fullmatch(label)]
        if codes:
            self._named_corpus_labels.update(codes.values())
            if unknown := [label for label in counts if label not in languages and label.upper() not in codes]:
                self.journal.note(
                    f"Codes that are not known for this corpus were kept as labels in {origin}: {quote_list(unknown)}."
                )
            return languages | {label: codes[label.upper()] for label in counts if label.upper() in codes}
        # In learner corpora, SW is Swedish more often than Swahili.
        language_by_code = {
            label: name for label in possible_codes if label != "SW" and (name := language_from_code(label))
        }
        if codes is None and (
            len(language_by_code) < len(possible_codes) or 2 * (len(language_by_code) + len(languages)) <= len(counts)
        ):
            if language_by_code:
                self.journal.note(
                    f"Codes such as {quote_list(language_by_code, 2)} in {origin} are kept as typed, because not all "
                    "of its labels are well-known languages. To replace a code with a language's name, pass --set "
                    "l1.merge.CODE=NAME."
                )
            return languages
        return languages | language_by_code

    def _standard_name(self, label: str) -> str:
        return (self.settings.map and lookup_language(label)) or label

    def normalise(self, label: str) -> str:
        """Return a key under which the different spellings of one L1 compare equal."""
        return comparison_key(self._standard_name(label))


def _is_implausible_name(label: str) -> bool:
    return any(map(str.isdigit, label)) or len(label.split()) > 3 or label.casefold() in ("yes", "no", "test")
