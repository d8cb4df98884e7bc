"""Checks the loaded texts for problems that the file readers cannot detect, such as artefacts that reveal the L1."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.concentration import LEAST_SHARE, Authors, confined_to
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.strings import Strings
from nli_spark.errors import listing, plural
from nli_spark.readers.languages import language_of
from nli_spark.readers.paths import split_named
from nli_spark.readers.prose import KINDS
from nli_spark.text.placeholders import PLACEHOLDER, STYLES

_ARROW = "(=>|->|→)"
# Boolean formatting traits of a text, which should be independent of its author's L1.
TRAITS = {
    "capitals": "being typed in capitals",
    "lower_case": "being typed with no capital",
    "line_breaks": "having line breaks",
    "blank_lines": "having empty lines",
    "quote_style": "having curly quotes",
    "spaced_marks": "having a space before every full stop",
}
_TRAIT_PATTERNS = {"line_breaks": r"\n", "blank_lines": r"\n\s*\n", "quote_style": "[‘’“”„]"}
_PAIR_OR_TAG = re.compile(r"\b\w+\s*[:=]\s*\w+|[<\[(][^<>\[\]()]*[>\])]")
_HEADER = re.compile(r"[:=<\[(|_\t]|^\W*[\w-]+\W*$")
_EDGE_LINES = 8
_WORDS_OF_A_HEADER = 8
# An artefact is reported if it is in this share of all the texts, or is typical of one L1 and far rarer in the rest.
_COMMON_SHARE = 0.1
_TIMES_AS_OFTEN = 4
_ALPHA = 0.001
_TIMES_THE_MEDIAN = 20
_LONG_TEXT = 1000
_FEW_LABELS = 4


@dataclass(frozen=True)
class Finding:
    """One problem or remark that the audit reports."""

    kind: str
    message: str
    details: Any
    is_warning: bool = True
    allowance: str = ""  # if training jobs refuse it, the value of `allow` that overrides the refusal


@dataclass(frozen=True)
class _Artefact:
    what: str
    pattern: str  # for RE2
    remedy: str
    harms_all: bool = True  # if false, it is reported only where it is typical of some L1


_ARTEFACTS = {
    "garbled_text": _Artefact(
        "garbled characters, as from a wrong encoding,",
        r"[ÃÂ][\x{80}-\x{BF}ŸŒœŠšŽž€‚ƒ„†‡ˆ‰‹›˜™]|â€|â\x{80}|ï¿½|\x{FFFD}|[ÐÑ][\x{80}-\x{BF}][ÐÑ]",
        "If some files are UTF-8 and --encoding names another, save them all as UTF-8. Otherwise repair the texts, as "
        "with the package ftfy",
    ),
    "markup": _Artefact(
        "markup",
        r"</?[A-Za-z][^<>\n]{0,200}>|&(?:[a-z]{2,6}|#x?[0-9a-f]{2,5});",
        "Take it out with --set read.markup=strip",
    ),
    "escapes": _Artefact(
        "escape sequences",
        r"\\[nrt]|\\u[0-9a-fA-F]{4}|\\x[0-9a-f]{2}|_x000[AD]_",
        r"Export the texts unescaped, or pass --set 'read.remove=\\[nrt]|\\u\w{4}|\\x\w\w|_x000[AD]_'",
    ),
    "placeholders": _Artefact(
        "an anonymiser's placeholders",
        PLACEHOLDER,
        "--mask-names gives them and real names one mask",
        harms_all=False,
    ),
    "asterisks": _Artefact(
        "runs of asterisks, as from Markdown or an anonymiser,",
        r"\*\*",
        r"Take them out with --set 'read.remove=\*{2,}'",
        harms_all=False,
    ),
    "arrow_corrections": _Artefact(
        "inline corrections",
        rf"[{{\[][^{{}}\[\]\n]{{0,80}}{_ARROW}[^{{}}\[\]\n]{{0,80}}[}}\]]",
        rf"Keep the learner's words with --set 'read.remove={_ARROW}[^]}}]*[]}}]|[{{[](?=[^]}}]*{_ARROW})'",
    ),
    "bracket_corrections": _Artefact(
        "inline corrections",
        r"\[[^\[\]\n]{0,80}\]\s?\{[^{}\n]{0,80}\}|\{\+[^{}\n]{0,80}\+\}",
        r"Keep the learner's words with --set 'read.remove=\[-?|-?\]|\{[^}]*\}(<[^>]*>)?'",
    ),
}
_SIGNS = pa.schema(
    [
        ("doc", pa.int32()),
        ("edges", pa.string()),
        ("placeholder_style", pa.int8()),
        *((name, pa.bool_()) for name in [*_ARTEFACTS, *TRAITS]),
    ]
)


def detect_artefacts(corpus: Corpus) -> Catalog:
    """Return each document's header-like lines, and whether it has each artefact and formatting trait."""
    tables = [
        rows.select("key", "text").lookup(corpus.halves(name).filter(pc.field("half") == 0), "key").map(_signs, _SIGNS)
        for name, rows in corpus.rows.items()
    ]
    return Catalog.from_table(pa.concat_tables(part.collect() for part in tables).sort_by("doc"))


def text_findings(corpus: Corpus, signs: Catalog, *, masks_names: bool) -> list[Finding]:
    """Run all the checks on the texts and labels. `signs` is the result of `detect_artefacts`."""
    catalog = corpus.catalog
    authors = Authors.of(catalog)
    # Masking gives placeholders and real names one spelling.
    sequences = {kind: _ARTEFACTS[kind] for kind in _ARTEFACTS if not (masks_names and kind == "placeholders")}
    return [
        *_labels_in_text(corpus, signs["edges"], authors),
        *_artefact_findings(catalog, signs, sequences, authors),
        *_confined_remarks(catalog, authors),
        *_overlong_texts(catalog),
        *_odd_labels(catalog),
    ]


def _signs(documents: pa.RecordBatch) -> pa.RecordBatch:
    text = documents["text"]
    patterns = {name: sequence.pattern for name, sequence in _ARTEFACTS.items()} | _TRAIT_PATTERNS
    found = {name: pc.match_substring_regex(text, pattern) for name, pattern in patterns.items()}
    if found["markup"].true_count:  # a placeholder such as <name> is not markup
        found["markup"] = pc.match_substring_regex(
            pc.replace_substring_regex(text, PLACEHOLDER, ""), patterns["markup"]
        )
    style = np.zeros(len(text), np.int8)
    for number, pattern in enumerate(STYLES if found["placeholders"].true_count else [], start=1):
        style[pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)] = number
    found["placeholder_style"] = style
    start = pc.utf8_slice_codeunits(text, 0, 300)
    upper, lower = pc.count_substring_regex(start, r"\p{Lu}"), pc.count_substring_regex(start, r"\p{Ll}")
    found["capitals"] = pc.greater(upper, lower)
    found["lower_case"] = pc.invert(pc.match_substring_regex(text, r"\p{Lu}"))
    has_attached_stop = pc.match_substring_regex(text, r"\p{Ll}{3}\.(?:\s|$)")
    found["spaced_marks"] = pc.and_not(pc.match_substring(text, " ."), has_attached_stop)
    edges = list(map(_header_lines, text.to_pylist()))
    return pa.RecordBatch.from_pydict({"doc": documents["doc"], "edges": edges} | found, _SIGNS)


def _header_lines(text: str) -> str:
    """Return the header-like parts near the start or end of a text: short lines that are not sentences, and tags."""
    lines = [*text[:1000].split("\n")[:_EDGE_LINES], *text[-300:].split("\n")[-2:]]
    pieces = [piece for line in lines for piece in [line, *_PAIR_OR_TAG.findall(line)]]
    return "\n".join(piece for piece in pieces if len(piece.split()) <= _WORDS_OF_A_HEADER and _HEADER.search(piece))


def _labels_in_text(corpus: Corpus, edges: Strings, authors: Authors) -> Iterator[Finding]:
    """Yield a finding if texts name their own L1 in a header-like line."""
    catalog = corpus.catalog
    holds = np.zeros(len(edges), bool)
    is_beyond_chance = False
    headers = list(edges.counts())
    for label, size in catalog.counts("l1").items():
        typed = {old for source in corpus.sources for old, new in source["label_mapping"].items() if new == label}
        spellings = [name for name in {label, *typed} if len(name) > 1]
        # A short language code is often an ordinary word too, so it is matched case-sensitively.
        names = [re.escape(name) if len(name) < 4 else f"(?i:{re.escape(name)})" for name in spellings]
        pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(names) or '(?!)'})(?![^\W_])")
        has = edges.among(lines for lines in headers if pattern.search(lines))
        is_own = catalog["l1"] == label
        if has[is_own].sum() >= max(2, _COMMON_SHARE * size) and _is_commoner(has, is_own):
            holds |= has & is_own
            is_beyond_chance |= label in _associated_l1s(has, authors)
    if holds.any():
        first = holds.argmax()
        lines = edges[first].split("\n")
        line = next((line for line in lines if catalog["l1"][first].lower() in line.lower()), lines[0])
        yield Finding(
            "label_in_text",
            f"Found {plural(int(holds.sum()), 'text')} with their own L1 in a header-like line, which gives the "
            f"answer away: {listing([line])} in {listing([catalog['id'][first]])}. Take such lines out with a regular "
            r"expression, as in --set 'read.remove=\A.*' for the first line.",
            catalog["id"][holds].tolist(),
            allowance="boilerplate" if is_beyond_chance else "",
        )


def _artefact_findings(
    catalog: Catalog, signs: Catalog, sequences: dict[str, _Artefact], authors: Authors
) -> Iterator[Finding]:
    for kind, sequence in sequences.items():
        has = signs[kind]
        owners = _associated_l1s(has, authors)
        if kind == "placeholders":  # each L1's texts may come from another anonymiser
            styles = signs["placeholder_style"]
            owners = sorted(
                {*owners, *(l1 for style in np.unique(styles[has]) for l1 in _associated_l1s(styles == style, authors))}
            )
        if owners or (sequence.harms_all and has.mean() >= _COMMON_SHARE):
            where = f", mostly of the L1 {listing(owners)}, which a model can tell by that" if owners else ""
            ids = catalog["id"][has].tolist()
            found = f"Found {sequence.what} in {plural(len(ids), 'text')}{where}: {listing(ids, 2)}."
            yield Finding(kind, f"{found} {sequence.remedy}.", ids, allowance="artefacts" if owners else "")


def _confined_remarks(catalog: Catalog, authors: Authors) -> Iterator[Finding]:
    """Yield a finding for each kind of reader warning that is confined to some L1s or affects most texts."""
    cells = catalog["remarks"].counts()
    kinds = {name: (f"seem to be {kind.what}", kind.remedy) for name, kind in KINDS.items()}
    kinds["unedited"] = "have a corrected text that is the same as the text", "Leave that cell empty"
    for name, (what, remedy) in kinds.items():
        has = catalog.among("remarks", [cell for cell in cells if name in cell.split()])
        owners = _associated_l1s(has, authors)
        # A transcript with a short turn on each line can pass for a list.
        if owners or (has.mean() > 0.5 and name not in ("rows", "unedited")):
            whose = f"Many texts of the L1 {listing(owners)}, and few others," if owners else "Most of the texts"
            ids = catalog["id"][has].tolist()
            message = f"{whose} {what}: {listing(ids, 2)}. {remedy}."
            yield Finding(name, message, ids, is_warning=bool(owners), allowance="artefacts")


def _associated_l1s(has: np.ndarray, authors: Authors) -> list[str]:
    """Return the L1s that these texts are typical of."""
    is_labelled = np.array(authors.labels) != ""
    counts, sizes = authors.count(has)[is_labelled], authors.sizes[is_labelled]
    are_owners = confined_to(counts, sizes, ratio=_TIMES_AS_OFTEN, level=_ALPHA) & (counts >= LEAST_SHARE * sizes)
    return list(compress(filter(None, authors.labels), are_owners))


def _is_commoner(has: np.ndarray, is_own: np.ndarray) -> bool:
    return bool(is_own.all() or has[is_own].mean() > _TIMES_AS_OFTEN * has[~is_own].mean())


def _overlong_texts(catalog: Catalog) -> Iterator[Finding]:
    lengths = catalog["length"]
    median = np.quantile(lengths[lengths > 0], 0.5, method="lower") if lengths.any() else 0
    longest = max(_LONG_TEXT, _TIMES_THE_MEDIAN * int(median))
    if ids := catalog["id"][lengths > longest].tolist():
        yield Finding(
            "giant_texts",
            f"The text of {listing(ids, 3)} is over {_TIMES_THE_MEDIAN} times as long as the median of "
            f"{plural(int(median), 'word')}, and may be many texts in one. Split it, or leave it out with --set "
            f"filter.max_words={longest}.",
            ids,
        )


def _odd_labels(catalog: Catalog) -> Iterator[Finding]:
    """Yield a finding if the labels look like split names, file names or ids rather than languages."""
    labelled = catalog.take(catalog["l1"] != "")
    odd = [label for label in labelled.counts("l1") if not language_of(label)]
    is_most = 2 * len(odd) > len(labelled.counts("l1"))
    are_numbered = is_most and len(odd) > 2 * _FEW_LABELS and all(re.search(r"\d\d|[^\W\d]\d", label) for label in odd)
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
            allowance="odd-labels",
        )
