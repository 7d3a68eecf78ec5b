"""One module a topic. Importing one adds its tools, and clients list them in this order."""

from importlib import import_module

from awm.mcp.toolbox import TOOLS

__all__ = ["TOOLS"]

for _topic in ("remembering", "correcting", "resuming", "tasks", "compressing"):
    import_module(f"{__name__}.{_topic}")
