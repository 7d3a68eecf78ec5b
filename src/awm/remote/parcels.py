"""An import on its way: read from its file on the client, and checked once more on the server."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from awm import checks
from awm.records import ImportKind, ImportRemark
from awm.remote import codec
from awm.transfer import exporting
from awm.transfer.cargo import Cargo, Owners
from awm.transfer.format import PARTS, Record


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
        records=tuple((place, json.loads(exporting.as_json(record))) for place, record in _records(cargo)),
        names=tuple((name, id) for name, id in cargo.names.items() if name != id),
        remarks=tuple(cargo.remarks),
        duplicates=cargo.duplicates,
    )


def unpacked(parcel: Parcel, now: datetime) -> Cargo:
    cargo = Cargo(parcel.source, Owners(), now)
    cargo.kind, cargo.remarks = parcel.kind, list(parcel.remarks)
    cargo.duplicates = checks.integer("duplicates", parcel.duplicates, 0)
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
