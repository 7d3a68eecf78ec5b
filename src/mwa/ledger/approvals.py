"""`ledger.approvals`: calls that wait for the owner. Nothing that a model can reach calls `decide`."""

import hmac
import json
import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from awm import redact, redact_data
from mwa.errors import Conflict, NotFound
from mwa.ledger.database import Database, Row, moment
from mwa.ledger.events import Events
from mwa.ledger.queue import Queue
from mwa.records import Approval

_SETTLED = {
    "approved": "has been approved already",
    "used": "has been approved already, and its action has run",
    "denied": "has been denied already",
    "expired": "has expired, and its action did not run. Ask for it again",
}
_MASKED = "Part of this looked secret or private and is left out. Only the program that works the run shows all of it."


class Approvals:
    def __init__(self, database: Database, events: Events, queue: Queue) -> None:
        self._db, self._events, self._queue = database, events, queue
        self._key = secrets.token_bytes(32)

    def request(
        self, run: str, call: str, tool: str, arguments: Mapping[str, Any], summary: str, ttl: timedelta
    ) -> Approval:
        """The approval for this call with exactly these arguments, as it stands now. The first time, it is pending."""
        self.expire()
        exact = json.dumps(dict(arguments), sort_keys=True, default=str)
        stored = json.dumps(redact_data(json.loads(exact)), sort_keys=True)
        if stored != exact:
            # What is approved is the very call, also where two differ only in what is left out.
            call = f"{call} {hmac.digest(self._key, exact.encode(), 'sha256').hex()}"
        summary = self._db.scrubbed(summary)
        masked = summary if redact(summary) == summary else f"{redact(summary)}\n{_MASKED}"
        with self._db.write():
            same = "select * from approvals where run = ? and call = ? and tool = ? and arguments = ?"
            if earlier := self._db.row(same, run, call, tool, stored):
                return self._approval(earlier)
            id, now = secrets.token_hex(4), self._db.now()
            row = self._db.insert(
                "approvals",
                id=id,
                run=run,
                call=call,
                tool=tool,
                arguments=self._db.for_disk((id, "arguments"), exact, stored),
                summary=self._db.for_disk((id, "summary"), summary, masked),
                status="pending",
                created_at=now,
                expires_at=now + ttl // timedelta(milliseconds=1),
            )
            self._events.add(run, "approval", id=row["id"], tool=tool, summary=summary, expiresAt=row["expires_at"])
        return self._approval(row)

    def use(self, id: str) -> bool:
        """True once for an approved call, which may then run."""
        with self._db.write():
            sql = "update approvals set status = 'used' where id = ? and status = 'approved' returning id"
            return bool(self._db.rows(sql, id))

    def get(self, id: str) -> Approval:
        self.expire()
        if row := self._db.row("select * from approvals where id = ?", id if id.isalnum() else ""):
            return self._approval(row)
        raise NotFound(f"There is no approval {id!r}, or its run has ended. `mwa approve` lists those that wait.")

    def pending(self, run: str | None = None) -> list[Approval]:
        """The oldest first."""
        self.expire()
        sql = "select * from approvals where status = 'pending' and (?1 is null or run = ?1) order by rowid"
        return [self._approval(row) for row in self._db.rows(sql, run)]

    def decide(self, id: str, *, approved: bool, by: str) -> Approval:
        """Its run goes back in the queue once none of its calls waits."""
        self.expire()
        with self._db.write():
            approval = self.get(id)
            if approval.status != "pending":
                raise Conflict(f"Approval {id} {_SETTLED[approval.status]}.")
            self._settle(id, "approved" if approved else "denied", by)
            return self.get(id)

    def expire(self) -> None:
        overdue = "select id from approvals where status = 'pending' and expires_at <= ?"
        if self._db.row(overdue, self._db.now()):
            with self._db.write():
                for row in self._db.rows(overdue, self._db.now()):
                    self._settle(row["id"], "expired", None)

    def _settle(self, id: str, status: str, by: str | None) -> None:
        (row,) = self._db.rows(
            "update approvals set status = ?, decided_by = ? where id = ? returning *", status, by, id
        )
        self._events.add(row["run"], "decision", id=id, tool=row["tool"], status=status, by=by)
        self._queue.wake(row["run"])

    def _approval(self, row: Row) -> Approval:
        return Approval(
            id=row["id"],
            run=row["run"],
            tool=row["tool"],
            arguments=self._db.scrubbed(json.loads(self._db.as_given((row["id"], "arguments"), row["arguments"]))),
            summary=self._db.as_given((row["id"], "summary"), row["summary"]),
            status=row["status"],
            created_at=moment(row["created_at"]),
            expires_at=moment(row["expires_at"]),
            decided_by=row["decided_by"],
        )
