"""Estimates how much memory a job may need on the local runner. docs/runners.md describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.commands.job import Work
from nli_spark.corpus.overlap import MOST_PASSAGES, PASSAGE
from nli_spark.features.blocks.block import Block
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.models import serialization
from nli_spark.models.learners.iterative_ridge import CELLS_AT_ONCE
from nli_spark.models.model import Model
from nli_spark.ngrams.characters import LONGEST_COUNTED
from nli_spark.readers.sizes import FileSize
from nli_spark.runners.interface import BYTES_PER_CALL
from nli_spark.runners.memory import MB, Footprint
from nli_spark.text.streams import CHARACTER_STREAMS

_JOB, _REPORT, _WORKER, _ANNOTATOR, _NETWORK = 330 * MB, 150 * MB, 220 * MB, 600 * MB, 1500 * MB
# Bytes for each text: while its file is parsed, as a row plus its catalog entry, and in near-duplicate detection.
_PARSED_ROW, _ROW, _MINHASH = 1000, 900, 2500
# Bytes for each passage that the audit compares. A passage starts at each word of a long text.
_HASHED_PASSAGE, _CHARACTERS_PER_WORD = 110, 5
# Bytes for each character: in a block's column, as CoNLL-U, and in the miner.
_COLUMNS, _ANNOTATION, _MINING_WORDS, _MINING_CHARACTERS = 4, 40, 30, 200
# Bytes for each character of the batch that one call works on.
_BATCH = 120
# Bytes for each entry of the matrix: in the table, and in a fit.
_TABLE, _FIT, _FIT_OF_ONE_MATRIX = 14, 30, 50
# Bytes for each pair of texts: in a classifier's kernel matrix, and in each block's separate kernel matrix.
_KERNEL, _OWN_KERNEL = 16, 4
# Bytes for each L1: per feature in a model and in a solver, per scored text, and per n-gram that `evidence` may test.
_WEIGHT, _SOLVER, _SCORE, _TEST = 12, 16, 70, 15
# The number of characters plus matrix entries below which workers are not worth starting. It is higher for scoring,
# which makes only one pass over the texts.
_MIN_PARALLEL_WORK, _MIN_PARALLEL_SCORING_WORK = 3_000_000, 15_000_000
_LIGHT = 1 / 8  # scales that workload, and a batch's bytes, for a job that does no more than count word n-grams


@dataclass(frozen=True)
class Extent:
    """The size of the data that was read: its text lengths, number of labels and bytes."""

    lengths: np.ndarray  # of the texts, in characters
    labels: int
    nbytes: int  # of the documents

    @staticmethod
    def of(documents: Sequence[pa.Table], wanted_labels: Sequence[str]) -> "Extent":
        lengths = np.concatenate([[], *(pc.utf8_length(table["text"]).fill_null(0).to_numpy() for table in documents)])
        labels = {label for table in documents for label in table["l1"].unique().to_pylist()}
        return Extent(
            lengths[lengths > 0], max(len(wanted_labels or labels), 2), sum(table.nbytes for table in documents)
        )


def estimate_reading_bytes(files: Sequence[FileSize], extent: Extent | None = None) -> float:
    """Estimate the peak memory, in bytes, of reading the files.

    Before they have been read there is no `extent`, and their whole content is assumed to be text.
    """
    text, rows = sum(file.text for file in files), sum(file.rows for file in files)
    text_share = min(extent.nbytes / max(text, 1), 1) if extent else 1
    row_share = min(len(extent.lengths) / max(rows, 1), 1) if extent else 1
    parsing = (
        file.decoded + file.text * text_share * file.width + file.rows * row_share * _PARSED_ROW for file in files
    )
    return _JOB + max(parsing, default=0) + (extent.nbytes if extent else text)


def footprint(work: Work, extent: Extent, reading: float, model: Model | None, *, annotates: bool) -> Footprint:
    """Estimate the job's peak memory with and without workers. `reading` is the estimate for reading its input."""
    texts, characters = len(extent.lengths), extent.lengths.sum()
    every_block = model.recipe.blocks if model else work.blocks
    # Blocks with the same source share the values of the one with the largest n_max. A fit encodes each separately.
    widest_last = sorted(every_block, key=lambda block: block.n_max)
    blocks = list({block.source: block for block in widest_last}.values())
    resident = _JOB + 2 * extent.nbytes + texts * _ROW + characters * _ANNOTATION * annotates
    batch = min(characters, max(BYTES_PER_CALL / 2, extent.lengths.max(initial=0)))
    of_words = all(isinstance(block, NgramBlock) and block.source not in CHARACTER_STREAMS for block in blocks)
    effort = _LIGHT if of_words and not (model or work.learners) else 1
    # Every process that works on texts needs this much working memory.
    working = _ANNOTATOR * annotates + batch * _BATCH * effort
    networks = _NETWORK * sum(block.is_cached for block in blocks)
    dense = texts * sum(block.bytes_per_text for block in blocks)
    entries = sum(block.entries_in(extent.lengths) for block in blocks)
    has_parallel_fits = bool(work.learners) and not work.fits_alone
    is_large = effort * (characters + entries) > (_MIN_PARALLEL_SCORING_WORK if model else _MIN_PARALLEL_WORK)
    is_shared = annotates or networks > 0 or has_parallel_fits or is_large

    def including_reading(alone: float, job: float, worker: float, entries: float) -> Footprint:
        job += working / 2  # the main process runs the first batches itself
        return Footprint(max(reading, alone), max(reading, job), _WORKER + worker, texts, entries, is_shared)

    if model:
        arrays = _bytes_of(model)
        job = resident + 3 * arrays + texts * len(model.labels) * _SCORE + networks + 2 * dense
        return including_reading(job + working, job, working + 2 * arrays, 0)

    resident += characters * _COLUMNS * len(blocks)
    passages = min((extent.lengths / _CHARACTERS_PER_WORD - PASSAGE).clip(min=0).sum(), MOST_PASSAGES)
    mining = characters * max(map(_mining_bytes, blocks), default=0)
    # These steps run one after another, so only the largest counts.
    steps = [texts * _MINHASH, passages * _HASHED_PASSAGE, mining, networks]
    if work.learners or work.finds_evidence:
        resident += entries * _TABLE + 3 * dense
    if work.finds_evidence:
        resident += _REPORT
        tested = sum(block.features_in(characters) for block in blocks if block.source not in CHARACTER_STREAMS)
        steps.append(extent.labels * (texts * _SCORE + tested * _TEST))
    fit = max(_fit_bytes(work, extent, fitted) for fitted in work.side_by_side or [blocks])
    alone = resident + max(*steps, working, fit)
    if not has_parallel_fits:
        return including_reading(alone, alone, working, entries if work.learners else 0)
    return including_reading(alone, resident + max(steps), max(working, fit + entries * _TABLE / 2), entries)


def _fit_bytes(work: Work, extent: Extent, blocks: Sequence[Block]) -> float:
    """Estimate the peak memory, in bytes, of the largest single fit on these blocks."""
    texts, labels = len(extent.lengths), extent.labels
    entries = sum(block.entries_in(extent.lengths) for block in blocks)
    dense = texts * sum(block.bytes_per_text for block in blocks)
    factors = [block.factors for block in blocks if block.factors]
    kernel = _KERNEL + _OWN_KERNEL * len(factors)
    # A split trains on a fraction of the texts, and the classifier may choose a different solver at that size.
    shares = [1.0] if work.fits_alone else [0.5, 0.65, 0.8, 0.9, 1.0]
    weights = labels * sum(block.features_in(extent.lengths.sum()) for block in blocks)
    sizes = [0.0]
    for learner, share in product(work.learners, shares):
        rows = learner.kernel_rows(int(texts * share), entries * share + dense, labels, factors)
        if learner.takes_parts:
            size = entries * _FIT + 2 * dense + (0 if rows else min(weights, CELLS_AT_ONCE) * _SOLVER)
        else:
            size = (entries + dense) * _FIT_OF_ONE_MATRIX + weights * _SOLVER
        sizes.append(size + kernel * rows**2 + weights * _WEIGHT + texts * labels * _SCORE)
    return max(sizes)


def _mining_bytes(block: Block) -> int:
    return _MINING_CHARACTERS if block.source in CHARACTER_STREAMS and block.n_max > LONGEST_COUNTED else _MINING_WORDS


def _bytes_of(model: Model) -> int:
    arrays: dict[str, np.ndarray] = {}
    serialization.pack(model.learned, arrays)
    return sum(array.nbytes for array in arrays.values())
