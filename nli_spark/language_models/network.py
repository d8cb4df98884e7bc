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

from nli_spark.runners.interface import slices_of

MOST_TOKENS = 256  # per window, including special tokens
_REFERENCE_TOKENS = 2000
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Batching is no faster on a CPU, and without it a text's states do not depend on the other texts.
WINDOWS_AT_ONCE = 1 if _DEVICE == "cpu" else 32
# A repository's own code is never run, and neither is a pickle.
_SAFE_LOADING = {"trust_remote_code": False, "local_files_only": True}
# Triton, which PyTorch imports, reports as leaked any of its objects that are frozen at exit.
atexit.register(gc.unfreeze)


class Network:
    def __init__(self, folder: Path, layer: int, precision: str, gpu: int | None = None) -> None:
        self.device = torch.device(_DEVICE, gpu if _DEVICE == "cuda" else None)
        with _quietly():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFE_LOADING)
            if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
                raise ValueError("its tokeniser's files are missing")
            if "offset_mapping" not in self.tokenizer("a", return_offsets_mapping=self.tokenizer.is_fast):
                raise ValueError("its tokeniser does not say where each token is in the text")
            self.model = _load_lower_layers(folder, layer).to(self.device, getattr(torch, precision)).eval()
        self.before, self.after = self._special_tokens()
        longest = min(MOST_TOKENS, self.tokenizer.model_max_length, _max_positions(self.model))
        self.window = longest - len(self.before) - len(self.after)

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """Return the ids of the special tokens that go before and after each window.

        A decoder's first hidden state is huge whatever the token, so its windows start with the BOS token, if it has
        one, instead of a token of the text.
        """
        encoded = self.tokenizer("a", return_special_tokens_mask=True)
        ids = encoded["input_ids"]
        plain = np.flatnonzero(np.equal(encoded["special_tokens_mask"], 0))
        start = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        return ids[: plain[0]] or start, ids[plain[-1] + 1 :]

    def read(self, texts: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each text, the hidden states of its tokens and their end offsets."""
        encoded = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
        )
        ends = [np.array([end for _, end in offsets], np.int32) for offsets in encoded["offset_mapping"]]
        return list(zip(self._states(encoded["input_ids"]), ends, strict=True))

    def reference(self) -> np.ndarray:
        """Return the hidden states of a fixed random sequence of tokens, which depends on no corpus."""
        plain = np.setdiff1d(np.arange(self.tokenizer.vocab_size), self.tokenizer.all_special_ids)
        return self._states([np.random.RandomState(0).choice(plain, _REFERENCE_TOKENS).tolist()])[0]

    def _states(self, texts: list[list[int]]) -> list[np.ndarray]:
        by_text = [np.array_split(ids, math.ceil(len(ids) / self.window)) if ids else [] for ids in texts]
        windows = [window.tolist() for of_text in by_text for window in of_text]
        # Batching windows of similar length minimises padding.
        order = np.argsort([len(window) for window in windows], kind="stable")
        batches = [[windows[number] for number in order[some]] for some in slices_of(len(order), WINDOWS_AT_ONCE)]
        with _single_threads() as threads:
            in_order = [states for batch in threads.map(self._forward, batches) for states in batch]
        by_window = (in_order[place] for place in np.argsort(order))
        empty = np.zeros((0, self.model.config.hidden_size), np.float32)
        return [np.vstack([empty, *islice(by_window, len(of_text))]) for of_text in by_text]

    @torch.inference_mode()
    def _forward(self, windows: list[list[int]]) -> list[np.ndarray]:
        """Return the hidden states of each window's tokens. Padding is at the end and masked, so any id will do."""
        framed = [torch.tensor(self.before + ids + self.after) for ids in windows]
        ids = pad_sequence(framed, batch_first=True).to(self.device)
        mask = pad_sequence(list(map(torch.ones_like, framed)), batch_first=True).to(self.device)
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float().cpu().numpy()
        return [row[len(self.before) :][: len(window)] for row, window in zip(states, windows, strict=True)]


def quickest_precision() -> str:
    """Return "bfloat16" when running on a CPU that supports it natively, and otherwise "float32".

    Without native instructions, bfloat16 is the slower of the two.
    """
    features = Path("/proc/cpuinfo")
    is_native = _DEVICE == "cpu" and features.exists() and "avx512_bf16" in features.read_text()
    return "bfloat16" if is_native else "float32"


def _load_lower_layers(folder: Path, layer: int) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, **_SAFE_LOADING)
    config.num_hidden_layers, config.use_cache = layer, False
    # A T5 may come without its decoder, which is never run.
    has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING and "t5" in config.model_type
    kind = transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
    model, loaded = kind.from_pretrained(
        folder, config=config, use_safetensors=True, output_loading_info=True, **_SAFE_LOADING
    )
    if missing := sorted(name for name in loaded["missing_keys"] if "pooler" not in name):  # they would be random
        raise ValueError(f"its weights lack {missing[0]}")
    return model.get_encoder() if config.is_encoder_decoder else model


def _max_positions(model: Any) -> int:
    """Return the longest sequence that the model accepts, or `MOST_TOKENS` if it has no limit.

    RoBERTa and related models number their positions from just after the padding index.
    """
    most = getattr(model.config, "max_position_embeddings", None) or -1
    padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    if most < 0:
        return MOST_TOKENS
    return most if padding is None else most - padding - 1


@contextmanager
def _single_threads() -> Iterator[ThreadPoolExecutor]:
    """Yield a thread pool that runs each batch on one thread, so that results do not depend on the thread count.

    On a GPU, the pool runs one batch at a time.
    """
    callers_setting = torch.get_num_threads()
    count = int(os.environ.get("OMP_NUM_THREADS") or cpu_count())  # Spark sets it to a task's cores
    threads = ThreadPoolExecutor(count if _DEVICE == "cpu" else 1, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(callers_setting)


@contextmanager
def _quietly() -> Iterator[None]:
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
