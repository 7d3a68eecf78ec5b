"""A hook is a line for a shell, and on Windows the clients use different ones."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Literal

from awm.errors import InvalidInput

Shell = Literal["sh", "git-bash", "powershell"]


def command_line(shell: Shell, program: str, arguments: Sequence[str], variables: Mapping[str, str]) -> str:
    """The arguments are our own, and need no quotes."""
    if shell == "powershell":
        # Without the `&`, a quoted path is printed and not run.
        settings = [f"$env:{name}={_for_powershell(value)};" for name, value in variables.items()]
        return " ".join([*settings, "&", _for_powershell(program), *arguments])
    # Through `env`, because not every login shell knows `NAME=value command`.
    settings = ["env", *(f"{name}={value}" for name, value in variables.items())] if variables else []
    if settings and "=" in program:
        raise InvalidInput(f"A hook cannot run {program}, which has `=` in its path. Install awm elsewhere.")
    return shlex.join([*settings, program.replace("\\", "/") if shell == "git-bash" else program, *arguments])


def invocation(shell: Shell, line: str) -> list[str]:
    if shell == "powershell":
        return ["powershell", "-NoProfile", "-Command", line]
    return ["bash" if shell == "git-bash" else "/bin/sh", "-c", line]


def _for_powershell(word: str) -> str:
    # PowerShell takes typographic quotes for quotes, too.
    return "'" + "".join(char * 2 if char in "'‘’‚‛" else char for char in word) + "'"
