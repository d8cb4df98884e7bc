"""Tests of each feature family on sentences that were parsed by hand."""

import math

import pytest

import nli_spark
from nli_spark.errors import InputError
from nli_spark.features.families import COUNTED_FAMILIES, FAMILIES
from nli_spark.features.families.family import Counted
from nli_spark.text.conllu import Token, to_conllu
from nli_spark.text.essay import Essay
from tests.helpers import configured

# The columns are the form, the coarse tag and the fine tag, then the head and relation in Universal Dependencies,
# then the head and relation in spaCy's English scheme.
LONG = """
    The      DET    DT     2 det        2 det
    friend   NOUN   NN     7 nsubj      7 nsubj
    of       ADP    IN     6 case       2 prep
    my       PRON   PRP$   6 nmod:poss  6 poss
    old      ADJ    JJ     6 amod       6 amod
    teacher  NOUN   NN     2 nmod       3 pobj
    said     VERB   VBD    0 root       0 ROOT
    that     SCONJ  IN    10 mark      10 mark
    she      PRON   PRP   10 nsubj     10 nsubj
    wanted   VERB   VBD    7 ccomp      7 ccomp
    to       PART   TO    12 mark      12 aux
    leave    VERB   VB    10 xcomp     10 xcomp
    .        PUNCT  .      7 punct      7 punct
"""
COPULA = """
    It       PRON   PRP    4 nsubj      2 nsubj
    is       AUX    VBZ    4 cop        0 ROOT
    not      PART   RB     4 advmod     2 neg
    cheap    ADJ    JJ     0 root       2 acomp
    .        PUNCT  .      4 punct      2 punct
"""
SHORT = """
    Go       VERB   VB     0 root       0 ROOT
    to       ADP    IN     3 case       1 prep
    bed      NOUN   NN     1 obl        2 pobj
"""
LIST = """
    Eat      VERB   VB     0 root       0 ROOT
    figs     NOUN   NNS    1 obj        1 dobj
    ,        PUNCT  ,      4 punct      2 punct
    nuts     NOUN   NNS    2 conj       2 conj
    and      CCONJ  CC     6 cc         4 cc
    peas     NOUN   NNS    2 conj       4 conj
"""


def essay(*tables, scheme="ud"):
    sentences = [[line.split() for line in table.strip().splitlines()] for table in tables]
    head_column = 3 if scheme == "ud" else 5
    conllu = to_conllu(
        [Token(row[0], "_", *row[1:3], *row[head_column : head_column + 2]) for row in rows] for rows in sentences
    )
    return Essay("essay", " ".join(row[0] for rows in sentences for row in rows), conllu, "B1", "travel")


def family_values(name, essay):
    family = FAMILIES[name]
    return list(family.items(essay) if isinstance(family, Counted) else family.measure(essay))


WITHOUT_RELATIONS = {
    "sentence-length": [(4 + 3) / 2],
    "word-length": [(2 + 2 + 3 + 5 + 2 + 2 + 3) / 7],
    "document-length": [7],
    "coarse-pos-unigrams": ["PRON", "AUX", "PART", "ADJ", "PUNCT", "VERB", "ADP", "NOUN"],
    "coarse-pos-bigrams": ["PRON AUX", "AUX PART", "PART ADJ", "ADJ PUNCT", "PUNCT VERB", "VERB ADP", "ADP NOUN"],
    "fine-pos-unigrams": ["PRP", "VBZ", "RB", "JJ", ".", "VB", "IN", "NN"],
    "fine-pos-bigrams": ["PRP VBZ", "VBZ RB", "RB JJ", "JJ .", ". VB", "VB IN", "IN NN"],
    "verbal-chunks": ["VBZ RB", "VB"],  # The chunks are "is not" and "Go".
    "lexical-density": [3 / 7],  # The content words are "cheap", "go" and "bed".
    "level": ["B1"],
    "prompt": ["travel"],
}
# These are the items of "Go to bed" in Universal Dependencies and in spaCy's scheme.
BY_SCHEME = {
    "dependency-unigrams": (["root", "case", "obl"], ["ROOT", "prep", "pobj"]),
    "dependency-linear-bigrams": (["root case", "case obl"], ["ROOT prep", "prep pobj"]),
    "dependency-tree-bigrams": (["obl case", "root obl"], ["ROOT prep", "prep pobj"]),
    "pos-triples": (["NOUN <case ADP", "VERB obl> NOUN"], ["VERB prep> ADP", "ADP pobj> NOUN"]),
    "lexical-triples": (["bed <case to", "go obl> bed"], ["go prep> to", "to pobj> bed"]),
    "pos-subtrees": (["VERB obl> NOUN <case ADP"], ["VERB prep> ADP pobj> NOUN"]),
    "lexical-subtrees": (["go obl> bed <case to"], ["go prep> to pobj> bed"]),
}
# These are the measures of LONG and COPULA together, which are the same in either scheme.
TREE_SHAPES = {
    # The longest paths are said → friend → teacher → my, and cheap → it.
    "tree-depth": [(3 + 1) / 2],
    # The only chain is friend → teacher → old. The shares of depths 1 to 4 follow the mean.
    "complement-chains": [2, 0, 1, 0, 0],
    "root-pos": ["VERB", "ADJ"],
    # The verbs are said (friend, wanted), wanted (she, leave) and leave (). The shares of arities 0 to 6 follow.
    "verb-arity": [4 / 3, 1 / 3, 0, 2 / 3, 0, 0, 0, 0],
    # Of said, wanted, leave and cheap, two are subordinate, in one chain. The shares of depths 1 to 3 follow.
    "subordination": [2 / 4, 2, 0, 1, 0],
    # The numbers of words between each word and its head are 0 4 2 1 0 3 1 0 2 0 1, and 2 1 0.
    "link-length": [(14 + 3) / (11 + 3), (4 + 2) / 2],
}


def test_every_family_can_be_named_in_a_recipe():
    recipe = configured("train", {f"features.{name}.min_df": 1 for name in FAMILIES}).recipes[0]
    assert [recipe.features[name].family for name in FAMILIES] == list(FAMILIES)


@pytest.mark.parametrize("name", WITHOUT_RELATIONS)
def test_families_that_need_no_dependency_relations_give_the_expected_values(name):
    assert family_values(name, essay(COPULA, SHORT)) == pytest.approx(WITHOUT_RELATIONS[name])


@pytest.mark.parametrize("name", BY_SCHEME)
def test_a_counted_family_keeps_the_labels_of_its_dependency_scheme(name):
    assert tuple(family_values(name, essay(SHORT, scheme=scheme)) for scheme in ("ud", "spacy")) == BY_SCHEME[name]


@pytest.mark.parametrize("scheme", ["ud", "spacy"])
@pytest.mark.parametrize("name", TREE_SHAPES)
def test_tree_shape_measures_give_the_expected_values_in_either_scheme(name, scheme):
    assert family_values(name, essay(LONG, COPULA, scheme=scheme)) == pytest.approx(TREE_SHAPES[name])


@pytest.mark.parametrize("scheme", ["ud", "spacy"])
def test_coordinated_items_do_not_each_add_to_the_tree_depth(scheme):
    assert family_values("tree-depth", essay(LIST, scheme=scheme)) == [3]  # The path is eat → figs → peas → and.


def test_the_type_token_ratio_uses_the_first_fifty_words_and_is_undefined_for_fewer():
    assert family_values("type-token-ratio", Essay(text="One two, one. " * 17 + "more new words")) == [2 / 50]
    assert math.isnan(family_values("type-token-ratio", Essay(text="word " * 49))[0])


def test_a_mean_over_no_items_is_nan_rather_than_zero():
    assert all(map(math.isnan, family_values("complement-chains", essay(SHORT))))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Er PRON PPER 2 sb\nsieht VERB VVFIN 0 ROOT\nsie PRON PPER 2 oa", "such as 'sb', 'oa', are from an unknown"),
        ("a NOUN NN 2 nmod\nb NOUN NN 1 nmod", "heads that run in a circle"),
        ("a NOUN NN _ _", "lacks the layer 'heads'"),
    ],
)
def test_trees_that_cannot_be_measured_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        family_values("tree-depth", essay(table))


def test_an_item_with_a_line_break_is_the_same_in_training_and_in_prediction(monkeypatch):
    for registry in (FAMILIES, COUNTED_FAMILIES):
        monkeypatch.setitem(registry, "breaks", Counted(lambda essay: [f"{essay.text[0]}\n{essay.text[0]}"]))
    essays = [{"text": f"{label} {number}", "l1": label * 4} for label in "ab" for number in range(5)]
    model = nli_spark.train(
        essays, recipe="bykh2012", settings={"features.breaks.min_df": 2, "features.ngrams.min_df": 9}
    )
    assert [prediction.label for prediction in model.predict(["a", "b"])] == ["aaaa", "bbbb"]
