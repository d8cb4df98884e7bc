"""Hot reloading of the served model when a registry's serving version changes."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from time import monotonic

from nli_spark.errors import InputError
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model
from nli_spark.models.predictor import Predictor
from nli_spark.readers.files import ReadOptions
from nli_spark.registry.store import Registry
from nli_spark.storage.locations import Location

_POLL_SECONDS = 0.5
_STALE_AFTER_SECONDS = 120  # a lost network volume blocks, and raises no error
logger = logging.getLogger("nli_spark")


@dataclass
class ModelReloader:
    """The holder of the current model. Each request reads `model` once, so a reload cannot affect it midway."""

    location: Location
    open_model: Callable[[], Model]
    options: ReadOptions
    load_error: str = ""  # why the registry's serving version could not be loaded

    def __post_init__(self) -> None:
        self._registry = Registry(self.location, Journal())
        is_registry = self._registry.exists()
        self.model = self._load_and_warm_up()
        self._identity = self._registry.identity() if is_registry else None
        self._last_poll = monotonic()

    @property
    def is_stale(self) -> bool:
        return bool(self.load_error or (self._identity and monotonic() - self._last_poll > _STALE_AFTER_SECONDS))

    def poll(self, stopped: Event) -> None:
        """Poll the registry until `stopped` is set. Return at once for a plain model folder."""
        while self._identity and not stopped.wait(_POLL_SECONDS):
            self.reload_if_changed()

    def reload_if_changed(self) -> None:
        """Load the registry's serving version if it differs from the current model."""
        try:
            if self._registry.identity() != self._identity:
                raise InputError(f"Another registry is now at {self.location}. Restart the server to use it.")
            if self._registry.read_state().serving != self.model.version:
                self.model = self._load_and_warm_up()
                logger.info("Version %s answers from now on.", self.model.version)
            self.load_error, self._last_poll = "", monotonic()
        except Exception as error:  # keep serving the current model
            if str(error) != self.load_error:
                logger.warning("Version %s goes on answering: %s", self.model.version, error)
            self.load_error = str(error)

    def _load_and_warm_up(self) -> Model:
        """Load the model and score one text, which warms it up and checks that it needs no input but the text."""
        model = self.open_model()
        try:
            Predictor(model).predict_texts(["A first text."], self.options)
        except InputError as error:
            raise InputError(f"The model cannot be served, since a request holds only texts. {error}") from None
        return model
