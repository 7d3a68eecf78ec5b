"""Superseding a fact that changed, retracting one that was wrong, and reading what became of it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from awm import checks
from awm.cognition.changes.titles import next_title
from awm.engine import Engine
from awm.errors import Conflict, ModelError
from awm.records import Engram, History, Origin, Retraction
from awm.store import activity, memories, ordering, pools, stages
from awm.store.database import Transaction
from awm.store.pools import Change, Scope
from awm.store.rows import Row
from awm.writing import comparing, embedding, notes, placing, promoting, retiring
from awm.writing.embedding import Embedded
from awm.writing.write import author

CORRECTION_PREFIX = "correction:"

log = logging.getLogger("awm")


def supersede_with_text(
    engine: Engine, scope: Scope, id: str, wording: Mapping[str, Any], reason: str | None
) -> Engram:
    reason = notes.clean_reason(reason)
    old = read(engine, scope, id)
    engram = _next_version(engine, scope, old, wording)
    embedded = embedding.embed_now(engine, engram)
    with engine.database.write() as tx:
        change = pools.change_named(tx, placing.pool_of(engram))
        return _place(change, scope, _as_task(memories.find(tx, scope, old.id).engram, engram), embedded, reason)


def supersede_with_memory(
    engine: Engine, scope: Scope, id: str, successor_id: str, reason: str | None, origin: Origin
) -> Engram:
    """`origin` is who asks for it. That the user wrote the successor does not say that they chose it."""
    reason, origin = notes.clean_reason(reason), checks.choice("origin", origin, Origin)
    with engine.database.write() as tx:
        change, old = memories.claim(tx, scope, id)
        successor, now = memories.find(tx, scope, successor_id), engine.now()
        if old.engram.workspace is None and successor.engram.workspace is not None:
            promoting.give_way(change, old, successor.engram, reason, now)
            activity.note(tx, old.engram.agent, "supersede", now, [successor.engram.id, old.engram.id])
            return successor.engram
        placing.require_person(tx, old, origin)
        new = placing.succeed(change, old, successor, reason, now).engram
        activity.note(tx, scope.actor(new.agent), "supersede", now, [new.id, old.engram.id])
    return new


def supersede_concept(
    engine: Engine, scope: Scope, concept: str, tags: Sequence[str], wording: Mapping[str, Any], reason: str | None
) -> Engram:
    """Finds the match and writes its successor under one lock, so that two writers make a chain and not a fork."""
    concept = notes.clean_text("match", concept, checks.MAX_CONCEPT_CHARS)
    tags, reason = notes.clean_tags("match_tags", tags), notes.clean_reason(reason)
    given = {"concept": concept, "tags": tags, **wording}
    note = notes.to_note(given)
    with engine.database.read() as tx:
        seen = memories.by_concept(tx, scope, concept, tags)
    # The concept is the caller's key for this fact, so no guess by a model changes it.
    if seen and "concept" not in wording:
        text = notes.clean_text("content", note.content, checks.MAX_CONTENT_CHARS)
        note = replace(note, concept=next_title(concept, seen.engram.content, text, None))
    if note.workspace is None and not note.private:
        note = replace(note, workspace=seen.engram.workspace if seen else None)
    engram = notes.to_engram(note, author(scope), engine.now())
    engram = notes.admitted(engram, scope, engine.settings)
    embedded = embedding.embed_now(engine, engram)
    with engine.database.write() as tx:
        change = pools.change_named(tx, placing.pool_of(engram))
        if match := memories.by_concept(tx, scope.narrowed(placing.pool_of(engram)), concept, tags):
            engram = _succeeding(match.engram, engram, wording)
        return _place(change, scope, engram, embedded, reason)


def retract(
    engine: Engine, scope: Scope, id: str, reason: str | None, correction: str | None, origin: Origin
) -> Retraction:
    reason = notes.clean_reason(reason)
    draft = None if correction is None else _correction(engine, scope, read(engine, scope, id), correction, origin)
    embedded = embedding.embed_now(engine, draft) if draft else None
    with engine.database.write() as tx:
        change, row = memories.claim(tx, scope, id)
        if row.engram.retracted_at:
            raise Conflict(f"{row.engram.id} is already retracted.")
        placing.require_own(row.engram)
        placing.require_person(tx, row, origin)
        if draft:
            placing.require_current(row.engram)
            draft = _as_task(row.engram, draft)
        now = engine.now()
        row = row.changed(
            retracted_at=now,
            retracted_by=draft and draft.id,
            retired_at=row.engram.retired_at or now,
            retired_reason=reason or row.engram.retired_reason,
        )
        memories.save(change, row)
        affected, cohesion = retiring.spread_doubt(change, row)
        inherited = _correct(change, row, draft, embedded, now)
        activity.note(tx, scope.actor(row.engram.agent), "retract", now, [row.engram.id])
    return Retraction(
        retracted=row.engram,
        correction=draft,
        neighbours_affected=affected,
        cohesion=cohesion,
        edges_inherited=inherited,
    )


def history(engine: Engine, scope: Scope, id: str) -> History:
    with engine.database.read() as tx:
        rows = _lineage(tx, _newest_version(tx, scope, memories.find(tx, scope, id)))
        revisions = tuple(revision for row in rows for revision in memories.revisions(tx, row))
    return History(versions=tuple(row.engram for row in rows), revisions=revisions)


def read(engine: Engine, scope: Scope, id: str) -> Engram:
    with engine.database.read() as tx:
        return memories.find(tx, scope, id).engram


def _place(change: Change, scope: Scope, engram: Engram, embedded: Embedded | None, reason: str | None) -> Engram:
    [row] = placing.place(change, [engram], reason, seen=scope)
    embedding.attach(change, row, embedded)
    ids = filter(None, [engram.id, engram.supersedes])
    activity.note(change.tx, engram.agent, "supersede" if engram.supersedes else "write", engram.recorded_at, ids)
    return row.engram


def _correct(change: Change, wrong: Row, correction: Engram | None, embedded: Embedded | None, now: datetime) -> int:
    if correction is None:
        retiring.let_go(change, wrong)
        return 0
    [row] = memories.insert(change, ordering.stamped(change, [correction], None))
    retiring.end_earlier_versions(change, wrong, correction.created_at)
    embedding.attach(change, row, embedded)
    return retiring.hand_over(change, wrong, row, "invalidation", now)


def _next_version(engine: Engine, scope: Scope, old: Engram, wording: Mapping[str, Any]) -> Engram:
    if "concept" not in wording:
        wording = {**wording, "concept": _title(engine, old.concept, old.content, wording["content"])}
    note = notes.to_note({**notes.inherited(old), **wording})
    new = notes.to_engram(note, scope.actor(old.agent), engine.now())
    return _succeeding(old, notes.admitted(new, scope, engine.settings), wording)


def _title(engine: Engine, concept: str, old: str, new: object) -> str:
    text = notes.clean_text("content", new, checks.MAX_CONTENT_CHARS)
    try:
        return next_title(concept, old, text, comparing.fitted_embed(engine))
    except ModelError as error:
        log.warning("The title is checked by its words alone, because %s", error)
        return next_title(concept, old, text, None)


def _succeeding(old: Engram, new: Engram, wording: Mapping[str, Any]) -> Engram:
    """A new version keeps the old one's tags and class unless it was given others, and a task stays a task."""
    kept = notes.inherited(old)
    memory_class = new.memory_class if "memory_class" in wording else old.memory_class
    new = replace(
        new,
        supersedes=old.id,
        tags=new.tags if "tags" in wording else tuple(dict.fromkeys([*kept["tags"], *new.tags])),
        memory_class=memory_class,
        salience=max(old.salience, new.salience),
    )
    return replace(_as_task(old, new), ttl_ms=stages.ttl_ms(new))


def _as_task(old: Engram, new: Engram) -> Engram:
    """Give it `old` as it is under the lock: its blocker may have been finished or forgotten since it was read."""
    return replace(new, task_status=old.task_status, task_priority=old.task_priority, blocked_by=old.blocked_by)


def _correction(engine: Engine, scope: Scope, wrong: Engram, text: str, origin: Origin) -> Engram:
    text = checks.text("correction", text)
    title = _title(engine, wrong.concept.removeprefix(CORRECTION_PREFIX), wrong.content, text)
    wording = {
        "concept": (CORRECTION_PREFIX + title)[: checks.MAX_CONCEPT_CHARS],
        "content": text,
        "tags": [*notes.inherited(wrong)["tags"][: checks.MAX_TAGS - 2], "correction", "retraction"],
        "origin": origin,
        "confidence": 0.7,
    }
    return _next_version(engine, scope, wrong, wording)


def _newest_version(tx: Transaction, scope: Scope, row: Row) -> Row:
    while successor := row.engram.superseded_by or row.engram.retracted_by:
        row = memories.by_id(tx, scope, [successor])[successor]
    return row


def _lineage(tx: Transaction, newest: Row) -> list[Row]:
    """Oldest first. Several memories may have given way to one."""
    found = [newest]
    for row in found:
        found += sorted(memories.predecessors(tx, row), key=lambda earlier: -earlier.seq)
    return found[::-1]
