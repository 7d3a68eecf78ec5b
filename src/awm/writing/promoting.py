"""A private memory gives way to a shared one: to its own copy, or to one that the workspace has."""

import uuid
from dataclasses import replace
from datetime import datetime

from awm import checks
from awm.engine import Engine
from awm.errors import Conflict, InvalidInput
from awm.records import SHORT_ID_CHARS, Engram
from awm.store import activity, memories, pins, pools, stages
from awm.store.database import Transaction
from awm.store.pools import Change, Scope
from awm.store.rows import Row
from awm.writing import embedding, placing, retiring


def promote(engine: Engine, scope: Scope, id: str, workspace: str | None) -> Engram:
    """The workspace gets a copy, because a chain of versions lives in one pool and the earlier ones stay private."""
    if (workspace := scope.workspace if workspace is None else checks.name("workspace", workspace)) is None:
        raise InvalidInput("workspace is required. Name the one to share it in, or set AWM_WORKSPACE.")
    scope.require_workspace(workspace)
    with engine.database.read() as tx:
        seen = _promotable(tx, scope, id).engram
    embedded = embedding.embed_now(engine, seen)
    own_pool, shared_pool = placing.pool_of(seen), pools.pool_name(seen.agent, workspace)
    with engine.database.write() as tx:
        changes = {name: pools.change_named(tx, name) for name in sorted((own_pool, shared_pool))}
        private, now = _promotable(tx, scope, seen.id), engine.now()
        [shared] = memories.insert(changes[shared_pool], [_copy(private.engram, workspace, now)])
        if (shared.engram.concept, shared.engram.content) == (seen.concept, seen.content):
            embedding.attach(changes[shared_pool], shared, embedded)
        # Retired from its start, it does not stand beside the copy in a recall of the past.
        reason = f"Shared in the workspace {workspace} as {shared.engram.id[:SHORT_ID_CHARS]}."
        _retire(changes[own_pool], private, private.engram.created_at, reason)
        activity.note(tx, seen.agent, "write", now, [shared.engram.id])
    return shared.engram


def give_way(change: Change, private: Row, shared: Engram, reason: str | None, now: datetime) -> None:
    """A chain of versions lives in one pool, so only the reason names the successor. The workspace learns nothing."""
    placing.require_current(private.engram)
    placing.require_own(private.engram, shared)
    if shared.retired_at:
        raise Conflict(f"{shared.id} is itself {shared.status}, so it cannot supersede {private.engram.id}.")
    _require_unmarked(change.tx, private)
    came_first = shared.created_at < private.engram.created_at and shared.recorded_at < private.engram.recorded_at
    since = now if came_first else shared.created_at
    retiring.end_earlier_versions(change, private, since)
    successor = f"Superseded by {shared.id[:SHORT_ID_CHARS]} in the workspace {shared.workspace}"
    reason = f"{successor}: {reason}"[: checks.MAX_REASON_CHARS] if reason else f"{successor}."
    _retire(change, private, max(since, private.engram.created_at), reason)


def _retire(change: Change, private: Row, since: datetime, reason: str) -> None:
    retired = private.changed(retired_at=since, retired_reason=reason)
    memories.save(change, retired)
    retiring.let_go(change, retired)


def _promotable(tx: Transaction, scope: Scope, id: str) -> Row:
    row = memories.find(tx, scope, id)
    engram = row.engram
    if engram.workspace:
        raise Conflict(f"{engram.id} is already shared, in the workspace {engram.workspace}.")
    placing.require_current(engram)
    placing.require_own(engram)
    if engram.task_status:
        raise Conflict(f"{engram.id} is a task. Add it to the workspace as a new task, and finish this one.")
    _require_unmarked(tx, row)
    return row


def _require_unmarked(tx: Transaction, row: Row) -> None:
    if pins.is_marked(tx, row):
        raise Conflict(
            f"{row.engram.id} is pinned or guarded. Remove that first, and set it again on the shared memory."
        )


def _copy(private: Engram, workspace: str, now: datetime) -> Engram:
    """Without what points into the private pool."""
    shared = replace(
        private,
        id=str(uuid.uuid4()),
        workspace=workspace,
        recorded_at=now,
        last_accessed=now,
        stage="active",
        supersedes=None,
        references=(),
        episode_id=None,
        sequence=None,
    )
    return replace(shared, ttl_ms=stages.ttl_ms(shared))
