"""Whether anchored code is still as it was. It runs before every prompt: only code that is gone costs a search."""

from collections.abc import Sequence
from pathlib import Path

from awm.anchors import checkout, fingerprints
from awm.anchors.moves import Search
from awm.records import Anchor, AnchorState


def states(folder: Path, anchors: Sequence[Anchor]) -> tuple[AnchorState, ...]:
    """One state for each anchor, in order. Code that both moved and changed is `changed`, with `moved_to`."""
    if not anchors:
        return ()
    root = checkout.root_of(folder)
    search = Search(root)
    return tuple(_state(root, anchor, search) for anchor in anchors)


def _state(root: Path, anchor: Anchor, search: Search) -> AnchorState:
    path, symbol = anchor.path, anchor.symbol
    file = checkout.file_inside(root, path)
    try:
        fingerprint = fingerprints.of_file(file, symbol) if file else None
    except fingerprints.UnreadableError:
        return AnchorState(path=path, symbol=symbol, state="changed")
    if fingerprint:
        return AnchorState(path=path, symbol=symbol, state="fresh" if fingerprint == anchor.fingerprint else "changed")
    if moved := search.find(anchor):
        moved_to, fingerprint = moved
        same = fingerprint == anchor.fingerprint
        return AnchorState(path=path, symbol=symbol, state="moved" if same else "changed", moved_to=moved_to)
    return AnchorState(path=path, symbol=symbol, state="missing")
