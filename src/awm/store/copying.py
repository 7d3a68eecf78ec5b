"""Whole stores, table by table. The databases are asked for their tables, so a new one is never left out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from awm.store import migrations
from awm.store.database import Transaction, marks, quoted, scalar
from awm.store.sqlite import expected_tables

_LOGS = ("activity", "primings")


def damage(tx: Transaction) -> list[str]:
    """What the database's own checks find, and what it lacks of our schema."""
    found, lacking = tx.tables(), []
    for table, columns in expected_tables().items():
        if table not in found:
            lacking.append(f"the table {table} is missing")
        else:
            lacking += [f"the column {table}.{name} is missing" for name in columns if name not in found[table]]
    return tx.damage() + lacking


def replace_all(source: Transaction, target: Transaction) -> None:
    """Gives `target` the rows of `source` in place of its own. Both are of the present format."""
    source_types, target_types = source.tables(), target.tables()
    for table, columns in _contents().items():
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


def fingerprint(tx: Transaction) -> list[object]:
    """It changes with what a store holds, and not with a recall or with a sleep that found nothing to do."""
    tables = [table for table in _contents() if table not in _LOGS]
    return [
        tx.all("select pool, max(version) from entries group by pool order by pool"),
        sorted(tx.all("select alias, agent from pool_aliases")),
        scalar(tx, "select max(saved_at) from checkpoints"),
        scalar(tx, "select max(marked_at) from pins"),
        scalar(tx, "select max(dismissed_at) from conflicts"),
        [scalar(tx, f"select count(*) from {quoted(table)}") for table in tables],
    ]


def _contents() -> dict[str, list[str]]:
    """The ledger describes a database and not what it holds, so each keeps its own."""
    return {table: list(columns) for table, columns in expected_tables().items() if table != "migrations"}


def _conversion(source: Transaction, target: Transaction, types: set[str]) -> Callable[[Any], object] | None:
    if "halfvec" in types:
        return partial(_repacked, source, target)
    return bool if "bool" in types else None


def _repacked(source: Transaction, target: Transaction, stored: Any) -> object:
    return target.pack(source.unpack([stored])[0].astype(np.float32))
