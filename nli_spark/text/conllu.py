"""Reads and writes CoNLL-U, the format in which all annotation is stored, whatever its source."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

NONE = "_"


class Token(NamedTuple):
    form: str
    lemma: str = NONE
    coarse: str = NONE  # UPOS
    fine: str = NONE  # XPOS, which for English is the Penn tag
    head: str = NONE  # counted from 1 within the sentence; 0 for the root
    relation: str = NONE
    space_after: bool = True


def sentences(conllu: str) -> list[list[Token]]:
    """Parse CoNLL-U into sentences of tokens, skipping multiword tokens (1-2) and empty nodes (1.1)."""
    found = []
    for block in conllu.split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        tokens = [
            Token(row[1], row[2], row[3], row[4], row[6], row[7], "SpaceAfter=No" not in row[9])
            for row in rows
            if row[0].isdigit()
        ]
        if tokens:
            found.append(tokens)
    return found


def to_conllu(annotated: Iterable[Sequence[Token]]) -> str:
    return "\n\n".join(
        "\n".join(_line(number, token) for number, token in enumerate(sentence, start=1))
        for sentence in annotated
        if sentence
    )


def _line(number: int, token: Token) -> str:
    form, lemma, coarse, fine, head, relation = (cell or NONE for cell in token[:6])
    misc = NONE if token.space_after else "SpaceAfter=No"
    return f"{number}\t{form}\t{lemma}\t{coarse}\t{fine}\t_\t{head}\t{relation}\t_\t{misc}"


def surface(block: str) -> str:
    """Return a sentence's original text: its `# text` comment, or else its tokens with their spacing."""
    pieces = []
    covered = 0
    for line in block.split("\n"):
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            if key.strip() == "text":
                return value.strip()
            continue
        cells = line.split("\t")
        if "." not in cells[0] and int(cells[0].partition("-")[0]) > covered:
            covered = int(cells[0].rpartition("-")[2])
            pieces.append(cells[1] + ("" if "SpaceAfter=No" in cells[9] else " "))
    return "".join(pieces).strip()


def split_text(conllu: str) -> str:
    """Return pretokenized text, with one sentence on each line and spaces between its tokens."""
    return "\n".join(" ".join("_".join(token.form.split()) for token in tokens) for tokens in sentences(conllu))
