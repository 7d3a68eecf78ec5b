"""Stores a restatement as a revision of the memory that it restates.

Writing one memory, or many at once.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from datetime import datetime
from typing import Any

from awm import scoring, validation
from awm.engine import Engine
from awm.errors import InvalidInput
from awm.records import Engram, Note, Revision, Written
from awm.store import activity, conflicts, entries, memories, pins, pools, sleep
from awm.store.database import Transaction
from awm.store.pools import Change, Scope
from awm.store.rows import Row
from awm.write import compare, embedding, merge, notes, placement, syntheses
from awm.write.compare import Comparison, Overtaken
from awm.write.embedding import Embedded

MAX_BATCH = 100_000

_ENGRAM_FIELDS = [field.name for field in fields(Engram)]


def reinforce(engine: Engine, scope: Scope, seen: Row, new: Engram) -> tuple[Engram, Engram] | None:
    """The memory before and after. Nothing, if it seems outdated, or is pinned and would be reworded."""
    draft = merge.merged(seen.engram, new)
    # The merged memory keeps its author, and a key writes only under its own agents' names.
    if draft.content != seen.engram.content and not scope.allows_agent(seen.engram.agent):
        return None
    reworded = (draft.content, draft.tags) != (seen.engram.content, seen.engram.tags)
    with engine.database.read() as tx:
        if _is_closed(tx, seen, new, reworded):
            return None
    embedded = embedding.embed_now(engine, draft) if reworded else None
    with engine.database.write() as tx:
        change = pools.change(tx, seen.pool)
        if (row := _still_as_seen(change, seen)) is None or _is_closed(tx, row, new, reworded):
            raise Overtaken
        _keep_wordings(change, row, new)
        merged = merge.merged(row.engram, new)
        after = Row(row.pool, row.seq, replace(merged, ttl_ms=sleep.ttl_ms(merged)))
        if reworded:
            memories.save_text(change, after)
            embedding.attach(change, after, embedded)
            syntheses.follow(change, after.engram.id, after.engram.id)
        else:
            memories.save(change, after)
        sleep.wake(change, [after], new.recorded_at)
        activity.note(tx, new.agent, "reinforce", new.recorded_at, [row.engram.id])
        return row.engram, memories.by_seq(tx, row.pool, [row.seq])[0].engram


def _is_closed(tx: Transaction, row: Row, new: Engram, reworded: bool) -> bool:
    is_protected = reworded and new.origin != "user" and pins.is_marked(tx, row)
    return is_protected or bool(conflicts.outdating(tx, row.pool, row.seq))


def _still_as_seen(change: Change, seen: Row) -> Row | None:
    for row in memories.by_seq(change.tx, seen.pool, [seen.seq]):
        unchanged = (row.engram.content, row.engram.tags) == (seen.engram.content, seen.engram.tags)
        if unchanged and not row.engram.retired_at:
            return row
    return None


def _keep_wordings(change: Change, row: Row, new: Engram) -> None:
    first_merge = not memories.has_revisions(change.tx, row)
    for wording in [row.engram, new] if first_merge else [new]:
        revision = Revision(
            memory_id=row.engram.id,
            concept=wording.concept,
            content=wording.content,
            tags=wording.tags,
            origin=wording.origin,
            recorded_at=wording.recorded_at,
        )
        memories.add_revision(change, row, revision)


def write(engine: Engine, scope: Scope, note: Note) -> Written:
    engram = _admitted(engine, scope, note, engine.now())
    embedded = embedding.embed_now(engine, engram)
    while True:
        # Each further round follows another writer's success.
        with suppress(Overtaken):
            return _merge_or_store(engine, scope, note, engram, embedded)


def write_many(engine: Engine, scope: Scope, given: Iterable[Note | Mapping[str, Any]]) -> list[Engram]:
    """Stores all of the notes as they are, or none."""
    engrams = _checked_batch(engine, scope, given)
    by_pool = defaultdict(list)
    for engram in engrams:
        by_pool[placement.pool_of(engram)].append(engram)
    with engine.database.write() as tx:
        stored = {
            row.engram.id: row.engram
            for name in sorted(by_pool)
            for row in placement.place(pools.change_named(tx, name), by_pool[name], seen=scope)
        }
        if stored:
            activity.note(tx, author(scope), "write", engrams[0].recorded_at, stored)
    return [stored[engram.id] for engram in engrams]


def author(scope: Scope) -> str:
    if scope.agent is None:
        raise InvalidInput("Name the agent that this is for.")
    return scope.agent


def _merge_or_store(engine: Engine, scope: Scope, note: Note, engram: Engram, embedded: Embedded | None) -> Written:
    comparison = compare.compare_new(engine, engram, embedded)
    novelty = scoring.novelty(comparison.nearest_cosine)
    if (restated := comparison.merges_into) and (merged := reinforce(engine, scope, restated, engram)):
        before, after = merged
        return _written(after, disposition="reinforced", novelty=novelty, previous_confidence=before.confidence)
    verdict = scoring.weigh(engram, novelty, changes_a_fact=bool(engram.supersedes or comparison.contradicted))
    stored, outdated = _store(engine, scope, _gated(engram, verdict, note), embedded, comparison)
    return _written(stored, disposition=verdict.disposition, novelty=novelty, conflicts_with=tuple(outdated))


def _gated(engram: Engram, verdict: scoring.Verdict, note: Note) -> Engram:
    low = verdict.disposition == "low-salience"
    engram = replace(
        engram,
        salience=verdict.salience,
        reason_codes=verdict.reasons,
        confidence=verdict.confidence if note.confidence is None else engram.confidence,
        stage="staging" if verdict.disposition == "staging" else "active",
        tags=tuple(dict.fromkeys([*engram.tags, *[notes.LOW_SALIENCE_TAG] * low])),
    )
    return replace(engram, ttl_ms=sleep.ttl_ms(engram))


def _store(
    engine: Engine, scope: Scope, engram: Engram, embedded: Embedded | None, comparison: Comparison
) -> tuple[Engram, list[str]]:
    now = engram.recorded_at
    with engine.database.write() as tx:
        change = pools.change_named(tx, placement.pool_of(engram))
        if entries.is_claim(engram):
            unseen = memories.with_concept_since(change, engram.concept, comparison.pool_size)
            if any(merge.is_copy(row.engram, engram) for row in unseen):
                raise Overtaken
        previous = compare.previous_in_episode(change, engram)
        [row] = placement.place(change, [compare.in_episode(engram, previous)], seen=scope)
        embedding.attach(change, row, embedded)
        compare.link_in_time(change, row, previous)
        # What another writer has stored since the comparison was not part of it.
        complete = comparison.complete and row.seq == comparison.pool_size
        outdated = compare.record(change, row, replace(comparison, complete=complete), now)
        activity.note(tx, engram.agent, "write", now, [engram.id])
        if engram.stage == "staging":
            activity.note(tx, engram.agent, "staged", now, [engram.id])
    return row.engram, outdated


def _written(engram: Engram, **outcome: Any) -> Written:
    return Written(**{name: getattr(engram, name) for name in _ENGRAM_FIELDS}, **outcome)


def _admitted(engine: Engine, scope: Scope, note: Note, now: datetime) -> Engram:
    engram = notes.to_engram(note, author(scope), now)
    if engram.workspace is None and engram.supersedes and not note.private and len(scope.pools or ()) > 1:
        # A successor joins the memory that it replaces. Nothing else is shared unasked.
        with engine.database.read() as tx:
            engram = replace(engram, workspace=memories.find(tx, scope, engram.supersedes).engram.workspace)
    return notes.admitted(engram, scope, engine.settings)


def _checked_batch(engine: Engine, scope: Scope, given: Iterable[Note | Mapping[str, Any]]) -> list[Engram]:
    author(scope)
    now, engrams = engine.now(), []
    for position, item in enumerate(validation.items("memories", given, MAX_BATCH)):
        try:
            engrams.append(_admitted(engine, scope, notes.to_note(item), now))
        except InvalidInput as error:
            raise type(error)(f"memories[{position}]: {error}") from error
    return engrams
