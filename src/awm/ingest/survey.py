"""Finds what a project already has to remember: its files, its history, and what the clients keep about it."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from awm import checks, preferences
from awm.access.project import Project
from awm.anchors import checkout
from awm.conversations.transcripts import turns
from awm.errors import InvalidInput
from awm.ingest import commits
from awm.ingest.discovery import TRANSCRIPT_SUFFIX, discover, is_markdown
from awm.ingest.documents import path_text
from awm.ingest.source_files import is_code
from awm.records import Found, Skipped, SourceKind, Survey
from awm.settings import Settings

_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md")
_UNDATED = datetime.min.replace(tzinfo=UTC)

log = logging.getLogger("awm")


class Territory:
    """The working folders whose conversations are this project's: its subfolders and worktrees, but no nested clone."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self.root = Project(folder).root
        self._known: dict[str, bool] = {}

    def captures(self, cwd: str | None) -> bool:
        settings = self._settings
        return settings.capture and self.holds(cwd) and preferences.captures(str(settings.home), cwd)

    def holds(self, cwd: str | None) -> bool:
        if not cwd or "\0" in cwd or not Path(cwd).is_absolute():
            return False
        if cwd not in self._known:
            self._known[cwd] = self._holds(Path(os.path.realpath(cwd)))
        return self._known[cwd]

    def _holds(self, folder: Path) -> bool:
        # Of a folder that is gone, only the checkout around it can tell.
        top = checkout.root_of(folder)
        is_worktree = os.path.isfile(top / ".git") and os.access(top, os.X_OK)  # noqa: PTH113
        return top == self.root or (is_worktree and Project(top).root == self.root)


def survey(
    settings: Settings,
    folder: Path | None,
    claude_code: Path | None,
    codex: Path | None,
    code: bool,
    skip: Collection[SourceKind],
) -> Survey:
    if folder is None:
        raise InvalidInput("This memory has no project. Open it with `folder`.")
    left_out = {checks.choice("skip", kind, SourceKind) for kind in checks.items("skip", skip, 100)}
    root, territory = checkout.root_of(folder), Territory(settings, folder)
    files = discover([root], code=code and "code" not in left_out)
    skipped = [Skipped(path=path_text(path), reason=reason) for path, reason in files.problems]
    notes = None if "notes" in left_out or not claude_code else _notes_folder(claude_code, territory)
    instructions = _instructions(root, files.files)
    finders: dict[SourceKind, Callable[[], list[Path]]] = {
        "instructions": lambda: instructions,
        "notes": lambda: discover([notes], ignore=False).files if notes else [],
        "docs": lambda: [path for path in files.files if _is_documentation(path) and path not in instructions],
        "code": lambda: list(filter(is_code, files.files)),
        "commits": lambda: files.repositories,
        "transcripts": lambda: _transcripts(claude_code, codex, territory),
    }
    found = []
    for kind in get_args(SourceKind):
        try:
            paths = [] if kind in left_out else finders[kind]()
            count = len(commits.worth_keeping(root)) if paths and kind == "commits" else len(paths)
        except InvalidInput as error:
            skipped.append(Skipped(path=path_text(root), reason=str(error)))
        else:
            found += [Found(kind=kind, count=count, paths=tuple(map(str, paths)))] if count else []
    return Survey(
        project=str(root),
        found=tuple(found),
        folders=tuple(str(each) for each in (root, notes) if each),
        capture=territory.captures(str(root)),
        skipped=tuple(skipped),
    )


def _is_documentation(path: Path) -> bool:
    """A project's .txt files are mostly requirements, licences and test data."""
    return is_markdown(path) or path.suffix.lower() == ".rst"


def _instructions(root: Path, files: list[Path]) -> list[Path]:
    """The clients read these even where git ignores them."""
    named = [*(str(file) for file in files if file.name in _INSTRUCTIONS), *_INSTRUCTIONS, ".claude/CLAUDE.md"]
    return sorted({file for name in named if (file := checkout.file_inside(root, name))})


def _notes_folder(claude_code: Path, territory: Territory) -> Path | None:
    folder = claude_code / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(territory.root))
    if not os.path.isdir(folder / "memory"):  # noqa: PTH112
        return None
    # `a/b` and `a-b` give the same name, so the transcripts beside the notes have to agree.
    ours = [territory.holds(cwd) for _, cwd, _ in _openings(folder.glob(f"*{TRANSCRIPT_SUFFIX}"))]
    return (folder / "memory").resolve() if any(ours) or not ours else None


def _transcripts(claude_code: Path | None, codex: Path | None, territory: Territory) -> list[Path]:
    """Oldest first, the order in which live capture would have met them."""
    places = [(claude_code, "projects/*"), (codex, "sessions/**"), (codex, "archived_sessions/**")]
    files = (file for top, pattern in places if top for file in top.glob(f"{pattern}/*{TRANSCRIPT_SUFFIX}"))
    return [path.resolve() for _, cwd, path in sorted(_openings(files)) if territory.captures(cwd)]


def _openings(files: Iterator[Path]) -> Iterator[tuple[datetime, str, Path]]:
    """When and where each conversation began."""
    for path in files:
        try:
            first = next(turns(path), None)
        except InvalidInput as error:
            log.warning("%s Its project is unknown, so it is left out.", error)
        else:
            if first and first.cwd:
                yield first.at or _UNDATED, first.cwd, path
