"""Counted syntactic features (section 2.3). They take the parser's trees and labels as they are, in any scheme."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from nli_spark.features.families.family import PARSE_LAYERS, Counted
from nli_spark.text.conllu import Token
from nli_spark.text.essay import Essay
from nli_spark.text.trees import Node

TokenLabeller = Callable[[Token], str]


def unigrams(essay: Essay) -> Iterator[str]:
    return (node.relation for tree in essay.trees for node in tree)


def tree_bigrams(essay: Essay) -> Iterator[str]:
    return (f"{node.head.relation} {node.relation}" for tree in essay.trees for node in tree if node.head)


def linear_bigrams(essay: Essay) -> Iterator[str]:
    return (f"{left.relation} {right.relation}" for tree in essay.trees for left, right in pairwise(tree))


def triples(label: TokenLabeller, essay: Essay) -> Iterator[str]:
    for tree in essay.trees:
        for node in tree:
            if head := node.head:
                yield f"{label(head.token)} {_format_link(head, node)} {label(node.token)}"


def subtrees(label: TokenLabeller, essay: Essay) -> Iterator[str]:
    for tree in essay.trees:
        for node in tree:
            if node.head and node.head.head:
                head, grandparent = node.head, node.head.head
                yield (
                    f"{label(grandparent.token)} {_format_link(grandparent, head)} {label(head.token)} "
                    f"{_format_link(head, node)} {label(node.token)}"
                )


def _format_link(head: Node, dependent: Node) -> str:
    """Format a relation with an arrow that points from the head towards the dependent."""
    return f"{dependent.relation}>" if head.position < dependent.position else f"<{dependent.relation}"


def _coarse_tag(token: Token) -> str:
    return token.coarse


def _normalised_form(token: Token) -> str:
    return token.form.lower().replace("’", "'")


FAMILIES = {
    "dependency-unigrams": Counted(unigrams, PARSE_LAYERS),
    "dependency-tree-bigrams": Counted(tree_bigrams, PARSE_LAYERS),
    "dependency-linear-bigrams": Counted(linear_bigrams, PARSE_LAYERS),
    "pos-triples": Counted(partial(triples, _coarse_tag), PARSE_LAYERS),
    "lexical-triples": Counted(partial(triples, _normalised_form), PARSE_LAYERS),
    "pos-subtrees": Counted(partial(subtrees, _coarse_tag), PARSE_LAYERS),
    "lexical-subtrees": Counted(partial(subtrees, _normalised_form), PARSE_LAYERS),
}
