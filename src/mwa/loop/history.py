"""Keeps the prompt flat. Steps leave it whole and many at a time, so that its prefix stays cached in between."""

from dataclasses import replace

from mwa.errors import ConfigError
from mwa.formatting import clipped, short
from mwa.loop import prompts
from mwa.loop.prompts import joined
from mwa.loop.state import Plan, RunContext
from mwa.models import Chat, Models
from mwa.models.messages import Prompt, Step
from mwa.tools import Tool

# However large the window, the steps get no more than this.
MOST_STEP_TOKENS = 20_000
LEAST_STEP_TOKENS = 400
MOST_RECAP_TOKENS = 600
MOST_RESULT_CHARS = 24_000
EARLIER_STEP_CHARS = 8000
LISTED_FILES = 20

WORKER_TOOLS = frozenset(
    {"list_files", "read_file", "search_files", "write_file", "edit_file", "run_command", "read_more", "done"}
)


def offered(ctx: RunContext) -> list[Tool]:
    tools = [] if ctx.state.small_talk else ctx.toolbox.definitions()
    return [tool for tool in tools if not ctx.state.worker or tool.name in WORKER_TOOLS]


def fitted(ctx: RunContext) -> Prompt:
    """The thread's prompt, after its oldest steps have made room if they must."""
    chat, steps, room = ctx.chat, ctx.state.thread.steps, _room(ctx)
    if room < LEAST_STEP_TOKENS:
        raise ConfigError(
            f"The request and the tools leave no room in the {chat.window:,} tokens of {chat.name}. Put long text in "
            "a file, turn tools off, or set models.contextWindow in mwa.config.json if the model takes more."
        )
    if sum(step.tokens for step in steps) > room:
        _trim(ctx, room)
    return _prompt(ctx)


def shrink(ctx: RunContext) -> bool:
    """After a provider has refused a prompt as too long: believes it, if there are steps to give up."""
    chat, tokens = ctx.chat, sum(step.tokens for step in ctx.state.thread.steps)
    if tokens // 2 < LEAST_STEP_TOKENS:
        return False
    window = _prompt(ctx).tokens - tokens // 2 + _recap_tokens(chat)
    smaller = replace(chat, stated_window=window * 5 // 4)
    cheap, strong = ctx.models.cheap, ctx.models.strong
    ctx.models = Models(smaller if cheap == chat else cheap, smaller if strong == chat else strong)
    return True


def result_chars(ctx: RunContext) -> int:
    """What the results of one step may take together."""
    return min(MOST_RESULT_CHARS, max(_room(ctx), LEAST_STEP_TOKENS) * 3 // 2)


def _prompt(ctx: RunContext) -> Prompt:
    state, thread = ctx.state, ctx.state.thread
    system = joined(prompts.WORKER if state.worker else prompts.LEAD, state.system)
    return Prompt(system=system, tools=offered(ctx), opening=joined(thread.opening, thread.recap), steps=thread.steps)


def _room(ctx: RunContext) -> int:
    chat = ctx.chat
    fixed = replace(_prompt(ctx), opening=ctx.state.thread.opening, steps=()).tokens
    return min(MOST_STEP_TOKENS, chat.window - chat.output_tokens - fixed - _recap_tokens(chat))


def _recap_tokens(chat: Chat) -> int:
    return min(MOST_RECAP_TOKENS, chat.window // 20)


def _trim(ctx: RunContext, room: int) -> None:
    thread, gone = ctx.state.thread, []
    for step in thread.steps:
        # Signed thinking is bound to the prefix that it followed.
        step.native = None
    first = thread.taken - len(thread.steps) + 1
    while len(thread.steps) > 1 and sum(step.tokens for step in thread.steps) > room // 2:
        gone.append(thread.steps.pop(0))
    _squeeze(thread.steps[-1], room)
    if gone:
        told = (f"Step {number}\n{_told(step)}" for number, step in enumerate(gone, first))
        ctx.state.earlier_steps += [clipped(each, EARLIER_STEP_CHARS) for each in told]
        ctx.knowledge.trimmed()
        thread.recap = _recap(ctx)


def _squeeze(step: Step, room: int) -> None:
    """One step that is too large by itself loses the middle of its longest texts."""
    chars = 3 * room
    while step.tokens > room and chars > 20:
        chars = chars * 2 // 3
        step.text, step.note = _cut(step.text, chars), _cut(step.note, max(chars, 400))
        for call in step.calls:
            call.result = _cut(call.result or "", chars)
            call.arguments = {
                name: _cut(str(value), chars) if len(str(value)) > chars else value
                for name, value in call.arguments.items()
            }


def _cut(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars // 2]}\n[Cut here to fit.]\n{text[-(chars // 2) :]}"


def _told(step: Step) -> str:
    calls = [f"{call.name} {short(str(call.arguments), 400)}\n{call.result}" for call in step.calls]
    return "\n".join(filter(None, [step.text, *calls]))


def _recap(ctx: RunContext) -> str:
    thread, tokens = ctx.state.thread, _recap_tokens(ctx.chat)
    files = ", ".join(ctx.shown(path) for path in thread.actions.written[-LISTED_FILES:])
    facts = joined(
        f"Steps 1 to {thread.taken - len(thread.steps)} have left this prompt.",
        "" if ctx.state.worker else _outline(ctx.state.plan),
        f"Written so far: {files}" if files else "",
    )
    cue = f"{short(ctx.run.instruction, 300)} {short(thread.steps[-1].text, 200)}"
    return joined(clipped(facts, tokens * 3 // 2), *ctx.state.earlier(cue, tokens // 2))


def _outline(plan: Plan) -> str:
    lines = [f"{n}. {step}{' (current)' * (n == plan.current)}" for n, step in enumerate(plan.steps, 1)]
    return "\n".join(["The plan:", *lines]) if lines else ""
