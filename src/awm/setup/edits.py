"""The things that set-up puts into a file. Each can be added, removed and looked for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from awm.setup.documents import Keys, container, empty_keys, prune
from awm.setup.formats import json_text, markdown, toml_text
from awm.setup.hook_entries import ORIGINAL_HOOK, OUR_HOOK, commands, drop_hooks, is_ours_or_original

SERVER = "agent-working-memory"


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
        return markdown.with_section(text or self.front_matter, self.body)

    def removed(self, text: str, empty: list[list[str]]) -> str:
        rest = markdown.without_section(text)
        return "" if rest.splitlines() == self.front_matter.splitlines() and self.front_matter else rest

    def works(self, text: str) -> bool:
        return markdown.without_section(text) != text


@dataclass(frozen=True)
class TomlServer(Edit):
    what = "MCP server"
    entry: dict[str, Any]

    def added(self, text: str) -> str:
        return toml_text.with_table(text, "mcp_servers", SERVER, self.entry)

    def removed(self, text: str, empty: list[list[str]]) -> str:
        return toml_text.with_table(text, "mcp_servers", SERVER, None)

    def works(self, text: str) -> bool:
        return _starts_alike(toml_text.table(text, "mcp_servers", SERVER), self.entry)

    def variables(self, text: str) -> dict[str, Any]:
        return variables_of(toml_text.table(text, "mcp_servers", SERVER))


@dataclass(frozen=True)
class JsonEdit(Edit):
    def add(self, document: dict[str, Any]) -> None:
        raise NotImplementedError

    def remove(self, document: dict[str, Any]) -> list[Keys]:
        """Returns the keys of what it took something from."""
        raise NotImplementedError

    def added(self, text: str) -> str:
        document = json_text.load(text)
        self.add(document)
        return json_text.dump(text, document)

    def removed(self, text: str, empty: list[list[str]]) -> str:
        document = json_text.load(text)
        for keys in self.remove(document):
            prune(document, keys, empty)
        return json_text.dump(text, document)

    def empty_keys(self, text: str) -> list[list[str]]:
        return list(empty_keys(json_text.load(text), []))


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
        document = json_text.load(text)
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
    document = json_text.load(text)
    for keys in drop_hooks(document, ORIGINAL_HOOK.search, {}):
        prune(document, keys, [])
    return json_text.dump(text, document)


def servers(text: str) -> dict[str, Any]:
    return dict(container(json_text.load(text), ["mcpServers"], {}))


def variables_of(entry: object) -> dict[str, Any]:
    return entry["env"] if isinstance(entry, dict) and isinstance(entry.get("env"), dict) else {}


def _starts_alike(found: object, wanted: dict[str, Any]) -> bool:
    return (
        isinstance(found, dict)
        and all(found.get(key) == wanted[key] for key in ("command", "args"))
        and all(variables_of(found).get(name) == value for name, value in variables_of(wanted).items())
        and found.get("enabled") is not False
    )
