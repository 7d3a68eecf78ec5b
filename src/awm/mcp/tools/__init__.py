"""One module a topic. Importing one adds its tools, and clients list them in this order."""

from importlib import import_module

from awm.mcp.toolbox import HIVE_TOOLS, TOOLS, Tool
from awm.memory import Memory

__all__ = ["CALLABLE", "TOOLS", "offered"]

for _topic in ("remembering", "correcting", "conversations", "resuming", "tasks", "compressing", "hive"):
    import_module(f"{__name__}.{_topic}")

# With the hive off its tools are not listed, and a call to one says how to switch it on.
CALLABLE = TOOLS | HIVE_TOOLS


def offered(memory: Memory) -> dict[str, Tool]:
    return CALLABLE if memory.unscoped().hive.enabled else TOOLS
