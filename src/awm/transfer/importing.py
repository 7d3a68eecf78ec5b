"""Reads and checks sources, and then stores them in short steps. Repeated after an interruption, it adds the rest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

from awm.engine import Engine
from awm.errors import Conflict, Forbidden, InvalidInput, StoreError
from awm.records import Checkpoint, Imported, Turn
from awm.store import checkpoints, moving, pools, scratch, tombstones, turns
from awm.store.database import Database, Transaction
from awm.store.pools import Scope
from awm.store.steps import in_steps
from awm.transfer import identities, landing, sources
from awm.transfer.cargo import Cargo, Owners, Row, derived_id
from awm.transfer.forgotten import leave_out_forgotten
from awm.transfer.pins import import_pins
from awm.transfer.units import Unit, joined, units_of
from awm.writing.placing import pool_of

FIRST_STEP = 200


def load(
    engine: Engine,
    scope: Scope,
    names: Sequence[str],
    owners: Owners,
    *,
    dedupe: bool = False,
    dry_run: bool = False,
    take_pins: bool = False,
    encoding: str | None = None,
) -> list[Imported]:
    """Stores the text and leaves the vectors to the backlog."""
    cargoes = [sources.read(name, owners, engine.now(), encoding) for name in names]
    return store(engine, scope, cargoes, dedupe=dedupe, dry_run=dry_run, take_pins=take_pins)


def store(
    engine: Engine, scope: Scope, cargoes: Sequence[Cargo], *, dedupe: bool, dry_run: bool, take_pins: bool
) -> list[Imported]:
    for cargo in cargoes:
        _require_in_scope(cargo, scope)
        for name in _pools_of(cargo):
            scope.require_changing_pool(name)
        with engine.database.read() as tx:
            _require_authors(tx, scope, cargo)
    if not dry_run:
        try:
            return [_store(engine.database, scope, cargo, dedupe, dry_run, take_pins) for cargo in cargoes]
        except StoreError as error:
            raise type(error)(f"{error} A part may have been imported: import it again to finish.") from error
    with engine.database.read() as tx:
        referred = [ref.id for each in cargoes for engram in each.memories.values() for ref in engram.references]
        named = {*moving.pools_of(tx, list(filter(None, referred))).values(), *(scope.pools or ())}
    with scratch.copy_of(engine.database, named.union(*map(_pools_of, cargoes))) as copy:
        return [_store(copy, scope, cargo, dedupe, dry_run, take_pins) for cargo in cargoes]


def _pools_of(cargo: Cargo) -> set[str]:
    named = {*map(pool_of, cargo.memories.values()), *cargo.sequences}
    named |= {pools.pool_name(agent) for agent, _ in (*cargo.checkpoints, *cargo.turns, *cargo.aliases)}
    return named | {row.pool for row in cargo.parts["source"] if row.pool}


def _require_authors(tx: Transaction, caller: Scope, cargo: Cargo) -> None:
    """A workspace's members go by the author's name."""
    theirs = [engram for engram in cargo.memories.values() if not caller.allows_agent(engram.agent)]
    homes = moving.pools_of(tx, [id for each in theirs for id in (each.id, derived_id(pool_of(each), each.id))])
    if others := {
        each.agent
        for each in theirs
        if pool_of(each) not in (homes.get(each.id), homes.get(derived_id(pool_of(each), each.id)))
    }:
        raise Forbidden(
            f"{cargo.source} adds memories by {min(others)}, and this key is not for that agent. "
            "Remap its agents to one of the key's, or ask the administrator to import it."
        )


def _require_in_scope(cargo: Cargo, scope: Scope) -> None:
    if scope.pools is None:
        return
    named = _pools_of(cargo)
    # A key that ends in * allows pools that do not exist yet.
    inside = set(filter(scope.allows_pool, named)) if scope.key and scope.agent is None else set(scope.pools)
    if outside := named - inside:
        raise InvalidInput(
            f"{cargo.source} holds memories of {min(outside).replace(':', ' ', 1)}, which is outside this scope. "
            "Remap its agents, or import it through `memory.unscoped()`."
        )


def _store(database: Database, scope: Scope, cargo: Cargo, dedupe: bool, dry_run: bool, take_pins: bool) -> Imported:
    agents = sorted({engram.agent for engram in cargo.memories.values() if not engram.workspace})
    with database.read() as tx:
        known = tombstones.load(tx)
        leave_out_forgotten(tx, scope, cargo, known)
        identities.settle(tx, scope, cargo, dedupe)
        marks = cargo.parts.pop("pin", [])
        parts = _parts_by_pool(tx, scope, cargo)
    incoming = defaultdict(list)
    for engram in cargo.memories.values():
        incoming[pool_of(engram)].append(engram)
    counts, heeded = Counter[str](), {each.id for each in known.each}

    def step(name: str, tx: Transaction, units: Sequence[Unit]) -> None:
        # An id must be free in every pool.
        tx.lock_all_pools()
        change = pools.change_named(tx, name)
        moving.raise_sequence(change, cargo.sequences.get(name, 0))
        engrams, rows = joined(units)
        if set(moving.pools_of(tx, [engram.id for engram in engrams]).values()) - {name}:
            raise Conflict(f"Another import is storing memories of {cargo.source}. Import it again to finish.")
        if tombstones.ids(tx) - heeded:
            meanwhile = tombstones.load(tx, but=heeded)
            engrams = [engram for engram in engrams if not meanwhile.has_memory(engram)]
        counts.update(landing.land(change, scope, cargo, engrams, rows))

    for name in sorted({*incoming, *parts, *cargo.sequences}):
        scope.require_changing_pool(name)
        in_steps(database, units_of(incoming[name], parts.get(name, {})), partial(step, name), FIRST_STEP)
    in_steps(database, cargo.checkpoints, lambda tx, some: counts.update(checkpoint=_add_checkpoints(tx, cargo, some)))
    in_steps(
        database,
        sorted(cargo.turns, key=itemgetter(0)),
        lambda tx, some: counts.update(turn=_add_turns(tx, scope, some)),
    )
    with database.write() as tx:
        # An alias would lead someone else's project into this key's pool.
        for agent, alias in () if scope.key else cargo.aliases:
            moving.add_alias(tx, agent, alias)
        pins = import_pins(tx, scope, cargo, marks, take_pins)
    return Imported(
        source=cargo.source,
        kind=cargo.kind,
        added=counts["added"],
        updated=counts["updated"],
        unchanged=counts["unchanged"],
        duplicates=cargo.duplicates,
        edges=counts["edge"],
        checkpoints=counts["checkpoint"],
        turns=counts["turn"],
        agents=tuple(agents),
        remarks=tuple(cargo.remarks),
        dry_run=dry_run,
        pins=tuple(pins),
    )


def _parts_by_pool(tx: Transaction, scope: Scope, cargo: Cargo) -> dict[str, dict[str, list[Row]]]:
    resolved = [
        (kind, row._replace(ends=[identities.resolved(cargo.names, end) for end in row.ends]))
        for kind, rows in cargo.parts.items()
        for row in rows
    ]
    homes = moving.pools_of(tx, list({id for _, row in resolved for id in row.ends} - cargo.memories.keys()))
    homes = {id: pool for id, pool in homes.items() if scope.pools is None or pool in scope.pools}
    homes |= {id: pool_of(engram) for id, engram in cargo.memories.items()}
    found: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for kind, row in resolved:
        pool, *others = {homes.get(id) for id in row.ends} or {row.pool}
        if pool is None or others:
            cargo.remark(row.place, f"Left out this {kind}: a memory that it names is missing, or in another pool.")
        elif len(set(row.ends)) < len(row.ends):
            cargo.remark(row.place, f"Left out this {kind}: it ties a memory to itself.")
        else:
            found[pool][kind].append(row)
    return found


def _add_checkpoints(tx: Transaction, cargo: Cargo, given: Sequence[tuple[str, Checkpoint]]) -> int:
    """A conversation keeps the later of two."""
    count = 0
    for agent, checkpoint in given:
        stored = checkpoints.latest(tx, agent, checkpoint.session_id or "", 1)
        if not stored or stored[0].saved_at < checkpoint.saved_at:
            related = tuple(cargo.names.get(id, id) for id in checkpoint.related_memory_ids)
            checkpoints.save(tx, agent, replace(checkpoint, related_memory_ids=related))
            count += 1
    return count


def _add_turns(tx: Transaction, scope: Scope, given: Sequence[tuple[str, Turn]]) -> int:
    """They become the caller's own, and are read for lasting words with the rest of the backlog."""
    count, forgotten, owner = 0, tombstones.load(tx), turns.owner_of(scope)
    for agent, turn in given:
        name = pools.pool_name(agent)
        change = pools.change_named(tx, name)
        if not (
            turns.by_prefix(tx, turns.Log(change.pool, owner), turn.id or "") or forgotten.has_turn(name, turn, turn.at)
        ):
            turns.insert(
                change, owner, forgotten.from_turn(name, turn, turn.at), None, (), turns.opening_of(turn.prompt)
            )
            count += 1
    return count
