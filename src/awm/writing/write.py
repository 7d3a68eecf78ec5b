"""Writing one memory, or many at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from awm import checks
from awm.engine import Engine
from awm.errors import InvalidInput
from awm.records import Engram, Note
from awm.store import pools
from awm.store.pools import Scope
from awm.writing import embedding, notes, placing

MAX_BATCH = 100_000


def write(engine: Engine, scope: Scope, note: Note) -> Engram:
    engram = notes.to_engram(note, author(scope), engine.now())
    embedded = embedding.embed_now(engine, engram)
    with engine.database.write() as tx:
        change = pools.change_named(tx, placing.pool_of(engram))
        [row] = placing.place(change, [engram])
        embedding.attach(change, row, embedded)
    return row.engram


def write_many(engine: Engine, scope: Scope, given: Iterable[Note | Mapping[str, Any]]) -> list[Engram]:
    """Stores all of the notes as they are, or none."""
    engrams = _checked_batch(engine, author(scope), given)
    by_pool = defaultdict(list)
    for engram in engrams:
        by_pool[placing.pool_of(engram)].append(engram)
    with engine.database.write() as tx:
        stored = {
            row.engram.id: row.engram
            for name in sorted(by_pool)
            for row in placing.place(pools.change_named(tx, name), by_pool[name])
        }
    return [stored[engram.id] for engram in engrams]


def author(scope: Scope) -> str:
    if scope.agent is None:
        raise InvalidInput("Name the agent that this is for.")
    return scope.agent


def _checked_batch(engine: Engine, agent: str, given: Iterable[Note | Mapping[str, Any]]) -> list[Engram]:
    now, engrams = engine.now(), []
    for position, item in enumerate(checks.items("memories", given, MAX_BATCH)):
        try:
            engrams.append(notes.to_engram(notes.to_note(item), agent, now))
        except InvalidInput as error:
            raise type(error)(f"memories[{position}]: {error}") from error
    return engrams
