"""A concordance query, as the user wrote it and as it was parsed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from nli_spark.analysis.search.index import Index, Matches
from nli_spark.analysis.search.reading import SearchTarget
from nli_spark.analysis.search.syntax import (
    PUNCTUATION_HINT,
    SYNTAX,
    Phrase,
    Term,
    format_slot,
    ignored_marks,
    literal_phrase,
    parse_phrases,
    unknown_tags,
)
from nli_spark.errors import quote_list, quoted
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.text.folding import fold_spelling, is_turkish
from nli_spark.text.preparation import NO_PREPARATION, Preparation
from nli_spark.text.spans import locate_tokens
from nli_spark.text.streams import CHARACTER_STREAMS, TAGS, UNIVERSAL_TAGS
from nli_spark.text.surface_tokens import SPACE_SYMBOL
from nli_spark.text.typing_habits import normalise_typing


@dataclass(frozen=True)
class Query:
    """A parsed query. Without a block, it matches words in any of their spellings, and fine or coarse tags."""

    text: str
    stream: str | None
    block: VocabularyBlock | None
    phrases: list[Phrase] = field(repr=False)
    preparation: Preparation = NO_PREPARATION  # of the texts that it is matched in
    ignores_case: bool = False  # whether a block's tokens match in any capitalisation

    @staticmethod
    def parse(text: str, stream: str | None, block: VocabularyBlock | None) -> "Query":
        """Parse a query. `block` is the feature block that `stream` names."""
        phrases = parse_phrases(text, stream, is_sequence=not block or block.separator == " ")
        terms = (term for phrase in phrases for slot in phrase for option in slot for term in option)
        if stream is None and not any(term.tag for term in terms):
            stream = "word"
        return Query(text, stream, block, phrases)

    @staticmethod
    def from_item(item: str, stream: str, block: VocabularyBlock | None) -> "Query":
        """Build a literal query, with no wildcards, for an item as it is spelled in the evidence."""
        return Query(item, stream, block, [literal_phrase(block.item_tokens(item) if block else item.split(" "))])

    @property
    def items(self) -> list[str]:
        """Return the normalized spelling of each slot, with `||` between phrases."""
        turkish = is_turkish(self.text)
        items = []
        for phrase in self.phrases:
            slots = (
                [tuple(self._normalize_term(term, turkish) for term in option) for option in slot] for slot in phrase
            )
            items += ["||", *map(format_slot, slots)]
        return items[1:]

    @property
    def description(self) -> str:
        """Describe for the user how the query was interpreted."""
        where = f"in the stream {self.stream}" if self.stream else "as words and tags"
        return f"{quoted(' '.join(self.items))}, {where}"

    @property
    def notes(self) -> list[str]:
        if self.stream not in (None, "word"):
            return []
        notes = []
        if marks := ignored_marks(self.text):
            notes.append(f"The punctuation {quote_list(marks)} in the query was ignored. {PUNCTUATION_HINT}")
        if "|" in self.text and len(self.phrases) == 1 and len(self.phrases[0]) > 1:
            notes.append("The bar was read as a choice between words. Between whole phrases, put ||.")
        return notes

    @property
    def advice_if_unmatched(self) -> str:
        """Return the likeliest reason why nothing matches."""
        if self.block or not (tags := unknown_tags(self.text)):
            return f"Check the spelling. In a query, {SYNTAX}."
        return (
            f"There is no standard part-of-speech tag {quote_list(tags)}, and punctuation has no tag. The universal "
            f"tags are {', '.join(sorted(UNIVERSAL_TAGS))}. The Penn tags, for English, are "
            f"{', '.join(sorted(TAGS - UNIVERSAL_TAGS))}."
        )

    @property
    def target(self) -> SearchTarget:
        return SearchTarget(self.block, self.stream is None, self.preparation, self.ignores_case)

    @property
    def survives_normalisation(self) -> bool:
        """Return whether a text can still contain this query once its typing has been normalised."""
        if self.stream not in ("token", *CHARACTER_STREAMS):
            return True
        # The words around it keep its letters from being taken for the whole text's style of capitals.
        typed = self.text.replace(SPACE_SYMBOL, " ")
        text = f"Ab cd {typed} ef gh" if self.stream == "token" else f"Ab cd{typed}{' ' * (not typed[-1].isspace())}ef"
        before, after = (locate_tokens(self.stream, spelling, None)[0] for spelling in (text, normalise_typing(text)))
        return before == after

    def find(self, index: Index, check_abort: Callable[[], None] = lambda: None) -> Matches:
        return index.find(self.phrases, self._normalize_term, check_abort)

    def _normalize_term(self, term: Term, is_turkish: bool) -> Term:
        """Normalize a term's word. Parsing keeps a capital I, since its lower case differs in Turkish."""
        if self.ignores_case:
            return term._replace(word=fold_spelling(term.word.lower(), keeps_dotless=False))
        if self.block:
            return term._replace(word=term.word.replace("I", "i")) if self.stream == "word" else term
        return term._replace(
            word=fold_spelling(term.word.replace("I", "ı" if is_turkish else "i"), keeps_dotless=is_turkish)
        )
