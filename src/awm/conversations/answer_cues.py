"""Whether a sentence of the assistant's reports a cause that it found, or a choice that it made and why."""

import re
from typing import Literal

_NOT_ESTABLISHED = re.compile(
    r"\b(?:maybe|perhaps|might|may|probably|likely|possibl[ey]|presumably|seems?|appears? to|looks like|suspect|guess"
    r"|i think|i believe|could be|not sure|unclear|unknown|hypothesis|i assume|assuming"
    r"|typically|usually|often|commonly?"
    r"|i(?:'ll|'d| will| would| can| could| need to|'m going to| recommend| suggest)|let me|let's|would you|want me"
    r"|you (?:could|can|should)|sorry|apolog\w+|my (?:mistake|bad)|you(?:'re| are) (?:absolutely )?right"
    r"|(?:as|because|since) you (?:said|asked|requested|mentioned|wanted|prefer)"
    r"|you (?:decided|chose|said)|as requested"
    r"|(?:couldn't|could not|haven't|can't|cannot) (?:yet )?(?:find|found|confirm\w*|reproduce\w*|determine|tell)"
    r"|investigating|according to (?:my )?memory|from memory)\b|^(?:if|next|noted|got it|understood)\b|\?$"
)
_CAUSE = re.compile(
    r"\broot cause(?: of .{1,80}?)?(?::| (?:is|was|turned)\b| [-–—] )|^(?:the )?cause:"
    r"|\bcaused by\b|\bturn(?:s|ed) out\b"
    r"|\bthe (?:real |actual |underlying )?(?:cause|culprit|bug|problem|issue|reason)(?: \S+){0,6}? (?:was|is)\b"
    r"(?! (?:now |fully )?(?:fixed|resolved|gone|solved|closed))"
    r"|\b(?:fail\w*|crash\w*|broke|breaking|hung|hang\w*|tim\w+ out|flak\w+|leak\w*|slow|happen\w+|occur\w+|deadlock\w*"
    r"|dropped|rejected|lost|stale|empty|wrong|twice)\b.{0,80}\b(?:because|due to)\b"
    r"|\b(?:traced|tracked) .{1,60} to\b|\bwhich (?:caused|is why|was causing)\b|\bthat's why\b"
    r"|\b(?:error|failure|crash|leak|bug|timeout|slowdown|regression)s? (?:came|comes?|stem\w*) from\b"
    r"|^found (?:it|the \w+)(?::| [-–—]) "
)
_CHOICE = re.compile(
    r"(?:^|\b(?:i|we)(?:'ve| have)? )(?:chosen?|picked|went with|opted|decided|settled on"
    r"|switched|kept|used(?= .*(?:because|since|instead|rather))|pinned"
    r"|replaced|moved|stored|left|made|set)\b|^decision:"
)
_REASON = re.compile(r"\b(?:because|since|so that|to avoid|to prevent|as it|given that|which avoids)\b|, (?:so|as) ")
_FIRM_CHOICE = re.compile(r"\b(?:chosen?|picked|went with|opted|decided|settled on|decision)\b")
_WHY = re.compile(r"^(?:it|this|that|they)\b|[:;—] ?\w")


def found(said: str, following: str, heading: str = "") -> Literal["cause", "decision"] | None:
    if _NOT_ESTABLISHED.search(said):
        return None
    if _CHOICE.search(said):
        explained = _WHY.search(said.removeprefix("decision:")) or _WHY.match(following)
        if _REASON.search(said) or (_FIRM_CHOICE.search(said) and explained):
            return "decision"
    return "cause" if _CAUSE.search(said) or heading in ("root cause", "cause", "the cause") else None


def is_established(said: str) -> bool:
    return not _NOT_ESTABLISHED.search(said)
