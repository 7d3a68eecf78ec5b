"""Learn: what a run leaves behind. It is read from what happened, and asks nothing of the model."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from awm import Fix, Memory, Primed, redact
from mwa.loop import claims
from mwa.loop.knowledge import notes
from mwa.loop.knowledge.correcting import retire_outdated
from mwa.loop.knowledge.rules import said_by_owner, stated_rules
from mwa.loop.state import Deeds, State
from mwa.loop.wording import clipped, short
from mwa.loop.words import words
from mwa.records import Outcome, Run

FINDING_CHARS = 800
LISTED = 6
# A memory was used if this many of the words that only it supplied turn up in what the run did, or half of them.
ENOUGH_WORDS = 3
# A follow-up with fewer words that mean something, such as "and the other one?", needs the turns before it.
STANDING_WORDS = 3

_LOOKING = re.compile(r"(?:ls|cat|pwd|echo|head|tail|grep|rg|find|which|wc|git (?:status|diff|log))\b[^>|&;]*")

Emit = Callable[..., object]


def learn(
    memory: Memory, primed: Primed, run: Run, state: State, outcome: Outcome, emit: Emit, share_in: str | None
) -> None:
    # First, because a span or a secret that has been cut in pieces is no longer known for one.
    run, outcome = replace(run, instruction=redact(run.instruction)), replace(outcome, summary=redact(outcome.summary))
    _from_the_exchange(memory, primed, run, state, outcome, emit, share_in)
    deeds = state.lead.deeds
    # One memory serves every folder, so a note on files says whose they were.
    place = f" (in {short(run.folder.name, 30)})" if deeds.read or deeds.written or deeds.commands else ""
    title = short(run.instruction, notes.TITLE_CHARS - len(place))
    for kind, content in _from_the_deeds(run, state, outcome):
        # Only the same request gives a newer answer: a follow-up such as "and the other?" is a new one each time.
        renew = bool(run.job) or not (title.endswith("…") or state.follows)
        note = notes.keep(memory, kind, title + place, content, outside=state.outside, renew=renew, share_in=share_in)
        emit("remember", concept=note.concept)


def _from_the_exchange(
    memory: Memory, primed: Primed, run: Run, state: State, outcome: Outcome, emit: Emit, share_in: str | None
) -> None:
    """The memory's capture cannot mark outside text, so it gets only what is clear of it, and no unproven claim."""
    deeds, said = state.lead.deeds, said_by_owner(run)
    trusted = not state.outside
    learned = memory.learn(
        Primed(session=primed.session, id=primed.id, prompt=said),
        outcome.summary if trusted and outcome.reason == "done" else "",
        files=_files(run, deeds),
        fixes=_fixes(deeds) if trusted else [],
    )
    if outcome.reason == "done":
        _credit(memory, run, state, outcome, skip=learned.used)
    rules = [notes.keep(memory, "policy", rule, rule, outside=False, share_in=share_in) for rule in stated_rules(said)]
    stated = [note for note in learned.captured if "said_by=user" in note.tags]
    spare = {*state.recalled.kept, *(rule.id for rule in rules)}
    if stated:
        memory.catch_up()
    for note in stated:
        twin = next((rule for rule in rules if rule.content in note.content), None)
        if memory.get(note.id).status != "current":
            continue
        for retired in retire_outdated(memory, note, by_owner=True, spare=spare):
            emit("supersede", ref=retired.id, concept=retired.concept)
        if twin and twin.content == note.content and twin.workspace == note.workspace:
            memory.supersede(note.id, by=twin.id, reason="made a standing rule")
        elif not twin:
            emit("remember", concept=short(note.content, notes.TITLE_CHARS))
    for rule in rules:
        emit("remember", concept=rule.concept)


def _credit(memory: Memory, run: Run, state: State, outcome: Outcome, skip: tuple[str, ...]) -> None:
    """A memory may show in the commands and files of a run, and never in its answer."""
    calls = [str(call.arguments) for step in state.lead.steps for call in step.calls if call.name != "recall"]
    trail = words(" ".join([outcome.summary, *(command.text for command in state.lead.deeds.commands), *calls]))
    asked = words(run.instruction)
    for id, text in state.recalled.shown.items():
        own = words(text) - asked
        used = len(own & trail) >= max(1, min(ENOUGH_WORDS, len(own) / 2))
        if used and id not in (*skip, *state.recalled.used) and memory.get(id).status == "current":
            memory.feedback(id, useful=True)
            state.recalled.used.append(id)


def _from_the_deeds(run: Run, state: State, outcome: Outcome) -> Iterator[tuple[notes.Kind, str]]:
    deeds, request = state.lead.deeds, short(run.instruction, 300)
    if outcome.reason in ("stuck", "budget") and (deeds.failures or state.faults or outcome.reason == "stuck"):
        failed = [f"`{each.text}` failed ({each.last_line})." for each in deeds.commands if not each.ok][-2:]
        # The lines after the first are a check's output.
        why = short(outcome.summary.partition("\n")[0], 400)
        yield "lesson", " ".join([f'"{request}" was not finished.', why, *failed])
    if outcome.reason != "done":
        return
    if state.corrections:
        yield "lesson", f'The first answer to "{request}" was refused: {" ".join(state.corrections[-2:])}'
    worked = [f"`{each.text}`" for each in deeds.commands if each.ok and not _LOOKING.fullmatch(each.text)]
    worked = [each for each in dict.fromkeys(worked) if len(each) < 300][-LISTED:]
    if files := _files(run, deeds)[-LISTED:] or worked:
        parts = {"Files written": files if deeds.written else [], "Commands that worked": worked}
        yield (
            "skill",
            " ".join([f'Did "{request}".', *(f"{name}: {', '.join(each)}." for name, each in parts.items() if each)]),
        )
    if not state.recalled.kept and _is_a_finding(run, state, outcome.summary):
        yield "fact", clipped(outcome.summary, FINDING_CHARS)


def _is_a_finding(run: Run, state: State, answer: str) -> bool:
    """What a command prints, such as "12 tests pass", is true only for the moment."""
    deeds = state.lead.deeds
    only_read = deeds.lookups > 0 and not (deeds.written or deeds.commands)
    stands_alone = not state.follows or len(words(run.instruction)) >= STANDING_WORDS
    return only_read and stands_alone and not (claims.is_filler(answer) or claims.admits_failure(answer))


def _files(run: Run, deeds: Deeds) -> list[str]:
    return [path.removeprefix(f"{run.folder}/") for path in deeds.written]


def _fixes(deeds: Deeds) -> list[Fix]:
    """A command that failed, and one like it that worked with no file changed in between."""
    commands = [each for each in deeds.commands if not _LOOKING.fullmatch(each.text)]
    return [
        Fix(failed.text, worked.text, failed.last_line)
        for failed, worked in pairwise(commands)
        if worked.ok and not failed.ok and failed.writes == worked.writes and words(failed.text) & words(worked.text)
    ]
