"""Measures of parse tree shape (section 2.3), computed on trees of words in which content words are the heads."""

from collections.abc import Callable, Iterator

from nli_spark.features.families.family import PARSE_LAYERS, Counted, Family, Measured, bin_names, bin_shares, mean
from nli_spark.text.essay import Essay
from nli_spark.text.trees import Node, breadth_first_order

_NOMINAL_TAGS = {"NOUN", "PROPN", "PRON", "NUM"}
_CHAIN_DEPTHS = range(1, 5)
_CLAUSE_DEPTHS = range(1, 4)
_ARITIES = range(7)


def tree_depth(essay: Essay) -> list[float]:
    return [mean([max(_links_above(tree, lambda node: True).values()) for tree in essay.content_trees])]


def complement_chains(essay: Essay) -> list[float]:
    def is_link(node: Node) -> bool:
        return bool(
            node.head and node.head.token.coarse in _NOMINAL_TAGS and node.relation in essay.scheme.noun_modifiers
        )

    depths = []
    for tree in essay.content_trees:
        depth_below = dict.fromkeys(tree, 0)
        for node in reversed(breadth_first_order(tree)):
            if node.head and is_link(node):
                depth_below[node.head] = max(depth_below[node.head], depth_below[node] + 1)
        depths += [depth for node, depth in depth_below.items() if depth and not is_link(node)]
    return [mean(depths), *bin_shares(depths, _CHAIN_DEPTHS)]


def root_tags(essay: Essay) -> Iterator[str]:
    return (node.token.coarse for tree in essay.content_trees for node in tree if not node.head)


def verb_arity(essay: Essay) -> list[float]:
    arities = [
        sum(child.relation not in essay.scheme.non_arguments for child in node.children)
        for tree in essay.content_trees
        for node in tree
        if node.token.coarse == "VERB"
    ]
    return [mean(arities), *bin_shares(arities, _ARITIES)]


def subordination(essay: Essay) -> list[float]:
    def is_embedded(node: Node) -> bool:
        return node.relation in essay.scheme.subordinate and _is_predicate(node)

    is_subordinate, depths = [], []
    for tree in essay.content_trees:
        clause_depth = _links_above(tree, is_embedded)
        clauses = [
            node for node in tree if is_embedded(node) or not node.head or node.relation in ("conj", "parataxis")
        ]
        is_subordinate += [clause_depth[node] > 0 for node in clauses if _is_predicate(node)]
        max_depth_below = dict(clause_depth)
        for node in reversed(breadth_first_order(tree)):
            if node.head:
                max_depth_below[node.head] = max(max_depth_below[node.head], max_depth_below[node])
        depths += [max_depth_below[node] for node in tree if is_embedded(node) and clause_depth[node] == 1]
    return [mean(is_subordinate), mean(depths), *bin_shares(depths, _CLAUSE_DEPTHS)]


def link_length(essay: Essay) -> list[float]:
    lengths = [
        [abs(node.position - node.head.position) - 1 for node in tree if node.head] for tree in essay.content_trees
    ]
    return [mean([length for links in lengths for length in links]), mean([max(links) for links in lengths if links])]


def _is_predicate(node: Node) -> bool:
    return node.token.coarse in ("VERB", "AUX") or any(child.relation == "cop" for child in node.children)


def _links_above(tree: list[Node], is_counted: Callable[[Node], bool]) -> dict[Node, int]:
    """Return, for each node, the number of links on its path from the root that satisfy `is_counted`."""
    n_links: dict[Node, int] = {}
    for node in breadth_first_order(tree):
        n_links[node] = n_links[node.head] + is_counted(node) if node.head else 0
    return n_links


FAMILIES: dict[str, Family] = {
    "tree-depth": Measured(["tree_depth"], tree_depth, PARSE_LAYERS),
    "complement-chains": Measured(
        ["complement_chain_depth", *bin_names("complement_chains_of", _CHAIN_DEPTHS)], complement_chains, PARSE_LAYERS
    ),
    "root-pos": Counted(root_tags, PARSE_LAYERS),
    "verb-arity": Measured(["verb_arity", *bin_names("verbs_of_arity", _ARITIES)], verb_arity, PARSE_LAYERS),
    "subordination": Measured(
        ["subordinate_clauses", "subordinate_chain_depth", *bin_names("subordinate_chains_of", _CLAUSE_DEPTHS)],
        subordination,
        PARSE_LAYERS,
    ),
    "link-length": Measured(["link_length", "longest_link_length"], link_length, PARSE_LAYERS),
}
