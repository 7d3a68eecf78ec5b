"""`prime` and `log`."""

import uuid
from collections.abc import Iterator, Sequence

import click

from awm import checks
from awm.cli import hints, views
from awm.cli.app import command
from awm.cli.call import Call
from awm.cli.output import Line, Span
from awm.errors import NotFound
from awm.records import Priming, Shown
from awm.text.printable import one_line


@command("prime")
@click.argument("prompt", nargs=-1, required=True)
@click.option("--session", metavar="NAME", help="As the next prompt of this conversation. By default, of a new one.")
@click.option("--max-tokens", metavar="N", default=600, help="Fit the memories into this many tokens.")
def prime(call: Call, prompt: Sequence[str], session: str | None, max_tokens: int) -> None:
    """Show what a prompt would get from the memory.

    It prints exactly the text that a hook would add, which is often none. Nothing is logged, counted or learned.
    """
    text, session = checks.text("prompt", " ".join(prompt)), str(uuid.uuid4()) if session is None else session
    primed = call.memory.read_only().prime(text, session=session, max_tokens=max_tokens)
    call.output.warn(primed.degraded)
    if call.as_json:
        call.reply(primed, [])
    elif primed.text:
        call.output.verbatim(primed.text)
    else:
        call.output.note("This prompt would get nothing. `awm recall` shows the less certain hits too.")


@command("log")
@click.option("--session", metavar="NAME", help="Only this conversation, by its whole name.")
@click.option("--limit", metavar="N", default=20, help="The most entries.")
@click.option("--all", "everything", is_flag=True, help="Also the turns in which nothing was injected or captured.")
def log(call: Call, session: str | None, limit: int, everything: bool) -> None:
    """Show what was put in front of the model, and why, newest first.

    Each entry has its cost in tokens, the memories that were injected, whether the answer used them, and what was
    captured. Use is judged only for a prompt's memories, once its answer has come.
    """
    limit = checks.integer("limit", limit, 1, checks.MAX_RESULTS)
    logged = call.memory.conversations.log(session, limit=limit if everything else checks.MAX_RESULTS)
    found = [each for each in logged if everything or each.tokens or each.captured][:limit]
    call.reply(found, views.spaced([*(_entry(call, each) for each in found), [_total(found)]]) if found else [])
    if logged and not found:
        call.output.note("Nothing was injected or captured. --all lists the turns.")
    elif not found:
        hints.explain_nothing(call, "Nothing is logged" + (" for that session." if session else " yet."))


def _entry(call: Call, priming: Priming) -> Iterator[Line]:
    cost = views.counted(priming.tokens, "token")
    yield Line(
        (views.moment(priming.at), "dim"),
        (f"  {priming.occasion}", "bold"),
        (f"  {cost}", "magenta"),
        (f"  session {one_line(priming.session)}", "dim"),
    )
    if priming.prompt:
        yield Line(f'"{views.preview(priming.prompt)}"', indent=views.INDENT, clipped=True)
    for shown in priming.shown:
        judged = priming.used is not None and shown.kind in ("note", "quote")
        used = judged and shown.id in (priming.used or ())
        verdict = ("used", "green") if used else ("unused", "yellow") if judged else ("shown", "")
        yield _shown(call, verdict, shown)
        sure = f"confidence {shown.confidence:.2f}" if priming.occasion == "prompt" else ""
        yield Line((f"({one_line('; '.join(filter(None, [sure, shown.why])))})", "dim"), indent=2 * views.INDENT)
    for id in priming.captured:
        yield _memory(call, ("captured", "green"), id)


def _shown(call: Call, verdict: Span, shown: Shown) -> Line:
    if shown.kind in ("note", "quote"):
        return _memory(call, verdict, shown.id)
    if shown.kind == "request":
        return Line(verdict, "  A request to save the correction as a note", indent=views.INDENT)
    try:
        text = views.preview(call.memory.conversations.get(shown.id).prompt)
    except NotFound:
        text = "(deleted, or another key's)"
    what = "A fix from the turn" if shown.kind == "fix" else "The turn"
    return Line(verdict, " ", (views.short(shown.id), "cyan"), f"  {what}: {text}", indent=views.INDENT, clipped=True)


def _memory(call: Call, verdict: Span, id: str) -> Line:
    try:
        engram = call.memory.get(id)
    except NotFound:
        text = "(forgotten, or in a workspace that is not open)"
    else:
        text = f"{one_line(engram.concept)}: {views.preview(engram.content)}"
    return Line(verdict, " ", (views.short(id), "cyan"), f"  {text}", indent=views.INDENT, clipped=True)


def _total(found: Sequence[Priming]) -> Line:
    tokens = views.counted(sum(each.tokens for each in found), "token")
    shown = views.counted(sum(len(each.shown) for each in found), "memory", "memories")
    used, captured = sum(len(each.used or ()) for each in found), sum(len(each.captured) for each in found)
    entries = views.counted(len(found), "entry", "entries")
    return Line((f"{tokens} in {entries}: {shown} injected, {used:,} used, {captured:,} captured.", "bold"))
