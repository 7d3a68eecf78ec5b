"""The keys of a server, and their trail."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from awm.records import Key, KeyUse
from awm.store.database import Transaction
from awm.store.rows import from_millis, to_json, to_millis

TABLES = ("api_keys", "key_uses")

_COLUMNS = "id, name, agents, workspaces, read_only, rate_limit, created_at, revoked_at, read_only_workspaces"


def insert(tx: Transaction, key: Key, digest: str) -> bool:
    """False if the name is taken."""
    values = [key.id, key.name, to_json(key.agents), to_json(key.workspaces), key.read_only, key.rate_limit]
    statement = (
        f"insert into api_keys ({_COLUMNS}, digest) values (?, ?, ?, ?, ?, ?, ?, null, ?, ?) on conflict do nothing"
    )
    return tx.run(statement, [*values, to_millis(key.created_at), to_json(key.read_only_workspaces), digest]) == 1


def revoke(tx: Transaction, id: str, now: datetime) -> None:
    tx.run("update api_keys set revoked_at = ? where id = ? and revoked_at is null", [to_millis(now), id])


def listed(tx: Transaction) -> list[Key]:
    return list(map(_key, tx.all(f"select {_COLUMNS} from api_keys order by created_at, name")))


def any_made(tx: Transaction) -> bool:
    return bool(tx.all("select 1 from api_keys limit 1"))


def named(tx: Transaction, id_or_name: str) -> list[Key]:
    """The live one first, and then the newest."""
    order = "order by revoked_at is not null, created_at desc"
    rows = tx.all(f"select {_COLUMNS} from api_keys where id = ? or name = ? {order}", [id_or_name] * 2)
    return list(map(_key, rows))


def with_digest(tx: Transaction, id: str) -> tuple[Key, str] | None:
    rows = tx.all(f"select {_COLUMNS}, digest from api_keys where id = ?", [id])
    return (_key(rows[0][:-1]), rows[0][-1]) if rows else None


def add_uses(tx: Transaction, uses: Sequence[KeyUse], drop_before: datetime) -> None:
    tx.run_many(
        "insert into key_uses (key_id, at, action, status) values (?, ?, ?, ?)",
        [(use.key_id, to_millis(use.at), use.action, use.status) for use in uses],
    )
    tx.run("delete from key_uses where at < ?", [to_millis(drop_before)])


def uses(tx: Transaction, key_id: str | None, limit: int) -> list[KeyUse]:
    which, values = ("", []) if key_id is None else ("where key_id = ?", [key_id])
    rows = tx.all(
        f"select key_id, at, action, status from key_uses {which} order by key desc limit ?", [*values, limit]
    )
    return [KeyUse(key_id=id, at=from_millis(at), action=action, status=status) for id, at, action, status in rows]


def _key(row: tuple[Any, ...]) -> Key:
    id, name, agents, workspaces, read_only, rate_limit, created_at, revoked_at, read_only_workspaces = row
    return Key(
        id=id,
        name=name,
        agents=tuple(json.loads(agents)),
        workspaces=tuple(json.loads(workspaces)),
        read_only_workspaces=tuple(json.loads(read_only_workspaces)),
        read_only=bool(read_only),
        rate_limit=rate_limit,
        created_at=from_millis(created_at),
        revoked_at=None if revoked_at is None else from_millis(revoked_at),
    )
