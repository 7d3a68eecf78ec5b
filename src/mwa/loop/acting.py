"""Act, the second half: runs a step's calls in order, and writes down what they really did."""

from contextlib import nullcontext
from itertools import takewhile

from awm import redact, redact_data
from mwa.loop import history, wording
from mwa.loop.desk import Desk, Halt
from mwa.loop.state import Command, Deeds, Thread
from mwa.loop.steering import is_new
from mwa.loop.wording import short
from mwa.models import Call
from mwa.records import Usage
from mwa.tools import Tool, ToolCall, ToolResult

# These have events of their own, run one at a time, and prove no work.
OWN_TOOLS = frozenset({"done", "ask_user", "plan", "dispatch", "recall", "remember", "supersede"})
EVENT_CHARS = 400


def act(desk: Desk) -> None:
    """It stops short when a worker takes over, and goes on when called again."""
    thread = desk.state.thread
    if not thread.open or not _waiting(thread):
        return
    tools = {tool.name: tool for tool in history.offered(desk)}
    ordinary = tools.keys() - OWN_TOOLS
    _settle_interrupted(thread, tools)
    chars = history.result_chars(desk) // len(thread.steps[-1].calls)
    while thread is desk.state.thread and (waiting := _waiting(thread)):
        desk.halt_if_told()
        if waiting[0].name not in tools:
            unknown = f"There is no tool {waiting[0].name}. The tools are: {', '.join(tools) or 'none'}."
            _record(desk, thread, waiting[0], ToolResult(unknown, ok=False), None)
            continue
        if _is_masked(desk, waiting[0]):
            _record(desk, thread, waiting[0], ToolResult(wording.MASKED, ok=False), None)
            continue
        batch = (
            list(takewhile(lambda call: call.name in ordinary and not _is_masked(desk, call), waiting)) or waiting[:1]
        )
        _run(desk, thread, batch, tools, chars * len(batch))


def _is_masked(desk: Desk, call: Call) -> bool:
    """Run as it stands, it would send or write the mask in place of the secret."""
    lost = desk.state.masked or wording.MASK in desk.run.instruction
    return lost and call.name not in OWN_TOOLS and wording.MASK in str(call.arguments)


def _waiting(thread: Thread) -> list[Call]:
    return [call for call in thread.steps[-1].calls if call.result is None]


def _settle_interrupted(thread: Thread, tools: dict[str, Tool]) -> None:
    """After a crash, only a read is safe to run again."""
    for call in _waiting(thread):
        if call.id in thread.running and call.name in tools and tools[call.name].tier != "read":
            call.result = wording.INTERRUPTED


def _run(desk: Desk, thread: Thread, batch: list[Call], tools: dict[str, Tool], chars: int) -> None:
    worker = desk.state.worker
    thread.running = [call.id for call in batch if tools[call.name].tier != "read"]
    if thread.running:
        desk.save()
    with desk.toolbox.protecting(worker.tests) if worker else nullcontext():
        results = desk.toolbox.run([ToolCall(call.id, call.name, call.arguments) for call in batch], max_chars=chars)
    thread.running = []
    finished = [(call, result) for call, result in zip(batch, results, strict=False) if not result.held]
    with desk.ledger.together():
        for call, result in finished:
            _record(desk, thread, call, result, tools[call.name])
        dispatched = desk.state.worker is not worker
        desk.save(Usage(tool_calls=sum(call.name not in OWN_TOOLS for call, _ in finished), dispatches=int(dispatched)))
    if results and results[-1].held:
        raise Halt("waiting", results[-1].text)


def _record(desk: Desk, thread: Thread, call: Call, result: ToolResult, tool: Tool | None) -> None:
    call.result = wording.outside(result.text) if result.outside else result.text
    desk.state.outside |= result.outside
    # A command that fails in a new way has still told something.
    told = call.name != "done" and (result.ok or result.evidence.exit_code is not None)
    thread.fresh |= is_new(thread.progress, call) and told
    thread.failed |= not result.ok
    if call.name not in OWN_TOOLS:
        thread.deeds.add(_deeds(desk, call, result, tool))
    if result.ok and call.name == "read_file" and result.evidence.read:
        desk.emit("read", path=desk.shown(result.evidence.read[0]))
    elif call.name not in OWN_TOOLS or not result.ok:
        # A secret that is cut short may no longer look like one.
        arguments = {name: short(str(value), EVENT_CHARS) for name, value in redact_data(call.arguments).items()}
        shown = wording.clipped(redact(result.text), EVENT_CHARS)
        desk.emit("tool", name=call.name, arguments=arguments, result=shown, ok=result.ok)


def _deeds(desk: Desk, call: Call, result: ToolResult, tool: Tool | None) -> Deeds:
    evidence, deeds = result.evidence, Deeds(failures=int(not result.ok))
    deeds.read, deeds.written, deeds.writes = list(evidence.read), list(evidence.written), len(evidence.written)
    if evidence.command:
        last_line = short(redact(result.text).strip().rpartition("\n")[2], 160)
        deeds.commands = [Command(desk.config.env.scrub(evidence.command), evidence.exit_code, last_line, deeds.writes)]
    if result.ok and tool:
        deeds.effects = int(tool.tier != "read")
        # A listing is true only for the moment, and no finding to keep.
        deeds.lookups = int(tool.tier in ("read", "egress") and not tool.name.startswith("list_"))
    elif call.name in ("write_file", "edit_file") and isinstance(path := call.arguments.get("path"), str):
        deeds.unwritten = [str(desk.run.folder / path)]
    return deeds
