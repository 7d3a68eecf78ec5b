"""All that the loop asks of a memory."""

from mwa.records import Outcome, Run
from mwa.tools import Tool


class Knowledge:
    """This one serves a run without a memory: it knows nothing and keeps nothing."""

    def rules(self) -> list[str]:
        """The owner's standing rules, the newest first."""
        return []

    def prime(self, run: Run, tokens: int) -> str:
        """What opens the run."""
        return ""

    def recall(self, cue: str, tokens: int) -> str:
        """What bears on the cue and is not in the prompt yet."""
        return ""

    def brief(self, instruction: str, tokens: int) -> str:
        """What a worker should know, which has seen nothing."""
        return ""

    def tools(self) -> list[Tool]:
        return []

    def trimmed(self) -> None:
        """Steps have left the prompt, and with them what was recalled there."""

    def wonder(self, question: str) -> None:
        """Keeps a question that nobody could answer."""

    def sleep(self) -> None:
        """Between two phases."""

    def learn(self, run: Run, outcome: Outcome) -> None:
        """When the run has ended."""
