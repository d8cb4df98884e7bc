"""How many bytes of text a source holds, judged before it is read."""

from contextlib import suppress
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.corpus.files import CorpusFile, Layout, ReadOptions
from nli_spark.corpus.formats.parquet import dotted_names
from nli_spark.corpus.listing import Listing
from nli_spark.errors import InputError

# About how many bytes of essays one byte of such a file holds.
_USUAL_RATIOS = {".parquet": 4, ".xlsx": 4}
_BYTES_PER_ANNOTATED_BYTE = 6
# No one machine takes more, so counting stops here.
_PLENTY = 2**33


def usual_size(file: CorpusFile, files: Listing) -> int:
    return files.sizes[file.name] * _USUAL_RATIOS.get(_suffix(file), 1)


def text_bytes(files: Listing, layout: Layout, options: ReadOptions) -> int:
    """For local files. Repetitive texts can shrink a thousandfold in Parquet, so there they are counted."""
    total = 0
    for file in layout.parts:
        size = usual_size(file, files)
        if _suffix(file) == ".parquet" and total + size < _PLENTY:
            # Reading it will say what is wrong.
            with suppress(InputError, pa.ArrowException), files.open(file.name) as opened:
                size = _counted(pq.ParquetFile(opened), options.for_part(file))
        total += size // _BYTES_PER_ANNOTATED_BYTE if _suffix(file) == ".conllu" else size
    return total


def _counted(file: pq.ParquetFile, options: ReadOptions) -> int:
    text = options.columns.resolve(dotted_names(file.schema_arrow)).fields["text"]
    size = 0
    for batch in file.iter_batches(256, columns=[text]):
        size += batch[0].dictionary_decode().nbytes if pa.types.is_dictionary(batch[0].type) else batch.nbytes
        if size > _PLENTY:
            break
    return size


def _suffix(file: CorpusFile) -> str:
    return PurePosixPath(file.name).suffix.lower()
