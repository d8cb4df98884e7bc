"""Dependency trees, and the transformations that make trees from different label schemes comparable."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from nli_spark.text.conllu import Token
from nli_spark.text.schemes import Scheme, base_relation


class NotATreeError(Exception):
    """The heads of a sentence form a cycle. The argument is a word that the root does not reach."""


@dataclass(eq=False, slots=True)
class Node:
    """A token in a dependency tree, linked to its head and its dependents."""

    token: Token
    position: int  # the index of the node in its sentence
    relation: str
    head: Node | None = field(default=None, repr=False)
    children: list[Node] = field(default_factory=list, repr=False)

    def attach(self, head: Node | None) -> None:
        if self.head:
            self.head.children.remove(self)
        self.head = head
        if head:
            head.children.append(self)


def build_tree(sentence: list[Token]) -> list[Node]:
    """Build a sentence's tree and return its nodes in sentence order. Raise NotATreeError if heads form a cycle."""
    tree = [Node(token, position, token.relation) for position, token in enumerate(sentence)]
    for node in tree:
        if head := int(node.token.head):
            node.attach(tree[head - 1])
    reached = breadth_first_order(tree)
    if len(reached) < len(tree):
        raise NotATreeError(next(node.token.form for node in tree if node not in reached))
    return tree


def breadth_first_order(tree: list[Node]) -> list[Node]:
    """Return the nodes in breadth-first order, so that each comes after its head."""
    order = [node for node in tree if not node.head]
    for node in order:
        order.extend(node.children)
    return order


def promote_content_heads(tree: list[Node], scheme: Scheme) -> list[Node]:
    """Change the tree in place, so that a preposition or copula depends on its complement."""
    for node in tree:
        node.relation = base_relation(node.relation)
    if scheme.promoted:
        # Deepest first, so that in "out of town" both prepositions end up under the noun.
        for node in reversed(breadth_first_order(tree)):
            if complement := next((child for child in node.children if _is_promoted(child, node, scheme)), None):
                _promote(complement, node, scheme)
    if scheme.chains_conjuncts:
        _flatten_conjuncts(tree)
    return tree


def filter_tree(tree: list[Node], is_kept: Callable[[Token], bool]) -> list[Node]:
    """Remove the nodes that fail `is_kept`, in place, and attach their dependents to their heads. Return the rest."""
    kept: list[Node] = []
    for node in tree:
        if is_kept(node.token):
            node.position = len(kept)
            kept.append(node)
        else:
            for child in list(node.children):
                child.attach(node.head)
            node.attach(None)
    return kept


def _is_promoted(child: Node, head: Node, scheme: Scheme) -> bool:
    if scheme.promoted.get(child.relation) == "cop":  # "seems odd" and "there is a cat" keep their verb as head
        return head.token.coarse == "AUX" and all(other.relation != "expl" for other in head.children)
    return child.relation in scheme.promoted


def _promote(complement: Node, head: Node, scheme: Scheme) -> None:
    label = scheme.promoted[complement.relation]
    is_clause = complement.relation in scheme.subordinate and head.relation != "conj"
    complement.attach(head.head)
    for child in list(head.children):
        child.attach(complement)
    head.attach(complement)
    if not is_clause:
        complement.relation = head.relation
    head.relation = label


def _flatten_conjuncts(tree: list[Node]) -> None:
    """Attach every conjunct to the first one, and each conjunction to the conjunct that follows it."""
    for node in tree:
        if node.relation == "cc" and node.head:
            later = [
                other for other in node.head.children if other.relation == "conj" and other.position > node.position
            ]
            node.attach(min(later, key=lambda other: other.position, default=node.head))
    for node in breadth_first_order(tree):
        if node.relation == "conj" and node.head and node.head.relation == "conj":
            node.attach(node.head.head)
