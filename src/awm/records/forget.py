"""What forgetting reports."""

from dataclasses import dataclass, field

from awm.records.conversations import Turn
from awm.records.memories import Engram


@dataclass(frozen=True, slots=True, kw_only=True)
class Forgotten:
    """What a forget deleted, or with `dry_run` would. `phrases` were cut out of whatever else held them.

    `changed` counts those other rows by their table, and `backups` are the ones that changed. `kept` are other notes
    that say the same, and `unreached` describes the places that may still hold a copy. A dry run gives the first
    `excerpts` of the turns and hive records that would lose words.
    """

    memories: tuple[Engram, ...] = ()
    turns: tuple[Turn, ...] = ()
    phrases: tuple[str, ...] = ()
    changed: dict[str, int] = field(default_factory=dict)
    backups: tuple[str, ...] = ()
    kept: tuple[Engram, ...] = ()
    unreached: tuple[str, ...] = ()
    excerpts: tuple[str, ...] = ()
    dry_run: bool = False
