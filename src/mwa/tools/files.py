"""Reading and writing files. A write never replaces what the model has not seen."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from mwa.config.environment import HIDDEN
from mwa.ledger import Ledger
from mwa.tools.contract import Evidence, Tool, ToolError, ToolResult
from mwa.tools.pages import Watched
from mwa.tools.roots import Roots
from mwa.tools.texts import Text, decode, lines_of, read_bytes, replace_bytes

Positive = Annotated[int, Field(ge=1)]


@dataclass(frozen=True, slots=True)
class _Seen:
    """One version of a file, and how many of its first lines the model was shown."""

    digest: str
    lines: int


class Files:
    def __init__(
        self, run: str, roots: Roots, ledger: Ledger, scrub: Callable[[str], str], saved: Mapping[str, Any]
    ) -> None:
        self._run, self._roots, self._ledger, self._scrub = run, roots, ledger, scrub
        self._seen = {Path(path): _Seen(**seen) for path, seen in saved.items()}
        # A file is written back in the encoding that it was read in.
        self._encodings: dict[Path, str] = {}

    def tools(self) -> list[Tool]:
        return [Tool.of(self.read_file, "read"), Tool.of(self.write_file, "write"), Tool.of(self.edit_file, "write")]

    def saved(self) -> dict[str, Any]:
        return {str(path): asdict(seen) for path, seen in self._seen.items()}

    def read_file(
        self, path: str, start_line: Positive = 1, max_lines: Positive | None = None, encoding: str | None = None
    ) -> ToolResult:
        """Read a text file."""
        file = self._roots.readable(path)
        data = read_bytes(file)
        lines = lines_of(_text(data, path, encoding or self._encodings.get(file)).content)
        if encoding:
            self._encodings[file] = encoding
        if start_line > max(len(lines), 1):
            raise ToolError(f"{path} has only {len(lines)} lines.")
        end = min(len(lines), start_line - 1 + (max_lines or len(lines)))
        text = "".join(lines[start_line - 1 : end]) or "[The file is empty.]"
        if (start_line, end) != (1, len(lines)):
            text = f"[Lines {start_line}-{end} of {len(lines)}]\n{text}"
        on_shown = partial(self._note_shown, file, digest(data), start_line, end)
        return Watched(text, evidence=Evidence(read=(str(file),)), on_shown=on_shown)

    def write_file(self, path: str, content: str) -> ToolResult:
        """Create a file, or replace one that you have read in full. To change a part, use edit_file."""
        file = self._roots.writable(path)
        before = read_bytes(file) if file.exists() else None
        old = _text(before or b"", path, self._encodings.get(file))
        after = old.saved_alike(content)
        if before and before != after and (why := self._unseen(file, before, old)):
            raise ToolError(f"Refused: {path} {why}. Read it, or change a part with edit_file.")
        if HIDDEN in content and self._scrub(old.content) != old.content:
            raise ToolError(f"Refused: {HIDDEN} only stands in for a secret in {path}. Use edit_file on other lines.")
        self._save(file, before, after)
        self._seen[file] = _Seen(digest(after), count := len(lines_of(content)))
        size = f"{count} line{'s' * (count != 1)}"
        return self._written(file, f"{'Created' if before is None else 'Replaced'} {path} ({size})")

    def edit_file(self, path: str, old_text: str, new_text: str, replace_all: bool = False) -> ToolResult:
        """Replace old_text, which must match exactly, and only once unless replace_all is set."""
        file = self._roots.writable(path)
        before = read_bytes(file)
        old = _text(before, path, self._encodings.get(file))
        if old.newline != "\n":
            old_text, new_text = old_text.replace("\r\n", "\n"), new_text.replace("\r\n", "\n")
        if not old_text or not (count := old.content.count(old_text)):
            raise ToolError(f"old_text is not in {path} as it is now. Read the file, and copy the text exactly.")
        if count > 1 and not replace_all:
            raise ToolError(f"old_text is in {path} {count} times. Give more of its surroundings, or set replace_all.")
        new = replace(old, content=old.content.replace(old_text, new_text))
        after = old.saved_alike(new.content)
        self._save(file, before, after)
        if not self._unseen(file, before, old):
            self._seen[file] = _Seen(digest(after), len(lines_of(new.content)))
        return self._written(file, f"Edited {path} in {count} place{'s' * (count > 1)}")

    def _note_shown(self, file: Path, version: str, start: int, end: int) -> None:
        seen = self._seen.get(file)
        lines = seen.lines if seen and seen.digest == version else 0
        self._seen[file] = _Seen(version, max(lines, end) if start <= lines + 1 else lines)

    def _unseen(self, file: Path, data: bytes, text: Text) -> str | None:
        seen, total = self._seen.get(file), len(lines_of(text.content))
        if seen is None:
            return f"has {total} lines, and you have not read them all"
        if seen.digest != digest(data):
            return "has changed since you read it"
        return f"has {total} lines, and you have not read past line {seen.lines}" if seen.lines < total else None

    def _save(self, file: Path, before: bytes | None, after: bytes) -> None:
        if before == after:
            return
        details = {"after": digest(after), "folders": [str(parent) for parent in file.parents if not parent.exists()]}
        change = self._ledger.changes.add(self._run, "file", str(file), before, details)
        try:
            replace_bytes(file, after)
        except OSError:
            self._ledger.changes.mark_undone(change.id)
            raise
        if read_bytes(file) != after:
            raise ToolError(f"{file.name} was written, but reads back differently. Something else is changing it.")

    def _written(self, file: Path, report: str) -> ToolResult:
        return ToolResult(f"{report}, and read it back.", evidence=Evidence(written=(str(file),)))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _text(data: bytes, name: str, encoding: str | None) -> Text:
    if (text := decode(data, encoding)) is None:
        raise ToolError(f"{name} is not a text file. read_document reads PDF and DOCX.")
    return text
