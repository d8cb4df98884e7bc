"""Estimates the size of a source before it is read."""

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
_COMPRESSION_RATIOS = {".parquet": 4, ".xlsx": 4}
_LINE_BASED_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_TYPICAL_ROW_BYTES = 500
# Bytes per character in a Python string, by the UTF-8 lead byte of its highest code point.
_BYTES_PER_CHAR = [(0xF0, 4), (0xC4, 2), (0, 1)]
# Line-based files below the first size are not scanned. Scanning stops at the second, too large for one machine.
_MIN_SCAN_BYTES, _MAX_SCAN_BYTES = 2**22, 2**33


class FileSize(NamedTuple):
    """Size estimates for one file. Files are parsed whole, so the largest determines the memory needed to read."""

    text_bytes: int  # bytes, at most
    n_rows: int  # at most
    bytes_per_char: int  # bytes per character that Python may need for its text
    decoded_bytes: int  # bytes that its contents take while they are parsed


def estimate_text_bytes(file: CorpusFile, files: Listing) -> int:
    """Estimate a file's bytes of text from its size and the typical compression ratio of its format."""
    return files.sizes[file.name] * _COMPRESSION_RATIOS.get(_suffix(file), 1)


def estimate_file_sizes(files: Listing, layout: Layout, options: ReadOptions) -> list[FileSize]:
    """Estimate the size of each local file of a corpus.

    Parquet can compress repetitive texts a thousandfold, so its text column is measured rather than estimated.
    """
    sizes: list[FileSize] = []
    total_bytes = 0
    for file in layout.files:
        size = estimate_text_bytes(file, files)
        sizes.append(FileSize(size, 1 + size // _TYPICAL_ROW_BYTES, 2, 6 * size))
        is_line_based = _suffix(file) in _LINE_BASED_SUFFIXES and size > _MIN_SCAN_BYTES
        if (is_line_based or _suffix(file) == ".parquet") and total_bytes + size < _MAX_SCAN_BYTES:
            # Any error is reported later, when the file is read.
            with suppress(InputError, pa.ArrowException), files.open(file.name) as stream:
                sizes[-1] = (
                    _measure_lines(stream) if is_line_based else _measure_parquet(stream, options.for_file(file), size)
                )
        total_bytes += sizes[-1].text_bytes
    return sizes


def _measure_lines(file: IO[bytes]) -> FileSize:
    size = n_lines = max_byte = 0
    is_copied = False  # decoding copies the text to normalise line endings or remove a byte-order mark
    while chunk := file.read(2**20):
        size += len(chunk)
        n_lines += chunk.count(b"\n")
        max_byte = max(max_byte, int(np.frombuffer(chunk, np.uint8).max()))
        is_copied |= b"\r" in chunk or chunk.startswith(b"\xef\xbb\xbf")
    width = next(width for first_byte, width in _BYTES_PER_CHAR if max_byte >= first_byte)
    return FileSize(size, 1 + n_lines, width, size * (1 + width + max(width * is_copied, width // 2)))


def _measure_parquet(stream: IO[bytes], options: ReadOptions, estimated_bytes: int) -> FileSize:
    file = pq.ParquetFile(stream)
    text_column = options.columns.resolve(dotted_names(file.schema_arrow)).fields["text"]
    size = 0
    for batch in file.iter_batches(256, columns=[text_column]):
        size += batch[0].dictionary_decode().nbytes if pa.types.is_dictionary(batch[0].type) else batch.nbytes
        if size > _MAX_SCAN_BYTES:
            break
    return FileSize(size, file.metadata.num_rows, 2, estimated_bytes // _COMPRESSION_RATIOS[".parquet"] + 2 * size)


def _suffix(file: CorpusFile) -> str:
    return PurePosixPath(file.name).suffix.lower()
