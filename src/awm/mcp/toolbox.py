"""A tool's arguments: described by its signature, and read with the leniency that models need.

The texts that were compressed, held in RAM for whoever compressed them.

What a tool is, and what it is called with. Nothing here needs the SDK.

Whose memory a request is for.

Records as the text of a reply. Stored text goes out inside the fence, and only ids and dates outside it.
"""

import inspect
import json
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError, create_model
from starlette.requests import Request

from awm import mcp
from awm.errors import InvalidInput, NotFound
from awm.memory import Memory
from awm.recall import render
from awm.records import SHORT_ID_CHARS, Checkpoint, Engram, Hit, Written
from awm.text.passages import excerpt
from awm.text.printable import one_line

Schema = dict[str, Any]

MAX_TEXTS = 512
MAX_CHARS = 16 << 20

# `adds` loses nothing that was there, as superseding and retracting keep the history. `overwrites` does.
Effect = Literal["reads", "adds", "overwrites"]

# Turns a relay's description of itself into its view. Only a server on the user's own machine has one.
Resolver = Callable[[Memory, Mapping[str, Any]], Memory]
View = Callable[[str | None], Memory]

BRIEF_CHARS = 200
RESTORED_CHARS = 600


class Arguments:
    """The parameters of `function`, after its first."""

    def __init__(self, function: Callable[..., str]) -> None:
        _, *parameters = inspect.signature(function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default) for each in parameters
        }
        self._model = create_model(function.__name__, **fields)
        full = self._model.model_json_schema()
        self.properties = {name: _slim(schema) for name, schema in full["properties"].items()}
        self.schema: Schema = {"type": "object", "properties": self.properties}
        if "required" in full:
            self.schema["required"] = full["required"]

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Null leaves an argument unset."""
        coerced = {
            name: _coerced(given[name], schema)
            for name, schema in self.properties.items()
            if given.get(name) is not None and (given[name] != "" or _is_free_text(schema))
        }
        try:
            return dict(self._model.model_validate(coerced))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
            raise InvalidInput(" ".join(problems)) from error


def _slim(schema: Schema) -> Schema:
    """Every client puts the schemas in every request, so they hold only what a model can use."""
    whole = schema.get("anyOf", [{}])[0] | schema
    kept = {key: whole[key] for key in ("type", "items", "enum", "description") if key in whole}
    return kept | ({"default": whole["default"]} if whole.get("default") else {})


def _is_free_text(schema: Schema) -> bool:
    return schema["type"] == "string" and "enum" not in schema


def _coerced(value: object, schema: Schema) -> object:
    """Pydantic itself reads numbers and flags that come as text."""
    if schema["type"] == "array":
        return [_text(item) for item in _items(value) if item is not None and item != ""]
    if "enum" in schema:
        return _text(value).strip().lower()
    return _text(value) if schema["type"] == "string" else value


def _items(value: object) -> list[Any]:
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(value), list | None):
            return parsed or []
    parts = [part.strip() for part in value.split(",")]
    # Commas part tags, ids and paths. In a sentence they are punctuation.
    return [value] if any(len(part.split()) > 2 for part in parts) else parts


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Originals:
    def __init__(self) -> None:
        self._texts: dict[tuple[str | None, str], str] = {}
        self._lock = threading.Lock()

    def keep(self, agent: str | None, text: str) -> str:
        """Returns its ref. That is random, so that one from an earlier server never finds another text."""
        ref = f"awm_orig_{secrets.token_hex(4)}"
        with self._lock:
            self._texts[agent, ref] = text
            while len(self._texts) > MAX_TEXTS or sum(map(len, self._texts.values())) > MAX_CHARS:
                del self._texts[next(iter(self._texts))]
        return ref

    def get(self, agent: str | None, ref: str) -> str:
        with self._lock:
            text = self._texts.get((agent, ref.strip()))
        if text is None:
            raise NotFound("No original has that ref. Only recent ones are held: run the command that made it again.")
        return text


@dataclass(frozen=True)
class Call:
    """`view` gives the caller's memory, with a workspace other than its own if one is named."""

    view: Callable[[str | None], Memory]
    session: str | None
    originals: Originals

    @property
    def memory(self) -> Memory:
        return self.view(None)


class Tool:
    """A function whose name, docstring and signature are what the model sees."""

    def __init__(self, function: Callable[..., str], effect: Effect) -> None:
        self.name = function.__name__
        self.description = " ".join((inspect.getdoc(function) or "").split())
        self.effect = effect
        self.arguments = Arguments(function)
        self._function = function

    def run(self, call: Call, given: Mapping[str, Any]) -> str:
        if unknown := sorted(
            name for name in given.keys() - self.arguments.properties.keys() if given[name] is not None
        ):
            known = ", ".join(self.arguments.properties) or "none"
            raise InvalidInput(
                f"{self.name} has no argument {one_line(', '.join(unknown))[:200]}, so it did nothing. It has: {known}."
            )
        return self._function(call, **self.arguments.read(given))


TOOLS: dict[str, Tool] = {}


HIVE_TOOLS: dict[str, Tool] = {}


def tool(effect: Effect, among: dict[str, Tool] = TOOLS) -> Callable[[Callable[..., str]], Tool]:
    return lambda function: among.setdefault(function.__name__, Tool(function, effect))


def view_of(request: Request, memory: Memory, resolver: Resolver | None) -> View:
    if mcp.CALLER_HEADER in request.headers:
        return relayed(header(request, mcp.CALLER_HEADER), memory, resolver)
    agent, own_workspace = _named(request, "agent"), _named(request, "workspace")

    def view(workspace: str | None) -> Memory:
        workspace = workspace or own_workspace
        if agent is None and workspace is None:
            return memory
        if memory.key:
            return memory.scoped(_agent_of(memory) if agent is None else agent, workspace=workspace)
        return memory.scoped(memory.agent or "" if agent is None else agent, workspace=workspace or memory.personal)

    return view


def relayed(described: object, memory: Memory, resolver: Resolver | None) -> View:
    if resolver is None:
        raise InvalidInput("This server does not take a caller's folder. Name the agent in the header X-AWM-Agent.")
    if not isinstance(described, dict):
        raise InvalidInput("The caller must be described by a JSON object.")
    return lambda workspace: resolver(memory, described | ({"workspace": workspace} if workspace else {}))


def header(request: Request, name: str) -> object:
    try:
        return json.loads(request.headers.get(name, "null"))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The header {name} must be JSON.") from error


def _agent_of(keyed: Memory) -> str:
    if keyed.agent is None:
        raise InvalidInput("This key is for several agents. Name one in the header X-AWM-Agent.")
    return keyed.agent


def _named(request: Request, name: str) -> str | None:
    return request.headers.get(f"x-awm-{name}", request.query_params.get(name))


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def short(id: str) -> str:
    return id[:SHORT_ID_CHARS]


def dated(engram: Engram) -> str:
    return f"[{short(engram.id)} {engram.created_at.date()}]"


def entry(engram: Engram, label: str | None = None, chars: int | None = BRIEF_CHARS) -> str:
    summary = None if chars is None else excerpt(engram.content, set(), chars)
    return render.entry(Hit(engram=engram, score=1, confidence=1, summary=summary, label=label))


def task_state(task: Engram) -> str:
    waits = f", waits for {short(task.blocked_by)}" if task.blocked_by else ""
    return f"{task.task_status}, {task.task_priority}{waits}"


def checkpoint_entry(saved: Checkpoint, label: str) -> str:
    parts = {
        "Task": [saved.current_task],
        "Decided": saved.decisions,
        "Files": saved.active_files,
        "Next": saved.next_steps,
        "Related": saved.related_memory_ids,
        "Notes": [saved.notes] if saved.notes else [],
    }
    body = "\n ".join(f"{name}: {'; '.join(map(one_line, items))}" for name, items in parts.items() if items)
    return render.escaped(f"[{moment(saved)}, {label}] {body}")


def moment(saved: Checkpoint) -> str:
    return f"{saved.saved_at:%Y-%m-%d %H:%M} UTC"


def stored(written: Written, outdated: Iterable[Engram]) -> str:
    if written.disposition == "reinforced":
        outcome = f"Reinforced existing memory {dated(written)}, which says the same."
    else:
        replaces = f", superseding {short(written.supersedes)}" if written.supersedes else ""
        outcome = f"Stored {dated(written)}{replaces}."
    older = render.fenced([entry(each) for each in outdated])
    advice = (
        f"It seems to outdate:\n{older}\nFor each that no longer holds, call memory_supersede with its id as"
        f" old_engram_id and new_engram_id={short(written.id)}. If both are true, do nothing."
    )
    return lines(outcome, older and advice, f"ID: {written.id}")
