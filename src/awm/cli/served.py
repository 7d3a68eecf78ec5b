"""A command's memory. The background server, if one runs, does what needs a model, and the library does the rest."""

from functools import cached_property
from pathlib import Path
from typing import Unpack

import awm
from awm.client import verbs
from awm.records import Explanation, NoteDetails, Recall, RecallOptions, Written


class Served:
    def __init__(self, settings: "awm.Settings") -> None:
        self._settings = settings

    def recall(self, query: str, **options: Unpack[RecallOptions]) -> Recall:
        found = verbs.run(self._settings, "recall", Recall, {"query": query, **options})
        return self._library.recall(query, **options) if found is None else found

    def why(self, query: str, id: str, **options: Unpack[RecallOptions]) -> Explanation:
        found = verbs.run(self._settings, "why", Explanation, {"query": query, "id": id, **options})
        return found or self._library.why(query, id, **options)

    def write(self, concept: str, content: str, **details: Unpack[NoteDetails]) -> Written:
        written = verbs.run(self._settings, "write", Written, {"concept": concept, "content": content, **details})
        return written or self._library.write(concept, content, **details)

    def close(self) -> None:
        if "_library" in vars(self):
            self._library.close()

    def __getattr__(self, name: str) -> object:
        return getattr(self._library, name)

    @cached_property
    def _library(self) -> "awm.Memory":
        return awm.Memory(settings=self._settings, folder=Path.cwd())
