"""Whole stores, table by table. The databases are asked for their tables, so a new one is never left out."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

from awm.store import migrations
from awm.store.database import Transaction, marks, quoted, scalar
from awm.store.sqlite import expected_tables

_LOGS = ("activity", "primings", "key_uses")
# What a store has after it was only served or asked.
_TRACES = (*_LOGS, "models", "pool_aliases", "hive", "redactions")


def damage(tx: Transaction, format: int | None = None) -> list[str]:
    """What the database's own checks find, and what it lacks of our schema."""
    found, lacking = tx.tables(), []
    for table, columns in expected_tables(format).items():
        if table not in found:
            lacking.append(f"the table {table} is missing")
        else:
            lacking += [f"the column {table}.{name} is missing" for name in columns if name not in found[table]]
    return tx.damage() + lacking


def replace_all(source: Transaction, target: Transaction, *, but: Collection[str] = ()) -> None:
    """Gives `target` the rows of `source` in place of its own, `but` for those tables.

    A target of an older format gets the tables and columns that it has.
    """
    source_types, target_types = source.tables(), target.tables()
    for table, columns in _contents(migrations.format_of(target)).items():
        if table in but or table not in source_types:
            continue
        conversions = {
            place: convert
            for place, name in enumerate(columns)
            if (convert := _conversion(source, target, {source_types[table][name], target_types[table][name]}))
        }
        names = ", ".join(map(quoted, columns))
        target.run(f"delete from {quoted(table)}")
        for page in source.pages(f"select {names} from {quoted(table)}"):
            rows = [list(row) for row in page]
            for place, convert in conversions.items():
                for row in rows:
                    row[place] = None if row[place] is None else convert(row[place])
            target.run_many(f"insert into {quoted(table)} ({names}) values ({marks(columns)})", rows)
    target.skip_used_keys()
    migrations.start_generation(target)


def compared(source: Transaction, target: Transaction) -> Iterator[tuple[str, int, bool]]:
    """Each table, how many rows the source has in it, and whether the target has the very same."""
    for table, columns in _contents(migrations.format_of(source)).items():
        digest = _digest(source, table, columns)
        yield table, digest[0], digest == _digest(target, table, columns)


def is_empty(tx: Transaction) -> bool:
    tables = set(tx.tables()) - {*_TRACES, "migrations"}
    return not any(tx.all(f"select 1 from {quoted(table)} limit 1") for table in tables)


def fingerprint(tx: Transaction) -> list[object]:
    """It changes with what a store holds, and not with a recall or with a sleep that found nothing to do."""
    tables = [table for table in _contents() if table not in _LOGS]
    return [
        tx.all("select pool, max(version) from entries group by pool order by pool"),
        sorted(tx.all("select alias, agent from pool_aliases")),
        scalar(tx, "select max(saved_at) from checkpoints"),
        scalar(tx, "select max(marked_at) from pins"),
        scalar(tx, "select max(dismissed_at) from conflicts"),
        scalar(tx, "select max(revoked_at) from api_keys"),
        [scalar(tx, f"select count(*) from {quoted(table)}") for table in tables],
    ]


def _contents(format: int | None = None) -> dict[str, list[str]]:
    """The ledger describes a database and not what it holds, so each keeps its own."""
    return {table: list(columns) for table, columns in expected_tables(format).items() if table != "migrations"}


def _conversion(source: Transaction, target: Transaction, types: set[str]) -> Callable[[Any], object] | None:
    if "halfvec" in types:
        return partial(_repacked, source, target)
    return bool if "bool" in types else None


def _repacked(source: Transaction, target: Transaction, stored: Any) -> object:
    return target.pack(source.unpack([stored])[0].astype(np.float32))


def _digest(tx: Transaction, table: str, columns: list[str]) -> tuple[int, int]:
    """The number of rows and the sum of their hashes, which depends neither on their order nor on the database."""
    types = tx.tables()[table]
    # Only SQLite's declared type is the same for a vector and for other bytes.
    kinds = ["halfvec" if (table, name) == ("vectors", "vector") else types[name] for name in columns]
    count = total = 0
    for page in tx.pages(f"select {', '.join(map(quoted, columns))} from {quoted(table)}"):
        for row in page:
            plain = [_plain(tx, kind, value) for kind, value in zip(kinds, row, strict=True)]
            total += int.from_bytes(blake2b(repr(plain).encode(), digest_size=16).digest())
        count += len(page)
    return count, total


def _plain(tx: Transaction, kind: str, value: Any) -> object:
    if value is None:
        return None
    if kind == "halfvec":
        return tx.unpack([value]).astype("<f2").tobytes().hex()
    if isinstance(value, float):
        # PostgreSQL keeps a `real` in single precision, and SQLite drops the sign of a zero.
        return (float(np.float32(value)) if kind in ("real", "float4") else value) + 0.0
    return int(value) if isinstance(value, bool) else value
