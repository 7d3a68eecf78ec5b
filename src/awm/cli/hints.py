"""What to say when nothing was found."""

from awm.cli.call import Call

_MAX_NAMED_AGENTS = 5


def explain_nothing(call: Call, otherwise: str) -> None:
    """The agent follows from the working folder, so a user in another folder may think that all is lost."""
    memory = call.memory
    if not memory.search(limit=1) and (others := [name for name in memory.unscoped().agents() if name != memory.agent]):
        names = ", ".join(others[:_MAX_NAMED_AGENTS]) + (" and more" if len(others) > _MAX_NAMED_AGENTS else "")
        call.output.note(f"The agent {memory.agent} has no current memories. Choose another with --agent: {names}.")
    elif call.output.is_terminal:
        call.output.note(otherwise)
