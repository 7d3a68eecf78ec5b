"""Looks for code that is no longer where its anchor says: by git's renames, then by its fingerprint."""

import posixpath
import time
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from awm.anchors import checkout, fingerprints, git
from awm.records import Anchor

_SEARCH_SECONDS = 2
_REMEMBERED_SECONDS = 30
_MAX_REMEMBERED = 1024
_MAX_CANDIDATES = 200
_EMPTY = fingerprints.of_content(b"", "", None)


class _Outcome(NamedTuple):
    path: str | None
    stamp: tuple[int, ...]
    expires: float


_outcomes: dict[tuple[Path, Anchor], _Outcome] = {}


class Search:
    """The searches of one check, which share git's answers and a time limit."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._renames: dict[str | None, dict[str, str]] = {}

    def find(self, anchor: Anchor) -> tuple[str, str] | None:
        """The path that the code has now, and its fingerprint there."""
        key, stamp = (self._root, anchor), self._stamp(anchor)
        known = _outcomes.get(key)
        if known and known.stamp == stamp and time.monotonic() < known.expires:
            if known.path is None:
                return None
            if found := self._at(known.path, anchor):
                return found
        if time.monotonic() > self._deadline:
            return None
        found = self._renamed(anchor) or self._same_code(anchor)
        if len(_outcomes) >= _MAX_REMEMBERED:
            _outcomes.clear()
        _outcomes[key] = _Outcome(found[0] if found else None, stamp, time.monotonic() + _REMEMBERED_SECONDS)
        return found

    @cached_property
    def _deadline(self) -> float:
        return time.monotonic() + _SEARCH_SECONDS

    @cached_property
    def _files(self) -> list[str]:
        return git.files(self._root)

    def _stamp(self, anchor: Anchor) -> tuple[int, ...]:
        file = self._root / anchor.path
        return tuple(map(checkout.changed_at, (file, file.parent, checkout.git_folder(self._root) / "index")))

    def _at(self, path: str, anchor: Anchor) -> tuple[str, str] | None:
        file = checkout.file_inside(self._root, path)
        try:
            fingerprint = fingerprints.of_file(file, anchor.symbol) if file else None
        except fingerprints.UnreadableError:
            return None
        return (path, fingerprint) if fingerprint else None

    def _renamed(self, anchor: Anchor) -> tuple[str, str] | None:
        if anchor.commit not in self._renames:
            self._renames[anchor.commit] = git.renames(self._root, anchor.commit)
        path = self._renames[anchor.commit].get(anchor.path)
        return self._at(path, anchor) if path else None

    def _same_code(self, anchor: Anchor) -> tuple[str, str] | None:
        if anchor.fingerprint == _EMPTY:
            return None
        for path in self._candidates(anchor):
            if time.monotonic() > self._deadline:
                break
            if self._at(path, anchor) == (path, anchor.fingerprint) and not self._was_there(path, anchor):
                return path, anchor.fingerprint
        return None

    def _candidates(self, anchor: Anchor) -> list[str]:
        """Files of the same name, then the most recently written or renamed ones of the same type."""
        name = posixpath.basename(anchor.path)
        suffix = posixpath.splitext(name)[1]
        alike = [path for path in self._files if path.endswith(suffix)]
        alike.sort(key=lambda path: (posixpath.basename(path) != name, -checkout.changed_at(self._root / path)))
        return alike[:_MAX_CANDIDATES]

    def _was_there(self, path: str, anchor: Anchor) -> bool:
        """A copy that is as old as the note is not where the code went."""
        old = git.content(self._root, anchor.commit, path)
        return old is not None and fingerprints.of_content(old, Path(path).suffix, anchor.symbol) == anchor.fingerprint
