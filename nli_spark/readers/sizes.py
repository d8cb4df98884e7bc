"""How large a source is, judged before it is read."""

from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.errors import InputError
from nli_spark.readers.files import CorpusFile, Layout, ReadOptions
from nli_spark.readers.formats.parquet import dotted_names
from nli_spark.readers.listing import Listing

# About how many bytes of essays one byte of such a file holds.
_USUAL_RATIOS = {".parquet": 4, ".xlsx": 4}
_A_ROW_ON_EACH_LINE = (".csv", ".tsv", ".jsonl", ".ndjson")
_USUAL_ROW = 500
# How many bytes Python takes for each character of a string, by the first byte of the highest one in UTF-8.
_WIDTHS = [(0xF0, 4), (0xC4, 2), (0, 1)]
# A smaller file is not looked into, and no one machine takes a larger one.
_SMALL, _PLENTY = 2**22, 2**33


class FileSize(NamedTuple):
    """A file is parsed whole, so the largest decides what reading takes."""

    text: int  # bytes, at most
    rows: int  # at most
    width: int  # how many bytes Python may take for each of its characters
    decoded: int  # bytes that its contents take while they are parsed


def usual_size(file: CorpusFile, files: Listing) -> int:
    return files.sizes[file.name] * _USUAL_RATIOS.get(_suffix(file), 1)


def file_sizes(files: Listing, layout: Layout, options: ReadOptions) -> list[FileSize]:
    """For local files. Repetitive texts can shrink a thousandfold in Parquet, so there they are counted."""
    sizes: list[FileSize] = []
    total = 0
    for file in layout.parts:
        size = usual_size(file, files)
        sizes.append(FileSize(size, 1 + size // _USUAL_ROW, 2, 6 * size))
        is_lines = _suffix(file) in _A_ROW_ON_EACH_LINE and size > _SMALL
        if (is_lines or _suffix(file) == ".parquet") and total + size < _PLENTY:
            # Reading it will say what is wrong.
            with suppress(InputError, pa.ArrowException), files.open(file.name) as opened:
                sizes[-1] = _of_lines(opened) if is_lines else _of_parquet(opened, options.for_part(file), size)
        total += sizes[-1].text
    return sizes


def _of_lines(file: IO[bytes]) -> FileSize:
    size = lines = highest = 0
    is_copied = False  # to change its line ends
    while chunk := file.read(2**20):
        size += len(chunk)
        lines += chunk.count(b"\n")
        highest = max(highest, int(np.frombuffer(chunk, np.uint8).max()))
        is_copied |= b"\r" in chunk or chunk.startswith(b"\xef\xbb\xbf")
    width = next(width for first_byte, width in _WIDTHS if highest >= first_byte)
    return FileSize(size, 1 + lines, width, size * (1 + width + max(width * is_copied, width // 2)))


def _of_parquet(opened: IO[bytes], options: ReadOptions, usual: int) -> FileSize:
    file = pq.ParquetFile(opened)
    text = options.columns.resolve(dotted_names(file.schema_arrow)).fields["text"]
    size = 0
    for batch in file.iter_batches(256, columns=[text]):
        size += batch[0].dictionary_decode().nbytes if pa.types.is_dictionary(batch[0].type) else batch.nbytes
        if size > _PLENTY:
            break
    return FileSize(size, file.metadata.num_rows, 2, usual // _USUAL_RATIOS[".parquet"] + 2 * size)


def _suffix(file: CorpusFile) -> str:
    return PurePosixPath(file.name).suffix.lower()
