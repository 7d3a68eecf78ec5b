"""One checkpoint for each of an agent's conversations."""

import json
from dataclasses import asdict
from datetime import datetime

from awm.records import Checkpoint
from awm.store.database import Transaction
from awm.store.rows import from_millis, to_json, to_millis

_AUTOMATIC = '"automatic":true'


def save(tx: Transaction, agent: str, checkpoint: Checkpoint, owner: str = "") -> None:
    """An automatic one quotes a turn, so it has that turn's `owner`, and no other key reads it."""
    tx.run(
        "insert into checkpoints values (?, ?, ?, ?, ?) on conflict (agent, session_id) "
        "do update set saved_at = excluded.saved_at, state = excluded.state, owner = excluded.owner",
        [agent, checkpoint.session_id or "", to_millis(checkpoint.saved_at), _state(checkpoint), owner],
    )


def latest(tx: Transaction, agent: str, session_id: str | None, limit: int, owner: str = "") -> list[Checkpoint]:
    """That conversation's, or with none named, every conversation's, newest first."""
    which, values = ("", []) if session_id is None else ("and session_id = ?", [session_id])
    found = tx.all(
        f"select session_id, saved_at, state from checkpoints where agent = ? {which} "
        "and (owner = ? or strpos(state, ?) = 0) order by saved_at desc limit ?",
        [agent, *values, owner, _AUTOMATIC, limit],
    )
    return [_checkpoint(*each) for each in found]


def delete(tx: Transaction, agent: str, session_id: str | None) -> bool:
    return tx.run("delete from checkpoints where agent = ? and session_id = ?", [agent, session_id or ""]) > 0


def drop_automatic(tx: Transaction, agent: str, before: datetime, owner: str) -> None:
    old = "agent = ? and owner = ? and saved_at < ? and strpos(state, ?) > 0"
    tx.run(f"delete from checkpoints where {old}", [agent, owner, to_millis(before), _AUTOMATIC])


def _state(checkpoint: Checkpoint) -> str:
    fields = asdict(checkpoint)
    return to_json({name: value for name, value in fields.items() if name not in ("session_id", "saved_at")})


def _checkpoint(session_id: str, saved_at: int, state: str) -> Checkpoint:
    fields = json.loads(state)
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Checkpoint(**fields, session_id=session_id or None, saved_at=from_millis(saved_at))
