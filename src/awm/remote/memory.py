"""What a `Memory` becomes when its store is a server's URL."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NoReturn, Self, cast

from awm import anchors, checks, preferences
from awm.access.projects import MAX_REMEMBERED, REMEMBER_SECONDS
from awm.access.trust import configured_agent
from awm.errors import AwmError, Forbidden, InvalidInput, RateLimited, StoreError
from awm.facade.transfer import Transfer
from awm.ingest.intake import Intake
from awm.memory import Memory
from awm.records import Health, Key, Primed
from awm.remote import checkout, codec, secrets, verbs
from awm.remote.desk import Desk
from awm.remote.forwarding import forwarded, forwarding
from awm.remote.link import Link
from awm.remote.transfer import RemoteTransfer
from awm.remote.verbs import Verb
from awm.remote.visits import Visit
from awm.store.pools import Scope

REPLY_SECONDS = 60
MAX_PAUSES = 5

_PATIENCE = (
    (("desk.greet", "health"), 10),
    (("write_many", "consolidate", "catch_up", "reindex", "sleep.", "transfer.", "desk.receive", "intake."), 3600),
    (("conversations.record", "conversations.set_retention"), 3600),
)
# A folder that the key is not for must not stand in the way of these.
_POOLLESS = ("desk.greet", "health", "keys.", "hive.enabled")
_ANCHORED = ("write", "write_many", "supersede", "supersede_concept", "retract", "learn")

log = logging.getLogger("awm")


@forwarding(Memory)
class RemoteMemory(Memory):
    """It has no store and no models. Opening it asks nothing of the server, so a host starts while that is away."""

    def _open(self, embedder: object, clock: object, background: bool) -> None:
        if embedder is not None or clock is not None:
            raise InvalidInput("A memory on a server uses the server's models and clock. Leave out embedder and clock.")
        self._link = Link(self._settings.location, self._settings.api_key)
        self._reads_only = self._settings.incognito == "read"
        self._pools: dict[Path, tuple[float, str]] = {}
        self._own_pool: str | None = None
        # The name that `once` gave, until a change has carried it. All views of that call share the list.
        self._unsent_names: list[str] = []

    @property
    def agent(self) -> str | None:
        return self._named_agent() or self._desk.greet().agent

    @property
    def key(self) -> Key | None:
        return self._desk.greet().key

    @property
    def transfer(self) -> Transfer:
        return RemoteTransfer(self)

    def with_key(self, token: str) -> Self:
        view = self.unscoped()
        view._link, view._pools = self._link.with_key(checks.text("token", token)), {}
        view._desk.greet()
        return view

    def read_only(self, *, workspaces: Sequence[str] | None = None) -> Self:
        if workspaces is not None:
            raise InvalidInput("On a server, the key says which workspaces are read-only: `awm keys create --help`.")
        view = copy.copy(self)
        view._reads_only = view._is_view = True
        return view

    def once(self, name: str) -> Self:
        view = copy.copy(self)
        view._unsent_names, view._is_view = [checks.name("name", name)], True
        return view

    def close(self) -> None:
        if not self._is_view:
            self._link.close()

    @property
    def _scope(self) -> NoReturn:
        raise InvalidInput("This needs the store itself, and AWM_URL names a server. Run it on the server's machine.")

    _engine = _scope

    @property
    def _desk(self) -> Desk:
        return cast(Desk, forwarded(Desk, "desk", self._send))

    @property
    def _intake(self) -> Intake:
        return cast(Intake, forwarded(Intake, "intake", self._send_patiently))

    def _view(self, folder: Path | None, agent: str | None, workspace: str | None) -> Self:
        view = super()._view(folder, agent, workspace)
        view._own_pool = None
        return view

    def _send(self, verb: Verb, arguments: dict[str, Any]) -> Any:
        if verb.name == "hive.enabled" and self._settings.coordination:
            # A host asks this as it starts. Where the server has no hive, each of the hive's verbs says so.
            return True
        if isinstance(primed := arguments.get("primed"), Primed):
            arguments["primed"] = replace(primed, hits=(), lines=(), text="")
        command = arguments.get("command") if verb.name == "conversations.before_tool" else None
        if isinstance(command, str) and secrets.without_secrets(command) != command:
            paths = checks.items("paths", arguments.get("paths", ()), checks.MAX_INTEGER)
            arguments |= secrets.still_guarded(Scope(None, None, self._folder), self.guards.list(), command, paths)
        result = self._call(verb, arguments)
        if isinstance(result, Health):
            return replace(result, store=self._link.url)
        if self._folder is None:
            return result
        if verb.name in _ANCHORED and not arguments.get("by"):
            return self._anchored(result, self._folder)
        asked = arguments.get("query") or arguments.get("prompt") or command or ""
        return checkout.with_marks(result, self._folder, asked, verb.given_or_default("max_tokens", arguments))

    def _send_patiently(self, verb: Verb, arguments: dict[str, Any]) -> Any:
        """An ingest makes a request a file, and must not end at the key's limit. A refused request did nothing."""
        for _ in range(MAX_PAUSES):
            try:
                return self._call(verb, arguments)
            except RateLimited as error:
                sleep(min(error.retry_after, REPLY_SECONDS))
        return self._call(verb, arguments)

    def _call(self, verb: Verb, arguments: dict[str, Any]) -> Any:
        sent = {name: secrets.encoded(verb.name, name, value) for name, value in arguments.items()}
        visit = Visit(read_only=self._reads_only) if verb.name.startswith(_POOLLESS) else self._visit()
        request = {"visit": codec.encode("visit", visit, sparse=True), "arguments": sent}
        if verb.name not in verbs.READS and self._unsent_names:
            request["once"] = self._unsent_names.pop()
        seconds = next((seconds for names, seconds in _PATIENCE if verb.name.startswith(names)), REPLY_SECONDS)
        try:
            result = self._link.call(verb.name, request, changes=verb.name not in verbs.READS, seconds=seconds)
        except Forbidden as error:
            if (
                self._own_pool
                and (key := self._desk.greet().key)
                and not Scope(None, None, key=key).allows_agent(self._own_pool)
            ):
                raise Forbidden(
                    f"This folder's pool is {self._own_pool}, and the key is for {', '.join(key.agents)}. "
                    "Set AWM_AGENT_ID to one of those, or ask for another key."
                ) from error
            raise
        try:
            return codec.decode("result", verb.result, result)
        except InvalidInput as error:
            raise StoreError(f"{self._link.url} answered in a form that this awm cannot read: {error}") from error

    def _visit(self) -> Visit:
        settings, folder = self._settings, self._folder
        return Visit(
            agent=self._named_agent(),
            workspace=self._workspace,
            read_only=self._reads_only,
            capture=self._captures(),
            personal=settings.personal_workspace,
            workplace=checkout.workplace(folder) if folder else None,
        )

    def _captures(self) -> bool:
        """A choice that cannot be read may have been a no."""
        try:
            chosen = preferences.captures(str(self._settings.home), str(self._folder) if self._folder else None)
        except InvalidInput as error:
            log.warning("Nothing is captured. %s", error)
            return False
        return self._settings.capture and chosen

    def _named_agent(self) -> str | None:
        if self._agent is not None or self._folder is None:
            return self._agent
        if self._own_pool is None:
            self._own_pool = configured_agent(self._settings.home, self._folder) or self._pool_of(self._folder)
        return self._own_pool

    def _pool_of(self, folder: Path) -> str:
        until, pool = self._pools.get(folder, (0, ""))
        if monotonic() >= until:
            project = checkout.identity(folder)
            pool = self._desk.greet(project.alias).agent or project.pool
            if len(self._pools) >= MAX_REMEMBERED:
                self._pools.clear()
            self._pools[folder] = monotonic() + REMEMBER_SECONDS, pool
        return pool

    def _anchored(self, result: Any, folder: Path) -> Any:
        """It follows the write, because only the stored memory shows all its words, such as the tags it inherited."""
        found = {
            engram.id: recorded
            for engram in checkout.written_in(result)
            if engram.workspace != self.personal
            and (recorded := anchors.record(folder, f"{engram.concept}\n{engram.content}", engram.tags))
        }
        try:
            return checkout.with_anchors(result, self._desk.anchor(found)) if found else result
        except AwmError as error:
            log.warning("The memory is stored, but not anchored to its code: %s", error)
            return result


def remote_class(kind: type[Memory]) -> type[Memory]:
    """A user's subclass keeps its own methods, and their `super()` calls reach the server."""
    if issubclass(kind, RemoteMemory):
        return kind
    return RemoteMemory if kind is Memory else _mixed(cast(type, kind))


@cache
def _mixed(kind: type) -> type:
    return type(kind.__name__, (kind, RemoteMemory), {})


def link_of(memory: Memory) -> Link | None:
    return memory._link if isinstance(memory, RemoteMemory) else None
