"""A pretrained transformer that computes a hidden state for each token. Only this module imports PyTorch."""

import atexit
import gc
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from joblib import cpu_count
from torch.nn.utils.rnn import pad_sequence

from nli_spark.runners.interface import fixed_size_slices

MAX_TOKENS = 256  # per window, including special tokens
_N_REFERENCE_TOKENS = 2000
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Batching is no faster on a CPU, and without it a text's states do not depend on the other texts.
WINDOWS_PER_BATCH = 1 if _DEVICE == "cpu" else 32
# A repository's own code is never run, and neither is a pickle.
_SAFE_LOADING = {"trust_remote_code": False, "local_files_only": True}
# Triton, which PyTorch imports, reports as leaked any of its objects that are frozen at exit.
atexit.register(gc.unfreeze)


class Network:
    """A tokeniser and the lower layers of its transformer, which is run on long texts in windows."""

    def __init__(self, folder: Path, layer: int, precision: str, gpu: int | None = None) -> None:
        self.device = torch.device(_DEVICE, gpu if _DEVICE == "cuda" else None)
        with _silence_transformers():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFE_LOADING)
            if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
                raise ValueError("its tokeniser's files are missing")
            if "offset_mapping" not in self.tokenizer("a", return_offsets_mapping=self.tokenizer.is_fast):
                raise ValueError("its tokeniser does not say where each token is in the text")
            self.model = _load_lower_layers(folder, layer).to(self.device, getattr(torch, precision)).eval()
        self.prefix_ids, self.suffix_ids = self._special_tokens()
        max_tokens = min(MAX_TOKENS, self.tokenizer.model_max_length, _max_positions(self.model))
        self.window = max_tokens - len(self.prefix_ids) - len(self.suffix_ids)

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """Return the ids of the special tokens that go before and after each window.

        A decoder's first hidden state is huge whatever the token, so its windows start with the BOS token, if it has
        one, instead of a token of the text.
        """
        encoded = self.tokenizer("a", return_special_tokens_mask=True)
        ids = encoded["input_ids"]
        text_positions = np.flatnonzero(np.equal(encoded["special_tokens_mask"], 0))
        bos_ids = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        return ids[: text_positions[0]] or bos_ids, ids[text_positions[-1] + 1 :]

    def states_and_offsets(self, texts: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each text, the hidden states of its tokens and their end offsets."""
        encoded = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
        )
        ends = [np.array([end for _, end in offsets], np.int32) for offsets in encoded["offset_mapping"]]
        return list(zip(self._hidden_states(encoded["input_ids"]), ends, strict=True))

    def reference_states(self) -> np.ndarray:
        """Return the hidden states of a fixed random sequence of tokens, which depends on no corpus."""
        ordinary_ids = np.setdiff1d(np.arange(self.tokenizer.vocab_size), self.tokenizer.all_special_ids)
        return self._hidden_states([np.random.RandomState(0).choice(ordinary_ids, _N_REFERENCE_TOKENS).tolist()])[0]

    def _hidden_states(self, token_ids: list[list[int]]) -> list[np.ndarray]:
        windows_by_text = [np.array_split(ids, math.ceil(len(ids) / self.window)) if ids else [] for ids in token_ids]
        windows = [window.tolist() for text_windows in windows_by_text for window in text_windows]
        # Batching windows of similar length minimises padding.
        order = np.argsort([len(window) for window in windows], kind="stable")
        batches = [
            [windows[index] for index in order[part]] for part in fixed_size_slices(len(order), WINDOWS_PER_BATCH)
        ]
        with _deterministic_thread_pool() as threads:
            sorted_states = [states for batch in threads.map(self._forward, batches) for states in batch]
        window_states = (sorted_states[index] for index in np.argsort(order))
        empty = np.zeros((0, self.model.config.hidden_size), np.float32)
        return [np.vstack([empty, *islice(window_states, len(text_windows))]) for text_windows in windows_by_text]

    @torch.inference_mode()
    def _forward(self, windows: list[list[int]]) -> list[np.ndarray]:
        """Return the hidden states of each window's tokens. Padding is at the end and masked, so any id will do."""
        sequences = [torch.tensor(self.prefix_ids + ids + self.suffix_ids) for ids in windows]
        ids = pad_sequence(sequences, batch_first=True).to(self.device)
        mask = pad_sequence(list(map(torch.ones_like, sequences)), batch_first=True).to(self.device)
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float().cpu().numpy()
        return [row[len(self.prefix_ids) :][: len(window)] for row, window in zip(states, windows, strict=True)]


def quickest_precision() -> str:
    """Return "bfloat16" when running on a CPU that supports it natively, and otherwise "float32".

    Without native instructions, bfloat16 is the slower of the two.
    """
    cpu_info = Path("/proc/cpuinfo")
    is_native = _DEVICE == "cpu" and cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()
    return "bfloat16" if is_native else "float32"


def _load_lower_layers(folder: Path, layer: int) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, **_SAFE_LOADING)
    config.num_hidden_layers, config.use_cache = layer, False
    # A T5 may come without its decoder, which is never run.
    has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING and "t5" in config.model_type
    model_class = transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
    model, loading_info = model_class.from_pretrained(
        folder, config=config, use_safetensors=True, output_loading_info=True, **_SAFE_LOADING
    )
    if missing := sorted(name for name in loading_info["missing_keys"] if "pooler" not in name):  # they would be random
        raise ValueError(f"its weights lack {missing[0]}")
    return model.get_encoder() if config.is_encoder_decoder else model


def _max_positions(model: Any) -> int:
    """Return the longest sequence that the model accepts, or `MAX_TOKENS` if it has no limit.

    RoBERTa and related models number their positions from just after the padding index.
    """
    limit = getattr(model.config, "max_position_embeddings", None) or -1
    padding_index = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    if limit < 0:
        return MAX_TOKENS
    return limit if padding_index is None else limit - padding_index - 1


@contextmanager
def _deterministic_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield a thread pool that runs each batch on one thread, so that results do not depend on the thread count.

    On a GPU, the pool runs one batch at a time.
    """
    previous_n_threads = torch.get_num_threads()
    n_threads = int(os.environ.get("OMP_NUM_THREADS") or cpu_count())  # Spark sets it to a task's cores
    threads = ThreadPoolExecutor(n_threads if _DEVICE == "cpu" else 1, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(previous_n_threads)


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Silence transformers, which on loading would show a progress bar and list the weights of the dropped layers."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
