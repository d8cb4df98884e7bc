"""Gives each L1 one name, however its sources spell it."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from nli_spark.corpus.languages import language_coded, language_named, language_of
from nli_spark.errors import listing, plural
from nli_spark.feedback.journal import Journal
from nli_spark.settings.study import L1

_CODE = re.compile(r"[A-Za-z]{2,3}")


@dataclass
class Labeller:
    settings: L1
    journal: Journal
    mappings: dict[str, dict[str, str]] = field(default_factory=dict)  # by source: as typed, to the name used
    _spellings: dict[str, str] = field(default_factory=dict)

    def names_for(
        self, source: str, origin: str, counts: Mapping[str, int], codes: Mapping[str, str] | None
    ) -> dict[str, str]:
        """`codes` is a named corpus's own table. If it is empty, the corpus uses ISO codes or names."""
        names = {label: label for label in counts}
        if self.settings.map:
            languages = self._languages(origin, counts, codes)
            # Of labels that differ only in case, the commonest spelling stands for all.
            for label in sorted(counts, key=lambda label: (-counts[label], label)):
                names[label] = languages.get(label) or self._spellings.setdefault(label.casefold(), label)
            odd = Counter({label: count for label, count in counts.items() if label not in languages})
            if odd and odd.total() < sum(counts.values()) / 2:
                shown = listing((f"{label} ({count:,})" for label, count in odd.most_common()), 20)
                self.journal.warn(
                    f"In {origin}, the L1 of {plural(odd.total(), 'document')} is no well-known language and is kept "
                    f"as typed: {shown}. Choose L1s with --labels."
                )
        merges = {self.standard(old): self._standard_name(new) for old, new in self.settings.merge.items()}
        names = {label: merges.get(self.standard(name), name) for label, name in names.items()}
        self.mappings[source] = {label: name for label, name in names.items() if label != name}
        return names

    def resolve(self, alias: str, present: Collection[str]) -> str | None:
        """The L1 that a name or code from the user stands for."""
        aliases = {self.standard(name): name for name in present}
        for mapping in self.mappings.values():
            aliases = {self.standard(typed): name for typed, name in mapping.items()} | aliases
            aliases |= {typed.casefold(): name for typed, name in mapping.items()}
        aliases |= {name.casefold(): name for name in present}
        return alias if alias in present else aliases.get(alias.casefold()) or aliases.get(self.standard(alias))

    def _languages(self, origin: str, counts: Mapping[str, int], codes: Mapping[str, str] | None) -> dict[str, str]:
        languages = {label: name for label in counts if (name := language_named(label))}
        # "NA" is how R writes a missing value, and says nothing of the other labels.
        short = [label for label in counts if label not in languages and _CODE.fullmatch(label) and label != "NA"]
        if codes:
            if unknown := [label for label in counts if label not in languages and label.upper() not in codes]:
                self.journal.note(f"The code {listing(unknown)} in {origin} is not known, and is kept as the label.")
            return languages | {label: codes[label.upper()] for label in counts if label.upper() in codes}
        # In learner corpora, SW is Swedish more often than Swahili.
        coded = {label: name for label in short if label != "SW" and (name := language_coded(label))}
        if codes is None and (len(coded) < len(short) or 2 * (len(coded) + len(languages)) <= len(counts)):
            if coded:
                self.journal.note(
                    f"Codes such as {listing(coded, 2)} in {origin} are kept as typed, since its labels are not "
                    "all well-known languages. Name any with --set l1.merge.CODE=NAME."
                )
            return languages
        return languages | coded

    def _standard_name(self, label: str) -> str:
        return (self.settings.map and language_of(label)) or label

    def standard(self, label: str) -> str:
        return self._standard_name(label).casefold()
