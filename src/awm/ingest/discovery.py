"""Which files an ingest reads."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from awm.ingest import gitignore

MARKDOWN_SUFFIXES = frozenset({".md", ".markdown", ".mdown", ".mkd", ".mdx", ".mdc"})
TEXT_SUFFIXES = frozenset({".txt", ".text", ".rst"})

_SKIPPED_FOLDERS = frozenset({".git", "node_modules", ".venv", "site-packages"})
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")

Problem = tuple[Path, str]


@dataclass(frozen=True, slots=True)
class Discovery:
    files: list[Path]
    problems: list[Problem]


def discover(paths: Sequence[Path]) -> Discovery:
    """Each file that is named, and the Markdown and text files in each folder that git would not ignore.

    As in git, a link to a folder is followed only if it is named. Files are resolved, sorted and listed once.
    """
    found = {item for path in paths for item in _expand(path)}
    return Discovery(
        files=sorted(item for item in found if isinstance(item, Path)),
        problems=sorted(item for item in found if isinstance(item, tuple)),
    )


def is_markdown(path: Path) -> bool:
    return path.suffix.lower() in MARKDOWN_SUFFIXES


def _expand(path: Path) -> Iterator[Path | Problem]:
    try:
        if path.is_dir():
            yield from _walk(path.resolve())
        else:
            yield _regular_file(path)
    except OSError as error:
        yield path, _reason(error)


def _walk(top: Path) -> Iterator[Path | Problem]:
    boundary = gitignore.repository_root(top) or top
    pending = [(top, gitignore.rules_above(top))]
    while pending:
        folder, inherited = pending.pop()
        try:
            entries = [(path, stat.S_ISDIR(path.lstat().st_mode)) for path in folder.iterdir()]
            rules = gitignore.rules_within(folder, inherited)
        except OSError as error:
            # Without its ignore rules, a folder could give up files that were meant to stay out.
            yield folder, f"the folder or its .gitignore {_reason(error)}"
            continue
        for path, is_folder in entries:
            wanted = not _holds_tooling(path) if is_folder else _is_document(path)
            if not wanted or gitignore.is_ignored(path, rules, is_folder=is_folder):
                continue
            if is_folder:
                pending.append((path, rules))
            else:
                yield _file_within(path, boundary)


def _is_document(path: Path) -> bool:
    return is_markdown(path) or path.suffix.lower() in TEXT_SUFFIXES


def _holds_tooling(folder: Path) -> bool:
    return folder.name in _SKIPPED_FOLDERS or any(os.path.lexists(folder / name) for name in _ENVIRONMENT_MARKERS)


def _file_within(path: Path, boundary: Path) -> Path | Problem:
    file = _regular_file(path)
    # A cloned repository must not be able to link the user's private files into their memory.
    if isinstance(file, Path) and not file.is_relative_to(boundary):
        return path, f"is a link that leads out of {boundary}; name the file itself to ingest it"
    return file


def _regular_file(path: Path) -> Path | Problem:
    try:
        return path.resolve() if stat.S_ISREG(path.stat().st_mode) else (path, "is not a regular file")
    except OSError as error:
        return path, _reason(error)


def _reason(error: OSError) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "does not exist"
    return f"cannot be read: {error.strerror}"
