"""Learn: the notes that a run leaves in the memory. They are read from what happened, and no model has a say.

Standing rules come only from what the owner wrote. A correction retires every wording of the old fact, so that none of
them comes back.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from awm import Conflict, Engram, Fix, Memory, Note, NoteDetails, Primed, redact
from mwa.formatting import clipped, short
from mwa.loop.prompts import sentences, without_code, words
from mwa.loop.state import Actions, Emit, State
from mwa.loop.verify import admits_failure, is_filler, is_question
from mwa.records import Outcome, Run

Kind = Literal["fact", "policy", "skill", "lesson", "question"]
FINDING_CHARS = 800
LISTED = 6
# A memory was used if this many of the words that only it supplied turn up in what the run did, or half of them.
ENOUGH_WORDS = 3
# A follow-up with fewer words that mean something, such as "and the other one?", needs the turns before it.
STANDING_WORDS = 3

_LOOKING = re.compile(r"(?:ls|cat|pwd|echo|head|tail|grep|rg|find|which|wc|git (?:status|diff|log))\b[^>|&;]*")

TITLE_CHARS = 100

_DETAILS: dict[Kind, NoteDetails] = {
    "fact": {"memory_class": "canonical", "memory_type": "semantic"},
    "policy": {"memory_class": "canonical", "memory_type": "procedural"},
    "skill": {"memory_class": "canonical", "memory_type": "procedural"},
    "lesson": {"memory_type": "episodic", "event_type": "friction"},
    "question": {},
}

_CORRECTS = re.compile(r"\b(?:actually|correction|no longer|instead|wrong|not|now|changed|moved)\b", re.IGNORECASE)
_DENIES = re.compile(r"\W*no(?:pe)?\b", re.IGNORECASE)
_OLD_VALUE = re.compile(
    r"(?:, not|\binstead of|\bno longer|\brather than) ([^,;]{1,40}?)(?:[,;]|\.?$|\. )", re.IGNORECASE
)

MOST_RULES = 3
LONGEST_RULE = 300

_STANDING = re.compile(
    r"(?:(?:please|and|also|oh|remember(?: to| this| that)?|note|new rule)[ ,:]+)*"
    r"(?:always|never(?! ?mind| seen| heard| had| been| thought)|don['’]t ever|from now on|going forward"
    r"|in (?:the )?future|whenever (?:you|i)|every time (?:you|i)|as a rule|(?:standing )?rule:"
    r"|(?:i want you to|you (?:should|must)) (?:always|never))\W+\w",
    re.IGNORECASE,
)
_TRAILING = re.compile(r"\b(?:from now on|going forward)[.!]*$", re.IGNORECASE)
_PASSING = re.compile(r"\b(?:this (?:task|run|time|job|once)|for now|today|tonight)\b|[?:]$", re.IGNORECASE)
# Where pasted text begins: a line that introduces it, a mail's header, a rule across the page, or a quotation.
_PASTED = re.compile(
    r"\b(?:mail|e-mail|email|message|page|text|document|letter|article|this|following|says?|said|wrote|reads)"
    r"(?: \w+){0,4}:\s|^(?:from|subject|to):|^[ \t]*(?:-{3,}|>)|(?:^|:\s*)[\"“«]",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED = re.compile(r"[\"“][^\"“”]{0,2000}[.!?]\s[^\"“”]{0,2000}[\"”]")
_TELLING = re.compile(r"(?:please )?(?:remember|note|correction)\b", re.IGNORECASE)
_SENTENCE_START = re.compile(r"(?:\A|[.!?]\s|\n)\s*")
_LIST = re.compile(r":[ \t]*((?:\n[ \t]*[-*] [^\n]+)+)")


def learn(
    memory: Memory, primed: Primed, run: Run, state: State, outcome: Outcome, emit: Emit, share_in: str | None
) -> None:
    # First, because a span or a secret that has been cut in pieces is no longer known for one.
    run, outcome = replace(run, instruction=redact(run.instruction)), replace(outcome, summary=redact(outcome.summary))
    _from_the_exchange(memory, primed, run, state, outcome, emit, share_in)
    actions = state.lead.actions
    # One memory serves every folder, so a note on files says whose they were.
    place = f" (in {short(run.folder.name, 30)})" if actions.read or actions.written or actions.commands else ""
    title = short(run.instruction, TITLE_CHARS - len(place))
    for kind, content in _from_the_actions(run, state, outcome):
        # Only the same request gives a newer answer: a follow-up such as "and the other?" is a new one each time.
        renew = bool(run.job) or not (title.endswith("…") or state.follows)
        note = keep_note(memory, kind, title + place, content, outside=state.outside, renew=renew, share_in=share_in)
        emit("remember", concept=note.concept)


def _from_the_exchange(
    memory: Memory, primed: Primed, run: Run, state: State, outcome: Outcome, emit: Emit, share_in: str | None
) -> None:
    """The memory's capture cannot mark outside text, so it gets only what is clear of it, and no unproven claim."""
    actions, said = state.lead.actions, said_by_owner(run)
    trusted = not state.outside
    learned = memory.learn(
        Primed(session=primed.session, id=primed.id, prompt=said),
        outcome.summary if trusted and outcome.reason == "done" else "",
        files=_files(run, actions),
        fixes=_fixes(actions) if trusted else [],
    )
    if outcome.reason == "done":
        _credit(memory, run, state, outcome, skip=learned.used)
    rules = [keep_note(memory, "policy", rule, rule, outside=False, share_in=share_in) for rule in stated_rules(said)]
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
            emit("remember", concept=short(note.content, TITLE_CHARS))
    for rule in rules:
        emit("remember", concept=rule.concept)


def _credit(memory: Memory, run: Run, state: State, outcome: Outcome, skip: tuple[str, ...]) -> None:
    """A memory may show in the commands and files of a run, and never in its answer."""
    calls = [str(call.arguments) for step in state.lead.steps for call in step.calls if call.name != "recall"]
    trail = words(" ".join([outcome.summary, *(command.text for command in state.lead.actions.commands), *calls]))
    asked = words(run.instruction)
    for id, text in state.recalled.shown.items():
        own = words(text) - asked
        used = len(own & trail) >= max(1, min(ENOUGH_WORDS, len(own) / 2))
        if used and id not in (*skip, *state.recalled.used) and memory.get(id).status == "current":
            memory.feedback(id, useful=True)
            state.recalled.used.append(id)


def _from_the_actions(run: Run, state: State, outcome: Outcome) -> Iterator[tuple[Kind, str]]:
    actions, request = state.lead.actions, short(run.instruction, 300)
    if outcome.reason in ("stuck", "budget") and (actions.failures or state.faults or outcome.reason == "stuck"):
        failed = [f"`{each.text}` failed." for each in actions.commands if not each.ok][-2:]
        # The lines after the first are a check's output.
        why = short(outcome.summary.partition("\n")[0], 400)
        yield "lesson", " ".join([f'"{request}" was not finished.', why, *failed])
    if outcome.reason != "done":
        return
    if state.corrections:
        yield "lesson", f'The first answer to "{request}" was refused: {" ".join(state.corrections[-2:])}'
    worked = [f"`{each.text}`" for each in actions.commands if each.ok and not _LOOKING.fullmatch(each.text)]
    worked = [each for each in dict.fromkeys(worked) if len(each) < 300][-LISTED:]
    if files := _files(run, actions)[-LISTED:] or worked:
        parts = {"Files written": files if actions.written else [], "Commands that worked": worked}
        listed = [f"{name}: {', '.join(each)}." for name, each in parts.items() if each]
        yield "skill", " ".join([f'Did "{request}".', *listed])
    if not state.recalled.kept and _is_a_finding(run, state, outcome.summary):
        yield "fact", clipped(outcome.summary, FINDING_CHARS)


def _is_a_finding(run: Run, state: State, answer: str) -> bool:
    """What a command prints, such as "12 tests pass", is true only for the moment."""
    actions = state.lead.actions
    only_read = actions.lookups > 0 and not (actions.written or actions.commands)
    stands_alone = not state.follows or len(words(run.instruction)) >= STANDING_WORDS
    return only_read and stands_alone and not (is_filler(answer) or admits_failure(answer))


def _files(run: Run, actions: Actions) -> list[str]:
    return [path.removeprefix(f"{run.folder}/") for path in actions.written]


def _fixes(actions: Actions) -> list[Fix]:
    """A command that failed, and one like it that worked with no file changed in between."""
    commands = [each for each in actions.commands if not _LOOKING.fullmatch(each.text)]
    return [
        Fix(failed.text, worked.text, failed.last_line)
        for failed, worked in pairwise(commands)
        if worked.ok and not failed.ok and failed.writes == worked.writes and words(failed.text) & words(worked.text)
    ]


@dataclass(frozen=True, kw_only=True)
class Learnings:
    """The newest first. A note's `origin` is `outside` if its run had read text that was not the owner's."""

    rules: list[Engram]
    skills: list[Engram]
    lessons: list[Engram]
    questions: list[Engram]


def learnings(memory: Memory, limit: int = 50) -> Learnings:
    skills, lessons, questions = (
        memory.search(tags=[kind_tag(kind)], limit=limit) for kind in ("skill", "lesson", "question")
    )
    return Learnings(rules=standing_rules(memory, limit), skills=skills, lessons=lessons, questions=questions)


def standing_rules(memory: Memory, limit: int) -> list[Engram]:
    """A tag can be copied, so the origin decides. Another agent's user is not this one's owner."""
    tagged = memory.search(tags=[kind_tag("policy")], limit=limit + 100)
    return [note for note in tagged if note.origin == "user" and note.agent == memory.agent][:limit]


def kind_tag(kind: str) -> str:
    return f"topic={kind}"


def note_details(kind: Kind, *, outside: bool) -> NoteDetails:
    """Outside text is never canonical, whoever words it."""
    standing: NoteDetails = {"origin": "user" if kind == "policy" else "agent"}
    if outside:
        standing = {"origin": "outside", "memory_class": "working"}
    return {**_DETAILS[kind], **standing, "tags": [kind_tag(kind)]}


def keep_note(
    memory: Memory,
    kind: Kind,
    title: str,
    content: str,
    *,
    outside: bool,
    renew: bool = False,
    share_in: str | None = None,
) -> Engram:
    """Stores it unless it is there. With `renew`, it replaces the last note with that title and the same standing."""
    concept = ("" if kind == "fact" else f"{kind}: ") + short(title, TITLE_CHARS)
    fields = note_details(kind, outside=outside)
    titled = memory.search(concept=concept, tags=[kind_tag(kind)], limit=20)
    earlier = [note for note in titled if note.origin == fields["origin"] and note.agent == memory.agent]
    if same := [note for note in earlier if note.content == content]:
        return same[0]
    if renew and earlier:
        return memory.supersede(earlier[0].id, content, reason="a later run", **fields)
    if fields.get("memory_class") == "canonical":
        fields["workspace"] = share_in
    if kind == "fact" and not outside:
        return memory.write(concept, content, **fields)
    # A batch is never merged into a memory of another kind or origin.
    return memory.write_many([Note(concept, content, **fields)])[0]


def is_dictated(said: str, old: Engram, fact: str) -> bool:
    """Whether the owner's words are a correction, and supply all that `fact` changes."""
    changed = words(fact) - words(old.content)
    corrects = bool(_CORRECTS.search(said) or _DENIES.match(said)) and not is_question(said)
    return corrects and bool(changed) and changed <= words(said)


def retire_outdated(
    memory: Memory, newer: Engram, replaced: Engram | None = None, *, by_owner: bool, spare: Collection[str] = ()
) -> list[Engram]:
    """Returns those that it retired. `replaced` is one that `newer` has superseded already."""
    # A flag is a guess, so it counts only for a correction, and only for a note that has just one word more: its value.
    corrects = replaced or _CORRECTS.search(newer.content)
    flagged = [each.older for each in memory.conflicts.list() if corrects and each.newer.id == newer.id]
    flagged = [note for note in flagged if len(words(note.content) - words(newer.content)) <= 1]
    old_wordings = [note.content for note in (*flagged, *([replaced] if replaced else []))]
    outdated = {note.id: note for note in (*flagged, *_restatements(memory, newer, old_wordings))}
    retired = []
    for note in outdated.values():
        if note.id not in spare and note.agent == memory.agent and (by_owner or note.origin != "user"):
            with suppress(Conflict):  # It is pinned or guarded.
                memory.supersede(note.id, by=newer.id, reason="corrected")
                retired.append(note)
    return retired


def _restatements(memory: Memory, newer: Engram, old_wordings: list[str]) -> list[Engram]:
    """The memories that hold the old value, not the new, and say nothing else."""
    denied = words(" ".join(_OLD_VALUE.findall(newer.content)))
    new, old = words(newer.content) - denied, words(" ".join(old_wordings))
    stale = denied or old - new
    if not stale:
        return []
    found = []
    for hit in memory.read_only().recall(" ".join([*old_wordings, newer.content])[:1000], limit=10):
        said = words(hit.content)
        is_same_fact = stale <= said <= old | new | stale and len(said & new) >= 2 and not new <= said
        if is_same_fact and hit.id != newer.id and hit.engram.workspace == newer.workspace:
            found.append(hit.engram)
    return found


def said_by_owner(run: Run) -> str:
    return _own_words(redact(run.instruction)) if run.from_owner else ""


def _own_words(request: str) -> str:
    """The request up to the sentence in which pasted text may begin."""
    text = without_code(request[:20_000])
    for found in _PASTED.finditer(text):
        start = max(each.end() for each in _SENTENCE_START.finditer(text, 0, found.start()))
        if not (_STANDING.match(text, start) or _TELLING.match(text, start)):
            return _QUOTED.sub("", text[:start])
    return _QUOTED.sub("", text)


def stated_rules(request: str) -> list[str]:
    said = [sentence.lstrip("-* ") for sentence in sentences(_LIST.sub(_on_one_line, _own_words(request)))]
    standing = [each for each in said if _STANDING.match(each) or _TRAILING.search(each)]
    return [each for each in standing if len(each) <= LONGEST_RULE and not _PASSING.search(each)][:MOST_RULES]


def _on_one_line(found: re.Match[str]) -> str:
    return ": " + "; ".join(item.strip(" \t-*.") for item in found[1].strip().split("\n"))
