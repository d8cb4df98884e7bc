"""Fixtures for the annotation tests. The sentences are our own."""

import pytest

# Each token has its form, lemma, UPOS tag, Penn tag, head and relation.
SENTENCES = [
    "The the DET DT 2 det|cats cat NOUN NNS 3 nsubj|sleep sleep VERB VBP 0 root|. . PUNCT . 3 punct",
    "She she PRON PRP 3 nsubj|can can AUX MD 3 aux|read read VERB VB 0 root|two two NUM CD 6 nummod"
    "|old old ADJ JJ 6 amod|books book NOUN NNS 3 obj|quickly quickly ADV RB 3 advmod|. . PUNCT . 3 punct",
]


@pytest.fixture(scope="session")
def treebank():
    """Return the CoNLL-U of each sentence."""

    def line(number, token):
        form, lemma, coarse, fine, head, relation = token.split()
        return "\t".join([str(number), form, lemma, coarse, fine, "_", head, relation, "_", "_"])

    return [
        "\n".join(line(*numbered) for numbered in enumerate(sentence.split("|"), start=1)) for sentence in SENTENCES
    ]


@pytest.fixture(scope="session")
def grammar_essays():
    """Return essays of two L1s that differ only in grammar. No two essays share a noun or a main verb."""
    nouns = ["dog", "cat", "teacher", "student", "doctor", "farmer", "child", "driver", "singer", "writer"]
    nouns += ["nurse", "pilot"]
    verbs = ["walk", "talk", "jump", "play", "work", "cook", "paint", "laugh", "wait", "call", "help", "clean"]
    patterns = {"past": "The {}s {}ed slowly.", "future": "The {} will {} slowly."}
    return [
        {"id": f"{label}{number}", "l1": label, "text": pattern.format(nouns[number], verbs[number])}
        for half, (label, pattern) in enumerate(patterns.items())
        for number in range(6 * half, 6 * half + 6)
    ]
