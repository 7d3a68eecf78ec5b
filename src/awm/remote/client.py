"""Makes the classes whose verbs are calls to a server.

Keeps secrets and `<private>` spans on this machine.

What a `Memory` becomes when its store is a server's URL.

`memory.transfer` of a remote memory. Files are read and written here, and their records travel.
"""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, wraps
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NoReturn, Self, TypeVar, cast

from awm import anchors, preferences, validation
from awm.access.projects import MAX_REMEMBERED, REMEMBER_SECONDS, configured_agent
from awm.api.transfer import File, Transfer
from awm.conversations import triggers
from awm.engine import Progress
from awm.errors import AwmError, Forbidden, InvalidInput, RateLimited, StoreError
from awm.ingest.intake import Intake
from awm.memory import Memory
from awm.records import Guard, Health, Imported, Key, Primed
from awm.remote import checkout, codec, verbs
from awm.remote.link import Link
from awm.remote.support import Desk, Visit, packed
from awm.remote.verbs import Verb
from awm.settings import checked_path
from awm.store.pools import Scope
from awm.text.redaction import leaves_private_open, redact
from awm.transfer import readers
from awm.transfer.batch import Owners

Class = TypeVar("Class", bound=type)
Send = Callable[[Verb, dict[str, Any]], Any]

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


class Forwarder:
    """Stands before a group's own class."""

    def __init__(self, send: Send) -> None:
        self._send = send


def forwarding(original: type, prefix: str = "") -> Callable[[Class], Class]:
    """Gives a class, which has a `_send`, each verb and group of `original` that it does not define itself."""

    def complete(remote: Class) -> Class:
        for name, member in verbs.members(original, prefix):
            if name not in vars(remote) and prefix + name not in verbs.ON_CLIENT:
                setattr(remote, name, _verb(member) if isinstance(member, Verb) else _group(member, prefix + name))
        return remote

    return complete


def forwarded(original: Class, name: str, send: Send) -> Any:
    """An instance of a group, or of one of `verbs.SUPPORT`."""
    return _forwarder(original, name)(send)


@cache
def _forwarder(original: type, name: str) -> type:
    return forwarding(original, f"{name}.")(type(f"Remote{original.__name__}", (Forwarder, original), {}))


def _group(original: type, name: str) -> property:
    return property(lambda self: forwarded(original, name, self._send))


def _verb(verb: Verb) -> object:
    @wraps(verb.function)
    def call(self: Forwarder, /, *positional: Any, **keywords: Any) -> Any:
        if not verb.carried:
            unplanned = f"{verb.name} works only on the store itself. Run it on the server's machine."
            raise InvalidInput(verbs.REFUSED.get(verb.name, unplanned))
        return self._send(verb, verb.by_name(positional, keywords))

    return property(call) if verb.is_property else call


def encoded(verb: str, name: str, value: object) -> Any:
    """A token is a secret that is meant for this server. What comes from a document was cleaned as it was read."""
    as_it_is = name.endswith("token") or (verb.startswith(("intake.", "desk.receive")) and verb != "intake.turns")
    return codec.encode(name, value, sparse=True, text=str if as_it_is else without_secrets)


def without_secrets(text: str) -> str:
    """An emptied or unclosed span leaves its tags, so that the server treats the text as a local memory would."""
    readable = text.encode(errors="replace").decode()
    if (redacted := redact(readable)) == readable:
        return text
    if leaves_private_open(readable):
        return f"{redacted}<private>"
    return redacted if redacted.strip() else "<private></private>"


def still_guarded(scope: Scope, guards: Sequence[Guard], command: str, paths: Sequence[str]) -> dict[str, Any]:
    """What is cut from a command may be what a guard is for. So each guard's own pattern is sent in its place."""
    met = [guard for guard in guards if triggers.meets(scope, guard.kind, guard.pattern, command, paths)]
    return {
        "command": "\n".join([*(guard.pattern for guard in met if guard.kind == "command"), command]),
        "paths": [*(guard.pattern for guard in met if guard.kind == "path"), *paths][: triggers.MAX_PATHS],
    }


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
        view._link, view._pools = self._link.with_key(validation.text("token", token)), {}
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
        view._unsent_names, view._is_view = [validation.name("name", name)], True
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
        if isinstance(command, str) and without_secrets(command) != command:
            paths = validation.items("paths", arguments.get("paths", ()), validation.MAX_INTEGER)
            arguments |= still_guarded(Scope(None, None, self._folder), self.guards.list(), command, paths)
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
        sent = {name: encoded(verb.name, name, value) for name, value in arguments.items()}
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


@forwarding(Transfer, "transfer.")
class RemoteTransfer(Forwarder, Transfer):
    def __init__(self, memory: "RemoteMemory") -> None:
        super().__init__(memory._send)
        self._memory = memory

    def tie(self, agent: str, folder: File) -> str:
        place = checked_path("folder", folder).resolve()
        previous = self._memory._pool_of(place)
        self._memory._desk.tie(validation.name("agent", agent), checkout.identity(place).alias)
        self._memory._pools.clear()
        return previous

    @property
    def _agent(self) -> str | None:
        return self._memory.agent

    @property
    def _store(self) -> str:
        return self._memory._link.url

    def _load(
        self,
        names: list[str],
        owners: Owners,
        dedupe: bool,
        dry_run: bool,
        take_pins: bool,
        progress: Progress | None,
        encoding: str | None = None,
    ) -> list[Imported]:
        parcels = [packed(readers.read(name, owners, datetime.now(UTC), encoding)) for name in names]
        # An earlier server does not know the argument.
        return self._memory._desk.receive(parcels, dedupe, dry_run, *[True] * take_pins)
