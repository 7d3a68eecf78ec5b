"""A model that is loaded when first needed, and whose absence is never a reason for a call to fail."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from awm.errors import ModelError

RETRY_SECONDS = 60

Model = TypeVar("Model")

log = logging.getLogger("awm")


class Lazy(Generic[Model]):
    """It may be switched off, still loading, or broken. `problem` says which."""

    def __init__(self, role: str, load: Callable[[], Model] | None, *, idle_seconds: float | None = None) -> None:
        self.role = role
        self._load = load
        self._idle_seconds = idle_seconds
        self._model: Model | None = None
        self._failure: str | None = None
        self._retry_at = self._used_at = 0.0
        self._lock = threading.Lock()

    @property
    def switched_off(self) -> bool:
        return self._load is None

    @property
    def settled(self) -> bool:
        return self.switched_off or self._model is not None or self._failure is not None

    @property
    def failure(self) -> str | None:
        return self._failure and f"the {self.role} is unavailable: {self._failure.rstrip('.')}"

    @property
    def problem(self) -> str | None:
        if self._model is not None:
            return None
        return self.failure or f"the {self.role} is {'switched off' if self.switched_off else 'not loaded yet'}"

    def get(self, *, load: bool = True) -> Model | None:
        self._used_at = time.monotonic()
        if self._model is None and load and self._load:
            with self._lock:
                if self._model is None and time.monotonic() >= self._retry_at:
                    self._try(self._load)
        return self._model

    def get_within(self, seconds: float) -> Model | None:
        """If it takes longer, as a download may, it goes on loading for the next caller."""
        if self._model is None and not self._lock.locked():
            loader = threading.Thread(target=self.get, name="awm-loader", daemon=True)
            loader.start()
            loader.join(seconds)
        return self.get(load=False)

    def _try(self, load: Callable[[], Model]) -> None:
        try:
            self._model, self._failure = load(), None
        except ModelError as error:
            if str(error) != self._failure:
                log.warning("The %s is unavailable: %s", self.role, error)
            self._failure, self._retry_at = str(error), time.monotonic() + RETRY_SECONDS
        else:
            self._used_at = time.monotonic()
            self._drop_when_idle()

    def _drop_when_idle(self) -> None:
        if self._idle_seconds is None:
            return
        if (left := self._used_at + self._idle_seconds - time.monotonic()) <= 0:
            self._model = None
        else:
            timer = threading.Timer(left, self._drop_when_idle)
            timer.daemon = True
            timer.start()
