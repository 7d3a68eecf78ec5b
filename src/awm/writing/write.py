"""Writing one memory, or many at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from datetime import datetime
from typing import Any

from awm import checks
from awm.cognition import salience
from awm.engine import Engine
from awm.errors import InvalidInput
from awm.records import Engram, Note, Written
from awm.store import activity, entries, memories, pools, stages
from awm.store.pools import Scope
from awm.writing import comparing, embedding, linking, merging, notes, placing, reinforcing
from awm.writing.comparing import Comparison, Overtaken
from awm.writing.embedding import Embedded

MAX_BATCH = 100_000

_ENGRAM_FIELDS = [field.name for field in fields(Engram)]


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
        by_pool[placing.pool_of(engram)].append(engram)
    with engine.database.write() as tx:
        stored = {
            row.engram.id: row.engram
            for name in sorted(by_pool)
            for row in placing.place(pools.change_named(tx, name), by_pool[name], seen=scope)
        }
        if stored:
            activity.note(tx, author(scope), "write", engrams[0].recorded_at, stored)
    return [stored[engram.id] for engram in engrams]


def author(scope: Scope) -> str:
    if scope.agent is None:
        raise InvalidInput("Name the agent that this is for.")
    return scope.agent


def _merge_or_store(engine: Engine, scope: Scope, note: Note, engram: Engram, embedded: Embedded | None) -> Written:
    comparison = comparing.compare_new(engine, engram, embedded)
    novelty = salience.novelty(comparison.nearest_cosine)
    if (restated := comparison.merges_into) and (merged := reinforcing.reinforce(engine, scope, restated, engram)):
        before, after = merged
        return _written(after, disposition="reinforced", novelty=novelty, previous_confidence=before.confidence)
    verdict = salience.weigh(engram, novelty, changes_a_fact=bool(engram.supersedes or comparison.contradicted))
    stored, outdated = _store(engine, scope, _gated(engram, verdict, note), embedded, comparison)
    return _written(stored, disposition=verdict.disposition, novelty=novelty, conflicts_with=tuple(outdated))


def _gated(engram: Engram, verdict: salience.Verdict, note: Note) -> Engram:
    low = verdict.disposition == "low-salience"
    engram = replace(
        engram,
        salience=verdict.salience,
        reason_codes=verdict.reasons,
        confidence=verdict.confidence if note.confidence is None else engram.confidence,
        stage="staging" if verdict.disposition == "staging" else "active",
        tags=tuple(dict.fromkeys([*engram.tags, *[notes.LOW_SALIENCE_TAG] * low])),
    )
    return replace(engram, ttl_ms=stages.ttl_ms(engram))


def _store(
    engine: Engine, scope: Scope, engram: Engram, embedded: Embedded | None, comparison: Comparison
) -> tuple[Engram, list[str]]:
    now = engram.recorded_at
    with engine.database.write() as tx:
        change = pools.change_named(tx, placing.pool_of(engram))
        if entries.is_claim(engram):
            unseen = memories.with_concept_since(change, engram.concept, comparison.pool_size)
            if any(merging.is_copy(row.engram, engram) for row in unseen):
                raise Overtaken
        previous = linking.previous_in_episode(change, engram)
        [row] = placing.place(change, [linking.in_episode(engram, previous)], seen=scope)
        embedding.attach(change, row, embedded)
        linking.link_in_time(change, row, previous)
        # What another writer has stored since the comparison was not part of it.
        complete = comparison.complete and row.seq == comparison.pool_size
        outdated = linking.record(change, row, replace(comparison, complete=complete), now)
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
    for position, item in enumerate(checks.items("memories", given, MAX_BATCH)):
        try:
            engrams.append(_admitted(engine, scope, notes.to_note(item), now))
        except InvalidInput as error:
            raise type(error)(f"memories[{position}]: {error}") from error
    return engrams
