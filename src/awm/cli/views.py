"""Memories as lines for a reader. Only a heading starts at the margin, so stored text cannot pose as one."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from awm.cli.output import Line, Span
from awm.records import SHORT_ID_CHARS, Engram, History, Hit, Source
from awm.text.printable import one_line

INDENT = 2

_PREVIEW_CHARS = 120
_STATUS_STYLES = {"current": "green", "superseded": "yellow", "retracted": "red", "removed": "yellow"}
_ORIGIN_NOTES = {"outside": "outside text", "capture": "captured"}


def short(id: str) -> str:
    return id[:SHORT_ID_CHARS]


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def done(verb: str, engram: Engram, *more: Span) -> Line:
    return Line((verb, "green"), " ", (short(engram.id), "cyan"), *more, ": ", (one_line(engram.concept), "bold"))


def fields(pairs: Iterable[tuple[str, object]]) -> Iterator[Line]:
    """Aligned names and values, without the empty ones."""
    given = [(name, value) for name, value in pairs if value not in (None, "")]
    width = max(len(name) for name, _ in given)
    for name, value in given:
        yield Line((f"{name:{width}}  ", "dim"), one_line(str(value)), indent=INDENT)


def hits(found: Iterable[Hit]) -> Iterator[Line]:
    return _spaced(_hit(hit) for hit in found)


def rows(engrams: Iterable[Engram]) -> Iterator[Line]:
    for engram in engrams:
        status = [] if engram.status == "current" else [_status(engram)]
        preview = one_line(engram.content[: 8 * _PREVIEW_CHARS])
        preview = preview if len(preview) <= _PREVIEW_CHARS else preview[: _PREVIEW_CHARS - 1] + "…"
        yield Line(*_heading(engram, *status), ": ", preview, clipped=True)


def details(engram: Engram, replaced: Iterable[Engram] = ()) -> Iterator[Line]:
    yield Line(*_heading(engram, _status(engram)))
    yield _body(engram.content)
    yield Line()
    yield from fields(
        [
            ("id", engram.id),
            ("agent", engram.agent),
            ("workspace", engram.workspace),
            ("tags", ", ".join(engram.tags)),
            ("origin", engram.origin),
            ("source", engram.source and _place(engram.source)),
            ("session", engram.session_id),
            ("class", engram.memory_class),
            ("type", engram.memory_type),
            ("event", engram.features.event_type),
            ("stage", engram.stage),
            ("confidence", f"{engram.confidence:.2f}"),
            ("salience", f"{engram.salience:.2f}"),
            ("created", _time(engram.created_at)),
            ("recorded", _time(engram.recorded_at)),
            ("retired", _ending(engram)),
        ]
    )
    for old in replaced:
        yield Line()
        yield Line((_because(f"replaces {short(old.id)}", old.retired_reason), "yellow"), indent=INDENT)
        yield Line((old.content.strip("\n"), "dim"), indent=2 * INDENT)


def history(found: History) -> Iterator[Line]:
    return _spaced(_version(engram, found) for engram in found.versions)


def _hit(hit: Hit) -> Iterator[Line]:
    engram = hit.engram
    yield Line(*_heading(engram, (f"confidence {hit.confidence:.2f}", "magenta")))
    yield _body(hit.content if hit.summary is None else hit.summary)
    yield from _provenance(engram)
    if hit.replaces:
        yield _remark(_because(f"replaces {short(hit.replaces.id)}", hit.replaces.reason), "yellow")
    if engram.retired_at:
        yield _remark(f"held until {engram.retired_at.date()}", "yellow")


def _version(engram: Engram, found: History) -> Iterator[Line]:
    yield Line(*_heading(engram, _status(engram)))
    yield _body(engram.content)
    yield from _provenance(engram)
    for revision in found.revisions:
        if revision.memory_id == engram.id:
            yield _remark(f"as worded on {_time(revision.recorded_at)}", "dim")
            yield Line(revision.content.strip("\n"), indent=2 * INDENT)
    if ending := _ending(engram):
        yield _remark(ending, "yellow")


def _heading(engram: Engram, *marks: Span) -> list[Span]:
    spans = [(short(engram.id), "cyan"), (str(engram.created_at.date()), "dim"), *marks]
    return [*(part for span in spans for part in (span, "  ")), (one_line(engram.concept), "bold")]


def _provenance(engram: Engram) -> Iterator[Line]:
    if engram.source:
        yield _remark(f"from {_place(engram.source)}", "dim")
    if engram.workspace:
        yield _remark(f"by {engram.agent} in {engram.workspace}", "dim")
    if engram.origin in _ORIGIN_NOTES:
        yield _remark(_ORIGIN_NOTES[engram.origin], "dim")


def _ending(engram: Engram) -> str | None:
    if engram.retired_at is None:
        return None
    successor = engram.retracted_by if engram.retracted_at else engram.superseded_by
    ending = f"{engram.status} on {_time(engram.retracted_at or engram.retired_at)}"
    return _because(f"{ending} by {short(successor)}" if successor else ending, engram.retired_reason)


def _body(text: str) -> Line:
    return Line(text.strip("\n"), indent=INDENT)


def _remark(text: str, style: str) -> Line:
    return Line((f"({one_line(text)})", style), indent=INDENT)


def _status(engram: Engram) -> Span:
    return engram.status, _STATUS_STYLES[engram.status]


def _because(text: str, reason: str | None) -> str:
    return f"{text}: {one_line(reason)}" if reason else text


def _time(moment: datetime) -> str:
    return f"{moment.date()} {moment:%H:%M} UTC"


def _place(source: Source) -> str:
    return f"{nearby(source.path)}:{source.line}"


def nearby(path: str) -> str:
    """Relative to the working folder, if it lies within."""
    here = Path.cwd()
    return str(Path(path).relative_to(here)) if Path(path).is_relative_to(here) else path


def _spaced(blocks: Iterable[Iterable[Line]]) -> Iterator[Line]:
    for position, block in enumerate(blocks):
        if position:
            yield Line()
        yield from block
