"""Reads and writes CoNLL-U, the format in which all annotation is stored, whatever its source."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

NONE = "_"


class Token(NamedTuple):
    """One token of a CoNLL-U sentence. A missing field is `NONE`."""

    form: str
    lemma: str = NONE
    coarse: str = NONE  # UPOS
    fine: str = NONE  # XPOS, which for English is the Penn tag
    head: str = NONE  # counted from 1 within the sentence; 0 for the root
    relation: str = NONE
    space_after: bool = True


def parse_conllu(conllu: str) -> list[list[Token]]:
    """Parse CoNLL-U into sentences of tokens, skipping multiword tokens (1-2) and empty nodes (1.1)."""
    parsed = []
    for block in conllu.split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        tokens = [
            Token(row[1], row[2], row[3], row[4], row[6], row[7], "SpaceAfter=No" not in row[9])
            for row in rows
            if row[0].isdigit()
        ]
        if tokens:
            parsed.append(tokens)
    return parsed


def to_conllu(token_lists: Iterable[Sequence[Token]]) -> str:
    return "\n\n".join(
        "\n".join(_format_token(token_id, token) for token_id, token in enumerate(sentence, start=1))
        for sentence in token_lists
        if sentence
    )


def _format_token(token_id: int, token: Token) -> str:
    form, lemma, coarse, fine, head, relation = (cell or NONE for cell in token[:6])
    misc = NONE if token.space_after else "SpaceAfter=No"
    return f"{token_id}\t{form}\t{lemma}\t{coarse}\t{fine}\t_\t{head}\t{relation}\t_\t{misc}"


def sentence_text(sentence: str) -> str:
    """Return a sentence's original text: its `# text` comment, or else its tokens with their spacing."""
    pieces = []
    last_token_id = 0
    for line in sentence.split("\n"):
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            if key.strip() == "text":
                return value.strip()
            continue
        cells = line.split("\t")
        if "." not in cells[0] and int(cells[0].partition("-")[0]) > last_token_id:
            last_token_id = int(cells[0].rpartition("-")[2])
            pieces.append(cells[1] + ("" if "SpaceAfter=No" in cells[9] else " "))
    return "".join(pieces).strip()


def to_pretokenized_text(conllu: str) -> str:
    """Return pretokenized text, with one sentence on each line and spaces between its tokens."""
    return "\n".join(" ".join("_".join(token.form.split()) for token in tokens) for tokens in parse_conllu(conllu))
