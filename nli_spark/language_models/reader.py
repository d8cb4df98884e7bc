"""Computation of texts' pooled vectors, with a network that each process loads once."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Lock

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from nli_spark.errors import InputError, plural
from nli_spark.language_models import pooling
from nli_spark.language_models.weights import Pretrained, require_extra
from nli_spark.runners.cache import Cache, CachedComputation, describe_cache_use
from nli_spark.runners.interface import Rows, slices_by_size

# About 30 to 60 seconds of work on one core.
CHARACTERS_PER_TASK = 120_000
# Enough to keep every thread busy, and few enough that their states take some tens of megabytes.
_CHARACTERS_PER_CALL = 40_000
_VECTOR_SCHEMA = pa.schema([("hash", pa.string()), ("value", pa.binary())])
_PRECISION_SCHEMA = pa.schema([("precision", pa.string())])
# Without these locks, concurrent callers would each restore the other's thread limits.
_pooling_lock, _network_lock = Lock(), Lock()


class TextEmbedder:
    """An encoder that turns texts into token directions or pooled vectors with a pretrained model."""

    def __init__(self, model: Pretrained, precision: str, gpu: int | None = None) -> None:
        from nli_spark.language_models.network import Network

        folder = model.locate_weights().path
        try:
            self._network = Network(folder, model.layer, precision, gpu)
            self._deviations = self._network.reference_states().std(axis=0) + 1e-6
        except Exception as error:  # transformers raises many kinds of error for an unusable model
            cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise InputError(
                f"The language model {model.name} cannot be run: {cause}. Choose another with --language-model."
            ) from None

    def token_directions(self, texts: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each text, its tokens' directions (see `pooling.directions`) and their end offsets."""
        with _network_lock:
            outputs = self._network.states_and_offsets(texts)
        return [(pooling.directions(states, self._deviations), ends) for states, ends in outputs]

    def pooled_vectors(self, texts: list[str]) -> pa.Array:
        def pool_batch(batch_slice: slice) -> list[bytes]:
            return [pooling.pool(directions) for directions, _ in self.token_directions(texts[batch_slice])]

        # One batch is pooled while the network runs on the next, so BLAS gets one thread to leave it the cores.
        with _pooling_lock, threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as threads:
            batches = threads.map(pool_batch, slices_by_size(list(map(len, texts)), _CHARACTERS_PER_CALL))
            return pa.array([vector for batch in batches for vector in batch], pa.binary())


_cached_reader = cache(TextEmbedder)


def load_embedder(model: Pretrained, precision: str | None = None) -> TextEmbedder:
    """Return this process's cached `TextEmbedder` for the model, loading it on first use."""
    with _network_lock:
        return _cached_reader(model, precision or _local_precision(), assigned_gpu())


def assigned_gpu() -> int | None:
    """Return the number of the GPU that Spark has assigned to this task, if this is a task and has one."""
    spark = sys.modules.get("pyspark")
    task = spark.TaskContext.get() if spark else None
    gpus = task.resources().get("gpu") if task else None
    if not (gpus and gpus.addresses):
        return None
    # CUDA numbers the devices that it is allowed to see from 0.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    address = gpus.addresses[0]
    return visible.index(address) if address in visible else int(address) if address.isdecimal() else None


def cached_vectors(model: Pretrained, texts: Rows, cache: Cache) -> Rows:
    """Map rows of (hash, text) to rows of (hash, value), computing only the pooled vectors that are not cached."""
    runner = cache.runner
    # One worker chooses the precision for all, since the driver may be another kind of machine.
    dummy_row = runner.distribute(runner.from_arrow(pa.table({"precision": [""]})))
    precision_row = dummy_row.map(
        lambda _: pa.record_batch([[_local_precision()]], _PRECISION_SCHEMA), _PRECISION_SCHEMA
    )
    precision = precision_row.collect()["precision"][0].as_py()

    def compute(uncached: Rows) -> Rows:
        # Locally this is one call, whose one copy of the weights serves every core.
        pool = partial(_pool_table, model.with_shipped_files(runner.ship_files), precision)
        return uncached.map_ranges("core", runner.cores, pool, _VECTOR_SCHEMA, runner.cores)

    name = f"{model.name.rpartition('/')[2]} layer {model.layer} {precision}"
    key = [pooling.VERSION, model.sha256, model.layer, precision]
    computation = CachedComputation(name, key, compute, pa.binary(), CHARACTERS_PER_TASK, f"Reading with {model.name}")
    vectors, n_computed = cache.get_or_compute(computation, texts)
    _cached_reader.cache_clear()  # frees the network's memory, for the fits that follow
    cache.journal.note(f"Ran {model} on {plural(n_computed, 'text')}{describe_cache_use(n_computed)}.")
    return vectors


def _local_precision() -> str:
    require_extra()
    from nli_spark.language_models.network import quickest_precision

    return quickest_precision()


def _pool_table(model: Pretrained, precision: str, texts: pa.Table) -> Iterator[pa.RecordBatch]:
    vectors = load_embedder(model, precision).pooled_vectors(texts["text"].to_pylist())
    yield pa.record_batch([texts["hash"].combine_chunks(), vectors], _VECTOR_SCHEMA)
