"""The model that answers now. From a registry, that is whichever version serves."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from time import monotonic

import pyarrow as pa

from nli_spark.errors import InputError
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model
from nli_spark.models.predictor import Predictor
from nli_spark.readers.files import ReadOptions
from nli_spark.registry.store import Registry
from nli_spark.storage.locations import Location

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_UNTIL_HUNG = 120  # a lost network volume blocks, and raises no error
logger = logging.getLogger("nli_spark")


@dataclass
class ModelReloader:
    """A request takes `model` once, so that a change in the middle of it does no harm."""

    location: Location
    open_model: Callable[[], Model]
    options: ReadOptions
    trouble: str = ""  # why the version that should serve does not

    def __post_init__(self) -> None:
        self._registry = Registry(self.location, Journal())
        is_registry = self._registry.exists()
        self.model = self._tried()
        self._identity = self._registry.identity() if is_registry else None
        self._last_look = monotonic()

    @property
    def is_stale(self) -> bool:
        return bool(self.trouble or (self._identity and monotonic() - self._last_look > _SECONDS_UNTIL_HUNG))

    def follow(self, stopped: Event) -> None:
        while self._identity and not stopped.wait(_SECONDS_BETWEEN_LOOKS):
            self.look()

    def look(self) -> None:
        """Open the version that serves, if it is another."""
        try:
            if self._registry.identity() != self._identity:
                raise InputError(f"Another registry is now at {self.location}. Restart the server to use it.")
            if self._registry.state().serving != self.model.version:
                self.model = self._tried()
                logger.info("Version %s answers from now on.", self.model.version)
            self.trouble, self._last_look = "", monotonic()
        except Exception as error:  # the model in hand goes on answering
            if str(error) != self.trouble:
                logger.warning("Version %s goes on answering: %s", self.model.version, error)
            self.trouble = str(error)

    def _tried(self) -> Model:
        """A first answer is slow, and shows whether a text alone is enough for the model."""
        model = self.open_model()
        try:
            Predictor(model).answer_table(pa.table({"text": ["A first text."]}), self.options)
        except InputError as error:
            raise InputError(f"The model cannot be served, since a request holds only texts. {error}") from None
        return model
