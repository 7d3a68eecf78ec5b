"""Tells which of a file's sections are as they were, which changed, which are new and which are gone.

Keeps memories in step with files. A file takes one transaction, so a bad one or an interruption spoils no other.

One file's sections as the engrams that they would become.

Keeps an edge for each `[[link]]` between the current sections of Markdown files.

The edges are of the type that a note's references have. Nothing else joins two current sections with that type.
"""

import os
import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from awm import anchors, backlog, git, scoring, validation
from awm.engine import Engine
from awm.errors import InvalidInput, TooLarge
from awm.ingest.discovery import MARKDOWN_SUFFIXES, is_markdown
from awm.ingest.sections import ALIAS_TAG, Section, prose, split, split_code
from awm.records import Anchor, EdgeType, Engram, Note, Source
from awm.store import edges, memories, pins, pools, sources, tombstones
from awm.store.database import Transaction
from awm.store.edges import Edge
from awm.store.pools import Change
from awm.store.rows import Row
from awm.text.decoding import decode
from awm.text.redaction import redact_keeping_lines
from awm.text.terms import terms
from awm.write import notes, placement

if TYPE_CHECKING:
    from awm.ingest.intake import Intake


# Under a new heading, a section is the same one if it shares this much of its wording.
MIN_OVERLAP_WHEN_RENAMED = 0.6
# Comparing every pair is quadratic. Past this many, sections are paired by heading and order alone.
MAX_COMPARED_PAIRS = 250_000

Pair = tuple[Row, Engram]

CHANGED = "the section changed in its file"
REMOVED = "the section is no longer in its file"

MAX_FILE_BYTES = 32 << 20
HEADING_SEPARATOR = " > "

_MAX_CONCEPT_CHARS = 300
# What `awm setup` adds to CLAUDE.md and AGENTS.md is about the memory, not the project.
_OWN_INSTRUCTIONS = re.compile(r"^<!-- awm:begin -->$(?:(?!<!-- awm:begin).)*?^<!-- awm:end -->", re.M | re.S)

TYPE: EdgeType = "causal"

# In a table, the bar before a link's label is escaped.
_LINK = re.compile(r"(?<!\\)\[\[([^\[\]|\n]{1,300}?)(?:\\?\|[^\[\]\n]{0,300})?\]\]")
_SEPARATORS = re.compile(r"[\s_:,?!'\"`*()-]+")


@dataclass(frozen=True)
class Plan:
    unchanged: list[Pair]
    changed: list[Pair]
    added: list[Engram]
    removed: list[Row]


def plan(before: Sequence[Row], now: Sequence[Engram]) -> Plan:
    old, new = {row.seq: row for row in before}, {engram.id: engram for engram in now}
    unchanged = _take_equal(old, new, lambda engram: (engram.concept, engram.content, engram.tags))
    unchanged += _take_retired(old, new)
    changed = _take_similar(old, new) + _take_equal(old, new, lambda engram: engram.concept)
    return Plan(unchanged, changed, list(new.values()), list(old.values()))


def _take_equal(old: dict[int, Row], new: dict[str, Engram], key: Callable[[Engram], Hashable]) -> list[Pair]:
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for seq, row in old.items():
        waiting[key(row.engram)].append(seq)
    return [
        (old.pop(seqs.popleft()), new.pop(id)) for id, engram in list(new.items()) if (seqs := waiting.get(key(engram)))
    ]


def _take_retired(old: dict[int, Row], new: dict[str, Engram]) -> list[Pair]:
    """A new heading, tag or line width must not bring back words that somebody has corrected."""
    retired = {seq: row for seq, row in old.items() if row.engram.retired_at}
    pairs = _take_equal(retired, new, lambda engram: " ".join(engram.content.split()))
    for row, _ in pairs:
        del old[row.seq]
    return pairs


def _take_similar(old: dict[int, Row], new: dict[str, Engram]) -> list[Pair]:
    if not 0 < len(old) * len(new) <= MAX_COMPARED_PAIRS:
        return []
    old_terms = {seq: set(terms(row.engram.content)) for seq, row in old.items()}
    ranked = []
    for id, engram in new.items():
        new_terms = set(terms(engram.content))
        for seq, row in old.items():
            overlap = len(new_terms & old_terms[seq]) / max(len(new_terms | old_terms[seq]), 1)
            same_heading = row.engram.concept == engram.concept
            if overlap > (0 if same_heading else MIN_OVERLAP_WHEN_RENAMED):
                ranked.append((overlap, same_heading, seq, id))
    return [(old.pop(seq), new.pop(id)) for *_, seq, id in sorted(ranked, reverse=True) if seq in old and id in new]


class Follower:
    """One run over a pool's files. Its methods return counts of sections."""

    def __init__(self, intake: "Intake", tags: Sequence[str], workspace: str | None) -> None:
        self._intake, self._tags, self._workspace = intake, tags, workspace
        self._followed = set(intake.documents(workspace))
        gone = sorted(filter(_is_gone, self._followed))
        # The ingested files that are no longer where they were, each with the text of its sections.
        self._vanished = dict(zip(gone, intake.texts(gone, workspace) if gone else (), strict=True))

    def update(self, path: str, found: list[Section]) -> Counter[str]:
        former = None if path in self._followed else _former_path(path, found, self._vanished)
        counted = Counter(self._intake.follow(path, found, former, self._tags, self._workspace))
        self._followed.add(path)
        self._vanished.pop(former or "", None)
        return counted

    def retire_vanished(self, folders: Sequence[Path]) -> Counter[str]:
        # Only a folder that is there says that its files are gone. One that is missing may just be unmounted.
        present = [folder.resolve() for folder in folders if folder.is_dir()]
        gone = [path for path in self._vanished if any(Path(path).is_relative_to(folder) for folder in present)]
        return sum((self.update(path, []) for path in gone), Counter[str]())


def update(engine: Engine, pool: str, path: str, engrams: list[Engram], former: str | None) -> Counter[str]:
    with engine.database.write() as tx:
        change = pools.change_named(tx, pool)
        before = sources.of_document(tx, change.pool, path)
        if not before and former:
            before = sources.of_document(tx, change.pool, former)
            sources.track(change, former, [])
        # A section that was forgotten stays so, though its file still has it.
        forgotten, held = tombstones.load(tx), {row.engram.content for row in before}
        engrams = [each for each in engrams if each.content in held or not forgotten.has_memory(each)]
        counted = _apply(change, path, plan(before, engrams), engine.now())
    backlog.after_write(engine, engrams[: counted["added"] + counted["changed"]])
    return counted


def _is_gone(path: str) -> bool:
    try:
        Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        # A name that is not UTF-8 is stored escaped, and cannot be looked up again.
        return "\\x" not in path
    except OSError:
        return False
    return False


def _former_path(path: str, found: list[Section], vanished: dict[str, set[str]]) -> str | None:
    """A file has moved or been renamed if a vanished one held half of its sections, or had its name and one of them."""
    contents = {section.text for section in found}
    shared, _, former = max(
        ((len(contents & held), Path(old).name == Path(path).name, old) for old, held in vanished.items()),
        default=(0, False, ""),
    )
    return former if shared and (2 * shared >= len(contents) or Path(former).name == Path(path).name) else None


def _apply(change: Change, path: str, plan: Plan, now: datetime) -> Counter[str]:
    """A section that somebody has superseded or retracted stays so for as long as the file says the same."""
    plan, marked = _without_marked(change, plan)
    kept = [row.changed(source=new.source, anchors=new.anchors) for row, new in plan.unchanged]
    memories.save(change, *(row for row, (old, _) in zip(kept, plan.unchanged, strict=True) if row != old))
    successors = [
        replace(new, supersedes=None if old.engram.retired_at else old.engram.id) for old, new in plan.changed
    ]
    written = placement.place(change, [*successors, *plan.added], CHANGED)
    removed = [row for row in plan.removed if not row.engram.retired_at]
    memories.save(change, *(row.changed(retired_at=now, retired_reason=REMOVED, stage="archived") for row in removed))
    sources.track(change, path, kept + written + marked)
    return Counter(added=len(plan.added), changed=len(successors), removed=len(removed), unchanged=len(kept))


def _without_marked(change: Change, plan: Plan) -> tuple[Plan, list[Row]]:
    """Anyone may edit a file, and only a person ends a pin or a guard. The file's new text stands beside such a one."""
    leaving = [*(old for old, _ in plan.changed), *plan.removed]
    marked = {row.seq: row for row in leaving if not row.engram.retired_at and pins.is_marked(change.tx, row)}
    rest = replace(
        plan,
        changed=[(old, new) for old, new in plan.changed if old.seq not in marked],
        added=[*plan.added, *(new for old, new in plan.changed if old.seq in marked)],
        removed=[row for row in plan.removed if row.seq not in marked],
    )
    return rest, list(marked.values())


def path_text(path: Path) -> str:
    """A file's name need not be valid UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read(path: Path, encoding: str | None = None) -> list[Section]:
    text = _OWN_INSTRUCTIONS.sub(lambda block: "\n" * block[0].count("\n"), _text(_bytes(path), encoding))
    return split(text, markdown=is_markdown(path))


def read_code(path: Path, folder: Path | None, encoding: str | None = None) -> list[Section]:
    """Anchors are checked against the checkout around `folder`, so another checkout's code gets none."""
    data, suffix = _bytes(path), path.suffix.lower()
    if len(data) > git.MAX_FILE_BYTES:
        raise TooLarge(f"is larger than the limit of {git.MAX_FILE_BYTES >> 20} MB a source file")
    root = git.root_of(folder or path.parent)
    inside = path.is_relative_to(root)
    name = path_text(path.relative_to(root if inside else git.root_of(path.parent))).replace(os.sep, "/")

    @cache
    def anchors_of(symbol: str | None = None) -> tuple[Anchor, ...]:
        fingerprint = anchors.of_content(data, suffix, symbol)
        return (
            (Anchor(path=name, symbol=symbol, fingerprint=fingerprint, commit=None),) if fingerprint else anchors_of()
        )

    return [
        replace(section, headings=(name, *section.headings), anchors=anchors_of(*section.headings) if inside else ())
        for section in split_code(_text(data, encoding), suffix)
    ]


def to_engrams(
    path: Path, sections: Sequence[Section], agent: str, workspace: str | None, tags: tuple[str, ...], now: datetime
) -> list[Engram]:
    return [
        replace(
            notes.to_engram(_note(path, section, workspace, tags), agent, now),
            source=Source(path_text(path), validation.integer("line", section.line, 0)),
            anchors=tuple(notes.clean_anchor(anchor, validation.MAX_CONTENT_CHARS) for anchor in section.anchors),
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
        tags=[*tags, *section.tags][: validation.MAX_TAGS],
        origin="import",
        memory_type="semantic",
        workspace=workspace,
    )


def relink(engine: Engine, pool: str) -> int:
    """Returns how many edges are new. All are worked out afresh, since any file may be another's missing target."""
    with engine.database.read() as tx:
        state = pools.state(tx, pool)
        if state is None or not any(_difference(tx, state[0])):
            return 0
    with engine.database.write() as tx:
        change = pools.change_named(tx, pool)
        missing, stale = _difference(tx, change.pool)
        edges.delete(change, stale)
        edges.add(change, missing, engine.now())
    return len(missing)


def _difference(tx: Transaction, pool: int) -> tuple[list[Edge], list[Edge]]:
    """The edges that are missing, and those whose link is gone."""
    entries = [entry for entry in sources.entries(tx, pool) if is_markdown(Path(entry.path))]
    pages, current = _Pages(entries), {entry.seq for entry in entries}
    wanted = {
        Edge.between(seq, target, TYPE, scoring.CAUSAL_WEIGHT)
        for path in {entry.path for entry in entries if entry.may_link}
        for seq, link in _links(sources.texts(tx, pool, path))
        if (target := pages.resolve(link, path)) is not None and target != seq
    }
    stored = {edge[:2]: edge for edge in sources.edges_from_sections(tx, pool, TYPE) if current.issuperset(edge[:2])}
    pairs = {edge[:2] for edge in wanted}
    return sorted(edge for edge in wanted if edge[:2] not in stored), [stored[pair] for pair in stored.keys() - pairs]


def _links(sections: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The sections are read together, because a long code listing may reach across several."""
    ends = list(accumulate(text.count("\n") + 2 for _, text in sections))
    for line, text in prose("\n\n".join(text for _, text in sections)):
        yield from ((sections[bisect_right(ends, line)][0], link) for link in _LINK.findall(text))


class _Pages:
    def __init__(self, entries: list[sources.Entry]) -> None:
        self._sections: dict[str, list[sources.Entry]] = defaultdict(list)
        for entry in entries:
            self._sections[entry.path].append(entry)
        self._by_file: dict[str, list[str]] = defaultdict(list)
        self._by_title: dict[str, list[str]] = defaultdict(list)
        for path, (first, *_) in self._sections.items():
            self._by_file[_key(Path(path).stem)].append(path)
            aliases = [tag.removeprefix(ALIAS_TAG) for tag in first.tags if tag.startswith(ALIAS_TAG)]
            for title in [*aliases, first.concept.partition(HEADING_SEPARATOR)[0]]:
                self._by_title[_key(title)].append(path)

    def resolve(self, link: str, origin: str) -> int | None:
        """The first section under the link's heading, or else the first of its page."""
        name, *headings = link.split("#")
        path = self._page(name.strip(), origin) if name.strip() else origin
        if path is None:
            return None
        sections, wanted = self._sections[path], {_key(heading) for heading in headings}
        under = (each for each in sections if wanted <= set(map(_key, each.concept.split(HEADING_SEPARATOR))))
        return next(under, sections[0]).seq

    def _page(self, name: str, origin: str) -> str | None:
        """By file name, else by alias or title. Of several, the nearest."""
        stem, dot, suffix = name.rpartition(".")
        parts = (stem if dot + suffix.lower() in MARKDOWN_SUFFIXES else name).split("/")
        *folders, file = [_key(part) for part in parts if part not in ("", ".", "..")] or [""]
        named = [
            path
            for path in self._by_file.get(file, ())
            if not folders or [_key(part) for part in Path(path).parent.parts[-len(folders) :]] == folders
        ]
        return max(named or self._by_title.get(_key(name), []), key=lambda path: _nearness(path, origin), default=None)


def _nearness(path: str, origin: str) -> tuple[int, int]:
    above = set(Path(path).parents)
    return len(above.intersection(Path(origin).parents)), -len(above)


def _key(name: str) -> str:
    return _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", name).casefold()).strip()
