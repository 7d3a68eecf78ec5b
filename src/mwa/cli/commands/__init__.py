"""One module a topic. `mwa --help` lists the commands in this order.

It imports each module for that, so a module imports what is heavy inside its commands.
"""

COMMANDS = {
    "serve": "commands.serving:serve",
    "setup": "commands.setting_up:setup",
    "doctor": "commands.doctor:doctor",
    "run": "commands.running:run",
    "chat": "commands.running:chat",
    "runs": "commands.history:runs",
    "resume": "commands.running:resume",
    "stop": "commands.history:stop",
    "approve": "commands.approving:approve",
    "deny": "commands.approving:deny",
    "undo": "commands.history:undo",
    "schedule": "commands.scheduling:schedule",
    "watch": "commands.watching:watch",
    "connect": "app:connect",
    "ingest": "commands.mail:ingest",
    "mcp": "commands.servers:mcp",
    "egress": "commands.upkeep:egress",
    "forget": "commands.upkeep:forget",
    "consolidate": "commands.upkeep:consolidate",
}

# The commands under `mwa connect`.
CONNECT: dict[str, str] = {
    "telegram": "commands.messaging:telegram",
    "whatsapp": "commands.messaging:whatsapp",
    "gmail": "commands.mail:gmail",
    "outlook": "commands.mail:outlook",
}

ALIASES = {"google": "gmail", "microsoft": "outlook", "wizard": "serve"}
