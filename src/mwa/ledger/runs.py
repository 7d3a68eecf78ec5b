"""`ledger.runs`: adding and reading runs, and the state from which one resumes."""

import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from awm import redact_data
from mwa.errors import Conflict, NotFound
from mwa.ledger.database import Database, Row, moment, to_json
from mwa.records import Limits, Run, Status, Usage

# Listing runs leaves out their saved state, which is large.
COLUMNS = (
    "id, instruction, folder, channel, conversation, attended, from_owner, limits, created_at, check_command, "
    "attachments, job, status, reason, summary, files, usage, ended_at"
)
_TEXTS = ("instruction", "check_command", "summary")


class Runs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(
        self,
        instruction: str,
        *,
        folder: Path,
        limits: Limits,
        channel: str = "library",
        key: str | None = None,
        conversation: str | None = None,
        attended: bool = False,
        from_owner: bool = True,
        background: bool = False,
        check: str | None = None,
        attachments: Sequence[Path] = (),
        job: str | None = None,
        store: str | None = None,
    ) -> Run:
        """Queues a run. If the channel has used `key` before, this returns that run and adds none."""
        with self._db.write():
            if key is not None and (earlier := self.by_key(channel, key)):
                return earlier
            id = secrets.token_hex(6)
            row = self._db.insert(
                "runs",
                id=id,
                channel=channel,
                key=key,
                conversation=conversation or id,
                instruction=self._db.for_disk((id, "instruction"), self._db.scrubbed(instruction)),
                folder=str(folder),
                attended=attended,
                from_owner=from_owner,
                background=background,
                limits=to_json(asdict(limits)),
                check_command=check and self._db.for_disk((id, "check_command"), check),
                attachments=to_json([str(path) for path in attachments]),
                job=job,
                store=store,
                status="queued",
                created_at=self._db.now(),
            )
        return self._run(row)

    def get(self, id: str) -> Run:
        """By its id, or the first four or more characters of it."""
        found = self._where("id >= ? and id < ? || 'z' limit 2", id, id) if len(id) >= 4 and id.isalnum() else []
        if len(found) > 1:
            raise Conflict(f"Several runs begin with {id}. Give more of the id.")
        if not found:
            raise NotFound(f"There is no run {id!r}. `mwa runs` lists them.")
        return found[0]

    def by_key(self, channel: str, key: str) -> Run | None:
        return next(iter(self._where("channel = ? and key = ?", channel, key)), None)

    def release_key(self, id: str) -> None:
        """Its key may then start a new run."""
        with self._db.write():
            self._db.rows("update runs set key = null where id = ?", id)

    def recent(
        self,
        *,
        channel: str | None = None,
        conversation: str | None = None,
        status: Status | None = None,
        limit: int = 60,
    ) -> list[Run]:
        """The newest first."""
        given = {"channel": channel, "conversation": conversation, "status": status}
        wanted = {column: value for column, value in given.items() if value is not None}
        conditions = " and ".join(["true", *(f"{column} = ?" for column in wanted)])
        return self._where(f"{conditions} order by number desc limit ?", *wanted.values(), limit)

    def conversations(self, channel: str, limit: int = 100) -> list[Run]:
        """The first run of each conversation, with the one that was last active first."""
        rows = self._db.rows(
            f"select {COLUMNS} from runs join (select min(number) as first, max(number) as last from runs "
            "where channel = ? group by conversation) on number = first order by last desc limit ?",
            channel,
            limit,
        )
        return [self._run(row) for row in rows]

    def before(self, run: Run, limit: int) -> list[Run]:
        """The ended runs of its conversation that came before it, the newest first."""
        return self._where(
            "channel = ? and conversation = ? and status = 'ended' "
            "and number < (select number from runs where id = ?) order by number desc limit ?",
            run.channel,
            run.conversation,
            run.id,
            limit,
        )

    def delete_conversation(self, channel: str, conversation: str) -> None:
        """With its events and what `undo` would need. What was learned stays in the memory."""
        with self._db.write():
            if self._where("channel = ? and conversation = ? and status != 'ended'", channel, conversation):
                raise Conflict("That conversation has a run that has not ended. Stop it first.")
            self._db.rows("delete from runs where channel = ? and conversation = ?", channel, conversation)

    def unreported(self, channel: str) -> list[Run]:
        """Ended runs whose result the channel has yet to deliver, the oldest first."""
        return self._where("channel = ? and status = 'ended' and not reported order by number", channel)

    def mark_reported(self, id: str) -> bool:
        """True for exactly one caller."""
        with self._db.write():
            return bool(self._db.rows("update runs set reported = 1 where id = ? and not reported returning id", id))

    def save_state(self, id: str, state: object) -> None:
        """`state` is plain JSON."""
        stored = self._db.for_disk((id, "state"), to_json(state), to_json(stored_state(state)))
        with self._db.write():
            self._db.rows("update runs set state = ? where id = ?", stored, id)

    def state(self, id: str) -> Any:
        """What was last saved, or `None`."""
        row = self._db.row("select state from runs where id = ? and state is not null", id)
        return json.loads(self._db.as_given((id, "state"), row["state"])) if row else None

    def store(self, id: str) -> str | None:
        """Kept out of `Run`, since a URL may hold a password."""
        row = self._db.row("select store from runs where id = ?", id)
        return row["store"] if row else None

    def interruption(self, id: str) -> Literal["stop", "pause"] | None:
        """Whether its worker has been asked to save it and let go."""
        row = self._db.row("select interruption from runs where id = ?", id)
        return row["interruption"] if row else "stop"

    def _where(self, condition: str, *values: object) -> list[Run]:
        return [self._run(row) for row in self._db.rows(f"select {COLUMNS} from runs where {condition}", *values)]

    def _run(self, row: Row) -> Run:
        return _run_of(row | {name: self._db.as_given((row["id"], name), row[name]) for name in _TEXTS})


def stored_state(state: Any, edit: Callable[[Any], Any] = redact_data) -> Any:
    """A state that has lost something says so, since a call in it must not be run as it now stands."""
    cleaned = edit(state)
    return state if to_json(cleaned) == to_json(state) else cleaned | {"masked": True}


def _run_of(row: Row) -> Run:
    return Run(
        id=row["id"],
        instruction=row["instruction"],
        folder=Path(row["folder"]),
        channel=row["channel"],
        conversation=row["conversation"],
        attended=bool(row["attended"]),
        from_owner=bool(row["from_owner"]),
        limits=Limits(**json.loads(row["limits"])),
        created_at=moment(row["created_at"]),
        check=row["check_command"],
        attachments=tuple(map(Path, json.loads(row["attachments"]))),
        job=row["job"],
        status=row["status"],
        reason=row["reason"],
        summary=row["summary"],
        files=tuple(map(Path, json.loads(row["files"]))),
        usage=Usage(**json.loads(row["usage"])),
        ended_at=None if row["ended_at"] is None else moment(row["ended_at"]),
    )
