"""A pretrained network, which gives each token of a text its state. Only this module imports PyTorch."""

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

MOST_TOKENS = 256  # in a window, with the special ones
_REFERENCE_TOKENS = 2000
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# A CPU gains nothing from batches, and without them a text's states do not depend on the texts beside it.
WINDOWS_AT_ONCE = 1 if _DEVICE == "cpu" else 32
# A repository's own code is never run, and neither is a pickle.
_SAFELY = {"trust_remote_code": False, "local_files_only": True}
# Triton, which PyTorch imports, reports as leaked any of its objects that are frozen at exit.
atexit.register(gc.unfreeze)


class Network:
    def __init__(self, folder: Path, layer: int, precision: str, gpu: int | None = None) -> None:
        self.device = torch.device(_DEVICE, gpu if _DEVICE == "cuda" else None)
        with _quietly():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
            if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
                raise ValueError("its tokeniser's files are missing")
            if "offset_mapping" not in self.tokenizer("a", return_offsets_mapping=self.tokenizer.is_fast):
                raise ValueError("its tokeniser does not say where each token is in the text")
            self.model = _lower_layers(folder, layer).to(self.device, getattr(torch, precision)).eval()
        self.before, self.after = self._special_tokens()
        longest = min(MOST_TOKENS, self.tokenizer.model_max_length, _most_positions(self.model))
        self.window = longest - len(self.before) - len(self.after)

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """A decoder's first state is huge whatever the token, so its windows start with one that is no text's."""
        encoded = self.tokenizer("a", return_special_tokens_mask=True)
        ids = encoded["input_ids"]
        plain = np.flatnonzero(np.equal(encoded["special_tokens_mask"], 0))
        start = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        return ids[: plain[0]] or start, ids[plain[-1] + 1 :]

    def read(self, texts: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each text, its tokens' states and where each token ends."""
        encoded = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
        )
        ends = [np.array([end for _, end in offsets], np.int32) for offsets in encoded["offset_mapping"]]
        return list(zip(self._states(encoded["input_ids"]), ends, strict=True))

    def reference(self) -> np.ndarray:
        """The states of tokens drawn at random, which belong to no corpus."""
        plain = np.setdiff1d(np.arange(self.tokenizer.vocab_size), self.tokenizer.all_special_ids)
        return self._states([np.random.RandomState(0).choice(plain, _REFERENCE_TOKENS).tolist()])[0]

    def _states(self, texts: list[list[int]]) -> list[np.ndarray]:
        by_text = [np.array_split(ids, math.ceil(len(ids) / self.window)) if ids else [] for ids in texts]
        windows = [window.tolist() for of_text in by_text for window in of_text]
        # Windows of like length need little padding.
        order = np.argsort([len(window) for window in windows], kind="stable")
        batches = [[windows[number] for number in order[some]] for some in slices_of(len(order), WINDOWS_AT_ONCE)]
        with _single_threads() as threads:
            in_order = [states for batch in threads.map(self._forward, batches) for states in batch]
        by_window = (in_order[place] for place in np.argsort(order))
        nothing = np.zeros((0, self.model.config.hidden_size), np.float32)
        return [np.vstack([nothing, *islice(by_window, len(of_text))]) for of_text in by_text]

    @torch.inference_mode()
    def _forward(self, windows: list[list[int]]) -> list[np.ndarray]:
        """Padding goes at the end and is masked, so any token will do for it."""
        framed = [torch.tensor(self.before + ids + self.after) for ids in windows]
        ids = pad_sequence(framed, batch_first=True).to(self.device)
        mask = pad_sequence(list(map(torch.ones_like, framed)), batch_first=True).to(self.device)
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float().cpu().numpy()
        return [row[len(self.before) :][: len(window)] for row, window in zip(states, windows, strict=True)]


def quickest_precision() -> str:
    """Where a CPU has no instructions for bfloat16, that is the slower one."""
    features = Path("/proc/cpuinfo")
    is_native = _DEVICE == "cpu" and features.exists() and "avx512_bf16" in features.read_text()
    return "bfloat16" if is_native else "float32"


def _lower_layers(folder: Path, layer: int) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, **_SAFELY)
    config.num_hidden_layers, config.use_cache = layer, False
    # A T5 may come without its decoder, which is never run.
    has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING and "t5" in config.model_type
    kind = transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
    model, loaded = kind.from_pretrained(
        folder, config=config, use_safetensors=True, output_loading_info=True, **_SAFELY
    )
    if missing := sorted(name for name in loaded["missing_keys"] if "pooler" not in name):  # they would be random
        raise ValueError(f"its weights lack {missing[0]}")
    return model.get_encoder() if config.is_encoder_decoder else model


def _most_positions(model: Any) -> int:
    """RoBERTa and its kin count positions from after the padding's. Some models have no limit."""
    most = getattr(model.config, "max_position_embeddings", None) or -1
    padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    if most < 0:
        return MOST_TOKENS
    return most if padding is None else most - padding - 1


@contextmanager
def _single_threads() -> Iterator[ThreadPoolExecutor]:
    """With one thread to a batch, the result does not depend on how many there are. A GPU takes one at a time."""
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
    """Loading would show a bar, and list the weights of the layers that are left out."""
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
