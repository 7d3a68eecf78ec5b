"""One run, from its claim to its outcome."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from awm import Memory
from mwa.config import Config
from mwa.errors import ConfigError, ProviderError
from mwa.ledger import Ledger
from mwa.loop.acting import act
from mwa.loop.control import control_tools
from mwa.loop.desk import Desk, Halt, saved_state
from mwa.loop.dispatching import supervise
from mwa.loop.knowledge import Knowledge, Remembered
from mwa.loop.priming import prime, prime_next_step
from mwa.loop.steering import is_stuck, steer
from mwa.loop.thinking import think
from mwa.loop.verifying import verify
from mwa.models import Models
from mwa.records import Outcome, Run
from mwa.tools import Tool


def work(
    run: Run,
    *,
    config: Config,
    ledger: Ledger,
    memory: Memory | None,
    models: Models,
    tools: Sequence[Tool] = (),
) -> Outcome:
    """Works a claimed run, from where it was last saved, until it ends or must wait for its owner."""
    state = saved_state(ledger, run.id)
    emit = partial(ledger.events.add, run.id)
    knowledge = Knowledge()
    if memory is not None:
        knowledge = Remembered(memory, run, state, emit, hops=config.entity_bridge, share_in=config.share_in)
    desk = Desk(run=run, state=state, config=config, ledger=ledger, models=models, knowledge=knowledge, memory=memory)
    desk.extra = [*tools, *knowledge.tools(), *control_tools(desk)]
    with desk.closing:
        outcome = _outcome(desk)
        desk.save()
    if outcome.reason != "waiting":
        _end(desk, outcome)
    return outcome


def _loop(desk: Desk) -> str:
    prime(desk)
    while True:
        think(desk)
        act(desk)
        if desk.state.worker:
            supervise(desk)
        elif answer := verify(desk):
            return answer
        elif is_stuck(desk.state.lead):
            raise Halt("stuck", "The model kept making calls that failed or brought nothing new, so it was stopped.")
        else:
            steer(desk)
            prime_next_step(desk)


def _outcome(desk: Desk) -> Outcome:
    try:
        ending = Halt("done", _loop(desk))
    except Halt as halt:
        ending = halt
    except (ConfigError, ProviderError) as error:
        ending = Halt("error", str(error))
    written = [*desk.state.lead.deeds.written, *desk.state.thread.deeds.written]
    return Outcome(ending.reason, desk.config.env.scrub(ending.summary), tuple(map(Path, dict.fromkeys(written))))


def _end(desk: Desk, outcome: Outcome) -> None:
    if outcome.reason != "stopped" and desk.state.lead.taken and not desk.state.small_talk:
        desk.knowledge.learn(desk.run, outcome)
    used = desk.ledger.runs.get(desk.run.id).usage
    duration = round(used.seconds * 1000)
    desk.emit("end", reason=outcome.reason, steps=used.steps, dispatches=used.dispatches, durationMs=duration)
