"""Reads a turn's commands: which failed, and what then made the same step work.

A turn says which files it edited, and not when. So a success is put down to a command only where an edit is the less
likely reason for it.
"""

import re
from collections.abc import Sequence
from itertools import product, takewhile
from typing import NamedTuple

from awm.records import Command
from awm.text import shell

# How many commands after a failure its fix may come, and of how many commands it may consist.
REACH = 10
MAX_STEPS = 2
MAX_CHAINED = 4
# The share of a command's words that another form of it has.
SAME_WORDS = 0.6
TELLING_LINES = 6
TELLING_WORDS = 5
SHORT_ERROR_CHARS = 600

# These change nothing, so they fix nothing. When they fail, they have mostly only found nothing.
_LOOKS = re.compile(
    r"(?:ls|cat|grep|rg|find|head|tail|sed(?! -i)|awk|which|test|\[|diff|wc|stat|cd|echo|pgrep|ps|lsof|pwd|sleep"
    r"|sort|jq|tree|true|for|git (?:status|diff|log|show|branch|check-ignore|ls-files|rev-parse))(?: |$)"
    r"|.* (?:--help|--version|--dry-run|--collect-only|list|view)(?: |$)"
)
# These judge the code, and fail for a new reason each time.
_CHECKS = re.compile(r".*(?:test|spec|lint|check|verify|vet|clippy)s?|tsc|mypy|jest")
_REPAIRS = re.compile(r"\bfix\b|--write")
_FAILED_TESTS = re.compile(
    r"\b[1-9]\d* (?:failed|failing|fail)\b|--- FAIL|^\W*FAIL\b|^FAILED [^:]|\(fail\)|Assert", re.M
)
_PLACE_IN_CODE = re.compile(r"\w\.[a-z]{1,5}(?::\d|\(\d|\", line \d)")
_ENVIRONMENT = re.compile(r"not found|no such|no module|cannot find (?:module|package)|denied|refused|not set", re.I)
_RECORDS = re.compile(r"\bgit (?:stash|add|commit|push)\b")
_NEEDS_RECORDS = re.compile(r"\b(?:git (?:pull|rebase|merge|checkout|switch)|gh|publish|release)\b")
_DISCARDS = re.compile(r"git (?:checkout (?:-- |\.)|restore|clean|reset --hard|push.* (?:-f|--force))|--no-verify")
_READS_OUTPUT = re.compile(r"\|\s*(?:grep|jq|awk|wc|sed|head)\b|--jq|--json")
_CONFLICT = re.compile(r"^CONFLICT |could not apply", re.M)
# The client's own words for a call that never ran.
_NEVER_RAN = re.compile(r"<tool_use_error>|doesn't want to proceed|\[Request interrupted|Permission to use \w+ ")
_TELLING = re.compile(
    r"(?<!-)error|exception|fatal|panic|not found|no such|denied|refused|reject|unknown|unrecognized|invalid"
    r"|illegal|cannot|could not|unable|missing|ignored|already",
    re.I,
)
_FRAME = re.compile(r"\AExit code -?\d+|\x1b\[[\d;]*m")
_REDIRECTION = re.compile(r"\s\d?>(?:&\d|\s?/dev/null)|\s\|\s*(?:head|tail)\b[^|&;]*")
# The exit status is then another program's.
_HIDES_STATUS = re.compile(r"\|\s*(?:head|tail|grep|tee|wc|true|echo)\b|;\s*echo\b")
_SUBCOMMAND = re.compile(r"[a-z][\w:-]*")
_WORD = re.compile(r"-{0,2}[^\W\d][\w.-]*")


class Remedy(NamedTuple):
    """`sure` unless an edit may have done the work. `misuse` if the command as written can never work."""

    commands: tuple[str, ...] = ()
    sure: bool = False
    misuse: bool = False


def remedy(failed: Command, later: Sequence[Command], *, edited: bool) -> Remedy:
    """Another form of the command that worked or, if the same one soon worked, what was run in between."""
    if later and later[0].fixes:
        return Remedy((later[0].run,), sure=True, misuse=True)
    run, error = failed.run, failed.error or ""
    in_code, later = _is_in_code(error), [each for each in later if ran(each)]
    clear = in_code or bool(error_line(error))
    # A conflict is settled by hand, and of a long script nobody knows which step failed.
    if _CONFLICT.search(error) or len(shell.commands(run.partition("<<")[0])) > MAX_CHAINED or (edited and not clear):
        return Remedy()
    sure, between = not (edited and in_code), list[str]()
    for command in later[:REACH]:
        worked = command.error is None and not (in_code and _HIDES_STATUS.search(command.run))
        if _repeats(run, command.run):
            found = [*between, *([command.run] if _prepares(run, command.run) else [])]
            if worked or (not in_code and _gets_further(error, command.error or "")):
                return _of_steps(found, sure)
            between = []
        elif not in_code and _drops_what_is_blamed(run, error, command.run):
            started = worked or _is_in_code(command.error or "")
            return Remedy((command.run,), sure=True, misuse=True) if started else Remedy()
        elif _is_other_form(run, command.run):
            if worked and between and is_check(run):
                return _of_steps(between, sure)
            needed = not any(each.error is None and _repeats(run, each.run) for each in later)
            if worked and needed and clear and _does_as_much(run, error, command.run):
                return _of_steps([command.run], sure)
        elif command.error is None and _may_repair(run, command.run):
            between.append(command.run)
    return Remedy()


def ran(command: Command) -> bool:
    return not _NEVER_RAN.search(command.error or "")


def actions(command: str) -> list[list[str]]:
    """What a command line does: each program that changes something, with its subcommands."""
    return [_action(step) for step in _steps(command)]


def is_check(command: str) -> bool:
    return any(map(_is_check, _steps(command)))


def error_line(error: str) -> str:
    """The line that best names the fault, if one does. A short error opens with it, and a long one ends with it."""
    found = [line for line in _lines(error) if _names_fault(line)]
    if "Traceback" in error or len(error) > SHORT_ERROR_CHARS:
        found.reverse()
    return next(filter(_ENVIRONMENT.search, found), next(iter(found), ""))


def telling(error: str) -> str:
    """The last lines that name a fault or a place in the code. If they say next to nothing, the last of all."""
    every = _lines(error)
    found = [line for line in every if _names_fault(line) or _PLACE_IN_CODE.search(line)]
    return "\n".join((found if sum(len(line.split()) for line in found) >= TELLING_WORDS else every)[-TELLING_LINES:])


def _of_steps(commands: Sequence[str], sure: bool) -> Remedy:
    """What throws work away may have been right once, and is never passed on."""
    usable = len(commands) <= MAX_STEPS and not any(map(_DISCARDS.search, commands))
    return Remedy(tuple(commands), sure) if usable else Remedy()


def _is_in_code(error: str) -> bool:
    found = _PLACE_IN_CODE.search(error) or _FAILED_TESTS.search(error)
    return bool(found) and not _ENVIRONMENT.search(error_line(error))


def _gets_further(error: str, later: str) -> bool:
    """Whether a second try failed for a wholly other reason."""
    line = error_line(error)
    return bool(line and _lines(later)) and not _is_alike(set(line.split()), set(later.split()))


def _names_fault(line: str) -> bool:
    return bool(_TELLING.search(line)) and "warning:" not in line.lower()


def _lines(error: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, _FRAME.sub("", error).splitlines()))))


def _steps(command: str) -> list[list[str]]:
    return [each for each in shell.commands(_REDIRECTION.sub("", command)) if not _LOOKS.match(" ".join(each[:8]))]


def _action(step: list[str]) -> list[str]:
    words = [word for word in step[1:] if word != "run" and not word.startswith("-")]
    return [step[0], *takewhile(_SUBCOMMAND.fullmatch, words[:3])]


def _is_check(step: list[str]) -> bool:
    return any(map(_CHECKS.fullmatch, _names(step)))


def _names(step: list[str]) -> list[str]:
    return [word.partition(":")[0] for word in step if _SUBCOMMAND.fullmatch(word)]


def _words(step: Sequence[str]) -> set[str]:
    """Without messages and scripts, which differ each time."""
    return {word for each in step if " " not in each for word in _WORD.findall(each)}


def _options(step: Sequence[str]) -> set[str]:
    return {each.partition("=")[0] for each in step if each.startswith("-")}


def _is_alike(first: set[str], second: set[str]) -> bool:
    return len(first & second) >= SAME_WORDS * len(first)


def _repeats(failed: str, other: str) -> bool:
    """Whether it runs the last of the steps that failed again."""
    return bool((steps := _steps(failed)) and steps[-1] in _steps(other))


def _prepares(failed: str, other: str) -> bool:
    """Whether it starts the same step otherwise: from another folder, with a variable, or after a repair."""
    own, steps = _steps(failed), _steps(other)
    first, second = (_REDIRECTION.sub("", each).partition(own[-1][-1])[0].split() for each in (failed, other))
    added = [" ".join(step) for step in steps[: steps.index(own[-1])] if step not in own]
    if added:
        return all(_may_repair(failed, step) for step in added)
    return first != second and len(steps) >= len(own)


def _may_repair(failed: str, other: str) -> bool:
    """To stash and check again only asks whose fault it is, and to record the work satisfies no check."""
    if not _steps(other) or (is_check(other) and not _REPAIRS.search(other)) or _READS_OUTPUT.search(other):
        return False
    return not (_RECORDS.search(other) and not _NEEDS_RECORDS.search(failed))


def _drops_what_is_blamed(failed: str, error: str, other: str) -> bool:
    """Whether it is the same command without the option, or the program, that the error complains of."""
    in_line, in_error = set(_WORD.findall(error_line(error))), set(_WORD.findall(error))
    for first, second in product(*(shell.commands(_REDIRECTION.sub("", each)) for each in (failed, other))):
        blamed = (_options(first) - _options(second)) & in_line
        if blamed and _names(first)[:2] == _names(second)[:2]:
            return True
        if first[0] != second[0] and first[0] in in_error and _starts_the_same(first, second):
            return not (_LOOKS.match(first[0]) or _LOOKS.match(" ".join(second)))
    return False


def _starts_the_same(first: list[str], second: list[str]) -> bool:
    """Alone, with another program, or through a launcher: `python -m pytest` and `uv run pytest`."""
    launched = second[1:2] in (["run"], ["exec"]) and second[2:] == [word for word in first[1:] if word != "-m"]
    return bool(first[1:]) and (launched or first[1:] in (second, second[1:]))


def _is_other_form(failed: str, other: str) -> bool:
    """With other operands, through another launcher (`npm test`, `pnpm test`), or as a sibling (`test`, `test:env`)."""
    first, second = _steps(failed), _steps(other)
    if not (first and second) or (is_check(failed) and _REPAIRS.search(other)):
        return False
    if _name(first[-1]) in map(_name, second):
        return True
    operands = _words(first[-1]) - set(_action(first[-1]))
    return first[-1][0] == second[-1][0] and len(operands) > 1 and operands <= _words(second[-1])


def _name(step: list[str]) -> str:
    return _action(step)[-1].partition(":")[0]


def _does_as_much(failed: str, error: str, other: str) -> bool:
    """To check another part of the code fixes nothing, nor does it to ask the same program for something else."""
    first, second = _steps(failed), _steps(other)
    if is_check(failed):
        added = {word for word in second[-1] if not word.startswith("-")} - {"run", *first[-1], *_action(second[-1])}
        return not (added or _FAILED_TESTS.search(error) or _REPAIRS.search(failed))
    before, after = ([word for step in steps for word in step] for steps in (first, second))
    return _options(before) <= _options(after) and _is_alike(_words(before), _words(after))
