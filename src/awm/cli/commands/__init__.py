"""One module a topic. Importing one adds its commands, and `awm --help` lists them in this order."""

from importlib import import_module

from awm.cli.app import root

__all__ = ["root"]

for _topic in ("writing", "finding", "correcting", "ingesting", "upkeep", "serving"):
    import_module(f"{__name__}.{_topic}")
