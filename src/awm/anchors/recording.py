"""Anchors a note to the code that it names."""

import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from awm.anchors import checkout, fingerprints, git
from awm.records import Anchor
from awm.text import mentions

MAX_ANCHORS = 6
_MAX_MENTIONS = 24
_LISTING_SECONDS = 5


def record(folder: Path, text: str, tags: Sequence[str] = ()) -> tuple[Anchor, ...]:
    """An anchor for each named symbol that a named file defines, and for each named file that defines none."""
    named = mentions.paths(text, tags)[:_MAX_MENTIONS]
    if not named:
        return ()
    root = checkout.root_of(folder)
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


def _locate(root: Path, folder: Path, path: str) -> Path | None:
    # The nearer file wins: in a package's folder, `package.json` is that package's.
    file = checkout.file_inside(root, folder / path) or checkout.file_inside(root, path)
    if file or path.startswith(("/", "~", "./", "../")) or path.endswith("/") or "*" in path:
        return file
    stamp = (
        int(time.monotonic() / _LISTING_SECONDS),
        checkout.changed_at(root),
        checkout.changed_at(checkout.git_folder(root) / "index"),
    )
    endings = (listed for listed in _listing(root, stamp) if listed.endswith(f"/{path}"))
    matches = {match for listed in endings if (match := checkout.file_inside(root, listed))}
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
                if fingerprint := fingerprints.of_file(file, name):
                    found[name] = fingerprint
                    break
        if not found and (fingerprint := fingerprints.of_file(file, None)):
            found[None] = fingerprint
    except fingerprints.UnreadableError:
        return {}
    return found
