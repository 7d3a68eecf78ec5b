"""What a client pays for the memory: the MCP handshake, the hooks, a relay's memory, and a priming's tokens."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from compileall import compile_dir
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean, median

import awm
from awm import Command, Memory, Settings, Turn
from awm.client import server
from benchmarks import datasets, large_stores, stores
from benchmarks.datasets import DEFAULT_AGENT, Dataset
from benchmarks.places import Skipped
from benchmarks.report import Report, Table

RUNS = 60
RELAYS = 6
PRIMED_QUESTIONS = 150

_BIN = Path(sys.executable).parent

Environment = dict[str, str]
Relay = subprocess.Popen[bytes]


def measure(report: Report, large: Dataset, sizes: Sequence[int]) -> None:
    notes = datasets.load("notes")
    compile_dir(Path(awm.__file__).parent, quiet=1)
    with stores.loaded(notes) as (memory, _), _served(memory.health().store) as environment:
        _starts(report, memory, environment, [question.text for question in notes.questions[:RUNS]])
        _tools(report, memory, environment)
        _relays(report, environment)
        rows = [_tokens(memory, notes, len(notes.memories))]
    for size, path in large_stores.built(large_stores.real_part(large, sizes), sizes).items():
        with Memory(path, agent=DEFAULT_AGENT) as memory:
            rows.append(_tokens(memory.read_only(), large, size))
    report.add(Table("Tokens of a priming", rows, "Each prompt opens a conversation of its own."))
    report.target("mean tokens of a priming, at the worst size", max(row["mean"] for row in rows), "at most", 630)


@contextmanager
def _served(store: str) -> Iterator[Environment]:
    """A cleared environment with a scratch home, whose background server is ready."""
    with tempfile.TemporaryDirectory(prefix="awm-bench-") as home:
        environment = {"PATH": os.environ["PATH"], "HOME": home, "AWM_HOME": home, "AWM_HOOK_PORT": "0"}
        environment |= {"AWM_DB_PATH": store, "AWM_AGENT_ID": DEFAULT_AGENT}
        environment["AWM_MODEL_CACHE"] = str(Settings.from_env().model_cache)
        try:
            if (running := server.ensure(environment, 60)) is None:
                raise RuntimeError("The background server did not start.")
            while not json.loads(running.request("GET", "/health", None, None, 10)[1])["ready"]:
                time.sleep(0.1)
            yield environment
        finally:
            server.stop(environment)


def _starts(report: Report, memory: Memory, environment: Environment, prompts: list[str]) -> None:
    _hook(environment, "warm up the index", "warm-up")
    runs = [
        (
            _timed(subprocess.run, [sys.executable, "-c", "pass"], env=environment, check=True),
            _handshake(environment),
            _timed(_hook, environment, prompt, f"hook-{number}"),
            _timed(memory.prime, prompt, session=f"library-{number}"),
        )
        for number, prompt in enumerate(prompts)
    ]
    if not any(priming.shown for priming in memory.conversations.log(limit=999) if priming.session.startswith("hook")):
        raise RuntimeError("No hook was primed, so their times mean nothing.")
    bare, handshake, hook, recall = map(median, zip(*runs, strict=True))
    beyond = median(hook - recall for _, _, hook, recall in runs)
    times = {"bare Python": bare, "MCP handshake and tool list": handshake, "prompt hook": hook, "its recall": recall}
    report.add(Table("A client's waits", [{"what": what, "median ms": ms} for what, ms in times.items()]))
    report.target("MCP handshake over a bare Python start", handshake / bare, "at most", 4)
    report.target("prompt hook less its recall, over a bare Python start", beyond / bare, "at most", 3)


def _tools(report: Report, memory: Memory, environment: Environment) -> None:
    """A hook's own time is that of an event that it ignores: Python's start, our imports, and reading the input."""
    view = memory.scoped("tools")
    view.write("Seeding", "`just seed` needs `--local` or it hits the shared database.")
    commands = (Command("python report.py", "python: command not found"), Command("python3 report.py"))
    view.conversations.record([Turn(session="earlier", prompt="Run the report.", commands=commands)])
    _tool_times(report, environment | {"AWM_AGENT_ID": "tools"})


def _tool_times(report: Report, environment: Environment) -> None:
    failure = {"tool_input": {"command": "python report.py"}, "error": "python: command not found"}
    events: dict[str, tuple[str, dict[str, object], bool]] = {
        "an ignored event": ("Notification", {}, False),
        "before a tool, with nothing to show": ("PreToolUse", {"tool_input": {"command": "ls src"}}, False),
        "before a tool, with a note": ("PreToolUse", {"tool_input": {"command": "just seed"}}, True),
        "after a failure, with its fix": ("PostToolUseFailure", failure, True),
    }
    times: dict[str, list[float]] = {what: [] for what in ("bare Python", *events)}
    for number in range(RUNS):
        times["bare Python"].append(_timed(subprocess.run, [sys.executable, "-c", "pass"], env=environment, check=True))
        for what, (name, fields, shows) in events.items():
            start = time.perf_counter()
            output = _send(environment, name, f"tool-{number}", tool_name="Bash", **fields)
            times[what].append((time.perf_counter() - start) * 1000)
            if bool(output) != shows:
                raise RuntimeError(f"The hook's output was wrong {what}, so its time means nothing.")
    bare, own, *tools = map(median, times.values())
    report.add(Table("A tool's hooks", [{"what": what, "median ms": median(ms)} for what, ms in times.items()]))
    report.target(
        "what a tool's hook adds to its own time, in bare Python starts", (max(tools) - own) / bare, "at most", 1
    )


def _relays(report: Report, environment: Environment) -> None:
    if sys.platform != "linux":
        raise Skipped("resident memory is read from /proc, which this system lacks.")
    with ExitStack() as stack:
        relays = [stack.enter_context(_relay(environment)) for _ in range(RELAYS)]
        _ask(relays[0], "tools/call", name="memory_recall", arguments={"query": "how are invoices rounded?"})
        pid = server.find(environment).pid
        before = _megabytes(pid)
        for relay in relays[1:]:
            _ask(relay, "tools/call", name="memory_recall", arguments={"query": "how are invoices rounded?"})
        added = sum(_megabytes(relay.pid) for relay in relays[1:]) + _megabytes(pid) - before
    report.target(
        "MB resident for each further MCP client, its share of the server included", added / (RELAYS - 1), "at most", 30
    )


def _tokens(memory: Memory, dataset: Dataset, size: int) -> dict[str, float]:
    questions = dataset.questions[:PRIMED_QUESTIONS]
    tokens = [memory.prime(question.text, session=f"tokens-{question.id}").tokens for question in questions]
    return {"memories": size, "mean": fmean(tokens), "most": max(tokens), "empty": fmean(not each for each in tokens)}


def _hook(environment: Environment, prompt: str, session: str) -> None:
    _send(environment, "UserPromptSubmit", session, prompt=prompt)


def _send(environment: Environment, name: str, session: str, **fields: object) -> bytes:
    event = json.dumps({"hook_event_name": name, "session_id": session, "cwd": environment["HOME"], **fields}).encode()
    return subprocess.run([_BIN / "awm-hook"], input=event, env=environment, check=True, capture_output=True).stdout


def _relay(environment: Environment) -> Relay:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([_BIN / "awm", "mcp"], env=environment, cwd=environment["HOME"], **pipes)


def _handshake(environment: Environment) -> float:
    start = time.perf_counter()
    with _relay(environment) as relay:
        _ask(relay, "initialize", protocolVersion="2025-11-25")
        _ask(relay, "tools/list")
        return (time.perf_counter() - start) * 1000


def _ask(relay: Relay, method: str, **params: object) -> None:
    relay.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
    relay.stdin.flush()
    if "result" not in (reply := json.loads(relay.stdout.readline())) or reply["result"].get("isError"):
        raise RuntimeError(f"The relay refused {method}: {reply}")


def _megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def _timed(call: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - start) * 1000
