"""ICNALE Written Essays, where all of an essay's metadata is in its file name."""

import re

from nli_spark.readers.files import CorpusFile, Layout, ReadOptions, stem
from nli_spark.readers.formats import plain_text
from nli_spark.readers.listing import Listing

# ICNALE records regions, not L1s. A region that is multilingual, or shares another's language, keeps its own name.
L1_CODES = {
    "CHN": "Chinese", "JPN": "Japanese", "KOR": "Korean", "THA": "Thai", "IDN": "Indonesian", "ENS": "English",
    "TWN": "Taiwan", "HKG": "Hong Kong", "PAK": "Pakistan", "PHL": "Philippines", "SIN": "Singapore",
}  # fmt: skip

_FILE_NAME = re.compile(r"(?:^|/)(?:WEP|WE|W)_([A-Z]{3})_(PTJ|SMK)\d?_(\d+)_([A-Z0-9]{2}(?:_\d)?)\.txt$", re.IGNORECASE)
_MERGED_OR_TAGGED = re.compile(r"(?<!un)(?:merged|tagged)", re.IGNORECASE)


def recognises(listing: Listing) -> bool:
    return any(map(_FILE_NAME.search, listing.sizes))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    essays: dict[tuple[str, str, str], CorpusFile] = {}
    for name in listing.sizes:
        match = _FILE_NAME.search(name)
        if match and not _MERGED_OR_TAGGED.search(f"{listing.root.name}/{name}"):
            region, task, student, band = map(str.upper, match.groups())
            cells = {"id": stem(name), "l1": region, "author": f"{region}_{student}", "prompt": task, "level": band}
            essays.setdefault((region, task, student), CorpusFile(name, plain_text.parse, cells))
    note = (
        "ICNALE's labels stand for regions, which may have several L1s. Each essay was read once, and any copies in "
        "the merged or tagged folders were skipped."
    )
    return Layout(list(essays.values()), L1_CODES, notes=[note])
