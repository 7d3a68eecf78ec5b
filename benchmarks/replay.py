"""Real conversations, played through what the hooks call. `../shared/tools/replay.py` drives and scores it."""

from datetime import UTC, datetime
from pathlib import Path

from awm import Command, Memory, Primed, Reply
from awm.mcp import NOTE_TOOL


class Host:
    """Each method is one hook's call, with its defaults."""

    def __init__(self, folder: Path, **options) -> None:
        self.now = datetime.now(UTC)
        self.memory = Memory(folder / "memory.db", agent="project", clock=lambda: self.now, **options)

    def start(self, conversation, at, branch):
        self.now = at
        return _entries(self.memory.conversations.start(conversation, branch=branch))

    def prompt(self, conversation, at, branch, prompt):
        self.now = at
        self.primed = self.memory.prime(prompt, session=conversation, branch=branch, note_tool=NOTE_TOOL)
        return _entries(self.primed)

    def before_tool(self, conversation, command, paths):
        return _entries(self.memory.conversations.before_tool(conversation, command=command, paths=paths))

    def after_failure(self, conversation, command, error):
        return _entries(self.memory.conversations.after_failure(conversation, command=command, error=error))

    def finish(self, turn):
        learned = self.memory.learn(
            self.primed,
            turn["answer"],
            files=turn["edited"],
            read=turn["read"],
            commands=[Command(each["run"], each.get("error")) for each in turn["commands"]],
            replies=[Reply(each["kind"], each["text"]) for each in turn["replies"]],
        )
        return [each.content for each in learned.captured]

    def end(self, conversation):
        self.memory.conversations.checkpoint(conversation)

    def close(self):
        self.memory.close()


def _entries(primed: Primed) -> list[tuple[str | None, str]]:
    """The whole text, fence included, cut where each line starts, with the conversation that the line is from."""
    starts = [primed.text.index(line.text) for line in primed.lines[1:]]
    cuts = zip([0, *starts], [*starts, None], strict=True)
    return [(line.session, primed.text[start:end]) for line, (start, end) in zip(primed.lines, cuts, strict=False)]
