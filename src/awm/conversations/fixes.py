"""Fixes: an error and what then made the same step work, found in a turn's commands and shown when it comes again."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from awm import checks
from awm.cognition import bm25
from awm.conversations import lines
from awm.conversations.conversation import Conversation, clean
from awm.recall.budget import FENCE_TOKENS
from awm.records import Command, Primed, Turn
from awm.store import entries, turns
from awm.store.pools import Change
from awm.store.turns import FixRow, TurnRow
from awm.text import shell
from awm.text.excerpts import excerpt
from awm.text.terms import terms

# How many commands after a failure its fix may come, and how many of those before it are shown with it.
REACH = 8
MAX_STEPS = 2
MAX_PER_TURN = 10
MAX_KNOWN = 1000
MAX_SHOWN = 2
FAILED_CHARS = 70
WORKED_CHARS = 160
ERROR_CHARS = 110
CAUSE_CHARS = 220
READ_ERROR_CHARS = 1500
# Two errors are one from this likeness on.
SAME_ERROR = 0.4
# A sentence of the answer is about an error if it has this many of its terms.
CAUSE_TERMS = 3

# These change nothing, so they fix nothing. When they fail, they have only found nothing.
_LOOKING = re.compile(
    r"(?:ls|cat|grep|rg|find|head|tail|sed|awk|which|test|\[|diff|wc|stat|cd|echo|pgrep|pwd|sleep|sort|jq|tree|true"
    r"|git (?:status|diff|log|show|branch|check-ignore|ls-files|rev-parse))(?: |$)"
)
_ONLY_ASKS = re.compile(r"\s(?:--help|-h|--version|--dry-run|--collect-only)\b")
_FAILED_TESTS = re.compile(r"\b[1-9]\d* (?:failed|failing)\b|\bFAIL(?:ED)?\b(?!:)|--- FAIL|AssertionError")
# The client's own words for a call that never ran.
_NEVER_RAN = re.compile(r"<tool_use_error>|doesn't want to proceed|\[Request interrupted")
_TELLING = re.compile(r"error|not found|no such|denied|unknown|unrecognized|invalid|fatal|cannot|missing|ignored", re.I)
_NOISE = re.compile(r"^Exit code -?\d+|\x1b\[[\d;]*m|(?<![\w.])/(?:[\w.@-]+/)+|\b[0-9a-f]{7,}\b|\b\d[\d.:]*\w?\b")
_REDIRECTION = re.compile(r"\s\d?>(?:&\d|\s?/dev/null)|\s\|\s*(?:head|tail)\b[^|&;]*")
_SUBCOMMAND = re.compile(r"[a-z][\w:-]*")


def store(change: Change, row: TurnRow) -> None:
    turns.put_fixes(change, row, list(found_in(row.turn))[-MAX_PER_TURN:])


def found_in(turn: Turn) -> Iterator[tuple[FixRow, list[str]]]:
    """Each fix, with the terms by which its error is known again."""
    seen = set()
    for at, command in enumerate(turn.commands):
        later = turn.commands[at + 1 : at + 1 + REACH]
        if command.error is None or _NEVER_RAN.search(command.error):
            continue
        if later and later[0].fixes:
            worked = [later[0].run]
        elif _acts(command.run):
            worked = _what_worked(command, later)
        else:
            continue
        steps = tuple(_short(each, WORKED_CHARS) for each in worked)
        cause = "" if steps and _is_other(command.run, worked[-1]) else _cause(command, turn.answer)
        known_by = _known_by(command.run, command.error)
        if (steps or cause) and (key := (steps, frozenset(known_by))) not in seen:
            seen.add(key)
            yield FixRow(_short(command.run, FAILED_CHARS), _error_line(command.error), steps, cause), known_by


def after_failure(conversation: Conversation, command: str, error: str, max_tokens: int) -> Primed:
    room = checks.integer("max_tokens", max_tokens, 1) - FENCE_TOKENS
    command, error = clean("command", command, READ_ERROR_CHARS), clean("error", error, READ_ERROR_CHARS)
    offers = []
    if not _NEVER_RAN.search(error):
        with conversation.engine.database.read() as tx:
            known = turns.fixes(tx, turns.log_of(tx, conversation.scope), MAX_KNOWN)
            likeness = _likeness(entries.term_keys(_known_by(command, error)), [each.terms for each in known])
            best = _best(likeness, [each.fix for each in known])
            rows = turns.by_key(tx, [known[at].turn for at in best])
        offers = [
            lines.card(
                row, "fix", lines.fix_parts(known[at].fix), "the same error", float(likeness[at]), row.turn.branch
            )
            for at in best
            if not conversation.was_shown((row := rows[known[at].turn]).id, "fix")
        ]
    if not (offers := lines.within(offers, room)):
        return Primed(session=conversation.session)
    return conversation.hand_over("failure", offers)


def _best(likeness: np.ndarray, known: Sequence[FixRow]) -> list[int]:
    """What has fixed this error most often comes first, each remedy once. `known` has the newest first."""
    support: Counter[object] = Counter()
    leading: dict[object, int] = {}
    for at in np.argsort(-likeness.round(1), kind="stable")[: np.count_nonzero(likeness >= SAME_ERROR)].tolist():
        remedy = tuple(word for step in known[at].worked for each in actions(step) for word in each) or "a cause"
        support[remedy] += likeness[at] ** 2
        leading.setdefault(remedy, at)
    return [leading[remedy] for remedy, _ in support.most_common(MAX_SHOWN)]


def _what_worked(failed: Command, later: Sequence[Command]) -> list[str]:
    """Another form of the command that worked or, if the very same soon worked, what was run in between."""
    between: list[str] = []
    for command in later:
        if command.error is not None or not _acts(command.run) or _ONLY_ASKS.search(command.run):
            continue
        if not _is_same_step(failed.run, command.run):
            between.append(command.run)
        elif not _is_other(failed.run, command.run) or between:
            return between if len(between) <= MAX_STEPS else []
        # When tests fail, the code is at fault, and to run fewer of them fixes nothing.
        elif not _FAILED_TESTS.search(failed.error or ""):
            return [command.run]
    return []


def actions(command: str) -> list[list[str]]:
    """What a command line does: each program that changes something, with its subcommands."""
    return [_action(step) for step in _steps(command)]


def _steps(command: str) -> list[list[str]]:
    steps = shell.commands(_REDIRECTION.sub("", command))
    return [each for each in steps if not _LOOKING.match(" ".join(each))]


def _action(step: list[str]) -> list[str]:
    words = [word for word in step[1:] if word != "run" and not word.startswith("-")]
    return [step[0], *takewhile(_SUBCOMMAND.fullmatch, words[:3])]


def _acts(command: str) -> bool:
    return bool(_steps(command))


def _is_other(first: str, second: str) -> bool:
    return _REDIRECTION.sub("", first).split() != _REDIRECTION.sub("", second).split()


def _is_same_step(failed: str, worked: str) -> bool:
    """With other operands, through another launcher (`npm test`, `pnpm test`), or as a sibling (`test`, `test:env`)."""
    first, second = ({each[-1].partition(":")[0] for each in actions(line)} for line in (failed, worked))
    return not first.isdisjoint(second)


def _known_by(command: str, error: str) -> list[str]:
    """The step, and the error without what changes from one time to the next."""
    steps = [f"command={' '.join(each[:count])}" for each in _steps(command)[:2] for count in (1, 2)]
    return list(dict.fromkeys([*steps, *terms(_NOISE.sub(" ", error))]))


def _likeness(asked: np.ndarray, known: Sequence[np.ndarray]) -> np.ndarray:
    """Jaccard's index of each error with the asked one, each term counting by how rare it is."""
    if not known:
        return np.empty(0)
    keys, places, holders = np.unique(np.concatenate([*known, asked]), return_inverse=True, return_counts=True)
    # A young log has too few errors to tell what is rare.
    weights = bm25.idf(holders, len(known) + 50)[places]
    owners = np.repeat(np.arange(len(known) + 1), [*map(len, known), len(asked)])
    totals = np.bincount(owners, weights, len(known) + 1)
    shared = np.bincount(owners, weights * np.isin(keys[places], asked), len(known) + 1)[:-1]
    return np.asarray(shared / np.maximum(totals[:-1] + totals[-1] - shared, 1e-9))


def _cause(failed: Command, answer: str) -> str:
    """The answer's thought about this error, if it has one."""
    wanted = set(terms(_NOISE.sub(" ", failed.error or ""))) - set(terms(failed.run))
    said = lines.gist(answer, CAUSE_CHARS, wanted)
    return said if len(wanted.intersection(terms(said))) >= CAUSE_TERMS else ""


def _error_line(error: str) -> str:
    """The first line that names a fault. Without one, the command says more than a stray line would."""
    return excerpt(next(filter(_TELLING.search, error.splitlines()), "").strip(), set(), ERROR_CHARS)


def _short(command: str, chars: int) -> str:
    return excerpt(command.partition("\n")[0], set(), chars)
