"""The routes of the original's hook sidecar. That served one agent; here a request may name its own."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from fastapi import APIRouter, Response
from pydantic import BaseModel

from awm.conversations.transcripts import importer
from awm.daemon.events import Events
from awm.errors import InvalidInput
from awm.http.routes.health import health
from awm.http.routing import AgentQuery, Caller, reply, topic
from awm.memory import Memory
from awm.privacy import Private

TURNS = 5
LOG_LINES = 20_000


class CheckpointRequest(BaseModel):
    hook_event_name: str = "unknown"
    transcript_path: str | None = None
    session_id: str | None = None
    cwd: str | None = None


def routes(memory: Memory, events: Events, home: Path, default_agent: str | None) -> APIRouter:
    router = topic("sidecar")

    def view(agent: str | None, folder: str | None = None) -> Memory:
        if folder:
            return memory.in_folder(folder, agent=agent)
        if (agent := default_agent if agent is None else agent) is None:
            raise InvalidInput("agentId is required, as this server was started without AWM_AGENT_ID. Add ?agentId=.")
        return memory.scoped(agent)

    @router.get("/health", include_in_schema=False)
    def sidecar_health(caller: Caller) -> Response:
        return reply(json.loads(bytes(health(caller).body)) | {"sidecar": True, "agentId": default_agent})

    @router.get("/stats")
    def sidecar_stats(agent: AgentQuery = None) -> Response:
        """Today's counts, in UTC. Hooks and restores are counted from the server's start."""
        seen = memory.unscoped() if agent is None and default_agent is None else view(agent)
        today = datetime.now(UTC).date()
        logged = Counter(line.event for line in seen.activity(LOG_LINES) if line.at.date() == today)
        hooks: Counter[str] = Counter()
        for (day, whose, kind), count in list(events.counts.items()):
            hooks[kind] += count if day == today and seen.agent in (None, whose) else 0
        counts = {
            "writes": logged["write"] + logged["reinforce"],
            "recalls": logged["recall"],
            "restores": hooks["start"],
            "hooks": hooks.total(),
            "checkpoints": logged["checkpoint"],
        }
        return reply({"date": today, "agentId": seen.agent, **counts, "total": sum(counts.values())})

    @router.post("/hooks/checkpoint")
    def sidecar_checkpoint(body: CheckpointRequest | None = None, agent: AgentQuery = None) -> Response:
        """Checkpoints from the end of a transcript. `SessionEnd` also consolidates."""
        body = body or CheckpointRequest()
        seen, ends = view(agent, body.cwd), body.hook_event_name == "SessionEnd"
        path = Path(body.transcript_path or "")
        session = body.session_id or "sidecar"
        entries = importer.last_turns(path, Private(str(home)), TURNS, session) if path.is_file() else []
        # By way of the log, which leaves out what was forgotten.
        importer.record(seen._intake, entries, (), "hooks")
        turns = seen.conversations.turns(entries[-1].turn.session, limit=TURNS) if entries else []
        saved = seen.conversations.checkpoint(
            body.session_id or (turns[-1].session if turns else session),
            task=turns[-1].prompt if turns else None,
            files=[file for turn in turns for file in turn.files],
        )
        if ends:
            seen.consolidate()
        events.counts[datetime.now(UTC).date(), seen.agent, "checkpoint"] += 1
        return reply(
            {
                "status": "checkpointed",
                "event": body.hook_event_name,
                "task": saved.current_task if saved else None,
                "files": len(saved.active_files) if saved else 0,
                "consolidated": ends,
            }
        )

    return router
