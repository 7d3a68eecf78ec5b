"""All that a run knows of itself. It is saved at each step, and is all that `mwa resume` needs."""

import time
from dataclasses import dataclass, field, replace

from mwa.loop.words import closest
from mwa.models import Step


@dataclass
class Claim:
    """What a model says when it finishes."""

    summary: str
    succeeded: bool = True


@dataclass
class Command:
    text: str
    exit_code: int | None
    last_line: str
    # How many writes of files came before it.
    writes: int

    @property
    def ok(self) -> bool:
        return self.exit_code == 0


@dataclass
class Deeds:
    """What the harness saw happen, whatever the model says. `effects` counts the calls that changed something."""

    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    unwritten: list[str] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    writes: int = 0
    effects: int = 0
    lookups: int = 0
    failures: int = 0

    def add(self, later: "Deeds") -> None:
        self.read = list(dict.fromkeys(self.read + later.read))
        self.written = list(dict.fromkeys(self.written + later.written))
        self.unwritten = [path for path in dict.fromkeys(self.unwritten + later.unwritten) if path not in later.written]
        self.commands += [replace(command, writes=self.writes + command.writes) for command in later.commands]
        self.writes += later.writes
        self.effects += later.effects
        self.lookups += later.lookups
        self.failures += later.failures


@dataclass
class Progress:
    """`seen` holds a digest of each call with its result. `calm` and the idle counts are of steps in a row."""

    seen: list[str] = field(default_factory=list)
    idle_steps: int = 0
    idle_calls: int = 0
    refusals: int = 0
    setbacks: int = 0
    calm: int = 0
    strong: bool = False


@dataclass
class Thread:
    """One model's conversation. `recap` stands for the steps that have left it, and `running` names calls under way."""

    opening: str = ""
    recap: str = ""
    steps: list[Step] = field(default_factory=list)
    taken: int = 0
    running: list[str] = field(default_factory=list)
    # The last step has yet to be judged. So far it has brought something `fresh`, or has `failed`.
    open: bool = False
    fresh: bool = False
    failed: bool = False
    claim: Claim | None = None
    deeds: Deeds = field(default_factory=Deeds)
    progress: Progress = field(default_factory=Progress)


@dataclass
class Worker:
    """It answers the lead's last `dispatch`, and may not change `tests`."""

    thread: Thread
    tests: list[str]
    number: int


@dataclass
class Plan:
    """`current` counts from 1, and is 0 until the model has taken the plan up."""

    steps: list[str] = field(default_factory=list)
    current: int = 0
    reminded: bool = False


@dataclass
class Recalled:
    """What the run has had from the memory (`shown`, each id with its text), and given it (`kept`)."""

    priming: str | None = None
    shown: dict[str, str] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


@dataclass
class State:
    """`outside` is set for good once the run has read text that is not its owner's. It `follows` earlier turns."""

    system: str = ""
    lead: Thread = field(default_factory=Thread)
    worker: Worker | None = None
    dispatches: int = 0
    plan: Plan = field(default_factory=Plan)
    recalled: Recalled = field(default_factory=Recalled)
    outside: bool = False
    follows: bool = False
    small_talk: bool = False
    question: str | None = None
    # Why the last claim was refused, and the gist of each reason so far.
    faults: list[str] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    # The steps that have left the prompt. They hold tool output, so they stay with the run and out of the memory.
    earlier_steps: list[str] = field(default_factory=list)
    # It was read from the disk, which holds it without its secrets.
    masked: bool = False
    toolbox: dict[str, object] | None = None
    # By the clock that stamps files, which no test replaces.
    started: float = field(default_factory=time.time)

    def earlier(self, cue: str, tokens: int) -> list[str]:
        """What bears on the cue, of the steps that have left the prompt."""
        return closest(self.earlier_steps, cue, 3 * tokens)

    @property
    def thread(self) -> Thread:
        return self.worker.thread if self.worker else self.lead
