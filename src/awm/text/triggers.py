"""Index terms by which a tool's command or path finds the memories that name it."""

from collections.abc import Sequence

from awm.text import mentions, shell

MAX_ARGUMENTS = 200

_ANY_PATH = "path=*"


def terms_of_note(text: str, tags: Sequence[str]) -> list[str]:
    commands = [f"command={key}" for command in mentions.commands(text, tags) if (key := shell.named_key(command))]
    return commands + [_path_term(path) for path in mentions.paths(text, tags)]


def terms_of_use(command: str, paths: Sequence[str]) -> list[str]:
    """A note may name the file itself, any folder above it, or a pattern."""
    segments = {f"path={segment}" for path in paths for segment in path.split("/") if segment}
    return [*(f"command={key}" for key in shell.command_keys(command)), *segments, *[_ANY_PATH] * bool(paths)]


def arguments(command: str) -> list[str]:
    """The words of a command line that may be paths."""
    words = (word.strip("'\"<>;&|()") for word in command.replace(">", " ").split()[1:MAX_ARGUMENTS])
    return [word for word in words if word and not word.startswith("-")]


def _path_term(path: str) -> str:
    last = path.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return _ANY_PATH if any(wildcard in last for wildcard in "*?[") else f"path={last}"
