"""Finds standing rules in what the owner wrote. No model has a say in it."""

import re

from awm import redact
from mwa.loop.words import sentences, without_code
from mwa.records import Run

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
