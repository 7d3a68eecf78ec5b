"""`ledger.queue`: every change of a run's status. One worker at a time holds a run, whatever the process."""

from collections.abc import Sequence
from dataclasses import asdict

from mwa.errors import Conflict
from mwa.ledger.database import Database, to_json
from mwa.ledger.events import Events
from mwa.ledger.holders import Holders
from mwa.ledger.runs import Runs
from mwa.records import Limits, Outcome, Run

MAX_CRASHES = 3

# A conversation's turns are worked one at a time, in order.
_NEXT = """
select id from runs run where status != 'ended' and status = 'queued' and background
and (?1 is null or channel in (select value from json_each(?1)))
and not exists (
    select 1 from runs where channel = run.channel and conversation = run.conversation and status = 'running'
)
and (select count(*) from runs where status != 'ended' and status = 'running' and background) < ?2
order by number limit 1
"""


class Queue:
    def __init__(self, database: Database, runs: Runs, events: Events, holders: Holders) -> None:
        self._db, self._runs, self._events, self._holders = database, runs, events, holders
        self._abandoned: set[str] = set()

    def claim(self, id: str) -> Run | None:
        """Takes that run, unless it is not in the queue."""
        holder = self._holders.join()
        with self._db.write():
            taken = self._db.rows(
                "update runs set status = 'running', holder = ?, interruption = null, timed_until = ? "
                "where id = ? and status = 'queued' returning id",
                holder,
                self._db.now(),
                id,
            )
            return self._runs.get(id) if taken else None

    def claim_next(self, cap: int, channels: Sequence[str] | None = None) -> Run | None:
        """Takes the oldest submitted run, unless `cap` of them are being worked, by all processes together."""
        wanted = None if channels is None else to_json(list(channels))
        if not self._db.row(_NEXT, wanted, cap):
            return None
        with self._db.write():
            row = self._db.row(_NEXT, wanted, cap)
            return self.claim(row["id"]) if row else None

    def release(self, id: str, outcome: Outcome) -> Run:
        """Called by a run's worker when it has done what it can for now."""
        with self._db.write():
            interruption = self._runs.interruption(id)
            files = dict.fromkeys(str(path) for path in (*self._runs.get(id).files, *outcome.files))
            self._db.rows("update runs set files = ? where id = ?", to_json(list(files)), id)
            if outcome.reason == "waiting" and interruption == "stop":
                self.end(id, Outcome("stopped", "Stopped."))
            elif outcome.reason == "waiting" or (outcome.reason == "stopped" and interruption == "pause"):
                self._set_aside(id)
            else:
                self.end(id, outcome)
            return self._runs.get(id)

    def end(self, id: str, outcome: Outcome) -> None:
        """Its last event is `result`, or for an error `error`. An approval that it has not used lapses."""
        with self._db.write():
            self._db.rows(
                "update runs set status = 'ended', holder = null, interruption = null, reason = ?, summary = ?, "
                "ended_at = ?, reported = 0 where id = ?",
                outcome.reason,
                self._db.for_disk((id, "summary"), self._db.scrubbed(outcome.summary)),
                self._db.now(),
                id,
            )
            self._db.rows("delete from approvals where run = ? and status in ('pending', 'approved')", id)
            run = self._runs.get(id)
            self._events.add(
                id,
                "error" if run.reason == "error" else "result",
                **({"message": run.summary} if run.reason == "error" else {}),
                reason=run.reason,
                summary=run.summary,
                steps=run.usage.steps,
                dispatches=run.usage.dispatches,
                toolCalls=run.usage.tool_calls,
                tokens=run.usage.tokens,
                costUsd=round(run.usage.usd, 6),
                files=run.files,
            )

    def stop(self, id: str) -> Run:
        """A run that is being worked ends at its next step, and any other at once."""
        with self._db.write():
            run = self._runs.get(id)
            if run.status == "running":
                self._db.rows("update runs set interruption = 'stop' where id = ?", run.id)
            elif run.status != "ended":
                self.end(run.id, Outcome("stopped", "Stopped."))
            return self._runs.get(run.id)

    def pause(self, id: str) -> None:
        """Asks its worker to put it back in the queue."""
        with self._db.write():
            self._db.rows(
                "update runs set interruption = coalesce(interruption, 'pause') where id = ? and status = 'running'", id
            )

    def reopen(self, id: str, limits: Limits, *, background: bool) -> Run:
        """Queues a run that has not finished. One that had ended gets its limits afresh."""
        with self._db.write():
            run = self._runs.get(id)
            if run.status == "running":
                raise Conflict(f"Run {run.id} is being worked on. `mwa stop {run.id}` stops it.")
            if run.reason in ("done", "asked", "missed"):
                raise Conflict(f"Run {run.id} has finished, so there is nothing to resume. Start a new one.")
            if run.status == "ended":
                self._db.rows(
                    "update runs set status = 'queued', reason = null, summary = '', ended_at = null, crashes = 0, "
                    "usage_before = usage where id = ?",
                    run.id,
                )
            self._db.rows(
                "update runs set limits = ?, background = background or ? where id = ?",
                to_json(asdict(limits.over(run.limits))),
                background,
                run.id,
            )
            return self._runs.get(run.id)

    def hand_to_runners(self, id: str) -> None:
        with self._db.write():
            self._db.rows("update runs set background = 1 where id = ?", id)

    def wake(self, id: str) -> None:
        """Queues a waiting run that has nothing left to wait for."""
        with self._db.write():
            if self._runs.get(id).status == "waiting":
                self._set_aside(id)

    def abandon(self, id: str) -> None:
        """For a worker that could not release its run, as on a full disk. `recover` tries until it can."""
        self._abandoned.add(id)

    def recover(self) -> None:
        """Frees the runs of processes that have died. A submitted one goes back in the queue."""
        for id in list(self._abandoned):
            with self._db.write():
                if self._runs.get(id).status == "running":
                    self.end(id, Outcome("error", "The run's end could not be saved. The log says why."))
            self._abandoned.discard(id)
        held = self._db.rows("select distinct holder from runs where status != 'ended' and status = 'running'")
        for holder in (row["holder"] for row in held if not self._holders.is_alive(row["holder"])):
            with self._db.write():
                for row in self._db.rows(
                    "update runs set crashes = crashes + 1 where status != 'ended' and holder = ? "
                    "returning id, crashes, background, interruption",
                    holder,
                ):
                    if row["crashes"] >= MAX_CRASHES:
                        self.end(row["id"], Outcome("error", f"Its process died {MAX_CRASHES} times while working."))
                    elif row["interruption"] != "stop" and (row["background"] or self._has_pending(row["id"])):
                        self._set_aside(row["id"])
                    else:
                        self.end(row["id"], Outcome("stopped", "Its process ended before it did."))

    def _set_aside(self, id: str) -> None:
        status = "waiting" if self._has_pending(id) else "queued"
        self._db.rows("update runs set status = ?, holder = null, interruption = null where id = ?", status, id)

    def _has_pending(self, id: str) -> bool:
        return bool(self._db.row("select id from approvals where run = ? and status = 'pending'", id))
