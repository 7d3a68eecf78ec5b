"""Whether a client's files still hold what set-up wrote."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from awm.errors import InvalidInput
from awm.setup import clients, files, hooks, programs
from awm.setup.doctor.findings import Finding
from awm.setup.edits import Edit, Hooks, Instructions, JsonServer, TomlServer
from awm.setup.formats import json_text
from awm.setup.installing import understanding
from awm.setup.receipts import Installation

_COMMANDS = (Hooks, JsonServer, TomlServer)


def check(installation: Installation, environ: Mapping[str, str]) -> Iterator[Finding]:
    fix = f"Run `{installation.command}` again, with the options that you gave it."
    edits = clients.edits_for(installation, environ)
    yield from (found for edit in edits if isinstance(edit, Hooks) for found in _update(edit, installation))
    yield from dict.fromkeys(_checked(edit, fix) for edit in edits)
    if installation.client != "http" and (doubt := programs.doubt(installation.program)):
        yield Finding("warning", "commands", f"{installation.program} may not last.", doubt)


def strays(place: Installation, environ: Mapping[str, str]) -> Iterator[Finding]:
    """Entries that set-up has no receipt for. They may have come with a clone, so they are never run."""
    for edit in clients.all_edits(place, environ):
        if isinstance(edit, _COMMANDS):
            try:
                with understanding(edit.path):
                    text = _text(edit.path)
                    if edit.removed(text, []) != text:
                        detail = f"{edit.path} has an entry that this awm did not write, so it was not tried."
                        yield Finding("warning", edit.what, detail, f"Run `{place.command}` to replace it.")
            except InvalidInput as error:
                yield Finding("warning", edit.what, str(error), f"Repair it before `{place.command}`.")


def _update(edit: Hooks, installation: Installation) -> Iterator[Finding]:
    """Adds the events that an earlier release did not know to hooks that are otherwise whole."""
    earlier = replace(
        edit, entries={name: each for name, each in edit.entries.items() if name not in hooks.ADDED_LATER}
    )
    try:
        with understanding(edit.path):
            before = files.read(edit.path)
            text = files.decode(before)
            if edit.works(text) or not earlier.works(text):
                return
            added = edit.missing(text)
            after = files.encode(replace(edit, entries=added, replaces=False).added(text), before)
        files.apply([files.Change(files.real(edit.path), before, after, private=installation.everywhere)])
    except InvalidInput as error:
        yield Finding("warning", edit.what, f"They cannot be brought up to date. {error}", "Repair that file.")
    else:
        steps = (
            "Approve them when Codex asks, or with /hooks." if installation.client == "codex" else "Restart the client."
        )
        yield Finding("warning", edit.what, f"Added {' and '.join(added)} to {edit.path}.", steps)


def _checked(edit: Edit, fix: str) -> Finding:
    found = Finding("ok", edit.what, str(edit.path))
    try:
        with understanding(edit.path):
            text = _text(edit.path)
            if not edit.works(text):
                detail = f"Missing from {edit.path}, or changed."
                return Finding("failure" if isinstance(edit, _COMMANDS) else "warning", edit.what, detail, fix)
            if isinstance(edit, Hooks) and json_text.load(text).get("disableAllHooks"):
                return replace(found, status="failure", fix="Take disableAllHooks out of that file.")
            if not isinstance(edit, Instructions) and edit.added(text) != text:
                return Finding("warning", edit.what, f"Changed in {edit.path}, or set up by an older awm.", fix)
    except InvalidInput as error:
        return Finding("failure", edit.what, str(error), f"Then: {fix}")
    return found


def _text(path: Path) -> str:
    return files.decode(files.read(path))
