"""Marks the hits that speak of code with what has become of that code."""

from collections.abc import Sequence
from dataclasses import replace

from awm import anchors
from awm.records import Hit
from awm.store.pools import Scope


def with_anchors(hits: Sequence[Hit], scope: Scope) -> list[Hit]:
    """Only where there is a checkout to look at. A team's server has none."""
    folder = scope.folder
    return [
        replace(hit, anchors=anchors.states(folder, hit.engram.anchors)) if folder and hit.engram.anchors else hit
        for hit in hits
    ]
