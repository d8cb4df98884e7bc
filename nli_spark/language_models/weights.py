"""Finds a pretrained model's files, on the Hugging Face hub or in a folder, and identifies them by checksum."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nli_spark.errors import InputError, plural
from nli_spark.feedback import progress
from nli_spark.runners.interface import ShipFiles
from nli_spark.settings.study import as_list

ENGLISH_MODEL, MULTILINGUAL_MODEL = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
# The default layer, as a share of the depth. Higher layers specialise in the pretraining task.
_DEFAULT_DEPTH_SHARE = 0.75
_CONFIG_FILE, _CARD_FILE, _WEIGHTS_GLOB = "config.json", "README.md", "model*.safetensors"
# A tokeniser's own file, or else those of WordPiece, BPE or SentencePiece.
_VOCABULARY_GLOBS = ["tokenizer.json", "vocab.*", "*.model", "*.spm"]
_FILE_GLOBS = [
    _CONFIG_FILE,
    _CARD_FILE,
    _WEIGHTS_GLOB,
    "model.safetensors.index.json",
    *_VOCABULARY_GLOBS,
    "tokenizer*",
    "merges.txt",
]
_FILE_GLOBS += ["bpe.codes", "special_tokens_map.json", "added_tokens.json"]
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?")


@dataclass(frozen=True)
class Pretrained:
    """A reference to a pretrained language model: its name, revision and checksum, and the layer to use."""

    name: str
    revision: str | None  # the hub's commit
    sha256: str
    layer: int
    # Returns the model's folder on the calling machine. A stored model has none until `locate_weights` is called.
    folder: Callable[[], Path] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name} (layer {self.layer})"

    @property
    def path(self) -> Path:
        assert self.folder
        return self.folder()

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "revision": self.revision, "sha256": self.sha256, "layer": self.layer}

    def with_shipped_files(self, share: ShipFiles) -> "Pretrained":
        """Return a copy whose files the workers get from this process, so that they need no network access."""
        files = {file for pattern in _FILE_GLOBS for file in self.locate_weights().path.glob(pattern)}
        return replace(self, folder=share(sorted(files), f"language-model-{self.sha256[:16]}"))

    def locate_weights(self, location: str | None = None) -> "Pretrained":
        """Return a copy that points to weights with this checksum, found under the model's name or at `location`."""
        if self.folder and not location and _has_weights(self.path) and _checksum(self.path) == self.sha256:
            return self
        candidate = find_pretrained(location or (f"{self.name}@{self.revision}" if self.revision else self.name))
        if candidate.sha256 != self.sha256:
            raise InputError(
                f"The model was trained with {self.name} (checksum {self.sha256[:12]}), and {candidate.name} here has "
                f"other weights ({candidate.sha256[:12]}). Give the folder of the original weights with "
                "--language-model FOLDER, or train again."
            )
        return replace(self, folder=candidate.folder)


def require_extra() -> None:
    """Raise an InputError unless the `lm` extra is installed, with a recent enough PyTorch."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "A language model needs the optional packages in the extra `lm`, which must also be on every executor of "
            "a cluster. In a clone of nli-spark's repository, run: pip install '.[lm]'"
        )
    if tuple(map(int, version("torch").split(".")[:2])) < (2, 6):  # transformers would report it as missing
        raise InputError(
            f"A language model needs at least PyTorch 2.6, and this is {version('torch')}. Run pip install -U torch."
        )


def find_pretrained(name: str, layer: int | None = None) -> Pretrained:
    """Locate a model, downloading it if necessary. `name` is a folder, or a hub name with an optional `@revision`."""
    require_extra()
    revision = None
    folder = Path(name).expanduser().absolute()
    if folder.is_dir():
        name = str(folder)
    elif _HUB_NAME.fullmatch(name):
        name, _, requested_revision = name.partition("@")
        folder = _fetch_from_hub(name, requested_revision or None)
        revision = folder.name
    else:
        raise InputError(f"There is no folder at {name}. Give the language model's folder with --language-model.")
    if not _has_weights(folder):
        raise InputError(
            f"The language model {name} has no {_CONFIG_FILE} or no weights in the safetensors format. Other formats "
            "are not loaded, because they can run code. Choose another model with --language-model."
        )
    depth = _count_layers(name, folder)
    if (layer or 1) > depth:
        raise InputError(
            f"The language model {name} has {plural(depth, 'layer')}, so it has no layer {layer}. Choose a lower layer."
        )
    return Pretrained(
        name,
        revision,
        _checksum(folder),
        layer or max(1, round(_DEFAULT_DEPTH_SHARE * depth)),
        partial(Path, folder),
    )


def languages(model: Pretrained) -> list[str]:
    """Return the languages that the model's card lists, or an empty list if they are unknown."""
    from huggingface_hub import metadata_load

    card_languages = {ENGLISH_MODEL: "en", MULTILINGUAL_MODEL: "multilingual"}.get(model.name)
    with suppress(Exception):  # a card is free text
        card_languages = card_languages or (metadata_load(model.path / _CARD_FILE) or {}).get("language")
    return [str(language) for language in as_list(card_languages) if language]


def _fetch_from_hub(name: str, revision: str | None) -> Path:
    """Return the folder of a hub model, preferring a cached copy so that a rerun is offline with the same weights."""
    from huggingface_hub import snapshot_download

    with suppress(OSError):
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=_FILE_GLOBS, local_files_only=True))
        if _has_weights(folder) and _has_tokeniser(folder):
            return folder
        if _has_weights(folder):  # another program downloaded the weights without the tokeniser
            revision = folder.name
    progress.announce(f"Fetching {name} from the Hugging Face hub")
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=_FILE_GLOBS))
    except Exception as error:  # the errors of the hub and of its HTTP client share no base class
        raise InputError(
            f"The language model {name} is not a folder, is not cached, and cannot be fetched "
            f"({type(error).__name__}). Check the name. Or run `hf download {name} --local-dir FOLDER` where there is "
            "a network, and pass --language-model FOLDER."
        ) from None


def _has_weights(folder: Path) -> bool:
    return (folder / _CONFIG_FILE).is_file() and any(folder.glob(_WEIGHTS_GLOB))


def _has_tokeniser(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARY_GLOBS)


def _count_layers(name: str, folder: Path) -> int:
    with suppress(ValueError, TypeError, StopIteration):
        config = json.loads((folder / _CONFIG_FILE).read_bytes())
        return next(
            int(config[key]) for key in ("num_hidden_layers", "n_layer", "n_layers", "num_layers") if key in config
        )
    raise InputError(f"The {_CONFIG_FILE} of {name} gives no number of layers. Name a transformer that reads text.")


def _checksum(folder: Path) -> str:
    """Return a checksum of the files that determine the hidden states.

    A tokeniser's older vocabulary files are included only if it has no tokenizer.json.
    """
    tokenizer_files = list(folder.glob("tokenizer.json")) or [
        *folder.glob("vocab.*"),
        *folder.glob("*.model"),
        *folder.glob("merges.txt"),
    ]
    tokenizer_files += [*folder.glob("tokenizer_config.json"), *folder.glob("special_tokens_map.json")]
    files = [folder / _CONFIG_FILE, *sorted(folder.glob(_WEIGHTS_GLOB)), *sorted(tokenizer_files)]
    return hashlib.sha256(b"".join(_file_digest(file, file.stat().st_ctime_ns) for file in files)).hexdigest()


@lru_cache
def _file_digest(file: Path, ctime_ns: int) -> bytes:
    with file.open("rb") as data:
        return hashlib.file_digest(data, "sha256").digest()
