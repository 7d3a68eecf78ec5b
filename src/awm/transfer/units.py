"""Cuts one pool's share of a source into units, after any of which the store is whole: no link leads nowhere."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from awm.records import Engram
from awm.transfer.cargo import Row

_VERSIONS = ("supersedes", "superseded_by", "retracted_by")


class Unit(NamedTuple):
    """Memories with their places in the source, and other records with their kinds."""

    memories: list[tuple[int, Engram]]
    parts: list[tuple[str, Row]]


def units_of(incoming: Sequence[Engram], parts: Mapping[str, Sequence[Row]]) -> list[Unit]:
    """A fact's versions are stored together, where its newest stands, so that current memories keep their order.

    What a memory waits for or refers to comes no later than it. Edges and the like come last.
    """
    places = {engram.id: place for place, engram in enumerate(incoming)}
    needs: dict[str, list[str]] = defaultdict(list)
    for engram in incoming:
        for other in filter(places.__contains__, (getattr(engram, link) for link in _VERSIONS)):
            needs[engram.id].append(other)
            needs[other].append(engram.id)
        targets = (engram.blocked_by, *(reference.id for reference in engram.references))
        needs[engram.id] += [id for id in targets if id and id in places]
    own, rest = defaultdict(list), []
    for kind, rows in parts.items():
        for row in rows:
            if len(row.ends) == 1 and row.ends[0] in places:
                own[row.ends[0]].append((kind, row))
            else:
                rest.append(Unit([], [(kind, row)]))
    units, taken = [], set()
    waiting = {each.id for each in incoming if (each.superseded_by or each.retracted_by) in places}
    # Versions that run in a circle have no newest.
    for first in sorted(places, key=waiting.__contains__):
        if first not in taken:
            found = [first]
            taken.add(first)
            for id in found:
                found += (new := [other for other in dict.fromkeys(needs[id]) if other not in taken])
                taken.update(new)
            memories = [(places[id], incoming[places[id]]) for id in found]
            units.append(Unit(memories, [part for id in found for part in own[id]]))
    return [*units, *rest] or [Unit([], [])]


def joined(units: Sequence[Unit]) -> tuple[list[Engram], dict[str, list[Row]]]:
    parts = defaultdict(list)
    for kind, row in (part for unit in units for part in unit.parts):
        parts[kind].append(row)
    placed = sorted((each for unit in units for each in unit.memories), key=lambda each: each[0])
    return [engram for _, engram in placed], parts
