"""The supported dependency label schemes, each as one table of what is specific to it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from nli_spark.errors import InputError, quote_list

# A treebank may add a label or two of its own.
MAX_UNKNOWN_SHARE = 0.1


@dataclass(frozen=True)
class Scheme:
    """A dependency label scheme.

    The sets of labels apply after content words have been made heads. Subtypes, as in `acl:relcl`, are ignored.
    """

    name: str
    labels: frozenset[str]
    noun_modifiers: frozenset[str]
    subordinate: frozenset[str]
    non_arguments: frozenset[str]  # dependents that do not count towards the arity of a verb
    # A dependent with one of these labels takes the place of its head, which gets the label given here.
    promoted: dict[str, str] = field(default_factory=dict)
    chains_conjuncts: bool = False  # whether a conjunct depends on the previous one instead of the first


def _labels(names: str) -> frozenset[str]:
    return frozenset(names.split())


UNIVERSAL = Scheme(
    "Universal Dependencies",
    labels=_labels(
        "acl advcl advmod amod appos aux case cc ccomp clf compound conj cop csubj dep det discourse dislocated expl "
        "fixed flat goeswith iobj list mark nmod nsubj nummod obj obl orphan parataxis punct reparandum root "
        "vocative xcomp"
    ),
    noun_modifiers=_labels("nmod amod compound"),
    subordinate=_labels("acl advcl ccomp csubj xcomp"),
    non_arguments=_labels("aux case cc compound conj cop discourse fixed goeswith mark parataxis punct reparandum"),
)

SPACY_ENGLISH = Scheme(
    "spaCy's English labels",
    labels=_labels(
        "acl acomp advcl advmod agent amod appos attr aux auxpass case cc ccomp compound conj csubj csubjpass dative "
        "dep det dobj expl intj mark meta neg nmod npadvmod nsubj nsubjpass nummod oprd parataxis pcomp pobj poss "
        "preconj predet prep prt punct quantmod relcl root xcomp"
    ),
    noun_modifiers=_labels("nmod amod compound prep poss"),
    subordinate=_labels("acl advcl ccomp csubj csubjpass pcomp relcl xcomp"),
    non_arguments=_labels("aux auxpass case cc compound conj cop intj mark parataxis preconj prt punct"),
    promoted={"pobj": "case", "pcomp": "mark", "attr": "cop", "acomp": "cop"},
    chains_conjuncts=True,
)

SCHEMES = (UNIVERSAL, SPACY_ENGLISH)


def base_relation(relation: str) -> str:
    """Return a dependency label without its subtype, in lower case."""
    return relation.partition(":")[0].lower()


def detect_scheme(relations: Sequence[str], origin: str, max_unknown_share: float = MAX_UNKNOWN_SHARE) -> Scheme:
    """Return the scheme that covers the most of a document's labels, or raise an error if too many are unknown."""
    counts = Counter(map(base_relation, relations))
    scheme = max(SCHEMES, key=lambda scheme: sum(counts[label] for label in scheme.labels))
    unknown_labels = [label for label, _ in counts.most_common() if label not in scheme.labels]
    if sum(counts[label] for label in unknown_labels) > max_unknown_share * len(relations):
        raise InputError(
            f"The dependency relations of {origin!r}, such as {quote_list(unknown_labels, 3)}, are from an unknown "
            f"scheme. Measures of tree shape need {' or '.join(scheme.name for scheme in SCHEMES)}. Use a parser that "
            "gives such labels, or choose other feature families."
        )
    return scheme


def require_known_labels(labels: Sequence[str], parser: str) -> None:
    """Raise an error unless a parser's labels belong to a known scheme.

    The tolerance is higher than for a document, since the list has each label once and so overweights rare ones.
    """
    detect_scheme(labels, parser, max_unknown_share=0.5)
