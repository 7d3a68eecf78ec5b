"""Workers come, show that they live, and go."""

import secrets
import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta

from awm import validation
from awm.engine import Engine
from awm.errors import Conflict, Forbidden
from awm.hive import assignments, channels
from awm.hive import validation as hive_validation
from awm.hive.transaction import ALIVE_WITHIN, Visit, changing, digest, reading
from awm.records import CheckIn, HiveWorker, RemovedWorker, WorkerRole, WorkerStatus
from awm.store import hive
from awm.store.hive import ASSIGNMENTS, LOCKS, MAIL, WORKERS, Condition, before, equal
from awm.store.pools import EVERYONE, Scope

PULSE_EVERY = timedelta(seconds=10)
STALE_SECONDS = 120
MAX_SECONDS = 10**9


def profile(
    role: WorkerRole | None, capabilities: Sequence[str] | None, pid: int | None, metadata: Mapping[str, object] | None
) -> dict[str, object]:
    """What a worker says of itself. What it leaves out stays as it was."""
    stated = {
        "role": hive_validation.optional_choice("role", role, WorkerRole),
        "capabilities": None if capabilities is None else hive_validation.capabilities(capabilities),
        "pid": None if pid is None else validation.integer("pid", pid, 0),
        "metadata": None if metadata is None else hive_validation.json_text("metadata", metadata),
    }
    return {name: value for name, value in stated.items() if value is not None}


def check_in(
    visit: Visit, name: str, token: str | None, workspace: str | None, stated: dict[str, object], url: str | None
) -> CheckIn:
    name = hive_validation.name("name", name)
    visit.scope.require_agent(name)
    known = WORKERS.first(visit.tx, EVERYONE, *equal(name=name))
    workspace = _workspace(visit, workspace, known.workspace if known else None)
    resumed = token if known and visit.holds(known, token) else None
    token = resumed or f"awms_{secrets.token_hex(24)}"
    columns = {"workspace": workspace, "token_digest": digest(token), "last_seen": visit.now} | stated
    if known is None:
        id = WORKERS.insert(visit.tx, id=str(uuid.uuid4()), name=name, **_blank(visit) | columns)
    else:
        if not resumed:
            _require_silence(visit, known)
        moved = _move(visit, known) if workspace != known.workspace else {}
        WORKERS.update(visit.tx, id := known.id, **moved | columns)
    if url is not None:
        channels.connect(visit, visit.worker(id), url)
    worker = visit.worker(id)
    arrival = CheckIn(
        worker=worker, token=token, action="heartbeat" if resumed else "reconnected" if known else "registered"
    )
    if not resumed:
        visit.log(arrival.action, f"{name} checked in as {worker.role}", worker)
    return arrival


def pulse(engine: Engine, scope: Scope, worker_id: str, token: str | None) -> bool:
    with reading(engine, scope) as visit:
        _, pulsed_at = hive.session(visit.tx, visit.verified(worker_id, token).id)
        if engine.writable and timedelta() <= visit.now - pulsed_at < PULSE_EVERY:
            return False
    with changing(engine, scope) as visit:
        WORKERS.update(visit.tx, visit.acting(worker_id, token).id, pulsed_at=visit.now)
    return True


def check_out(visit: Visit, worker: HiveWorker) -> None:
    """Its assignment goes back to the queue, and that counts as no failure."""
    if worker.assignment_id:
        assignments.give_back(visit, visit.assignment(worker.assignment_id), f"{worker.name} checked out")
    _bury(visit, worker, "checkout", "checked out")


def remove(visit: Visit, worker_id: str) -> RemovedWorker:
    worker = visit.worker(worker_id)
    if worker.status == "dead":
        return RemovedWorker(worker=worker, released_locks=0)
    if worker.assignment_id:
        assignments.fail_attempt(
            visit, visit.assignment(worker.assignment_id), worker, "Its worker was removed.", retry=False
        )
    return RemovedWorker(worker=worker, released_locks=_bury(visit, worker, "agent_killed", "was removed"))


def shut_down(visit: Visit) -> int:
    visit.scope.require_administrator()
    workers = visit.workers(hive.LIVE)
    for worker in workers:
        check_out(visit, worker)
    visit.log("shutdown", f"Workers checked out: {len(workers)}")
    return len(workers)


def listed(
    visit: Visit, workspace: str | None, name: str | None, status: WorkerStatus | None, capability: str | None
) -> list[HiveWorker]:
    status = hive_validation.optional_choice("status", status, WorkerStatus)
    capability = hive_validation.optional_name("capability", capability)
    conditions = hive_validation.within(visit.scope, workspace) + equal(
        name=hive_validation.optional_name("name", name)
    )
    found = visit.workers(hive.DEAD if status == "dead" else hive.LIVE, *conditions)
    return [each for each in found if status in (None, each.status) and capability in (None, *each.capabilities)]


def stale(visit: Visit, seconds: int, *conditions: Condition) -> list[HiveWorker]:
    silence = timedelta(seconds=validation.integer("seconds", seconds, 0, MAX_SECONDS))
    return visit.workers(hive.LIVE, before("last_seen", visit.now - silence), *conditions)


def clean_stale(visit: Visit, seconds: int) -> list[HiveWorker]:
    workers = stale(visit, seconds)
    for worker in workers:
        silence = f"was silent for {worker.silent_seconds} s"
        if worker.assignment_id:
            held = visit.assignment(worker.assignment_id)
            assignments.fail_attempt(visit, held, worker, f"{worker.name} {silence}.", retry=True, mode="agent_stale")
        _bury(visit, worker, "stale_cleanup", silence)
    return workers


def erase(visit: Visit, worker: HiveWorker) -> None:
    _drop_what_waits(visit, worker)
    WORKERS.delete(visit.tx, EVERYONE, *equal(id=worker.id))


def _workspace(visit: Visit, named: str | None, last: str | None) -> str | None:
    stays = named is None and visit.own_workspace is None and last and visit.scope.allows_workspace(last)
    return last if stays else visit.workspace(named)


def _blank(visit: Visit) -> dict[str, object]:
    return {"role": "worker", "capabilities": (), "pid": None, "metadata": None, "started_at": visit.now}


def _require_silence(visit: Visit, known: HiveWorker) -> None:
    """A worker that crashed has lost its token. Once it has been silent for a while, its name is free again."""
    if known.status != "dead" and visit.now - known.last_seen < ALIVE_WITHIN:
        raise Forbidden(
            f"{known.name} is checked in already. Send its session token, or choose another name. If the token is "
            f"lost, run `awm hive remove`, or wait until the worker has been silent for {ALIVE_WITHIN.seconds} s."
        )


def _move(visit: Visit, known: HiveWorker) -> dict[str, object]:
    """Nothing of one workspace follows a worker into another."""
    if known.assignment_id or LOCKS.count(visit.tx, EVERYONE, *equal(worker_id=known.id)):
        raise Conflict(f"{known.name} still holds work or locks elsewhere. Check out before changing workspace.")
    _drop_what_waits(visit, known)
    if known.workspace is None and visit.scope.key is None:
        return {}
    return (
        _blank(visit) | channels.NONE | {"failures": 0, "circuit_open_until": None, "pushes": 0, "last_push_at": None}
    )


def _drop_what_waits(visit: Visit, worker: HiveWorker) -> None:
    MAIL.delete(visit.tx, EVERYONE, *equal(worker_id=worker.id))
    for reserved in ASSIGNMENTS.find(visit.tx, EVERYONE, *equal(worker_id=worker.id, status="pending")):
        hive.requeue(visit.tx, reserved.id)


def _bury(visit: Visit, worker: HiveWorker, kind: str, how: str) -> int:
    """Returns how many locks it freed."""
    WORKERS.update(visit.tx, worker.id, token_digest=None, pulsed_at=None, **channels.NONE)
    visit.log(kind, f"{worker.name} {how}", worker)
    return LOCKS.delete(visit.tx, EVERYONE, *equal(worker_id=worker.id))
