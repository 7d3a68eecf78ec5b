"""Anchors: what the code that a note names looked like, and whether it still does."""

from awm.anchors.checking import states
from awm.anchors.checkout import branch
from awm.anchors.recording import record

__all__ = ["branch", "record", "states"]
