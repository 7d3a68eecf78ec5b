"""The folder on disk. A stranger may have filled it, so no link in it is followed and no name in it is trusted."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from awm import checks
from awm.errors import InvalidInput
from awm.records import SHORT_ID_CHARS, SyncProblem
from awm.settings import checked_path
from awm.sync import markdown, markers, pages
from awm.sync.pages import Page
from awm.text.decoding import decode

MAX_FILE_BYTES = 8 << 20
MAX_DEPTH = 16

_SLUG_CHARS = 48
_SUFFIXES = (".md", ".markdown")


def locate(given: str | os.PathLike[str]) -> Path:
    path = checked_path("folder", given).absolute()
    for step in (path, *path.parents):
        # Above a checkout, a link is the user's own.
        if step.is_symlink() and (step == path or any((above / ".git").exists() for above in step.parents)):
            raise InvalidInput(f"{step} is a symbolic link, which could lead anywhere. Name the real folder.")
    if path.exists() and not path.is_dir():
        raise InvalidInput(f"{path} is not a folder.")
    checks.text("folder", str(path.resolve()))
    return path.resolve()


class Folder:
    """Its pages by file name. Changes are held back until `save`."""

    def __init__(self, path: Path, keep_both: bool, encoding: str | None) -> None:
        self.path, self._encoding = path, encoding
        self.pages: dict[str, Page] = {}
        self.problems: list[SyncProblem] = []
        # The two names of each file that was split at its conflict markers.
        self.split: list[tuple[str, str]] = []
        self._unreadable: set[str] = set()
        self._pending: dict[str, str | None] = {}
        for name in list(self._walk(path)) if path.exists() else ():
            try:
                self._read(name, keep_both)
            except InvalidInput as error:
                self._refuse(name, str(error), error.line if isinstance(error, markdown.Damage) else None)
            except OSError as error:
                self._refuse(name, f"It cannot be read: {error.strerror}.")

    @property
    def unsaved(self) -> int:
        return len(self._pending)

    def is_unreadable(self, name: str) -> bool:
        return any(name == bad or name.startswith(bad + "/") for bad in self._unreadable)

    def report(self, name: str, cause: str, line: int | None = None) -> None:
        self.problems.append(SyncProblem(file=name, line=line, cause=cause))

    def free_name(self, title: str, key: str) -> str:
        """The key keeps apart the files of two people who chose one title."""
        plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
        slug = "-".join(re.findall("[a-z0-9]+", plain))[:_SLUG_CHARS].strip("-") or "note"
        stem = f"{slug}-{key[:SHORT_ID_CHARS]}"
        while f"{stem}.md" in self._pending or os.path.lexists(self.path / f"{stem}.md"):
            stem += "-2"
        return f"{stem}.md"

    def put(self, name: str, page: Page | None) -> None:
        if page is None:
            self._pending[name] = None
            self.pages.pop(name, None)
        else:
            self._pending[name] = text = markdown.render(page)
            self.pages[name] = markdown.parse(decode(text.encode()), name)

    def save(self) -> None:
        """New files come first and removals last, so that whenever this stops, each text is in some file."""
        written = {name: text for name, text in self._pending.items() if text is not None}
        for name in sorted(written, key=lambda name: (self.path / name).exists()):
            _write(self.path / name, written[name])
        for name in self._pending.keys() - written.keys():
            (self.path / name).unlink(missing_ok=True)
        # The store is about to rely on these files: one that a power cut undid would read as a person's change.
        for parent in {(self.path / name).parent for name in self._pending} if os.name == "posix" else ():
            descriptor = os.open(parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        self._pending.clear()

    def _walk(self, parent: Path) -> Iterator[str]:
        for path in sorted(parent.iterdir()):
            name = path.relative_to(self.path).as_posix()
            if path.name.startswith(".") or path.name.casefold() == "readme.md":
                continue
            if checks.NOT_TEXT.search(name):
                self._refuse(ascii(name)[1:-1], "Its name is not UTF-8. Rename it.")
            elif path.is_symlink():
                self._refuse(name, "It is a symbolic link, and those are not followed. Put the file itself here.")
            elif path.is_dir() and name.count("/") < MAX_DEPTH:
                yield from self._walk(path)
            elif path.is_dir():
                self._refuse(name, f"It lies more than {MAX_DEPTH} folders deep. Move it up.")
            elif path.suffix.casefold() in _SUFFIXES:
                yield name

    def _read(self, name: str, keep_both: bool) -> None:
        path = self.path / name
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise InvalidInput(f"It is not a plain file of at most {MAX_FILE_BYTES >> 20} MB.")
        text = decode(path.read_bytes(), self._encoding)
        if not (keep_both and markers.first_line(text)):
            self.pages[name] = markdown.parse(text, name)
            return
        ours, theirs = markers.sides(text)
        if markers.first_line(ours):
            raise markdown.Damage(markers.first_line(text) or 1, "Git's conflict markers are not whole. Resolve them.")
        first, second = (markdown.parse(side, name, is_side=True) for side in (ours, theirs))
        self.put(name, first)
        if pages.wording(first) != pages.wording(second):
            other = self.free_name(second.title, f"{pages.wording(second) % 2**32:08x}")
            self.put(other, replace(second, rival=name))
            self.split.append((name, other))

    def _refuse(self, name: str, cause: str, line: int | None = None) -> None:
        self._unreadable.add(name)
        self.report(name, cause, line)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as opened:
            opened.write(text.encode())
            opened.flush()
            os.fsync(opened.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
