"""Runs a command's verb with the models that are loaded here. `awm.client.verbs` is the other end."""

from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from awm.client.verbs import PATH, fingerprint
from awm.errors import Conflict
from awm.http.routing import reply, topic
from awm.memory import Memory
from awm.records import Reference
from awm.settings import Settings


class Verb(BaseModel):
    verb: Literal["recall", "why", "write"]
    arguments: dict[str, Any]
    settings: str
    agent: str | None
    workspace: str | None
    folder: str


def routes(memory: Memory, settings: Settings) -> APIRouter:
    router = topic("background")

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
