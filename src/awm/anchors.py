"""Anchors: what the code that a note names looked like, and whether it still does.

The check runs before every prompt, so only code that is gone costs a search. Fingerprints are stored: a change in what
is hashed needs a new `VERSION`.
"""

import hashlib
import posixpath
import textwrap
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from awm import git
from awm.definitions import definition
from awm.records import Anchor, AnchorState, Hit
from awm.store.pools import Scope
from awm.text import mentions

VERSION = "v1:"
MAX_ANCHORS = 6

_MAX_MENTIONS = 24
_LISTING_SECONDS = 5
# File times are coarse, so a file this young could change again and keep both its times and its size.
_SETTLED_NS = 2 * 10**9
_SEARCH_SECONDS = 2
_REMEMBERED_SECONDS = 30
_MAX_REMEMBERED = 1024
_MAX_CANDIDATES = 200


class UnreadableError(Exception):
    """The file is huge, forbidden or just gone, so it cannot be compared."""


def record(folder: Path, text: str, tags: Sequence[str] = ()) -> tuple[Anchor, ...]:
    """An anchor for each named symbol that a named file defines, and for each named file that defines none."""
    named = mentions.paths(text, tags)[:_MAX_MENTIONS]
    if not named:
        return ()
    root = git.root_of(folder)
    files = list(dict.fromkeys(filter(None, (_locate(root, folder.absolute(), path) for path in named))))
    symbols = mentions.symbols(text, tags)[:_MAX_MENTIONS]
    found = [
        (rank, file.relative_to(root).as_posix(), symbol, fingerprint)
        for file in files[:MAX_ANCHORS]
        for rank, (symbol, fingerprint) in enumerate(_fingerprints(file, symbols).items())
    ]
    # Every file gets one anchor before any gets a second.
    found.sort(key=lambda entry: entry[0])
    commit = git.head(root) if found else None
    return tuple(
        Anchor(path=path, symbol=symbol, fingerprint=fingerprint, commit=commit)
        for _, path, symbol, fingerprint in found[:MAX_ANCHORS]
    )


def states(folder: Path, anchors: Sequence[Anchor]) -> tuple[AnchorState, ...]:
    """One state for each anchor, in order. Code that both moved and changed is `changed`, with `moved_to`."""
    if not anchors:
        return ()
    root = git.root_of(folder)
    search = _Search(root)
    return tuple(_state(root, anchor, search) for anchor in anchors)


def with_anchors(hits: Sequence[Hit], scope: Scope) -> list[Hit]:
    """Marks hits with what has become of their code. That takes a checkout, and a team's server has none."""
    folder = scope.folder
    return [
        replace(hit, anchors=states(folder, hit.engram.anchors)) if folder and hit.engram.anchors else hit
        for hit in hits
    ]


def of_file(file: Path, symbol: str | None) -> str | None:
    """The fingerprint of a file, or of a symbol in it. None if the file does not define that symbol."""
    try:
        status = file.stat()
        if status.st_size > git.MAX_FILE_BYTES:
            raise UnreadableError(file)
        if 0 <= time.time_ns() - status.st_mtime_ns < _SETTLED_NS:
            return _read(file, symbol)
        return _cached(file, symbol, (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))
    except OSError as error:
        raise UnreadableError(file) from error


def of_content(content: bytes, suffix: str, symbol: str | None) -> str | None:
    """Line endings, trailing blanks and empty lines don't count, nor how deep a whole symbol is indented."""
    content = content.removeprefix(b"\xef\xbb\xbf")
    if symbol is not None:
        source = b"\n".join(content.splitlines()).decode(errors="replace")
        code = definition(source, suffix.lower(), symbol)
        if code is None:
            return None
        content = textwrap.dedent(code).encode()
    lines = filter(None, (line.rstrip() for line in content.splitlines()))
    return VERSION + hashlib.sha256(b"\n".join(lines)).hexdigest()[:20]


_EMPTY = of_content(b"", "", None)


class _Outcome(NamedTuple):
    path: str | None
    stamp: tuple[int, ...]
    expires: float


_outcomes: dict[tuple[Path, Anchor], _Outcome] = {}


class _Search:
    """Looks for code that has left its anchor's file: by git's renames, then by its fingerprint.

    The searches of one check share git's answers and a time limit.
    """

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
        return tuple(map(git.changed_at, (file, file.parent, git.git_folder(self._root) / "index")))

    def _at(self, path: str, anchor: Anchor) -> tuple[str, str] | None:
        file = git.file_inside(self._root, path)
        try:
            fingerprint = of_file(file, anchor.symbol) if file else None
        except UnreadableError:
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
        alike.sort(key=lambda path: (posixpath.basename(path) != name, -git.changed_at(self._root / path)))
        return alike[:_MAX_CANDIDATES]

    def _was_there(self, path: str, anchor: Anchor) -> bool:
        """A copy that is as old as the note is not where the code went."""
        old = git.content(self._root, anchor.commit, path)
        return old is not None and of_content(old, Path(path).suffix, anchor.symbol) == anchor.fingerprint


@lru_cache(maxsize=4096)
def _cached(file: Path, symbol: str | None, stamp: tuple[int, ...]) -> str | None:
    return _read(file, symbol)


def _read(file: Path, symbol: str | None) -> str | None:
    with file.open("rb") as opened:
        return of_content(opened.read(git.MAX_FILE_BYTES), file.suffix, symbol)


def _state(root: Path, anchor: Anchor, search: _Search) -> AnchorState:
    path, symbol = anchor.path, anchor.symbol
    file = git.file_inside(root, path)
    try:
        fingerprint = of_file(file, symbol) if file else None
    except UnreadableError:
        return AnchorState(path=path, symbol=symbol, state="changed")
    if fingerprint:
        return AnchorState(path=path, symbol=symbol, state="fresh" if fingerprint == anchor.fingerprint else "changed")
    if moved := search.find(anchor):
        moved_to, fingerprint = moved
        same = fingerprint == anchor.fingerprint
        return AnchorState(path=path, symbol=symbol, state="moved" if same else "changed", moved_to=moved_to)
    return AnchorState(path=path, symbol=symbol, state="missing")


def _locate(root: Path, folder: Path, path: str) -> Path | None:
    # The nearer file wins: in a package's folder, `package.json` is that package's.
    file = git.file_inside(root, folder / path) or git.file_inside(root, path)
    if file or path.startswith(("/", "~", "./", "../")) or path.endswith("/") or "*" in path:
        return file
    stamp = (
        int(time.monotonic() / _LISTING_SECONDS),
        git.changed_at(root),
        git.changed_at(git.git_folder(root) / "index"),
    )
    endings = (listed for listed in _listing(root, stamp) if listed.endswith(f"/{path}"))
    matches = {match for listed in endings if (match := git.file_inside(root, listed))}
    return matches.pop() if len(matches) == 1 else None


@lru_cache(maxsize=4)
def _listing(root: Path, stamp: tuple[int, ...]) -> list[str]:
    return git.files(root)


def _fingerprints(file: Path, symbols: list[str]) -> dict[str | None, str]:
    # `rates.pick_rate` is the `pick_rate` of rates.py.
    names = [f".{symbol}".rpartition(f".{file.stem}.")[2].lstrip(".") for symbol in symbols]
    found: dict[str | None, str] = {}
    try:
        for symbol, unqualified in zip(symbols, names, strict=True):
            for name in dict.fromkeys((symbol, unqualified)):
                if fingerprint := of_file(file, name):
                    found[name] = fingerprint
                    break
        if not found and (fingerprint := of_file(file, None)):
            found[None] = fingerprint
    except UnreadableError:
        return {}
    return found
