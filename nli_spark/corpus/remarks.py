"""What the readers have to say of single documents. They may run on executors, so it travels with the rows."""

import numpy as np

from nli_spark.corpus.catalog import Catalog, firsts
from nli_spark.corpus.prose import KINDS
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback.journal import Journal

_KEEP = "--set read.markup=keep leaves"
_NOTES = {
    "header": f"Took the header lines off {{texts}}, and read the metadata in them. {_KEEP} them.",
    "markup": f"Took markup, such as HTML or XML tags and any corrections in them, out of {{texts}}. {_KEEP} it.",
    "tracked": "Read {texts} as they were before their tracked changes. To have those, accept them in Word.",
    "segmented": "Segmented {texts} into words with ICU's dictionaries, as their script has no spaces between words. "
    "If you have set the words apart yourself, pass --set read.word_breaks=false.",
    "chat": "Took only the learner's turns from CHAT transcripts, for {texts}. --set read.speakers=CODE names others.",
    "tokens": "Joined the list of tokens or sentences that was given for each of {texts}.",
    "sentences": "Each row of {texts} seems to be a sentence, so the rows of one essay are kept together, unless "
    "--column author= turns that off.",
    "by-sentence-id": "Told {texts} apart by their sentences' ids or comments, as the CoNLL-U has no `# newdoc`.",
}
_WARNINGS = {
    "other-l1": "The L1 stated in {texts} is not that of their path, and was kept. To go by the path, pass "
    "--path-pattern, as in '{{l1}}/*', with --column l1=l1.",
    "by-metadata": "The CoNLL-U does not say where documents start, so {texts} were cut where the L1 or author "
    "changes. Put `# newdoc` before each.",
    "unedited": "The corrected text of {texts} is the same as the text. If they were never corrected, leave that cell "
    "empty, or having been corrected can give the L1 away.",
}


def report_remarks(catalog: Catalog, origin: str, journal: Journal) -> None:
    cells = catalog["remarks"][np.sort(firsts(catalog.numbers("remarks")))].tolist()
    ids = {
        remark: catalog["id"][catalog.among("remarks", [cell for cell in cells if remark in cell.split()])]
        for remark in " ".join(cells).split()
    }
    if 0 < len(ids.get("sentences", [])) < len(catalog) and len(catalog.counts("file")) > 1:
        raise InputError(
            f"{origin} holds a table of sentences beside other tables. Name only the file that has one row for each "
            "essay, or join them into one."
        )
    for remark, names in ids.items():
        texts = f"{plural(len(names), 'text')} ({listing(names, 1)})"
        if remark in _NOTES:
            journal.note(_NOTES[remark].format(texts=texts))
        elif remark in KINDS:
            journal.warn(
                f"What was read as {texts} seems to be no prose, but {KINDS[remark].what}. {KINDS[remark].remedy}."
            )
        else:
            journal.warn(_WARNINGS[remark].format(texts=texts))
