"""The sentences that a message's author wrote, without the code, logs and quotations among them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from awm.conversations.wrappers import unwrapped

MAX_CHARS = 600
# Nobody types more than this with no full stop.
_MAX_RUN_ON_CHARS = 2000
_WRAPPED_LINE_CHARS = 60

_FENCE = re.compile(r'```|~~~|"""')
_BULLET = re.compile(r"(?:[-*•]|\d{1,2}[.)])\s+")
_NOT_PROSE = re.compile(
    r"[>|$⎿│{}]|//|/\*|@@|\+|--[- ]|\[?\d{4}[-/]\d\d[-/]\d\d[T ]\d|\[?\d\d:\d\d:\d\d|\[(?:[A-Z]+|info|warn|error)\]"
    r"|(?:ERROR|WARN|WARNING|INFO|DEBUG|TRACE|FATAL|FAILED|PASSED|DEPRECATION)\b|E {2}|npm (?:ERR|WARN|warn|error)"
    r"|(?:[Ee]rror|[Ww]arning|fatal|hint|help|remote|panic)(?:\[\w+\])?:|[\w.]*(?:Error|Exception|Warning):"
    r"|Traceback \(|File \"|at \S+ ?\(|[\w./-]+:\d+:|(?:User|Assistant|Human):|[\w.]+ = "
    r"|(?:def|const|var|func|fn|class) \w+ ?[(=:]"
)
_INTRODUCES_QUOTE = re.compile(
    r"\b(?:says?|said|wrote|writes|reads|e-?mail|message|ticket|article|output|logs?|error|trace|translate|proofread"
    r"|summari[sz]e|rewrite|rephrase|pasted?|text|comment|readme|docs)\b[^.:]{0,40}:(?=\s|$)",
    re.IGNORECASE,
)
_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)(?<!\.\.)[.!?][\"”')*]{0,2}(?=\s)|[。！？]")
_CODE = re.compile(r"`[^`\n]{1,300}`")
_QUOTED = re.compile(r"\"[^\"\n]{1,600}\"|“[^“”\n]{1,600}”|(?<!\w)'[^'\n]{12,600}'(?!\w)")
_RESPELLED = {
    "lets": "let's", "dont": "don't", "doesnt": "doesn't", "isnt": "isn't", "cant": "can't", "wont": "won't",
    "im": "i'm", "ive": "i've", "weve": "we've", "thats": "that's", "u": "you", "pls": "please", "plz": "please",
    "gonna": "going to", "w/": "with", "wiht": "with", "wtih": "with", "teh": "the", "alwyas": "always",
    "allways": "always", "alway": "always", "nevr": "never", "perfer": "prefer", "prefere": "prefer",
    "rember": "remember", "remeber": "remember", "desided": "decided", "decied": "decided", "decison": "decision",
    "desicion": "decision", "swtich": "switch", "goin": "going", "bc": "because", "cuz": "because",
}  # fmt: skip
_WORD = re.compile(r"w/(?=\s)|[a-z']+")


@dataclass(frozen=True)
class Sentence:
    paragraph: str
    start: int
    end: int
    heading: str
    """The line that introduces its paragraph or list, such as "root cause"."""

    @property
    def text(self) -> str:
        return self.paragraph[self.start : self.end]


def sentences(message: str) -> Iterator[Sentence]:
    for heading, paragraph in _paragraphs(unwrapped(message)):
        masked = _masked(paragraph)
        start = 0
        for end in [*(stop.end() for stop in _END.finditer(masked)), len(paragraph)]:
            if end - start <= _MAX_RUN_ON_CHARS:
                yield from (Sentence(paragraph, *span, heading) for span in _pieces(paragraph, start, end))
            start = end


def plain(sentence: str) -> str:
    """As the cues read it: in lower case, respelled, and with nothing legible inside quotes or code."""
    text = " ".join(_masked(sentence.replace("’", "'")).replace("**", "").lower().split())
    return _WORD.sub(lambda word: _RESPELLED.get(word[0], word[0]), text)


def _masked(text: str) -> str:
    text = _CODE.sub(lambda code: "x" * len(code[0]), text)
    return _QUOTED.sub(lambda quote: "q" * len(quote[0]), text)


def _pieces(paragraph: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The sentence itself or, of a run-on, as many whole clauses at a time as fit."""
    while start < end:
        stop = end
        if end - start > MAX_CHARS:
            stop = max(paragraph.rfind(mark, start, start + MAX_CHARS) for mark in (", ", "; ", " and ")) + 1
            if stop <= start + 1:
                return
        piece = paragraph[start:stop]
        if piece.strip():
            yield stop - len(piece.lstrip()), start + len(piece.rstrip())
        start = stop


def _paragraphs(text: str) -> Iterator[tuple[str, str]]:
    heading, held = "", list[str]()
    for line in _own_lines(text):
        if held and len(held[-1]) >= _WRAPPED_LINE_CHARS and held[-1][-1] not in ".!?:" and line[:1].islower():
            held.append(line)
            continue
        if held:
            yield heading, "\n".join(held)
            held = []
            heading = heading if _BULLET.match(line) else ""
        if line.startswith("#") or (line.rstrip("*").endswith(":") and len(line) < 30):
            heading = line.strip("#*: ").lower()
        elif line:
            bullet = _BULLET.match(line)
            held = [line[bullet.end() :] if bullet else line]
    if held:
        yield heading, "\n".join(held)


def _own_lines(text: str) -> Iterator[str]:
    """Each line, or an empty one in the place of a line that is somebody else's or not prose."""
    fence, quoting, quoted = "", False, False
    for raw in text.split("\n"):
        line = raw.strip()
        marks = _FENCE.findall(line)
        if fence:
            fence = "" if fence in marks else fence
        elif len(marks) % 2:
            fence, quoting = marks[0], False
            yield line.partition(fence)[0].strip()
        elif quoting:
            # A quotation runs to the first blank line after it.
            quoting, quoted = bool(line) or not quoted, quoted or bool(line)
        elif not _NOT_PROSE.match(line) and (_BULLET.match(line) or not raw.startswith(("    ", "\t"))):
            introduction = _INTRODUCES_QUOTE.search(line)
            if introduction and not _BULLET.match(line):
                quoting, quoted = True, introduction.end() < len(line)
                line = line[: introduction.end()]
            yield line
            continue
        yield ""
