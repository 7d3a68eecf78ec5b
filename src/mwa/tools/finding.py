"""Listing and searching the files in the roots."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import regex  # type: ignore[import-untyped]
from pathspec import GitIgnoreSpec

from mwa.tools.contract import Tool, ToolError
from mwa.tools.roots import Roots
from mwa.tools.texts import decode, read_bytes

_MOST_NAMES = 2000
_MOST_MATCHES = 300
_LINE_CHARS = 240
_SECONDS = 10
_NEVER_ENTERED = frozenset({".git", ".hg", ".venv", "node_modules", "__pycache__", ".mypy_cache", ".pytest_cache"})


class Finding:
    def __init__(self, roots: Roots, scrub: Callable[[str], str]) -> None:
        self._roots, self._scrub = roots, scrub

    def tools(self) -> list[Tool]:
        return [Tool.of(self.list_files, "read"), Tool.of(self.search_files, "read")]

    def list_files(self, dir: str = ".", glob: str = "") -> object:
        """List a folder. With a glob such as *.py, list the matching files at any depth."""
        folder = self._roots.readable(dir)
        if not folder.is_dir():
            raise ToolError(f"{dir} is not a folder.")
        paths = self._walk(folder, glob) if glob else filter(self._is_open, sorted(folder.iterdir()))
        found = [self._entry(path) for path in islice(paths, _MOST_NAMES + 1)]
        if not found:
            return f"No file in {dir} matches {glob}." if glob else f"{dir} is empty."
        return {"files": found[:_MOST_NAMES], **_more(len(found) > _MOST_NAMES)}

    def search_files(self, pattern: str, path: str = ".", glob: str = "", ignore_case: bool = False) -> object:
        """Find the lines that match a regular expression, in a file or in all text files under a folder."""
        start = self._roots.readable(path)
        if not start.exists():
            raise ToolError(f"There is no {path}.")
        try:
            compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
        except regex.error as error:
            raise ToolError(f"The pattern is not a valid regular expression ({error}). Escape ( [ and *.") from None
        files = self._walk(start, glob) if start.is_dir() else iter([start])
        found: list[dict[str, object]] = []
        try:
            for match in islice(self._matches(compiled, files), _MOST_MATCHES + 1):
                found.append(match)
        except TimeoutError:
            return {"matches": found, "incomplete": f"Stopped after {_SECONDS} s. Narrow the path or the pattern."}
        return {"matches": found[:_MOST_MATCHES], **_more(len(found) > _MOST_MATCHES)} if found else "No line matches."

    def _matches(self, pattern: "regex.Pattern[str]", files: Iterator[Path]) -> Iterator[dict[str, object]]:
        deadline = time.monotonic() + _SECONDS
        for file in files:
            for number, line in enumerate(self._content(file).split("\n"), 1):
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                if match := pattern.search(line, timeout=left):
                    start = max(0, min(match.start() - _LINE_CHARS // 3, len(line) - _LINE_CHARS))
                    yield {"file": self._roots.shown(file), "line": number, "text": line[start:][:_LINE_CHARS].strip()}

    def _content(self, file: Path) -> str:
        try:
            text = decode(read_bytes(file.resolve()), errors="replace")
        except (OSError, ToolError):
            return ""
        # Before a line is shortened, which could leave half a secret.
        return self._scrub(text.content) if text else ""

    def _walk(self, start: Path, glob: str) -> Iterator[Path]:
        """Passes over what the folder's `.gitignore` names, and follows no link to a folder."""
        try:
            wanted = GitIgnoreSpec.from_lines([glob.removeprefix("./") or "*"])
        except ValueError:
            raise ToolError(f"{glob!r} is not a glob. Write it like *.py or src/**/*.ts.") from None
        ignored = GitIgnoreSpec.from_lines([])
        with suppress(OSError, ToolError, ValueError):
            ignored = GitIgnoreSpec.from_lines(read_bytes(start / ".gitignore").decode("utf-8-sig").splitlines())
        for folder, folders, names in os.walk(start):
            here = Path(folder).relative_to(start)
            folders[:] = [
                f for f in sorted(folders) if f not in _NEVER_ENTERED and not ignored.match_file(f"{here / f}/")
            ]
            files = (here / name for name in sorted(names))
            chosen = (start / file for file in files if wanted.match_file(file) and not ignored.match_file(file))
            yield from filter(self._is_open, chosen)

    def _is_open(self, path: Path) -> bool:
        try:
            return self._roots.readable(str(path)).exists()
        except (ToolError, OSError):
            return False

    def _entry(self, path: Path) -> dict[str, object]:
        is_folder = path.is_dir()
        return {"name": self._roots.shown(path) + "/" * is_folder, "bytes": None if is_folder else path.stat().st_size}


def _more(cut: bool) -> dict[str, str]:
    return {"incomplete": "There are more. Narrow the folder or the glob."} if cut else {}
