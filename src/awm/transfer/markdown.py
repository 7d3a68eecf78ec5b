"""A scope as a document for people. It cannot be imported."""

import re
from collections.abc import Iterator

from awm.engine import Engine
from awm.records import SHORT_ID_CHARS, Engram
from awm.store import moving, pools
from awm.store.pools import Scope
from awm.text.printable import one_line, printable

# What a viewer would run or fetch: HTML, a link, an image, or the definition of one.
_LIVE = re.compile(r"<\S|\]\(|\]:")


def lines(engine: Engine, scope: Scope, *, active_only: bool = False) -> Iterator[str]:
    with engine.database.read() as tx:
        yield f"# Memories, as of {engine.now():%Y-%m-%d}\n"
        for pool, name, _ in pools.in_scope(tx, scope):
            yield f"\n## {_inline(name.replace(':', ' ', 1))}\n"
            for row in moving.memories(tx, pool, retracted=not active_only):
                yield from (line + "\n" for line in _section(row.engram))


def _section(engram: Engram) -> Iterator[str]:
    status = f" ({engram.status})" if engram.retired_at else ""
    yield from ("", f"### {_inline(engram.concept)}{status}", "", " · ".join(_facts(engram)), "")
    text = printable(engram.content).strip("\n")
    if _LIVE.search(text):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        text = f"{fence}text\n{text}\n{fence}"
    # Quoted, so that its own headings and open fences end with it.
    yield from (f"> {line}".rstrip() for line in text.split("\n"))


def _facts(engram: Engram) -> Iterator[str]:
    yield from (f"`{engram.id[:SHORT_ID_CHARS]}`", f"{engram.created_at:%Y-%m-%d}", engram.memory_class, engram.origin)
    if engram.task_status:
        yield f"task: {engram.task_status.replace('_', ' ')}"
    links = {"superseded": engram.superseded_by, "corrected": engram.retracted_by, "blocked": engram.blocked_by}
    yield from (f"{verb} by `{id[:SHORT_ID_CHARS]}`" for verb, id in links.items() if id)
    if engram.retired_reason:
        yield f"reason: {_inline(engram.retired_reason)}"
    if engram.tags:
        yield f"tags: {_inline(', '.join(engram.tags))}"


def _inline(text: str) -> str:
    return re.sub(r"[\\<\[`]", r"\\\g<0>", one_line(text))
