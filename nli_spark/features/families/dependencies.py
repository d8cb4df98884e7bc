"""Counted syntactic features (section 2.3). They take the parser's trees and labels as they are, in any scheme."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from nli_spark.features.families.family import PARSED, Counted
from nli_spark.text.conllu import Token
from nli_spark.text.essay import Essay
from nli_spark.text.trees import Node

Naming = Callable[[Token], str]


def unigrams(essay: Essay) -> Iterator[str]:
    return (node.relation for tree in essay.trees for node in tree)


def tree_bigrams(essay: Essay) -> Iterator[str]:
    return (f"{node.head.relation} {node.relation}" for tree in essay.trees for node in tree if node.head)


def linear_bigrams(essay: Essay) -> Iterator[str]:
    return (f"{left.relation} {right.relation}" for tree in essay.trees for left, right in pairwise(tree))


def triples(name: Naming, essay: Essay) -> Iterator[str]:
    for tree in essay.trees:
        for node in tree:
            if head := node.head:
                yield f"{name(head.token)} {_link(head, node)} {name(node.token)}"


def subtrees(name: Naming, essay: Essay) -> Iterator[str]:
    for tree in essay.trees:
        for node in tree:
            if node.head and node.head.head:
                head, top = node.head, node.head.head
                yield f"{name(top.token)} {_link(top, head)} {name(head.token)} {_link(head, node)} {name(node.token)}"


def _link(head: Node, dependent: Node) -> str:
    """Format a relation with an arrow that points from the head towards the dependent."""
    return f"{dependent.relation}>" if head.place < dependent.place else f"<{dependent.relation}"


def _by_tag(token: Token) -> str:
    return token.coarse


def _by_form(token: Token) -> str:
    return token.form.lower().replace("’", "'")


FAMILIES = {
    "dependency-unigrams": Counted(unigrams, PARSED),
    "dependency-tree-bigrams": Counted(tree_bigrams, PARSED),
    "dependency-linear-bigrams": Counted(linear_bigrams, PARSED),
    "pos-triples": Counted(partial(triples, _by_tag), PARSED),
    "lexical-triples": Counted(partial(triples, _by_form), PARSED),
    "pos-subtrees": Counted(partial(subtrees, _by_tag), PARSED),
    "lexical-subtrees": Counted(partial(subtrees, _by_form), PARSED),
}
