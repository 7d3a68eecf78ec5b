"""One file's sections as the engrams that they would become."""

import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from awm import checks
from awm.errors import InvalidInput, TooLarge
from awm.ingest.discovery import is_markdown
from awm.ingest.sections import Section, split
from awm.records import Engram, Note, Source
from awm.text.decoding import decode
from awm.text.redaction import redact_keeping_lines
from awm.writing import notes

MAX_FILE_BYTES = 32 << 20
HEADING_SEPARATOR = " > "

_MAX_CONCEPT_CHARS = 300


def path_text(path: Path) -> str:
    """A file's name need not be valid UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read(path: Path, agent: str, workspace: str | None, tags: tuple[str, ...], now: datetime) -> list[Engram]:
    # A key block or a private span may reach across sections, so the whole file is cleaned first.
    text = redact_keeping_lines(decode(_bytes(path)))
    return [
        replace(
            notes.to_engram(_note(path, section, workspace, tags), agent, now),
            source=Source(path_text(path), section.line),
        )
        for section in split(text, markdown=is_markdown(path))
    ]


def _bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MB a file")
    return data


def _note(path: Path, section: Section, workspace: str | None, tags: tuple[str, ...]) -> Note:
    concept = HEADING_SEPARATOR.join(section.headings).strip() or path_text(Path(path.name))
    return Note(
        concept[-_MAX_CONCEPT_CHARS:],
        section.text,
        tags=[*tags, *section.tags][: checks.MAX_TAGS],
        origin="import",
        memory_type="semantic",
        workspace=workspace,
    )
