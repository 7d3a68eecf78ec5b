"""Verify: a claim becomes the run's answer, or goes back to the model with its faults, which the owner reads too.

The patterns read English for what a request asks to be done, and what an answer says was done. Each errs towards
silence: a false refusal costs the owner a good answer.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mwa.formatting import short
from mwa.loop import history
from mwa.loop.prompts import joined, sentences, without_code
from mwa.loop.state import Command, Halt, RunContext, last_line

MOST_REFUSALS = 4
CHECK_CHARS = 3000
SEARCHED_FOLDERS = 2000

_TESTING = re.compile(r"test|spec|check|lint|build|make|mypy|tsc|cargo|python|node|\bsh\b|\./")
_READ_CHARS = 6000


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_FILE = (
    r"(?<![\w./:@~-])(?!(?:node|next|vue|react|three|d3|express|chart)\.js)(?:~?/)?(?:[\w.-]+/)*[\w-][\w.-]*\."
    r"(?:py|[jt]sx?|mjs|go|rs|rb|java|kt|swift|c|h|cpp|cs|php|sh|sql|html?|css|md|txt|rst|csv|tsv|jsonl?|ya?ml|toml"
    r"|ini|cfg|xml|log|pdf|docx|xlsx|png|svg|ics|ipynb)(?![\w/-]|\.\w)"
)
_Q = r"[`'\"*]{0,2}"
_LEAD_IN = r"(?:^\W*(?:\d+\W+)?|[,;:] |\b(?:and|then|please|also|now|(?:can|could|would|will) you|you to) )"
_MAKE = (
    r"(?:create|write|save|generate|produce|export|make(?! sure)|put|output|store|add|append|convert|copy|sum(?! up))"
)
_CHANGE = r"(?:update|edit|fix|change|modify|refactor|rewrite|implement)"
_BETWEEN = r"(?:(?!\b(?:that|which|how|if|whether|what|according|similar|compared)\b)[^\n]){0,120}?"
_TARGET = rf"(?:(?:an?|the|me|new|file) )*{_Q}({_FILE})"
_WANTED = (
    _pattern(rf"{_LEAD_IN}(?:{_MAKE}|{_CHANGE}) {_TARGET}(?!{_Q} (?:to|into|as) )"),
    _pattern(rf"{_LEAD_IN}{_MAKE}\b{_BETWEEN} (?:to|into|as|called|named) {_TARGET}"),
)
_MADE = r"(?:saved|created|wrote|written|generated|exported|updated|edited|added|appended|stored)"
_DID = rf"(?:{_MADE}|fixed|implemented|deleted|removed|renamed|moved|installed|deployed|committed|sent|scheduled|ran)"
_I = r"\bi(?:'ve|’ve| have)? (?:just |now |also |successfully )?"
_I_DID = rf"(?:^\W*|{_I}|\b(?:has|have) (?:now )?been |successfully )"
_OWN_CLAIM = _pattern(rf"{_I}{_DID}\b")
_CLAIMED_FILE = _pattern(rf"{_I_DID}{_MADE}\b(?:{_BETWEEN} (?:to|into|as|in|at|called|named))? {_TARGET}")
_CLAIMS = _pattern(rf"{_I_DID}{_DID}\b")
_THING = _pattern(
    rf"{_FILE}|\b(?:files?|folders?|director(?:y|ies)|routes?|endpoints?|tests?|bugs?|repo(?:sitory)?|branch|packages?"
    r"|dependenc(?:y|ies)|config|modules?|build|app|server|codebase|project|command|disk|changes)\b"
)
_ORDER = _pattern(
    rf"{_LEAD_IN}(?:{_MAKE}|{_CHANGE}|delete|remove|rename|move|install|deploy|commit|run|build)\b(?! me\b)"
    r"(?!(?: \w+){0,3} (?:list|summary|explanation|description|overview|table|plan|poem|note|email|message)\b)"
    r"([^:]{0,80})"
)
_ASIDE = _pattern(r"\b(?:about|on|of|where|that|which|explaining|describing|why|how)\b")
_ERRAND = _pattern(rf"{_LEAD_IN}(?:schedule|deploy|install|commit|remind me (?:at|in \d|every|tomorrow))\b")
_BARE_CLAIM = _pattern(rf"\W*(?:\w+\W+){{0,3}}(?:{_MADE}|sent|scheduled|deleted)(?: it| them)?\W*")
_OUTWARD = _pattern(r"\b(?:sent|scheduled|deployed|installed|committed)\b")
_OF_MEMORY = _pattern(
    r"\b(?:memory|remember|noted|note that|rule|preference|from now on|always|never|correction|actually)\b"
)
_NEGATED = _pattern(r"\b(?:not|never|no|nothing|without|unable|cannot|if|would|could|should)\b|n['’]t\b")
_QUESTION = _pattern(r"\W*(?:who|what|when|where|which|why|how|is|are|was|were|do you|does|did|have you|has)\b")
_ENQUIRY = _pattern(
    rf"{_LEAD_IN}(?:summari[sz]e|sum up|explain|describe|list|show|review|compare|find|search|check|read|look|translate"
    r"|(?:tell|give|walk|brief) (?:me|us))\b"
)
_OF_TESTS = _pattern(r"\b(?:tests?|suite|build)\b")
_TESTS_PASS = _pattern(r"\b(?:tests?|suite|checks?|build)(?: now| all| still| are| is)* (?:pass(?:es|ed|ing)?|green)\b")
_ADMITS = _pattern(r"\b(?:(?:could|did) ?n[o'’]t|can ?n?['’o]t|unable|not able|failed to|denied|not allowed|refused)\b")
_PROMISE = _pattern(
    r"\W*(?:(?:ok(?:ay)?|sure|now|first|next|great)\W+)*(?:i(?:'ll|’ll| will|'m going to| am going to| need to)|let me)"
    r"(?: now| first| go ahead and)? (?:start|begin|check|look|read|search|write|create|run|fix|add|edit|open|work)\b"
)
_FILLER = _pattern(r"\W*(?:(?:done|ok(?:ay)?|sure|finished|completed?|task|all|todo|tbd|n/a|summary|see above)\W*)*")


def accepted_answer(ctx: RunContext) -> str | None:
    """The answer, if the last step gave one that holds."""
    state, lead = ctx.state, ctx.state.lead
    if lead.fresh:
        lead.progress.refusals = 0
    if question := state.question:
        state.question = None
        raise _asking(ctx, question)
    if (claim := lead.claim) is None:
        return None
    answer = claim.summary.strip() or lead.steps[-1].text
    if not claim.succeeded:
        raise _closing(ctx, Halt("stuck", answer or "The model gave up."))
    faults = _faults(ctx, answer)
    reminders = [] if faults else _plan_left(ctx)
    state.faults = faults or reminders or _failed_check(ctx)
    if not reminders:
        state.corrections = list(dict.fromkeys([*state.corrections, *map(_gist, state.faults)]))
    if state.small_talk and not state.faults:
        ctx.emit("done", summary=answer)
    else:
        ctx.emit("verify", ok=not state.faults, faults=state.faults)
    if state.faults:
        _refuse(ctx, answer)
    return None if state.faults else answer


def _refuse(ctx: RunContext, answer: str) -> None:
    lead, faults = ctx.state.lead, "\n".join(ctx.state.faults)
    step = lead.steps[-1]
    lead.claim, lead.failed = None, True
    lead.progress.refusals += 1
    advice = "Put that right. If you cannot, call `done` with succeeded=false and say why."
    step.note = joined(step.note, f"Not accepted. {faults}", advice)
    if ctx.run.attended and answer.endswith("?") and not step.calls and not lead.actions.effects:
        raise _asking(ctx, answer)
    if admits_failure(answer) and lead.progress.refusals + bool(lead.actions.failures) > 1:
        raise _closing(ctx, Halt("stuck", joined(answer, f"Not done: {faults}")))
    if lead.progress.refusals >= MOST_REFUSALS:
        raise _closing(ctx, Halt("stuck", f"Not done, although the model says so. {faults}"))


def _gist(fault: str) -> str:
    """It becomes a lesson. The lines after the first are a check's output, which the memory must not get."""
    return short(fault.partition("\n")[0], 300)


def _asking(ctx: RunContext, question: str) -> Halt:
    ctx.emit("ask", question=question)
    return _closing(ctx, Halt("asked", question))


def _closing(ctx: RunContext, halt: Halt) -> Halt:
    """So that a resumed run takes a new step, and does not judge this one again."""
    ctx.state.lead.claim, ctx.state.lead.open = None, False
    return halt


def _plan_left(ctx: RunContext) -> list[str]:
    plan = ctx.state.plan
    if plan.reminded or not 0 < plan.current < len(plan.steps):
        return []
    plan.reminded = True
    return [f"These steps of the plan were not taken up: {'; '.join(plan.steps[plan.current :])}"]


def _failed_check(ctx: RunContext) -> list[str]:
    if not (command := ctx.run.check):
        return []
    result, actions = ctx.toolbox.check(command), ctx.state.lead.actions
    ctx.halt_if_told()
    command = ctx.config.env.scrub(command)
    output = result.text.strip()[-min(CHECK_CHARS, history.result_chars(ctx)) :]
    actions.commands.append(Command(command, result.evidence.exit_code, last_line(result.text), actions.writes))
    return [] if result.ok else [f"The check `{command}` fails.\n{output}"]


def _faults(ctx: RunContext, answer: str) -> list[str]:
    found = [*_in_substance(ctx, answer)] or [*_in_files(ctx, answer)]
    # The owner's check names the evidence outright.
    return found or ([] if ctx.run.check else [*_in_actions(ctx, answer)])


def _in_substance(ctx: RunContext, answer: str) -> Iterator[str]:
    request = ctx.run.instruction
    if not answer.strip():
        yield "The answer is empty."
    elif only_promises(answer) and not ctx.state.small_talk:
        yield "The answer only says what will be done."
    elif is_filler(answer) and is_question(request):
        yield "The answer does not answer the question."


def _in_files(ctx: RunContext, answer: str) -> Iterator[str]:
    request, actions = ctx.run.instruction, ctx.state.lead.actions
    claimed = files_claimed(answer, request)
    attempted = [name for name in files_named(request) if _among(name, actions.unwritten)]
    for name in dict.fromkeys([*files_wanted(request), *attempted, *claimed]):
        paths = _found(ctx, name)
        if not paths:
            yield f"{name} does not exist."
        elif not any(_was_changed(ctx, path) for path in paths):
            # The model may have looked, and found nothing to change.
            left_alone = _among(name, actions.read) and name not in attempted and not claims_action(answer, request)
            if name in claimed or not (left_alone or actions.written):
                yield f"{name} was not written in this run."


def _in_actions(ctx: RunContext, answer: str) -> Iterator[str]:
    request, actions = ctx.run.instruction, ctx.state.lead.actions
    claimed = claims_action(answer, request)
    if claimed and not actions.effects and not (actions.commands and re.search(r"\bran\b", answer, re.IGNORECASE)):
        yield "The answer says that something was done, but no tool did it."
    elif asks_to_act(request) and not (actions.effects or actions.commands or shows_the_code(answer, request)):
        yield "The request asks for an action, and no tool has carried one out."
    elif claims_passing(answer, request):
        tests = [command for command in actions.commands if _TESTING.search(command.text)]
        if not tests or not tests[-1].ok or tests[-1].writes < actions.writes:
            yield "The answer says that tests pass, but none has passed since the last change."


def _among(name: str, paths: list[str]) -> list[Path]:
    ending = os.sep + os.path.normpath(name).removeprefix("~").lstrip(os.sep)
    return [Path(path) for path in paths if path.endswith(ending)]


def _found(ctx: RunContext, name: str) -> list[Path]:
    """People leave out a file's folder, so the name may stand for one deeper down."""
    actions, folder = ctx.state.lead.actions, ctx.run.folder
    known = [folder / os.path.expanduser(name), *_among(name, actions.written + actions.read)]  # noqa: PTH111
    return list(filter(os.path.isfile, known)) or list(filter(os.path.isfile, _deeper(folder, name)))


def _deeper(folder: Path, name: str) -> Iterator[Path]:
    for parent, children, _ in islice(os.walk(folder), SEARCHED_FOLDERS):
        children[:] = [child for child in children if not child.startswith(".") and child != "node_modules"]
        yield Path(parent, name)


def _was_changed(ctx: RunContext, path: Path) -> bool:
    """By a file tool, which read it back, or else while one of the run's other actions could have."""
    actions = ctx.state.lead.actions
    acted = actions.effects > actions.writes or bool(actions.commands)
    return str(path.resolve()) in actions.written or (acted and path.stat().st_ctime >= ctx.state.started)


def _sentences(text: str) -> list[str]:
    return sentences(without_code(text[:_READ_CHARS]))


def _orders(request: str) -> list[str]:
    """Of a request that ends in pasted text, only what comes before."""
    own = re.split(r":[ \t]*\n(?!\s*(?:\d+[.)]|[-*]) )", request, maxsplit=1)[0]
    return [each for each in _sentences(own) if not _QUESTION.match(each) and not _OF_MEMORY.match(each)]


def _statements(answer: str) -> list[str]:
    return [each for each in _sentences(answer) if not _NEGATED.search(each) and not each.endswith("?")]


def _of_this_run(answer: str, request: str) -> list[str]:
    """An answer to a question may tell of earlier runs, and a report of what others did: "Fixed a bug"."""
    if is_question(request):
        return []
    said = _statements(answer)
    return list(filter(_OWN_CLAIM.search, said)) if _asks_for_a_report(request) else said


def _asks_for_a_report(request: str) -> bool:
    enquires = any(_QUESTION.match(each) or _ENQUIRY.search(each) for each in _sentences(request))
    return enquires and not (asks_to_act(request) or files_wanted(request))


def files_named(text: str) -> list[str]:
    return re.findall(_FILE, text[:_READ_CHARS], re.IGNORECASE)


def files_wanted(request: str) -> list[str]:
    orders = [each for each in _orders(request) if not re.search(r"\b(?:if|unless)\b", each, re.IGNORECASE)]
    return [name for each in orders for pattern in _WANTED for name in pattern.findall(each)]


def files_claimed(answer: str, request: str) -> list[str]:
    return [name for each in _of_this_run(answer, request) for name in _CLAIMED_FILE.findall(each)]


def asks_to_act(request: str) -> bool:
    orders = _orders(request)
    objects = [_ASIDE.split(found)[0] for each in orders for found in _ORDER.findall(each)]
    return any(map(_THING.search, objects)) or any(map(_ERRAND.search, orders))


def shows_the_code(answer: str, request: str) -> bool:
    """Code that was asked for, with no place named for it, may be handed over in the answer."""
    return "```" in answer and request.lstrip().lower().startswith(("write", "generate")) and not files_named(request)


def claims_action(answer: str, request: str) -> bool:
    """What the owner tells is saved with no tool's help."""
    told = [each for each in _of_this_run(answer, request) if not _OF_MEMORY.search(each)]
    if any(_CLAIMS.search(each) and (_THING.search(each) or _OUTWARD.search(each)) for each in told):
        return True
    return bool(_BARE_CLAIM.fullmatch(answer[:200])) and bool(told) and not _OF_MEMORY.search(request)


def claims_passing(answer: str, request: str) -> bool:
    reports = is_question(request) or (_asks_for_a_report(request) and not _OF_TESTS.search(request[:_READ_CHARS]))
    return not reports and any(map(_TESTS_PASS.search, _statements(answer)))


def is_question(request: str) -> bool:
    return all(_QUESTION.match(each) for each in _sentences(request))


def admits_failure(answer: str) -> bool:
    return bool(_ADMITS.search(answer[:_READ_CHARS]))


def only_promises(answer: str) -> bool:
    said = _sentences(answer)
    return 0 < len(said) <= 2 and "```" not in answer and bool(_PROMISE.match(said[-1]))


def is_filler(answer: str) -> bool:
    return len(answer) < 60 and bool(_FILLER.fullmatch(answer))
