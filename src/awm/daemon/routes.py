"""Lets the page compare anchors with the code, and `awm ui` say which folder it was run in.

The routes of the original's hook sidecar. That served one agent; here a request may name its own.

Runs a command's verb with the models that are loaded here. `awm.client.verbs` is the other end.
"""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, Response
from pydantic import BaseModel

from awm.client.server import FOLDER_PATH
from awm.client.verbs import PATH, fingerprint
from awm.conversations.transcripts import importer
from awm.daemon.events import Events
from awm.errors import Conflict, InvalidInput
from awm.http.requests import AgentQuery, Caller, Checkouts, api_router, reply
from awm.http.routes.admin import health
from awm.memory import Memory, intake_of
from awm.privacy import Private
from awm.records import Reference
from awm.settings import Settings

TURNS = 5
LOG_LINES = 20_000


class Folder(BaseModel):
    folder: str
    agent: str | None
    read_only: bool


def page_routes(app: FastAPI) -> APIRouter:
    router, checkouts = api_router("background"), Checkouts(app)

    @router.post(FOLDER_PATH, include_in_schema=False)
    def choose_folder(body: Folder, caller: Caller) -> Response:
        view = caller.view(None).in_folder(body.folder, agent=body.agent)
        agent = (view.read_only() if body.read_only else view).agent
        checkouts.choose(agent, Path(body.folder))
        return reply({"agent": agent})

    return router


class CheckpointRequest(BaseModel):
    hook_event_name: str = "unknown"
    transcript_path: str | None = None
    session_id: str | None = None
    cwd: str | None = None


def routes(memory: Memory, events: Events, home: Path, default_agent: str | None) -> APIRouter:
    router = api_router("sidecar")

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
        importer.record(intake_of(seen), entries, (), "hooks")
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


class Verb(BaseModel):
    verb: Literal["recall", "why", "write"]
    arguments: dict[str, Any]
    settings: str
    agent: str | None
    workspace: str | None
    folder: str


def verbs_routes(memory: Memory, settings: Settings) -> APIRouter:
    router = api_router("background")

    @router.post(PATH, include_in_schema=False)
    def verb(call: Verb) -> Response:
        health = memory.health()
        # The library would wait for the models and the vectors, where this server would answer without them.
        if call.settings != fingerprint(settings) or not health.ready or health.pending_embeddings:
            raise Conflict("This server has other settings, or is not ready. Use the library.")
        view = memory.in_folder(call.folder, agent=call.agent, workspace=call.workspace)
        if references := call.arguments.get("references"):
            call.arguments["references"] = [Reference(**each) for each in references]
        return reply(getattr(view, call.verb)(**call.arguments))

    return router
