"""The client's end of a remote memory. Secrets and `<private>` spans stay on this machine, as do its files."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic, sleep
from typing import Any, Self

from awm import anchors, preferences, validation
from awm.access.projects import MAX_REMEMBERED, REMEMBER_SECONDS, configured_agent
from awm.api.conversations import Guards
from awm.api.registry import REPLY_SECONDS, Verb, remote_group
from awm.api.transfer import Transfer
from awm.conversations import triggers
from awm.engine import Progress
from awm.errors import AwmError, Forbidden, InvalidInput, RateLimited, StoreError
from awm.records import Guard, Health, Imported, Key, Primed
from awm.remote import checkout, codec
from awm.remote.link import Link
from awm.remote.server import CallerInfo, SupportVerbs, packed
from awm.settings import Settings
from awm.store.pools import Scope
from awm.text.redaction import leaves_private_open, redact
from awm.transfer import readers
from awm.transfer.batch import Owners

_MAX_PAUSES = 5

log = logging.getLogger("awm")


class Client:
    """One view's way to a server. Making it asks nothing of the server, so a host starts while that is away."""

    def __init__(self, settings: Settings, folder: Path | None, agent: str | None, workspace: str | None) -> None:
        self.link = Link(settings.location, settings.api_key)
        self._settings, self._folder, self._agent, self._workspace = settings, folder, agent, workspace
        self._reads_only = settings.incognito == "read"
        self._pools: dict[Path, tuple[float, str]] = {}
        self._own_pool: str | None = None
        # The name that `once` gave, until a change has carried it. All views of that call share the list.
        self._unsent_names: list[str] = []

    @property
    def agent(self) -> str | None:
        return self._named_agent() or self.support.greet().agent

    @property
    def key(self) -> Key | None:
        return self.support.greet().key

    @property
    def support(self) -> SupportVerbs:
        return remote_group(SupportVerbs, self)

    @property
    def transfer(self) -> Transfer:
        return _RemoteTransfer(self)

    def view(self, folder: Path | None, agent: str | None, workspace: str | None) -> Self:
        view = copy.copy(self)
        view._folder, view._agent, view._workspace, view._own_pool = folder, agent, workspace, None
        return view

    def with_key(self, token: str) -> Self:
        view = copy.copy(self)
        view.link, view._pools = self.link.with_key(token), {}
        view.support.greet()
        return view

    def read_only(self) -> Self:
        view = copy.copy(self)
        view._reads_only = True
        return view

    def once(self, name: str) -> Self:
        view = copy.copy(self)
        view._unsent_names = [name]
        return view

    def tie(self, agent: str, folder: Path) -> str:
        """Returns the agent whose pool the project had."""
        previous = self._pool_of(folder)
        self.support.tie(agent, checkout.identity(folder).alias)
        self._pools.clear()
        return previous

    def send(self, verb: Verb, arguments: dict[str, Any]) -> Any:
        if verb.name == "hive.enabled" and self._settings.coordination:
            # A host asks this as it starts. Where the server has no hive, each of the hive's verbs says so.
            return True
        if isinstance(primed := arguments.get("primed"), Primed):
            arguments["primed"] = replace(primed, hits=(), lines=(), text="")
        command = arguments.get("command") if verb.name == "conversations.before_tool" else None
        if isinstance(command, str) and _without_secrets(command) != command:
            paths = validation.items("paths", arguments.get("paths", ()), validation.MAX_INTEGER)
            arguments |= _still_guarded(
                Scope(None, None, self._folder), remote_group(Guards, self).list(), command, paths
            )
        result = self._call_patiently(verb, arguments) if verb.waits else self._call(verb, arguments)
        if isinstance(result, Health):
            return replace(result, store=self.link.url)
        if self._folder is None:
            return result
        if verb.anchors and not arguments.get("by"):
            return self._anchored(result, self._folder)
        asked = arguments.get("query") or arguments.get("prompt") or command or ""
        return checkout.with_marks(result, self._folder, asked, verb.given_or_default("max_tokens", arguments))

    def _call_patiently(self, verb: Verb, arguments: dict[str, Any]) -> Any:
        """An ingest makes a request a file, and must not end at the key's limit. A refused request did nothing."""
        for _ in range(_MAX_PAUSES):
            try:
                return self._call(verb, arguments)
            except RateLimited as error:
                sleep(min(error.retry_after, REPLY_SECONDS))
        return self._call(verb, arguments)

    def _call(self, verb: Verb, arguments: dict[str, Any]) -> Any:
        sent = {name: _encoded(verb, name, value) for name, value in arguments.items()}
        caller = self._caller() if verb.needs_pool else CallerInfo(read_only=self._reads_only)
        request = {"visit": codec.encode("visit", caller, sparse=True), "arguments": sent}
        changes = verb.effect == "changes"
        if changes and self._unsent_names:
            request["once"] = self._unsent_names.pop()
        try:
            result = self.link.call(verb.name, request, changes=changes, seconds=verb.seconds)
        except Forbidden as error:
            if (
                self._own_pool
                and (key := self.support.greet().key)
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
            raise StoreError(f"{self.link.url} answered in a form that this awm cannot read: {error}") from error

    def _caller(self) -> CallerInfo:
        settings, folder = self._settings, self._folder
        return CallerInfo(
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
            pool = self.support.greet(project.alias).agent or project.pool
            if len(self._pools) >= MAX_REMEMBERED:
                self._pools.clear()
            self._pools[folder] = monotonic() + REMEMBER_SECONDS, pool
        return pool

    def _anchored(self, result: Any, folder: Path) -> Any:
        """It follows the write, because only the stored memory shows all its words, such as the tags it inherited."""
        found = {
            engram.id: recorded
            for engram in checkout.written_in(result)
            if engram.workspace != self._settings.personal_workspace
            and (recorded := anchors.record(folder, f"{engram.concept}\n{engram.content}", engram.tags))
        }
        try:
            return checkout.with_anchors(result, self.support.anchor(found)) if found else result
        except AwmError as error:
            log.warning("The memory is stored, but not anchored to its code: %s", error)
            return result


class _RemoteTransfer(Transfer):
    """Files are read and written here, and their records travel."""

    _remote: Client

    def __init__(self, client: Client) -> None:
        self._remote = client

    def _tie(self, agent: str, folder: Path) -> str:
        return self._remote.tie(agent, folder)

    @property
    def _agent(self) -> str | None:
        return self._remote.agent

    @property
    def _store(self) -> str:
        return self._remote.link.url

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
        payloads = [packed(readers.read(name, owners, datetime.now(UTC), encoding)) for name in names]
        # An earlier server does not know the argument.
        return self._remote.support.receive(payloads, dedupe, dry_run, *[True] * take_pins)


def _encoded(verb: Verb, name: str, value: object) -> Any:
    """A token is a secret that is meant for this server."""
    as_it_is = name.endswith("token") or not verb.redacts
    return codec.encode(name, value, sparse=True, text=str if as_it_is else _without_secrets)


def _without_secrets(text: str) -> str:
    """An emptied or unclosed span leaves its tags, so that the server treats the text as a local memory would."""
    readable = text.encode(errors="replace").decode()
    if (redacted := redact(readable)) == readable:
        return text
    if leaves_private_open(readable):
        return f"{redacted}<private>"
    return redacted if redacted.strip() else "<private></private>"


def _still_guarded(scope: Scope, guards: Sequence[Guard], command: str, paths: Sequence[str]) -> dict[str, Any]:
    """What is cut from a command may be what a guard is for. So each guard's own pattern is sent in its place."""
    met = [guard for guard in guards if triggers.meets(scope, guard.kind, guard.pattern, command, paths)]
    return {
        "command": "\n".join([*(guard.pattern for guard in met if guard.kind == "command"), command]),
        "paths": [*(guard.pattern for guard in met if guard.kind == "path"), *paths][: triggers.MAX_PATHS],
    }
