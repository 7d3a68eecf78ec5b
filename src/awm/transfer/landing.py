"""Writes one pool's share of a source, or one step's part of that."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from awm.records import Engram, Revision
from awm.store import clusters, entries, memories, moving, pins, pools, tasks
from awm.store.pools import Change, Scope
from awm.store.rows import Row, from_millis
from awm.transfer import cargo as sources
from awm.transfer import chains
from awm.transfer.cargo import Cargo
from awm.transfer.format import LINKS, PARTS
from awm.writing import retiring

Parts = Mapping[str, Sequence[sources.Row]]


def land(change: Change, caller: Scope, cargo: Cargo, incoming: Sequence[Engram], parts: Parts) -> Counter[str]:
    """Counts the memories that were `added` and `updated`, and the new rows of each kind."""
    scope = Scope(None, (pools.name_of(change.tx, change.pool),))
    named = {id for engram in incoming for link in ("id", *LINKS) if (id := getattr(engram, link))}
    named |= {id for rows in parts.values() for row in rows for id in row.ends}
    stored = memories.by_id(change.tx, scope, list(named))
    wanted = chains.joined(change, cargo, incoming, stored)

    new = [engram for id, engram in wanted.items() if id not in stored]
    added = memories.insert(change, new)
    changed = {id: row._replace(engram=wanted[id]) for id, row in stored.items() if wanted[id] != row.engram}
    memories.save(change, *changed.values())
    rows = stored | changed | {row.engram.id: row for row in added}
    for row in added:
        if entries.is_synthesis(row.engram):
            clusters.cite(change, row.seq, list({each.id for each in row.engram.references if each.id}))

    reworded = _add_revisions(change, caller, cargo, parts.get("revision", ()), rows, stored)
    counts = _add_parts(change, parts, rows, stored)
    sections = {row.ends[0] for row in parts.get("section", ())}
    for id, row in changed.items():
        if row.engram.retired_at and not stored[id].engram.retired_at and id not in sections:
            moving.untrack_section(change, row.seq)
        _follow(change, cargo, stored[id].engram, row, rows)
    updated = changed.keys() | reworded
    unchanged = sum(engram.id in stored and engram.id not in updated for engram in incoming)
    return counts + Counter(added=len(added), updated=len(updated), unchanged=unchanged)


def _add_parts(change: Change, parts: Parts, rows: Mapping[str, Row], stored: Mapping[str, Row]) -> Counter[str]:
    counts = Counter[str]()
    for kind, given in parts.items():
        if kind != "revision":
            # Where the store has the memory, it knows better whether the file still has that section.
            wanted = [each for each in given if kind != "section" or each.ends[0] not in stored]
            # A memory may have been forgotten since an earlier step stored it.
            wanted = [each for each in wanted if all(id in rows for id in each.ends)]
            values = [(*(rows[id].seq for id in each.ends), *each.values) for each in wanted]
            counts[kind] = moving.add(change, PARTS[kind].table, values)
    return counts


def _add_revisions(
    change: Change,
    caller: Scope,
    cargo: Cargo,
    given: Sequence[sources.Row],
    rows: Mapping[str, Row],
    stored: Mapping[str, Row],
) -> set[str]:
    """A stored memory takes the incoming text if that has all of its revisions and more. Returns those that grew."""
    incoming = defaultdict(list)
    for _, (id,), (at, origin, tags, concept, content), _ in given:
        wording = {"origin": origin, "tags": tuple(json.loads(tags)), "concept": concept, "content": content}
        incoming[id].append(Revision(memory_id=id, recorded_at=from_millis(at), **wording))
    grown = set()
    for id, row in rows.items():
        theirs = cargo.memories.get(id, row.engram)
        differs = (theirs.concept, theirs.content) != (row.engram.concept, row.engram.content)
        known = memories.revisions(change.tx, row) if id in stored and (differs or id in incoming) else []
        new = [revision for revision in incoming.get(id, ()) if revision not in known]
        if new and id in stored and not _may_reword(change, caller, row, differs):
            cargo.remark(cargo.places.get(id), f"{id} is pinned, guarded or another agent's, so it keeps its text.")
            continue
        for revision in new:
            memories.add_revision(change, row, revision)
        if new and id in stored:
            grown.add(id)
        if id in grown and set(known) <= set(incoming[id]):
            memories.save_text(change, row.changed(concept=theirs.concept, content=theirs.content, tags=theirs.tags))
        elif differs and not known and not entries.is_synthesis(row.engram):
            cargo.remark(cargo.places[id], "The store has other text under this id, and keeps it.")
    return grown


def _may_reword(change: Change, caller: Scope, row: Row, differs: bool) -> bool:
    """Else a file could put its own words under another's name, or in a pinned note's place."""
    return caller.allows_agent(row.engram.agent) and not (differs and pins.is_marked(change.tx, row))


def _follow(change: Change, cargo: Cargo, was: Engram, row: Row, rows: Mapping[str, Row]) -> None:
    """Does what retiring or finishing it here would have done."""
    engram = row.engram
    if engram.retired_at and not was.retired_at:
        if successor := rows.get(engram.superseded_by or engram.retracted_by or ""):
            retiring.hand_over(change, row, successor, "causal" if engram.superseded_by else "invalidation", cargo.now)
        else:
            retiring.let_go(change, row)
    elif engram.task_status != was.task_status:
        tasks.release(change, engram.id)
