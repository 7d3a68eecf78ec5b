"""The MCP door: the tools, their hosting over HTTP, and the stdio relay. The relay imports this, so it stays empty."""

# The tool that a model is asked to save a correction with.
NOTE_TOOL = "memory_write"
