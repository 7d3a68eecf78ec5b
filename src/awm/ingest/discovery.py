"""Which files an ingest reads."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from awm.ingest import gitignore
from awm.ingest.source_files import is_code, is_handwritten

MARKDOWN_SUFFIXES = frozenset({".md", ".markdown", ".mdown", ".mkd", ".mdx", ".mdc"})
TEXT_SUFFIXES = frozenset({".txt", ".text", ".rst"})
TRANSCRIPT_SUFFIX = ".jsonl"

_HEAD_BYTES = 256 << 10
_OPENS_WITH_ROW = re.compile(rb'(?:\[\s*)?\{\s*"')
_TRANSCRIPT_ROW = re.compile(
    rb'"parentUuid":|"leafUuid":|"type": ?"(?:session_meta|response_item|event_msg|queue-operation|permission-mode)"'
    rb'|"type": ?"file-history-snapshot"|"message": ?\{\s*"role": ?"(?:user|assistant)"'
)
_SKIPPED_FOLDERS = frozenset({".git", "node_modules", ".venv", "site-packages"})
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")

Problem = tuple[Path, str]


@dataclass(frozen=True, slots=True)
class Discovery:
    files: list[Path]
    transcripts: list[Path]
    repositories: list[Path]
    problems: list[Problem]


def discover(paths: Sequence[Path], *, code: bool = False, ignore: bool = True) -> Discovery:
    """Each file that is named, and the documents, transcripts and code in each folder that git would not ignore.

    As in git, a link to a folder is followed only if it is named. Files are resolved, sorted and listed once.
    A repository counts if its top folder or its .git is named.
    """
    found = {item for path in paths if path.name != ".git" for item in _expand(path, code, ignore)}
    found |= {(path, "does not exist") for path in paths if path.name == ".git" and not os.path.lexists(path)}
    files = {item for item in found if isinstance(item, Path)}
    transcripts = {file for file in files if file.suffix.lower() == TRANSCRIPT_SUFFIX or is_transcript(file)}
    tops = (path.parent if path.name == ".git" else path for path in paths)
    return Discovery(
        files=sorted(files - transcripts),
        transcripts=sorted(transcripts),
        repositories=sorted({top.resolve() for top in tops if os.path.lexists(top / ".git")}),
        problems=sorted(item for item in found if isinstance(item, tuple)),
    )


def is_transcript(path: Path) -> bool:
    """By its first rows, in any encoding: the reader says what is wrong with one that was saved in another form."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    except OSError:
        # Whoever reads it next reports that.
        return path.suffix.lower() == TRANSCRIPT_SUFFIX
    if path.suffix.lower() == TRANSCRIPT_SUFFIX:
        return not head or bool(_TRANSCRIPT_ROW.search(head))
    # A document may quote such rows, but does not open with one.
    return bool(_OPENS_WITH_ROW.match(head) and _TRANSCRIPT_ROW.search(head))


def is_markdown(path: Path) -> bool:
    return path.suffix.lower() in MARKDOWN_SUFFIXES


def _expand(path: Path, code: bool, ignore: bool) -> Iterator[Path | Problem]:
    try:
        if path.is_dir():
            yield from _walk(path.resolve(), code, ignore)
        else:
            yield _regular_file(path)
    except OSError as error:
        yield path, _reason(error)


def _walk(top: Path, code: bool, ignore: bool) -> Iterator[Path | Problem]:
    boundary = gitignore.repository_root(top) or top
    pending = [(top, gitignore.rules_above(top) if ignore else ())]
    while pending:
        folder, inherited = pending.pop()
        try:
            entries = [(path, stat.S_ISDIR(path.lstat().st_mode)) for path in folder.iterdir()]
            rules = gitignore.rules_within(folder, inherited) if ignore else ()
        except OSError as error:
            # Without its ignore rules, a folder could give up files that were meant to stay out.
            yield folder, f"the folder or its .gitignore {_reason(error)}"
            continue
        for path, is_folder in entries:
            wanted = not _holds_tooling(path) if is_folder else _is_document(path) or (code and is_code(path))
            if not wanted or gitignore.is_ignored(path, rules, is_folder=is_folder):
                continue
            if is_folder:
                pending.append((path, rules))
            elif isinstance(file := _file_within(path, boundary), tuple) or _content_fits(path, top):
                yield file


def _content_fits(path: Path, top: Path) -> bool:
    if path.suffix.lower() == TRANSCRIPT_SUFFIX:
        return is_transcript(path)
    try:
        return not is_code(path) or is_handwritten(path, top)
    except OSError:
        # Whoever reads it next reports that.
        return True


def _is_document(path: Path) -> bool:
    return is_markdown(path) or path.suffix.lower() in {*TEXT_SUFFIXES, TRANSCRIPT_SUFFIX}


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
