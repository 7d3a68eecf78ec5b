"""A command line's simple commands. Unlike `shlex`, it reads substitutions and here-documents, and any quoting."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    |(?P<redirect>\d{0,2}(?:<<<|<<-?|[<>]&|>>|>\||[<>](?!\())|&>>?)
    |(?P<end>[;&|()`\n]|[$<>]\()
    |\\\n
    |(?P<word>(?:[^\s;&|()`<>'"\\$]++|\$(?!\()|\\.?|'[^']*+'?|"(?:[^"\\]++|\\.?)*+"?)++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""\\(.?)|'([^']*+)'?|"((?:[^"\\]++|\\.?)*+)"?""", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\(["\\$`])')
# Without parentheses inside, so what it finds holds no further substitution.
_SUBSTITUTION = re.compile(r"(?<!\\)\$\(([^()]*+)\)")


def simple_commands(line: str) -> Iterator[list[str]]:
    """The unquoted words of each command, without redirections, comments or the text of here-documents."""
    words: list[str] = []
    delimiters: list[str] = []
    redirect = ""
    at = 0
    while token := _TOKEN.search(line, at):
        at = token.end()
        if token["redirect"]:
            redirect = token[0].lstrip("0123456789")
        elif token["word"]:
            yield from _substituted(token[0])
            word = _QUOTED.sub(_unquote, token[0])
            if redirect in ("<<", "<<-"):
                delimiters.append(word)
            elif not redirect:
                words.append(word)
            redirect = ""
        elif token["end"]:
            if words:
                yield words
            words, redirect = [], ""
            if token[0] == "\n":
                for delimiter in delimiters:
                    at = _after_document(line, at, delimiter)
                delimiters.clear()
    if words:
        yield words


def _unquote(quoted: re.Match[str]) -> str:
    escaped, single, double = quoted.groups("")
    return escaped.strip("\n") or single or _ESCAPE_IN_QUOTES.sub(r"\1", double)


def _substituted(word: str) -> Iterator[list[str]]:
    if "$(" in word:
        for _, _, double in _QUOTED.findall(word):
            for inner in _SUBSTITUTION.findall(double):
                yield from simple_commands(inner)


def _after_document(line: str, at: int, delimiter: str) -> int:
    while (end := line.find("\n", at)) >= 0:
        if line[at:end].strip() == delimiter:
            return end + 1
        at = end + 1
    return len(line)
