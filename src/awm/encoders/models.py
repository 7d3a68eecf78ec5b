"""The models of one process: loaded when first needed, and never a reason for a call to fail."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

from awm.encoders.catalog import source_stamp
from awm.encoders.protocols import Embedder, Vectors
from awm.errors import ModelError
from awm.settings import Settings

RETRY_SECONDS = 60

Model = TypeVar("Model")

log = logging.getLogger("awm")

_in_use: WeakValueDictionary[object, object] = WeakValueDictionary()


class Lazy(Generic[Model]):
    """A model that may be switched off, still loading, or broken. `problem` says which."""

    def __init__(self, role: str, load: Callable[[], Model] | None) -> None:
        self.role = role
        self._load = load
        self._model: Model | None = None
        self._failure: str | None = None
        self._retry_at = 0.0
        self._lock = threading.Lock()

    @property
    def switched_off(self) -> bool:
        return self._load is None

    @property
    def settled(self) -> bool:
        return self.switched_off or self._model is not None or self._failure is not None

    @property
    def problem(self) -> str | None:
        if self._model is not None:
            return None
        if self._failure:
            return f"the {self.role} is unavailable: {self._failure.rstrip('.')}"
        return f"the {self.role} is {'switched off' if self.switched_off else 'not loaded yet'}"

    def get(self, *, load: bool = True) -> Model | None:
        if self._model is None and load and self._load:
            with self._lock:
                if self._model is None and time.monotonic() >= self._retry_at:
                    self._try(self._load)
        return self._model

    def _try(self, load: Callable[[], Model]) -> None:
        try:
            self._model, self._failure = load(), None
        except ModelError as error:
            if str(error) != self._failure:
                log.warning("The %s is unavailable: %s", self.role, error)
            self._failure, self._retry_at = str(error), time.monotonic() + RETRY_SECONDS


class CheckedEmbedder:
    """Any embedder, held to unit vectors and to one kind of error."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.name = embedder.name

    def embed_query(self, text: str) -> Vectors:
        vector: Vectors = self._checked(lambda: [self._embedder.embed_query(text)], 1)[0]
        return vector

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return self._checked(lambda: self._embedder.embed_documents(texts), len(texts))

    def _checked(self, embed: Callable[[], object], count: int) -> Vectors:
        try:
            vectors = np.asarray(embed(), np.float32)
        except Exception as error:  # A caller's embedder may raise anything.
            raise ModelError(f"the embedder {self.name} failed: {error}") from error
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size or not np.isfinite(vectors).all():
            raise ModelError(f"the embedder {self.name} did not return one finite vector for each text")
        unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit


class Models:
    def __init__(self, settings: Settings, embedder: Embedder | None = None) -> None:
        self.embedder: Lazy[CheckedEmbedder]
        if embedder is not None:
            self.embedder = Lazy("embedder", partial(CheckedEmbedder, embedder))
            self.embedder.get()
        else:
            model = settings.embed_model
            self.embedder = Lazy("embedder", partial(_load_embedder, model, settings) if model else None)

    @property
    def ready(self) -> bool:
        return self.embedder.settled

    def load(self) -> None:
        self.embedder.get()


def _load_embedder(model: str, settings: Settings) -> CheckedEmbedder:
    from awm.encoders.embedder import load_embedder

    return CheckedEmbedder(_shared(load_embedder, model, settings.model_cache))


def _shared(load: Callable[[str, Path], Model], model: str, cache: Path) -> Model:
    """Stores that are open in one process share one copy of each model."""
    key = (load, model, cache, source_stamp(model))
    if (loaded := _in_use.get(key)) is None:
        loaded = _in_use[key] = load(model, cache)
    return cast(Model, loaded)
