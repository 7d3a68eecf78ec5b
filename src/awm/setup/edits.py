"""Nested keys in a client's parsed settings.

Tells whose the hooks in a client's parsed settings are, and takes some out.

The things that set-up puts into a file. Each can be added, removed and looked for.

A hook is a line for a shell, and on Windows the clients use different ones.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from awm.errors import InvalidInput
from awm.setup import formats

Keys = Sequence[str]

OUR_HOOK = re.compile(r"""(?:^|[\s/\\'"])awm-hook(?:\.exe)?['"]?(?:\s|$)""", re.IGNORECASE)
# The original AWM posts to its sidecar, and echoes a reminder to use its tools.
ORIGINAL_HOOK = re.compile(r"(?:127\.0\.0\.1|localhost):\d+/hooks/checkpoint|^echo\b.*\bmemory_(?:write|recall)\b")

SERVER = "agent-working-memory"

Shell = Literal["sh", "git-bash", "powershell"]


def container(document: dict[str, Any], keys: Keys, empty: Any, *, make: bool = True) -> Any:
    found: Any = document
    for depth, key in enumerate(keys, 1):
        wanted = empty if depth == len(keys) else {}
        found = found.setdefault(key, wanted) if make else found.get(key, wanted)
        if not isinstance(found, type(wanted)):
            raise ValueError(f"{'.'.join(keys[:depth])} is not {'a list' if wanted == [] else 'an object'}")
    return found


def prune(document: dict[str, Any], keys: Keys, spared: list[list[str]]) -> None:
    """Removes what is left empty, from the inside out."""
    for depth in range(len(keys), 0, -1):
        parent = container(document, keys[: depth - 1], {}, make=False)
        if parent.get(keys[depth - 1], True) or list(keys[:depth]) in spared:
            return
        del parent[keys[depth - 1]]


def empty_keys(value: dict[str, Any], above: list[str]) -> Iterator[list[str]]:
    """No edit goes deeper than two keys."""
    for key, each in value.items():
        if each in ({}, []):
            yield [*above, key]
        elif isinstance(each, dict) and not above:
            yield from empty_keys(each, [key])


def is_ours_or_original(command: str) -> object:
    return OUR_HOOK.search(command) or ORIGINAL_HOOK.search(command)


def drop_hooks(document: dict[str, Any], matches: Callable[[str], object], spared: dict[str, Any]) -> list[Keys]:
    """An entry that is as wanted keeps its position, by which Codex remembers that the user reviewed it."""
    touched: list[Keys] = []
    for event, entries in container(document, ["hooks"], {}, make=False).items():
        if not isinstance(entries, list):
            continue
        kept: list[Any] = []
        for entry in entries:
            handlers = _handlers(entry)
            foreign = [handler for handler in handlers if not matches(_command(handler))]
            if foreign == handlers or (entry == spared.get(event) and entry not in kept):
                kept.append(entry)
            elif foreign:
                kept.append(entry | {"hooks": foreign})
        if kept != entries:
            entries[:] = kept
            touched.append(["hooks", event])
    return touched


def _handlers(entry: object) -> list[Any]:
    return entry["hooks"] if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) else [entry]


def _command(handler: object) -> str:
    return str(handler.get("command") or handler.get("url") or "") if isinstance(handler, dict) else ""


def commands(entries: list[Any]) -> set[str]:
    return {_command(handler) for entry in entries for handler in _handlers(entry)}


@dataclass(frozen=True)
class Edit:
    """The methods take the file's text, and raise `ValueError` if it cannot be understood."""

    what: ClassVar[str]
    path: Path

    def added(self, text: str) -> str:
        raise NotImplementedError

    def removed(self, text: str, empty: list[list[str]]) -> str:
        """`empty` is what `empty_keys` gave before the first set-up."""
        raise NotImplementedError

    def works(self, text: str) -> bool:
        """Whether the file has what matters of it, even if the user has changed a detail."""
        return self.added(text) == text

    def empty_keys(self, text: str) -> list[list[str]]:
        return []

    def variables(self, text: str) -> dict[str, Any]:
        """Those that the file gives our server."""
        return {}


@dataclass(frozen=True)
class Instructions(Edit):
    what = "instructions"
    body: str
    front_matter: str = ""

    def added(self, text: str) -> str:
        return formats.with_section(text or self.front_matter, self.body)

    def removed(self, text: str, empty: list[list[str]]) -> str:
        rest = formats.without_section(text)
        return "" if rest.splitlines() == self.front_matter.splitlines() and self.front_matter else rest

    def works(self, text: str) -> bool:
        return formats.without_section(text) != text


@dataclass(frozen=True)
class TomlServer(Edit):
    what = "MCP server"
    entry: dict[str, Any]

    def added(self, text: str) -> str:
        return formats.with_table(text, "mcp_servers", SERVER, self.entry)

    def removed(self, text: str, empty: list[list[str]]) -> str:
        return formats.with_table(text, "mcp_servers", SERVER, None)

    def works(self, text: str) -> bool:
        return _starts_alike(formats.table(text, "mcp_servers", SERVER), self.entry)

    def variables(self, text: str) -> dict[str, Any]:
        return variables_of(formats.table(text, "mcp_servers", SERVER))


@dataclass(frozen=True)
class JsonEdit(Edit):
    def add(self, document: dict[str, Any]) -> None:
        raise NotImplementedError

    def remove(self, document: dict[str, Any]) -> list[Keys]:
        """Returns the keys of what it took something from."""
        raise NotImplementedError

    def added(self, text: str) -> str:
        document = formats.load(text)
        self.add(document)
        return formats.dump(text, document)

    def removed(self, text: str, empty: list[list[str]]) -> str:
        document = formats.load(text)
        for keys in self.remove(document):
            prune(document, keys, empty)
        return formats.dump(text, document)

    def empty_keys(self, text: str) -> list[list[str]]:
        return list(empty_keys(formats.load(text), []))


@dataclass(frozen=True)
class JsonServer(JsonEdit):
    what = "MCP server"
    entry: dict[str, Any]

    def add(self, document: dict[str, Any]) -> None:
        container(document, ["mcpServers"], {})[SERVER] = self.entry

    def remove(self, document: dict[str, Any]) -> list[Keys]:
        return [] if container(document, ["mcpServers"], {}, make=False).pop(SERVER, None) is None else [["mcpServers"]]

    def works(self, text: str) -> bool:
        return _starts_alike(servers(text).get(SERVER), self.entry)

    def variables(self, text: str) -> dict[str, Any]:
        return variables_of(servers(text).get(SERVER))


@dataclass(frozen=True)
class Approval(JsonEdit):
    what = "approval"
    keys: Keys
    item: str

    def add(self, document: dict[str, Any]) -> None:
        if self.item not in (items := container(document, self.keys, [])):
            items.append(self.item)

    def remove(self, document: dict[str, Any]) -> list[Keys]:
        if self.item not in (items := container(document, self.keys, [], make=False)):
            return []
        items.remove(self.item)
        return [self.keys]


@dataclass(frozen=True)
class Hooks(JsonEdit):
    """`entries` has one for each event. An entry is a handler, or a group of handlers under `hooks`."""

    what = "hooks"
    entries: dict[str, dict[str, Any]]
    version: int | None = None
    replaces: bool = True

    def add(self, document: dict[str, Any]) -> None:
        if self.version:
            document.setdefault("version", self.version)
        emptied = drop_hooks(document, is_ours_or_original, self.entries) if self.replaces else []
        for event, entry in self.entries.items():
            if entry not in (entries := container(document, ["hooks", event], [])):
                entries.append(entry)
        for keys in emptied:
            prune(document, keys, [])

    def remove(self, document: dict[str, Any]) -> list[Keys]:
        return drop_hooks(document, OUR_HOOK.search, {})

    def works(self, text: str) -> bool:
        return not self.missing(text)

    def missing(self, text: str) -> dict[str, dict[str, Any]]:
        document = formats.load(text)
        return {
            event: entry
            for event, entry in self.entries.items()
            if not commands([entry]) <= commands(container(document, ["hooks", event], []))
        }


@dataclass(frozen=True)
class Leftover(Edit):
    """What the original AWM wrote to a file that we do not use. Set-up takes it out."""

    what = "the original AWM's entry removed"
    cleaned: Callable[[str], str]

    def added(self, text: str) -> str:
        return self.cleaned(text)

    def removed(self, text: str, empty: list[list[str]]) -> str:
        return text


@dataclass(frozen=True)
class LeftoverServer(Leftover):
    def variables(self, text: str) -> dict[str, Any]:
        return variables_of(servers(text).get(SERVER))


def without_server(text: str) -> str:
    return JsonServer(Path(), {}).removed(text, [["mcpServers"]])


def without_original_hooks(text: str) -> str:
    document = formats.load(text)
    for keys in drop_hooks(document, ORIGINAL_HOOK.search, {}):
        prune(document, keys, [])
    return formats.dump(text, document)


def servers(text: str) -> dict[str, Any]:
    return dict(container(formats.load(text), ["mcpServers"], {}))


def variables_of(entry: object) -> dict[str, Any]:
    return entry["env"] if isinstance(entry, dict) and isinstance(entry.get("env"), dict) else {}


def _starts_alike(found: object, wanted: dict[str, Any]) -> bool:
    return (
        isinstance(found, dict)
        and all(found.get(key) == wanted[key] for key in ("command", "args"))
        and all(variables_of(found).get(name) == value for name, value in variables_of(wanted).items())
        and found.get("enabled") is not False
    )


def command_line(shell: Shell, program: str, arguments: Sequence[str], variables: Mapping[str, str]) -> str:
    """The arguments are our own, and need no quotes."""
    if shell == "powershell":
        # Without the `&`, a quoted path is printed and not run.
        settings = [f"$env:{name}={_for_powershell(value)};" for name, value in variables.items()]
        return " ".join([*settings, "&", _for_powershell(program), *arguments])
    # Through `env`, because not every login shell knows `NAME=value command`.
    settings = ["env", *(f"{name}={value}" for name, value in variables.items())] if variables else []
    if settings and "=" in program:
        raise InvalidInput(f"A hook cannot run {program}, which has `=` in its path. Install awm elsewhere.")
    return shlex.join([*settings, program.replace("\\", "/") if shell == "git-bash" else program, *arguments])


def invocation(shell: Shell, line: str) -> list[str]:
    if shell == "powershell":
        return ["powershell", "-NoProfile", "-Command", line]
    return ["bash" if shell == "git-bash" else "/bin/sh", "-c", line]


def _for_powershell(word: str) -> str:
    # PowerShell takes typographic quotes for quotes, too.
    return "'" + "".join(char * 2 if char in "'‘’‚‛" else char for char in word) + "'"
