"""Finds what a project already has to remember: its files, its history, and what the clients keep about it."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import get_args

from awm import checks
from awm.anchors import checkout
from awm.conversations.transcripts.finder import ProjectFolders, openings, transcripts
from awm.errors import InvalidInput
from awm.ingest import commits
from awm.ingest.discovery import TRANSCRIPT_SUFFIX, discover, is_markdown
from awm.ingest.documents import path_text
from awm.ingest.source_files import is_code
from awm.records import Found, Skipped, SourceKind, Survey
from awm.settings import Settings

_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md")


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
    root, folders = checkout.root_of(folder), ProjectFolders(settings, folder)
    files = discover([root], code=code and "code" not in left_out)
    skipped = [Skipped(path=path_text(path), reason=reason) for path, reason in files.problems]
    notes = None if "notes" in left_out or not claude_code else _notes_folder(claude_code, folders)
    instructions = _instructions(root, files.files)
    finders: dict[SourceKind, Callable[[], list[Path]]] = {
        "instructions": lambda: instructions,
        "notes": lambda: discover([notes], ignore=False).files if notes else [],
        "docs": lambda: [path for path in files.files if _is_documentation(path) and path not in instructions],
        "code": lambda: list(filter(is_code, files.files)),
        "commits": lambda: files.repositories,
        "transcripts": lambda: transcripts(claude_code, codex, folders),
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
        capture=folders.captures(str(root)),
        skipped=tuple(skipped),
    )


def _is_documentation(path: Path) -> bool:
    """A project's .txt files are mostly requirements, licences and test data."""
    return is_markdown(path) or path.suffix.lower() == ".rst"


def _instructions(root: Path, files: list[Path]) -> list[Path]:
    """The clients read these even where git ignores them."""
    named = [*(str(file) for file in files if file.name in _INSTRUCTIONS), *_INSTRUCTIONS, ".claude/CLAUDE.md"]
    return sorted({file for name in named if (file := checkout.file_inside(root, name))})


def _notes_folder(claude_code: Path, folders: ProjectFolders) -> Path | None:
    folder = claude_code / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folders.root))
    if not os.path.isdir(folder / "memory"):  # noqa: PTH112
        return None
    # `a/b` and `a-b` give the same name, so the transcripts beside the notes have to agree.
    ours = [folders.holds(place.cwd) for _, place, _ in openings(folder.glob(f"*{TRANSCRIPT_SUFFIX}"))]
    return (folder / "memory").resolve() if any(ours) or not ours else None
