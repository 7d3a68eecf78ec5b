"""What every stage of a run has at hand."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from awm import Memory
from mwa.config import Config
from mwa.ledger import Ledger
from mwa.loop.knowledge import Knowledge
from mwa.loop.state import State
from mwa.models import Chat, Models
from mwa.records import Reason, Run, Usage
from mwa.tools import Tool, Toolbox

_STATE = TypeAdapter(State)


class Halt(Exception):
    """Ends the work, from any depth."""

    def __init__(self, reason: Reason | Literal["waiting"], summary: str) -> None:
        super().__init__(summary)
        self.reason, self.summary = reason, summary


def saved_state(ledger: Ledger, run_id: str) -> State:
    state = _STATE.validate_python(ledger.runs.state(run_id) or {})
    for step in (*state.lead.steps, *state.thread.steps) if state.masked else ():
        # Signed thinking is bound to the text that it followed.
        step.native = None
    return state


@dataclass(kw_only=True)
class Desk:
    run: Run
    state: State
    config: Config
    ledger: Ledger
    models: Models
    knowledge: Knowledge
    memory: Memory | None
    extra: Sequence[Tool] = ()
    closing: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def toolbox(self) -> Toolbox:
        """Opened on first use, so that a greeting starts no server."""
        toolbox = Toolbox(
            self.run,
            config=self.config,
            ledger=self.ledger,
            memory=self.memory,
            extra=self.extra,
            saved=self.state.toolbox,
            stopped=self.must_stop,
            has_read_outside=lambda: self.state.outside,
        )
        self.closing.enter_context(toolbox)
        for problem in toolbox.problems:
            self.emit("warning", message=problem)
        return toolbox

    @property
    def chat(self) -> Chat:
        return self.models.strong if self.state.thread.progress.strong else self.models.cheap

    def emit(self, kind: str, /, **data: Any) -> None:
        self.ledger.events.add(self.run.id, kind, **data)

    def save(self, spent: Usage | None = None) -> None:
        if "toolbox" in vars(self):
            self.state.toolbox = self.toolbox.saved()
        with self.ledger.together():
            self.ledger.runs.save_state(self.run.id, _STATE.dump_python(self.state))
            if spent:
                self.ledger.spend.add(self.run.id, spent)

    def must_stop(self) -> bool:
        interrupted = self.ledger.runs.interruption(self.run.id)
        return bool(interrupted) or not self.ledger.spend.seconds_left(self.run.id, self.config)

    def halt_if_told(self) -> None:
        """At the owner's Stop, or when the time is up."""
        if self.ledger.runs.interruption(self.run.id):
            raise Halt("stopped", "Stopped before the work was finished.")
        if not self.ledger.spend.seconds_left(self.run.id, self.config):
            self.halt_if_spent()

    def halt_if_spent(self) -> None:
        if limit := self.ledger.spend.limit_reached(self.run.id, self.config):
            raise Halt("budget", " ".join([limit, *(fault.partition("\n")[0] for fault in self.state.faults)]))

    def shown(self, path: str) -> str:
        """A path as the model and the owner would write it."""
        return str(Path(path).relative_to(self.run.folder)) if Path(path).is_relative_to(self.run.folder) else path
