"""`ledger.jobs`: the schedule."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from awm import redact
from mwa.errors import NotFound
from mwa.ledger.database import Database, Row, millis, moment
from mwa.records import Job


class Jobs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, job: Job, store: str | None) -> Job:
        columns = asdict(job) | {
            "instruction": redact(self._db.scrubbed(job.instruction)),
            "due": job.due and millis(job.due),
            "folder": str(job.folder),
            "created_at": millis(job.created_at),
        }
        with self._db.write():
            return _job(self._db.insert("jobs", **columns, store=store))

    def get(self, id: str) -> Job:
        if row := self._db.row("select * from jobs where id = ?", id if id.isalnum() else ""):
            return _job(row)
        raise NotFound(f"There is no job {id!r}. `mwa schedule` lists them.")

    def upcoming(self, until: datetime | None = None) -> list[Job]:
        """The soonest first."""
        sql = "select * from jobs where due <= coalesce(?, due) order by due, rowid"
        return [_job(row) for row in self._db.rows(sql, until and millis(until))]

    def move(self, job: Job, due: datetime | None) -> bool:
        """False if another process has moved or cancelled it since `job` was read."""
        with self._db.write():
            sql = "update jobs set due = ? where id = ? and due = ? returning id"
            return bool(self._db.rows(sql, due and millis(due), job.id, job.due and millis(job.due)))

    def is_under_way(self, id: str) -> bool:
        return bool(self._db.row("select id from runs where job = ? and status != 'ended'", id))

    def finished_with_task(self) -> list[Job]:
        """Those that will not run again and are not running, but still stand in the memory's task list."""
        rows = self._db.rows(
            "select * from jobs where due is null and task is not null "
            "and not exists (select 1 from runs where job = jobs.id and status != 'ended')"
        )
        return [_job(row) for row in rows]

    def set_task(self, id: str, task: str | None) -> None:
        with self._db.write():
            self._db.rows("update jobs set task = ? where id = ?", task, id)

    def store(self, id: str) -> str | None:
        row = self._db.row("select store from jobs where id = ?", id)
        return row["store"] if row else None


def _job(row: Row) -> Job:
    due = None if row["due"] is None else moment(row["due"])
    converted: Row = {"due": due, "folder": Path(row["folder"]), "created_at": moment(row["created_at"])}
    return Job(**{column: value for column, value in (row | converted).items() if column != "store"})
