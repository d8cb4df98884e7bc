"""Checks the loaded texts for problems that the file readers cannot detect, such as artefacts that reveal the L1."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.concentration import MIN_AUTHOR_SHARE, CorpusAuthors, is_confined_to_l1s
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural, quote_list
from nli_spark.readers.languages import lookup_language
from nli_spark.readers.paths import split_from_name
from nli_spark.readers.prose import NON_PROSE_KINDS
from nli_spark.runners.interface import DOCUMENTS_PER_REGEX_CALL
from nli_spark.text.placeholders import PLACEHOLDER, PLACEHOLDER_PATTERNS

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
_MAX_HEADER_LINES = 8
_MAX_HEADER_WORDS = 8
# An artefact is reported if it is in this share of all the texts, or is typical of one L1 and far rarer in the rest.
_COMMON_SHARE = 0.1
_MIN_RATE_RATIO = 4
_ALPHA = 0.001
_MAX_TAG_WORDS = 200
_MAX_RATIO_TO_MEDIAN = 20
_LONG_TEXT_WORDS = 1000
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
    """A kind of unwanted content in a text, with the pattern that detects it and the remedy."""

    description: str
    pattern: str  # for RE2
    remedy: str
    is_always_harmful: bool = True  # if false, it is reported only where it is typical of some L1


_ARTEFACTS = {
    "garbled_text": _Artefact(
        "garbled characters, as from a wrong encoding,",
        r"[ÃÂ][\x{80}-\x{BF}ŸŒœŠšŽž€‚ƒ„†‡ˆ‰‹›˜™]|â€|â\x{80}|ï¿½|\x{FFFD}|[ÐÑ][\x{80}-\x{BF}][ÐÑ]",
        "If some files are UTF-8 and --encoding names another, save them all as UTF-8. Otherwise repair the texts, as "
        "with the package ftfy",
    ),
    "markup": _Artefact(
        "markup",
        # Within a word, as in cost<benefit and time>money, only a well-formed tag counts.
        r"(?:^|\W)<[A-Za-z][^<>\n]{0,200}>|</?[A-Za-z][\w.:-]*(?:\s[^<>\n=]*=[^<>\n]*|\s?/)?>"
        r"|&(?:[a-z]{2,6}|#x?[0-9a-f]{2,5});",
        "Remove the markup with --set read.markup=strip",
    ),
    "escapes": _Artefact(
        "escape sequences",
        r"\\[nrt]|\\u[0-9a-fA-F]{4}|\\x[0-9a-f]{2}|_x000[AD]_",
        r"Export the texts unescaped, or pass --set 'read.remove=\\[nrt]|\\u\w{4}|\\x\w\w|_x000[AD]_'",
    ),
    "placeholders": _Artefact(
        "an anonymiser's placeholders",
        PLACEHOLDER,
        "Pass --mask-names to hide both the placeholders and real names in the same way",
        is_always_harmful=False,
    ),
    "asterisks": _Artefact(
        "runs of asterisks, as from Markdown or an anonymiser,",
        r"\*\*",
        r"Remove the asterisks with --set 'read.remove=\*{2,}'",
        is_always_harmful=False,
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
_DETECTIONS_SCHEMA = pa.schema(
    [
        ("doc", pa.int32()),
        ("edges", pa.string()),
        ("placeholder_style", pa.int8()),
        ("tag_words", pa.string()),
        *((name, pa.bool_()) for name in [*_ARTEFACTS, *TRAITS]),
    ]
)


def detect_artefacts(corpus: Corpus) -> Catalog:
    """Return each document's header-like lines, and whether it has each artefact and formatting trait."""
    parts = [
        Catalog.collect(
            rows.select("key", "text")
            .join(corpus.text_keys(name).filter(pc.field("half") == 0), "key")
            .map(_detect_in_batch, _DETECTIONS_SCHEMA, DOCUMENTS_PER_REGEX_CALL)
        )
        for name, rows in corpus.rows.items()
    ]
    detections = Catalog.concatenate([part for part in parts if len(part)])
    return detections.take(np.argsort(detections["doc"]))


def text_findings(corpus: Corpus, detections: Catalog, *, masks_names: bool) -> list[Finding]:
    """Run all the checks on the texts and labels. `detections` is the result of `detect_artefacts`."""
    catalog = corpus.catalog
    authors = CorpusAuthors.from_catalog(catalog)
    # Masking gives placeholders and real names one spelling.
    artefacts = {kind: _ARTEFACTS[kind] for kind in _ARTEFACTS if not (masks_names and kind == "placeholders")}
    return [
        *_labels_in_text(corpus, detections["edges"], authors),
        *_artefact_findings(catalog, detections, artefacts, authors),
        *_reader_warning_findings(catalog, authors),
        *_overlong_texts(catalog),
        *_odd_labels(catalog),
    ]


def _detect_in_batch(documents: pa.RecordBatch) -> pa.RecordBatch:
    text = documents["text"]
    patterns = {name: artefact.pattern for name, artefact in _ARTEFACTS.items()} | _TRAIT_PATTERNS
    columns = {name: pc.match_substring_regex(text, pattern) for name, pattern in patterns.items()}
    columns["tag_words"] = pa.repeat("", len(text))
    if columns["markup"].true_count:
        # A placeholder such as <name> is not markup.
        without_placeholders = pc.replace_substring_regex(text, PLACEHOLDER, "")
        columns["markup"] = pc.match_substring_regex(without_placeholders, patterns["markup"])
        columns["tag_words"] = list(
            map(_tag_words, pc.if_else(columns["markup"], without_placeholders, "").to_pylist())
        )
    style = np.zeros(len(text), np.int8)
    for style_code, pattern in enumerate(PLACEHOLDER_PATTERNS if columns["placeholders"].true_count else [], start=1):
        style[pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)] = style_code
    columns["placeholder_style"] = style
    opening = pc.utf8_slice_codeunits(text, 0, 300)
    n_upper, n_lower = pc.count_substring_regex(opening, r"\p{Lu}"), pc.count_substring_regex(opening, r"\p{Ll}")
    columns["capitals"] = pc.greater(n_upper, n_lower)
    columns["lower_case"] = pc.invert(pc.match_substring_regex(text, r"\p{Lu}"))
    has_attached_stop = pc.match_substring_regex(text, r"\p{Ll}{3}\.(?:\s|$)")
    columns["spaced_marks"] = pc.and_not(pc.match_substring(text, " ."), has_attached_stop)
    header_lines = list(map(_header_lines, text.to_pylist()))
    return pa.RecordBatch.from_pydict({"doc": documents["doc"], "edges": header_lines} | columns, _DETECTIONS_SCHEMA)


def _tag_words(text: str) -> str:
    """Return the distinct runs of letters in a text's tags, separated by spaces."""
    tags = re.findall(_ARTEFACTS["markup"].pattern, text)
    return " ".join(sorted(set(re.findall(r"[^\W\d_]+", " ".join(tags)))))


def _header_lines(text: str) -> str:
    """Return the header-like parts near the start or end of a text: short lines that are not sentences, and tags."""
    lines = [*text[:1000].split("\n")[:_MAX_HEADER_LINES], *text[-300:].split("\n")[-2:]]
    pieces = [piece for line in lines for piece in [line, *_PAIR_OR_TAG.findall(line)]]
    return "\n".join(piece for piece in pieces if len(piece.split()) <= _MAX_HEADER_WORDS and _HEADER.search(piece))


def _labels_in_text(corpus: Corpus, header_lines: Strings, authors: CorpusAuthors) -> Iterator[Finding]:
    """Yield a finding if texts name their own L1 in a header-like line."""
    catalog = corpus.catalog
    names_own_l1 = np.zeros(len(header_lines), bool)
    is_beyond_chance = False
    headers = list(header_lines.counts())
    for label, n_texts in catalog.counts("l1").items():
        original_labels = {
            old for source in corpus.sources for old, new in source["label_mapping"].items() if new == label
        }
        spellings = [name for name in {label, *original_labels} if len(name) > 1]
        # A short language code is often an ordinary word too, so it is matched case-sensitively.
        names = [re.escape(name) if len(name) < 4 else f"(?i:{re.escape(name)})" for name in spellings]
        pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(names) or '(?!)'})(?![^\W_])")
        names_label = header_lines.isin(lines for lines in headers if pattern.search(lines))
        in_l1 = catalog["l1"] == label
        if names_label[in_l1].sum() >= max(2, _COMMON_SHARE * n_texts) and _is_commoner(names_label, in_l1):
            names_own_l1 |= names_label & in_l1
            is_beyond_chance |= label in _associated_l1s(names_label, authors)
    if names_own_l1.any():
        first_row = names_own_l1.argmax()
        lines = header_lines[first_row].split("\n")
        line = next((line for line in lines if catalog["l1"][first_row].lower() in line.lower()), lines[0])
        yield Finding(
            "label_in_text",
            f"Found {plural(int(names_own_l1.sum()), 'text')} with the author's L1 in a header-like line, which gives "
            f"the answer away: {quote_list([line])} in {quote_list([catalog['id'][first_row]])}. Remove such lines "
            r"with a regular expression, as in --set 'read.remove=\A.*' for the first line.",
            catalog["id"][names_own_l1].tolist(),
            allowance="boilerplate" if is_beyond_chance else "",
        )


def _artefact_findings(
    catalog: Catalog, detections: Catalog, artefacts: dict[str, _Artefact], authors: CorpusAuthors
) -> Iterator[Finding]:
    # All the L1s may have an artefact, and yet each may have its own variant of it.
    variant_masks = {
        "placeholders": _masks_by_placeholder_style(detections["placeholder_style"]),
        "markup": _masks_by_tag_word(detections["tag_words"]),
    }
    for kind, artefact in artefacts.items():
        is_affected = detections[kind]
        l1s, explanation = _associated_l1s(is_affected, authors), "These texts are mostly of the L1"
        if not l1s:
            l1s = sorted({l1 for mask in variant_masks.get(kind, ()) for l1 in _associated_l1s(mask, authors)})
            explanation = "The wording differs between the L1s, and some of it is typical of"
        if l1s or (artefact.is_always_harmful and is_affected.mean() >= _COMMON_SHARE):
            risk = f" {explanation} {quote_list(l1s)}, so this can give the L1 away." if l1s else ""
            ids = catalog["id"][is_affected].tolist()
            problem = f"Found {artefact.description} in {plural(len(ids), 'text')}: {quote_list(ids, 2)}.{risk}"
            yield Finding(kind, f"{problem} {artefact.remedy}.", ids, allowance="artefacts" if l1s else "")


def _masks_by_placeholder_style(styles: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a mask of the texts with each style of placeholder, since each L1 may have had its own anonymiser."""
    for style in np.unique(styles[styles > 0]):
        yield styles == style


def _masks_by_tag_word(tag_words: Strings) -> Iterator[np.ndarray]:
    """Yield a mask of the texts for each of the commonest words in tags, such as GE in <ICLE-GE-AUG-0001.1>."""
    n_texts_by_word: Counter[str] = Counter()
    values_by_word = defaultdict(list)
    for value, n_texts in tag_words.counts().items():
        for word in value.split():
            n_texts_by_word[word] += n_texts
            values_by_word[word].append(value)
    for word, _ in n_texts_by_word.most_common(_MAX_TAG_WORDS):
        yield tag_words.isin(values_by_word[word])


def _reader_warning_findings(catalog: Catalog, authors: CorpusAuthors) -> Iterator[Finding]:
    """Yield a finding for each kind of reader warning that is confined to some L1s or affects most texts."""
    distinct_remarks = catalog["remarks"].counts()
    kinds = {name: (f"seem to be {kind.description}", kind.remedy) for name, kind in NON_PROSE_KINDS.items()}
    kinds["unedited"] = "have a corrected text that is the same as the text", "Leave that cell empty"
    for name, (description, remedy) in kinds.items():
        is_affected = catalog.isin("remarks", [remarks for remarks in distinct_remarks if name in remarks.split()])
        l1s = _associated_l1s(is_affected, authors)
        # A transcript with a short turn on each line can pass for a list.
        if l1s or (is_affected.mean() > 0.5 and name not in ("rows", "unedited")):
            subject = f"Many texts of the L1 {quote_list(l1s)}, but few of other L1s," if l1s else "Most of the texts"
            ids = catalog["id"][is_affected].tolist()
            message = f"{subject} {description}: {quote_list(ids, 2)}. {remedy}."
            yield Finding(name, message, ids, is_warning=bool(l1s), allowance="artefacts")


def _associated_l1s(has_trait: np.ndarray, authors: CorpusAuthors) -> list[str]:
    """Return the L1s that these texts are typical of."""
    is_labelled = np.array(authors.labels) != ""
    counts, sizes = authors.count_by_l1(has_trait)[is_labelled], authors.sizes[is_labelled]
    is_associated = is_confined_to_l1s(counts, sizes, min_rate_ratio=_MIN_RATE_RATIO, alpha=_ALPHA) & (
        counts >= MIN_AUTHOR_SHARE * sizes
    )
    return list(compress(filter(None, authors.labels), is_associated))


def _is_commoner(has_trait: np.ndarray, in_l1: np.ndarray) -> bool:
    return bool(in_l1.all() or has_trait[in_l1].mean() > _MIN_RATE_RATIO * has_trait[~in_l1].mean())


def _overlong_texts(catalog: Catalog) -> Iterator[Finding]:
    lengths = catalog["length"]
    median = np.quantile(lengths[lengths > 0], 0.5, method="lower") if lengths.any() else 0
    max_words = max(_LONG_TEXT_WORDS, _MAX_RATIO_TO_MEDIAN * int(median))
    if ids := catalog["id"][lengths > max_words].tolist():
        yield Finding(
            "giant_texts",
            f"Found {plural(len(ids), 'text')} over {_MAX_RATIO_TO_MEDIAN} times as long as the median of "
            f"{plural(int(median), 'word')}: {quote_list(ids, 3)}. Such a text may be many texts in one. Split it, or "
            f"leave it out with --set filter.max_words={max_words}.",
            ids,
        )


def _odd_labels(catalog: Catalog) -> Iterator[Finding]:
    """Yield a finding if the labels look like split names, file names or ids rather than languages."""
    labelled = catalog.take(catalog["l1"] != "")
    odd_labels = [label for label in labelled.counts("l1") if not lookup_language(label)]
    most_are_odd = 2 * len(odd_labels) > len(labelled.counts("l1"))
    are_numbered = (
        most_are_odd
        and len(odd_labels) > 2 * _FEW_LABELS
        and all(re.search(r"\d\d|[^\W\d]\d", label) for label in odd_labels)
    )
    kinds = {
        "the names of splits": most_are_odd and all(map(split_from_name, odd_labels)),
        "file names": most_are_odd and all(re.search(r"\.[a-z]{2,6}$", label) for label in odd_labels),
        "author ids": most_are_odd and len(odd_labels) > 2 and bool((labelled["l1"] == labelled["author"]).all()),
        "the ids of authors or texts": len(odd_labels) > _FEW_LABELS
        and (2 * len(odd_labels) > len(labelled) or are_numbered),
    }
    if kind := next((kind for kind, applies in kinds.items() if applies), None):
        yield Finding(
            "odd_labels",
            f"The L1s look like {kind}: {quote_list(odd_labels, 3)}. Name the right column with --column l1=NAME, or "
            "the right part of the path with --path-pattern.",
            odd_labels,
            allowance="odd-labels",
        )
