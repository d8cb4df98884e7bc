"""Estimates how much memory a job may need on the local runner. docs/runners.md describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.commands.job import Work
from nli_spark.corpus.overlap import MAX_PASSAGES, PASSAGE_WORDS
from nli_spark.features.blocks.block import Block
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.models import serialization
from nli_spark.models.learners.iterative_ridge import MAX_ARRAY_CELLS
from nli_spark.models.model import Model
from nli_spark.ngrams.characters import MAX_COUNTED_N
from nli_spark.readers.sizes import FileSize
from nli_spark.runners.interface import BYTES_PER_CALL
from nli_spark.runners.memory import MB, Footprint
from nli_spark.text.streams import CHARACTER_STREAMS

# Fixed costs, which do not depend on the size of the corpus.
_MAIN_PROCESS_BYTES, _REPORT_BYTES, _WORKER_BYTES = 330 * MB, 150 * MB, 220 * MB
_ANNOTATOR_BYTES, _LANGUAGE_MODEL_BYTES = 600 * MB, 1500 * MB
# Bytes for each text: while its file is parsed, as a row plus its catalog entry, and in near-duplicate detection.
_PARSED_ROW_BYTES, _ROW_BYTES, _MINHASH_BYTES = 1000, 900, 2500
# Bytes for each passage that the audit compares. A passage starts at each word of a long text.
_PASSAGE_BYTES, _CHARACTERS_PER_WORD = 110, 5
# Bytes for each character: in a block's column, as CoNLL-U, and in the miner.
_COLUMN_BYTES, _CONLLU_BYTES, _WORD_MINING_BYTES, _CHARACTER_MINING_BYTES = 4, 40, 30, 200
# Bytes for each character of the batch that one call works on.
_BATCH_BYTES = 120
# Bytes for each non-zero entry of the matrix: in the table, and in a fit.
_TABLE_BYTES, _FIT_BYTES, _SINGLE_MATRIX_FIT_BYTES = 14, 30, 50
# Bytes for each pair of texts: in a classifier's kernel matrix, and in each block's separate kernel matrix.
_KERNEL_BYTES, _BLOCK_KERNEL_BYTES = 16, 4
# Bytes for each L1: per feature in a model and in a solver, per scored text, and per n-gram that `evidence` may test.
_WEIGHT_BYTES, _SOLVER_BYTES, _SCORE_BYTES, _EVIDENCE_TEST_BYTES = 12, 16, 70, 15
# The number of characters plus matrix entries below which workers are not worth starting. It is higher for scoring,
# which makes only one pass over the texts.
_MIN_PARALLEL_WORK, _MIN_PARALLEL_SCORING_WORK = 3_000_000, 15_000_000
# Scales that workload, and a batch's bytes, for a job that does no more than count word n-grams.
_WORD_COUNTING_FACTOR = 1 / 8


@dataclass(frozen=True)
class CorpusSize:
    """The size of the data that was read: its text lengths, number of labels and bytes."""

    lengths: np.ndarray  # of the texts, in characters
    n_labels: int
    nbytes: int  # of the documents

    @staticmethod
    def from_tables(documents: Sequence[pa.Table], kept_labels: Sequence[str]) -> "CorpusSize":
        lengths = np.concatenate([[], *(pc.utf8_length(table["text"]).fill_null(0).to_numpy() for table in documents)])
        labels = {label for table in documents for label in table["l1"].unique().to_pylist()}
        return CorpusSize(
            lengths[lengths > 0], max(len(kept_labels or labels), 2), sum(table.nbytes for table in documents)
        )


def estimate_reading_bytes(files: Sequence[FileSize], corpus_size: CorpusSize | None = None) -> float:
    """Estimate the peak memory, in bytes, of reading the files.

    Before they have been read there is no `corpus_size`, and their whole content is assumed to be text.
    """
    text_bytes, n_rows = sum(file.text_bytes for file in files), sum(file.n_rows for file in files)
    text_share = min(corpus_size.nbytes / max(text_bytes, 1), 1) if corpus_size else 1
    row_share = min(len(corpus_size.lengths) / max(n_rows, 1), 1) if corpus_size else 1
    parsing_bytes = (
        file.decoded_bytes
        + file.text_bytes * text_share * file.bytes_per_char
        + file.n_rows * row_share * _PARSED_ROW_BYTES
        for file in files
    )
    return _MAIN_PROCESS_BYTES + max(parsing_bytes, default=0) + (corpus_size.nbytes if corpus_size else text_bytes)


def estimate_footprint(
    work: Work, corpus_size: CorpusSize, reading_bytes: float, model: Model | None, *, annotates: bool
) -> Footprint:
    """Estimate the job's peak memory with and without workers, given the peak of reading its input."""
    n_texts, n_characters = len(corpus_size.lengths), corpus_size.lengths.sum()
    all_blocks = model.recipe.blocks if model else work.blocks
    # Blocks with the same source share the values of the one with the largest n_max. A fit encodes each separately.
    widest_last = sorted(all_blocks, key=lambda block: block.n_max)
    blocks = list({block.source: block for block in widest_last}.values())
    resident = (
        _MAIN_PROCESS_BYTES + 2 * corpus_size.nbytes + n_texts * _ROW_BYTES + n_characters * _CONLLU_BYTES * annotates
    )
    batch_characters = min(n_characters, max(BYTES_PER_CALL / 2, corpus_size.lengths.max(initial=0)))
    only_word_ngrams = all(isinstance(block, NgramBlock) and block.source not in CHARACTER_STREAMS for block in blocks)
    work_factor = _WORD_COUNTING_FACTOR if only_word_ngrams and not (model or work.learners) else 1
    # Every process that works on texts needs this much working memory.
    working_set = _ANNOTATOR_BYTES * annotates + batch_characters * _BATCH_BYTES * work_factor
    language_model_bytes = _LANGUAGE_MODEL_BYTES * sum(block.is_cached for block in blocks)
    dense_bytes = n_texts * sum(block.bytes_per_text for block in blocks)
    n_nonzeros = sum(block.estimate_entries(corpus_size.lengths) for block in blocks)
    has_parallel_fits = bool(work.learners) and not work.is_single_fit
    is_large = work_factor * (n_characters + n_nonzeros) > (_MIN_PARALLEL_SCORING_WORK if model else _MIN_PARALLEL_WORK)
    uses_workers = annotates or language_model_bytes > 0 or has_parallel_fits or is_large

    def build_footprint(serial_peak: float, main_peak: float, worker_peak: float, n_nonzeros: float) -> Footprint:
        main_peak += working_set / 2  # the main process runs the first batches itself
        return Footprint(
            max(reading_bytes, serial_peak),
            max(reading_bytes, main_peak),
            _WORKER_BYTES + worker_peak,
            n_texts,
            n_nonzeros,
            uses_workers,
        )

    if model:
        model_bytes = _model_bytes(model)
        main_peak = (
            resident
            + 3 * model_bytes
            + n_texts * len(model.labels) * _SCORE_BYTES
            + language_model_bytes
            + 2 * dense_bytes
        )
        return build_footprint(main_peak + working_set, main_peak, working_set + 2 * model_bytes, 0)

    resident += n_characters * _COLUMN_BYTES * len(blocks)
    n_passages = min((corpus_size.lengths / _CHARACTERS_PER_WORD - PASSAGE_WORDS).clip(min=0).sum(), MAX_PASSAGES)
    mining_peak = n_characters * max(map(_mining_bytes, blocks), default=0)
    # These steps run one after another, so only the largest counts.
    step_peaks = [n_texts * _MINHASH_BYTES, n_passages * _PASSAGE_BYTES, mining_peak, language_model_bytes]
    if work.learners or work.finds_evidence:
        resident += n_nonzeros * _TABLE_BYTES + 3 * dense_bytes
    if work.finds_evidence:
        resident += _REPORT_BYTES
        n_tested = sum(
            block.estimate_features(n_characters) for block in blocks if block.source not in CHARACTER_STREAMS
        )
        step_peaks.append(corpus_size.n_labels * (n_texts * _SCORE_BYTES + n_tested * _EVIDENCE_TEST_BYTES))
    fit_peak = max(_fit_bytes(work, corpus_size, matrix_blocks) for matrix_blocks in work.blocks_per_matrix or [blocks])
    serial_peak = resident + max(*step_peaks, working_set, fit_peak)
    if not has_parallel_fits:
        return build_footprint(serial_peak, serial_peak, working_set, n_nonzeros if work.learners else 0)
    return build_footprint(
        serial_peak, resident + max(step_peaks), max(working_set, fit_peak + n_nonzeros * _TABLE_BYTES / 2), n_nonzeros
    )


def _fit_bytes(work: Work, corpus_size: CorpusSize, blocks: Sequence[Block]) -> float:
    """Estimate the peak memory, in bytes, of the largest single fit on these blocks."""
    n_texts, n_labels = len(corpus_size.lengths), corpus_size.n_labels
    n_nonzeros = sum(block.estimate_entries(corpus_size.lengths) for block in blocks)
    dense_bytes = n_texts * sum(block.bytes_per_text for block in blocks)
    factors = [block.candidate_weight_factors for block in blocks if block.candidate_weight_factors]
    bytes_per_pair = _KERNEL_BYTES + _BLOCK_KERNEL_BYTES * len(factors)
    # A split trains on a fraction of the texts, and the classifier may choose a different solver at that size.
    train_fractions = [1.0] if work.is_single_fit else [0.5, 0.65, 0.8, 0.9, 1.0]
    n_weights = n_labels * sum(block.estimate_features(corpus_size.lengths.sum()) for block in blocks)
    sizes = [0.0]
    for learner, fraction in product(work.learners, train_fractions):
        n_kernel_rows = learner.kernel_rows(
            int(n_texts * fraction), n_nonzeros * fraction + dense_bytes, n_labels, factors
        )
        if learner.avoids_csr_copy:
            size = (
                n_nonzeros * _FIT_BYTES
                + 2 * dense_bytes
                + (0 if n_kernel_rows else min(n_weights, MAX_ARRAY_CELLS) * _SOLVER_BYTES)
            )
        else:
            size = (n_nonzeros + dense_bytes) * _SINGLE_MATRIX_FIT_BYTES + n_weights * _SOLVER_BYTES
        sizes.append(
            size + bytes_per_pair * n_kernel_rows**2 + n_weights * _WEIGHT_BYTES + n_texts * n_labels * _SCORE_BYTES
        )
    return max(sizes)


def _mining_bytes(block: Block) -> int:
    return (
        _CHARACTER_MINING_BYTES
        if block.source in CHARACTER_STREAMS and block.n_max > MAX_COUNTED_N
        else _WORD_MINING_BYTES
    )


def _model_bytes(model: Model) -> int:
    arrays: dict[str, np.ndarray] = {}
    serialization.pack(model.learned, arrays)
    return sum(array.nbytes for array in arrays.values())
