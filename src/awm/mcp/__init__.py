"""The MCP door: the tools, their hosting over HTTP, and the stdio relay. The relay imports this, so it stays empty."""
