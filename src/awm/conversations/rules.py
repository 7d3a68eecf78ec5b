"""What is worth keeping of one turn, word for word."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from awm.conversations import answer_cues, user_cues
from awm.conversations.chatter import is_chatter
from awm.conversations.prose import MAX_CHARS, Sentence, plain, sentences
from awm.records import Fix
from awm.text.terms import terms

__all__ = ["Episode", "episodes", "is_chatter"]

MAX_FROM_USER = 6
MAX_FROM_ASSISTANT = 3
MAX_COMMANDS = 3
# People write before and after what they paste, so only each end of a very long message is read.
_END_SENTENCES = 200
_ECHO_SHARE = 0.7
_ERROR_CHARS = 160

_POINTS_BACK = re.compile(
    r"^(?:so|that's why|that is why|therefore|hence)\b|^(?:it|that|this|they)(?:'s| is| was| are| caused| turn| happen)"
    r"|\b(?:use|with|keep|do|touch|edit|run|drop|prefer|pick|remember|on|for|to|change|call) (?:it|that|them|this)"
    r"(?:[,.!]|$| (?:for|in|on|from|then|again|by|without|instead)\b)"
)
_GIVES_REASON = re.compile(
    r"^(?:because|since|otherwise|(?:the )?reason|it|it's|its|they|they're|that way|that"
    r"|this (?:way|keeps|avoids|means)"
    r"|we (?:need|already|had|got|can't|don't)|last time)\b|\b(?:too \w+|cheaper|faster|simpler|overkill)\b"
)
_BARE_NO = re.compile(r"(?:no+|nope|wrong|(?:no, )?that's (?:wrong|not right|incorrect))[.!]+")


@dataclass(frozen=True)
class Episode:
    speaker: Literal["user", "assistant", "tool"]
    kind: Literal["decision", "correction", "preference", "fact", "cause", "command"]
    text: str
    everywhere: bool = False
    """The user said that it holds for all their projects."""


def episodes(prompt: str, answer: str, fixes: Sequence[Fix] = ()) -> list[Episode]:
    asked = _read(prompt)
    # A plain fact is the weakest cue, and gives way first.
    stated = sorted(dict.fromkeys(_from_user(asked)), key=lambda episode: episode.kind == "fact")
    heard = {term for sentence in asked for term in terms(sentence.text)}
    decided = [set(terms(episode.text)) for episode in stated if episode.kind != "fact"]
    found = [each for each in dict.fromkeys(_from_assistant(_read(answer))) if not _is_echo(each, heard, decided)]
    commands = dict.fromkeys(episode for fix in fixes if (episode := _from_fix(fix)))
    return [*stated[:MAX_FROM_USER], *found[:MAX_FROM_ASSISTANT], *islice(commands, MAX_COMMANDS)]


def _read(message: str) -> list[Sentence]:
    rest = sentences(message)
    return [*islice(rest, _END_SENTENCES), *deque(rest, _END_SENTENCES)]


def _from_user(written: list[Sentence]) -> Iterator[Episode]:
    said = [plain(sentence.text) for sentence in written]
    kinds = [
        user_cues.stated(f"no, {said[at]}" if at and _BARE_NO.fullmatch(said[at - 1]) else said[at], sentence.heading)
        for at, sentence in enumerate(written)
    ]
    free = 0
    for at, kind in enumerate(kinds):
        if not kind or at < free:
            continue
        first = last = at
        if at > free and _POINTS_BACK.search(said[at]) and _fit(written[at - 1], written[at]):
            first = at - 1
        if at + 1 < len(written) and _fit(written[first], written[at + 1]):
            following = said[at + 1]
            explains = not kinds[at + 1] and _GIVES_REASON.search(following)
            if explains and not (user_cues.is_asking(following) or user_cues.is_request(following)):
                last = at + 1
        whole = " ".join(said[first : last + 1])
        if user_cues.names_something(whole):
            free = last + 1
            everywhere = user_cues.holds_everywhere(f"{written[at].heading} {whole}")
            yield Episode("user", kind, _span(written[first], written[last]), everywhere)


def _from_assistant(written: list[Sentence]) -> Iterator[Episode]:
    said = [*(plain(sentence.text) for sentence in written), ""]
    free = 0
    for at, sentence in enumerate(written):
        kind = answer_cues.found(said[at], said[at + 1], "" if sentence.start else sentence.heading)
        if not kind or at < free:
            continue
        first = last = at
        if at > free and _POINTS_BACK.search(said[at]) and _fit(written[at - 1], sentence):
            if not answer_cues.is_established(said[at - 1]):
                continue
            first = at - 1
        explains = _GIVES_REASON.match(said[at + 1]) and answer_cues.is_established(said[at + 1])
        if explains and _fit(written[first], written[at + 1]):
            last = at + 1
        free = last + 1
        yield Episode("assistant", kind, _span(written[first], written[last]))


def _from_fix(fix: Fix) -> Episode | None:
    failed, worked = fix.failed.strip(), fix.worked.strip()
    error = " ".join(fix.error.split())[:_ERROR_CHARS]
    text = f"`{failed}` failed{f' ({error})' if error else ''}; `{worked}` worked."
    # Half a command is worse than none.
    usable = failed and worked and failed != worked and len(text) <= MAX_CHARS
    return Episode("tool", "command", text) if usable else None


def _is_echo(episode: Episode, heard: set[str], decided: list[set[str]]) -> bool:
    own = set(terms(episode.text))
    if len(own & heard) >= _ECHO_SHARE * len(own):
        return True
    return episode.kind == "decision" and any(2 * len(own & theirs) >= len(theirs) for theirs in decided)


def _fit(first: Sentence, last: Sentence) -> bool:
    return first.paragraph is last.paragraph and 0 < last.end - first.start <= MAX_CHARS


def _span(first: Sentence, last: Sentence) -> str:
    return first.paragraph[first.start : last.end]
