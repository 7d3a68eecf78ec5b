"""One file's sections as the engrams that they would become."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

from awm import checks
from awm.anchors import checkout, fingerprints
from awm.errors import InvalidInput, TooLarge
from awm.ingest.discovery import is_markdown
from awm.ingest.sections import Section, split
from awm.ingest.symbols import split_code
from awm.records import Anchor, Engram, Note, Source
from awm.text.decoding import decode
from awm.text.redaction import redact_keeping_lines
from awm.writing import notes

MAX_FILE_BYTES = 32 << 20
HEADING_SEPARATOR = " > "

_MAX_CONCEPT_CHARS = 300
# What `awm setup` adds to CLAUDE.md and AGENTS.md is about the memory, not the project.
_OWN_INSTRUCTIONS = re.compile(r"^<!-- awm:begin -->$(?:(?!<!-- awm:begin).)*?^<!-- awm:end -->", re.M | re.S)


def path_text(path: Path) -> str:
    """A file's name need not be valid UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read(path: Path, encoding: str | None = None) -> list[Section]:
    text = _OWN_INSTRUCTIONS.sub(lambda block: "\n" * block[0].count("\n"), _text(_bytes(path), encoding))
    return split(text, markdown=is_markdown(path))


def read_code(path: Path, folder: Path | None, encoding: str | None = None) -> list[Section]:
    """Anchors are checked against the checkout around `folder`, so another checkout's code gets none."""
    data, suffix = _bytes(path), path.suffix.lower()
    if len(data) > fingerprints.MAX_FILE_BYTES:
        raise TooLarge(f"is larger than the limit of {fingerprints.MAX_FILE_BYTES >> 20} MB a source file")
    root = checkout.root_of(folder or path.parent)
    inside = path.is_relative_to(root)
    name = path_text(path.relative_to(root if inside else checkout.root_of(path.parent))).replace(os.sep, "/")

    @cache
    def anchors(symbol: str | None = None) -> tuple[Anchor, ...]:
        fingerprint = fingerprints.of_content(data, suffix, symbol)
        return (Anchor(path=name, symbol=symbol, fingerprint=fingerprint, commit=None),) if fingerprint else anchors()

    return [
        replace(section, headings=(name, *section.headings), anchors=anchors(*section.headings) if inside else ())
        for section in split_code(_text(data, encoding), suffix)
    ]


def to_engrams(
    path: Path, sections: Sequence[Section], agent: str, workspace: str | None, tags: tuple[str, ...], now: datetime
) -> list[Engram]:
    return [
        replace(
            notes.to_engram(_note(path, section, workspace, tags), agent, now),
            source=Source(path_text(path), checks.integer("line", section.line, 0)),
            anchors=tuple(notes.clean_anchor(anchor, checks.MAX_CONTENT_CHARS) for anchor in section.anchors),
        )
        for section in sections
    ]


def _text(data: bytes, encoding: str | None) -> str:
    # A key block or a private span may reach across sections, so the whole file is cleaned first.
    return redact_keeping_lines(decode(data, encoding))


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
