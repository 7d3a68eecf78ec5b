"""Just before a tool runs: the memories that name its command or its paths, and any guard on them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from awm import checks
from awm.access.visitors import workplace_of
from awm.anchors.checkout import root_of
from awm.conversations.conversation import Conversation
from awm.recall import budget, rendering
from awm.recall.marking import with_anchors
from awm.recall.request import Request
from awm.records import Engram, Hit, Primed
from awm.store import conflicts, pins
from awm.store.pools import Scope
from awm.text import mentions, shell, triggers
from awm.text.excerpts import excerpt
from awm.text.terms import terms

MAX_SHOWN = 2
# Of the memories that share a key, the newest few are read.
MAX_READ = 50
MAX_PATHS = 100
LINE_CHARS = 300


def before_tool(conversation: Conversation, command: str | None, paths: Sequence[str], max_tokens: int) -> Primed:
    request = Request(query="", max_tokens=checks.integer("max_tokens", max_tokens, 1))
    command = "" if command is None else _usable("command", command)
    paths = [_located(conversation.scope, _usable("paths", path)) for path in checks.items("paths", paths, MAX_PATHS)]
    guarding = _guarding(conversation, command, paths)
    naming = {each: why for each, why in _naming(conversation, command, paths).items() if each not in guarding}
    whys = guarding | dict(list(naming.items())[:MAX_SHOWN])
    if not whys:
        return Primed(session=conversation.session)
    wanted = set(terms(" ".join([command[:LINE_CHARS], *paths])))
    hits = [
        Hit(
            engram=each,
            score=1,
            confidence=1,
            summary=excerpt(each.content, wanted, LINE_CHARS),
            label="guard" if each in guarding else None,
        )
        for each in whys
    ]
    hits = budget.fit(
        with_anchors(hits, conversation.scope), request, lambda hit, chars: excerpt(hit.content, wanted, chars)
    )
    text = rendering.fenced([rendering.entry(hit) for hit in hits])
    primed = conversation.hand_over("tool", text, hits, [whys[hit.engram] for hit in hits])
    return replace(primed, guarded=bool(guarding))


def _usable(field: str, text: str) -> str:
    """A stray byte must not get a command past its guard."""
    return checks.NOT_TEXT.sub("\ufffd", checks.string(field, text, checks.MAX_INTEGER))


def _located(scope: Scope, path: str) -> str:
    """From the checkout's root if it lies within, as notes name it. The folders above the root say nothing."""
    if folder := scope.folder:
        root = root_of(folder)
    elif workplace := workplace_of(scope):
        folder, root = Path(workplace.folder), Path(workplace.root)
        if PureWindowsPath(workplace.folder).drive:
            folder, path = Path(), PureWindowsPath(workplace.folder, path).as_posix()
    else:
        return path
    whole = Path(os.path.normpath(folder / path))
    return (whole.relative_to(root) if whole.is_relative_to(root) else whole).as_posix()


def _touches(scope: Scope, named: str, paths: Sequence[str]) -> bool:
    named = _located(scope, named) if named.startswith("/") else named
    return any(shell.touches(named, path) for path in paths)


def _guarding(conversation: Conversation, command: str, paths: list[str]) -> dict[Engram, str]:
    """A guard holds every time, whether or not its note was shown before."""
    with conversation.engine.database.read() as tx:
        guards = pins.listed(tx, conversation.scope, guards=True)
    touched = _touched(conversation.scope, command, paths) if guards else []
    return {
        guard.row.engram: f"guard on {guard.pattern}"
        for guard in guards
        if _meets(conversation.scope, guard.kind, guard.pattern, command, touched)
    }


def meets(scope: Scope, kind: str, pattern: str, command: str, paths: Sequence[str]) -> bool:
    """Whether a guard holds for this use of a tool."""
    command, located = _usable("command", command), [_located(scope, _usable("paths", path)) for path in paths]
    return _meets(scope, kind, pattern, command, _touched(scope, command, located))


def _touched(scope: Scope, command: str, paths: list[str]) -> list[str]:
    return paths + [_located(scope, path) for path in triggers.arguments(command)]


def _meets(scope: Scope, kind: str, pattern: str, command: str, touched: list[str]) -> bool:
    return shell.runs(pattern, command) if kind == "command" else _touches(scope, pattern, touched)


def _naming(conversation: Conversation, command: str, paths: list[str]) -> dict[Engram, str]:
    """Newest first, without those that are in the context already or seem to be outdated."""
    with conversation.engine.corpus(conversation.scope, None) as corpus:
        holders = [slots for slots, _ in corpus.occurrences(triggers.terms_of_use(command, paths))]
        slots = np.unique(np.concatenate([np.empty(0, np.intp), *holders]))
        rows = corpus.rows(slots[corpus.allowed()[slots]][-MAX_READ:]).values()
        named = {row: name for row in rows if (name := _named_by(conversation, row.engram, command, paths))}
        current = [row for row in named if not conflicts.outdating(corpus.tx, row.pool, row.seq)]
    return {
        row.engram: f"names {named[row]}"
        for row in sorted(current, key=lambda row: row.engram.created_at, reverse=True)
        if row.engram.stage != "archived" and row.engram.id not in conversation.in_context
    }


def _named_by(conversation: Conversation, engram: Engram, command: str, paths: list[str]) -> str | None:
    text = f"{engram.concept}\n{engram.content}"
    commands = (name for name in mentions.commands(text, engram.tags) if shell.runs(name, command))
    files = (name for name in mentions.paths(text, engram.tags) if _touches(conversation.scope, name, paths))
    return next(commands, None) or next(files, None)
