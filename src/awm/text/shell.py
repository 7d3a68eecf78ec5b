"""Whether a tool call runs the command, or touches the path, that a memory names. Nothing here is a sandbox."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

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

MAX_KEY_CHARS = 80
_MAX_LEADING_OPERANDS = 6
_MAX_WRAPPERS = 8

# Programs that only run another one, each with its options that take a value.
_WRAPPERS = {
    "sudo": ("-u", "-g", "-C", "-D", "-p", "--user", "--group"),
    "doas": ("-u",),
    "env": ("-u", "-C", "--unset", "--chdir"),
    "nice": ("-n",),
    "timeout": ("-s", "-k", "--signal", "--kill-after"),
    "xargs": ("-n", "-I", "-P", "-d", "-L", "-a"),
    "watch": ("-n",),
    "time": ("-f", "-o"),
    **dict.fromkeys(("nohup", "exec", "command", "stdbuf", "setsid", "source", "."), ()),
}
_SHELLS = frozenset(("sh", "bash", "zsh", "dash", "ksh", "fish"))
# `uv run pytest` runs both itself and `pytest`.
_RUNNERS = frozenset(("python", "node", "ruby", "npx", "bunx", "uvx"))
_RUNNERS_WITH_VERB = frozenset(("uv", "poetry", "pipenv", "pdm", "hatch", "pipx", "bundle", "npm", "pnpm", "yarn"))
_RUNNER_OPTIONS = ("--with", "--from", "--python", "--project", "--directory", "--extra", "--group", "-p", "-W", "-X")
_SAME_FLAG = {("git", "--force"): "-f", ("rm", "--force"): "-f", ("rm", "--recursive"): "-r"}
_KEYWORDS = frozenset(("if", "then", "elif", "else", "while", "until", "do", "!", "{", "}", "fi", "done"))

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_PYTHON = re.compile(r"python[\d.]*")
_SCRIPT_FLAG = re.compile(r"-[a-z]{0,4}c[a-z]{0,4}")
_PLACEHOLDER = re.compile(r"<[\w -]{1,40}>|(?<!\S)(?:\.\.\.|…)(?!\S)")


def runs(named: str, line: str) -> bool:
    """Whether the line runs the named command: the same program and operands, and at least its flags."""
    wanted = _named(named)
    commands = list(_run_by(line))
    return bool(wanted) and all(any(_matches(part, command) for command in commands) for part in wanted)


def touches(named_path: str, touched_path: str) -> bool:
    """Whether a path is, or is inside, the named one. Unless that is absolute, it may start at any depth."""
    named, touched = _segments(named_path), _segments(touched_path)
    if not named:
        return False
    reached = {0} if named[0] == "" else set(range(len(touched)))
    for pattern in named:
        if pattern == "**" and reached:
            reached = set(range(min(reached), len(touched) + 1))
        else:
            # Equality comes first, since `[id].tsx` is a name as well as a glob.
            reached = {
                at + 1
                for at in reached
                if at < len(touched) and (touched[at] == pattern or fnmatchcase(touched[at], pattern))
            }
    return bool(reached)


def command_keys(command_line: str) -> list[str]:
    """The keys under which to look for the named commands that a line may run. `runs` then decides."""
    keys: list[str] = []
    for command in _run_by(command_line):
        keys.append(_key(command[0]))
        keys.extend(_key(command[0], word) for _, word in _leading(_operands(command)))
    return list(dict.fromkeys(keys))


def named_key(named_command: str) -> str:
    """One of the `command_keys` of every line that runs this command. Empty if it names no command."""
    named = _named(named_command)
    return _key(named[0][0], *_named_operands(named[0])[:1]) if named else ""


def commands(command_line: str) -> list[list[str]]:
    """The words of each command that a line runs, without `sudo`, `env` and their like."""
    return list(_unwrapped(command_line, _MAX_WRAPPERS))


def simple_commands(line: str) -> Iterator[list[str]]:
    """The unquoted words of each command, without redirections, comments or the text of here-documents.

    Unlike `shlex`, it reads substitutions and here-documents, and any quoting.
    """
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


def _segments(path: str) -> list[str]:
    segments = posixpath.normpath(path.replace("\\", "/")).split("/")
    # A home folder or a parent is not known here, so only what follows it is compared.
    return [segment for segment in segments if segment not in (".", "..", "~")]


def _key(*words: str) -> str:
    return " ".join(words)[:MAX_KEY_CHARS]


def _named(named_command: str) -> list[list[str]]:
    commands = list(_unwrapped(_PLACEHOLDER.sub(" ", named_command), _MAX_WRAPPERS))
    return [command for command in commands if command[0] not in ("cd", "export")] or commands


def _run_by(line: str) -> Iterator[list[str]]:
    for command in _unwrapped(line, _MAX_WRAPPERS):
        for _ in range(_MAX_WRAPPERS):
            yield command
            if command[0] in _RUNNERS:
                inner = _after_options(command[1:], _RUNNER_OPTIONS)
            elif command[0] in _RUNNERS_WITH_VERB and command[1:2] in (["run"], ["exec"], ["dlx"]):
                inner = _after_options(command[2:], _RUNNER_OPTIONS)
            else:
                break
            if not inner:
                break
            command = [_program(inner[0]), *inner[1:]]


def _unwrapped(line: str, depth: int) -> Iterator[list[str]]:
    for words in simple_commands(line):
        yield from _unwrap(words, depth)


def _unwrap(words: list[str], depth: int) -> Iterator[list[str]]:
    start = next((at for at, word in enumerate(words) if word not in _KEYWORDS and not _ASSIGNMENT.match(word)), None)
    if start is None or not (program := _program(words[start])):
        return
    arguments = words[start + 1 :]
    inner: list[str] = []
    if depth and program == "eval":
        yield from _unwrapped(" ".join(arguments), depth - 1)
        return
    if depth and program in _SHELLS:
        inner = _after_options(arguments, ("-o", "-euo", "-eo", "-O"))
        if inner and any(map(_SCRIPT_FLAG.fullmatch, arguments[: -len(inner)])):
            yield from _unwrapped(inner[0], depth - 1)
            return
    elif depth and program in _WRAPPERS and (program, *arguments[:1]) != ("command", "-v"):
        inner = _after_options(arguments, _WRAPPERS[program])[1 if program == "timeout" else 0 :]
    yield from _unwrap(inner, depth - 1) if inner else [[program, *arguments]]


def _after_options(words: list[str], with_value: Sequence[str]) -> list[str]:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in with_value else 1
    return words[at:]


def _program(word: str) -> str:
    name = word.rpartition("/")[2].removesuffix(".exe")
    return "python" if _PYTHON.fullmatch(name) else name


def _matches(named: list[str], command: list[str]) -> bool:
    return (
        named[0] == command[0]
        and all(_has_flag(command, word) for word in named[1:] if _is_flag(word))
        and _has_operands(_operands(command), _named_operands(named))
    )


def _is_flag(word: str) -> bool:
    return word.startswith("-") and len(word) > 1


def _has_flag(command: list[str], flag: str) -> bool:
    if flag in command:
        return True
    if "=" in flag:
        return flag.partition("=")[::2] in pairwise(command)
    flag = _SAME_FLAG.get((command[0], flag), flag)
    given = [_SAME_FLAG.get((command[0], word), word).partition("=")[0] for word in command[1:] if _is_flag(word)]
    if flag.startswith("--"):
        return flag in given
    # Short flags combine in any order: -rf, -fr, -r -f.
    return set(flag[1:]) <= {letter for word in given if not word.startswith("--") for letter in word[1:]}


def _named_operands(named: list[str]) -> list[str]:
    return [_operand(word) for word in named[1:] if not _is_flag(word)]


def _operands(command: list[str]) -> list[tuple[str, bool]]:
    """Each word that is no flag, and whether it may be a flag's value: the `api` of `git -C api push`."""
    found = []
    for before, word in pairwise(command):
        if not _is_flag(word):
            takes_value = _is_flag(before) and "=" not in before and not before.startswith("--no-")
            found.append((_operand(word), takes_value or command[0] == "rm" or bool(_ASSIGNMENT.match(word))))
        elif "=" in word:
            found.append((_operand(word.partition("=")[2]), True))
    return found


def _operand(word: str) -> str:
    return word.removeprefix("./").rstrip("/") or word


def _leading(operands: list[tuple[str, bool]], start: int = 0) -> Iterator[tuple[int, str]]:
    """The operands that could be the next real one."""
    for at, (word, optional) in enumerate(operands[start : start + _MAX_LEADING_OPERANDS], start):
        yield at, word
        if not optional:
            return


def _has_operands(operands: list[tuple[str, bool]], wanted: list[str]) -> bool:
    start = 0
    for word in wanted:
        found = next((at for at, given in _leading(operands, start) if given == word), None)
        if found is None:
            return False
        start = found + 1
    return True
