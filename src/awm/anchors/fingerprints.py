"""Fingerprints of files and symbols. They are stored: a change in what is hashed needs a new version."""

import hashlib
import textwrap
import time
from functools import lru_cache
from pathlib import Path

from awm.anchors.definitions import definition

VERSION = "v1:"
MAX_FILE_BYTES = 1 << 20
# File times are coarse, so a file this young could change again and keep both its times and its size.
_SETTLED_NS = 2 * 10**9


class UnreadableError(Exception):
    """The file is huge, forbidden or just gone, so it cannot be compared."""


def of_file(file: Path, symbol: str | None) -> str | None:
    """The fingerprint of a file, or of a symbol in it. None if the file does not define that symbol."""
    try:
        status = file.stat()
        if status.st_size > MAX_FILE_BYTES:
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


@lru_cache(maxsize=4096)
def _cached(file: Path, symbol: str | None, stamp: tuple[int, ...]) -> str | None:
    return _read(file, symbol)


def _read(file: Path, symbol: str | None) -> str | None:
    with file.open("rb") as opened:
        return of_content(opened.read(MAX_FILE_BYTES), file.suffix, symbol)
