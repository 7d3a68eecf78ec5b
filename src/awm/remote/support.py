"""What a call says about its caller. A server has none of the caller's folders or settings to look at.

An import on its way: read from its file on the client, and checked once more on the server.

What a server does for a remote memory besides the public verbs.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from awm import validation
from awm.anchors import MAX_ANCHORS
from awm.api import Group
from awm.api.transfer import Transfer
from awm.errors import NotFound
from awm.records import Anchor, Imported, ImportKind, ImportRemark, Key
from awm.remote import codec
from awm.store import memories, pools
from awm.store.pools import Workplace
from awm.transfer import exporter, importer
from awm.transfer.batch import Cargo, Owners
from awm.transfer.format import PARTS, Record
from awm.write import notes

# At four bytes each, it still fits a row of a PostgreSQL index.
_MAX_ALIAS_CHARS = 600


@dataclass(frozen=True, kw_only=True)
class Visit:
    agent: str | None = None
    workspace: str | None = None
    read_only: bool = False
    capture: bool = True
    personal: str | None = None
    workplace: Workplace | None = None


@dataclass(frozen=True, kw_only=True)
class Parcel:
    """`records` are those of an export, each after its place in the source. The rest is `Cargo`'s."""

    source: str
    kind: ImportKind
    records: tuple[tuple[str, Mapping[str, Any]], ...]
    names: tuple[tuple[str, str], ...]
    remarks: tuple[ImportRemark, ...]
    duplicates: int


def packed(cargo: Cargo) -> Parcel:
    return Parcel(
        source=cargo.source,
        kind=cargo.kind,
        records=tuple((place, json.loads(exporter.as_json(record))) for place, record in _records(cargo)),
        names=tuple((name, id) for name, id in cargo.names.items() if name != id),
        remarks=tuple(cargo.remarks),
        duplicates=cargo.duplicates,
    )


def unpacked(parcel: Parcel, now: datetime) -> Cargo:
    cargo = Cargo(parcel.source, Owners(), now)
    cargo.kind, cargo.remarks = parcel.kind, list(parcel.remarks)
    cargo.duplicates = validation.integer("duplicates", parcel.duplicates, 0)
    for place, record in parcel.records:
        cargo.add(place, dict(record))
    cargo.names |= {name: id for name, id in parcel.names if id in cargo.memories}
    return cargo


def _records(cargo: Cargo) -> Iterator[tuple[str, Record]]:
    for id, engram in cargo.memories.items():
        # An import's default origin is not a record's.
        yield (
            cargo.places[id],
            {"type": "memory", "origin": engram.origin} | codec.encode("memory", engram, sparse=True),
        )
    for kind, rows in cargo.parts.items():
        part = PARTS[kind]
        for row in rows:
            columns = zip(part.columns.items(), row.values, strict=True)
            values = {name: column.write(value) for (name, column), value in columns if value is not None}
            yield row.place, {"type": kind, "pool": row.pool, **dict(zip(part.ends, row.ends, strict=True)), **values}
    for pool, last in cargo.sequences.items():
        yield "a pool", {"type": "pool", "pool": pool, "last_sequence": last}
    for agent, checkpoint in cargo.checkpoints:
        yield "a checkpoint", {"type": "checkpoint", "agent": agent} | asdict(checkpoint)
    for agent, turn in cargo.turns:
        yield "a turn", {"type": "turn", "agent": agent} | asdict(turn)
    for agent, alias in cargo.aliases:
        yield "an alias", {"type": "alias", "agent": agent, "alias": alias}


@dataclass(frozen=True, kw_only=True)
class Greeting:
    """`agent` is the one that the project was tied to, or the only one that the key is for."""

    key: Key | None = None
    agent: str | None = None


class Desk(Group):
    def greet(self, alias: str | None = None) -> Greeting:
        """`alias` is what identifies the caller's project."""
        scope, tied = self._scope, None
        if alias is not None:
            with self._engine.database.read() as tx:
                tied = pools.aliased(tx, [validation.text("alias", alias)]).get(alias)
        return Greeting(key=scope.key, agent=tied if tied and scope.allows_agent(tied) else scope.agent)

    def anchor(self, found: Mapping[str, Sequence[Anchor]]) -> dict[str, tuple[Anchor, ...]]:
        """Adds what the caller found in its checkout to memories that it has just written, by their ids."""
        held = {}
        with self._engine.database.write() as tx:
            keys = {memories.find(tx, self._scope, validation.name("id", id)).pool for id in found}
            changes = {pool: pools.change(tx, pool) for pool in pools.in_locking_order(tx, list(keys))}
            for id, anchors in found.items():
                row = memories.find(tx, self._scope, id)
                self._scope.require_changing(row.engram.workspace)
                given = validation.items("anchors", anchors, MAX_ANCHORS)
                added = [notes.clean_anchor(anchor, validation.MAX_CONCEPT_CHARS) for anchor in given]
                held[id] = tuple({(each.path, each.symbol): each for each in (*row.engram.anchors, *added)}.values())
                memories.save(changes[row.pool], row.changed(anchors=held[id]))
        return held

    def receive(
        self, parcels: Sequence[Parcel], dedupe: bool, dry_run: bool, take_pins: bool = False
    ) -> list[Imported]:
        """Imports what the caller has read."""
        cargoes = [unpacked(parcel, self._engine.now()) for parcel in parcels]
        done = importer.store(self._engine, self._scope, cargoes, dedupe=dedupe, dry_run=dry_run, take_pins=take_pins)
        Transfer(self._engine, self._scope)._after_import(dry_run, None)
        return done

    def tie(self, agent: str, alias: str) -> None:
        """Every clone of that project follows, whoever's it is."""
        self._scope.require_administrator()
        with self._engine.database.write() as tx:
            if pools.state(tx, pools.pool_name(validation.name("agent", agent))) is None:
                raise NotFound(f"There is no pool named {agent}. See `awm pools`.")
            pools.set_aliases(tx, [validation.text("alias", alias, _MAX_ALIAS_CHARS)], agent)
