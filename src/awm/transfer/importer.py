"""Gives each incoming memory its id in this store, the same one at every import.

Writes one pool's share of a source, or one step's part of that.

A source's pins and guards. They are reported to whoever imports, and set only if that person takes them.

Cuts one pool's share of a source into units, after any of which the store is whole: no link leads nowhere.

Reads and checks sources, and then stores them in short steps. Repeated after an interruption, it adds the rest.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from awm import validation
from awm.engine import Engine
from awm.errors import Conflict, Forbidden, InvalidInput, StoreError
from awm.records import Checkpoint, Engram, Imported, ImportedPin, Revision, Turn
from awm.store import entries, memories, pins, pools, sleep, snapshots, tasks, tombstones, transfer, turns
from awm.store.database import Database, Transaction, in_steps
from awm.store.pools import Change, Scope
from awm.store.rows import Row, digest, from_millis
from awm.text.terms import wording
from awm.transfer import batch, chains, readers
from awm.transfer.batch import Cargo, Owners, PartRow, derived_id
from awm.transfer.forgotten import leave_out_forgotten
from awm.transfer.format import LINKS, PARTS
from awm.write import placement
from awm.write.placement import pool_of

Parts = Mapping[str, Sequence[batch.PartRow]]

_VERSIONS = ("supersedes", "superseded_by", "retracted_by")

FIRST_STEP = 200


def settle(tx: Transaction, scope: Scope, cargo: Cargo, dedupe: bool) -> None:
    """Afterwards the cargo's memories, their links and its `names` hold the store's ids."""
    copies = {id: derived_id(pool_of(engram), id) for id, engram in cargo.memories.items()}
    homes = transfer.pools_of(tx, [*copies, *copies.values()])
    # An id that another pool has stays there, and this pool gets a copy.
    ids = {
        id: copies[id] if copies[id] in homes or homes.get(id, pool_of(engram)) != pool_of(engram) else id
        for id, engram in cargo.memories.items()
    }
    twins = _twins(tx, [each for each in cargo.memories.values() if ids[each.id] not in homes], ids) if dedupe else {}
    ids |= twins
    cargo.duplicates += len(twins)
    cargo.names = {name: ids[id] for name, id in cargo.names.items()}
    cargo.places = {ids[id]: place for id, place in cargo.places.items()}
    kept = [_renamed(engram, ids[id], cargo.names) for id, engram in cargo.memories.items() if id not in twins]
    referred = [reference.id for engram in kept for reference in engram.references if reference.id]
    known = {*ids.values(), *memories.by_id(tx, scope, referred)}
    cargo.memories = {engram.id: _with_known_references(cargo, engram, known) for engram in kept}


def identities_resolved(names: Mapping[str, str], name: str) -> str:
    """What the source does not hold, the store may."""
    return names.get(name.lower(), name.lower())


def _renamed(engram: Engram, id: str, names: Mapping[str, str]) -> Engram:
    links: dict[str, Any] = {
        link: (name := getattr(engram, link)) and identities_resolved(names, name) for link in LINKS
    }
    references = tuple(replace(each, id=each.id and identities_resolved(names, each.id)) for each in engram.references)
    return replace(engram, id=id, references=references, **links)


def _with_known_references(cargo: Cargo, engram: Engram, known: set[str]) -> Engram:
    if all(each.id in known for each in engram.references if each.id):
        return engram
    cargo.remark(cargo.places[engram.id], "It refers to a memory that is missing. That id was removed.")
    kept = (each if each.id in known else replace(each, id=None) for each in engram.references)
    return replace(engram, references=tuple(each for each in kept if each.id or each.concept))


def _twins(tx: Transaction, new: list[Engram], ids: Mapping[str, str]) -> dict[str, str]:
    """For each current memory whose text its pool has already, the id of the memory that has it."""
    current: dict[int, str] = {}
    retired: dict[int, str] = {}
    for pool, _, _ in pools.in_scope(tx, Scope(None, tuple({pool_of(engram) for engram in new}))):
        for row in transfer.memories(tx, pool):
            (retired if row.engram.retired_at else current)[_wording(row.engram)] = row.engram.id
    twins = {}
    for engram in new:
        if engram.status != "current" or engram.retracted_by:
            continue
        key = _wording(engram)
        # A successor may well go back to an earlier value.
        if twin := current.get(key) or (None if engram.supersedes else retired.get(key)):
            twins[engram.id] = twin
        else:
            current[key] = ids[engram.id]
    return twins


def _wording(engram: Engram) -> int:
    return digest("\x00".join((pool_of(engram), *wording(engram.concept, engram.content))))


def land(change: Change, caller: Scope, cargo: Cargo, incoming: Sequence[Engram], parts: Parts) -> Counter[str]:
    """Counts the memories that were `added` and `updated`, and the new rows of each kind."""
    scope = Scope(None, (pools.name_of(change.tx, change.pool),))
    named = {id for engram in incoming for link in ("id", *LINKS) if (id := getattr(engram, link))}
    named |= {id for rows in parts.values() for row in rows for id in row.ends}
    stored = memories.by_id(change.tx, scope, list(named))
    wanted = chains.joined(change, cargo, incoming, stored)

    new = [engram for id, engram in wanted.items() if id not in stored]
    added = memories.insert(change, new)
    changed = {id: row._replace(engram=wanted[id]) for id, row in stored.items() if wanted[id] != row.engram}
    memories.save(change, *changed.values())
    rows = stored | changed | {row.engram.id: row for row in added}
    for row in added:
        if entries.is_synthesis(row.engram):
            sleep.cite(change, row.seq, list({each.id for each in row.engram.references if each.id}))

    reworded = _add_revisions(change, caller, cargo, parts.get("revision", ()), rows, stored)
    counts = _add_parts(change, parts, rows, stored)
    sections = {row.ends[0] for row in parts.get("section", ())}
    for id, row in changed.items():
        if row.engram.retired_at and not stored[id].engram.retired_at and id not in sections:
            transfer.untrack_section(change, row.seq)
        _follow(change, cargo, stored[id].engram, row, rows)
    updated = changed.keys() | reworded
    unchanged = sum(engram.id in stored and engram.id not in updated for engram in incoming)
    return counts + Counter(added=len(added), updated=len(updated), unchanged=unchanged)


def _add_parts(change: Change, parts: Parts, rows: Mapping[str, Row], stored: Mapping[str, Row]) -> Counter[str]:
    counts = Counter[str]()
    for kind, given in parts.items():
        if kind != "revision":
            # Where the store has the memory, it knows better whether the file still has that section.
            wanted = [each for each in given if kind != "section" or each.ends[0] not in stored]
            # A memory may have been forgotten since an earlier step stored it.
            wanted = [each for each in wanted if all(id in rows for id in each.ends)]
            values = [(*(rows[id].seq for id in each.ends), *each.values) for each in wanted]
            counts[kind] = transfer.add(change, PARTS[kind].table, values)
    return counts


def _add_revisions(
    change: Change,
    caller: Scope,
    cargo: Cargo,
    given: Sequence[batch.PartRow],
    rows: Mapping[str, Row],
    stored: Mapping[str, Row],
) -> set[str]:
    """A stored memory takes the incoming text if that has all of its revisions and more. Returns those that grew."""
    incoming = defaultdict(list)
    for _, (id,), (at, origin, tags, concept, content), _ in given:
        wording = {"origin": origin, "tags": tuple(json.loads(tags)), "concept": concept, "content": content}
        incoming[id].append(Revision(memory_id=id, recorded_at=from_millis(at), **wording))
    grown = set()
    for id, row in rows.items():
        theirs = cargo.memories.get(id, row.engram)
        differs = (theirs.concept, theirs.content) != (row.engram.concept, row.engram.content)
        known = memories.revisions(change.tx, row) if id in stored and (differs or id in incoming) else []
        new = [revision for revision in incoming.get(id, ()) if revision not in known]
        if new and id in stored and not _may_reword(change, caller, row, differs):
            cargo.remark(cargo.places.get(id), f"{id} is pinned, guarded or another agent's, so it keeps its text.")
            continue
        for revision in new:
            memories.add_revision(change, row, revision)
        if new and id in stored:
            grown.add(id)
        if id in grown and set(known) <= set(incoming[id]):
            memories.save_text(change, row.changed(concept=theirs.concept, content=theirs.content, tags=theirs.tags))
        elif differs and not known and not entries.is_synthesis(row.engram):
            cargo.remark(cargo.places[id], "The store has other text under this id, and keeps it.")
    return grown


def _may_reword(change: Change, caller: Scope, row: Row, differs: bool) -> bool:
    """Else a file could put its own words under another's name, or in a pinned note's place."""
    return caller.allows_agent(row.engram.agent) and not (differs and pins.is_marked(change.tx, row))


def _follow(change: Change, cargo: Cargo, was: Engram, row: Row, rows: Mapping[str, Row]) -> None:
    """Does what retiring or finishing it here would have done."""
    engram = row.engram
    if engram.retired_at and not was.retired_at:
        if successor := rows.get(engram.superseded_by or engram.retracted_by or ""):
            placement.hand_over(change, row, successor, "causal" if engram.superseded_by else "invalidation", cargo.now)
        else:
            placement.let_go(change, row)
    elif engram.task_status != was.task_status:
        tasks.release(change, engram.id)


def import_pins(tx: Transaction, scope: Scope, cargo: Cargo, given: Sequence[PartRow], take: bool) -> list[ImportedPin]:
    """Call it once the source's memories are stored."""
    ids = [identities_resolved(cargo.names, each.ends[0]) for each in given]
    rows, found = memories.by_id(tx, scope, ids), []
    for id, (place, _, (kind, pattern, marked_at), _) in zip(ids, given, strict=True):
        row, pattern = rows.get(id), "" if kind == "pin" else pattern.strip()
        if row is None or row.engram.retired_at or entries.is_synthesis(row.engram):
            cargo.remark(place, "Left out a pin or guard whose memory is missing, or no longer current.")
        elif kind != "pin" and not 0 < len(pattern) <= validation.MAX_TAG_CHARS:
            cargo.remark(place, "Left out a guard whose pattern is empty or too long.")
        elif not pins.has(tx, row, kind, pattern):
            if take:
                scope.require_changing(row.engram.workspace)
                change = pools.change(tx, row.pool)
                pins.add(change, row.seq, kind, pattern, from_millis(marked_at))
                sleep.wake(change, [row], cargo.now)
            concept, content = row.engram.concept, row.engram.content
            found.append(
                ImportedPin(memory_id=id, concept=concept, content=content, kind=kind, pattern=pattern, taken=take)
            )
    return found


class Unit(NamedTuple):
    """Memories with their places in the source, and other records with their kinds."""

    memories: list[tuple[int, Engram]]
    parts: list[tuple[str, PartRow]]


def units_of(incoming: Sequence[Engram], parts: Mapping[str, Sequence[PartRow]]) -> list[Unit]:
    """A fact's versions are stored together, where its newest stands, so that current memories keep their order.

    What a memory waits for or refers to comes no later than it. Edges and the like come last.
    """
    places = {engram.id: place for place, engram in enumerate(incoming)}
    needs: dict[str, list[str]] = defaultdict(list)
    for engram in incoming:
        for other in filter(places.__contains__, (getattr(engram, link) for link in _VERSIONS)):
            needs[engram.id].append(other)
            needs[other].append(engram.id)
        targets = (engram.blocked_by, *(reference.id for reference in engram.references))
        needs[engram.id] += [id for id in targets if id and id in places]
    own, rest = defaultdict(list), []
    for kind, rows in parts.items():
        for row in rows:
            if len(row.ends) == 1 and row.ends[0] in places:
                own[row.ends[0]].append((kind, row))
            else:
                rest.append(Unit([], [(kind, row)]))
    units, taken = [], set()
    waiting = {each.id for each in incoming if (each.superseded_by or each.retracted_by) in places}
    # Versions that run in a circle have no newest.
    for first in sorted(places, key=waiting.__contains__):
        if first not in taken:
            found = [first]
            taken.add(first)
            for id in found:
                found += (new := [other for other in dict.fromkeys(needs[id]) if other not in taken])
                taken.update(new)
            memories = [(places[id], incoming[places[id]]) for id in found]
            units.append(Unit(memories, [part for id in found for part in own[id]]))
    return [*units, *rest] or [Unit([], [])]


def joined(units: Sequence[Unit]) -> tuple[list[Engram], dict[str, list[PartRow]]]:
    parts = defaultdict(list)
    for kind, row in (part for unit in units for part in unit.parts):
        parts[kind].append(row)
    placed = sorted((each for unit in units for each in unit.memories), key=lambda each: each[0])
    return [engram for _, engram in placed], parts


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
    cargoes = [readers.read(name, owners, engine.now(), encoding) for name in names]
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
        named = {*transfer.pools_of(tx, list(filter(None, referred))).values(), *(scope.pools or ())}
    with snapshots.copy_of(engine.database, named.union(*map(_pools_of, cargoes))) as copy:
        return [_store(copy, scope, cargo, dedupe, dry_run, take_pins) for cargo in cargoes]


def _pools_of(cargo: Cargo) -> set[str]:
    named = {*map(pool_of, cargo.memories.values()), *cargo.sequences}
    named |= {pools.pool_name(agent) for agent, _ in (*cargo.checkpoints, *cargo.turns, *cargo.aliases)}
    return named | {row.pool for row in cargo.parts["source"] if row.pool}


def _require_authors(tx: Transaction, caller: Scope, cargo: Cargo) -> None:
    """A workspace's members go by the author's name."""
    theirs = [engram for engram in cargo.memories.values() if not caller.allows_agent(engram.agent)]
    homes = transfer.pools_of(tx, [id for each in theirs for id in (each.id, derived_id(pool_of(each), each.id))])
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
        settle(tx, scope, cargo, dedupe)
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
        transfer.raise_sequence(change, cargo.sequences.get(name, 0))
        engrams, rows = joined(units)
        if set(transfer.pools_of(tx, [engram.id for engram in engrams]).values()) - {name}:
            raise Conflict(f"Another import is storing memories of {cargo.source}. Import it again to finish.")
        if tombstones.ids(tx) - heeded:
            meanwhile = tombstones.load(tx, but=heeded)
            engrams = [engram for engram in engrams if not meanwhile.has_memory(engram)]
        counts.update(land(change, scope, cargo, engrams, rows))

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
            transfer.add_alias(tx, agent, alias)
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


def _parts_by_pool(tx: Transaction, scope: Scope, cargo: Cargo) -> dict[str, dict[str, list[PartRow]]]:
    resolved = [
        (kind, row._replace(ends=[identities_resolved(cargo.names, end) for end in row.ends]))
        for kind, rows in cargo.parts.items()
        for row in rows
    ]
    homes = transfer.pools_of(tx, list({id for _, row in resolved for id in row.ends} - cargo.memories.keys()))
    homes = {id: pool for id, pool in homes.items() if scope.pools is None or pool in scope.pools}
    homes |= {id: pool_of(engram) for id, engram in cargo.memories.items()}
    found: dict[str, dict[str, list[PartRow]]] = defaultdict(lambda: defaultdict(list))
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
        stored = tasks.latest(tx, agent, checkpoint.session_id or "", 1)
        if not stored or stored[0].saved_at < checkpoint.saved_at:
            related = tuple(cargo.names.get(id, id) for id in checkpoint.related_memory_ids)
            tasks.save(tx, agent, replace(checkpoint, related_memory_ids=related))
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
