"""Gives each incoming memory its id in this store, the same one at every import."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from awm.records import Engram
from awm.store import memories, moving, pools
from awm.store.database import Transaction
from awm.store.pools import Scope
from awm.store.rows import digest
from awm.text.copies import wording
from awm.transfer.cargo import Cargo, derived_id
from awm.transfer.format import LINKS
from awm.writing.placing import pool_of


def settle(tx: Transaction, scope: Scope, cargo: Cargo, dedupe: bool) -> None:
    """Afterwards the cargo's memories, their links and its `names` hold the store's ids."""
    copies = {id: derived_id(pool_of(engram), id) for id, engram in cargo.memories.items()}
    homes = moving.pools_of(tx, [*copies, *copies.values()])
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


def resolved(names: Mapping[str, str], name: str) -> str:
    """What the source does not hold, the store may."""
    return names.get(name.lower(), name.lower())


def _renamed(engram: Engram, id: str, names: Mapping[str, str]) -> Engram:
    links: dict[str, Any] = {link: (name := getattr(engram, link)) and resolved(names, name) for link in LINKS}
    references = tuple(replace(each, id=each.id and resolved(names, each.id)) for each in engram.references)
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
        for row in moving.memories(tx, pool):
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
