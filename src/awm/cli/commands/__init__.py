"""One module a topic. Importing one adds its commands, and `awm --help` lists them in this order."""

from importlib import import_module

from awm.cli.app import root

__all__ = ["root"]

_SECTIONS = {
    "Connect an agent": ("setting_up",),
    "Write and find": ("writing", "ingesting", "recalling", "finding", "conversations", "ui"),
    "Correct and teach": ("correcting", "forget", "reviewing", "teaching"),
    "Steer what agents are shown": ("pinning", "priming", "projects"),
    "Track work": ("tasks", "checkpoints"),
    "Query tagged records": ("records",),
    "Move and share": ("transferring", "syncing", "backing_up"),
    "Run a team": ("keys", "hive", "migrating"),
    "Look after the store": ("sleeping", "figures", "upkeep", "serving", "background", "mcp"),
}

for _heading, _topics in _SECTIONS.items():
    for _topic in _topics:
        import_module(f"{__name__}.{_topic}")
    root.close_section(_heading)
