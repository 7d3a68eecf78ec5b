"""Reads sources, and stores all of them or none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from awm.engine import Engine
from awm.errors import InvalidInput
from awm.records import Imported
from awm.store import checkpoints, moving, pools
from awm.store.database import Transaction
from awm.store.pools import Scope
from awm.transfer import identities, landing, sources
from awm.transfer.cargo import Cargo, Owners, Row
from awm.transfer.pins import import_pins
from awm.writing.placing import pool_of


class _Rehearsed(Exception):
    """Ends a dry run's transaction without a commit."""


def load(
    engine: Engine,
    scope: Scope,
    names: Sequence[str],
    owners: Owners,
    *,
    dedupe: bool = False,
    dry_run: bool = False,
    take_pins: bool = False,
) -> list[Imported]:
    """Stores the text and leaves the vectors to the backlog."""
    cargoes = [sources.read(name, owners, engine.now()) for name in names]
    return store(engine, scope, cargoes, dedupe=dedupe, dry_run=dry_run, take_pins=take_pins)


def store(
    engine: Engine, scope: Scope, cargoes: Sequence[Cargo], *, dedupe: bool, dry_run: bool, take_pins: bool
) -> list[Imported]:
    for cargo in cargoes:
        _require_in_scope(cargo, scope)
    done = []
    with suppress(_Rehearsed), engine.database.write() as tx:
        # An id must be free in every pool.
        tx.lock_all_pools()
        done = [_store(tx, scope, cargo, dedupe, dry_run, take_pins) for cargo in cargoes]
        if dry_run:
            raise _Rehearsed
    return done


def _require_in_scope(cargo: Cargo, scope: Scope) -> None:
    if scope.pools is None:
        return
    named = {*map(pool_of, cargo.memories.values()), *cargo.sequences}
    named |= {pools.pool_name(agent) for agent, _ in (*cargo.checkpoints, *cargo.aliases)}
    named |= {row.pool for row in cargo.parts["source"] if row.pool}
    # A key that ends in * allows pools that do not exist yet.
    inside = set(filter(scope.allows_pool, named)) if scope.key and scope.agent is None else set(scope.pools)
    if outside := named - inside:
        raise InvalidInput(
            f"{cargo.source} holds memories of {min(outside).replace(':', ' ', 1)}, which is outside this scope. "
            "Remap its agents, or import it through `memory.unscoped()`."
        )


def _store(tx: Transaction, scope: Scope, cargo: Cargo, dedupe: bool, dry_run: bool, take_pins: bool) -> Imported:
    agents = sorted({engram.agent for engram in cargo.memories.values() if not engram.workspace})
    identities.settle(tx, scope, cargo, dedupe)
    incoming = defaultdict(list)
    for engram in cargo.memories.values():
        incoming[pool_of(engram)].append(engram)
    marks = cargo.parts.pop("pin", [])
    parts = _parts_by_pool(tx, scope, cargo)
    counts = Counter[str]()
    for name in sorted({*incoming, *parts, *cargo.sequences}):
        scope.require_changing_pool(name)
        change = pools.change_named(tx, name)
        moving.raise_sequence(change, cargo.sequences.get(name, 0))
        counts += landing.land(change, scope, cargo, incoming[name], parts.get(name, {}))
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
        checkpoints=_add_checkpoints(tx, cargo),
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


def _add_checkpoints(tx: Transaction, cargo: Cargo) -> int:
    """A conversation keeps the later of two."""
    count = 0
    for agent, checkpoint in cargo.checkpoints:
        stored = checkpoints.latest(tx, agent, checkpoint.session_id or "", 1)
        if not stored or stored[0].saved_at < checkpoint.saved_at:
            related = tuple(cargo.names.get(id, id) for id in checkpoint.related_memory_ids)
            checkpoints.save(tx, agent, replace(checkpoint, related_memory_ids=related))
            count += 1
    return count
