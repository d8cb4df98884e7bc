"""Looks in the texts as they were read for what a reader cannot know to be wrong."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import bdtrc

from nli_spark.analysis.findings import Finding
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.languages import language_of
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.paths import split_named
from nli_spark.errors import listing, plural


@dataclass(frozen=True)
class _Sequence:
    what: str
    pattern: str  # for RE2
    remedy: str


_ARROW = "(=>|->|→)"
_SEQUENCES = {
    "garbled_text": _Sequence(
        "garbled characters, as from a wrong encoding,",
        r"[ÃÂ][\x{80}-\x{BF}ŸŒœŠšŽž€‚ƒ„†‡ˆ‰‹›˜™]|â€|â\x{80}|ï¿½|\x{FFFD}|[ÐÑ][\x{80}-\x{BF}][ÐÑ]",
        "If some files are UTF-8 and --encoding names another, save them all as UTF-8. Otherwise repair the texts, as "
        "with the package ftfy",
    ),
    "markup": _Sequence(
        "markup",
        r"</?[A-Za-z][^<>\n]{0,200}>|&(?:[a-z]{2,6}|#x?[0-9a-f]{2,5});",
        "Take it out with --set read.markup=strip",
    ),
    "escapes": _Sequence(
        "escape sequences",
        r"\\[nrt]|\\u[0-9a-fA-F]{4}|\\x[0-9a-f]{2}|_x000[AD]_",
        r"Export the texts unescaped, or pass --set 'read.remove=\\[nrt]|\\u\w{4}|\\x\w\w|_x000[AD]_'",
    ),
    "arrow_corrections": _Sequence(
        "inline corrections",
        rf"[{{\[][^{{}}\[\]\n]{{0,80}}{_ARROW}[^{{}}\[\]\n]{{0,80}}[}}\]]",
        rf"Keep the learner's words with --set 'read.remove={_ARROW}[^]}}]*[]}}]|[{{[](?=[^]}}]*{_ARROW})'",
    ),
    "bracket_corrections": _Sequence(
        "inline corrections",
        r"\[[^\[\]\n]{0,80}\]\s?\{[^{}\n]{0,80}\}|\{\+[^{}\n]{0,80}\+\}",
        r"Keep the learner's words with --set 'read.remove=\[-?|-?\]|\{[^}]*\}(<[^>]*>)?'",
    ),
}
# Each is true or false of a text, and should say nothing of its writer's L1.
TRAITS = {
    "capitals": "being typed in capitals",
    "lower_case": "being typed with no capital",
    "line_breaks": "having line breaks",
    "blank_lines": "having empty lines",
    "quote_style": "having curly quotes",
    "spaced_marks": "having a space before every full stop",
}
_TRAIT_PATTERNS = {
    "line_breaks": r"\n",
    "blank_lines": r"\n\s*\n",
    "quote_style": "[‘’“”„]",
}
_SIGNS = pa.schema(
    [("doc", pa.int32()), ("edges", pa.string()), *((name, pa.bool_()) for name in [*_SEQUENCES, *TRAITS])]
)
_EDGE_LINES, _WORDS_OF_A_HEADER = 8, 8
# A sequence is reported if it is in this share of all the texts, or of one L1's and far rarer in the rest.
_COMMON_SHARE, _TIMES_AS_OFTEN, _CHANCE = 0.1, 4, 0.001
_TIMES_THE_MEDIAN, _LONG_TEXT = 20, 1000
_FEW_LABELS = 4


def signs_in(corpus: Corpus) -> dict[str, np.ndarray]:
    """For each document, its header-like lines, and whether it has each sequence and trait."""
    tables = [
        rows.select("key", "text").lookup(corpus.halves(name).filter(pc.field("half") == 0), "key").map(_signs, _SIGNS)
        for name, rows in corpus.rows.items()
    ]
    table = pa.concat_tables(one.collect() for one in tables).sort_by("doc")
    return {name: table[name].to_numpy() for name in table.column_names}


def text_findings(corpus: Corpus, signs: dict[str, np.ndarray]) -> list[Finding]:
    catalog = corpus.catalog
    return [*_own_labels(corpus, signs["edges"]), *_sequences(catalog, signs), *_giants(catalog), *_odd_labels(catalog)]


def _signs(documents: pa.RecordBatch) -> pa.RecordBatch:
    text = documents["text"]
    patterns = {name: one.pattern for name, one in _SEQUENCES.items()} | _TRAIT_PATTERNS
    found = {name: pc.match_substring_regex(text, pattern) for name, pattern in patterns.items()}
    start = pc.utf8_slice_codeunits(text, 0, 300)
    upper, lower = (pc.count_substring_regex(start, pattern) for pattern in (r"\p{Lu}", r"\p{Ll}"))
    found |= {"capitals": pc.greater(upper, lower), "lower_case": pc.invert(pc.match_substring_regex(text, r"\p{Lu}"))}
    found["spaced_marks"] = pc.and_not(
        pc.match_substring(text, " ."), pc.match_substring_regex(text, r"\p{Ll}{3}\.(?:\s|$)")
    )
    return pa.RecordBatch.from_pydict(
        {"doc": documents["doc"], "edges": list(map(_edges, text.to_pylist()))} | found, _SIGNS
    )


def _edges(text: str) -> str:
    """What, near its start or end, looks like a header: a short line that is no sentence, or a tag."""
    lines = [*text[:1000].split("\n")[:_EDGE_LINES], *text[-300:].split("\n")[1:][-2:]]
    pieces = [
        piece
        for line in lines
        for piece in [line, *re.findall(r"^\W*\w+(?: \w+)?\s*[:=]\s*\w+|[<\[(][^<>\[\]()]*[>\])]", line)]
    ]
    is_header = re.compile(r"[:=<\[(|_\t]|^\W*[\w-]+\W*$").search
    return "\n".join(one for one in pieces if len(one.split()) <= _WORDS_OF_A_HEADER and is_header(one))


def _own_labels(corpus: Corpus, edges: np.ndarray) -> Iterator[Finding]:
    catalog, holds = corpus.catalog, np.zeros(len(edges), bool)
    for label, size in catalog.counts("l1").items():
        typed = {old for source in corpus.sources for old, new in source["label_mapping"].items() if new == label}
        # A short code is a word in many a text, so it counts only as it was typed.
        names = [
            re.escape(name) if len(name) < 4 else f"(?i:{re.escape(name)})" for name in {label, *typed} if len(name) > 1
        ]
        pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(names) or '(?!)'})(?![^\W_])")
        has, own = np.array([bool(lines and pattern.search(lines)) for lines in edges]), catalog["l1"] == label
        holds |= has & own if has[own].sum() >= max(2, _COMMON_SHARE * size) and _is_commoner(has, own) else False
    if holds.any():
        first = holds.argmax()
        lines = edges[first].split("\n")
        line = next((one for one in lines if catalog["l1"][first].lower() in one.lower()), lines[0])
        yield Finding(
            "label_in_text",
            f"Found {plural(int(holds.sum()), 'text')} with their own L1 in a header-like line, which gives the "
            f"answer away: {listing([line])} in {listing([catalog['id'][first]])}. Take such lines out with a regular "
            r"expression, as in --set 'read.remove=\A.*' for the first line.",
            catalog["id"][holds].tolist(),
        )


def _sequences(catalog: Catalog, signs: dict[str, np.ndarray]) -> Iterator[Finding]:
    labels = catalog.counts("l1")
    for kind, sequence in _SEQUENCES.items():
        has = signs[kind]
        owners = [
            label
            for label in (labels if has.any() else ())
            if has[own := catalog["l1"] == label].mean() >= _COMMON_SHARE and _is_beyond_chance(has, own, len(labels))
        ]
        if owners or has.mean() >= _COMMON_SHARE:
            where = f", mostly of the L1 {listing(owners)}, which a model can tell by that" if owners else ""
            count, ids = plural(int(has.sum()), "text"), catalog["id"][has].tolist()
            yield Finding(kind, f"Found {sequence.what} in {count}{where}: {listing(ids, 2)}. {sequence.remedy}.", ids)


def _is_commoner(has: np.ndarray, own: np.ndarray) -> bool:
    return bool(own.all() or has[own].mean() > _TIMES_AS_OFTEN * has[~own].mean())


def _is_beyond_chance(has: np.ndarray, own: np.ndarray, tests: int) -> bool:
    return _is_commoner(has, own) and bdtrc(has[own].sum() - 1, has.sum(), own.mean()) < _CHANCE / tests


def _giants(catalog: Catalog) -> Iterator[Finding]:
    lengths = catalog["length"]
    usual = np.quantile(lengths[lengths > 0], 0.5, method="lower") if lengths.any() else 0
    if len(ids := catalog["id"][lengths > max(_LONG_TEXT, _TIMES_THE_MEDIAN * usual)]):
        yield Finding(
            "giant_texts",
            f"The text of {listing(ids, 3)} is over {_TIMES_THE_MEDIAN} times as long as the median of "
            f"{plural(int(usual), 'word')}, and may be many texts in one. Split it, or leave it out with --set "
            f"filter.max_words={max(_LONG_TEXT, _TIMES_THE_MEDIAN * int(usual))}.",
            ids.tolist(),
        )


def _odd_labels(catalog: Catalog) -> Iterator[Finding]:
    labelled = catalog.take(catalog["l1"] != "")
    odd = [label for label in labelled.counts("l1") if not language_of(label)]
    is_most = 2 * len(odd) > len(labelled.counts("l1"))
    are_numbered = is_most and len(odd) > 2 * _FEW_LABELS and all(re.search(r"\d\d|[^\W\d]\d", one) for one in odd)
    kinds = {
        "the names of splits": is_most and all(map(split_named, odd)),
        "file names": is_most and all(re.search(r"\.[a-z]{2,6}$", label) for label in odd),
        "author ids": is_most and len(odd) > 2 and bool((labelled["l1"] == labelled["author"]).all()),
        "the ids of authors or texts": len(odd) > _FEW_LABELS and (2 * len(odd) > len(labelled) or are_numbered),
    }
    if kind := next((kind for kind, holds in kinds.items() if holds), None):
        yield Finding(
            "odd_labels",
            f"The L1s look like {kind}: {listing(odd, 3)}. Name the right column with --column l1=NAME, or the right "
            "part of the path with --path-pattern.",
            odd,
        )
