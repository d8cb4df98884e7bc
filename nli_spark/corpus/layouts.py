"""Works out which files make up a corpus, and how each is parsed."""

import re

from nli_spark.corpus import stored, tables, texts
from nli_spark.corpus.files import Layout, Listing, ReadOptions, reading
from nli_spark.corpus.named import fce, icle, icnale, merlin, pelic, toefl11
from nli_spark.errors import InputError, listing
from nli_spark.storage.locations import Location

# In the order in which they are tried.
FORMATS = {
    "annotated": stored,
    "toefl11": toefl11,
    "icnale": icnale,
    "pelic": pelic,
    "merlin": merlin,
    "icle": icle,
    "fce": fce,
    "texts": texts,
    "table": tables,
}

# What systems, archivers, Spark and Excel leave in a folder, and the notes that come with a corpus.
_NOT_DATA = re.compile(
    r"(?:^|/)(?:\.|~\$|__MACOSX/|_temporary/|_[a-z_]*(?:SUCCESS|metadata|committed|started)[^/.]*$"
    r"|(?:[^/]*readme|licen[cs]e|changelog|copying|(?-i:[^/]*LICEN[CS]E))(?:\.[a-z]+)?$)",
    re.IGNORECASE,
)


def list_files(location: Location) -> Listing:
    with reading(str(location)):
        exists, is_folder = location.exists(), location.is_dir()
        sizes = location.files() if is_folder else {location.name: location.size()} if exists else {}
    if not exists:
        raise InputError(f"There is nothing at {location}. Check the path.")
    if garbled := [name for name in sizes if re.search("[\udc80-\udcff]", name)]:
        raise InputError(f"The name of {listing(garbled)} in {location} is not UTF-8. Rename it.")
    if not is_folder:
        return Listing(location.parent, sizes)
    return Listing(location, {name: size for name, size in sizes.items() if not _NOT_DATA.search(name)})


def find_layout(location: Location, files: Listing, options: ReadOptions) -> tuple[str, Layout]:
    name: str = options.file.format
    if name == "auto":
        name = next((name for name, reader in FORMATS.items() if reader.recognises(files)), "table")
    layout = FORMATS[name].layout(files, options)
    if not layout.parts:
        remedy = (
            f"Unpack any archive, or save the data as one of {listing([*tables.PARSERS, '.txt'], 9)}"
            if name == "table"
            else "Check the path and --format"
        )
        raise InputError(f"Found no corpus of the format {name!r} at {location}. {remedy}.")
    return name, layout
