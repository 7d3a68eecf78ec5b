"""`mcp`. With no options, `awm.__main__` runs it without loading the command line."""

import os

from awm import checks
from awm.cli.app import command
from awm.cli.call import Call


@command("mcp", data=False)
def mcp(call: Call) -> None:
    """Offer the memory's tools to an MCP client, on standard input and output."""
    from awm.mcp import relay

    environ = dict(os.environ)
    if call.store is not None:
        environ |= {"AWM_STORE_URL": "", "AWM_DB_PATH": checks.text("store", call.store)}
    if call.agent is not None:
        environ["AWM_AGENT_ID"] = checks.name("agent", call.agent)
    relay.run(environ)
