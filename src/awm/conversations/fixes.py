"""Pairs a command that failed with another spelling of it that then worked."""

import re
from collections import deque

from awm.records import Fix

_MAX_COMMAND_CHARS = 300
_MAX_ERROR_CHARS = 160
_MAX_OPEN_FAILURES = 8
_MAX_FIXES = 10

_STEPS = re.compile(r"&&|;")
_PREPARATION = re.compile(r"\s*(?:cd|source|\.|export|nvm|conda activate|echo)\s")
_RUNNER = re.compile(
    r"^(?:\w+=\S*|sudo|env|time|timeout \d+|npx|bunx|uvx|(?:uv|poetry|pipenv|pdm|hatch) run|(?:bundle|pnpm) exec"
    r"|\S*python[\d.]* -m|uv(?= pip)|bash|sh) +"
)
_SAME_PROGRAM = {"pnpm": "npm", "yarn": "npm", "bun": "npm", "gradlew": "gradle", "mvnw": "mvn", "podman": "docker"}
# These fail by finding nothing, which says nothing about how to run them.
_LOOKING = re.compile(r"ls|cat|grep|rg|find|head|tail|sed|awk|which|test|\[|diff|wc|stat|cd|echo|rm|pgrep|kill")
_ONLY_ASKS = re.compile(r"\s(?:--help|-h|--version|--dry-run|--collect-only)\b|\|\|")
_WRITES_CODE = re.compile(r"\bsed -i|\bgit (?:apply|checkout|stash|restore)|\bapply_patch|\b(?:cat|tee) >")
_CODE_AT_FAULT = re.compile(
    r"\b\d+ (?:failed|failing)\b|\bFAIL(?:ED)?\b|AssertionError|\bFound \d+ errors?|error TS\d|doesn't want to proceed"
)
_TELLING = re.compile(r"error|not found|no such|denied|unknown|unrecognized|invalid|fatal|cannot|missing|ERR", re.I)


class Attempts:
    """The commands of one turn, in the order that they ended."""

    def __init__(self) -> None:
        self.fixes: list[Fix] = []
        self._failures: deque[tuple[str, str]] = deque(maxlen=_MAX_OPEN_FAILURES)

    def code_changed(self) -> None:
        """What works after this may work because of the change."""
        self._failures.clear()

    def ran(self, command: str, ok: bool, output: str) -> None:
        command = command.strip()
        if _WRITES_CODE.search(command):
            self.code_changed()
        elif len(command) > _MAX_COMMAND_CHARS or "\n" in command or _ONLY_ASKS.search(command):
            return
        elif ok:
            self._worked(command, output)
        elif not _CODE_AT_FAULT.search(output):
            self._failures.append((command, _error(output)))

    def _worked(self, command: str, output: str) -> None:
        # A pipe reports the status of its last command, and so hides a failure.
        if "|" in command and _TELLING.search(output):
            return
        tries = [failure for failure in self._failures if _are_variants(failure[0], command)]
        for failure in tries:
            self._failures.remove(failure)
        if tries and all(_run(failed) != _run(command) for failed, _ in tries) and len(self.fixes) < _MAX_FIXES:
            self.fixes.append(Fix(tries[0][0], command, tries[0][1]))


def _run(command: str) -> list[str]:
    return command.partition("|")[0].replace("2>&1", "").split()


def _are_variants(failed: str, worked: str) -> bool:
    first, second = _essence(failed), _essence(worked)
    if not first or not second or _LOOKING.fullmatch(first[0]):
        return False
    shorter, longer = sorted((first, second), key=len)
    if longer[: len(shorter)] == shorter:
        return len(longer) == len(shorter) or len(shorter) > 1 or " -" in worked
    # One script of a family for another, as in `npm test` and `npm run test:unit`.
    return len(first) == len(second) > 1 and first[:-1] == second[:-1] and _family(first[-1]) == _family(second[-1])


def _family(word: str) -> str:
    return word.partition(":")[0]


def _essence(command: str) -> list[str]:
    """The program and what it acts on, without options, launchers and folders."""
    steps = [step for step in _STEPS.split(" ".join(_run(command))) if step.strip() and not _PREPARATION.match(step)]
    step = steps[-1].strip() if steps else ""
    while runner := _RUNNER.match(step):
        step = step[runner.end() :]
    words = step.replace("docker-compose", "docker compose").split()
    names = [word.rstrip("/").rpartition("/")[2] for word in words if not word.startswith("-") and word != "run"]
    if names:
        names[0] = _SAME_PROGRAM.get(names[0], names[0].rstrip("0123456789."))
    return names


def _error(output: str) -> str:
    lines = [line.strip() for line in output[-4000:].splitlines() if line.strip() and not line.startswith("Exit code")]
    return next((line for line in lines if _TELLING.search(line)), lines[-1] if lines else "")[:_MAX_ERROR_CHARS]
